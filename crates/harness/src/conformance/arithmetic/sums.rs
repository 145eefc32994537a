//! The reference for sums of products, and the walks over axes that it shares with other reductions.

use crosskern_core::DType;
use crosskern_ops::Layout;

use super::series::{exponent_of, scaled};
use super::value::Value::{self, Between, Undecided, Whole};
use crate::rig::precision;

/// The offsets in a dense array of `shape`, whose axes have the labels `own`, at each index along `labels`
/// in row-major order. An axis of size 1 repeats.
pub(super) fn offsets(
    shape: &[usize],
    own: &[usize],
    labels: &[usize],
    sizes: &[usize],
) -> Vec<usize> {
    let stride = |label: &usize| {
        let axes = (0..shape.len()).filter(|&axis| own[axis] == *label && shape[axis] != 1);
        let strides = axes.map(|axis| shape[axis + 1..].iter().product::<usize>());
        strides.sum::<usize>() as isize
    };
    let layout = Layout::strided(sizes, &Vec::from_iter(labels.iter().map(stride)), 0);
    layout.expect("the sizes are small").positions().collect()
}

/// An input of a sum. Term `t` of output `o` takes its value at `outputs[o] + terms[t]`.
pub(super) struct Factor {
    pub values: Vec<Value>,
    pub outputs: Vec<usize>,
    pub terms: Vec<usize>,
}

/// Folds the products of `factors`, whose values `parts` hold in another form, for each output.
fn folded<T: Copy>(
    factors: &[Factor],
    parts: &[Vec<T>],
    zero: T,
    mul: impl Fn(T, T) -> T,
    add: impl Fn(T, T) -> T,
) -> Vec<T> {
    let sum = |output: usize| {
        let part = |nth: usize, term: usize| {
            parts[nth][factors[nth].outputs[output] + factors[nth].terms[term]]
        };
        let product =
            |term| (1..factors.len()).fold(part(0, term), |it, nth| mul(it, part(nth, term)));
        (0..factors[0].terms.len()).map(product).fold(zero, &add)
    };
    (0..factors[0].outputs.len()).map(sum).collect()
}

/// The largest power of two that divides all `values`; 0 unless each is one number.
fn grain(values: &[Value]) -> f64 {
    let lowest_bit = |value: &Value| match *value {
        Between(0.0, 0.0) => f64::MAX.sqrt().sqrt(),
        Between(low, high) if low == high && low.is_normal() => {
            let zeros = (low.to_bits() | 1 << 52).trailing_zeros() as i32;
            scaled(1.0, exponent_of(low) - 52 + zeros)
        }
        _ => 0.0,
    };
    values.iter().map(lowest_bit).fold(f64::MAX, f64::min)
}

/// The sums, in any order and grouping. Floats are exact where the sizes of all terms add up within the
/// digits of the accumulator, and else each term may cost a unit in the last place of that total.
pub(super) fn sums_of_products(dtype: DType, factors: &[Factor]) -> Vec<Value> {
    let all = || factors.iter().map(|factor| factor.values.iter());
    if all().flatten().any(|it| matches!(it, Undecided)) {
        return vec![Undecided; factors[0].outputs.len()];
    }
    if !dtype.is_float() {
        let whole = |value: &Value| if let Whole(whole) = *value { whole } else { 0 };
        let parts = Vec::from_iter(all().map(|values| values.map(whole).collect()));
        let sums = folded(factors, &parts, 0, i64::wrapping_mul, i64::wrapping_add);
        return sums.into_iter().map(|sum| Whole(sum).cast(dtype)).collect();
    }
    // The middle of an interval, the size of that, and the largest size in the interval.
    let measures = |value: &Value| match *value {
        Between(low, high) => {
            let middle = low.midpoint(high);
            [middle, middle.abs(), low.abs().max(high.abs())]
        }
        _ => [f64::NAN; 3],
    };
    let parts = Vec::from_iter(all().map(|values| values.map(measures).collect()));
    let mul = |x: [f64; 3], y: [f64; 3]| [x[0] * y[0], x[1] * y[1], x[2] * y[2]];
    let add = |x: [f64; 3], y: [f64; 3]| [x[0] + y[0], x[1] + y[1], x[2] + y[2]];
    let digits = precision(dtype.accumulator()) as i32;
    let grains = factors.iter().map(|factor| grain(&factor.values));
    let exact_below = scaled(grains.product(), digits);
    // In `f64` these sums err as much as the device's.
    let unit = scaled(1.0, 1 - digits) + f64::EPSILON;
    let share = (factors[0].terms.len() + factors.len()) as f64 * unit;
    let bounded = |[middle, size, reach]: [f64; 3]| match size < exact_below || !size.is_finite() {
        true => Between(middle, middle),
        false => {
            let radius = (reach - size) + share * reach;
            Between(middle - radius, middle + radius)
        }
    };
    let sums = folded(factors, &parts, [0.0; 3], mul, add);
    sums.into_iter().map(bounded).collect()
}
