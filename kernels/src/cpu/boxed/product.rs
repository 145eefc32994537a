//! The product in boxes.
//!
//! A box's inputs are staged as matrices of vectors, whose lanes run along axes of any one group. The matrices
//! are multiplied, and the result is put into the output's order. So no side of the product needs to fill a vector.

use crosskern_core::{Grid, Source};

use super::footprint::ordered_len;
use super::multiply;
use super::shape::{Shape, Sides};
use super::tiling::{Edge, Tiling};
use super::traffic::Traffic;
use crate::cpu::axes::{A, B, C};
use crate::cpu::launch::{Frame, Task, Tasks, launch};
use crate::cpu::simd::{MAX_LANES, Vector};

/// The kernel for a product in boxes.
#[derive(Debug)]
pub struct BoxedProduct {
    tiling: Tiling<Shape>,
    regions: [usize; 5],
    uncached: bool,
}

/// Where the matrices of `a`, `b` and `c` start in scratch memory, then the ordered output, and the end.
fn regions(edges: &[Edge], lanes: usize) -> [usize; 5] {
    let (sides, mut starts) = (Sides::new(edges, lanes), [0; 5]);
    for operand in [A, B, C] {
        starts[operand + 1] =
            starts[operand] + sides.pitches(operand)[3].next_multiple_of(MAX_LANES);
    }
    starts[4] = starts[3] + ordered_len(edges);
    starts
}

impl BoxedProduct {
    /// The rows and the columns of the register tile.
    pub const TILE: [usize; 2] = [multiply::ROWS, multiply::COLUMNS];

    /// The kernel for `edges`, whose summed ones come first, and its grid of about so many `tasks` for each part
    /// of the sum. The frame's parts count boxes. With `uncached`, results that replace the output go around the caches.
    pub fn launch(edges: Vec<Edge>, tasks: usize, uncached: bool, frame: Frame) -> (Source, Grid) {
        let kernel = Self {
            regions: regions(&edges, frame.target.lanes()),
            tiling: Tiling::new(edges, tasks),
            uncached,
        };
        launch(kernel, frame)
    }

    /// The elements of scratch memory that each thread needs for `edges`, with vectors of `lanes`.
    pub fn scratch_for(edges: &[Edge], lanes: usize) -> usize {
        regions(edges, lanes)[4]
    }
}

impl Tasks for BoxedProduct {
    const NAME: &str = "boxed";

    fn tasks(&self) -> usize {
        self.tiling.tasks()
    }

    fn depth(&self) -> usize {
        self.tiling.counts[0]
    }

    fn scratch(&self) -> usize {
        self.regions[4]
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        let [a, b, c, ordered, _] = self.regions.map(|start| task.scratch.wrapping_add(start));
        let shape_of = |place| {
            (self.tiling).shape(place, |edges| {
                Shape::new(edges, V::LANES, size_of::<V::Real>())
            })
        };
        let mut places = self
            .tiling
            .places(task.index, task.depth.clone())
            .peekable();
        let uncached = self.uncached && !task.update.reads_output();
        let (mut staged, mut traffic) = ([None; 2], Traffic::new(task.update));
        while let Some((step, place)) = places.next() {
            let (shape, at) = (shape_of(place), task.operands.at(place.offsets));
            let is_last = step + 1 == task.depth.end;
            let is_new = [A, B].map(|input| {
                let key = Some((place.offsets[input], place.shape));
                std::mem::replace(&mut staged[input], key) != key
            });

            let mut lines = [(at.c.cast_const(), &[][..]); 3];
            if let Some(&(_, next)) = places.peek() {
                let then = task.operands.at(next.offsets);
                for (input, origin) in [(A, then.a), (B, then.b)] {
                    if next.offsets[input] != place.offsets[input] {
                        lines[input] = (origin, &shape_of(next).footprint.lines[input]);
                    }
                }
            }
            if is_last {
                lines[C].1 = shape.footprint.lines_to_own(uncached);
            }
            traffic.start(lines, shape.ticks(is_new));
            // SAFETY: the box lies within the axes, for which the caller vouches, and no shape is larger
            // than the first, which the regions of the scratch memory are sized for. The ordered output
            // is written before the next takes its place.
            unsafe {
                for (input, from, to) in [(A, at.a, a), (B, at.b, b)] {
                    if is_new[input] {
                        shape.transfers[input].stage::<V, false>(from, to, &mut traffic);
                    }
                }
                multiply::all::<V>(
                    &shape.sides,
                    [a, b, c],
                    step > task.depth.start,
                    &mut traffic,
                );
                traffic.finish::<V>();
                if is_last {
                    shape.transfers[C].unstage::<V>(c, ordered);
                    traffic.send(&shape.footprint, ordered, at.c, uncached);
                }
            }
        }
        // SAFETY: the last box's output is still in scratch memory.
        unsafe {
            traffic.finish::<V>();
            V::fence();
        }
    }
}
