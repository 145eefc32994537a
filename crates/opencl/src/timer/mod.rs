//! Times everything on the queue between two points, whoever enqueued it.

mod spin;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use cl3::event::{CL_COMPLETE, CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};
use crosskern_core::{DeviceInfo, Error, Result};

use crate::handle::{self, Handle};
use crate::queue::Queue;
use spin::Spin;

/// The least and the most time for which a gate holds work back.
const HOLD: (Duration, Duration) = (Duration::from_micros(500), Duration::from_millis(20));

/// How work is held back while it is enqueued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// A kernel spins for a few times as long as enqueueing last took. The default on GPUs, whose
    /// drivers may not even submit what waits for a user event.
    Spin,
    /// A user event completes when enqueueing ends. The default elsewhere.
    Event,
    /// Work is never held back.
    Open,
}

/// The commands whose profiling times enclose the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Bracket {
    /// From the end of one marker to the end of another.
    Markers,
    /// From the end of an idle kernel to the start of another.
    Kernels,
}

/// How a device is timed; `None` leaves the choice to the backend.
///
/// [`Backend::open`](crosskern_core::Backend::open) reads them from `CROSSKERN_OPENCL_GATE` (`spin`,
/// `event` or `open`) and `CROSSKERN_OPENCL_BRACKET` (`markers` or `kernels`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimerOptions {
    /// The gate.
    pub gate: Option<Gate>,
    /// The bracket. Behind a spinning gate, the default is the one that encloses a trial kernel
    /// most tightly, since drivers differ in when they stamp a marker.
    pub bracket: Option<Bracket>,
}

impl TimerOptions {
    /// The options that the two variables name.
    pub fn from_env() -> Result<Self> {
        let gates = [
            ("spin", Gate::Spin),
            ("event", Gate::Event),
            ("open", Gate::Open),
        ];
        let brackets = [("markers", Bracket::Markers), ("kernels", Bracket::Kernels)];
        Ok(Self {
            gate: choice("CROSSKERN_OPENCL_GATE", &gates)?,
            bracket: choice("CROSSKERN_OPENCL_BRACKET", &brackets)?,
        })
    }
}

fn choice<T: Copy>(variable: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let Some(value) = std::env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    if let Some((_, chosen)) = choices.iter().find(|(name, _)| value == *name) {
        return Ok(Some(*chosen));
    }
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    Err(Error::Invalid {
        operation: "open",
        problem: format!("{variable} is {value:?}; valid are {}", names.join(", ")),
    })
}

pub(crate) struct Timer {
    gate: Gate,
    bracket: Option<Bracket>,
    /// Compiled at first use, so that a program that times nothing does not pay for it.
    spin: Option<Spin>,
    hold: Duration,
}

impl Timer {
    pub fn new(options: TimerOptions, info: &DeviceInfo) -> Self {
        let gate = options.gate.unwrap_or(match info.kind.is_gpu() {
            true => Gate::Spin,
            false => Gate::Event,
        });
        let untried = (gate != Gate::Spin).then_some(Bracket::Markers);
        Self {
            gate,
            bracket: options.bracket.or(untried),
            spin: None,
            hold: HOLD.0,
        }
    }

    pub fn time(
        &mut self,
        queue: &Queue,
        gate: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        if queue.shared.clock.get().is_none() {
            return enqueue().and_then(|()| queue.finish()).map(|()| None);
        }
        let bracket = match self.bracket {
            Some(bracket) => bracket,
            None => self.tightest(queue)?,
        };
        self.bracket = Some(bracket);
        let gate = if gate { self.gate } else { Gate::Open };
        let span = self.enclose(queue, gate, bracket, &mut |_| enqueue())?;
        Ok(span.map(|(from, to)| Duration::from_nanos(to - from)))
    }

    fn spin(&mut self, queue: &Queue, time: Duration) -> Result<Handle> {
        match &mut self.spin {
            Some(spin) => spin.enqueue(queue, time),
            none => none.insert(Spin::new(queue)?).enqueue(queue, time),
        }
    }

    /// The device's times before and after what `work` enqueues.
    fn enclose(
        &mut self,
        queue: &Queue,
        gate: Gate,
        bracket: Bracket,
        work: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<Option<(u64, u64)>> {
        let marker = || queue.marker(None).map_err(queue.failure("timing"));
        if bracket == Bracket::Kernels && self.spin.is_none() {
            self.spin = Some(Spin::new(queue)?);
        }
        let mut enqueue = || {
            let _held = Held::new(&queue.is_held);
            let spinning = (gate == Gate::Spin).then(|| self.spin(queue, self.hold));
            let started = Instant::now();
            let first = match (bracket, spinning.transpose()?) {
                (Bracket::Markers, _) => marker()?,
                (Bracket::Kernels, Some(spinning)) => spinning,
                (Bracket::Kernels, None) => self.spin(queue, Duration::ZERO)?,
            };
            if gate == Gate::Open {
                // The clock must run already, in case `work` takes its time on the host.
                cl3::command_queue::flush(queue.raw()).map_err(queue.failure("timing"))?;
            }
            work(self)?;
            let last = match bracket {
                Bracket::Markers => (marker()?, CL_PROFILING_COMMAND_END),
                Bracket::Kernels => (
                    self.spin(queue, Duration::ZERO)?,
                    CL_PROFILING_COMMAND_START,
                ),
            };
            if gate == Gate::Spin {
                let needed = (started.elapsed() * 3).max(self.hold * 7 / 8);
                self.hold = needed.clamp(HOLD.0, HOLD.1);
            }
            Ok((first, last))
        };
        let events = match gate {
            Gate::Event => behind_user_event(queue, enqueue),
            Gate::Spin | Gate::Open => enqueue(),
        };
        let finished = queue.finish();
        let (first, (last, edge)) = events?;
        finished?;
        let span = queue
            .stamp(&first, CL_PROFILING_COMMAND_END)
            .zip(queue.stamp(&last, edge));
        Ok(span.filter(|(from, to)| from < to))
    }

    fn tightest(&mut self, queue: &Queue) -> Result<Bracket> {
        let markers = self.slack(queue, Bracket::Markers)?;
        Ok(match (markers, self.slack(queue, Bracket::Kernels)?) {
            (Some(markers), kernels) if kernels.is_none_or(|other| markers <= other) => {
                Bracket::Markers
            }
            _ => Bracket::Kernels,
        })
    }

    /// The median time that `bracket` adds to a trial kernel, or `None` if it misses part of it.
    fn slack(&mut self, queue: &Queue, bracket: Bracket) -> Result<Option<u64>> {
        let mut slacks = [0; 5];
        for slack in &mut slacks {
            let mut trial = None;
            let span = self.enclose(queue, Gate::Spin, bracket, &mut |timer| {
                trial = Some(timer.spin(queue, Duration::from_micros(100))?);
                Ok(())
            })?;
            let excess = span.zip(trial).and_then(|((from, to), trial)| {
                let before = queue
                    .stamp(&trial, CL_PROFILING_COMMAND_START)?
                    .checked_sub(from)?;
                Some(before + to.checked_sub(queue.stamp(&trial, CL_PROFILING_COMMAND_END)?)?)
            });
            let Some(excess) = excess else {
                return Ok(None);
            };
            *slack = excess;
        }
        slacks.sort_unstable();
        Ok(Some(slacks[slacks.len() / 2]))
    }
}

/// Runs `enqueue` with the queue blocked until it returns, panics or takes too long.
fn behind_user_event<T>(queue: &Queue, enqueue: impl FnOnce() -> Result<T>) -> Result<T> {
    let failure = queue.failure("timing");
    let raw = cl3::event::create_user_event(queue.context.raw()).map_err(&failure)?;
    // SAFETY: the event is new.
    let gate = &unsafe { handle::event(raw) };
    thread::scope(|scope| {
        let (_enqueueing, ended) = mpsc::channel::<()>();
        let opener = thread::Builder::new().spawn_scoped(scope, move || {
            let _ = ended.recv_timeout(HOLD.1);
            let _ = cl3::event::set_user_event_status(gate.raw(), CL_COMPLETE);
        });
        // Without a thread to open it, the gate is left out.
        let blocked = opener.is_ok().then(|| queue.marker(Some(gate)));
        let _blocked = blocked.transpose().map_err(&failure)?;
        enqueue()
    })
}

/// Keeps a flag set for as long as it lives.
struct Held<'a>(&'a AtomicBool);

impl<'a> Held<'a> {
    fn new(flag: &'a AtomicBool) -> Self {
        flag.store(true, Relaxed);
        Self(flag)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}
