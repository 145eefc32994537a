//! The `crosskern` command inside the interpreter.

use std::ffi::OsString;
use std::path::PathBuf;

use crosskern_cli::Invocation;
use pyo3::prelude::*;

/// Runs the command with these words, and gives its exit status. `host` starts it again, from the file `library`.
#[pyfunction(name = "_main")]
pub fn main(py: Python<'_>, words: Vec<OsString>, library: PathBuf, host: Vec<OsString>) -> u8 {
    let host = Some((library, host));
    py.detach(|| crosskern_cli::main(&Invocation { words, host }))
}
