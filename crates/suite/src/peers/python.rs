//! Peers that live in Python. A script serves them as a child process of its own.

use std::{env, fs, io};

use crosskern_report::{Device, Origin, Peer};
use tempfile::TempDir;

use crate::Launcher;

/// Python runs a folder that holds these.
const MODULES: [(&str, &str); 6] = [
    ("__main__.py", include_str!("einsum_peer/__main__.py")),
    ("libraries.py", include_str!("einsum_peer/libraries.py")),
    ("sampling.py", include_str!("einsum_peer/sampling.py")),
    ("standalone.py", include_str!("einsum_peer/standalone.py")),
    (
        "verification.py",
        include_str!("einsum_peer/verification.py"),
    ),
    ("workload.py", include_str!("einsum_peer/workload.py")),
];
const PROGRAM: &str = if cfg!(windows) { "python" } else { "python3" };
/// The module, its name and the backend beside which it runs.
const KNOWN: [(&str, &str, &str); 2] = [("torch", "PyTorch", "cuda"), ("numpy", "NumPy", "cpu")];
/// The threads of the BLAS that NumPy may have been built with.
const THREADS: [&str; 3] = ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"];

/// The einsum of a Python module, on one device.
#[derive(Clone, Copy)]
pub struct Python {
    module: &'static str,
    name: &'static str,
}

impl Python {
    pub fn of_backend(backend: &str) -> Option<Self> {
        let known = KNOWN.into_iter().find(|known| known.2 == backend);
        known.map(|(module, name, _)| Self { module, name })
    }

    /// The peer by name only.
    pub fn record(self) -> Peer {
        Peer {
            variant: Origin::Peer(self.module).to_string(),
            name: self.name.into(),
            ..Peer::default()
        }
    }

    /// What to do if it does not load.
    pub fn cure(self) -> String {
        let module = self.module;
        format!("install PyPI's {module}, or name a Python that has it in CROSSKERN_PYTHON")
    }

    /// The command that serves the peer on `device`. It can start while the folder lives.
    pub fn launcher(self, device: &Device) -> io::Result<(Launcher, TempDir)> {
        let folder = TempDir::with_prefix("crosskern-")?;
        for (name, text) in MODULES {
            fs::write(folder.path().join(name), text)?;
        }
        let python = env::var_os("CROSSKERN_PYTHON").filter(|path| !path.is_empty());
        let program = python.unwrap_or(PROGRAM.into());
        let mut launcher = Launcher::new(program.into(), folder.path());
        let index = device.id.rsplit(':').next().unwrap_or_default();
        (launcher.arguments).extend([self.module, "--serve", "--index", index].map(Into::into));
        if let ("cpu", Some(threads)) = (device.backend.as_str(), device.compute_units) {
            launcher.variables = THREADS.map(|name| (name, threads.to_string())).into();
        }
        Ok((launcher, folder))
    }
}
