//! Chooses the sizes at which a kernel is tried.

use crate::Sizes;

/// Sizes beside multiples of common tiles, primes and 1. Successive ones go to successive axes.
const AWKWARD: [[usize; 3]; 10] = [
    [1, 1, 1],
    [7, 7, 7],
    [3, 5, 2],
    [17, 17, 17],
    [31, 15, 33],
    [32, 64, 16],
    [65, 65, 65],
    [48, 48, 48],
    [129, 63, 67],
    [1, 37, 19],
];
/// Multipliers of the step, where only its multiples are allowed.
const MULTIPLIERS: [[usize; 3]; 5] = [[1, 1, 1], [2, 2, 2], [3, 3, 3], [1, 3, 2], [5, 2, 3]];
/// One axis at a time is this long, beyond any workgroup.
const LONG: usize = 1031;
/// No step is looked for above this.
const LARGEST_STEP: usize = 4096;
/// No size that is tried unasked has more points than this, unless the step forces it.
const MOST_POINTS: f64 = (1 << 25) as f64;

/// The sizes that a kernel may be launched at.
pub(super) struct Space<'a> {
    pub asked: &'a Sizes,
    pub allows: &'a dyn Fn(&Sizes) -> bool,
    /// The number of multiplications at some sizes.
    pub points: &'a dyn Fn(&Sizes) -> f64,
}

impl Space<'_> {
    /// The sizes asked for, each replaced by `value(axis, size)`.
    pub fn map(&self, value: impl Fn(usize, usize) -> usize) -> Sizes {
        let axes = self.asked.iter().enumerate();
        axes.map(|(axis, (name, size))| (name, value(axis, size)))
            .collect()
    }

    /// The smallest allowed value of each size while the others are as asked, or all are equal.
    pub fn steps(&self) -> Vec<usize> {
        let step = |(name, asked): (&str, usize)| {
            let allowed = |&size: &usize| {
                (self.allows)(&self.asked.clone().with(name, size))
                    || (self.allows)(&self.map(|_, _| size))
            };
            (1..asked.min(LARGEST_STEP))
                .find(allowed)
                .unwrap_or(asked)
                .max(1)
        };
        self.asked.iter().map(step).collect()
    }

    /// Small allowed sizes that are likely to show a fault, the smallest first.
    pub fn awkward(&self) -> Vec<Sizes> {
        let steps = self.steps();
        let rounded = |axis: usize, size: usize| size.next_multiple_of(steps[axis]);
        // Further axes get smaller sizes, or a contraction of many would be too large to try.
        let spread = |sizes: &[usize; 3], axis: usize| {
            (sizes[axis % 3] >> (axis / 3 * 3)).max(sizes[axis % 3].min(2))
        };
        let awkward = AWKWARD
            .iter()
            .map(|sizes| self.map(|axis, _| rounded(axis, spread(sizes, axis))));
        let multiples = MULTIPLIERS
            .iter()
            .map(|by| self.map(|axis, _| steps[axis] * by[axis % 3]));
        let long = (0..steps.len()).map(|long| {
            self.map(|axis, _| rounded(axis, if axis == long { LONG } else { 2 + axis % 3 }))
        });
        let most = MOST_POINTS
            .max(27.0 * (self.points)(&self.map(|axis, _| steps[axis])).min(MOST_POINTS));
        let mut chosen = Vec::new();
        for sizes in awkward.chain(multiples).chain(long) {
            let is_new = sizes != *self.asked && !chosen.contains(&sizes);
            if is_new && (self.allows)(&sizes) && (self.points)(&sizes) <= most {
                chosen.push(sizes);
            }
        }
        chosen.sort_by(|a, b| (self.points)(a).total_cmp(&(self.points)(b)));
        chosen
    }

    /// Allowed sizes that leave each axis every remainder by `period` steps, after a whole period.
    pub fn remainders(&self, period: usize) -> Vec<Sizes> {
        let steps = self.steps();
        // Axes beyond the third stay small, or a contraction of many would be too large to try.
        let size = |first: usize, axis: usize| {
            let whole = if axis < 3 { period } else { 1 };
            steps[axis] * (whole + 1 + (first + 3 * axis) % whole)
        };
        let all = (0..period).map(|first| self.map(|axis, _| size(first, axis)));
        all.filter(|sizes| (self.allows)(sizes) && (self.points)(sizes) <= MOST_POINTS / 8.0)
            .collect()
    }

    /// Small sizes that leave the same remainders by common tiles as those asked for.
    pub fn likeness(&self) -> Option<Sizes> {
        let alike = |tile: usize| self.map(|_, size| size.min(tile + size % tile));
        [128, 256]
            .map(alike)
            .into_iter()
            .find(|sizes| (self.allows)(sizes))
    }

    /// Lowers the sizes of `failing`, one at a time, while `fails` holds.
    pub fn shrink<E>(
        &self,
        mut failing: Sizes,
        fails: &mut dyn FnMut(&Sizes) -> Result<bool, E>,
    ) -> Result<Sizes, E> {
        /// The smallest values are all tried; beyond them, the search bisects.
        const SCANNED: usize = 17;
        for ((name, _), step) in self.asked.iter().zip(self.steps()) {
            let (mut passes, mut lowest) = (0, failing.get(name).unwrap_or(0).div_ceil(step));
            while lowest > passes + 1 {
                let next = if passes < SCANNED {
                    passes + 1
                } else {
                    passes.midpoint(lowest)
                };
                let smaller = failing.clone().with(name, next * step);
                if (self.allows)(&smaller) && fails(&smaller)? {
                    (failing, lowest) = (smaller, next);
                } else {
                    passes = next;
                }
            }
        }
        Ok(failing)
    }
}
