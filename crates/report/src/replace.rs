//! Replaces a file in one step: a reader finds the old contents or the new.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file's next contents, gathered beside it. Dropping this leaves the file as it was.
#[derive(Debug)]
pub struct Replacement {
    partial: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// Starts the contents of `path`, which is a regular file or does not exist.
    pub fn of(path: &Path) -> io::Result<Self> {
        // Renaming would replace a link or a device node itself.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if fs::metadata(&path).is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        // Unlike the builder's own files, one made this way has the user's usual permissions.
        let partial = tempfile::Builder::new()
            .prefix(".crosskern-")
            .make_in(folder.unwrap_or(Path::new(".")), |path| {
                File::create_new(path)
            })?;
        if let Ok(old) = std::fs::metadata(&path) {
            partial.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { partial, path })
    }

    /// Where the contents go.
    pub fn file(&mut self) -> &mut File {
        self.partial.as_file_mut()
    }

    /// Puts the contents on the disk, and then in the file's place.
    pub fn commit(self) -> io::Result<()> {
        self.partial.as_file().sync_data()?;
        self.partial.persist(&self.path)?;
        Ok(())
    }
}
