//! Runs the slices of a share on one device or several, and adds them up on the host.
//!
//! Each device has a thread, which takes the next block of slices when it is free. The blocks are added in the order of
//! their numbers, whoever computed them. The calling thread works for the plan's own device, and reports and saves.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crosskern_core::{Error, Precision, Result};
use crosskern_ops::{Array, GoOn, Ranging, Schedule};
use parking_lot::{Condvar, Mutex};

use super::blocks::Blocks;
use super::call::Call;
use super::copies::Operands;
use super::host::{self, Term};
use super::progress::{INTERVAL, Reporter, check_time};
use super::{OPERATION, Share, invalid};
use crate::Device;

/// The most memory for blocks that wait for an earlier one, unless each device then has fewer than two.
const EARLY_BYTES: usize = 256 << 20;
/// The least time between two saves, and its least ratio to the time of a save.
const SAVE_EVERY: (Duration, u32) = (Duration::from_secs(1), 20);

/// What the threads of a run have in common.
struct Spread<'a> {
    schedule: &'a Schedule,
    precision: Precision,
    memory_limit: Option<u64>,
    ranging: Ranging,
    queue: Mutex<Queue<'a>>,
    changed: Condvar,
    /// Whether the queue has a failure. Devices ask often, and must not wait for a save.
    has_failed: AtomicBool,
}

struct Queue<'a> {
    share: &'a mut Share,
    /// The slices that no device has taken.
    left: Range<u64>,
    /// The blocks that wait for an earlier one, by their first slice, with their end.
    early: BTreeMap<u64, (u64, Term)>,
    most_early: usize,
    /// The first slice of the run, plus those that have been computed since.
    reached: u64,
    /// The seconds for a slice on each device that still works: predicted, and then measured.
    paces: Vec<Option<f64>>,
    failure: Option<Error>,
}

/// The fraction of all slices that `devices` are predicted to compute in a second, together.
pub(super) fn speed<'d>(schedule: &Schedule, devices: impl IntoIterator<Item = &'d Device>) -> f64 {
    devices
        .into_iter()
        .map(|device| 1.0 / schedule.seconds(device.info()))
        .sum()
}

/// Takes `share` to its end. `save` is called from time to time, and after the last block also if the run fails.
pub(super) fn run(
    (call, others): (&Call<'_>, &[Device]),
    schedule: &Schedule,
    share: &mut Share,
    save: &mut dyn FnMut(&Share) -> Result<()>,
) -> Result<()> {
    if call.device.executor().is_recording() {
        return Err(invalid(
            "a run that adds its slices up on the host cannot be recorded",
        ));
    }
    let (slices, left) = (share.slices(), share.next..share.slices().end);
    let width =
        share.whole.tiling.tile_shape().iter().product::<usize>() * schedule.dtype().parts();
    if schedule.is_empty() && !left.is_empty() {
        share.add(left.end, Term::new(crosskern_ops::host_buffer(width)?));
    }
    if share.is_finished() {
        return save(share);
    }
    let devices = Vec::from_iter([call.device].into_iter().chain(others));
    let count = schedule.order().slices() as f64;
    let seconds = (left.end - left.start) as f64 / count / speed(schedule, devices.iter().copied());
    check_time(seconds, left.end - left.start)?;
    let mut reporter = Reporter::new(call.watcher, slices, left.start, seconds);
    reporter.report(left.start as f64)?;

    let operands = distribute(call, &devices)?;
    let spread = Spread {
        schedule,
        precision: call.precision,
        memory_limit: call.memory_limit,
        ranging: match share.whole.is_scaled {
            true => Ranging::Scaled,
            false => Ranging::Plain,
        },
        queue: Mutex::new(Queue {
            share,
            reached: left.start,
            left,
            early: BTreeMap::new(),
            most_early: (EARLY_BYTES / (8 * width + 128)).max(2 * devices.len()),
            paces: devices
                .iter()
                .map(|it| Some(schedule.seconds(it.info()) / count))
                .collect(),
            failure: None,
        }),
        changed: Condvar::new(),
        has_failed: AtomicBool::new(false),
    };
    let mut next_save = Instant::now() + SAVE_EVERY.0;
    let mut is_first = true;
    let mut tick = |begun: f64| {
        if std::mem::take(&mut is_first) {
            reporter.start_pace();
        }
        let at = spread.queue.lock().reached as f64 + begun;
        if reporter.is_watched() && reporter.is_due(at) {
            call.device.sync()?;
            reporter.report(at)?;
        }
        let now = Instant::now();
        if now >= next_save && begun == 0.0 {
            save(spread.queue.lock().share)?;
            next_save = Instant::now() + SAVE_EVERY.0.max(SAVE_EVERY.1 * now.elapsed());
        }
        Ok(())
    };
    thread::scope(|scope| {
        let spread = &spread;
        for (number, (&device, operands)) in devices.iter().zip(&operands).enumerate().skip(1) {
            let worker = Worker(spread, number);
            // Without its thread, a device leaves the work to the others.
            drop(thread::Builder::new().spawn_scoped(scope, move || {
                worker.work(device, operands, &mut |_| Ok(()))
            }));
        }
        Worker(spread, 0).work(call.device, &operands[0], &mut tick);
        while spread.wait_while(|queue| queue.paces.iter().any(Option::is_some)) {
            spread.note(tick(0.0));
        }
    });
    let Queue { share, failure, .. } = spread.queue.into_inner();
    let saved = save(share);
    failure.map_or(saved, Err)
}

/// The operands on each device, of which the first is the call's own.
fn distribute(call: &Call<'_>, devices: &[&Device]) -> Result<Vec<Vec<Array>>> {
    let mut all = vec![Vec::new(); devices.len()];
    for &array in &call.arrays {
        all[0].push(array.clone());
        if devices.len() > 1 {
            let parts = host::download(call.device, array)?;
            for (operands, device) in all.iter_mut().zip(devices).skip(1) {
                operands.push(host::upload(device, array.dtype(), &parts, array.shape())?);
            }
        }
    }
    Ok(all)
}

impl Spread<'_> {
    /// Waits for a change, or until a report is due, if `waits` holds. Gives whether it did.
    fn wait_while(&self, waits: impl Fn(&Queue<'_>) -> bool) -> bool {
        let mut queue = self.queue.lock();
        let waited = waits(&queue).then(|| self.changed.wait_for(&mut queue, INTERVAL));
        waited.is_some()
    }

    /// Keeps the first failure, which ends the work of all devices.
    fn note(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.queue.lock().failure.get_or_insert(error);
            self.has_failed.store(true, Relaxed);
        }
    }
}

/// The device with this number at work. Dropping it tells the others, also after a panic.
struct Worker<'s, 'a>(&'s Spread<'a>, usize);

impl Drop for Worker<'_, '_> {
    fn drop(&mut self) {
        self.0.note(if thread::panicking() {
            Err(Error::Stopped {
                operation: OPERATION,
            })
        } else {
            Ok(())
        });
        self.0.queue.lock().paces[self.1] = None;
        self.0.changed.notify_all();
    }
}

impl Worker<'_, '_> {
    /// `tick` is told how many slices of the present block are under way.
    fn work(self, device: &Device, operands: &[Array], tick: &mut GoOn<'_>) {
        self.0.note(self.take_blocks(device, operands, tick));
    }

    fn take_blocks(&self, device: &Device, operands: &[Array], tick: &mut GoOn<'_>) -> Result<()> {
        let Self(spread, number) = *self;
        if spread.queue.lock().offer(spread.schedule, number).is_none() {
            return Ok(());
        }
        let planner = device.planner();
        let precision = Some(spread.precision).filter(|&it| device.info().offers(it));
        let planner = planner.with_precision(precision.unwrap_or_default())?;
        let operands = Operands::new(
            (device, planner),
            spread.schedule,
            operands,
            spread.memory_limit,
        );
        let mut blocks = Blocks::new(operands, spread.ranging)?;
        for nth in 0_u64.. {
            while spread.wait_while(|queue| {
                queue.early.len() >= queue.most_early && queue.failure.is_none()
            }) {
                tick(0.0)?;
            }
            let Some(block) = spread.queue.lock().take(spread.schedule, number) else {
                break;
            };
            let began = Instant::now();
            let go_on = |at: f64| match spread.has_failed.load(Relaxed) {
                true => Err(Error::Stopped {
                    operation: OPERATION,
                }),
                false => Ok(at - block.start as f64),
            };
            let term = blocks.sum(block.clone(), &mut |at| go_on(at).and_then(&mut *tick))?;
            let mut queue = spread.queue.lock();
            let pace = began.elapsed().as_secs_f64() / (block.end - block.start) as f64;
            // The first block also computes what all slices share, and some drivers compile in it.
            let bound = queue.paces[number]
                .filter(|_| nth == 0)
                .map_or(pace, |predicted| 4.0 * predicted);
            queue.paces[number] = Some(pace.min(bound));
            queue.deliver(block, term);
            drop(queue);
            spread.changed.notify_all();
        }
        Ok(())
    }
}

impl Queue<'_> {
    /// The next block, unless faster devices would end all the rest before this one has computed it. It then works no more.
    fn offer(&mut self, schedule: &Schedule, device: usize) -> Option<Range<u64>> {
        let (own, left) = (self.paces[device].take()?, self.left.clone());
        if left.is_empty() || self.failure.is_some() {
            return None;
        }
        let block = schedule.block(left.clone());
        let length = (block.end - block.start) as f64;
        let faster = || self.paces.iter().flatten().filter(|&&pace| pace < own);
        // They first end the blocks that they have.
        let rest = (left.end - left.start) as f64 + length * faster().count() as f64;
        let speed: f64 = faster().map(|pace| 1.0 / pace).sum();
        (own * length * speed <= rest).then(|| {
            self.paces[device] = Some(own);
            block
        })
    }

    fn take(&mut self, schedule: &Schedule, device: usize) -> Option<Range<u64>> {
        self.offer(schedule, device)
            .inspect(|block| self.left.start = block.end)
    }

    fn deliver(&mut self, block: Range<u64>, term: Term) {
        self.reached += block.end - block.start;
        self.early.insert(block.start, (block.end, term));
        while let Some((end, term)) = self.early.remove(&self.share.next) {
            self.share.add(end, term);
        }
    }
}
