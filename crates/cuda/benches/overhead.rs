//! What the library adds to the CUDA driver's own cost of launches, replays and copies.
//!
//! Run it with `cargo bench -p crosskern-cuda --bench overhead`. The contenders of a table take turns,
//! each is timed on the host's clock up to the end of its wait, and every result is checked.

#[path = "overhead/raw.rs"]
mod raw;

use std::error::Error;
use std::time::{Duration, Instant};

use crosskern::{Device, Grid, Language, Source, Tensor};
use crosskern_cuda::Compiler;
use raw::Raw;

const STEPS: u64 = 1000;
const GROUPS: u32 = 4;
const WORKGROUP: u32 = 256;
const ELEMENTS: usize = (GROUPS * WORKGROUP) as usize;
const LAUNCH_ROUNDS: usize = 101;
const COPY_BYTES: usize = 128 << 20;
const COPY_ROUNDS: usize = 9;
const WARM_UP_ROUNDS: usize = 2;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// A name, and one checked run on data made from a seed that no other run of the table has.
type Contender<'a> = (&'a str, &'a mut dyn FnMut(usize) -> Outcome<Duration>);

fn main() -> Outcome {
    let device = match Device::open("cuda") {
        Ok(device) => device,
        Err(error) => {
            println!("Nothing is measured without a CUDA device: {error}");
            return Ok(());
        }
    };
    println!("{}, {}", device.info(), device.info().driver);
    let raw = Raw::open(device.info().index)?;
    launches(&device, &raw)?;
    copies(&device, &raw)
}

fn launches(device: &Device, raw: &Raw) -> Outcome {
    let source = |overlaps: u8| {
        Source::new(Language::CudaC, include_str!("overhead/step.cu"), "step")
            .define("OVERLAPS", overlaps)
    };
    let per_step =
        |time: Duration| format!("{:.3} µs a step", time.as_secs_f64() * 1e6 / STEPS as f64);
    let start = |seed| {
        (0..ELEMENTS)
            .map(|index| element(seed, index))
            .collect::<Vec<_>>()
    };

    let kernel = device.compile(&source(0))?;
    let (a, b) = (device.zeros::<f32>([ELEMENTS])?, device.zeros([ELEMENTS])?);
    let step = |to: &Tensor<f32>, from: &Tensor<f32>| {
        let grid = Grid::linear(GROUPS, WORKGROUP);
        // SAFETY: each work item touches its own element of both tensors.
        unsafe { device.launch(&kernel, grid, &[to.into(), from.into()]) }
    };
    let two_steps = || step(&b, &a).and_then(|()| step(&a, &b));
    let all_steps = || (0..STEPS / 2).try_for_each(|_| two_steps());
    let (long, short) = (device.record(all_steps)?, device.record(two_steps)?);
    let ours = |seed, enqueue: &dyn Fn() -> crosskern::Result<()>| {
        a.clone().write(&start(seed))?;
        device.sync()?;
        let ((), time) = timed(|| enqueue().and_then(|()| device.sync()))?;
        check(&a.to_vec()?, seed, STEPS as f32).map(|()| time)
    };

    let architecture = device.info().architecture.as_deref().unwrap_or_default();
    let capability = architecture.trim_start_matches("sm_").parse()?;
    let compiler = Compiler::new(capability)?;
    let load = |overlaps| -> Outcome<_> { Ok(raw.load(&compiler.compile(&source(overlaps))?)?) };
    let (plain, pair) = (load(0)?, [raw.array(ELEMENTS)?, raw.array(ELEMENTS)?]);
    let theirs = |seed, enqueue: &dyn Fn() -> Result<(), _>| {
        let mut values = start(seed);
        raw.write(&pair[0], &values)?;
        let ((), time) = timed(|| enqueue().and_then(|()| raw.sync()))?;
        raw.read(&pair[0], &mut values)?;
        check(&values, seed, STEPS as f32).map(|()| time)
    };

    let mut bare = |seed| theirs(seed, &|| raw.launch(&plain, &pair));
    let mut library = |seed| ours(seed, &all_steps);
    let table: &mut [Contender] = &mut [("driver", &mut bare), ("Device::launch", &mut library)];
    compare("1,000 plain launches", LAUNCH_ROUNDS, per_step, table)?;

    let graph = raw.capture(|| raw.launch(&plain, &pair))?;
    let mut bare = |seed| theirs(seed, &|| raw.replay(&graph));
    let mut once = |seed| ours(seed, &|| long.replay(1));
    let mut often = |seed| ours(seed, &|| short.replay(STEPS / 2));
    let mut table: Vec<Contender> = vec![
        ("driver's graph", &mut bare),
        ("1,000 launches, replayed once", &mut once),
        ("2 launches, replayed 500 times", &mut often),
    ];
    let mut programmatic;
    if capability >= 90 {
        let overlapping = load(1)?;
        let graph = raw.capture(|| raw.launch_overlapping(&overlapping, &pair))?;
        programmatic = move |seed| theirs(seed, &|| raw.replay(&graph));
        table.push(("driver's graph, programmatic edges", &mut programmatic));
    }
    compare("Replay of 1,000 steps", LAUNCH_ROUNDS, per_step, &mut table)
}

fn copies(device: &Device, raw: &Raw) -> Outcome {
    const LEN: usize = COPY_BYTES / size_of::<f32>();
    let rate = |time: Duration| format!("{:.2} GB/s", COPY_BYTES as f64 / time.as_secs_f64() / 1e9);
    let (mut tensor, array) = (device.zeros::<f32>([LEN])?, raw.array(LEN)?);
    // A transfer owns the pinned buffer while it runs.
    let (mut our_pinned, their_pinned) = (Some(device.pinned::<f32>(LEN)?), raw.pinned(LEN)?);
    let (mut our_slice, mut their_slice) = (vec![0.0; LEN], vec![0.0; LEN]);
    let lost = "an earlier transfer failed";

    let their_upload = |seed, host: &mut [f32]| {
        fill(host, seed);
        let ((), time) = timed(|| raw.write(&array, host))?;
        host.fill(0.0);
        raw.read(&array, host)?;
        check(host, seed, 0.0).map(|()| time)
    };
    let mut bare = |seed| their_upload(seed, their_pinned);
    let mut library = |seed| {
        let mut host = our_pinned.take().ok_or(lost)?;
        fill(&mut host, seed);
        let (host, time) = timed(|| tensor.write_async(host)?.wait())?;
        our_pinned = Some(host);
        tensor.read(&mut our_slice)?;
        check(&our_slice, seed, 0.0).map(|()| time)
    };
    let table: &mut [Contender] =
        &mut [("driver", &mut bare), ("Tensor::write_async", &mut library)];
    compare("Pinned upload of 128 MiB", COPY_ROUNDS, rate, table)?;

    let mut bare = |seed| {
        fill(&mut their_slice, seed);
        raw.write(&array, &their_slice)?;
        let ((), time) = timed(|| raw.read(&array, their_pinned))?;
        check(their_pinned, seed, 0.0).map(|()| time)
    };
    let mut library = |seed| {
        fill(&mut our_slice, seed);
        tensor.write(&our_slice)?;
        device.sync()?;
        let host = our_pinned.take().ok_or(lost)?;
        let (host, time) = timed(|| tensor.read_async(host)?.wait())?;
        check(our_pinned.insert(host), seed, 0.0).map(|()| time)
    };
    let table: &mut [Contender] =
        &mut [("driver", &mut bare), ("Tensor::read_async", &mut library)];
    compare("Pinned download of 128 MiB", COPY_ROUNDS, rate, table)?;

    let mut bare = |seed| their_upload(seed, &mut their_slice);
    let mut library = |seed| {
        fill(&mut our_slice, seed);
        let ((), time) = timed(|| tensor.write(&our_slice).and_then(|()| device.sync()))?;
        our_slice.fill(0.0);
        tensor.read(&mut our_slice)?;
        check(&our_slice, seed, 0.0).map(|()| time)
    };
    let table: &mut [Contender] = &mut [("driver", &mut bare), ("Tensor::write", &mut library)];
    compare(
        "Upload of 128 MiB from an ordinary slice",
        COPY_ROUNDS,
        rate,
        table,
    )
}

/// Prints each contender's median, and how it compares with the first's.
fn compare(
    title: &str,
    rounds: usize,
    figure: impl Fn(Duration) -> String,
    table: &mut [Contender<'_>],
) -> Outcome {
    let count = table.len();
    let mut samples = vec![Vec::new(); count];
    for round in 0..WARM_UP_ROUNDS + rounds {
        for turn in 0..count {
            // The order rotates, so that no contender always goes first.
            let index = (round + turn) % count;
            let (name, run) = &mut table[index];
            let time =
                run(round * count + turn).map_err(|why| format!("{title}, {name}: {why}"))?;
            samples[index].extend((round >= WARM_UP_ROUNDS).then_some(time));
        }
    }
    samples.iter_mut().for_each(|times| times.sort());
    println!("\n{title}, median of {rounds}");
    for ((name, _), times) in table.iter().zip(&samples) {
        let median = times[rounds / 2];
        let ratio = median.div_duration_f64(samples[0][rounds / 2]);
        let (figure, speed) = (figure(median), ratio.recip());
        println!("  {name:<36}{median:>10.3?}{figure:>18}   time x{ratio:.3}   speed x{speed:.3}");
    }
    Ok(())
}

fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, Duration), E> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

/// A whole number that stays exact through all the steps. The period is odd, so that a piece copied
/// to the wrong place shows.
fn element(seed: usize, index: usize) -> f32 {
    ((seed + index) as u32 % 1_000_003) as f32
}

fn fill(values: &mut [f32], seed: usize) {
    for (index, value) in values.iter_mut().enumerate() {
        *value = element(seed, index);
    }
}

fn check(values: &[f32], seed: usize, added: f32) -> Outcome {
    let wanted = |index| element(seed, index) + added;
    match (0..values.len()).find(|&index| values[index] != wanted(index)) {
        Some(at) => Err(format!("element {at} is {}, not {}", values[at], wanted(at)).into()),
        None => Ok(()),
    }
}
