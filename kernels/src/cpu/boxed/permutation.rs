//! `c = alpha * a + beta * c` in boxes, for operands that pass the caches.
//!
//! A box is turned straight into the output's order, in one half of scratch memory, while the box before it is
//! written from the other. The lanes are the output's innermost axes.

use crosskern_core::{Grid, Source};

use super::footprint::{Footprint, Span, ordered_len, with_ordered_output};
use super::tiling::{Edge, Tiling};
use super::traffic::Traffic;
use super::transfer::Transfer;
use crate::cpu::axes::{A, C};
use crate::cpu::launch::{Frame, Task, Tasks, launch};
use crate::cpu::simd::Vector;

/// The kernel for a permutation in boxes.
#[derive(Debug)]
pub struct BoxedPermutation {
    tiling: Tiling<(Transfer, Footprint)>,
    uncached: bool,
}

impl BoxedPermutation {
    /// The kernel for `edges`, and its grid of about so many `tasks`. Those with lanes must be contiguous
    /// together in the output. With `uncached`, results that replace it go around the caches.
    pub fn launch(edges: Vec<Edge>, tasks: usize, uncached: bool, frame: Frame) -> (Source, Grid) {
        let tiling = Tiling::new(edges, tasks);
        launch(Self { tiling, uncached }, frame)
    }

    /// The elements of scratch memory that each thread needs for `edges`.
    pub fn scratch_for(edges: &[Edge]) -> usize {
        2 * ordered_len(edges)
    }
}

fn transfer(edges: &[Edge], lanes: usize) -> Transfer {
    let mut ordered = with_ordered_output(edges);
    ordered.sort_by_key(|edge| edge.strides[C]);
    let spans = |has_lanes: bool| {
        let own = ordered.iter().filter(|edge| edge.has_lanes == has_lanes);
        Vec::from_iter(own.map(|edge| Span {
            extent: edge.extent,
            stride: edge.strides[A],
            pitch: edge.strides[C] as usize,
        }))
    };
    Transfer::new(Some(&spans(true)), spans(false), lanes)
}

impl Tasks for BoxedPermutation {
    const NAME: &str = "permute";

    fn tasks(&self) -> usize {
        self.tiling.tasks()
    }

    fn scratch(&self) -> usize {
        Self::scratch_for(&self.tiling.edges)
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        let mut halves = [0, self.scratch() / 2].map(|start| task.scratch.wrapping_add(start));
        let tables = |edges: &[Edge]| {
            (
                transfer(edges, V::LANES),
                Footprint::new(edges, size_of::<V::Real>()),
            )
        };
        let mut places = self
            .tiling
            .places(task.index, 0..1)
            .map(|it| it.1)
            .peekable();
        let uncached = self.uncached && !task.update.reads_output();
        let mut traffic = Traffic::new(task.update);
        while let Some(place) = places.next() {
            let ((transfer, footprint), at) = (
                self.tiling.shape(place, tables),
                task.operands.at(place.offsets),
            );
            let mut lines = [(at.c.cast_const(), &[][..]); 3];
            lines[C].1 = footprint.lines_to_own(uncached);
            if let Some(&next) = places.peek() {
                lines[A] = (
                    task.operands.at(next.offsets).a,
                    &self.tiling.shape(next, tables).1.lines[A],
                );
            }
            traffic.start(lines, transfer.ticks(V::LANES));
            // SAFETY: the box lies within the axes, for which the caller vouches, and fits in a half, whose
            // last box has been written.
            unsafe {
                transfer.stage::<V, true>(at.a, halves[0], &mut traffic);
                traffic.finish::<V>();
            }
            traffic.send(footprint, halves[0], at.c, uncached);
            halves.reverse();
        }
        // SAFETY: the last box's output is still in scratch memory.
        unsafe {
            traffic.finish::<V>();
            V::fence();
        }
    }
}
