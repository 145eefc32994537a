//! The files that a command writes: tried before the work starts, and replaced in one step after it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crosskern_report::{Replacement, Run};

use crate::Failure;
use crate::interrupt::Hold;

/// A file to write, with the flag or the variable that chose it.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    path: &'a Path,
    setting: &'static str,
}

impl<'a> Destination<'a> {
    /// The file at `path`. Errors say that `setting`, such as `--out`, can name another.
    pub fn new(path: &'a Path, setting: &'static str) -> Self {
        Self { path, setting }
    }

    /// Refuses a file that cannot be written, and leaves it as it is.
    pub fn check(self) -> Result<(), Failure> {
        let _hold = Hold::new();
        // A full disk may still take an empty file.
        let tried = Replacement::of(self.path).and_then(|mut it| it.file().write_all(b"\n"));
        tried.map_err(|error| self.failure(&error))
    }

    /// Refuses a file that is, under any name, one of `others`, which are `what`.
    pub fn spare(
        self,
        what: &str,
        others: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<(), Failure> {
        let mut others = others.into_iter();
        match others.find(|other| {
            is_same(self.path, other.as_ref()) || is_read_in(self.path, other.as_ref())
        }) {
            Some(other) => Err(self.refusal(format_args!(
                "it would overwrite {what} {}",
                other.as_ref().display()
            ))),
            None => Ok(()),
        }
    }

    /// Replaces the file by what `fill` writes. After a failure it is as it was.
    pub fn write(self, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Failure> {
        let _hold = Hold::new();
        let written = Replacement::of(self.path).and_then(|mut next| {
            fill(next.file())?;
            next.commit()
        });
        written.map_err(|error| self.failure(&error))
    }

    pub(crate) fn write_run(self, run: &Run) -> Result<(), Failure> {
        self.write(|file| run.write_to(file))
    }

    /// The failure of a command that met `error` on the way to this file.
    pub fn failure(self, error: &io::Error) -> Failure {
        let cure = match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "make room, or ",
            ErrorKind::NotFound => "create its folder, or ",
            _ => "",
        };
        self.unwritable(error, cure)
    }

    pub(crate) fn refusal(self, why: impl Display) -> Failure {
        self.unwritable(why, "")
    }

    fn unwritable(self, why: impl Display, cure: &str) -> Failure {
        let (path, setting) = (self.path.display(), self.setting);
        Failure::Usage(format!(
            "cannot write {path}: {why}; {cure}name another with {setting}"
        ))
    }
}

/// Whether `file` is JSON that exists below `folder`, as the results that are read from one do.
fn is_read_in(file: &Path, folder: &Path) -> bool {
    let places = fs::canonicalize(file)
        .ok()
        .zip(fs::canonicalize(folder).ok());
    places.is_some_and(|(file, folder)| {
        file.starts_with(folder) && file.extension().is_some_and(|it| it == "json")
    })
}

/// Whether two paths lead to one file, which need not exist yet.
fn is_same(a: &Path, b: &Path) -> bool {
    let place = |path: &Path| -> Option<PathBuf> {
        let path = std::path::absolute(path).ok()?;
        let folder = fs::canonicalize(path.parent()?).ok()?;
        Some(folder.join(path.file_name()?))
    };
    // Only regular files are opened, since opening a pipe would block.
    match a.is_file() && b.is_file() {
        true => same_file::is_same_file(a, b).unwrap_or(false),
        false => place(a).is_some_and(|a| Some(a) == place(b)),
    }
}
