//! `launch-loop`: five ways to submit the steps of a Jacobi solver.

use std::convert::Infallible;
use std::time::Duration;

use crosskern::{Device, Grid, HostBuffer, Kernel, Recording, Result, Tensor, Transfer};
use crosskern_harness::clocks_agree;
use crosskern_kernels::studies::{FUSED_SUBSTEPS, jacobi};
use crosskern_report::{Bound, Measurement, Study, Work};

use super::sheet::{Sheet, Stop, verify};
use super::{clocked, largest, warm_time};

pub const SIDE: usize = 256;
pub const STEPS: [usize; 3] = [10, 100, 1000];
/// The longest loop runs about this many times, over all variants, if samples are few.
const RUNS: u32 = 15;
/// A loop that overlaps its batches has this many.
const BATCHES: usize = 5;

#[derive(Clone, Copy)]
enum Way {
    SyncEach,
    EnqueueAll,
    Batches,
    Replay,
    Fused,
}

const WAYS: [(Way, &str); 5] = [
    (Way::SyncEach, Study::SYNC_EACH),
    (Way::EnqueueAll, "enqueue-all"),
    (Way::Batches, "overlapped-batches"),
    (Way::Replay, Study::REPLAY),
    (Way::Fused, "fused-substeps"),
];

struct Solver<'d> {
    device: &'d Device,
    single: (Kernel, Grid),
    fused: (Kernel, Grid),
    /// Launch number `i` reads grid `i % 2` and writes the other.
    grids: [Tensor<f32>; 2],
    start: Vec<f32>,
}

/// One loop of a given length, and what it prepares outside its time.
struct Course {
    steps: usize,
    expected: Vec<f32>,
    recording: Recording,
    probes: Vec<HostBuffer<f32>>,
}

struct Sample {
    total: Duration,
    enqueue: Duration,
}

impl<'d> Solver<'d> {
    fn new(device: &'d Device) -> Result<Self> {
        let compile = |substeps| -> Result<_> {
            let (source, grid) = jacobi(device.info().language, SIDE, substeps);
            Ok((device.compile(&source)?, grid))
        };
        // Values in [1, 2) stay there, so no device meets a subnormal.
        let value = |at: usize| 1.0 + (at * at % 1021) as f32 / 1021.0;
        let start: Vec<_> = (0..SIDE * SIDE).map(value).collect();
        let grid = || device.upload(&start, [SIDE * SIDE]);
        Ok(Self {
            device,
            single: compile(1)?,
            fused: compile(FUSED_SUBSTEPS)?,
            grids: [grid()?, grid()?],
            start,
        })
    }

    fn launch(&self, (kernel, grid): &(Kernel, Grid), number: usize) -> Result<()> {
        let (from, to) = (&self.grids[number % 2], &self.grids[1 - number % 2]);
        let args = [from.into(), to.into(), (SIDE as u32).into()];
        // SAFETY: the kernel and its grid are made for two distinct grids of this side.
        unsafe { self.device.launch(kernel, *grid, &args) }
    }

    fn steps(&self, mut numbers: impl Iterator<Item = usize>) -> Result<()> {
        numbers.try_for_each(|number| self.launch(&self.single, number))
    }

    /// Submits the loop, and gives the time that the host spent waiting meanwhile.
    fn submit(&self, way: Way, course: &mut Course) -> Result<Duration> {
        let mut waited = Duration::ZERO;
        match way {
            Way::SyncEach => {
                for number in 0..course.steps {
                    self.launch(&self.single, number)?;
                    waited += clocked(|| self.device.sync())?.1;
                }
            }
            Way::EnqueueAll => self.steps(0..course.steps)?,
            Way::Batches => return self.submit_batches(course),
            Way::Replay => course.recording.replay(1)?,
            Way::Fused => {
                let mut numbers = 0..launches(way, course.steps);
                numbers.try_for_each(|number| self.launch(&self.fused, number))?;
            }
        }
        Ok(waited)
    }

    /// Reads a row after each batch, as a test of convergence would, but waits for it only once
    /// the next batch is in the queue.
    fn submit_batches(&self, course: &mut Course) -> Result<Duration> {
        let length = course.steps / BATCHES;
        let (mut waited, mut running) = (Duration::ZERO, None::<Transfer<f32>>);
        for batch in 0..=BATCHES {
            let mut next = None;
            if batch < BATCHES {
                let end = (batch + 1) * length;
                self.steps(end - length..end)?;
                let probe = course
                    .probes
                    .pop()
                    .map_or_else(|| self.device.pinned(SIDE), Ok)?;
                next = Some(
                    self.grids[end % 2]
                        .slice(0, SIDE..2 * SIDE)?
                        .read_async(probe)?,
                );
            }
            if let Some(last) = std::mem::replace(&mut running, next) {
                let (probe, time) = clocked(|| last.wait())?;
                course.probes.push(probe);
                waited += time;
            }
        }
        Ok(waited)
    }

    /// Calls `run` on fresh grids, and verifies what it leaves.
    fn checked<T>(
        &mut self,
        way: Way,
        course: &mut Course,
        run: impl FnOnce(&Self, &mut Course) -> Result<T>,
    ) -> Result<T, Stop> {
        self.grids[0].write(&self.start)?;
        self.grids[1].fill(f32::NAN)?;
        self.device.sync()?;
        let value = run(self, course)?;
        let found = self.grids[launches(way, course.steps) % 2].to_vec()?;
        verify(&found, |at| course.expected[at]).map(|()| value)
    }

    fn sample(&mut self, way: Way, course: &mut Course) -> Result<Sample, Stop> {
        self.checked(way, course, |solver, course| {
            let (waited, submitting) = clocked(|| solver.submit(way, course))?;
            Ok(Sample {
                total: submitting + clocked(|| solver.device.sync())?.1,
                enqueue: submitting.saturating_sub(waited),
            })
        })
    }

    /// Reading the device's clock can slow a loop, so it has a run of its own.
    fn device_time(&mut self, way: Way, course: &mut Course) -> Result<Duration, Stop> {
        self.checked(way, course, |solver, course| {
            let timing = solver
                .device
                .time(|| solver.submit(way, course).map(drop))?;
            // A backend may submit nothing until all is enqueued.
            let is_credible = clocks_agree(&timing, true);
            Ok(if is_credible {
                timing.elapsed
            } else {
                timing.wall
            })
        })
    }
}

fn launches(way: Way, steps: usize) -> usize {
    match way {
        Way::Fused => steps / FUSED_SUBSTEPS as usize,
        _ => steps,
    }
}

/// The grid after `steps` steps, with the kernels' order of additions.
fn solve(start: &[f32], steps: usize) -> Vec<f32> {
    let (mut from, mut to) = (start.to_vec(), start.to_vec());
    for _ in 0..steps {
        for row in 1..SIDE - 1 {
            for at in row * SIDE + 1..(row + 1) * SIDE - 1 {
                to[at] =
                    0.25 * ((from[at - 1] + from[at + 1]) + (from[at - SIDE] + from[at + SIDE]));
            }
        }
        std::mem::swap(&mut from, &mut to);
    }
    from
}

/// The lengths of the loops that fit `time`.
pub fn sizes(device: &Device, time: Duration) -> Result<Vec<usize>> {
    let solver = Solver::new(device)?;
    let step = |number| {
        solver
            .launch(&solver.single, number)
            .and_then(|()| device.sync())
    };
    let trial = |steps| warm_time(|| (0..steps).try_for_each(step));
    let most = largest(&STEPS, 10, time / RUNS, trial)?;
    Ok(STEPS.into_iter().filter(|&steps| steps <= most).collect())
}

pub fn run(device: &Device, counts: &[usize], sheet: &mut Sheet<'_>) -> Result<()> {
    let mut solver = Solver::new(device)?;
    for &steps in counts {
        let mut course = Course {
            steps,
            expected: solve(&solver.start, steps),
            recording: device.record(|| solver.steps(0..steps))?,
            probes: Vec::new(),
        };
        // The first run of each way is verified and not timed. The later ones take turns.
        let mut series = WAYS.map(|(way, name)| {
            sheet.announce(name);
            solver.sample(way, &mut course).map(|_| Vec::new())
        });
        sheet.announce("all ways");
        let Ok(()) = sheet.repeat(3..=30, 20, || {
            for ((way, _), series) in WAYS.into_iter().zip(&mut series) {
                if let Ok(samples) = series {
                    match solver.sample(way, &mut course) {
                        Ok(sample) => samples.push(sample),
                        Err(stop) => *series = Err(stop),
                    }
                }
            }
            Ok::<(), Infallible>(())
        });
        let work = Work {
            flops: (4 * (SIDE - 2).pow(2) * steps) as f64,
            bytes: (2 * size_of::<f32>() * SIDE * SIDE * steps) as f64,
            bound: Bound::Memory,
            items: 0.0,
        };
        for ((way, name), samples) in WAYS.into_iter().zip(series) {
            let result = samples.and_then(|samples| -> Result<Measurement, Stop> {
                let mut row = sheet.measurement(samples.iter().map(|it| it.total));
                let enqueue = sheet.measurement(samples.iter().map(|it| it.enqueue));
                row.phases.enqueue_s = Some(enqueue.median_s);
                row.phases.kernel_s = Some(solver.device_time(way, &mut course)?.as_secs_f64());
                row.configuration = match way {
                    Way::SyncEach | Way::EnqueueAll => format!("{steps} launches"),
                    Way::Batches if !course.probes.iter().all(HostBuffer::is_pinned) => {
                        format!("{BATCHES} batches; reads wait, as nothing is pinned")
                    }
                    Way::Batches => format!("{BATCHES} batches"),
                    Way::Replay => course.recording.method().to_string(),
                    Way::Fused => format!("{FUSED_SUBSTEPS} steps a launch"),
                };
                Ok(row)
            });
            sheet.add(&format!("{SIDE}x{SIDE}/steps={steps}"), name, work, result);
        }
    }
    Ok(())
}
