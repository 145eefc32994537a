//! Installs the drivers and libraries that let a machine without a GPU test every backend.

mod conda;
mod debian;
mod wheel;

pub use conda::standard_library;
pub use wheel::{PYTHON, library_variables};

use crate::workspace::Workspace;
use wheel::WHEELS;

/// Something that tests need, and the packages that bring it.
struct Requirement {
    /// As the tests know it in `CROSSKERN_REQUIRE`.
    name: &'static str,
    debian: &'static [&'static str],
    wheels: &'static [&'static str],
    /// Whether it builds for another system, and so needs the standard library's source.
    is_cross: bool,
}

const POCL: &str = "pocl-opencl-icd";
const OPENCL_LOADER: &str = "ocl-icd-libopencl1";
const NVRTC: &str = "nvidia-cuda-nvrtc";

const WINE: &str = "wine";
const MINGW: &str = "gcc-mingw-w64-x86-64-win32";

const REQUIREMENTS: [Requirement; 14] = [
    Requirement::new("opencl", &[POCL, OPENCL_LOADER], &[]),
    Requirement::new("oclgrind", &["oclgrind", OPENCL_LOADER], &[]),
    Requirement::new("wgpu", &["mesa-vulkan-drivers", "libvulkan1"], &[]),
    Requirement::new("nvrtc", &[], &[NVRTC]),
    Requirement::new("nvrtc12", &[], &["nvidia-cuda-nvrtc-cu12"]),
    // nvcc preprocesses with the host's compiler.
    Requirement::new("nvcc", &["g++"], &["nvidia-cuda-nvcc", NVRTC]),
    Requirement::new("clblast", &["libclblast1", POCL, OPENCL_LOADER], &[]),
    Requirement::new("openblas", &[], &["scipy-openblas32"]),
    Requirement::new("numpy", &[], &["numpy"]),
    Requirement::new("tblis", &[], &["numpy", "pytblis"]),
    Requirement::new("chromium", &["chromium"], &[]),
    Requirement::new("valgrind", &["valgrind"], &[]),
    Requirement::new("mpi", &["openmpi-bin"], &[]),
    Requirement::new("python", &["openmpi-bin"], &["numpy", "pytest"]),
];

/// What only `--full` needs.
const FULL_REQUIREMENTS: [Requirement; 8] = [
    Requirement::new("amdgpu", &["clang-19", "rocm-device-libs"], &[]),
    Requirement::new("radv", &["mesa-vulkan-drivers", "libvulkan1"], &[]),
    Requirement::new("ocloc", &["intel-opencl-icd"], &[]),
    // Neither Debian nor conda-forge has Microsoft's compilers, and these wheels carry its own builds.
    Requirement::new("dxc", &[WINE, "wine64", MINGW], &["slangpy"]),
    Requirement::new("fxc", &[WINE, "wine64", MINGW], &["kivy-deps.angle"]),
    Requirement::cross("rust-src", &[]),
    Requirement::cross("wine", &[WINE, "wine64", MINGW, "lld-19", "xvfb"]),
    Requirement::cross(
        "qemu",
        &[
            "qemu-user",
            "gcc-aarch64-linux-gnu",
            "libc6-dev-arm64-cross",
        ],
    ),
];

fn requirements(full: bool) -> impl Iterator<Item = &'static Requirement> {
    (REQUIREMENTS.iter()).chain(FULL_REQUIREMENTS.iter().filter(move |_| full))
}

impl Requirement {
    const fn new(
        name: &'static str,
        debian: &'static [&'static str],
        wheels: &'static [&'static str],
    ) -> Self {
        Self {
            name,
            debian,
            wheels,
            is_cross: false,
        }
    }

    const fn cross(name: &'static str, debian: &'static [&'static str]) -> Self {
        Self {
            is_cross: true,
            ..Self::new(name, debian, &[])
        }
    }

    fn is_installed(&self, workspace: &Workspace) -> bool {
        let mut wheels = WHEELS.iter().filter(|it| self.wheels.contains(&it.package));
        wheels.all(|wheel| wheel.installed(workspace).is_some())
            && (self.debian.iter()).all(|it| debian::is_installed(&workspace.shell, it))
            && (!self.is_cross || standard_library(workspace).is_some())
    }
}

/// The names of all that [`install`] tries to provide.
pub fn names(full: bool) -> Vec<&'static str> {
    requirements(full).map(|it| it.name).collect()
}

pub fn is_installed(workspace: &Workspace, name: &str) -> bool {
    requirements(true).any(|it| it.name == name && it.is_installed(workspace))
}

/// How far [`install`] came.
#[derive(Default)]
pub struct Outcome {
    pub provided: Vec<&'static str>,
    lacking: Vec<&'static str>,
    causes: Vec<String>,
}

impl Outcome {
    /// Says what could not be installed and why, if anything.
    pub fn warn(&self) {
        if !self.lacking.is_empty() {
            eprintln!("warning: could not install {}", self.lacking.join(", "));
            for cause in &self.causes {
                eprintln!("  {cause}");
            }
        }
    }
}

/// Installs what is missing, and nothing else. A failure costs only what depends on it.
pub fn install(workspace: &Workspace, full: bool) -> Outcome {
    let (shell, mut outcome) = (&workspace.shell, Outcome::default());
    let wheels = WHEELS.iter().filter(|it| it.installed(workspace).is_none());
    let is_wanted = |package| requirements(full).any(|it| it.wheels.contains(&package));
    let wheels: Vec<_> = wheels.filter(|it| is_wanted(it.package)).collect();

    let packages = requirements(full).flat_map(|it| it.debian);
    let mut packages: Vec<_> = packages.copied().collect();
    packages.sort_unstable();
    packages.dedup();
    packages.retain(|package| !debian::is_installed(shell, package));
    if !wheels.is_empty() && !wheel::has_pip(shell) {
        packages.push("python3-pip");
    }
    if !packages.is_empty()
        && let Err(error) = debian::install(shell, &packages)
    {
        outcome.causes.push(error.to_string());
    }

    if wheels.is_empty() || wheel::has_pip(shell) {
        for wheel in wheels {
            if let Err(error) = wheel.install(workspace) {
                let cause = format!("PyPI's {} cannot be installed: {error:#}", wheel.package);
                outcome.causes.push(cause);
            }
        }
    } else {
        let names: Vec<_> = wheels.iter().map(|wheel| wheel.package).collect();
        let cause = format!("there is no Python with pip to fetch {}", names.join(" "));
        outcome.causes.push(cause);
    }

    if full
        && standard_library(workspace).is_none()
        && let Err(error) = conda::install(workspace)
    {
        outcome.causes.push(error.to_string());
    }

    for requirement in requirements(full) {
        match requirement.is_installed(workspace) {
            true => outcome.provided.push(requirement.name),
            false => outcome.lacking.push(requirement.name),
        }
    }
    outcome
}
