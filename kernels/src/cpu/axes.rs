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

/// The most entries in a table of offsets.
const TABLE: usize = 512;

/// One of the axes from the third on, or several short ones, which then cost one division.
#[derive(Clone, Debug)]
enum Digit {
    Axis(Axis),
    Table(Vec<Offsets>),
}

/// Axes that are counted through like the digits of a number, the first fastest.
///
/// The plane of the first two may be cut into strips: a stretch of the first axis is then followed
/// through all of the second before the next stretch begins. The last strip may be narrower.
#[derive(Clone, Debug)]
pub struct Axes {
    inner: Axis,
    second: Axis,
    outer: Vec<Digit>,
    strip: usize,
    len: usize,
    /// Whether each operand moves by the same stride from every index to the next.
    even: [bool; 3],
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

/// An index's place in its strip.
#[derive(Clone, Copy)]
struct Place {
    /// Where its row of the strip starts.
    start: Offsets,
    along: usize,
    width: usize,
    /// The rows that follow in the strip.
    following: usize,
}

impl Axes {
    /// Joins non-empty axes, each a size with its strides in `a`, `b` and `c`.
    pub fn new(axes: impl IntoIterator<Item = (usize, [isize; 3])>) -> Self {
        let axis = |(size, strides)| Axis { size, strides };
        let axes: Vec<_> = axes.into_iter().map(axis).collect();
        let [inner, second] = [0, 1].map(|at| *axes.get(at).unwrap_or(&UNIT));
        let mut outer = Vec::new();
        for &axis in axes.iter().skip(2) {
            let extended = |table: &[Offsets]| {
                let copy = |step| {
                    table
                        .iter()
                        .map(move |&at| advanced(at, axis.strides, step))
                };
                (0..axis.size).flat_map(copy).collect()
            };
            match outer.last_mut() {
                Some(Digit::Table(table)) if axis.size <= TABLE / table.len() => {
                    *table = extended(table);
                }
                _ if axis.size <= TABLE.isqrt() => outer.push(Digit::Table(extended(&[[0; 3]]))),
                _ => outer.push(Digit::Axis(axis)),
            }
        }
        let even = [A, B, C].map(|operand| {
            let end = |axis: &Axis| axis.strides[operand] * axis.size as isize;
            let mut pairs = axes.windows(2);
            pairs.all(|pair| end(&pair[0]) == pair[1].strides[operand])
        });
        Self {
            inner,
            second,
            outer,
            strip: inner.size,
            len: axes.iter().map(|axis| axis.size).product(),
            even,
        }
    }

    /// The same indices in strips of at most `width`.
    pub fn in_strips(mut self, width: usize) -> Self {
        if width < self.strip {
            (self.strip, self.even) = (width.max(1), [false; 3]);
        }
        self
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The strides within a run.
    pub(super) fn strides(&self) -> Offsets {
        self.inner.strides
    }

    /// The strides from one run of a sheet to the next.
    pub(super) fn second_strides(&self) -> Offsets {
        self.second.strides
    }

    /// Whether the strides within a run hold for `operand` between runs too.
    pub(super) fn is_even(&self, operand: usize) -> bool {
        self.even[operand]
    }

    /// How many neighbours `operand` has in memory along a run, and across the runs of a sheet.
    pub(super) fn contiguous(&self, operand: usize) -> [usize; 2] {
        [(self.inner, self.strip), (self.second, self.second.size)]
            .map(|(axis, len)| if axis.strides[operand] == 1 { len } else { 0 })
    }

    #[inline(always)]
    fn place(&self, index: usize) -> Place {
        match index < self.strip {
            true => Place {
                start: [0; 3],
                along: index,
                width: self.strip,
                following: self.second.size - 1,
            },
            false => self.later_place(index),
        }
    }

    fn later_place(&self, index: usize) -> Place {
        let Self { inner, second, .. } = self;
        let plane = inner.size * second.size;
        let (mut rest, within) = (index / plane, index % plane);
        let first = match self.strip == inner.size {
            true => 0,
            false => within / (self.strip * second.size) * self.strip,
        };
        let (width, within) = (
            self.strip.min(inner.size - first),
            within - first * second.size,
        );
        let row = within / width;
        let mut start = advanced(advanced([0; 3], inner.strides, first), second.strides, row);
        for digit in &self.outer {
            (start, rest) = match digit {
                Digit::Axis(Axis { size, strides }) => {
                    (advanced(start, *strides, rest % size), rest / size)
                }
                Digit::Table(table) => (
                    advanced(start, table[rest % table.len()], 1),
                    rest / table.len(),
                ),
            };
        }
        Place {
            start,
            along: within % width,
            width,
            following: second.size - 1 - row,
        }
    }

    /// The longest run from `index`.
    #[inline(always)]
    pub(super) fn run_at(&self, index: usize) -> Run {
        let place = self.place(index);
        Run {
            index,
            len: place.width - place.along,
            offsets: advanced(place.start, self.inner.strides, place.along),
        }
    }

    /// The runs that make up `range`.
    #[inline(always)]
    pub(super) fn runs(&self, range: Range<usize>) -> impl Iterator<Item = Run> {
        self.sheets(range, 1).map(|(run, _)| run)
    }

    /// `range` as sheets of up to `most` equal runs that follow each other along the second axis:
    /// the first run of each, and their number.
    #[inline(always)]
    pub(super) fn sheets(
        &self,
        range: Range<usize>,
        most: usize,
    ) -> impl Iterator<Item = (Run, usize)> {
        let mut index = range.start;
        let mut place = self.place(index);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                if index >= range.end {
                    return None;
                }
                if place.along == place.width {
                    place = self.later_place(index);
                }
                let left = range.end - index;
                let run = Run {
                    index,
                    len: (place.width - place.along).min(left),
                    offsets: advanced(place.start, self.inner.strides, place.along),
                };
                let count = match most > 1 && run.len == place.width {
                    true => most.min(place.following + 1).min(left / run.len),
                    false => 1,
                };
                index += count * run.len;
                if count > place.following {
                    place.along = place.width;
                } else {
                    place.start = advanced(place.start, self.second.strides, count);
                    (place.along, place.following) = (0, place.following - count);
                }
                Some((run, count))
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
