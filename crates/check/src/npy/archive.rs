//! `.npz` files: ZIP archives of `.npy` files, stored or deflated.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use crosskern_einsum::MAX_OPERANDS;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Error, Input, refused};

/// Deflate shrinks no data by more than this.
const MOST_COMPRESSION: u64 = 1032;

/// One array of an open archive.
pub(super) struct Member {
    archive: Arc<Mutex<ZipArchive<BufReader<File>>>>,
    index: usize,
}

impl Member {
    /// Gives `read` its bytes and their number, and then tests their checksum.
    pub fn read(&self, read: impl FnOnce(&mut dyn Read, u64) -> io::Result<()>) -> io::Result<()> {
        let mut archive = self.archive.lock().unwrap_or_else(PoisonError::into_inner);
        let mut entry = archive.by_index(self.index)?;
        let size = entry.size();
        read(&mut entry, size)?;
        io::copy(&mut entry.take(size), &mut io::sink()).map(drop)
    }
}

/// The arrays of an archive of `size` bytes, as they were saved.
pub(super) fn open(path: &Path, file: File, size: u64) -> Result<Vec<Input>, Error> {
    let damaged = |error| refused(path, &format!("cannot be read as a .npz archive: {error}"));
    let shared = Arc::new(Mutex::new(
        ZipArchive::new(BufReader::new(file)).map_err(damaged)?,
    ));
    let mut archive = shared.lock().unwrap_or_else(PoisonError::into_inner);
    let mut inputs = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        // Archivers add folders, and that of macOS adds a file of attributes for each array.
        if entry.is_dir() || name.starts_with("__MACOSX/") {
            continue;
        }
        let (length, inner) = (
            entry.size(),
            format!("{}/{}", path.display(), name.escape_debug()),
        );
        if length / MOST_COMPRESSION > entry.compressed_size().min(size) {
            return Err(refused(
                inner.as_ref(),
                &format!("claims {length} bytes, which the archive cannot hold"),
            ));
        }
        if inputs.len() == MAX_OPERANDS {
            return Err(refused(path, &format!("has over {MAX_OPERANDS} arrays")));
        }
        let member = Member {
            archive: Arc::clone(&shared),
            index,
        };
        inputs.push(Input::new(inner.into(), &mut entry, length, Some(member))?);
    }
    Ok(inputs)
}

/// Writes an archive of arrays, each given by its name, its header and its data.
pub fn write_archive(file: &mut File, arrays: &[(&str, &[u8], &[u8])]) -> io::Result<()> {
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(file);
    for (name, header, data) in arrays {
        archive.start_file(format!("{name}.npy"), options.large_file(true))?;
        archive.write_all(header)?;
        archive.write_all(data)?;
    }
    archive.finish()?;
    Ok(())
}
