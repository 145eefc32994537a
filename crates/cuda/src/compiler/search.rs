//! Where NVRTC and the toolkit's other libraries may be.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

/// A path list of NVRTC libraries or their folders. If it is set, nothing else is tried.
pub(super) const VARIABLE: &str = "CROSSKERN_NVRTC";

/// The file names of the versions that are supported, newest first.
const NAMES: [&str; 2] = match cfg!(windows) {
    true => ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"],
    false => ["libnvrtc.so.13", "libnvrtc.so.12"],
};

/// The file name of the library that NVRTC opens when it first compiles.
pub(super) fn builtins((major, minor): (u32, u32)) -> String {
    match cfg!(windows) {
        true => format!("nvrtc-builtins64_{major}{minor}.dll"),
        false => format!("libnvrtc-builtins.so.{major}.{minor}"),
    }
}

/// The places that [`VARIABLE`] names, if it is set.
pub(crate) fn configured() -> Option<Vec<PathBuf>> {
    let list = env::var_os(VARIABLE).filter(|list| !list.is_empty())?;
    Some(env::split_paths(&list).collect())
}

/// Libraries to try, best first. A bare name is left to the system's search.
pub(super) fn candidates() -> Vec<PathBuf> {
    let Some(places) = configured() else {
        let in_toolkits = toolkit_folders().flat_map(|folder| libraries_in(&folder));
        return NAMES
            .map(PathBuf::from)
            .into_iter()
            .chain(in_toolkits)
            .collect();
    };
    let libraries = |place: PathBuf| match place.is_dir() {
        true => libraries_in(&place),
        false => vec![place],
    };
    places.into_iter().flat_map(libraries).collect()
}

fn libraries_in(folder: &Path) -> Vec<PathBuf> {
    let paths = NAMES.iter().map(|name| folder.join(name));
    paths.filter(|path| path.is_file()).collect()
}

/// The library folders of CUDA toolkits, of a conda environment, and of the wheels in a Python one.
pub(crate) fn toolkit_folders() -> impl Iterator<Item = PathBuf> {
    let named = |variable| env::var_os(variable).map(PathBuf::from);
    let variables = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"];
    let toolkits = (variables.into_iter().filter_map(named))
        .chain(["/usr/local/cuda".into(), "/opt/cuda".into()])
        .chain(children("/usr/local".into(), "cuda-"))
        .flat_map(|root| ["lib64", "lib", "bin/x64", "bin"].map(|folder| root.join(folder)));
    let wheels = (["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(named))
    .flat_map(|root| children(root.join("lib"), "python3"))
    .map(|python| python.join("site-packages/nvidia"))
    .flat_map(|nvidia| {
        ["cu13/lib", "cuda_nvrtc/lib", "nvtx/lib"].map(|folder| nvidia.join(folder))
    });
    toolkits.chain(wheels)
}

/// The entries of `folder` whose names start with `prefix`, last name first.
fn children(folder: PathBuf, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}
