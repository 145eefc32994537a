//! Several strided axes as one index.

use std::ops::Range;

/// The positions of the operands in strides and offsets.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

/// A distance in elements in each of `a`, `b` and `c`.
pub(super) type Offsets = [isize; 3];

#[inline(always)]
pub(super) fn advanced(from: Offsets, strides: Offsets, steps: usize) -> Offsets {
    let step = |operand: usize| from[operand] + strides[operand] * steps as isize;
    [step(A), step(B), step(C)]
}

/// Part number `index` of `0..len`, where parts have `size` indices.
#[inline(always)]
pub(super) fn part(len: usize, size: usize, index: usize) -> Range<usize> {
    let first = index * size;
    first..first + size.min(len - first)
}

/// `range` in consecutive parts of at most `size`.
#[inline(always)]
pub(super) fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let block = start..range.end.min(start.saturating_add(size));
        start = block.end;
        (!block.is_empty()).then_some(block)
    })
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    size: usize,
    strides: Offsets,
}

const UNIT: Axis = Axis {
    size: 1,
    strides: [0; 3],
};

/// Axes that are counted through like the digits of a number, the first fastest.
#[derive(Clone, Debug)]
pub struct Axes {
    inner: Axis,
    outer: Vec<Axis>,
    len: usize,
}

/// Consecutive indices that differ only along the innermost axis.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The first index.
    pub index: usize,
    pub len: usize,
    /// Where the first index lies.
    pub offsets: Offsets,
}

impl Axes {
    /// Joins non-empty axes, each a size with its strides in `a`, `b` and `c`.
    pub fn new(axes: impl IntoIterator<Item = (usize, [isize; 3])>) -> Self {
        let mut axes = axes
            .into_iter()
            .map(|(size, strides)| Axis { size, strides });
        let inner = axes.next().unwrap_or(UNIT);
        let outer: Vec<_> = axes.collect();
        let len = outer.iter().fold(inner.size, |len, axis| len * axis.size);
        Self { inner, outer, len }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The strides within a run.
    pub(super) fn strides(&self) -> Offsets {
        self.inner.strides
    }

    /// The run from `index` to the end of the innermost axis.
    #[inline(always)]
    pub(super) fn run_at(&self, index: usize) -> Run {
        let (along, outer) = match index < self.inner.size {
            true => (index, [0; 3]),
            false => (index % self.inner.size, self.row(index / self.inner.size).0),
        };
        Run {
            index,
            len: self.inner.size - along,
            offsets: advanced(outer, self.inner.strides, along),
        }
    }

    /// Where run number `row` starts, and how many follow it along the second axis.
    fn row(&self, mut row: usize) -> (Offsets, usize) {
        let second = self.outer.first().unwrap_or(&UNIT).size;
        let following = second - 1 - row % second;
        let mut offsets = [0; 3];
        for axis in &self.outer {
            offsets = advanced(offsets, axis.strides, row % axis.size);
            row /= axis.size;
        }
        (offsets, following)
    }

    /// The runs that make up `range`.
    #[inline(always)]
    pub(super) fn runs(&self, range: Range<usize>) -> impl Iterator<Item = Run> {
        let Axis { size, strides } = self.inner;
        let second = self.outer.first().unwrap_or(&UNIT);
        let mut index = range.start;
        let (mut along, (mut start, mut following)) = match index < size {
            true => (index, ([0; 3], second.size - 1)),
            false => (index % size, self.row(index / size)),
        };
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if index >= range.end {
                    return None;
                }
                if along == size {
                    along = 0;
                    (start, following) = match following {
                        0 => self.row(index / size),
                        _ => (advanced(start, second.strides, 1), following - 1),
                    };
                }
                let run = Run {
                    index,
                    len: (size - along).min(range.end - index),
                    offsets: advanced(start, strides, along),
                };
                index += run.len;
                along += run.len;
                Some(run)
            },
        )
    }

    /// The runs of `range`, cut to at most `most` indices.
    #[inline(always)]
    pub(super) fn pieces(&self, range: Range<usize>, most: usize) -> impl Iterator<Item = Run> {
        let (mut runs, strides) = (self.runs(range), self.strides());
        let mut rest = Run {
            index: 0,
            len: 0,
            offsets: [0; 3],
        };
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if rest.len == 0 {
                    rest = runs.next()?;
                }
                let len = rest.len.min(most);
                let piece = Run { len, ..rest };
                rest = Run {
                    index: rest.index + len,
                    len: rest.len - len,
                    offsets: advanced(rest.offsets, strides, len),
                };
                Some(piece)
            },
        )
    }

    /// Where each index of `range` lies.
    #[inline(always)]
    pub(super) fn offsets(&self, range: Range<usize>) -> impl Iterator<Item = Offsets> {
        self.pieces(range, 1).map(|piece| piece.offsets)
    }
}
