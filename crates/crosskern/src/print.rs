//! Prints a tensor's values, and downloads only those that are shown.

use std::fmt;

use crosskern_core::{DType, Number, Result, Storable};

use crate::Tensor;

/// A tensor of more elements is abridged, to at most this many.
const MOST_ELEMENTS: usize = 1000;
/// An abridged axis shows this many indices at each end, if that is few enough.
const EDGE: usize = 3;
/// A longer row goes on in the next line.
const LINE: usize = 100;

/// The indices of an axis that are shown.
#[derive(Clone, Copy)]
enum Shown {
    All(usize),
    /// This many at each end.
    Ends(usize),
    First,
}

impl Shown {
    fn count(self) -> usize {
        match self {
            Self::All(size) => size,
            Self::Ends(edge) => 2 * edge,
            Self::First => 1,
        }
    }

    /// How many shown indices come before those that are left out.
    fn gap(self) -> Option<usize> {
        match self {
            Self::All(_) => None,
            Self::Ends(edge) => Some(edge),
            Self::First => Some(1),
        }
    }
}

fn count(axes: &[Shown]) -> usize {
    axes.iter().map(|axis| axis.count()).product()
}

/// Keeps the ends of each axis. Where that is still too much, the outer axes keep only their first index.
fn abridge(shape: &[usize]) -> Vec<Shown> {
    let is_large = shape.iter().product::<usize>() > MOST_ELEMENTS;
    let shown = |&size: &usize| match is_large && size > 2 * EDGE {
        true => Shown::Ends(EDGE),
        false => Shown::All(size),
    };
    let mut axes = Vec::from_iter(shape.iter().map(shown));
    for outer in 0..axes.len() {
        if count(&axes) > MOST_ELEMENTS && shape[outer] > 1 {
            axes[outer] = Shown::First;
        }
    }
    axes
}

/// The shown elements in row-major order, through one view. An axis with two ends is two axes there.
fn fetch<T: Storable>(tensor: &Tensor<T>, axes: &[Shown]) -> Result<Vec<T>> {
    let mut view = Vec::new();
    for ((&shown, &size), &stride) in axes.iter().zip(tensor.shape()).zip(tensor.strides()) {
        match shown {
            Shown::Ends(edge) => {
                view.extend([(2, (size - edge) as isize * stride), (edge, stride)])
            }
            Shown::All(2..) => view.push((size, stride)),
            _ => {}
        }
    }
    let (shape, strides): (Vec<_>, Vec<_>) = view.into_iter().unzip();
    tensor.as_strided(shape, strides)?.to_vec()
}

/// `value` with `decimals`, or else with the fewest digits that tell it from the others of its type.
fn spell<T: Storable>(value: T, decimals: Option<usize>) -> String {
    let float = |exact| spell_float(T::STORED_AS, exact, decimals);
    match value.to_number() {
        Number::Integer(_) => format!("{value:?}"),
        Number::Float(exact) => float(exact),
        Number::Complex(z) => {
            let sign = if z.im.is_sign_negative() && !z.im.is_nan() {
                '-'
            } else {
                '+'
            };
            format!("{}{sign}{}i", float(z.re), float(z.im.abs()))
        }
    }
}

fn spell_float(dtype: DType, exact: f64, decimals: Option<usize>) -> String {
    if let Some(decimals) = decimals {
        return format!("{exact:.decimals$}");
    }
    let mut rounded = (0..16).flat_map(|digits| format!("{exact:.digits$e}").parse());
    let shortest = rounded.find(|&it| dtype.round(it) == exact);
    // A large number keeps its whole digits: the `f16` 65504 is not shown as 65500.
    let is_whole = exact.fract() == 0.0 && exact.abs() < 1e16;
    format!("{:?}", shortest.filter(|_| !is_whole).unwrap_or(exact))
}

/// Writes `cells`, which are of one width, in nested brackets of which `depth` are open.
fn nest(f: &mut fmt::Formatter<'_>, axes: &[Shown], cells: &[String], depth: usize) -> fmt::Result {
    let Some((axis, inner)) = axes.split_first() else {
        return f.write_str(&cells[0]);
    };
    let mut parts = Vec::from_iter(cells.chunks(count(inner)).map(Some));
    if let Some(gap) = axis.gap() {
        parts.insert(gap, None);
    }
    let indent = depth + 1;
    let per_line = (LINE.saturating_sub(indent) / (cells[0].len() + 2)).max(1);
    f.write_str("[")?;
    for (nth, part) in parts.into_iter().enumerate() {
        match (nth, inner.len()) {
            (0, _) => {}
            (_, 0) if nth % per_line != 0 => f.write_str(", ")?,
            (_, 0 | 1) => write!(f, ",\n{:indent$}", "")?,
            _ => write!(f, ",\n\n{:indent$}", "")?,
        }
        match part {
            Some(cells) => nest(f, inner, cells, indent)?,
            None => f.write_str("...")?,
        }
    }
    f.write_str("]")
}

/// Prints the values in nested brackets, after waiting for the device. `{:.3}` sets the decimals.
///
/// Over 1,000 elements, only three at each end of an axis are downloaded and shown. If the download
/// fails, its error is printed in their place.
///
/// ```
/// # let dev = crosskern::Device::best()?;
/// let x = dev.upload(&[1.0_f32, -2.5, 30.0, 0.1], [2, 2])?;
/// assert_eq!(x.to_string(), "[[ 1.0, -2.5],\n [30.0,  0.1]]");
/// assert_eq!(format!("{:.2}", x.select(0, 1)?), "[30.00,  0.10]");
/// # Ok::<(), crosskern::Error>(())
/// ```
impl<T: Storable> fmt::Display for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        let axes = abridge(self.shape());
        let values = match fetch(self, &axes) {
            Ok(values) => values,
            // `to_string` and `println!` would panic on a formatting error.
            Err(error) => return write!(f, "<{self:?} cannot be read: {error}>"),
        };
        let cells = Vec::from_iter(values.into_iter().map(|it| spell(it, f.precision())));
        let width = cells.iter().map(String::len).fold(0, usize::max);
        let cells = Vec::from_iter(cells.iter().map(|cell| format!("{cell:>width$}")));
        nest(f, &axes, &cells, 0)
    }
}
