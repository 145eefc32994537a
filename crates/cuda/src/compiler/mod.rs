//! Compiles CUDA C for one architecture, with or without a device.

mod cached;
mod nvcc;
mod nvrtc;
mod refusal;
pub(crate) mod search;
mod signature;
mod unit;

use std::ffi::{CStr, CString};
use std::fmt;
use std::path::{Path, PathBuf};

use crosskern_core::{Backend, Error, Parameter, Result, Source};
use crosskern_disk::DiskCache;

use crate::Cuda;
use nvcc::Nvcc;
use nvrtc::Nvrtc;
use unit::Unit;

/// NVRTC 13 dropped the architectures before this one.
const OLDEST_FOR_13: u32 = 75;

const NUL: &str = "the source contains a NUL character";

/// The headers for which standard.h stands in. The driver's is all host code.
const STANDARD_HEADERS: [&CStr; 17] = [
    c"cuda.h",
    c"assert.h",
    c"cassert",
    c"float.h",
    c"cfloat",
    c"limits.h",
    c"climits",
    c"math.h",
    c"cmath",
    c"stddef.h",
    c"cstddef",
    c"stdint.h",
    c"cstdint",
    c"stdio.h",
    c"cstdio",
    c"stdlib.h",
    c"cstdlib",
];

/// The toolkit's headers that a kernel can do without, as NVRTC has their device side built in.
const BUILT_IN_HEADERS: [&CStr; 3] = [
    c"cuda_runtime.h",
    c"cuda_runtime_api.h",
    c"device_launch_parameters.h",
];

/// An NVRTC library, and the architecture that it compiles for.
///
/// The library is the first that suits the architecture among the files and folders listed in
/// `CROSSKERN_NVRTC`. Without that variable it is looked for by the system's search, then in the
/// usual folders of the CUDA toolkit, of conda and of NVIDIA's wheels in a Python environment.
///
/// A source with an [include folder](Source::with_include_dir) also gets the toolkit's headers and
/// line information. An authored one goes to nvcc if NVRTC refuses it. nvcc is taken from the files
/// and folders in `CROSSKERN_NVCC`, or without that variable from `PATH` and the same usual folders.
#[derive(Debug)]
pub struct Compiler {
    nvrtc: Nvrtc,
    /// The path or the bare name by which NVRTC is loaded.
    library: PathBuf,
    /// The newest major version of CUDA whose code the driver loads.
    newest: u32,
    capability: u32,
    is_ptx: bool,
    cache: Option<DiskCache>,
}

/// What either compiler makes of a unit.
struct Translation {
    /// Those of [`signature::expressions`].
    symbols: [CString; 2],
    code: Vec<u8>,
    log: String,
}

/// A compiled kernel that no device has loaded.
#[derive(Debug)]
pub struct Image {
    pub(crate) symbol: CString,
    code: Vec<u8>,
    parameters: Vec<Parameter>,
    log: String,
}

impl Image {
    /// A cubin, or PTX that ends in a NUL.
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    /// The kernel's parameters, in order. The compiler tells their types, but not their names.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The compiler's warnings and, for a cubin that is not from the driver's cache, its report on
    /// registers and spills.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The registers, and the bytes of spills, of stack and of shared memory, if the log has them.
    pub fn usage(&self) -> Option<[u64; 4]> {
        let heading = format!("Function properties for {}", self.symbol.to_string_lossy());
        let mut lines = self
            .log
            .lines()
            .skip_while(|it| !it.trim_end().ends_with(&heading));
        let (frame, used) = (lines.nth(1)?, lines.find(|it| it.contains("registers"))?);
        let before = |line: &str, unit| {
            line.split_once(unit)?
                .0
                .split_whitespace()
                .next_back()?
                .parse()
                .ok()
        };
        Some([
            before(used, "registers")?,
            before(frame, "bytes spill stores")?,
            before(frame, "bytes stack frame")?,
            before(used, "bytes smem").unwrap_or(0),
        ])
    }

    /// The log without that report.
    pub fn warnings(&self) -> String {
        let is_report =
            |line: &&str| line.starts_with("ptxas info") || line.contains("bytes stack frame");
        Vec::from_iter(self.log.lines().filter(|it| !is_report(it))).join("\n")
    }
}

impl Compiler {
    /// A compiler for a compute capability, written as in `sm_90`: 90 for 9.0.
    ///
    /// It makes cubins if some library knows the architecture, and else PTX for the nearest older
    /// one, which the driver translates.
    pub fn new(capability: u32) -> Result<Self> {
        Self::for_driver(capability, u32::MAX)
    }

    /// As [`new`](Self::new), for a driver that loads code of CUDA versions up to `newest`.
    pub(crate) fn for_driver(capability: u32, newest: u32) -> Result<Self> {
        let (mut through_ptx, mut faults) = (None, Vec::new());
        for path in search::candidates() {
            let nvrtc = match Nvrtc::load(&path) {
                Ok(nvrtc) => nvrtc,
                // A bare name that the system does not know is no fault.
                Err(_) if !path.exists() && search::configured().is_none() => continue,
                Err(why) => {
                    faults.push(format!("{} cannot be loaded ({why})", path.display()));
                    continue;
                }
            };
            let (major, minor) = nvrtc.version;
            let known = nvrtc.architectures.iter().copied();
            let fault = match known.filter(|&known| known <= capability).max() {
                _ if major < 12 => "is too old".into(),
                _ if major > newest => format!("is newer than the driver's CUDA {newest}"),
                None => format!("does not compile for sm_{capability}"),
                Some(nearest) => {
                    let compiler = Self {
                        nvrtc,
                        library: path,
                        newest,
                        capability: nearest,
                        is_ptx: nearest < capability,
                        cache: crosskern_disk::root().map(|root| DiskCache::kernels(&root)),
                    };
                    if !compiler.is_ptx {
                        return Ok(compiler);
                    }
                    through_ptx.get_or_insert(compiler);
                    continue;
                }
            };
            faults.push(format!("NVRTC {major}.{minor} {fault}"));
        }
        through_ptx.ok_or_else(|| missing(faults, capability < OLDEST_FOR_13 || newest < 13))
    }

    /// Keeps compiled kernels in the cache at `root`, in place of the one that `CROSSKERN_CACHE`
    /// gives. A source that can include files is never cached.
    #[must_use]
    pub fn with_cache(mut self, root: &Path) -> Self {
        self.cache = Some(DiskCache::kernels(root));
        self
    }

    /// NVRTC's major and minor version.
    pub fn version(&self) -> (u32, u32) {
        self.nvrtc.version
    }

    /// The target as NVRTC names it, such as `sm_86` or `compute_120`.
    pub fn target(&self) -> String {
        match (self.is_ptx, self.capability) {
            (true, capability) => format!("compute_{capability}"),
            // Hopper's matrix instructions exist only under this name.
            (false, 90) => "sm_90a".into(),
            (false, capability) => format!("sm_{capability}"),
        }
    }

    /// Compiles a kernel. Its entry is a C++ name, so it may be in a namespace or a template's
    /// instance, and needs no `extern "C"`.
    pub fn compile(&self, source: &Source) -> Result<Image> {
        self.compile_for(&self.target(), source)
    }

    pub(crate) fn compile_for(&self, device: &dyn fmt::Display, source: &Source) -> Result<Image> {
        self.translate(source).map_err(|log| Error::Compile {
            device: device.to_string(),
            kernel: source.label().into(),
            log,
        })
    }

    fn translate(&self, source: &Source) -> Result<Image, String> {
        if source.code().contains('\0') {
            return Err(NUL.into());
        }
        let folders = source.include_dirs();
        let unit = Unit::new(source);
        let translation = match self.through_nvrtc(&unit, folders) {
            Ok(translation) => translation,
            Err(log) if !source.is_authored() || !refusal::is_worth_nvcc(&log) => {
                return Err(refusal::explain(&log, &unit));
            }
            Err(log) => Nvcc::find(self)
                .map_err(|absence| refusal::without_nvcc(&log, &absence, &unit))?
                .translate(self, &unit, folders)
                .map_err(|second| refusal::of_both(&log, &second, &unit))?,
        };
        if source.is_authored() {
            refusal::check_defines(&translation.log, source.defines())?;
        }
        let [symbol, spelling] = translation.symbols;
        Ok(Image {
            symbol,
            code: translation.code,
            parameters: signature::parameters(&spelling.to_string_lossy()),
            log: translation.log,
        })
    }

    fn through_nvrtc(&self, unit: &Unit<'_>, folders: &[PathBuf]) -> Result<Translation, String> {
        let string = |text: &str| CString::new(text).map_err(|_| NUL.to_owned());
        let mut options = vec![
            format!("--gpu-architecture={}", self.target()),
            "--std=c++17".into(),
            "--ptxas-options=-v".into(),
        ];
        let mut headers = Vec::new();
        let standard = string(include_str!("standard.h"))?;
        if !folders.is_empty() {
            let toolkit = search::include_folders(&self.library, self.nvrtc.version.0);
            let all = folders.iter().chain(&toolkit);
            options.extend(all.map(|folder| format!("--include-path={}", folder.display())));
            options.push("--generate-line-info".into());
            // nvcc declares as much without being asked, and files rely on it.
            options.push("--pre-include=cstdint".into());
            headers.extend(STANDARD_HEADERS.map(|name| (name, &*standard)));
            if toolkit.is_empty() {
                headers.extend(BUILT_IN_HEADERS.map(|name| (name, &*standard)));
            }
        }
        let cache = self.cache.as_ref().filter(|_| folders.is_empty());
        let entry = cache.and_then(|it| cached::Entry::new(it, self.version(), &options, unit));
        if let Some(translation) = entry.as_ref().and_then(cached::Entry::read) {
            return Ok(translation);
        }
        let options = options.iter().map(|option| string(option));
        let options = options.collect::<Result<Vec<_>, _>>()?;
        let [address, spelling] = signature::expressions(unit.entry);

        let (text, file) = (string(&unit.text)?, string(&unit.file)?);
        let mut program = self.nvrtc.program(&text, &file, &headers)?;
        let compiled = program.compile(&options, [&string(&address)?, &string(&spelling)?]);
        let log = program.log();
        let translation = Translation {
            symbols: compiled.map_err(|status| match log.contains("error") {
                true => log.clone(),
                false => format!("{log}\n{status}"),
            })?,
            code: match self.is_ptx {
                true => program.ptx()?,
                false => program.cubin()?,
            },
            log,
        };
        if let Some(entry) = entry {
            entry.write(&translation);
        }
        Ok(translation)
    }
}

fn missing(faults: Vec<String>, needs_12: bool) -> Error {
    let variable = search::VARIABLE;
    let (version, package) = match needs_12 {
        true => (12, "nvidia-cuda-nvrtc-cu12"),
        false => (13, "nvidia-cuda-nvrtc"),
    };
    Error::Unavailable {
        device: Cuda::NAME.into(),
        cause: match (faults.is_empty(), search::configured()) {
            (false, _) => faults.join(", "),
            (true, Some(_)) => format!("{variable} leads to no NVRTC library"),
            (true, None) => "NVRTC, the kernel compiler, is not found".into(),
        },
        cure: format!(
            "install the CUDA {version} toolkit or PyPI's {package}, and set {variable} to the \
             folder of its NVRTC library"
        ),
    }
}
