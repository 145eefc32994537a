//! The tables that say where the elements of a product's box lie in its matrices.

use super::footprint::{Footprint, Span, with_ordered_output};
use super::multiply::{COLUMNS, ROWS, STEPS};
use super::tiling::{Edge, Role};
use super::transfer::Transfer;
use crate::cpu::axes::{A, B, C};

/// The sizes of a box's matrices, whose elements are vectors, or in `a` numbers if the columns have the lanes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sides {
    /// The indices of each group, by [`Role`].
    pub counts: [usize; 4],
    /// The group that has the lanes, and the vectors that those fill.
    pub lane_role: Role,
    vectors: usize,
    lanes: usize,
}

impl Sides {
    pub fn new(edges: &[Edge], lanes: usize) -> Self {
        let (mut counts, mut indices, mut lane_role) = ([1; 4], 1, Role::Column);
        for edge in edges {
            match edge.has_lanes {
                true => (indices, lane_role) = (indices * edge.extent, edge.role),
                false => counts[edge.role as usize] *= edge.extent,
            }
        }
        let vectors = indices.div_ceil(lanes);
        counts[lane_role as usize] *= vectors;
        Self {
            counts,
            lane_role,
            vectors,
            lanes,
        }
    }

    /// The numbers from one index of each of an operand's groups to the next, and those of all its matrices.
    pub fn pitches(&self, operand: usize) -> [usize; 4] {
        let [inner, outer, batch] =
            Role::OF_OPERANDS[operand].map(|role| self.counts[role as usize]);
        let width = if (operand, self.lane_role) == (A, Role::Column) {
            1
        } else {
            self.lanes
        };
        // Rows of an odd length fall into different cache sets.
        let row = width * (inner | 1);
        [width, row, row * outer, row * outer * batch]
    }
}

/// All that is known of the boxes of one size.
#[derive(Debug)]
pub(super) struct Shape {
    pub sides: Sides,
    /// Those of `a` and `b` are from memory, and that of `c` is to the ordered output.
    pub transfers: [Transfer; 3],
    pub footprint: Footprint,
}

impl Shape {
    /// For elements of `size` bytes, in vectors of `lanes`.
    pub fn new(edges: &[Edge], lanes: usize, size: usize) -> Self {
        let (sides, ordered) = (Sides::new(edges, lanes), with_ordered_output(edges));
        Self {
            transfers: [A, B, C].map(|operand| transfer(&ordered, &sides, operand)),
            footprint: Footprint::new(edges, size),
            sides,
        }
    }

    /// The ticks of the work on a box, which stages each input that `is_new`.
    pub fn ticks(&self, is_new: [bool; 2]) -> usize {
        let [batch, rows, columns, depth] = self.sides.counts;
        let staging =
            [A, B].map(|it| usize::from(is_new[it]) * self.transfers[it].ticks(self.sides.lanes));
        batch * rows.div_ceil(ROWS) * columns.div_ceil(COLUMNS) * depth / STEPS
            + staging[A]
            + staging[B]
    }
}

fn transfer(edges: &[Edge], sides: &Sides, operand: usize) -> Transfer {
    let (roles, pitches) = (Role::OF_OPERANDS[operand], sides.pitches(operand));
    let (mut spans, mut of_lanes, mut vector_pitch) = (Vec::new(), Vec::new(), 0);
    for (role, mut pitch) in roles.into_iter().zip(pitches) {
        if role == sides.lane_role {
            (vector_pitch, pitch) = (pitch, pitch * sides.vectors);
        }
        for edge in edges.iter().filter(|edge| edge.role == role) {
            let (extent, stride) = (edge.extent, edge.strides[operand]);
            if edge.has_lanes {
                of_lanes.push(Span {
                    extent,
                    stride,
                    pitch: 0,
                });
            } else {
                spans.push(Span {
                    extent,
                    stride,
                    pitch,
                });
                pitch *= extent;
            }
        }
    }
    let of_lanes = roles.contains(&sides.lane_role).then_some(&of_lanes[..]);
    Transfer::new(of_lanes, spans, vector_pitch)
}
