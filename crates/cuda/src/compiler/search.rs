//! Where NVRTC, nvcc and the toolkit's headers and other libraries may be.

use std::env;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The folders of the package `nvidia` in the Python that has loaded us.
static OWN_WHEELS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Makes the search for NVIDIA's libraries start in these folders of the Python package `nvidia`. Only the first call counts.
pub fn search_wheels_in(folders: Vec<PathBuf>) {
    OWN_WHEELS.get_or_init(|| folders);
}

/// A path list of NVRTC libraries or their folders. If it is set, nothing else is tried.
pub(super) const VARIABLE: &str = "CROSSKERN_NVRTC";

/// A path list of nvcc programs or their folders. If it is set, nothing else is tried.
pub(super) const NVCC_VARIABLE: &str = "CROSSKERN_NVCC";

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
    listed(VARIABLE)
}

fn listed(variable: &str) -> Option<Vec<PathBuf>> {
    let list = env::var_os(variable).filter(|list| !list.is_empty())?;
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
    let named = |variable| {
        env::var_os(variable)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let variables = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"];
    let usual = cfg!(unix).then(|| {
        let versions = children("/usr/local".into(), "cuda-");
        ["/usr/local/cuda".into(), "/opt/cuda".into()]
            .into_iter()
            .chain(versions)
    });
    let toolkits = (variables.into_iter().filter_map(named)).chain(usual.into_iter().flatten());
    let pythons = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(named);
    let toolkits = toolkits.flat_map(|root| in_toolkit(&root, cfg!(windows)));
    let own = OWN_WHEELS.get().into_iter().flatten();
    let own = own.flat_map(|nvidia| in_package(nvidia, cfg!(windows)));
    own.chain(toolkits)
        .chain(pythons.flat_map(|root| in_wheels(&root, cfg!(windows))))
}

fn in_toolkit(root: &Path, is_windows: bool) -> Vec<PathBuf> {
    match is_windows {
        // conda keeps native libraries under `Library`.
        true => under(root, &["bin/x64", "bin", "Library/bin/x64", "Library/bin"]),
        false => under(root, &["lib64", "lib"]),
    }
}

fn in_wheels(root: &Path, is_windows: bool) -> Vec<PathBuf> {
    let pythons = match is_windows {
        true => vec![root.join("Lib")],
        false => children(root.join("lib"), "python3"),
    };
    let nvidia = |python: PathBuf| python.join("site-packages").join("nvidia");
    pythons
        .into_iter()
        .flat_map(|python| in_package(&nvidia(python), is_windows))
        .collect()
}

fn in_package(nvidia: &Path, is_windows: bool) -> Vec<PathBuf> {
    match is_windows {
        true => under(nvidia, &["cu13/bin/x86_64", "cuda_nvrtc/bin", "nvtx/bin"]),
        false => under(nvidia, &["cu13/lib", "cuda_nvrtc/lib", "nvtx/lib"]),
    }
}

/// Joined name by name, since Windows loads a library only by a path with its own separator.
fn under(root: &Path, folders: &[&str]) -> Vec<PathBuf> {
    let join = |folder: &&str| root.join(PathBuf::from_iter(folder.split('/')));
    folders.iter().map(join).collect()
}

/// The folders that may hold a toolkit's `bin` and `include`, starting with that of `library`.
fn roots(library: &Path) -> impl Iterator<Item = PathBuf> {
    let own = library.parent().filter(|folder| folder.is_dir());
    let folders = own.map(PathBuf::from).into_iter().chain(toolkit_folders());
    folders.filter_map(|folder| root_of(&folder).map(PathBuf::from))
}

/// The toolkit that has `folder` for its libraries. On Windows that can be a folder inside `bin`.
fn root_of(folder: &Path) -> Option<&Path> {
    let parent = folder.parent()?;
    match parent.ends_with("bin") {
        true => parent.parent(),
        false => Some(parent),
    }
}

/// Programs to try, best first, given the NVRTC `library` in use.
pub(super) fn nvcc_candidates(library: &Path) -> Vec<PathBuf> {
    let name = format!("nvcc{}", env::consts::EXE_SUFFIX);
    if let Some(places) = listed(NVCC_VARIABLE) {
        let program = |place: PathBuf| match place.is_dir() {
            true => place.join(&name),
            false => place,
        };
        return places.into_iter().map(program).collect();
    }
    let on_path = listed("PATH").into_iter().flatten();
    let folders = on_path.chain(roots(library).map(|root| root.join("bin")));
    let mut programs = Vec::new();
    for program in folders.map(|folder| folder.join(&name)) {
        if program.is_file() && !programs.contains(&program) {
            programs.push(program);
        }
    }
    programs
}

/// The include folders of one toolkit, if possible of the `major` version of the NVRTC `library`.
pub(super) fn include_folders(library: &Path, major: u32) -> Vec<PathBuf> {
    let toolkit_of = |nvcc: PathBuf| Some(nvcc.canonicalize().ok()?.parent()?.parent()?.into());
    let of_nvcc = nvcc_candidates(library).into_iter().filter_map(toolkit_of);
    let places = roots(library).chain(of_nvcc).flat_map(|root| {
        // conda keeps headers under `targets`, and the wheels of CUDA 12 each in their own folder.
        let targets = children(root.join("targets"), "");
        let wheel = root.with_file_name("cuda_runtime");
        [root, wheel].into_iter().chain(targets)
    });
    let versions = places.filter_map(|root| Some((header_version(&root.join("include"))?, root)));
    let Some((_, root)) = versions.min_by_key(|(version, _)| version.abs_diff(major)) else {
        return Vec::new();
    };
    let wheels = ["cuda_nvcc", "cuda_cccl"].map(|name| root.with_file_name(name).join("include"));
    let own = ["include", "include/cccl"].map(|folder| root.join(folder));
    let folders = own.into_iter().chain(wheels);
    folders.filter(|folder| folder.is_dir()).collect()
}

/// The major version of the toolkit whose headers are in `folder`.
fn header_version(folder: &Path) -> Option<u32> {
    let header = fs::File::open(folder.join("cuda_runtime_api.h")).ok()?;
    let mut lines = BufReader::new(header).lines().map_while(Result::ok);
    let version = |line: String| {
        line.strip_prefix("#define CUDART_VERSION")?
            .trim()
            .parse()
            .ok()
    };
    lines.find_map(version).map(|version: u32| version / 1000)
}

/// The entries of `folder` whose names start with `prefix`, last name first.
fn children(folder: PathBuf, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wheels_are_found_in_the_layout_of_either_system() {
        let root = tempfile::tempdir().unwrap();
        let layouts = [
            (false, "lib/python3.12/site-packages/nvidia/cu13", "lib"),
            (true, "Lib/site-packages/nvidia/cu13", "bin/x86_64"),
            (true, "Lib/site-packages/nvidia/cuda_nvrtc", "bin"),
        ];
        for (is_windows, wheel, libraries) in layouts {
            let wheel = root.path().join(wheel);
            let libraries = wheel.join(libraries);
            fs::create_dir_all(&libraries).unwrap();
            assert!(in_wheels(root.path(), is_windows).contains(&libraries));
            assert_eq!(root_of(&libraries), Some(&*wheel));
        }
    }
}
