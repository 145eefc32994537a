//! Reading and writing run files.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{FORMAT, Replacement, Run};

/// Why a run file cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// The file cannot be written.
    #[error("cannot write the run file {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// The file is cut short or holds something else.
    #[error("{} is not a whole run file: {cause}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        cause: serde_json::Error,
    },
    /// A later version wrote the file.
    #[error(
        "{} has format {format}, and this crosskern reads up to {FORMAT}; use a newer one",
        path.display()
    )]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its format.
        format: u32,
    },
}

impl Run {
    /// Reads a run file of this format or an earlier one.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let path = || path.to_owned();
        let bytes = fs::read(path()).map_err(|cause| FileError::Read {
            path: path(),
            cause,
        })?;
        // This follows a byte-order mark, which Windows tools add, also to UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let malformed = |cause| FileError::Malformed {
            path: path(),
            cause,
        };
        let Header { format } = serde_json::from_str(&text).map_err(malformed)?;
        if format > FORMAT {
            let path = path();
            return Err(FileError::Newer { path, format });
        }
        serde_json::from_str(&text).map_err(malformed)
    }

    /// Replaces the file at `path` in one step: a reader finds the old contents or the new.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        self.replace(path).map_err(|cause| FileError::Write {
            path: path.to_owned(),
            cause,
        })
    }

    fn replace(&self, path: &Path) -> io::Result<()> {
        let mut replacement = Replacement::of(path)?;
        let mut text = serde_json::to_vec_pretty(self)?;
        text.push(b'\n');
        replacement.file().write_all(&text)?;
        replacement.commit()
    }
}
