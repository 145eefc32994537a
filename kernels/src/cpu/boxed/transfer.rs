//! Moves a box between the order of an operand and its matrices of vectors.

use super::footprint::{Span, in_order, table};
use super::traffic::Traffic;
use crate::cpu::simd::{MAX_LANES, Vector};

/// The squares, or the vectors times their lanes, between two ticks.
const SQUARES: usize = 8;

/// Where the lanes lie in an operand.
#[derive(Debug)]
enum Lanes {
    /// It lacks their axes.
    None,
    /// So many are neighbours.
    Contiguous(usize),
    /// At these offsets. Squares of lanes by neighbours are transposed.
    Scattered(Vec<isize>),
}

/// Where the elements of a box lie in an operand, and in its matrices.
#[derive(Debug)]
pub(super) struct Transfer {
    lanes: Lanes,
    /// The distance in the matrices from one vector of those to the next.
    vector_pitch: usize,
    /// The places in the matrices of a run of neighbours in the operand.
    run: Vec<usize>,
    /// Where each run starts in both.
    runs: Vec<(isize, usize)>,
}

impl Transfer {
    /// For an operand with the axes `of_lanes`, if it has those, and the `others`.
    pub fn new(of_lanes: Option<&[Span]>, others: Vec<Span>, vector_pitch: usize) -> Self {
        let lanes = of_lanes.map_or(Lanes::None, |spans| {
            let offsets = Vec::from_iter(table(spans).into_iter().map(|it| it.0));
            match offsets.len() > 1 && offsets.iter().copied().eq(0..offsets.len() as isize) {
                true => Lanes::Contiguous(offsets.len()),
                false => Lanes::Scattered(offsets),
            }
        });
        let (spans, count) = in_order(others);
        let count = if let Lanes::Contiguous(_) = lanes {
            0
        } else {
            count
        };
        Self {
            run: table(&spans[..count]).into_iter().map(|it| it.1).collect(),
            runs: table(&spans[count..]),
            lanes,
            vector_pitch,
        }
    }

    /// How often [`stage`](Self::stage) ticks, with vectors of `lanes`.
    pub fn ticks(&self, lanes: usize) -> usize {
        match &self.lanes {
            Lanes::None => 0,
            Lanes::Contiguous(count) => self.runs.len() * count.div_ceil(lanes) / (SQUARES * lanes),
            Lanes::Scattered(all) => {
                self.runs.len() * all.len().div_ceil(lanes) * self.run.len().div_ceil(lanes)
                    / SQUARES
            }
        }
    }

    /// Fills the matrices at `to` from the box at `from`. Lanes that the box lacks are 0, or if the target is
    /// `DENSE` are left out: its vectors then follow each other, and the next row may follow the last lane.
    ///
    /// # Safety
    ///
    /// The processor must have `V`'s instructions, and both must be valid for the box.
    pub unsafe fn stage<V: Vector, const DENSE: bool>(
        &self,
        from: *const V::Real,
        to: *mut V::Real,
        traffic: &mut Traffic<'_, V::Real>,
    ) {
        let runs = self
            .runs
            .iter()
            .map(|it| (from.wrapping_offset(it.0), to.wrapping_add(it.1)));
        // SAFETY: the tables lie within the box, and no load passes the end of a run or of the lanes.
        unsafe {
            V::enter(
                #[inline(always)]
                || match &self.lanes {
                    Lanes::None => {
                        for (from, to) in runs {
                            for (nth, &place) in self.run.iter().enumerate() {
                                *to.add(place) = *from.add(nth);
                            }
                        }
                    }
                    &Lanes::Contiguous(count) => {
                        let (whole, rest, mut due) = (count / V::LANES, count % V::LANES, 0);
                        for (from, to) in runs {
                            for vector in 0..whole {
                                V::load(from.add(vector * V::LANES))
                                    .store(to.add(vector * self.vector_pitch));
                            }
                            if rest > 0 {
                                let last = V::load_first(from.add(whole * V::LANES), rest);
                                last.write(
                                    to.add(whole * self.vector_pitch),
                                    1,
                                    if DENSE { rest } else { V::LANES },
                                );
                            }
                            due += count.div_ceil(V::LANES);
                            while due >= SQUARES * V::LANES {
                                due -= SQUARES * V::LANES;
                                traffic.tick::<V>();
                            }
                        }
                    }
                    Lanes::Scattered(all) => {
                        let mut done = 0_usize;
                        for (from, to) in runs {
                            for (vector, mut lanes) in all.chunks(V::LANES).enumerate() {
                                let mut to = to.add(vector * self.vector_pitch);
                                if DENSE && vector > 0 && lanes.len() < V::LANES {
                                    (to, lanes) = (
                                        to.sub(V::LANES - lanes.len()),
                                        &all[all.len() - V::LANES..],
                                    );
                                }
                                self.squares::<V>(
                                    lanes,
                                    #[inline(always)]
                                    |lanes, first, places| {
                                        let mut square = [V::zero(); MAX_LANES];
                                        for (lane, row) in square[..V::LANES].iter_mut().enumerate()
                                        {
                                            if let Some(&offset) = lanes.get(lane) {
                                                *row = V::read(
                                                    from.offset(offset).add(first),
                                                    1,
                                                    places.len(),
                                                );
                                            }
                                        }
                                        V::transpose(&mut square);
                                        for (nth, column) in square[..V::LANES].iter().enumerate() {
                                            if let Some(&place) = places.get(nth) {
                                                column.write(
                                                    to.add(place),
                                                    1,
                                                    if DENSE { lanes.len() } else { V::LANES },
                                                );
                                            }
                                        }
                                        done += 1;
                                        if done.is_multiple_of(SQUARES) {
                                            traffic.tick::<V>();
                                        }
                                    },
                                );
                            }
                        }
                    }
                },
            );
        }
    }

    /// Calls `visit` for each square of `lanes` by a run: with the lanes, its first neighbour, and its places.
    /// The last overlaps the one before, and whole ones get their sizes as constants.
    #[inline(always)]
    fn squares<V: Vector>(
        &self,
        lanes: &[isize],
        mut visit: impl FnMut(&[isize], usize, &[usize]),
    ) {
        let Some(last) = self.run.len().checked_sub(V::LANES) else {
            return visit(lanes, 0, &self.run);
        };
        let firsts = (0..self.run.len())
            .step_by(V::LANES)
            .map(|first| first.min(last));
        if lanes.len() >= V::LANES {
            for first in firsts {
                visit(
                    &lanes[..V::LANES],
                    first,
                    &self.run[first..first + V::LANES],
                );
            }
        } else {
            for first in firsts {
                visit(lanes, first, &self.run[first..first + V::LANES]);
            }
        }
    }

    /// Puts the matrices at `from` into the operand's order at `to`. Lanes that it lacks are added up.
    ///
    /// # Safety
    ///
    /// As for [`stage`](Self::stage).
    pub unsafe fn unstage<V: Vector>(&self, from: *const V::Real, to: *mut V::Real) {
        let runs = self
            .runs
            .iter()
            .map(|it| (from.wrapping_add(it.1), to.wrapping_offset(it.0)));
        // SAFETY: the tables lie within the box, and no store passes the end of a run or of the lanes.
        unsafe {
            V::enter(
                #[inline(always)]
                || match &self.lanes {
                    Lanes::None => {
                        for (from, to) in runs {
                            for (nth, &place) in self.run.iter().enumerate() {
                                *to.add(nth) = V::load(from.add(place)).total();
                            }
                        }
                    }
                    &Lanes::Contiguous(count) => {
                        let (whole, rest) = (count / V::LANES, count % V::LANES);
                        for (from, to) in runs {
                            for vector in 0..whole {
                                V::load(from.add(vector * self.vector_pitch))
                                    .store(to.add(vector * V::LANES));
                            }
                            if rest > 0 {
                                let last = V::load(from.add(whole * self.vector_pitch));
                                last.store_first(to.add(whole * V::LANES), rest);
                            }
                        }
                    }
                    Lanes::Scattered(all) => {
                        for (from, to) in runs {
                            for (vector, lanes) in all.chunks(V::LANES).enumerate() {
                                let from = from.add(vector * self.vector_pitch);
                                self.squares::<V>(
                                    lanes,
                                    #[inline(always)]
                                    |lanes, first, places| {
                                        let mut square = [V::zero(); MAX_LANES];
                                        for (nth, column) in
                                            square[..V::LANES].iter_mut().enumerate()
                                        {
                                            if let Some(&place) = places.get(nth) {
                                                *column = V::load(from.add(place));
                                            }
                                        }
                                        V::transpose(&mut square);
                                        for (lane, row) in square[..V::LANES].iter().enumerate() {
                                            if let Some(&offset) = lanes.get(lane) {
                                                row.write(
                                                    to.offset(offset).add(first),
                                                    1,
                                                    places.len(),
                                                );
                                            }
                                        }
                                    },
                                );
                            }
                        }
                    }
                },
            );
        }
    }
}
