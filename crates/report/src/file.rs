//! Reading and writing run files.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{FORMAT, Run, foreign, limits, spelling, validity};

/// Why a run file cannot be read.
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
    /// The file is cut short or holds something else.
    #[error("{} is not a whole run file: {cause}", path.display())]
    Malformed {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        cause: String,
    },
    /// The file holds what no measurement can have given.
    #[error("{} is not a valid run file: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// What is wrong, and in which row.
        cause: String,
    },
    /// The file is another tool's, or a program's row, and does not hold what those write.
    #[error("cannot read {} as {what}: {cause}", path.display())]
    Foreign {
        /// The file or folder.
        path: PathBuf,
        /// What it was taken for.
        what: &'static str,
        /// What is wrong.
        cause: String,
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

#[derive(Deserialize)]
struct Header {
    format: u32,
}

/// A few characters from the place of `error`.
fn near(text: &str, error: &serde_json::Error) -> String {
    let line = text.lines().nth(error.line().saturating_sub(1));
    let characters = line.unwrap_or_default().char_indices();
    let rest = characters.skip_while(|(at, _)| at + 1 < error.column());
    let shown = |(_, c): (usize, char)| if c.is_control() { ' ' } else { c };
    rest.take(20).map(shown).collect()
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let describe = |error: serde_json::Error| match error.is_eof() {
        true if text.trim().is_empty() => "it is empty".to_owned(),
        true => format!("it is truncated ({error})"),
        false if error.is_syntax() => {
            format!("it is not JSON near `{}`: {error}", near(text, &error))
        }
        false => error.to_string(),
    };
    let respelt = || {
        let mut value = serde_json::from_str(text).map_err(describe)?;
        spelling::normalise(&mut value)?;
        serde_json::from_value(value).map_err(describe)
    };
    if spelling::has_capitals(text) {
        return respelt();
    }
    serde_json::from_str(text).or_else(|error| match error.is_data() {
        // Of the two errors, only the first has a line.
        true => respelt().map_err(|_| describe(error)),
        false => Err(describe(error)),
    })
}

pub(crate) fn read_text(path: &Path) -> Result<String, FileError> {
    let bytes = limits::read(path).map_err(|cause| FileError::Read {
        path: path.into(),
        cause,
    })?;
    let text = crosskern_text::decode(&bytes).map_err(|cause| FileError::Malformed {
        path: path.into(),
        cause: cause.to_string(),
    })?;
    Ok(text.into_owned())
}

impl Run {
    /// Reads a run file of this format or an earlier one, the JSON of another benchmark tool, or a folder with
    /// criterion's results or with rows.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        match path.is_dir() {
            true => Self::read_folder(path)?.ok_or_else(|| FileError::Foreign {
                path: path.into(),
                what: "a folder of results",
                cause:
                    "it has no benchmark of criterion's and no row; name each other file by itself"
                        .into(),
            }),
            false => Self::from_text(&read_text(path)?, path),
        }
    }

    /// The rows and criterion's results below `folder`, if there are any.
    pub fn read_folder(folder: &Path) -> Result<Option<Self>, FileError> {
        let run = foreign::read_folder(folder)?;
        run.map(|run| run.checked(folder)).transpose()
    }

    /// The results among what a program has printed. Errors call that `name`.
    pub fn printed_in(output: &str, name: &Path) -> Result<Vec<Self>, FileError> {
        let read = |run: Result<Self, _>| run?.checked(name);
        foreign::documents(output, name)
            .into_iter()
            .map(read)
            .collect()
    }

    fn checked(mut self, path: &Path) -> Result<Self, FileError> {
        self.list_devices();
        let checked = validity::check(&self).and_then(|()| limits::check(&self));
        checked.map(|()| self).map_err(|cause| FileError::Invalid {
            path: path.into(),
            cause,
        })
    }

    fn from_text(text: &str, path: &Path) -> Result<Self, FileError> {
        if let Some(run) = foreign::read(text, path) {
            return run?.checked(path);
        }
        let parsed = parse::<Self>(text);
        // A later format may have another layout, and its number is then the cause to report.
        let header = || parse(text).ok().map(|Header { format }| format);
        let format = (parsed.as_ref().ok().map(|run| run.format)).or_else(header);
        if let Some(format) = format.filter(|&format| format > FORMAT) {
            let path = path.into();
            return Err(FileError::Newer { path, format });
        }
        let malformed = |cause| FileError::Malformed {
            path: path.into(),
            cause,
        };
        parsed.map_err(malformed)?.checked(path)
    }

    /// Writes the contents of its run file.
    pub fn write_to(&self, sink: impl Write) -> io::Result<()> {
        let mut sink = BufWriter::with_capacity(1 << 16, sink);
        serde_json::to_writer_pretty(&mut sink, self)?;
        sink.write_all(b"\n")?;
        sink.flush()
    }
}
