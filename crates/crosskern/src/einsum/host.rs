//! Tensors on the host, as the `f64` parts of their elements with a power of two beside them.

use crosskern_core::{DType, Element, Result, bf16, c32, c64, f16, with_type};
use crosskern_ops::{
    Array, FloatLimits, Octaves, exact_copy, host_buffer, lifted_part, sum_of_powers,
};

use super::invalid;
use crate::Device;

/// The exponent of a term that is all zeros. It is below that of any other, and far from overflowing.
pub(super) const NO_EXPONENT: i64 = -1 << 60;

/// An array that is not contiguous comes to the host through copies of at most this size.
const PIECE_BYTES: usize = 1 << 20;

/// Refuses the types that `f64` does not hold.
pub(super) fn check_type(dtype: DType) -> Result<()> {
    match dtype.real() {
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => Ok(()),
        _ => Err(invalid(format!(
            "shares and several devices are for floating-point and complex types, not {dtype}"
        ))),
    }
}

/// Refuses a result whose largest part is `2^octaves`, if underflow may have changed it by `2^lost` and that exceeds its rounding.
pub(super) fn check_digits(dtype: DType, lost: f64, octaves: f64) -> Result<()> {
    let cure = match dtype.real() {
        DType::F64 => "balance the operands' scales along their labels",
        _ => "compute in f64 or c64",
    };
    match lost > octaves - FloatLimits::of(dtype).digits {
        true => Err(invalid(format!(
            "the result may depend on elements that lie too far below the largest of their tensor for {dtype} to hold both; {cure}"
        ))),
        false => Ok(()),
    }
}

/// The same for a result with no power of ten, in which a loss below the least normal number is the type's own.
pub(super) fn check_plain_digits(dtype: DType, lost: f64, octaves: f64) -> Result<()> {
    let FloatLimits { normal, digits, .. } = FloatLimits::of(dtype);
    check_digits(dtype, lost, octaves.max(normal + digits))
}

/// Gives `visit` the parts of an array's elements in row-major order, a few at a time.
pub(super) fn visit(device: &Device, array: &Array, visit: &mut dyn FnMut(&[f64])) -> Result<()> {
    fn parts<T: Element, Part: Element>(
        device: &Device,
        array: &Array,
        visit: &mut dyn FnMut(&[f64]),
    ) -> Result<()> {
        let (executor, planner) = (device.executor(), device.planner());
        let dense = match array.layout().is_contiguous() {
            true => array.unconjugated(),
            false => exact_copy(executor, &planner, array)?,
        };
        let (elements, mut wide) = (dense.to_vec::<T>(executor, &planner)?, Vec::new());
        for piece in bytemuck::cast_slice::<T, Part>(&elements).chunks(1 << 12) {
            wide.clear();
            wide.extend(piece.iter().map(|part| part.to_f64()));
            if array.is_conjugated() {
                wide.iter_mut().skip(1).step_by(2).for_each(|it| *it = -*it);
            }
            visit(&wide);
        }
        Ok(())
    }
    let parts = match array.dtype() {
        DType::F16 => parts::<f16, f16>,
        DType::BF16 => parts::<bf16, bf16>,
        DType::F32 => parts::<f32, f32>,
        DType::C32 => parts::<c32, f32>,
        DType::C64 => parts::<c64, f64>,
        _ => parts::<f64, f64>,
    };
    let most = match array.layout().is_contiguous() {
        true => usize::MAX,
        false => PIECE_BYTES / array.dtype().size(),
    };
    each_piece(array, most, &mut |piece| parts(device, piece, visit))
}

/// Gives `work` views of `array` that have at `most` so many elements, in row-major order.
pub(super) fn each_piece(
    array: &Array,
    most: usize,
    work: &mut dyn FnMut(&Array) -> Result<()>,
) -> Result<()> {
    let layout = array.layout();
    let mut axes = layout.shape().iter().enumerate();
    let Some((axis, &size)) = axes.find(|(_, size)| layout.len() > most && **size > 1) else {
        return work(array);
    };
    let halves = [0..size / 2, size / 2..size];
    (halves.into_iter())
        .try_for_each(|half| each_piece(&array.view(layout.slice(axis, half, 1)?)?, most, work))
}

/// All those parts.
pub(super) fn download(device: &Device, array: &Array) -> Result<Vec<f64>> {
    let mut all = host_buffer(array.layout().len() * array.dtype().parts())?;
    all.clear();
    visit(device, array, &mut |parts| all.extend(parts)).map(|()| all)
}

/// The magnitudes of those that are finite.
pub(super) fn octaves(device: &Device, array: &Array) -> Result<Octaves> {
    let (mut least, mut most) = (f64::INFINITY, 0.0_f64);
    visit(device, array, &mut |parts| {
        for part in parts.iter().filter(|&&it| it != 0.0 && it.is_finite()) {
            (least, most) = (least.min(part.abs()), most.max(part.abs()));
        }
    })?;
    Ok(Octaves {
        least: least.log2(),
        most: most.log2(),
    })
}

/// The elements of type `T` that have these parts.
pub(super) fn elements<T: Element>(parts: &[f64]) -> Result<Vec<T>> {
    let mut elements = host_buffer::<T>(parts.len() / T::DTYPE.parts())?;
    fn fill<T: Element, Part: Element>(elements: &mut [T], parts: &[f64]) {
        let own = bytemuck::cast_slice_mut::<T, Part>(elements).iter_mut();
        own.zip(parts)
            .for_each(|(own, &part)| *own = Part::from_f64(part));
    }
    match T::DTYPE {
        DType::C32 => fill::<T, f32>(&mut elements, parts),
        DType::C64 => fill::<T, f64>(&mut elements, parts),
        _ => fill::<T, T>(&mut elements, parts),
    }
    Ok(elements)
}

pub(super) fn upload(
    device: &Device,
    dtype: DType,
    parts: &[f64],
    shape: &[usize],
) -> Result<Array> {
    let to = device.executor();
    with_type!(dtype, T: InexactElement => Array::upload(to, &elements::<T>(parts)?, shape))
}

/// A copy of `array` that is divided by `2^octaves`, and whose parts below `2^floor` are then lifted above that.
pub(super) fn lowered(device: &Device, array: &Array, octaves: i64, floor: f64) -> Result<Array> {
    let (mut parts, shift, least) = (
        download(device, array)?,
        times_two_to(-octaves),
        floor.exp2(),
    );
    for part in parts.iter_mut().filter(|it| **it != 0.0) {
        *part = match shift(*part) {
            low if low.abs() < least => lifted_part(*part, floor),
            shifted => shifted,
        };
    }
    upload(device, array.dtype(), &parts, array.shape())
}

/// Multiplies by a power of two that `f64` itself may not hold.
fn times_two_to(exponent: i64) -> impl Fn(f64) -> f64 {
    let exponent = exponent.clamp(-2400, 2400) as i32;
    let [third, rest] = [exponent / 3, exponent - exponent / 3 * 2].map(|it| 2_f64.powi(it));
    move |number| number * rest * third * third
}

/// The largest finite magnitude.
pub(super) fn largest(parts: &[f64]) -> f64 {
    parts
        .iter()
        .filter(|part| part.is_finite())
        .fold(0.0, |most, part| part.abs().max(most))
}

/// The numbers `parts * 2^exponent`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Term {
    pub parts: Vec<f64>,
    pub exponent: i64,
    /// After scaling, the power of two by which underflow may have changed them. It includes `exponent`.
    pub lost: f64,
}

impl Term {
    pub fn new(parts: Vec<f64>) -> Self {
        Self {
            parts,
            exponent: 0,
            lost: f64::NEG_INFINITY,
        }
    }

    /// The same numbers, with the largest part near 1.
    pub fn normalized(mut self) -> Self {
        match largest(&self.parts) {
            0.0 => self.exponent = NO_EXPONENT,
            most => self.shift_to(self.exponent + most.log2().floor() as i64),
        }
        self
    }

    pub fn shift_to(&mut self, exponent: i64) {
        let shift = times_two_to(self.exponent - exponent);
        if std::mem::replace(&mut self.exponent, exponent) != exponent {
            self.parts.iter_mut().for_each(|part| *part = shift(*part));
        }
    }

    /// Multiplies it by all of `factors`, which are positive, and by `2^exponent`.
    pub fn scaled(mut self, factors: &[f64], mut exponent: i64) -> Self {
        let mut product = 1.0_f64;
        for factor in factors {
            let octaves = (product * factor).log2() as i64;
            (product, exponent) = (times_two_to(-octaves)(product * factor), exponent + octaves);
        }
        self.parts.iter_mut().for_each(|part| *part *= product);
        self.exponent += exponent;
        self.lost += exponent as f64 + product.log2();
        self.normalized()
    }

    /// The power of two by which `other` differs from it at most, beyond the rounding of each part to so many `digits`.
    pub fn distance(&self, other: &Self, digits: f64) -> f64 {
        let exponent = self.exponent.max(other.exponent);
        let [own, others] = [self, other].map(|it| times_two_to(it.exponent - exponent));
        let pairs = self.parts.iter().zip(&other.parts);
        let gap = |(&a, &b): (&f64, &f64)| match (own(a) - others(b)).abs() {
            gap if !a.is_finite() || gap <= own(a).abs() * (-digits).exp2() => 0.0,
            gap if gap.is_nan() => f64::INFINITY,
            gap => gap,
        };
        pairs.map(gap).fold(0.0, f64::max).log2() + exponent as f64
    }

    pub fn add(&mut self, other: &Self) {
        self.shift_to(self.exponent.max(other.exponent));
        self.lost = sum_of_powers([self.lost, other.lost]);
        let shift = times_two_to(other.exponent - self.exponent);
        self.parts
            .iter_mut()
            .zip(&other.parts)
            .for_each(|(sum, &part)| *sum += shift(part));
    }
}

/// The power of ten that brings `most * 2^exponent` between 1 and 10, and the factor that does so to `most`.
pub(super) fn decimal(most: f64, exponent: i64) -> (i64, f64) {
    // log10(2) in two parts, the first so short that its product with an exponent is exact.
    const HIGH: f64 = 5_050_445.0 / (1 << 24) as f64;
    const LOW: f64 = 1.548_133_349_013_561_4e-8;
    let (high, low) = (HIGH * exponent as f64, LOW * exponent as f64);
    let power = (high + low + most.log10()).floor();
    (power as i64, 10_f64.powf(high - power + low))
}
