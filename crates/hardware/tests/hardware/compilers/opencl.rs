//! The compilers inside AMD's and Intel's OpenCL drivers.

use std::fs;
use std::process::Command;

use crosskern_core::{Language, Source};
use tempfile::TempDir;

use super::{Spills, number_after, printed};

const CLANG: &str = "clang-19";
/// Where Debian keeps ROCm's built-in functions.
const DEVICE_LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
const FILE: &str = "kernel.cl";

fn trivial() -> Source {
    let code = "kernel void k(global int *x) { x[get_global_id(0)] = 1; }";
    Source::new(Language::OpenClC, code, "k")
}

pub fn has_clang() -> Result<(), String> {
    clang("gfx900", &trivial()).map(drop)
}

pub fn has_ocloc() -> Result<(), String> {
    printed(Command::new("ocloc").arg("--help")).map(drop)
}

fn written(source: &Source) -> TempDir {
    let folder = TempDir::new().unwrap();
    let defines = source.defines().iter();
    let defines = defines.map(|(name, value)| format!("#define {name} {value}\n"));
    let text = defines.collect::<String>() + source.code();
    fs::write(folder.path().join(FILE), text).unwrap();
    folder
}

/// The bytes of scratch memory, which holds spills and arrays that are not in registers.
pub fn clang(target: &str, source: &Source) -> Spills {
    let folder = written(source);
    let mut clang = Command::new(CLANG);
    clang.args([
        "--target=amdgcn-amd-amdhsa",
        "-cl-std=CL1.2",
        "-O3",
        "-S",
        "-o-",
        FILE,
    ]);
    clang.args(["-mcode-object-version=4", &format!("-mcpu={target}")]);
    clang.arg(format!("--rocm-device-lib-path={DEVICE_LIBRARIES}"));
    let assembly = printed(clang.current_dir(&folder))?;
    number_after(&assembly, ".private_segment_fixed_size:").ok_or(assembly)
}

/// The bytes of scratch memory for each hardware thread, as the binary's own notes give them.
pub fn ocloc(target: &str, source: &Source) -> Spills {
    let folder = written(source);
    let mut ocloc = Command::new("ocloc");
    ocloc.args(["compile", "-file", FILE, "-device", target]);
    ocloc.args([
        "--format",
        "zebin",
        "-output",
        "binary",
        "-output_no_suffix",
    ]);
    printed(ocloc.current_dir(&folder))?;
    let binary = fs::read(folder.path().join("binary")).map_err(|it| it.to_string())?;
    let notes = String::from_utf8_lossy(&binary);
    match notes.split_once("per_thread_memory_buffers:") {
        Some((_, buffers)) => number_after(buffers, "size:").ok_or("no size of scratch".into()),
        None if notes.contains("simd_size:") => Ok(0),
        None => Err("the binary has no notes".into()),
    }
}
