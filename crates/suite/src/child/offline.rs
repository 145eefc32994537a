//! The child's part in compiling a user's kernels with no device: CUDA by NVRTC, and OpenCL for AMD by clang.

use std::env;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use crosskern_check::Description;
use crosskern_core::{Language, Source};

use super::cap::Cap;
use crate::protocol::{Doing, Setback};
use crate::{Compilation, Usage};

/// Where Debian keeps ROCm's built-in functions. clang finds those of ROCm's own packages.
const DEBIAN_LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";

/// Compiles the kernel that a source names, or all of them.
type Compile = Box<dyn Fn(&Source) -> Vec<Compilation>>;

pub fn compile(
    description: &Description,
    architecture: &str,
    cap: Cap,
    report: &mut dyn FnMut(Doing),
) -> Result<Vec<Compilation>, Setback> {
    let capability = architecture
        .strip_prefix("sm_")
        .and_then(|it| it.strip_suffix('a').unwrap_or(it).parse().ok());
    let refuse = |why: &str| {
        Err(Setback::Input(format!(
            "--compile-only {architecture}: {why}"
        )))
    };
    let compile = match (description.language()?, capability) {
        (Language::CudaC, Some(capability)) => nvrtc(capability)?,
        (Language::CudaC, None) => {
            return refuse("a CUDA kernel takes an architecture such as sm_86");
        }
        (Language::OpenClC, _) if architecture.starts_with("gfx") => clang(architecture)?,
        (Language::OpenClC, _) => {
            return refuse(
                "an OpenCL kernel takes one of AMD's architectures, such as gfx1100; other compilers need their device",
            );
        }
        _ => {
            return refuse(
                "only a GPU's driver gives WGSL its registers; a plain check finds errors on lavapipe, with no GPU",
            );
        }
    };
    let mut all = Vec::new();
    for (tuning, source) in description.sources()? {
        report(Doing::new(format!("compiling {tuning}"), Vec::new()));
        let compiled = cap.around(|| compile(&source)).map_err(Setback::OverCap)?;
        if compiled.is_empty() {
            let which = description
                .kernel
                .iter()
                .map(|it| format!(" `{it}`"))
                .collect::<String>();
            return Err(Setback::Input(format!(
                "{} has no kernel{which}",
                description.file.display()
            )));
        }
        all.extend(compiled.into_iter().map(|it| Compilation {
            tuning: tuning.to_string(),
            ..it
        }));
    }
    Ok(all)
}

fn compilation(
    kernel: &str,
    target: &str,
    outcome: Result<(Usage, String), String>,
) -> Compilation {
    let (usage, messages) = outcome.map_or_else(
        |errors| (None, errors),
        |(usage, warnings)| (Some(usage), warnings),
    );
    Compilation {
        kernel: kernel.into(),
        tuning: String::new(),
        target: target.into(),
        usage,
        messages: messages.trim().into(),
    }
}

#[cfg(feature = "cuda")]
fn nvrtc(capability: u32) -> Result<Compile, Setback> {
    use crosskern_check::cuda;

    let compiler =
        crosskern_cuda::Compiler::new(capability).map_err(|it| Setback::Driver(it.to_string()))?;
    let (target, (major, minor)) = (compiler.target(), compiler.version());
    if !target.starts_with("sm_") {
        return Err(Setback::Input(format!(
            "NVRTC {major}.{minor} does not know sm_{capability}"
        )));
    }
    Ok(Box::new(move |file| {
        let compile = || {
            let instance = cuda::Instance::of(file)?;
            let image = compiler
                .compile(&instance.source)
                .map_err(|error| match error {
                    crosskern_core::Error::Compile { log, .. } => log,
                    other => other.to_string(),
                })?;
            let [registers, spill_bytes, stack_bytes, local_bytes] = image
                .usage()
                .ok_or("the compiler did not tell its registers")?;
            Ok((
                Usage {
                    registers,
                    spill_bytes,
                    stack_bytes,
                    local_bytes,
                },
                image.warnings(),
            ))
        };
        vec![compilation(file.entry(), &target, compile())]
    }))
}

#[cfg(not(feature = "cuda"))]
fn nvrtc(_capability: u32) -> Result<Compile, Setback> {
    Err(Setback::Driver(
        "this crosskern was built without the feature `cuda`".into(),
    ))
}

/// Gives the assembly and the warnings, or the errors.
fn run_clang(program: &Path, target: &str, source: &Source) -> Result<(String, String), String> {
    let mut clang = Command::new(program);
    clang
        .args([
            "--target=amdgcn-amd-amdhsa",
            "-cl-std=CL2.0",
            "-O3",
            "-S",
            "-o-",
            "-mcode-object-version=4",
        ])
        .arg(format!("-mcpu={target}"));
    clang.args(
        Path::new(DEBIAN_LIBRARIES)
            .is_dir()
            .then(|| format!("--rocm-device-lib-path={DEBIAN_LIBRARIES}")),
    );
    clang.args(
        source
            .defines()
            .iter()
            .map(|(name, value)| format!("-D{name}={value}")),
    );
    source
        .include_dirs()
        .iter()
        .for_each(|folder| _ = clang.arg("-I").arg(folder));
    let mut run = || {
        let mut file = tempfile::NamedTempFile::with_suffix(".cl")?;
        write!(file, "#line 1 {:?}\n{}", source.label(), source.code())?;
        clang.arg(file.path()).output()
    };
    let output = run().map_err(|error| format!("{} does not start: {error}", program.display()))?;
    let [assembly, messages] =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    if output.status.success() {
        Ok((assembly, messages))
    } else {
        Err(messages)
    }
}

fn clang(target: &str) -> Result<Compile, Setback> {
    let (program, target) = (
        env::var_os("CROSSKERN_CLANG").unwrap_or("clang".into()),
        target.to_owned(),
    );
    let trivial = Source::new(
        Language::OpenClC,
        "kernel void k(global int *x) { x[get_global_id(0)] = 1; }",
        "k",
    );
    run_clang(program.as_ref(), &target, &trivial).map_err(|why| {
        let why = why.lines().next().unwrap_or_default();
        Setback::Driver(format!("nothing compiles for {target}: {why}; install clang and ROCm's device libraries, and name that clang in CROSSKERN_CLANG"))
    })?;
    Ok(Box::new(move |source| {
        let (assembly, warnings) = match run_clang(program.as_ref(), &target, source) {
            Ok(output) => output,
            Err(errors) => return vec![compilation(source.label(), &target, Err(errors))],
        };
        // The metadata is YAML, with an item for each kernel.
        let kernel = |item: &str| {
            let field = |key: &str| {
                item.lines()
                    .find_map(|it| it.strip_prefix("    ").unwrap_or(it).strip_prefix(key))
                    .map(str::trim)
            };
            let number = |key| field(key)?.parse::<u64>().ok();
            let usage = Usage {
                registers: number(".vgpr_count:")?,
                spill_bytes: 4 * number(".vgpr_spill_count:")?,
                stack_bytes: number(".private_segment_fixed_size:")?,
                local_bytes: number(".group_segment_fixed_size:")?,
            };
            let name = field(".name:").filter(|&it| [it, ""].contains(&source.entry()))?;
            Some(compilation(name, &target, Ok((usage, warnings.clone()))))
        };
        let metadata = assembly
            .rsplit_once("amdhsa.kernels:")
            .map_or("", |it| it.1);
        metadata.split("\n  - ").filter_map(kernel).collect()
    }))
}
