//! Races a backend's replay against its driver's own loops. A backend's `benches/overhead.rs` includes it.
//!
//! A step is the kernel `advance(y, x)`, which sets `y[i] = x[i] + 1` for one workgroup of `u32`. Steps
//! go back and forth between two buffers, so the first one counts them.

use std::time::{Duration, Instant};

use crosskern_core::{Arg, Backend, DeviceInfo, Executor, Grid, Launch, Runtime, Source, Window};

pub const STEPS: u32 = 1000;
pub const WIDTH: usize = 64;
pub const BYTES: usize = WIDTH * size_of::<u32>();

const ROUNDS: usize = 41;
/// A race ends early after this long, once it has a few rounds.
const BUDGET: Duration = Duration::from_secs(3);

/// A named way to do the work once, which checks its result and returns its time.
pub type Entrant<'a> = (String, Box<dyn Fn() -> Duration + 'a>);

/// The first real GPU, or else the first device. Without one, it says why.
pub fn best_device<B: Backend>() -> Option<DeviceInfo> {
    let devices = B::discover().inspect_err(|error| println!("nothing to measure: {error}"));
    let best = devices
        .ok()?
        .into_iter()
        .min_by_key(|info| !info.kind.is_gpu());
    best.inspect(|info| println!("{info}"))
}

/// Runs the entrants in turn, each round from another start, and returns their median seconds.
pub fn race(entrants: &[Entrant<'_>]) -> Vec<f64> {
    for (_, warm_up) in entrants {
        warm_up();
    }
    let (mut times, started) = (vec![Vec::new(); entrants.len()], Instant::now());
    for round in (0..ROUNDS).take_while(|&round| round < 3 || started.elapsed() < BUDGET) {
        for index in (0..entrants.len()).map(|turn| (round + turn) % entrants.len()) {
            times[index].push(entrants[index].1());
        }
    }
    println!("medians of {} rounds:", times[0].len());
    let median = |mut times: Vec<Duration>| {
        times.sort_unstable();
        times[times.len() / 2].as_secs_f64()
    };
    times.into_iter().map(median).collect()
}

/// `run` makes all steps and waits for them; `read` returns the first buffer.
pub fn stepper<'a>(
    name: &str,
    run: impl Fn() + 'a,
    read: impl Fn() -> [u32; WIDTH] + 'a,
) -> Entrant<'a> {
    let label = name.to_owned();
    let timed = move || {
        let (expected, started) = (read().map(|count| count + STEPS), Instant::now());
        run();
        let elapsed = started.elapsed();
        assert_eq!(read(), expected, "{label}");
        elapsed
    };
    (name.into(), Box::new(timed))
}

/// Races the library's ways to make the steps against `raw`, and prints the outcome.
pub fn compare<B: Backend>(info: &DeviceInfo, code: &str, raw: Vec<Entrant<'_>>) {
    let device = Runtime::<B>::open(info.clone()).unwrap();
    let kernel = device
        .compile(&Source::new(info.language, code, "advance"))
        .unwrap();
    let buffers = [(); 2].map(|()| {
        // SAFETY: the upload writes all of it.
        let buffer = unsafe { device.alloc(BYTES as u64) }.unwrap();
        device.upload(&buffer, 0, &[0; BYTES]).unwrap();
        buffer
    });
    let step = |index: u32| {
        let window =
            |turn: u32| Arg::Buffer(&buffers[turn as usize % 2], Window::first(BYTES as u64));
        let args = [window(index + 1), window(index)];
        // SAFETY: the kernel stays inside its two buffers, one element to a work item.
        unsafe { device.launch(&[Launch::new(&kernel, Grid::linear(1, WIDTH as u32), args)]) }
    };
    let read = || {
        let mut counts = [0; WIDTH];
        device
            .download(&buffers[0], 0, bytemuck::cast_slice_mut(&mut counts))
            .unwrap();
        counts
    };
    let device = &device;
    let replay = |length: u32| {
        let recording = device
            .record(&mut || (0..length).try_for_each(step))
            .unwrap();
        let times = STEPS / length;
        let run = move || {
            device
                .replay(&recording, times.into())
                .and_then(|()| device.sync())
                .unwrap()
        };
        stepper(&format!("replay of {length} launches x {times}"), run, read)
    };
    let synced = || {
        (0..STEPS)
            .try_for_each(|index| step(index).and_then(|()| device.sync()))
            .unwrap()
    };
    let queued = || {
        (0..STEPS)
            .try_for_each(step)
            .and_then(|()| device.sync())
            .unwrap()
    };
    let mut entrants = vec![
        stepper("sync after each launch", synced, read),
        stepper("enqueue all launches", queued, read),
        replay(STEPS),
        replay(2),
    ];
    let ours = entrants.len();
    entrants.extend(raw);
    let medians = race(&entrants);
    let best_raw = medians[ours..]
        .iter()
        .copied()
        .fold(f64::INFINITY, f64::min);
    println!(
        "{:<40}{:>10}{:>16}{:>18}",
        format!("{STEPS} steps"),
        "us/step",
        "over best raw",
        "speed-up on sync"
    );
    for ((name, _), time) in entrants.iter().zip(&medians) {
        let (each, over, gain) = (
            time * 1e6 / f64::from(STEPS),
            time / best_raw,
            medians[0] / time,
        );
        println!("{name:<40}{each:>10.2}{over:>16.3}{gain:>18.2}");
    }
}
