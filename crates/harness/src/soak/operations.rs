//! The kinds of operation in a soak. Each leaves a result to be checked later.

use std::ops::RangeInclusive;

use crosskern_core::DType::{self, F32, F64};
use crosskern_core::{Error, Executor, HostBuffer, Recording, Result};
use crosskern_ops::{Array, Expression, Function, Planner};

use super::Soak;
use super::operands::{Known, Planned};
use crate::Failure;

type Made = Result<Known, Failure>;
type Kind = (&'static str, usize, fn(&mut Soak<'_>) -> Made);

/// The name, the share in a thousand, and the operation.
pub(super) const KINDS: &[Kind] = &[
    ("saxpy", 130, saxpy),
    ("maximum", 50, maximum),
    ("fill", 60, fill),
    ("transpose", 70, |s| s.run(F32, "ab->ba", [1..=48, 1..=48])),
    ("sum", 70, |s| s.run(F32, "ab->a", [1..=40, 1..=200])),
    ("matmul", 170, |s| small_matmul(s, F32)),
    ("f64 matmul", 30, |s| match s.device.info().has_f64 {
        true => small_matmul(s, F64),
        false => small_matmul(s, F32),
    }),
    ("batched matmul", 40, |s| {
        s.run(F32, "dac,dcb->dab", [1..=12, 1..=12, 1..=12, 2..=9])
    }),
    ("tiled matmul", 8, |s| {
        s.run(F32, "ac,cb->ab", [65..=96, 65..=96, 65..=96])
    }),
    ("split sum", 10, |s| {
        s.run(F32, "ac,cb->ab", [2..=3, 2..=3, 4000..=20_000])
    }),
    ("einsum", 130, einsum),
    ("recording", 40, recording),
    ("replay", 50, replay),
    ("transfers", 70, transfers),
    ("abandoned work", 30, abandoned),
    ("timing", 15, timing),
    ("trace", 5, trace),
    ("lack of memory", 20, lack_of_memory),
    ("emptied pool", 1, emptied_pool),
    ("large copy", 1, large_copy),
];

impl Soak<'_> {
    fn draw<const N: usize>(
        &mut self,
        dtype: DType,
        spec: &str,
        sizes: [RangeInclusive<usize>; N],
    ) -> Result<Planned> {
        let sizes = sizes.map(|range| self.dice.within(range));
        self.plan(dtype, spec, &sizes)
    }

    fn run<const N: usize>(
        &mut self,
        dtype: DType,
        spec: &str,
        sizes: [RangeInclusive<usize>; N],
    ) -> Made {
        let Planned { job, result } = self.draw(dtype, spec, sizes)?;
        self.device.run(&job)?;
        Ok(result)
    }

    fn draw_matmul(&mut self, dtype: DType) -> Result<Planned> {
        self.draw(dtype, "ac,cb->ab", [1..=32, 1..=32, 1..=32])
    }

    fn vector(&mut self) -> Result<Known> {
        let len = self.dice.within(1..=5000);
        self.dense(F32, &[len])
    }
}

fn small_matmul(s: &mut Soak<'_>, dtype: DType) -> Made {
    let Planned { job, result } = s.draw_matmul(dtype)?;
    s.device.run(&job)?;
    Ok(result)
}

fn saxpy(s: &mut Soak<'_>) -> Made {
    let x = s.vector()?;
    let (mut y, alpha) = (s.dense(F32, x.array.shape())?, s.dice.value());
    (s.device).run(&s.planner.saxpy(f64::from(alpha), &x.array, &y.array)?)?;
    let pairs = y.values.iter_mut().zip(x.values);
    pairs.for_each(|(y, x)| *y += alpha * x);
    Ok(y)
}

fn maximum(s: &mut Soak<'_>) -> Made {
    let x = s.vector()?;
    let (floor, mut y) = (s.dense(F32, &[])?, s.dense(F32, x.array.shape())?);
    let inputs = [&x.array, &floor.array];
    let larger = Expression::apply(
        Function::Maximum,
        inputs.map(|it| Expression::input(it.clone())),
    )?;
    (s.device).run(&s.planner.evaluate("maximum", &larger, &y.array)?)?;
    y.values = x.values.iter().map(|x| x.max(floor.values[0])).collect();
    Ok(y)
}

/// Fills a part, and leaves the rest alone.
fn fill(s: &mut Soak<'_>) -> Made {
    let mut y = s.vector()?;
    let start = s.dice.within(0..=y.values.len());
    let part = y.array.view(y.array.layout().slice(0, start.., 1)?)?;
    s.device.run(&s.planner.fill(7.0, &part)?)?;
    y.values[start..].fill(7.0);
    Ok(y)
}

fn einsum(s: &mut Soak<'_>) -> Made {
    const SPECS: [&str; 4] = [
        "ab,bc,cd->ad",
        "ab,bc,cd,da->",
        "abc,cd,b->da",
        "ab,ac,ad->bcd",
    ];
    let spec = SPECS[s.dice.within(0..=SPECS.len() - 1)];
    s.run(F32, spec, [2..=9, 2..=9, 2..=9, 2..=9])
}

/// The recording goes while its replay may still be running.
fn recording(s: &mut Soak<'_>) -> Made {
    let (device, Planned { job, result }) = (s.device, s.draw_matmul(F32)?);
    let recording = device.record(&mut || device.run(&job))?;
    drop(job);
    device.replay(&recording, 1)?;
    Ok(result)
}

/// A recording and an array that last as long as the soak.
pub(super) struct Counter {
    step: Recording,
    counts: Array,
    replays: usize,
}

impl Counter {
    const LEN: usize = 1001;

    pub fn new(device: &dyn Executor, planner: &Planner) -> Result<Self> {
        let full = |value: f32| Array::upload(device, &[value; Self::LEN], &[Self::LEN]);
        let counts = full(0.0)?;
        let job = planner.saxpy(1.0, &full(1.0)?, &counts)?;
        Ok(Self {
            step: device.record(&mut || device.run(&job))?,
            counts,
            replays: 0,
        })
    }
}

fn replay(s: &mut Soak<'_>) -> Made {
    let times = s.dice.within(0..=6);
    s.device.replay(&s.counter.step, times as u64)?;
    s.counter.replays += times;
    let mut copy = s.dense(F32, &[Counter::LEN])?;
    (s.device).run(&s.planner.copy(&s.counter.counts, &copy.array)?)?;
    copy.values.fill(s.counter.replays as f32);
    Ok(copy)
}

/// An upload, a kernel and a download, with no wait between them.
fn transfers(s: &mut Soak<'_>) -> Made {
    let (device, planner, x) = (s.device, s.planner, s.vector()?);
    let mut y = s.dense(F32, x.array.shape())?;
    let [up, down] = [(); 2].map(|()| HostBuffer::<f32>::new(device, x.values.len()));
    let mut up = up?;
    up.fill_with(|| s.dice.value());
    let pairs = y.values.iter_mut().zip(up.iter());
    pairs.for_each(|(y, x)| *y += 2.0 * x);
    let upload = x.array.write_async(device, planner, up)?;
    device.run(&planner.saxpy(2.0, &x.array, &y.array)?)?;
    y.compare(&y.array.read_async(device, planner, down?)?.wait()?)?;
    upload.wait()?;
    Ok(y)
}

/// Nobody waits for a product or for its download, and the next operation may get their buffers.
fn abandoned(s: &mut Soak<'_>) -> Made {
    let product = small_matmul(s, F32)?;
    let host = HostBuffer::<f32>::new(s.device, product.values.len())?;
    drop(product.array.read_async(s.device, s.planner, host)?);
    drop(product);
    small_matmul(s, F32)
}

fn timing(s: &mut Soak<'_>) -> Made {
    let (device, Planned { job, result }) = (s.device, s.draw_matmul(F32)?);
    device.prepare(job.plan())?;
    device.timed(s.dice.one_in(2), &mut || device.run(&job))?;
    Ok(result)
}

fn trace(s: &mut Soak<'_>) -> Made {
    s.device.start_trace();
    let made = einsum(s);
    let summary = s.device.finish_trace()?.summary();
    let made = made?;
    match summary.uploaded_bytes {
        0 => Err(Failure::Wrong("the trace shows no upload".into())),
        _ => Ok(made),
    }
}

/// An allocation over the budget is refused, and the next operation works.
fn lack_of_memory(s: &mut Soak<'_>) -> Made {
    let usage = s.device.memory();
    let budget = usage.in_use + (16 << 20);
    s.device.set_memory_budget(budget);
    // SAFETY: it is never read.
    let refusal = unsafe { s.device.alloc(budget + 1) };
    s.device.set_memory_budget(usage.budget);
    match refusal {
        Err(Error::OutOfMemory { .. }) => saxpy(s),
        other => Err(Failure::Wrong(format!("over the budget came {other:?}"))),
    }
}

fn emptied_pool(s: &mut Soak<'_>) -> Made {
    s.device.release_pooled();
    saxpy(s)
}

/// Large enough to go through pinned memory on several threads.
fn large_copy(s: &mut Soak<'_>) -> Made {
    let whole = s.dense(F32, &[(2 << 20) + 1])?;
    s.check(&whole)?;
    saxpy(s)
}
