//! NumPy's `.npy` files and `.npz` archives.
//!
//! The header is held against the file's length before anything is allocated. The crates for this
//! format trust it instead, and their parser of Python literals needs a C compiler to build.

mod archive;
mod header;
mod scalar;

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use crosskern_core::Element;
use crosskern_ops::host_buffer;

use archive::Member;
pub use archive::write_archive;
pub use header::{Header, of_booleans, of_complex_numbers, of_floats, of_integers};
pub use scalar::{Kind, Scalar};

/// Elements are converted in pieces of this many.
const PIECE: usize = 1 << 16;

/// Why an array was not read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is missing, damaged or of a type that cannot be used.
    #[error("{0}")]
    File(String),
    /// The host has no room for it.
    #[error("{0}")]
    Memory(String),
}

/// An array whose header is sound, and whose data is still to be read. It holds no file of its own open, so there
/// can be thousands.
pub struct Input {
    /// Where it is. An array of an archive has the archive as its folder.
    pub path: PathBuf,
    /// What it holds.
    pub header: Header,
    member: Option<Member>,
}

/// The elements of a file, in its own order.
pub struct Converted<T> {
    /// The values.
    pub elements: Vec<T>,
    /// The first value that the conversion changed.
    pub rounded: Option<String>,
}

impl Input {
    /// Reads the header of a `.npy` file.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (mut file, size) = regular_file(path)?;
        Self::new(path.to_owned(), &mut file, size, None)
    }

    /// Reads the header of a `.npy` file, or those of all arrays in a `.npz` archive.
    pub fn open_all(path: &Path) -> Result<Vec<Self>, Error> {
        let (mut file, size) = regular_file(path)?;
        let mut start = [0; 2];
        let is_archive = file.read_exact(&mut start).is_ok() && start == header::ZIP_MAGIC;
        file.rewind().map_err(|error| unreadable(path, &error))?;
        match is_archive {
            true => archive::open(path, file, size),
            false => Ok(vec![Self::new(path.to_owned(), &mut file, size, None)?]),
        }
    }

    /// Whether it is one of the arrays of an archive.
    pub fn is_in_archive(&self) -> bool {
        self.member.is_some()
    }

    fn new(
        path: PathBuf,
        mut file: &mut dyn Read,
        size: u64,
        member: Option<Member>,
    ) -> Result<Self, Error> {
        let header = Header::read(&mut file, size).map_err(|why| refused(&path, &why))?;
        Ok(Self {
            path,
            header,
            member,
        })
    }

    /// Gives `read` the file again, at the start of its data.
    fn with_data(&self, read: impl FnOnce(&mut dyn Read) -> io::Result<()>) -> Result<(), Error> {
        let checked = |mut file: &mut dyn Read, size: u64| match Header::read(&mut file, size) {
            Ok(header) if header == self.header => read(file),
            _ => Err(io::Error::other("it has changed since it was opened")),
        };
        let outcome = match &self.member {
            Some(member) => member.read(checked),
            None => {
                let (mut file, size) = regular_file(&self.path)?;
                checked(&mut file, size)
            }
        };
        outcome.map_err(|error| unreadable(&self.path, &error))
    }

    /// The elements in their own type, in row-major order and this machine's byte order.
    pub fn read_bytes(&self) -> Result<Vec<u8>, Error> {
        let Header { scalar, len, .. } = self.header;
        let mut bytes = Vec::new();
        let room = bytes.try_reserve_exact(len * scalar.size);
        room.map_err(|error| Error::Memory(format!("{}: {error}", self.path.display())))?;
        bytes.resize(len * scalar.size, 0);
        self.with_data(|file| file.read_exact(&mut bytes))?;
        if scalar.is_big_endian != cfg!(target_endian = "big") {
            scalar.swap_bytes(&mut bytes);
        }
        if !self.header.is_fortran {
            return Ok(bytes);
        }
        let shape = &self.header.shape;
        let element = |index: usize| {
            let step = |(rest, place), &size: &usize| (rest / size, place * size + rest % size);
            let (_, place) = shape.iter().rev().fold((index, 0), step);
            &bytes[place * scalar.size..][..scalar.size]
        };
        Ok((0..len).flat_map(element).copied().collect())
    }

    /// The elements as floats or complex numbers. No imaginary part is ever dropped.
    pub fn read<T: Element>(&self) -> Result<Converted<T>, Error> {
        let Header { scalar, len, .. } = self.header;
        if scalar.kind == Kind::Complex && !T::DTYPE.is_complex() {
            let (path, dtype) = (self.path.display(), T::DTYPE);
            return Err(Error::File(format!(
                "{path} holds complex numbers ({scalar}), and {dtype} has no imaginary part"
            )));
        }
        let no_room = |error| Error::Memory(format!("{}: {error}", self.path.display()));
        let mut elements = host_buffer::<T>(len).map_err(no_room)?;
        let (mut buffer, mut rounded) = (vec![0; len.min(PIECE) * scalar.size], None);
        self.with_data(|file| {
            for piece in elements.chunks_mut(PIECE) {
                let bytes = &mut buffer[..piece.len() * scalar.size];
                file.read_exact(bytes)?;
                rounded = rounded.take().or(scalar.convert(bytes, piece));
            }
            Ok(())
        })?;
        Ok(Converted { elements, rounded })
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::File(format!("cannot read {}: {error}", path.display()))
}

fn refused(path: &Path, why: &str) -> Error {
    Error::File(format!("{} {why}", path.display()))
}

/// The file with its size. A pipe is refused before it is opened, which would wait for a writer.
fn regular_file(path: &Path) -> Result<(File, u64), Error> {
    let unreadable = |error| unreadable(path, &error);
    let metadata = fs::metadata(path).map_err(unreadable)?;
    match metadata.is_file() {
        true => Ok((File::open(path).map_err(unreadable)?, metadata.len())),
        false => Err(refused(path, "is not a regular file")),
    }
}
