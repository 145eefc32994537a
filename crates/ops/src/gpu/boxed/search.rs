//! Finds a good box, by threshold accepting on the model. The same problem always gets the same one.

use crosskern_kernels::gpu::{BoxAxis, Boxed, Loading, Staging};

use super::model::{Hardware, Prediction, predict};
use super::traffic::Passage;
use crate::form::{A, B, C, K, M};

/// Walks from the smallest box, the steps of each, and the ends of walks whose layouts are worked out.
const WALKS: usize = 8;
const STEPS: usize = 1500;
const FINALISTS: usize = 2;
/// A first step may lose this share of the time, and the last one nothing.
const FIRST_THRESHOLD: f64 = 0.25;
const LONGEST_EXTENT: usize = 4096;
const TILE_SIDES: [usize; 12] = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16];
/// The threads that lanes along k fill a workgroup to.
const FILLED_THREADS: [usize; 6] = [0, 32, 64, 128, 256, 512];
const MOST_STAGES: usize = 4;

/// A box with all that its kernel needs.
#[derive(Clone)]
pub(super) struct Found {
    pub boxed: Boxed,
    pub staging: Staging,
    pub prediction: Prediction,
}

/// The choices of a walk. All but the flags are positions in lists.
#[derive(Clone, PartialEq)]
struct State {
    extents: Vec<usize>,
    tile: [usize; 2],
    threads: usize,
    stages: usize,
    along_k: [bool; 2],
    is_async: bool,
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((mixed >> 32) * count as u64) >> 32) as usize
    }

    /// A position near `position`, below `count`.
    fn near(&mut self, position: usize, count: usize) -> usize {
        let step = [-4, -2, -1, -1, 1, 1, 2, 4][self.below(8)];
        position.saturating_add_signed(step).min(count - 1)
    }
}

/// The extents worth trying along an axis of `size`: equal parts of it, also in whole vectors and sectors.
fn extents(size: usize) -> Vec<usize> {
    let counts = std::iter::successors(Some(1_usize), |count| Some((count + 1).max(count * 9 / 8)));
    let parts = counts
        .take_while(|&count| count <= size)
        .map(|count| size.div_ceil(count));
    let rounded = parts.flat_map(|part| {
        let unit = if part >= 64 { 16 } else { 4 };
        [part, part.next_multiple_of(unit)]
            .into_iter()
            .skip(usize::from(part >= 64 && size > 16 * part))
    });
    let round = (0..12).flat_map(|power| [1 << power, 3 << power]);
    let mut all = Vec::from_iter(
        rounded
            .chain(round)
            .filter(|&it| it <= size.min(LONGEST_EXTENT)),
    );
    all.sort_unstable();
    all.dedup();
    all
}

struct Search<'a> {
    hardware: &'a Hardware,
    boxed: Boxed,
    extents: Vec<Vec<usize>>,
    random: Random,
}

/// The best boxes for `problem`, each with another tile, and the fastest first. Of `problem` only the axes, the
/// type, the alignment and the subgroup count.
pub(super) fn ranking(hardware: &Hardware, problem: &Boxed) -> Vec<Found> {
    let mut search = Search {
        extents: problem.axes.iter().map(|axis| extents(axis.size)).collect(),
        boxed: problem.clone(),
        random: Random(0),
        hardware,
    };
    let finalists = Vec::from_iter((0..WALKS).flat_map(|_| search.walk()));
    let mut all = Vec::from_iter(
        finalists
            .iter()
            .filter_map(|state| search.worked_out(state)),
    );
    all.sort_by(|x, y| x.prediction.cycles.total_cmp(&y.prediction.cycles));
    all.dedup_by_key(|it| it.boxed.tile);
    all.truncate(2);
    all
}

impl Search<'_> {
    /// Makes the box that of `state`, unless that is absurd.
    fn apply(&mut self, state: &State) -> Option<()> {
        let boxed = &mut self.boxed;
        let mut volume = 1_usize;
        for ((axis, all), &nth) in boxed.axes.iter_mut().zip(&self.extents).zip(&state.extents) {
            axis.extent = all[nth];
            volume = volume.checked_mul(axis.extent)?;
        }
        let extents = boxed.extents();
        boxed.tile = [A, B].map(|input| TILE_SIDES[state.tile[input]].min(extents[M + input]));
        (boxed.along_k, boxed.k_lanes, boxed.splits) = (state.along_k, 1, 1);
        let lanes: usize = boxed.lanes().iter().product();
        boxed.k_lanes = (FILLED_THREADS[state.threads] / lanes)
            .min(extents[K] / boxed.step_terms())
            .max(1);
        let is_async = state.is_async && self.hardware.has_async_copies;
        let stages = match (boxed.boxes()[1], is_async) {
            (1, _) => 1,
            (_, true) => state.stages + 2,
            (_, false) => 1 + state.stages % 2,
        };
        boxed.loading = Loading { is_async, stages };
        (boxed.threads() <= self.hardware.threads).then_some(())
    }

    fn guess(&mut self, state: &State) -> Option<f64> {
        self.apply(state)?;
        let passages = [A, B, C].map(|operand| Passage::guess(&self.boxed, operand));
        Some(predict(self.hardware, &self.boxed, &passages)?.cycles)
    }

    fn worked_out(&mut self, state: &State) -> Option<Found> {
        self.apply(state)?;
        let mut boxed = self.boxed.clone();
        sort_axes(&mut boxed);
        let staging = Staging::new(&boxed);
        let prediction = predict(self.hardware, &boxed, &Passage::of(&staging))?;
        boxed.splits = prediction.splits;
        Some(Found {
            boxed,
            staging,
            prediction,
        })
    }

    /// The best states of one walk.
    fn walk(&mut self) -> Vec<State> {
        let mut state = State {
            extents: vec![0; self.extents.len()],
            tile: [0; 2].map(|_| 3 + 4 * self.random.below(2)),
            threads: self.random.below(4),
            stages: 0,
            along_k: [false; 2],
            is_async: self.random.below(2) == 0,
        };
        let (mut cycles, mut best) = (f64::INFINITY, Vec::<(f64, State)>::new());
        let mut other = state.clone();
        for step in 0..STEPS {
            other.clone_from(&state);
            self.change(&mut other);
            let threshold = FIRST_THRESHOLD * (1.0 - step as f64 / STEPS as f64).powi(2);
            match self.guess(&other) {
                Some(new) if new <= cycles * (1.0 + threshold) => cycles = new,
                None if cycles.is_infinite() => {}
                _ => continue,
            }
            std::mem::swap(&mut state, &mut other);
            let place = best.partition_point(|it| it.0 < cycles);
            if place < FINALISTS && best.get(place).is_none_or(|it| it.0 != cycles) {
                best.insert(place, (cycles, state.clone()));
                best.truncate(FINALISTS);
            }
        }
        best.into_iter().map(|it| it.1).collect()
    }

    fn change(&mut self, state: &mut State) {
        let (side, axis) = (self.random.below(2), self.random.below(self.extents.len()));
        match self.random.below(16) {
            0 => state.threads = self.random.below(FILLED_THREADS.len()),
            1 => {
                (state.stages, state.is_async) = (
                    self.random.below(MOST_STAGES - 1),
                    self.random.below(2) == 0,
                )
            }
            2 => state.along_k[side] ^= true,
            3 => state.tile[side] = self.random.below(TILE_SIDES.len()),
            4 => state.tile = [0; 2].map(|_| self.random.below(TILE_SIDES.len())),
            5 | 6 => {
                // The tile and the box grow together, so the threads stay.
                let old = TILE_SIDES[state.tile[side]];
                state.tile[side] = self.random.near(state.tile[side], TILE_SIDES.len());
                let growth = TILE_SIDES[state.tile[side]] as f64 / old as f64;
                self.scale(state, Some(M + side), axis, growth);
            }
            kind => {
                let (all, old) = (&self.extents[axis], state.extents[axis]);
                state.extents[axis] = match self.random.below(4) {
                    0 => self.random.below(all.len()),
                    _ => self.random.near(old, all.len()),
                };
                // Another axis makes up for it.
                let growth = all[old] as f64 / all[state.extents[axis]] as f64;
                match kind {
                    7..=9 => self.scale(state, Some(self.boxed.axes[axis].group), axis, growth),
                    10 | 11 => self.scale(state, None, axis, growth),
                    _ => {}
                }
            }
        }
    }

    /// Multiplies the extent of some axis of `group`, other than `spared`, by about `growth`.
    fn scale(&mut self, state: &mut State, group: Option<usize>, spared: usize, growth: f64) {
        let (count, first) = (self.extents.len(), self.random.below(self.extents.len()));
        let can_change = |&it: &usize| {
            let end = if growth > 1.0 {
                self.extents[it].len() - 1
            } else {
                0
            };
            it != spared
                && state.extents[it] != end
                && group.is_none_or(|group| group == self.boxed.axes[it].group)
        };
        if let Some(axis) = (first..count).chain(0..first).find(can_change) {
            let all = &self.extents[axis];
            let wanted = all[state.extents[axis]] as f64 * growth;
            state.extents[axis] = all.partition_point(|&it| it as f64 <= wanted).max(1) - 1;
        }
    }
}

/// Puts first the axes along which boxes are neighbours in a large operand, so that those which share cache
/// lines run at the same time. Batches come last, since the boxes of one share their inputs.
fn sort_axes(boxed: &mut Boxed) {
    let elements = [A, B, C].map(|operand| boxed.elements(operand));
    let largest = elements.into_iter().max().unwrap_or(0);
    let distance = |axis: &BoxAxis| {
        let large = [A, B, C]
            .into_iter()
            .filter(|&it| elements[it] >= largest / 8 && axis.strides[it] != 0);
        large
            .map(|it| axis.strides[it].unsigned_abs() * axis.extent)
            .min()
    };
    (boxed.axes).sort_by_key(|axis| (axis.group == crate::form::BATCH, distance(axis)));
}
