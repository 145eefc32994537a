//! NumPy's `.npy` files.
//!
//! The header is held against the file's length before anything is allocated. The crates for this
//! format trust it instead, and their parser of Python literals needs a C compiler to build.

mod header;
mod scalar;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crosskern::Element;
use crosskern_ops::host_buffer;
use crosskern_report::Replacement;

use crate::Failure;
pub use header::Header;
pub use scalar::{Kind, Scalar};

/// Elements are converted in pieces of this many.
const PIECE: usize = 1 << 16;

/// An open file whose header is sound, and whose data is still to be read.
pub struct Input {
    pub path: PathBuf,
    pub header: Header,
    file: File,
}

/// The elements of a file, in its own order.
pub struct Converted<T> {
    pub elements: Vec<T>,
    /// The first value that the conversion changed.
    pub rounded: Option<String>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let unreadable = |error| unreadable(path, &error);
        let refused = |why: &str| Failure::Usage(format!("{} {why}", path.display()));
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(refused("is not a regular file"));
        }
        let mut file = File::open(path).map_err(unreadable)?;
        let header = Header::read(&mut file, metadata.len()).map_err(|why| refused(&why))?;
        let path = path.to_owned();
        Ok(Self { path, header, file })
    }

    pub fn read<T: Element>(&mut self) -> Result<Converted<T>, Failure> {
        let Header { scalar, len, .. } = self.header;
        let no_room = |error| Failure::Failed(format!("{}: {error}", self.path.display()));
        let mut elements = host_buffer::<T>(len).map_err(no_room)?;
        let (mut buffer, mut rounded) = (vec![0; len.min(PIECE) * scalar.size], None);
        for piece in elements.chunks_mut(PIECE) {
            let bytes = &mut buffer[..piece.len() * scalar.size];
            (self.file.read_exact(bytes)).map_err(|error| unreadable(&self.path, &error))?;
            rounded = rounded.or(scalar.convert(bytes, piece));
        }
        Ok(Converted { elements, rounded })
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::Usage(format!("cannot read {}: {error}", path.display()))
}

/// Replaces the file at `path`, in one step, by a row-major array.
pub fn write<T: Element>(path: &Path, shape: &[usize], elements: &[T]) -> io::Result<()> {
    let mut replacement = Replacement::of(path)?;
    let file = replacement.file();
    file.write_all(&header::of_floats(size_of::<T>(), shape)?)?;
    file.write_all(bytemuck::cast_slice(elements))?;
    replacement.commit()
}
