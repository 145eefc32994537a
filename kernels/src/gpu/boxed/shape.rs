//! The box of a workgroup, and the part of it that each thread multiplies.

use super::{BATCH, K, M, N};

/// The widest access of one thread.
const VECTOR_BYTES: usize = 16;
const SMALL_BYTES: usize = 32 << 10;

/// An axis of the product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BoxAxis {
    /// 0 to 3, for batch, m, n and k.
    pub group: usize,
    /// Its number of indices.
    pub size: usize,
    /// How many of them a box has.
    pub extent: usize,
    /// In `a`, `b` and `c`, in elements.
    pub strides: [isize; 3],
}

impl BoxAxis {
    /// Whether it is an axis of `a`, `b` or `c`, even if a broadcast one.
    pub fn belongs_to(&self, operand: usize) -> bool {
        self.group != [N, M, K][operand]
    }

    /// The boxes along it.
    pub fn boxes(&self) -> usize {
        self.size.div_ceil(self.extent)
    }

    /// Whether its last box overlaps the one before.
    pub fn overlaps(&self) -> bool {
        !self.size.is_multiple_of(self.extent)
    }
}

/// How the inputs reach local memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loading {
    /// By `cp.async`, or else through registers.
    pub is_async: bool,
    /// The boxes of terms that local memory holds: 1 or 2 through registers. Asynchronous copies need 2
    /// or more, unless a workgroup has only one such box.
    pub stages: usize,
}

/// How one product is shared out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Boxed {
    /// Neighbouring workgroups, and neighbouring turns of one, differ along the earlier axes.
    pub axes: Vec<BoxAxis>,
    /// 4 or 8.
    pub element_bytes: usize,
    /// For `a`, `b` and `c`, the elements of the widest vector that the start of each allows.
    pub alignment: [usize; 3],
    /// A thread's rows and columns.
    pub tile: [usize; 2],
    /// The threads that share a tile, each with other terms.
    pub k_lanes: usize,
    /// Whether `a` and `b` lie in local memory along k, rather than along their rows.
    pub along_k: [bool; 2],
    /// How they get there.
    pub loading: Loading,
    /// The workgroups that share a box of outputs. They take the boxes of terms in turn, and each writes
    /// a dense copy of the output.
    pub splits: usize,
    /// A workgroup has a multiple of this many threads.
    pub subgroup: usize,
}

/// One digit of a thread's number.
#[derive(Clone, Copy)]
pub(super) struct Digit {
    /// The group whose lane it counts, and what one of it adds to that lane.
    pub group: usize,
    pub weight: usize,
    /// What one of it adds to the thread's number, and how many values it has.
    pub place: usize,
    pub radix: usize,
}

/// Neighbouring rows of a thread's tile that are neighbours in the box too.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    /// The first of them in the tile.
    pub first: usize,
    pub width: usize,
}

impl Chunk {
    /// The box's row at which it starts for `lane` of `lanes`.
    pub fn row(self, lane: usize, lanes: usize) -> usize {
        self.first * lanes + lane * self.width
    }
}

impl Boxed {
    /// The box's indices in batch, m, n and k.
    pub fn extents(&self) -> [usize; 4] {
        let mut all = [1; 4];
        (self.axes.iter()).for_each(|axis| all[axis.group] *= axis.extent);
        all
    }

    /// The boxes of outputs, and those of terms.
    pub fn boxes(&self) -> [usize; 2] {
        let mut all = [1; 2];
        (self.axes.iter()).for_each(|axis| all[usize::from(axis.group == K)] *= axis.boxes());
        all
    }

    /// The elements of a whole operand.
    pub fn elements(&self, operand: usize) -> usize {
        let moving = self.axes.iter().filter(|axis| axis.strides[operand] != 0);
        moving.map(|axis| axis.size).product()
    }

    /// Whether all of `input` stays in a multiprocessor's first cache.
    pub fn is_small(&self, input: usize) -> bool {
        self.elements(input) * self.element_bytes <= SMALL_BYTES
    }

    /// The threads along batch, m, n and k.
    pub fn lanes(&self) -> [usize; 4] {
        let [batch, m, n, _] = self.extents();
        let [rows, columns] = self.tile;
        [batch, m.div_ceil(rows), n.div_ceil(columns), self.k_lanes]
    }

    /// The workgroup's size.
    pub fn threads(&self) -> usize {
        (self.lanes().iter().product::<usize>()).next_multiple_of(self.subgroup)
    }

    /// The elements of the widest vector.
    pub fn widest(&self) -> usize {
        VECTOR_BYTES / self.element_bytes
    }

    /// The widest vector of at most this many elements.
    fn vector_within(&self, elements: usize) -> usize {
        self.widest().min(1 << elements.ilog2())
    }

    /// The neighbouring terms that a thread multiplies in one step.
    pub fn step_terms(&self) -> usize {
        match self.along_k.contains(&true) {
            true => self.vector_within(self.extents()[K]),
            false => 1,
        }
    }

    /// The reads of local memory that give a thread its rows of `input`, for one term or for one step.
    pub fn reads(&self, input: usize) -> usize {
        self.chunks(input).count()
    }

    /// The most of those rows in one read.
    pub fn widest_chunk(&self, input: usize) -> usize {
        self.chunks(input).next().map_or(1, |chunk| chunk.width)
    }

    /// The local memory for boxes of `a`, `b` and `c` with so many elements. The output takes the place of the inputs.
    pub fn local_bytes(&self, [a, b, c]: [usize; 3]) -> usize {
        (self.loading.stages * (a + b)).max(c) * self.element_bytes
    }

    /// The rows of a tile, or its columns, with the widest chunks first.
    pub(super) fn chunks(&self, input: usize) -> impl Iterator<Item = Chunk> + use<> {
        let widest = if self.along_k[input] {
            1
        } else {
            self.widest()
        };
        let (rows, mut first) = (self.tile[input], 0);
        std::iter::from_fn(move || {
            let width = widest.min(1 << (rows - first).checked_ilog2()?);
            first += width;
            Some(Chunk {
                first: first - width,
                width,
            })
        })
    }

    /// Whether pairs of threads read the same rows of `a`, and of `b`. NVIDIA's local memory serves
    /// vectors at twice the rate if they do.
    pub fn are_paired(&self) -> [bool; 2] {
        let [_, m, n, _] = self.lanes();
        let is_even = |lanes: usize| lanes.is_multiple_of(2);
        [is_even(n) || n == 1 && m == 1, is_even(m) || n == 1]
    }

    /// The digits of a thread's number, least first.
    pub(super) fn digits(&self) -> impl Iterator<Item = Digit> + use<> {
        let lanes = self.lanes();
        let (outer, inner) = match lanes[M].is_multiple_of(2) {
            true => (M, N),
            false => (N, M),
        };
        let pair = 2 - lanes[outer] % 2;
        let all = [
            (outer, 1, pair),
            (inner, 1, lanes[inner]),
            (outer, pair, lanes[outer] / pair),
            (K, 1, lanes[K]),
            (BATCH, 1, lanes[BATCH]),
        ];
        let digits = all.into_iter().filter(|it| it.2 > 1);
        digits.scan(1, |place, (group, weight, radix)| {
            *place *= radix;
            Some(Digit {
                group,
                weight,
                place: *place / radix,
                radix,
            })
        })
    }

    /// The lanes of `thread` along batch, m, n and k. Spare threads repeat the first ones.
    pub(super) fn lanes_of(&self, threads: std::ops::Range<usize>) -> Vec<[usize; 4]> {
        let digits = Vec::from_iter(self.digits());
        let of = |thread: usize| {
            let mut lanes = [0; 4];
            for it in &digits {
                lanes[it.group] += thread / it.place % it.radix * it.weight;
            }
            lanes
        };
        threads.map(of).collect()
    }
}
