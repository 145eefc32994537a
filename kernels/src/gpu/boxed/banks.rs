//! Counts the passes that local memory needs for one access of a warp.

pub(super) const WARP: usize = 32;
/// What all banks together serve in one pass.
const PASS_BYTES: usize = 128;

/// The places of one warp's threads along some dimensions, whose strides are yet to be chosen.
pub(super) struct Probe {
    /// For each dimension, each thread's index.
    pub indices: Vec<[usize; WARP]>,
}

impl Probe {
    /// `index` gives a thread's index along a dimension.
    pub fn new(dimensions: usize, index: impl Fn(usize, usize) -> usize) -> Self {
        let along = |dimension| std::array::from_fn(|thread| index(thread, dimension));
        Self {
            indices: (0..dimensions).map(along).collect(),
        }
    }

    /// The passes for an access of `width` elements of `element_bytes` by each thread.
    pub fn passes(&self, strides: &[usize], width: usize, element_bytes: usize) -> usize {
        let mut units = [0; WARP];
        for (indices, stride) in self.indices.iter().zip(strides) {
            (units.iter_mut().zip(indices)).for_each(|(unit, index)| *unit += index * stride);
        }
        units.iter_mut().for_each(|it| *it >>= width.ilog2());
        let banks = PASS_BYTES / (width * element_bytes);
        let is_paired = |other: usize| (0..WARP).all(|it| units[it] == units[it ^ other]);
        let together = banks << u32::from(banks < WARP && (is_paired(1) || is_paired(2)));
        let of_threads = |units: &[usize]| {
            let mut depths = [0; WARP];
            for (nth, unit) in units.iter().enumerate() {
                depths[unit & (banks - 1)] += usize::from(!units[..nth].contains(unit));
            }
            depths.into_iter().max().unwrap_or(0)
        };
        units.chunks(together).map(of_threads).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_and_pairs_are_counted() {
        let apart = Probe::new(1, |thread, _| thread);
        let passes = [1, 2, 33, 32].map(|stride| apart.passes(&[stride], 1, 4));
        assert_eq!(passes, [1, 2, 1, 32]);
        assert_eq!(apart.passes(&[4], 4, 4), 4);
        assert_eq!(apart.passes(&[0], 1, 4), 1);
        assert_eq!(Probe::new(1, |thread, _| thread / 2).passes(&[4], 4, 4), 2);
    }
}
