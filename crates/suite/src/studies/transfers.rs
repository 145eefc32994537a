//! `saxpy-transfers`: the same loop of `y += alpha * x`, with its data in three places.

use std::time::Duration;

use crosskern::{Device, HostBuffer, Result, Tensor, Transfer};
use crosskern_report::{Bound, Study, Work};

use super::sheet::{Sheet, Stop, verify};
use super::{clocked, largest};

pub const LEN: usize = 1 << 25;
pub const ITERATIONS: usize = 300;
/// A shorter vector is taken before the iterations fall below this.
const FEWEST_ITERATIONS: u32 = 10;
/// The overlapped loop cuts the vectors into this many pieces.
const PIECES: usize = 8;
const ALPHA: f32 = 2.0;

/// Small integers, so that every iteration is exact.
fn x_at(at: usize) -> f32 {
    (at % 251 + 1) as f32
}

fn y_at(at: usize, iterations: usize) -> f32 {
    (at % 127) as f32 + iterations as f32 * ALPHA * x_at(at)
}

fn vectors(len: usize) -> (Vec<f32>, Vec<f32>) {
    (
        (0..len).map(x_at).collect(),
        (0..len).map(|at| y_at(at, 0)).collect(),
    )
}

/// Where a loop's time went.
#[derive(Default)]
struct Split {
    allocation: Duration,
    upload: Duration,
    kernel: Duration,
    download: Duration,
}

impl Split {
    fn sum(&self) -> Duration {
        self.allocation + self.upload + self.kernel + self.download
    }
}

/// Does `work`, waits for the device, and adds the time to `account`.
fn charge<T>(
    device: &Device,
    account: &mut Duration,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let (value, time) = clocked(|| work().and_then(|value| device.sync().map(|()| value)))?;
    *account += time;
    Ok(value)
}

/// Allocates, uploads, runs `kernels` iterations, downloads and frees.
fn round_trip(
    device: &Device,
    x: &[f32],
    y: &mut [f32],
    kernels: usize,
    split: &mut Split,
) -> Result<()> {
    let zeros = || device.zeros::<f32>([x.len()]);
    let (mut on_x, mut on_y) = charge(device, &mut split.allocation, || Ok((zeros()?, zeros()?)))?;
    charge(device, &mut split.upload, || {
        on_x.write(x).and_then(|()| on_y.write(y))
    })?;
    charge(device, &mut split.kernel, || {
        (0..kernels).try_for_each(|_| on_y.saxpy(ALPHA, &on_x))
    })?;
    charge(device, &mut split.download, || on_y.read(y))?;
    // The pool would spare the next trip the cost that this study is to show.
    charge(device, &mut split.allocation, || {
        drop((on_x, on_y));
        // A tight budget empties it, and leaves the staging memory pinned.
        let memory = device.memory();
        device.set_memory_budget(memory.in_use);
        device.set_memory_budget(memory.budget);
        Ok(())
    })
}

fn in_trips(
    device: &Device,
    len: usize,
    trips: usize,
    kernels: usize,
) -> Result<(Duration, Split), Stop> {
    let ((x, mut y), mut split) = (vectors(len), Split::default());
    (0..trips).try_for_each(|_| round_trip(device, &x, &mut y, kernels, &mut split))?;
    verify(&y, |at| y_at(at, trips * kernels))?;
    Ok((split.sum(), split))
}

/// A piece of both vectors on the device.
struct Piece {
    x: Tensor<f32>,
    y: Tensor<f32>,
}

/// A piece on the host: `x`, `y`, and room for the next `y`.
type Staged = [HostBuffer<f32>; 3];

impl Piece {
    /// Enqueues one iteration. Waiting for the transfers gives what the next one takes.
    fn start(&mut self, [x, y, next]: Staged) -> Result<[Transfer<f32>; 3]> {
        let (x, y) = (self.x.write_async(x)?, self.y.write_async(y)?);
        self.y.saxpy(ALPHA, &self.x)?;
        Ok([x, self.y.read_async(next)?, y])
    }

    /// One iteration with a wait after each part, which leaves `y` on the host as it was.
    fn split(&mut self, [x, y, next]: Staged, split: &mut Split) -> Result<Staged> {
        let device = &self.x.device().clone();
        let x = charge(device, &mut split.upload, || self.x.write_async(x)?.wait())?;
        let y = charge(device, &mut split.upload, || self.y.write_async(y)?.wait())?;
        charge(device, &mut split.kernel, || self.y.saxpy(ALPHA, &self.x))?;
        let next = charge(device, &mut split.download, || {
            self.y.read_async(next)?.wait()
        })?;
        Ok([x, y, next])
    }
}

fn landed([x, y, spare]: [Transfer<f32>; 3]) -> Result<Staged> {
    Ok([x.wait()?, y.wait()?, spare.wait()?])
}

/// Copies as much as the plain loop, but each piece travels while others are computed.
fn overlapped(device: &Device, len: usize, iterations: usize) -> Result<(Duration, Split), Stop> {
    if !device.pinned::<f32>(len / PIECES)?.is_pinned() {
        return Err(Stop::Skipped(
            "this device has no pinned memory to copy from",
        ));
    }
    let (part, mut split) = (len / PIECES, Split::default());
    let (mut pieces, mut staged) = (Vec::new(), Vec::new());
    for first in (0..len).step_by(part) {
        let (mut piece, mut host) = charge(device, &mut split.allocation, || {
            let (x, y) = (device.zeros([part])?, device.zeros([part])?);
            let pinned = || device.pinned::<f32>(part);
            Ok((Piece { x, y }, [pinned()?, pinned()?, pinned()?]))
        })?;
        let [x, y, _] = &mut host;
        for (at, (x, y)) in (first..).zip(x.iter_mut().zip(y.iter_mut())) {
            (*x, *y) = (x_at(at), y_at(at, 0));
        }
        let warm = piece.split(host, &mut Split::default())?;
        staged.push(piece.split(warm, &mut split)?);
        pieces.push(piece);
    }
    for time in [&mut split.upload, &mut split.kernel, &mut split.download] {
        *time *= iterations as u32;
    }

    let (staged, time) = clocked(|| {
        let first = pieces
            .iter_mut()
            .zip(staged)
            .map(|(piece, host)| piece.start(host));
        let mut flying = first.collect::<Result<Vec<_>>>()?;
        for _ in 1..iterations {
            let next = pieces
                .iter_mut()
                .zip(flying)
                .map(|(piece, last)| piece.start(landed(last)?));
            flying = next.collect::<Result<_>>()?;
        }
        flying.into_iter().map(landed).collect::<Result<Vec<_>>>()
    })?;
    let y: Vec<_> = staged
        .iter()
        .flat_map(|[_, y, _]| y.iter().copied())
        .collect();
    verify(&y, |at| y_at(at, iterations))?;
    Ok((split.allocation + time, split))
}

/// The time of an iteration that allocates and copies, once its kernels are compiled.
fn trial(device: &Device, len: usize) -> Result<Duration> {
    let (x, mut y) = vectors(len);
    super::warm_time(|| round_trip(device, &x, &mut y, 1, &mut Split::default()))
}

/// The length and the iterations at which the slowest loop fits `time`.
pub fn sizes(device: &Device, time: Duration) -> Result<Vec<usize>> {
    // A device that shares the host's memory holds the host's copies too.
    let fits = |len: &usize| (8 * len * size_of::<f32>()) as u64 <= device.memory().budget;
    let mut lens = vec![LEN >> 8];
    lens.extend([LEN >> 6, LEN >> 4, LEN >> 2, LEN].into_iter().filter(fits));
    let len = largest(&lens, 4, time / FEWEST_ITERATIONS, |len| trial(device, len))?;
    let iterations = time.div_duration_f64(trial(device, len)?) as usize;
    // The whole loop is worth up to twice the time.
    let is_near = 2 * iterations >= ITERATIONS;
    Ok(vec![
        len,
        if is_near {
            ITERATIONS
        } else {
            iterations.max(2)
        },
    ])
}

pub fn run(device: &Device, len: usize, iterations: usize, sheet: &mut Sheet<'_>) -> Result<()> {
    // This compiles the kernels and sets up the staging path.
    trial(device, len)?;
    let work = Work {
        flops: 2.0 * len as f64 * iterations as f64,
        bytes: 3.0 * (len * size_of::<f32>()) as f64 * iterations as f64,
        bound: Bound::Memory,
        items: 0.0,
    };
    for variant in [Study::COPYING, Study::PINNED, Study::RESIDENT] {
        sheet.announce(variant);
        let (result, configuration) = match variant {
            Study::COPYING => (
                in_trips(device, len, iterations, 1),
                "pool emptied each time".into(),
            ),
            Study::PINNED => (
                overlapped(device, len, iterations),
                format!("{PIECES} pieces"),
            ),
            _ => (
                in_trips(device, len, 1, iterations),
                "one round trip".into(),
            ),
        };
        device.release_pooled_memory();
        let result = result.map(|(total, split)| {
            let mut row = sheet.measurement([total]);
            row.configuration = configuration;
            row.phases.allocation_s = Some(split.allocation.as_secs_f64());
            row.phases.upload_s = Some(split.upload.as_secs_f64());
            row.phases.kernel_s = Some(split.kernel.as_secs_f64());
            row.phases.download_s = Some(split.download.as_secs_f64());
            row
        });
        sheet.add(
            &format!("n={len},iterations={iterations}"),
            variant,
            work,
            result,
        );
    }
    Ok(())
}
