//! Peers that live in Python. A script serves them as a child process of its own.

use std::path::PathBuf;
use std::{env, fs, io};

use crosskern_harness::{Operation, Workload};
use crosskern_report::{Device, Origin, Peer};
use tempfile::TempDir;

use crate::Launcher;

macro_rules! modules {
    ($($file:literal),*) => {
        &[$(($file, include_str!(concat!("einsum_peer/", $file)))),*]
    };
}

/// Python runs a folder that holds these.
const MODULES: &[(&str, &str)] = modules!(
    "__main__.py",
    "formulas.py",
    "fused_verification.py",
    "libraries.py",
    "sampling.py",
    "standalone.py",
    "verification.py",
    "workload.py"
);
const PROGRAM: &str = if cfg!(windows) { "python" } else { "python3" };
const KNOWN: [Python; 4] = [
    Python {
        id: "torch",
        name: "PyTorch",
        backend: "cuda",
        needs: "torch",
        has_einsum: true,
        has_formulas: true,
    },
    Python {
        id: "torch-compile",
        name: "torch.compile",
        backend: "cuda",
        needs: "torch and triton, and a C compiler",
        has_einsum: false,
        has_formulas: true,
    },
    Python {
        id: "numpy",
        name: "NumPy",
        backend: "cpu",
        needs: "numpy",
        has_einsum: true,
        has_formulas: true,
    },
    Python {
        id: "tblis",
        name: "TBLIS",
        backend: "cpu",
        needs: "pytblis",
        has_einsum: true,
        has_formulas: false,
    },
];
/// The threads of the BLAS that NumPy may have been built with. TBLIS follows the last.
const THREADS: [&str; 3] = ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"];

/// The user's Python.
pub fn program() -> PathBuf {
    let named = env::var_os("CROSSKERN_PYTHON").filter(|path| !path.is_empty());
    named.unwrap_or(PROGRAM.into()).into()
}

/// A Python library that computes einsums, formulas or both.
#[derive(Clone, Copy)]
pub struct Python {
    /// What its variant and the script call it.
    id: &'static str,
    name: &'static str,
    /// The backend beside which it runs.
    backend: &'static str,
    /// What to install, from PyPI first.
    needs: &'static str,
    has_einsum: bool,
    has_formulas: bool,
}

impl Python {
    pub fn of_backend(backend: &str) -> impl Iterator<Item = Self> {
        KNOWN.into_iter().filter(move |it| it.backend == backend)
    }

    /// Whether it is a peer on `workload`.
    pub fn runs(self, workload: &Workload) -> bool {
        match workload.operation() {
            Operation::Einsum(_) => self.has_einsum,
            Operation::Fused(..) => self.has_formulas,
            _ => false,
        }
    }

    /// The peer by name only.
    pub fn record(self) -> Peer {
        Peer {
            variant: Origin::Peer(self.id).to_string(),
            name: self.name.into(),
            ..Peer::default()
        }
    }

    /// What to do if it does not load.
    pub fn cure(self) -> String {
        let needs = self.needs;
        format!("install PyPI's {needs}, or name a Python that has it in CROSSKERN_PYTHON")
    }

    /// The command that serves the peer on `device`. It can start while the folder lives.
    pub fn launcher(self, device: &Device) -> io::Result<(Launcher, TempDir)> {
        let folder = TempDir::with_prefix("crosskern-")?;
        for (name, text) in MODULES {
            fs::write(folder.path().join(name), text)?;
        }
        let mut launcher = Launcher::new(program(), folder.path());
        let index = device.id.rsplit(':').next().unwrap_or_default();
        (launcher.arguments).extend([self.id, "--serve", "--index", index].map(Into::into));
        if let ("cpu", Some(threads)) = (device.backend.as_str(), device.compute_units) {
            launcher.variables = THREADS.map(|name| (name, threads.to_string())).into();
        }
        Ok((launcher, folder))
    }
}
