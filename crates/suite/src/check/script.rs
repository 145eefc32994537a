//! A reference in a Python file, which a child process calls.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::{Question, TIMEOUT};
use crate::peers::python;
use crate::process::{Child, Death};
use crate::protocol::Request;
use crate::{Failure, Launcher};

/// The code that calls a reference.
pub const REFERENCE_SCRIPT: &str = include_str!("reference.py");

/// A function of a Python file.
pub struct Script {
    file: PathBuf,
    child: Child,
    timeout: Duration,
    _folder: TempDir,
}

impl Script {
    /// `name` is `FILE.py:FUNCTION`. One answer may take `timeout`.
    pub fn start(name: &str, timeout: Option<Duration>) -> Result<Self, Failure> {
        let is_name = |it: &str| {
            !it.is_empty()
                && it
                    .chars()
                    .all(|it| it.is_alphanumeric() || "_.".contains(it))
        };
        let Some((file, function)) = name.rsplit_once(':').filter(|it| is_name(it.1)) else {
            return Err(Failure::Usage(format!(
                "--reference takes FILE.py:FUNCTION, not `{name}`"
            )));
        };
        let unreadable =
            |error| Failure::Usage(format!("cannot read the reference {file}: {error}"));
        let file = fs::metadata(file)
            .and_then(|_| std::path::absolute(file))
            .map_err(unreadable)?;
        let unwritable = |error| {
            Failure::Usage(format!(
                "cannot write a temporary file for the reference: {error}"
            ))
        };
        let folder = TempDir::with_prefix("crosskern-").map_err(unwritable)?;
        fs::write(folder.path().join("serve.py"), REFERENCE_SCRIPT).map_err(unwritable)?;
        let mut launcher =
            Launcher::new(python::program(), folder.path().join("serve.py")).grouped();
        launcher
            .arguments
            .extend([file.clone().into(), function.into()]);
        Ok(Self {
            child: launcher.start().map_err(died)?,
            file,
            timeout: timeout.unwrap_or(TIMEOUT),
            _folder: folder,
        })
    }

    /// The user's file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Serves as the function of a [`Reference`](super::Reference).
    pub fn answer(&mut self, question: Question) -> Result<Vec<PathBuf>, Failure> {
        let reply: Result<_, String> = self
            .child
            .ask(&Request::Reference(question), self.timeout, &mut |_| {})
            .map_err(died)?;
        reply.map_err(|traceback| Failure::Usage(format!("the reference failed:\n{traceback}")))
    }
}

fn died(death: Death) -> Failure {
    let cure = match death {
        Death::Hung(_) => "--timeout allows more",
        Death::Ended(_) => {
            "it needs Python 3.10 or later with NumPy, which CROSSKERN_PYTHON can name"
        }
    };
    Failure::Usage(format!("the reference gave no result: {death}; {cure}"))
}
