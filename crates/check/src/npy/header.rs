//! The start of a `.npy` file: a magic string, a version, a length and a Python dictionary.

use std::io::{self, Read};

use serde::Deserialize;

use super::Scalar;

const MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const ZIP_MAGIC: &[u8] = b"PK";
/// Only the header of a structured array needs more bytes than this.
const LONGEST: u64 = 1 << 16;
/// NumPy's own limit.
const MOST_AXES: usize = 64;
/// The data starts at a multiple of this many bytes.
const ALIGNMENT: usize = 64;
const NATIVE_ORDER: char = if cfg!(target_endian = "big") {
    '>'
} else {
    '<'
};

/// A plain array's dictionary becomes JSON by these replacements, in this order.
const AS_JSON: [(&str, &str); 9] = [
    ("'", "\""),
    ("True", "true"),
    ("False", "false"),
    // Python 2 put an L after long integers.
    ("L,", ","),
    ("L)", ")"),
    (",)", ")"),
    (",}", "}"),
    ("(", "["),
    (")", "]"),
];

#[derive(Deserialize)]
struct Fields {
    descr: String,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// What a file says of its array. The file is long enough to hold that.
#[derive(Debug, PartialEq)]
pub struct Header {
    /// The elements' type.
    pub scalar: Scalar,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// Whether the first axis runs fastest.
    pub is_fortran: bool,
    /// The number of elements.
    pub len: usize,
    /// The bytes that follow the array.
    pub surplus: u64,
}

impl Header {
    /// Reads up to the data of a file of `size` bytes. An error is a sentence less its subject.
    pub fn read(file: &mut impl Read, size: u64) -> Result<Self, String> {
        let mut left = size;
        let mut take = |count: u64| {
            let mut bytes = Vec::new();
            let read = file.take(count.min(LONGEST)).read_to_end(&mut bytes);
            read.map_err(|error| format!("cannot be read: {error}"))?;
            left = left.checked_sub(count).ok_or_else(|| {
                format!("is truncated: its header needs {count} more bytes where {left} are left")
            })?;
            Ok::<_, String>(bytes)
        };
        match &take(size.min(MAGIC.len() as u64))?[..] {
            [] => return Err("is empty".into()),
            start if start.starts_with(ZIP_MAGIC) => {
                return Err("is a .npz archive; unzip it and name the .npy files inside".into());
            }
            start if MAGIC.starts_with(start) => {}
            _ => return Err("is not a .npy file; write it with numpy.save".into()),
        }
        let width = match take(2)?[..] {
            [1, 0] => 2,
            [2 | 3, 0] => 4,
            ref other => return Err(format!("has the .npy version {other:?}, not 1, 2 or 3")),
        };
        let digits = take(width)?.into_iter().rev();
        let length = digits.fold(0, |high, byte| high << 8 | u64::from(byte));
        let text = take(length)?;
        if length > LONGEST {
            return Err(format!(
                "has a header of {length} bytes, over the limit of {LONGEST}; it is damaged, or \
                 holds a structured array"
            ));
        }
        let (scalar, shape, is_fortran) = fields(&String::from_utf8_lossy(&text))?;

        // An empty array may have other axes whose product overflows.
        let first = usize::from(!shape.contains(&0)) * scalar.size;
        let bytes = shape
            .iter()
            .try_fold(first, |all, &size| all.checked_mul(size));
        match bytes.filter(|&bytes| bytes as u64 <= left) {
            Some(bytes) => Ok(Self {
                len: bytes / scalar.size,
                surplus: left - bytes as u64,
                scalar,
                shape,
                is_fortran,
            }),
            None => Err(format!(
                "is truncated, or its header is wrong: {scalar} of shape {shape:?} takes {} bytes, \
                 and the file holds {left}",
                bytes.map_or(format!("over {}", usize::MAX), |bytes| bytes.to_string())
            )),
        }
    }
}

/// The type, the shape and the order.
fn fields(text: &str) -> Result<(Scalar, Vec<usize>, bool), String> {
    let text = text.replace(char::is_whitespace, "");
    let json = (AS_JSON.iter()).fold(text, |text, (python, json)| text.replace(python, json));
    if json.contains("\"descr\":[") {
        return Err("holds a structured array; save one of its fields".into());
    }
    let damaged = "has a damaged header: it is not a dictionary of descr, fortran_order and shape";
    let fields = serde_json::from_str::<Fields>(&json).map_err(|_| damaged)?;
    let axes = fields.shape.len();
    if axes > MOST_AXES {
        return Err(format!("has {axes} axes, over the limit of {MOST_AXES}"));
    }
    Ok((fields.descr.parse()?, fields.shape, fields.fortran_order))
}

/// All that precedes the row-major floats, of `size` bytes each, that this machine writes.
pub fn of_floats(size: usize, shape: &[usize]) -> io::Result<Vec<u8>> {
    of_type(&format!("{NATIVE_ORDER}f{size}"), shape)
}

/// The same for complex numbers, whose two parts have `size` bytes together.
pub fn of_complex_numbers(size: usize, shape: &[usize]) -> io::Result<Vec<u8>> {
    of_type(&format!("{NATIVE_ORDER}c{size}"), shape)
}

/// The same for signed integers.
pub fn of_integers(size: usize, shape: &[usize]) -> io::Result<Vec<u8>> {
    of_type(&format!("{NATIVE_ORDER}i{size}"), shape)
}

/// All that precedes row-major booleans, of one byte each.
pub fn of_booleans(shape: &[usize]) -> io::Result<Vec<u8>> {
    of_type("|b1", shape)
}

fn of_type(descr: &str, shape: &[usize]) -> io::Result<Vec<u8>> {
    if shape.len() > MOST_AXES {
        let problem = format!("NumPy allows {MOST_AXES} axes, not {}", shape.len());
        return Err(io::Error::other(problem));
    }
    let sizes: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let before = MAGIC.len() + 4;
    let width = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
    let text = format!("{text:width$}\n");
    let length = (text.len() as u16).to_le_bytes();
    Ok([MAGIC, &[1, 0], &length, text.as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Header, String> {
        Header::read(&mut &*bytes, bytes.len() as u64)
    }

    fn with_shape(shape: &str) -> Result<Header, String> {
        let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n");
        let length = (text.len() as u32).to_le_bytes();
        read(&[MAGIC, &[2, 0], &length, text.as_bytes(), &[0; 24]].concat())
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_truncated() {
        let file = [of_floats(4, &[2, 3]).unwrap(), vec![0; 24]].concat();
        assert_eq!(read(&file).unwrap().shape, [2, 3]);
        for len in 1..file.len() {
            assert!(
                read(&file[..len]).unwrap_err().contains("truncated"),
                "{len}"
            );
        }
    }

    #[test]
    fn a_header_has_up_to_65536_bytes_and_64_axes() {
        let padded = |length: usize| with_shape(&format!("{:1$}", "(6,)", length - 52));
        assert_eq!(padded(65_536).unwrap().len, 6);
        let long = padded(65_537).unwrap_err();
        assert!(
            long.contains("65537 bytes, over the limit of 65536"),
            "{long}"
        );
        let ones = |axes| with_shape(&format!("({})", "1,".repeat(axes)));
        assert_eq!(ones(64).unwrap().shape, [1; 64]);
        assert_eq!(ones(65).unwrap_err(), "has 65 axes, over the limit of 64");
    }

    #[test]
    fn a_header_is_held_against_the_file() {
        assert_eq!(with_shape("(2L, 2L)").unwrap().surplus, 8);
        assert_eq!(with_shape("(4294967296, 4294967296, 0)").unwrap().len, 0);
        for (shape, cause) in [
            ("(7,)", "takes 28 bytes, and the file holds 24"),
            ("(4294967296, 4294967296)", "takes over"),
            ("(-1,)", "damaged"),
            ("(99999999999999999999999,)", "damaged"),
            ("6", "damaged"),
            (&"(".repeat(50_000), "damaged"),
        ] {
            let message = with_shape(shape).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
        let endless = read(b"\x93NUMPY\x03\x00\xff\xff\xff\xff{");
        assert!(endless.unwrap_err().contains("needs 4294967295"));
    }
}
