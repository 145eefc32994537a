//! Reads a user's kernels and descriptions, within limits.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use crate::CheckError;

/// A kind of file, and the most that one may hold.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    what: &'static str,
    mebibytes: u64,
}

pub(crate) const DESCRIPTION: Allowance = Allowance {
    what: "a kernel's description",
    mebibytes: 1,
};
pub(crate) const KERNEL: Allowance = Allowance {
    what: "a kernel's file",
    mebibytes: 16,
};
pub(crate) const INCLUDES: Allowance = Allowance {
    what: "all that a kernel includes",
    mebibytes: 64,
};

/// Reads a text file with any line endings.
pub(crate) fn read_text(path: &Path, allowance: Allowance) -> Result<String, CheckError> {
    let bytes = read(path, allowance)?;
    let text = crosskern_text::decode(&bytes)
        .map_err(|error| CheckError::Input(format!("{}: {error}", path.display())))?;
    Ok(match text.contains('\r') {
        true => text.replace("\r\n", "\n").replace('\r', "\n"),
        false => text.into(),
    })
}

/// The contents of a regular file.
fn read(path: &Path, allowance: Allowance) -> Result<Vec<u8>, CheckError> {
    let (Allowance { what, mebibytes }, name) = (allowance, path.display());
    let unreadable = |error| CheckError::Input(format!("cannot read {name}: {error}"));
    // Opening a pipe waits for its writer, and a check reads its files more than once.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(CheckError::Input(format!("{name} is not a regular file")));
    }
    let (left, mut bytes) = (mebibytes << 20, Vec::new());
    let length = File::open(path).and_then(|file| file.take(left + 1).read_to_end(&mut bytes));
    if length.map_err(unreadable)? as u64 > left {
        let problem = format!("{name} passes the limit of {mebibytes} MiB for {what}");
        return Err(CheckError::Input(problem));
    }
    Ok(bytes)
}
