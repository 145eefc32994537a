//! nvcc, for files with host code, which NVRTC refuses. Only their device code is compiled.

use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::refusal::NAME_MAP;
use super::unit::Unit;
use super::{Compiler, Translation, search, signature};

/// The array whose initialiser makes nvcc instantiate the entry and write out its symbol.
const SYMBOLS: &str = "crosskern_symbols";

pub(super) struct Nvcc(PathBuf);

impl Nvcc {
    /// The first nvcc that suits the compiler's architecture and driver, or why there is none.
    pub fn find(compiler: &Compiler) -> Result<Self, String> {
        let mut faults = Vec::new();
        for path in search::nvcc_candidates(&compiler.library) {
            let nvcc = Self(path);
            match nvcc.suits(compiler) {
                Ok(()) => return Ok(nvcc),
                Err(fault) => faults.push(fault),
            }
        }
        if faults.is_empty() {
            faults.push("nvcc is not found".into());
        }
        Err(format!(
            "{}; install the CUDA toolkit, or conda-forge's cuda-nvcc, or PyPI's nvidia-cuda-nvcc \
             and nvidia-cuda-cccl, and put nvcc on PATH or name it in {}",
            faults.join(", "),
            search::NVCC_VARIABLE
        ))
    }

    fn suits(&self, compiler: &Compiler) -> Result<(), String> {
        let ask = |flag| self.run(Command::new(&self.0).arg(flag));
        let major = |text: &str| {
            text.split_once("release ")?
                .1
                .split_once('.')?
                .0
                .parse()
                .ok()
        };
        let (path, capability, newest) = (self.0.display(), compiler.capability, compiler.newest);
        if major(&ask("--version")?).is_some_and(|major: u32| major > newest) {
            return Err(format!("{path} is newer than the driver's CUDA {newest}"));
        }
        let wanted = format!("compute_{capability}");
        match ask("--list-gpu-arch")?.lines().any(|line| line == wanted) {
            true => Ok(()),
            false => Err(format!("{path} does not compile for sm_{capability}")),
        }
    }

    /// Returns all that the command prints, on either side of the result.
    fn run(&self, command: &mut Command) -> Result<String, String> {
        let output = command.stdin(Stdio::null()).output();
        let output = output.map_err(|why| format!("{} cannot be run ({why})", self.0.display()))?;
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        match (output.status.success(), log.trim_end()) {
            (true, log) => Ok(log.into()),
            (false, "") => Err(format!("{} failed ({})", self.0.display(), output.status)),
            (false, log) => Err(log.into()),
        }
    }

    pub fn translate(
        &self,
        compiler: &Compiler,
        unit: &Unit<'_>,
        folders: &[PathBuf],
    ) -> Result<Translation, String> {
        let file_error = |why| format!("nvcc's temporary files cannot be used ({why})");
        let scratch = tempfile::Builder::new().prefix("crosskern-").tempdir();
        let scratch = scratch.map_err(file_error)?;
        let [cu, ptx, cubin] = ["cu", "ptx", "cubin"].map(|extension| {
            scratch
                .path()
                .join("crosskern_unit")
                .with_extension(extension)
        });
        let step = |phase, input: &Path, output: &Path| {
            let mut command = Command::new(&self.0);
            command.env("TMPDIR", scratch.path());
            command.args([
                phase,
                "-arch",
                &compiler.target(),
                "-lineinfo",
                "-std=c++17",
            ]);
            command.args(["--expt-relaxed-constexpr", "--extended-lambda"]);
            // The host's compiler only preprocesses, so its version matters little.
            command.args(["-allow-unsupported-compiler", "-Wno-deprecated-gpu-targets"]);
            for folder in folders {
                command.arg("-I").arg(folder);
            }
            self.run(command.args(["-Xptxas=-v", "-o"]).arg(output).arg(input))
        };

        let [entry, spelling] = signature::expressions(unit.entry);
        let text = format!(
            "{}\n#line 1 \"{NAME_MAP}\"\n\
             __device__ void *{SYMBOLS}[] = {{(void *){entry}, (void *){spelling}}};\n",
            unit.text
        );
        fs::write(&cu, text).map_err(file_error)?;
        let mut log = step("-ptx", &cu, &ptx)?;
        let assembly = fs::read(&ptx).map_err(file_error)?;
        let (symbols, assembly) = take_symbols(&String::from_utf8_lossy(&assembly))
            .ok_or_else(|| format!("nvcc made no kernel of `{}`", unit.entry))?;
        let code = if compiler.is_ptx {
            (assembly + "\0").into_bytes()
        } else {
            fs::write(&ptx, assembly).map_err(file_error)?;
            log = format!("{log}\n{}", step("-cubin", &ptx, &cubin)?);
            fs::read(&cubin).map_err(file_error)?
        };
        Ok(Translation { symbols, code, log })
    }
}

/// Reads [`SYMBOLS`], and returns the PTX without it, so that no kernel has its address taken.
fn take_symbols(ptx: &str) -> Option<([CString; 2], String)> {
    let line = ptx
        .lines()
        .find(|line| line.contains(&format!(" {SYMBOLS}[")))?;
    let (entry, spelling) = line.split_once('{')?.1.split_once('}')?.0.split_once(',')?;
    let symbol = |text: &str| CString::new(text.trim()).ok();
    let symbols = [symbol(entry)?, symbol(spelling)?];
    // The address of a `__device__` function passes the compiler too.
    let is_kernel = ptx.contains(&format!(".entry {}", entry.trim()));
    is_kernel.then(|| (symbols, ptx.replacen(line, "", 1)))
}
