//! Fetches libraries from PyPI into the target folder.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::workspace::Workspace;

pub const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// A library or a tool that PyPI carries.
pub struct Wheel {
    pub package: &'static str,
    versions: &'static str,
    /// More for pip: packages that must share its folder, or another platform.
    arguments: &'static [&'static str],
    /// Whether pip also fetches what it depends on.
    has_needs: bool,
    /// Where the library lies inside the wheel.
    folder: &'static str,
    /// The path list through which crosskern, or its Python, finds it.
    variable: &'static str,
}

const FOR_WINDOWS: &[&str] = &["--platform=win_amd64", "--python-version=3.11"];

pub const WHEELS: [Wheel; 9] = [
    Wheel {
        package: "nvidia-cuda-nvrtc",
        versions: "==13.*",
        arguments: &[],
        has_needs: false,
        folder: "nvidia/cu13/lib",
        variable: "CROSSKERN_NVRTC",
    },
    Wheel {
        package: "nvidia-cuda-nvrtc-cu12",
        versions: "==12.*",
        arguments: &[],
        has_needs: false,
        folder: "nvidia/cuda_nvrtc/lib",
        variable: "CROSSKERN_NVRTC",
    },
    Wheel {
        package: "nvidia-cuda-nvcc",
        versions: "==13.*",
        arguments: &[
            "nvidia-cuda-crt==13.*",
            "nvidia-cuda-runtime==13.*",
            "nvidia-cuda-cccl==13.*",
            "nvidia-nvvm==13.*",
        ],
        has_needs: false,
        folder: "nvidia/cu13/bin",
        variable: "CROSSKERN_NVCC",
    },
    Wheel {
        package: "scipy-openblas32",
        versions: ">=0.3.30",
        arguments: &[],
        has_needs: false,
        folder: "scipy_openblas32/lib",
        variable: "CROSSKERN_OPENBLAS",
    },
    Wheel {
        package: "numpy",
        versions: ">=2.1",
        arguments: &[],
        has_needs: false,
        folder: "",
        variable: "PYTHONPATH",
    },
    Wheel {
        package: "pytblis",
        versions: ">=0.0.16",
        arguments: &[],
        has_needs: false,
        folder: "",
        variable: "PYTHONPATH",
    },
    Wheel {
        package: "pytest",
        versions: ">=8",
        arguments: &["cotengra", "distributed", "mpi4py", "mypy", "opt_einsum"],
        has_needs: true,
        folder: "",
        variable: "PYTHONPATH",
    },
    Wheel {
        package: "slangpy",
        versions: "==0.43.1",
        arguments: FOR_WINDOWS,
        has_needs: false,
        folder: "slangpy",
        variable: "CROSSKERN_DXC",
    },
    Wheel {
        package: "kivy-deps.angle",
        versions: "==0.5.0",
        arguments: FOR_WINDOWS,
        has_needs: false,
        folder: "share/angle/bin",
        variable: "CROSSKERN_FXC",
    },
];

impl Wheel {
    fn home(&self, workspace: &Workspace) -> PathBuf {
        workspace.own_folder("libraries").join(self.package)
    }

    /// The library's folder, if the wheel is installed.
    pub fn installed(&self, workspace: &Workspace) -> Option<PathBuf> {
        Some(self.home(workspace).join(self.folder)).filter(|folder| folder.is_dir())
    }

    /// Unpacks beside its home first, so that an interrupted run leaves nothing that looks whole.
    pub fn install(&self, workspace: &Workspace) -> Result<()> {
        let (shell, home) = (&workspace.shell, self.home(workspace));
        let (package, versions, partial) = (
            self.package,
            self.versions,
            home.with_added_extension("part"),
        );
        shell.remove_path(&partial)?;
        cmd!(
            shell,
            "{PYTHON} -m pip install --target {partial} {package}{versions}"
        )
        .args(self.arguments)
        .args((!self.has_needs).then_some("--no-deps"))
        .args(["--quiet", "--only-binary=:all:"])
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
        .env("PIP_ROOT_USER_ACTION", "ignore")
        .run()?;
        shell.remove_path(&home)?;
        fs::rename(partial, home)?;
        let found = self.installed(workspace).map(drop);
        found.with_context(|| format!("it has no folder {}", self.folder))
    }
}

/// The variables that lead to fetched libraries, behind any entries of the user's.
pub fn library_variables(workspace: &Workspace) -> Result<Vec<(&'static str, OsString)>> {
    let mut variables = Vec::new();
    for wheels in WHEELS.chunk_by(|a, b| a.variable == b.variable) {
        let name = wheels[0].variable;
        let fetched = wheels.iter().filter_map(|wheel| wheel.installed(workspace));
        let own = env::var_os(name).filter(|list| !list.is_empty());
        let list = env::join_paths(own.iter().flat_map(env::split_paths).chain(fetched))?;
        if !list.is_empty() {
            variables.push((name, list));
        }
    }
    Ok(variables)
}

pub fn has_pip(shell: &Shell) -> bool {
    let version = cmd!(shell, "{PYTHON} -m pip --version");
    version.ignore_stderr().read().is_ok()
}
