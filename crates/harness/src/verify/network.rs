//! Sums a product of strided factors over all their axes, in any arithmetic.
//!
//! Axes are summed out one after another, the cheapest first. That is what makes a projection of
//! a matrix product cost two passes over matrices, and it serves any number of operands. None of
//! this is shared with the planners or the kernels that it judges.

use std::ops::Range;

use crate::rig::{Elements, Pattern};

/// Terms that are multiplied up side by side.
const RUN: usize = 256;
/// The most terms in one parallel task.
const GRAIN: usize = 1 << 16;
/// A table of up to this many sums is cheap enough for each task to have its own.
const SMALL_TABLE: usize = 1 << 11;

/// The numbers in which a reference is computed.
pub(super) trait Arithmetic: Copy + Send + Sync {
    const ZERO: Self;
    /// The sum of `count` ones.
    fn ones(count: usize) -> Self;
    fn of(value: f64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// Multiplies each of `terms` by its value.
    fn scale(terms: &mut [Self], values: &[f64]) {
        for (term, &value) in terms.iter_mut().zip(values) {
            *term = term.times(Self::of(value));
        }
    }

    /// The sum of the products of `a` and `b`.
    fn dot(a: &[f64], b: &[f64]) -> Self;
}

/// Where a factor's values come from.
pub(super) enum Values<'a, T> {
    Pattern(Pattern),
    Fetched(Elements<'a>),
    /// A seed, and what multiplies terms by the values of that seed from some position on.
    Seeded(u64, fn(u64, usize, &mut [T])),
    Table(Vec<T>),
}

/// Values at `origin` plus the sum of each axis's index times its stride.
pub(super) struct Factor<'a, T> {
    pub values: Values<'a, T>,
    pub origin: isize,
    pub strides: Vec<isize>,
}

impl<T: Arithmetic> Factor<'_, T> {
    /// Whether its values are elements of an operand.
    fn is_plain(&self) -> bool {
        matches!(self.values, Values::Pattern(_) | Values::Fetched(_))
    }

    /// Fills `values` with those of a plain factor from `start` on, `stride` apart.
    fn gather(&self, values: &mut [f64], start: isize, stride: isize) {
        match &self.values {
            Values::Pattern(pattern) => pattern.gather(start as usize, stride, values),
            Values::Fetched(all) => all.gather(start as usize, stride, values),
            Values::Seeded(..) | Values::Table(_) => unreachable!("the factor is not plain"),
        }
    }

    /// Multiplies `terms` by the values from `start` on, `stride` apart. `values` is room for as many.
    fn scale(&self, terms: &mut [T], start: isize, stride: isize, values: &mut [f64]) {
        match &self.values {
            // Such a factor has one axis, along which its stride is 1.
            Values::Seeded(seed, scale) => scale(*seed, start as usize, terms),
            Values::Table(table) => {
                let mut position = start;
                for term in terms {
                    *term = term.times(table[position as usize]);
                    position = position.wrapping_add(stride);
                }
            }
            _ => {
                let values = &mut values[..terms.len()];
                self.gather(values, start, stride);
                T::scale(terms, values);
            }
        }
    }

    fn axes(&self) -> impl Iterator<Item = usize> {
        (0..self.strides.len()).filter(|&axis| self.strides[axis] != 0)
    }
}

/// The sum of the product of `factors`, with each axis running over its range.
pub(super) fn total<T: Arithmetic>(mut factors: Vec<Factor<'_, T>>, ranges: &[Range<usize>]) -> T {
    let sizes: Vec<_> = ranges.iter().map(Range::len).collect();
    if sizes.contains(&0) {
        return T::ZERO;
    }
    let mut product = [T::ones(1)];
    for (axis, range) in ranges.iter().enumerate() {
        if factors.iter().all(|factor| factor.strides[axis] == 0) {
            product[0] = product[0].times(T::ones(range.len()));
        }
        for factor in &mut factors {
            factor.origin += range.start as isize * factor.strides[axis];
            factor.strides[axis] *= isize::from(range.len() > 1);
        }
    }
    while let Some(joint) = cheapest_joint(&factors, &sizes) {
        let inside = |factor: &Factor<'_, T>| factor.axes().all(|axis| joint.contains(&axis));
        let (bucket, rest): (Vec<_>, Vec<_>) = factors.into_iter().partition(inside);
        let needed = |axis: usize| rest.iter().any(|factor| factor.strides[axis] != 0);
        let table = tabulate(&bucket, joint, &sizes, needed);
        factors = rest;
        factors.push(table);
    }
    for factor in &factors {
        factor.scale(&mut product, factor.origin, 0, &mut [0.0]);
    }
    product[0]
}

fn volume(axes: impl Iterator<Item = usize>, sizes: &[usize]) -> f64 {
    axes.map(|axis| sizes[axis] as f64).product()
}

/// The smallest set of axes that holds every factor of some axis.
fn cheapest_joint<T: Arithmetic>(factors: &[Factor<'_, T>], sizes: &[usize]) -> Option<Vec<usize>> {
    let joint = |axis: usize| {
        let holders = factors.iter().filter(|factor| factor.strides[axis] != 0);
        let mut joint: Vec<_> = holders.flat_map(Factor::axes).collect();
        joint.sort_unstable();
        joint.dedup();
        joint
    };
    let cost = |joint: &Vec<usize>| volume(joint.iter().copied(), sizes);
    let joints = (0..sizes.len()).map(joint).filter(|axes| !axes.is_empty());
    joints.min_by(|a, b| cost(a).total_cmp(&cost(b)))
}

/// One level of a loop nest.
#[derive(Clone)]
struct Level {
    size: usize,
    /// The stride in each factor.
    strides: Vec<isize>,
    /// The stride in the table of sums; 0 for a summed axis.
    table_stride: usize,
}

/// Sums the product of `bucket` over those of `axes` that are not `needed` any further.
fn tabulate<'a, T: Arithmetic>(
    bucket: &[Factor<'_, T>],
    mut axes: Vec<usize>,
    sizes: &[usize],
    needed: impl Fn(usize) -> bool,
) -> Factor<'a, T> {
    let reach = |factor: &&Factor<'_, T>| volume(factor.axes(), sizes);
    if let Some(largest) = bucket.iter().max_by(|a, b| reach(a).total_cmp(&reach(b))) {
        // Innermost goes the axis that is closest in memory among those long enough to pay.
        axes.sort_by_key(|&axis| (sizes[axis].min(8), -largest.strides[axis].abs()));
    }
    let (mut strides, mut len) = (vec![0; sizes.len()], 1);
    for &axis in axes.iter().rev().filter(|&&axis| needed(axis)) {
        strides[axis] = len as isize;
        len *= sizes[axis];
    }
    let level = |&axis: &usize| Level {
        size: sizes[axis],
        strides: bucket.iter().map(|factor| factor.strides[axis]).collect(),
        table_stride: strides[axis] as usize,
    };
    let levels = axes.iter().map(level).collect();
    let origins = bucket.iter().map(|factor| factor.origin).collect();
    let mut table = vec![T::ZERO; len];
    divide(bucket, levels, origins, &mut table);
    Factor {
        values: Values::Table(table),
        origin: 0,
        strides,
    }
}

fn advance(origins: &mut [isize], level: &Level, steps: isize) {
    for (origin, stride) in origins.iter_mut().zip(&level.strides) {
        *origin += steps * stride;
    }
}

/// Halves a loop nest until the parts are small, and adds them to `table` in parallel.
fn divide<T: Arithmetic>(
    bucket: &[Factor<'_, T>],
    mut levels: Vec<Level>,
    mut origins: Vec<isize>,
    table: &mut [T],
) {
    let terms = (levels.iter()).fold(1, |terms, level| level.size.saturating_mul(terms));
    let outermost = |summed: bool| {
        let fits = |level: &Level| level.size > 1 && (level.table_stride == 0) == summed;
        levels.iter().position(fits)
    };
    let split = outermost(table.len() <= SMALL_TABLE).filter(|_| terms > GRAIN);
    let Some(split) = split else {
        let mut scratch = Scratch {
            terms: vec![T::ZERO; terms.min(RUN)],
            values: vec![1.0; 2 * terms.min(RUN)],
        };
        return accumulate(bucket, &levels, &mut origins, table, &mut scratch);
    };
    let (mut upper, mut upper_origins) = (levels.clone(), origins.clone());
    let half = levels[split].size / 2;
    levels[split].size = half;
    upper[split].size -= half;
    advance(&mut upper_origins, &upper[split], half as isize);
    let boundary = half * upper[split].table_stride;
    let both = |low: &mut [T], high: &mut [T]| {
        rayon::join(
            || divide(bucket, levels, origins, low),
            || divide(bucket, upper, upper_origins, high),
        );
    };
    if boundary > 0 {
        let (low, high) = table.split_at_mut(boundary);
        return both(low, high);
    }
    let mut partial = vec![T::ZERO; table.len()];
    both(table, &mut partial);
    for (sum, part) in table.iter_mut().zip(partial) {
        *sum = sum.plus(part);
    }
}

/// Room for one run of terms, and for the values of two of their factors.
struct Scratch<T> {
    terms: Vec<T>,
    values: Vec<f64>,
}

/// Adds a loop nest's terms to `table`, and leaves `origins` as they were.
fn accumulate<T: Arithmetic>(
    bucket: &[Factor<'_, T>],
    levels: &[Level],
    origins: &mut [isize],
    table: &mut [T],
    scratch: &mut Scratch<T>,
) {
    let (level, inner) = (&levels[0], &levels[1..]);
    if !inner.is_empty() {
        for index in 0..level.size {
            let table = &mut table[index * level.table_stride..];
            accumulate(bucket, inner, origins, table, scratch);
            advance(origins, level, 1);
        }
        return advance(origins, level, -(level.size as isize));
    }
    let factors = || bucket.iter().zip(&*origins).zip(&level.strides);
    let mut constant = [T::ones(1)];
    for ((factor, &origin), _) in factors().filter(|(_, stride)| **stride == 0) {
        factor.scale(&mut constant, origin, 0, &mut [0.0]);
    }
    let moving = || factors().filter(|(_, stride)| **stride != 0);
    let is_dot =
        level.table_stride == 0 && moving().count() == 2 && moving().all(|it| it.0.0.is_plain());
    for first in (0..level.size).step_by(RUN) {
        let len = RUN.min(level.size - first);
        let start = |origin: isize, stride: isize| origin + first as isize * stride;
        if is_dot {
            let values = &mut scratch.values[..2 * len];
            for (((factor, &origin), &stride), values) in moving().zip(values.chunks_mut(len)) {
                factor.gather(values, start(origin, stride), stride);
            }
            let (a, b) = values.split_at(len);
            table[0] = table[0].plus(T::dot(a, b).times(constant[0]));
            continue;
        }
        let terms = &mut scratch.terms[..len];
        terms.fill(constant[0]);
        for ((factor, &origin), &stride) in moving() {
            factor.scale(terms, start(origin, stride), stride, &mut scratch.values);
        }
        match level.table_stride {
            0 => table[0] = terms.iter().fold(table[0], |sum, &term| sum.plus(term)),
            1 => add(table[first..].iter_mut(), terms),
            stride => add(table.iter_mut().step_by(stride).skip(first), terms),
        }
    }
}

fn add<'t, T: Arithmetic + 't>(sums: impl Iterator<Item = &'t mut T>, terms: &[T]) {
    sums.zip(terms)
        .for_each(|(sum, &term)| *sum = sum.plus(term));
}
