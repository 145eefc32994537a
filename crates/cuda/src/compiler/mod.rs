//! Compiles CUDA C for one architecture, with or without a device.

mod nvrtc;
pub(crate) mod search;

use std::ffi::CString;
use std::fmt;

use crosskern_core::{Backend, Error, Result, Source};

use crate::Cuda;
use nvrtc::Nvrtc;

/// NVRTC 13 dropped the architectures before this one.
const OLDEST_FOR_13: u32 = 75;

/// An NVRTC library, and the architecture that it compiles for.
///
/// The library is the first that suits the architecture among the files and folders listed in
/// `CROSSKERN_NVRTC`. Without that variable it is looked for by the system's search, then in the
/// usual folders of the CUDA toolkit, of conda and of NVIDIA's wheels in a Python environment.
#[derive(Debug)]
pub struct Compiler {
    nvrtc: Nvrtc,
    capability: u32,
    is_ptx: bool,
}

/// What a kernel takes as one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// A pointer, which a window of a buffer fills.
    Pointer,
    /// A value of this many bytes.
    Value(usize),
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pointer => f.write_str("a buffer"),
            Self::Value(bytes) => write!(f, "a value of {bytes} bytes"),
        }
    }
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

    /// The kernel's parameters, in order.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The compiler's warnings and, for a cubin that is not from the driver's cache, its report on
    /// registers and spills.
    pub fn log(&self) -> &str {
        &self.log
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
                        capability: nearest,
                        is_ptx: nearest < capability,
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
        let string = |text: String| {
            CString::new(text).map_err(|_| "the source contains a NUL character".to_owned())
        };
        let entry = source.entry();
        let file = source.label().replace(['"', '\\', '\n'], "_");
        let define = |(name, value): &(String, String)| format!("#define {name} {value}\n");
        let defines: String = source.defines().iter().map(define).collect();
        let (prelude, code) = (include_str!("signature.cu"), source.code());
        let text = string(format!("{prelude}{defines}#line 1 \"{file}\"\n{code}\n"))?;
        let signature = format!("crosskern_signature<decltype(crosskern_sizes_of(&{entry}))>");
        let names = [string(format!("&{entry}"))?, string(signature)?];
        let target = string(format!("--gpu-architecture={}", self.target()))?;
        let options = [&*target, c"--std=c++17", c"--ptxas-options=-v"];

        let mut program = self.nvrtc.program(&text, &string(file)?)?;
        let compiled = program.compile(&options, [&names[0], &names[1]]);
        let log = program.log();
        let [symbol, signature] = compiled.map_err(|status| refusal(&log, &status, entry))?;
        Ok(Image {
            symbol,
            code: match self.is_ptx {
                true => program.ptx()?,
                false => program.cubin()?,
            },
            parameters: parameters(&signature.to_string_lossy()),
            log,
        })
    }
}

/// NVRTC reports a bad entry as errors in a file of its own making, which mean nothing to a user.
fn refusal(log: &str, status: &str, entry: &str) -> String {
    match log.split_once("__nv_name_map") {
        Some((own, _)) => format!("{own}no kernel is called `{entry}`, or more than one is"),
        None => format!("{log}\n{status}"),
    }
}

/// Reads the symbol that signature.cu describes, in which the integer n is `Li<n>E`.
fn parameters(symbol: &str) -> Vec<Parameter> {
    let size = |part: &str| part.split_once('E')?.0.parse().ok();
    let parameter = |size| match size {
        0 => Parameter::Pointer,
        bytes => Parameter::Value(bytes),
    };
    symbol.split("Li").filter_map(size).map(parameter).collect()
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
