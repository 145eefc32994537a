//! Writes the result of an einsum.

use std::io::{self, Write};
use std::path::Path;

use crosskern::{DType, Element};
use crosskern_check::npy;

use crate::event::Observer;
use crate::{Destination, Event, Failure};

/// Refuses a file that cannot take the result.
pub(super) fn check(out: &Path, is_scaled: bool) -> Result<(), Failure> {
    let destination = Destination::new(out, "--out");
    if is_scaled
        && !out
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("npz"))
    {
        return Err(destination.refusal(
            "a scaled result is two arrays, `value` and `exponent`, so its name must end in .npz",
        ));
    }
    destination.check()
}

/// Replaces the file at `path` in one step.
pub(super) fn write(path: &Path, header: io::Result<Vec<u8>>, data: &[u8]) -> Result<(), Failure> {
    Destination::new(path, "--out").write(|file| {
        file.write_all(&header?)?;
        file.write_all(data)
    })
}

/// Writes elements of some shape, with their power of ten if they have one. `source` tells what computed them.
pub(super) fn write_numbers<T: Element>(
    out: &Path,
    (shape, elements, exponent): (&[usize], &[T], Option<i64>),
    source: &str,
    observer: &mut Observer<'_>,
) -> Result<(), Failure> {
    // NumPy has no bfloat16, and `f32` holds all its values.
    let wide = (T::DTYPE == DType::BF16)
        .then(|| Vec::from_iter(elements.iter().map(|it| it.to_f64() as f32)));
    let (header, data, dtype) = match &wide {
        Some(wide) => (
            npy::of_floats(size_of::<f32>(), shape),
            bytemuck::cast_slice(wide),
            "bf16 values as f32",
        ),
        None if T::DTYPE.is_complex() => (
            npy::of_complex_numbers(size_of::<T>(), shape),
            bytemuck::cast_slice(elements),
            T::DTYPE.name(),
        ),
        None => (
            npy::of_floats(size_of::<T>(), shape),
            bytemuck::cast_slice(elements),
            T::DTYPE.name(),
        ),
    };
    let Some(exponent) = exponent else {
        write(out, header, data)?;
        announce(out, dtype, shape, source, observer);
        return Ok(());
    };
    Destination::new(out, "--out").write(|file| {
        let scalar = npy::of_integers(size_of::<i64>(), &[])?;
        npy::write_archive(
            file,
            &[
                ("value", &header?, data),
                ("exponent", &scalar, &exponent.to_ne_bytes()),
            ],
        )
    })?;
    announce(
        out,
        &format!("10^{exponent} times {dtype}"),
        shape,
        source,
        observer,
    );
    Ok(())
}

pub(super) fn announce(
    out: &Path,
    dtype: &str,
    shape: &[usize],
    source: &str,
    observer: &mut Observer<'_>,
) {
    let name = out.display();
    observer(Event::Notice(&format!(
        "wrote {name}: {dtype} of shape {shape:?}, from {source}"
    )));
}
