//! Divides the indices of all axes into boxes.

use std::ops::Range;
use std::sync::OnceLock;

use crate::cpu::axes::{Offsets, advanced, part};

/// The group of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// All operands have it.
    Batch,
    /// `a` and `c` have it. It cannot have the lanes.
    Row,
    /// `b` and `c` have it.
    Column,
    /// It is summed.
    Depth,
}

impl Role {
    /// The groups of `a`, `b` and `c`, each in the order of its matrices, innermost first.
    pub const OF_OPERANDS: [[Self; 3]; 3] = [
        [Self::Depth, Self::Row, Self::Batch],
        [Self::Depth, Self::Column, Self::Batch],
        [Self::Column, Self::Row, Self::Batch],
    ];
}

/// An axis, and how much of it a box has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The indices of the axis.
    pub size: usize,
    /// Those in a box.
    pub extent: usize,
    /// The strides in `a`, `b` and `c`. Those of `c` are not negative.
    pub strides: [isize; 3],
    /// Its group.
    pub role: Role,
    /// Whether vectors run along it. All such axes are of one group, and there is at least one.
    pub has_lanes: bool,
}

impl Edge {
    /// The boxes along it.
    pub fn boxes(&self) -> usize {
        self.size.div_ceil(self.extent)
    }

    /// The boxes along the summed ones of `edges`, and along the kept ones.
    pub fn counts(edges: &[Self]) -> [usize; 2] {
        [true, false].map(|is_summed| {
            let own = edges
                .iter()
                .filter(|it| (it.role == Role::Depth) == is_summed);
            own.map(Self::boxes).product()
        })
    }

    /// Whether its last box is shorter.
    pub fn is_ragged(&self) -> bool {
        !self.size.is_multiple_of(self.extent)
    }

    /// The length of the contiguous stretches that `edges` cover in `operand`.
    pub fn stretch<'a>(edges: impl Iterator<Item = &'a Self> + Clone, operand: usize) -> usize {
        let mut len = 1;
        let continues =
            |edge: &Self, len: usize| edge.extent > 1 && edge.strides[operand] == len as isize;
        while let Some(edge) = edges.clone().find(|edge| continues(edge, len)) {
            len *= edge.extent;
        }
        len
    }
}

/// One box.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub offsets: Offsets,
    /// The number of its shape.
    pub shape: usize,
}

/// All boxes of a launch, with the tables `S` of each shape that they have.
#[derive(Debug)]
pub(super) struct Tiling<S> {
    /// The summed axes, and then the kept ones. Boxes follow each other along the first fastest.
    pub edges: Vec<Edge>,
    /// The boxes along all summed axes, and along all kept ones.
    pub counts: [usize; 2],
    /// The kept boxes of one task.
    chunk: usize,
    /// The last box along an axis may be shorter than the others. Each such axis has a bit of the index.
    shapes: Vec<OnceLock<S>>,
}

impl<S> Tiling<S> {
    /// For about so many `tasks` in each part of the sum.
    pub fn new(edges: Vec<Edge>, tasks: usize) -> Self {
        let counts = Edge::counts(&edges);
        let ragged = edges.iter().filter(|it| it.is_ragged()).count();
        Self {
            shapes: (0..1 << ragged).map(|_| OnceLock::new()).collect(),
            chunk: counts[1].div_ceil(tasks),
            edges,
            counts,
        }
    }

    pub fn tasks(&self) -> usize {
        self.counts[1].div_ceil(self.chunk)
    }

    /// The boxes of a task over `steps` of the sum, each with its step.
    pub fn places(&self, task: usize, steps: Range<usize>) -> impl Iterator<Item = (usize, Place)> {
        part(self.counts[1], self.chunk, task).flat_map(move |number| {
            (steps.clone()).map(move |step| (step, self.place(number * self.counts[0] + step)))
        })
    }

    fn place(&self, mut number: usize) -> Place {
        let (mut offsets, mut shape, mut bit) = ([0; 3], 0, 1);
        for edge in self.edges.iter().filter(|it| it.extent < it.size) {
            let count = edge.boxes();
            let index = number % count;
            number /= count;
            offsets = advanced(offsets, edge.strides, index * edge.extent);
            if edge.is_ragged() {
                shape |= bit * usize::from(index + 1 == count);
                bit *= 2;
            }
        }
        Place { offsets, shape }
    }

    /// The tables of a box, which the first of its shape has `make` from its edges.
    pub fn shape(&self, place: Place, make: impl FnOnce(&[Edge]) -> S) -> &S {
        self.shapes[place.shape].get_or_init(|| {
            let mut edges = self.edges.clone();
            for (bit, edge) in edges.iter_mut().filter(|it| it.is_ragged()).enumerate() {
                if place.shape >> bit & 1 == 1 {
                    edge.extent = edge.size % edge.extent;
                }
            }
            make(&edges)
        })
    }
}
