//! Runs the slices of a network on one device.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{Buffer, DType, Error, Executor, Job, Number, Plan, Recording, Result};

use super::arrange::Placed;
use super::bounds::Bounds;
use super::guard::{Findings, Guard};
use super::lift::lift;
use super::limits::safe_magnitude;
use super::residence::TERMS_PER_SUM;
use super::scaling::Scaling;
use super::segments::{Binding, Segments, kernels};
use super::sums::addition;
use super::tables::LoadedTable;
use super::track::{Track, period};
use super::{OPERATION, Schedule};
use crate::buffers::pooled;
use crate::cache::Key;
use crate::{Array, Layout, Planner, Settings};

/// A segment is recorded once it has run this often, since replaying it saves the host's time for each launch.
const RUNS_TO_RECORD: u32 = 8;
/// The plans that a run keeps are dropped when they are this many.
const MOST_KEPT_PLANS: usize = 1 << 13;

/// Hears before each part of the work how many slices lie before it, with the fraction of its own slice. It ends the run with an error.
pub type GoOn<'a> = dyn FnMut(f64) -> Result<()> + 'a;

/// What a run does about the range of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ranging {
    /// Nothing, though a [guarded](Schedule::is_guarded) schedule has probes.
    Plain,
    /// Elements that could underflow in the next step are lifted.
    Lifted,
    /// Each step's result is brought back to a magnitude of 1.
    Scaled,
    /// The same, and all elements below the [`safe_magnitude`] are then lifted.
    ScaledAndLifted,
}

/// What a slicer is made for, beside its operands.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// What it does about the range.
    pub ranging: Ranging,
    /// The least magnitudes of a plain run's operands. A guarded one waits for the device to find them, unless they are here already.
    pub leasts: &'a OnceCell<Vec<f64>>,
    /// The most workspace, if that is less than the schedule's.
    pub workspace_bytes: u64,
}

/// What a run holds for each segment.
#[derive(Default)]
struct SegmentState {
    /// The jobs that follow it in a run that is not plain.
    after: Vec<Job>,
    runs: u32,
    recording: Option<Recording>,
}

/// A sliced schedule that is bound to operands, with the memory for one slice. It is of no use after an error.
pub struct Slicer<'a> {
    device: &'a dyn Executor,
    planner: &'a Planner,
    schedule: &'a Schedule,
    operands: Vec<(Array, Track)>,
    segments: Arc<Segments>,
    states: Vec<SegmentState>,
    buffers: Vec<Buffer>,
    tables: Vec<LoadedTable>,
    /// The jobs that fill them, until the first slice.
    fills: Vec<Job>,
    /// Each segment's plans for the remainders met so far, with their probes, and the layouts that the latest new one was made for.
    plans: HashMap<(usize, Vec<usize>), Arc<Plan>>,
    placed: Vec<Placed>,
    /// The result of a slice, and then the sums of those, and the sums of sums.
    tiles: Vec<Array>,
    /// The one that holds the latest sum.
    latest: usize,
    scaling: Option<Scaling>,
    guard: Option<Guard>,
    /// The digits of the slice whose results the buffers hold.
    present: Option<Vec<usize>>,
}

impl<'a> Slicer<'a> {
    /// Plans and compiles all that the slices of a plain run need.
    pub fn plain(
        device: &'a dyn Executor,
        planner: &'a Planner,
        schedule: &'a Schedule,
        operands: &[Array],
    ) -> Result<Self> {
        let terms = Terms {
            ranging: Ranging::Plain,
            leasts: &OnceCell::new(),
            workspace_bytes: u64::MAX,
        };
        Self::new(device, planner, schedule, operands, terms)
    }

    /// The same for any run.
    pub fn new(
        device: &'a dyn Executor,
        planner: &'a Planner,
        schedule: &'a Schedule,
        operands: &[Array],
        terms: Terms<'_>,
    ) -> Result<Self> {
        assert!(schedule.is_sliced());
        schedule.check_operands(operands.iter().map(|array| array.shape()))?;
        if let Some(other) = operands.iter().find(|it| it.dtype() != schedule.dtype) {
            let problem = format!(
                "an input holds {}, the plan is for {}",
                other.dtype(),
                schedule.dtype
            );
            return Err(Error::Invalid {
                operation: OPERATION,
                problem,
            });
        }
        let track = |(at, array): (usize, &Array)| Track::new(schedule, array.layout(), at);
        let tracks: Vec<_> = operands
            .iter()
            .enumerate()
            .map(track)
            .collect::<Result<_>>()?;
        let conjugated =
            Vec::from_iter(operands.iter().map(|it| it.is_conjugated()).chain([false]));
        let (mut key, is_stepwise) = (Key::default(), terms.ranging != Ranging::Plain);
        let workspace_bytes = terms.workspace_bytes.min(schedule.workspace_bytes);
        (schedule.id, is_stepwise, workspace_bytes, &conjugated).hash(&mut key);
        for Track { first, .. } in &tracks {
            key.placement(first, first.span().start % period(&planner.info, schedule));
        }
        let segments = planner.segments.get_or_make(&key, || {
            let settings = Settings {
                workspace_bytes: workspace_bytes.min(planner.settings().workspace_bytes),
                ..planner.settings().clone()
            };
            let device_of_plan = (&planner.info, &settings);
            let segments =
                Segments::new(device_of_plan, schedule, &tracks, &conjugated, is_stepwise)?;
            let plans = segments.all.iter().flat_map(|it| it.plans.values());
            device
                .prepare(&kernels(plans.map(Arc::as_ref)))
                .map(|()| segments)
        })?;
        // SAFETY: each step writes all of its result before another reads it, and so does each use of the workspace.
        let buffers = segments
            .buffers
            .iter()
            .map(|&bytes| unsafe { device.alloc(bytes) });
        let mut slicer = Self {
            device,
            planner,
            schedule,
            operands: operands.iter().cloned().zip(tracks).collect(),
            states: segments
                .all
                .iter()
                .map(|_| SegmentState::default())
                .collect(),
            buffers: buffers.collect::<Result<_>>()?,
            segments,
            tables: Vec::new(),
            fills: Vec::new(),
            plans: HashMap::new(),
            placed: Vec::new(),
            tiles: Vec::new(),
            latest: 0,
            scaling: None,
            guard: None,
            present: None,
        };
        let (tile_shape, dtype) = (schedule.tiling().tile_shape(), schedule.sum_type());
        let tiles = schedule.order.steps.len() - 1..schedule.residence.buffers.homes.len();
        slicer.tiles = tiles
            .map(|need| slicer.array(need, dtype, &tile_shape))
            .collect::<Result<_>>()?;
        slicer.prepare_ranging(operands, terms)?;
        let tables = &slicer.segments.tables;
        for (table, buffers) in tables
            .iter()
            .zip(slicer.buffers[slicer.buffers.len() - 2 * tables.len()..].chunks(2))
        {
            let (loaded, fills) = table.load(planner, buffers, &slicer.operands)?;
            slicer.tables.push(loaded);
            slicer.fills.extend(fills);
        }
        let after = slicer.states.iter().flat_map(|it| &it.after);
        device.prepare(&kernels(after.chain(&slicer.fills).map(Job::plan)))?;
        Ok(slicer)
    }

    fn prepare_ranging(
        &mut self,
        operands: &[Array],
        Terms {
            ranging, leasts, ..
        }: Terms<'_>,
    ) -> Result<()> {
        let (device, planner, schedule) = (self.device, self.planner, self.schedule);
        let results = Vec::from_iter(self.segments.all.iter().map(|it| it.result));
        let probes = &self.segments.probes;
        let leasts = || match leasts.get() {
            Some(known) => Ok(known),
            None => (probes.read_operands((device, planner), schedule, operands))
                .map(|found| leasts.get_or_init(|| found)),
        };
        match ranging {
            Ranging::Plain if schedule.is_guarded() && !device.is_recording() => {
                self.guard = Some(Guard::new((device, planner), schedule, probes, leasts()?)?);
            }
            Ranging::Plain => {}
            Ranging::Lifted => {
                let floors = Bounds::new(planner, schedule, leasts()?).floors();
                for (at, &result) in results.iter().enumerate() {
                    if let Some(floor) = floors[result] {
                        self.states[at].after =
                            vec![lift(planner, &self.parts_of(result)?, floor)?];
                    }
                }
            }
            Ranging::Scaled | Ranging::ScaledAndLifted => {
                let scaling = Scaling::new((device, planner), schedule, results.clone())?;
                for (at, &result) in results.iter().enumerate() {
                    let lifts =
                        ranging == Ranging::ScaledAndLifted && result + 1 < schedule.values.len();
                    let floor = lifts.then(|| safe_magnitude(planner, schedule.dtype));
                    self.states[at].after =
                        scaling.jobs(planner, at, &self.parts_of(result)?, floor)?;
                }
                self.scaling = Some(scaling);
            }
        }
        Ok(())
    }

    /// A contiguous array in the buffer of one of the schedule's needs.
    fn array(&self, need: usize, dtype: DType, shape: &[usize]) -> Result<Array> {
        let buffer = self.buffers[self.schedule.residence.buffers.homes[need]].clone();
        // SAFETY: these arrays are read only after a step or a copy has written all their elements.
        unsafe { Array::of_buffer(buffer, dtype, Layout::contiguous(shape)?) }
    }

    /// The real parts of a step's result, in one row.
    fn parts_of(&self, value: usize) -> Result<Array> {
        let dtype = self.schedule.type_of(value);
        let elements = self.schedule.values[value].elements();
        self.array(
            value - self.schedule.operands,
            dtype.real(),
            &[elements * dtype.parts()],
        )
    }

    /// The plan of the segment with this number, for these remainders of its moving operands.
    fn plan(&mut self, at: usize, remainders: Vec<usize>) -> Result<Arc<Plan>> {
        let key = (at, remainders);
        if let Some(known) = self.plans.get(&key) {
            return Ok(Arc::clone(known));
        }
        if self.plans.len() == MOST_KEPT_PLANS + self.states.len() {
            self.plans.clear();
        }
        let (segments, segment) = (&self.segments, &self.segments.all[at]);
        let plan = match segment.plans.get(&key.1) {
            Some(plan) => Arc::clone(plan),
            None => {
                if self.placed.is_empty() {
                    self.placed = segments.placed.clone();
                }
                for (&operand, &remainder) in segment.moving.iter().zip(&key.1) {
                    self.placed[operand].layout = self.operands[operand].1.at(remainder);
                }
                Arc::new(segments.further_plan(
                    self.planner,
                    self.schedule,
                    segment,
                    &self.placed,
                )?)
            }
        };
        // Copies of its steps then know their kernels.
        self.device.prepare(&plan)?;
        let is_probed = |result| self.guard.as_ref().is_some_and(|it| it.probes(result));
        let plan = segments.with_probes((self.planner, self.schedule), segment, plan, is_probed)?;
        Ok(Arc::clone(self.plans.entry(key).or_insert(plan)))
    }

    /// The job of the segment with this number, in the slice with these digits.
    fn job(&mut self, at: usize, digits: &[usize]) -> Result<Job> {
        let period = period(&self.planner.info, self.schedule);
        let moving = self.segments.all[at].moving.iter();
        let remainders = moving.map(|&it| self.operands[it].1.lowest(digits) % period);
        let plan = self.plan(at, remainders.collect())?;
        let bindings = &self.segments.all[at].bindings;
        let buffers = bindings.iter().map(|binding| match *binding {
            Binding::Operand(operand) => self.operands[operand].0.buffer().clone(),
            Binding::Buffer(buffer) => self.buffers[buffer].clone(),
        });
        let buffers = buffers.chain(self.guard.iter().map(|it| it.found.buffer().clone()));
        let shifts = bindings.iter().map(|binding| match *binding {
            Binding::Operand(it) => {
                let lowest = self.operands[it].1.lowest(digits);
                (lowest / period * period * self.schedule.dtype.size()) as u64
            }
            Binding::Buffer(_) => 0,
        });
        // SAFETY: the plan was made for the operands' layouts at these remainders, which lie inside their buffers once
        // they are shifted. The segments before it have written what it reads, in buffers that nothing else has used since.
        Ok(unsafe { Job::new(plan, buffers, []).shifted(shifts) })
    }

    /// Enqueues those steps of `slice` whose results are not at hand.
    fn run(&mut self, slice: u64, go_on: &mut GoOn<'_>) -> Result<()> {
        let digits = self.schedule.digits(slice);
        let changed = |present: Vec<usize>| {
            present
                .iter()
                .zip(&digits)
                .rposition(|(a, b)| a != b)
                .unwrap_or(0)
        };
        let level = self.present.take().map_or(digits.len(), changed);
        self.fills
            .drain(..)
            .try_for_each(|job| self.device.run(&job))?;
        for (table, loaded) in self.segments.tables.iter().zip(&mut self.tables) {
            table
                .select(self.planner, loaded, &digits)?
                .iter()
                .try_for_each(|job| self.device.run(job))?;
        }
        let may_record = !self.device.is_recording();
        let first = self.segments.all.partition_point(|it| it.level > level);
        let (mut before, all) = (
            0.0,
            self.segments.all[first..]
                .iter()
                .map(|it| it.seconds)
                .sum::<f64>(),
        );
        for at in first..self.states.len() {
            go_on(slice as f64 + before / all)?;
            before += self.segments.all[at].seconds;
            if let Some(recording) = &self.states[at].recording {
                self.device.replay(recording, 1)?;
                continue;
            }
            let (job, state) = (self.job(at, &digits)?, &mut self.states[at]);
            [&job]
                .into_iter()
                .chain(&state.after)
                .try_for_each(|job| self.device.run(job))?;
            state.runs = state.runs.saturating_add(1);
            // A recording would keep the workspace of the scaling.
            let is_fixed = self.segments.all[at].moving.is_empty() && state.after.is_empty();
            if state.runs == RUNS_TO_RECORD && is_fixed && may_record {
                state.recording = Some(self.device.record(&mut || self.device.run(&job))?);
            }
        }
        self.present = Some(digits);
        Ok(())
    }

    /// Enqueues the sum of `slices`, which are of one tile, and gives the tile that gets it.
    fn add_up(&mut self, slices: Range<u64>, go_on: &mut GoOn<'_>) -> Result<usize> {
        let Some(below) = (slices.end - slices.start - 1).checked_ilog(TERMS_PER_SUM) else {
            return self.run(slices.start, go_on).map(|()| 0);
        };
        let (sum, stride) = (below as usize + 1, TERMS_PER_SUM.pow(below));
        for first in slices.clone().step_by(stride as usize) {
            let term = self.add_up(first..slices.end.min(first + stride), go_on)?;
            let beta = i64::from(first > slices.start);
            let (from, to) = (&self.tiles[term], &self.tiles[sum]);
            self.device
                .run(&addition(self.planner, [1.into(), beta.into()], from, to)?)?;
        }
        Ok(sum)
    }

    /// Enqueues `output = alpha * (the sum of all slices) + beta * output`.
    pub fn run_into(
        &mut self,
        factors: [Number; 2],
        output: &Array,
        go_on: &mut GoOn<'_>,
    ) -> Result<()> {
        let tiling = self.schedule.tiling();
        (0..tiling.slices() / tiling.per_tile).try_for_each(|tile| {
            self.sum(tile * tiling.per_tile..(tile + 1) * tiling.per_tile, go_on)?;
            let tile = output.view(tiling.tile(output.layout(), tile)?)?;
            self.device
                .run(&addition(self.planner, factors, self.latest_sum(), &tile)?)
        })
    }

    /// Enqueues the sum of `slices`, which are of one tile. A scaled run takes one slice at a time.
    pub fn sum(&mut self, slices: Range<u64>, go_on: &mut GoOn<'_>) -> Result<&Array> {
        assert!(self.scaling.is_none() || slices.end - slices.start == 1);
        self.latest = self.add_up(slices, go_on)?;
        Ok(self.latest_sum())
    }

    /// The array that holds the last [`sum`](Self::sum), until the next.
    pub fn latest_sum(&self) -> &Array {
        &self.tiles[self.latest]
    }

    /// What its buffers take from the pool.
    pub fn bytes(&self) -> u64 {
        pooled(self.segments.buffers.iter().copied())
    }

    /// That of a scaled run.
    pub fn scaling(&self) -> Option<&Scaling> {
        self.scaling.as_ref()
    }

    /// What the guard, if the run has one, has found up to the last sum. This waits for the device.
    pub fn findings(&self) -> Result<Option<Findings>> {
        let read = |guard: &Guard| {
            let (sum, need) = (
                self.latest_sum(),
                self.schedule.order.steps.len() - 1 + self.latest,
            );
            let parts = [sum.layout().len() * sum.dtype().parts()];
            let parts = self.array(need, sum.dtype().real(), &parts)?;
            guard.read((self.device, self.planner), parts)
        };
        self.guard.as_ref().map(read).transpose()
    }
}
