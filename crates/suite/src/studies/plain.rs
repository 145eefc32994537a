//! `matmul-ladder` and `einsum-codegen`: kernels written to be read, as variants for the harness.

use std::time::Duration;

use crosskern_core::{DType, Error, Executor, Result};
use crosskern_harness::{Call, Operands, Variant, Workload};
use crosskern_kernels::studies::{Loops, Rung};
use crosskern_ops::Array;
use crosskern_report::Topic;

use super::{largest, launch, warm_time};

pub const LADDER_SIDE: usize = 4000;
pub const EINSUM_SIDE: usize = 300;
/// One run of all plain kernels may take one part in this many of the study's time.
const RUNS: u32 = 5;

/// A matrix product by one kernel with no tuning.
#[derive(Clone, Copy)]
pub enum Plain {
    Rung(Rung),
    Loops(Loops),
}

impl Plain {
    /// The slowest of these take seconds a run, and differ by far more than their noise.
    pub const FEWEST_SAMPLES: usize = 3;

    pub fn all() -> impl Iterator<Item = Self> {
        Topic::ALL.into_iter().flat_map(Self::of)
    }

    /// A study's kernels, the plainest first.
    pub fn of(topic: Topic) -> Vec<Self> {
        match topic {
            Topic::MatmulLadder => Rung::ALL.map(Self::Rung).into(),
            Topic::EinsumCodegen => Loops::ALL.map(Self::Loops).into(),
            _ => Vec::new(),
        }
    }

    fn dtype(self) -> DType {
        match self {
            Self::Rung(_) => DType::F32,
            Self::Loops(_) => DType::F64,
        }
    }

    fn call<'a>(self, device: &'a dyn Executor, [a, b, c]: [&Array; 3]) -> Result<Call<'a>> {
        let info = device.info();
        let unsupported = |what| Error::Unsupported {
            device: info.id(),
            what,
        };
        let sizes = match (a.shape(), b.shape()) {
            (&[m, k], &[rows, n])
                if rows == k && c.shape() == [m, n] && c.dtype() == self.dtype() =>
            {
                [m, n, k]
            }
            _ => return Err(unsupported(format!("this workload with {}", self.name()))),
        };
        let (source, grid) = match self {
            Self::Rung(rung) => rung.launch(info.language, sizes),
            Self::Loops(loops) => {
                let most = info.limits.loop_iterations;
                if let Some(most) = most.filter(|&most| loops.iterations(sizes) > most.into()) {
                    return Err(unsupported(format!(
                        "a work item with more than {most} loop iterations, which the driver silently ends,"
                    )));
                }
                loops.launch(info.language, sizes)
            }
        };
        let kernel = (device.compile(&source)?, grid);
        let (arrays, sizes) = ([a, b, c].map(Array::clone), sizes.map(|size| size as u32));
        // SAFETY: the kernel and its grid are made for dense arrays of these shapes and this type.
        let enqueue = move || unsafe { launch(device, &kernel, &arrays.each_ref(), &sizes) };
        let mut call = Call::new(self.name(), enqueue);
        (call.workspace_bytes, call.own_threads) = (Some(0), false);
        Ok(call)
    }
}

impl Variant for Plain {
    fn name(&self) -> String {
        match *self {
            Self::Rung(rung) => rung.name().into(),
            Self::Loops(loops) => loops.name().into(),
        }
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        _: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let Operands { inputs, output, .. } = operands;
        self.call(device, [&inputs[0], &inputs[inputs.len() - 1], output])
    }
}

/// The workload of one of the two studies.
pub fn product(topic: Topic, side: usize) -> Result<Workload> {
    match topic {
        Topic::MatmulLadder => Workload::matmul(DType::F32, side, side, side),
        _ => format!("einsum/f64/ik,kj->ij/i={side},j={side},k={side}").parse(),
    }
}

/// The full side, halved until the plain kernels fit `time`.
pub fn sizes(device: &dyn Executor, topic: Topic, time: Duration) -> Result<Vec<usize>> {
    let (full, halvings) = match topic {
        Topic::MatmulLadder => (LADDER_SIDE, 5),
        _ => (EINSUM_SIDE, 2),
    };
    let kernels = Plain::of(topic);
    let dtype = kernels[0].dtype();
    if !device.info().supports(dtype) {
        return Ok(vec![full]);
    }
    let sides: Vec<_> = (0..=halvings).rev().map(|times| full >> times).collect();
    // Each kernel is one launch, which a watchdog must not end.
    let watchdog = device.info().limits.watchdog.unwrap_or(Duration::MAX);
    let side = largest(&sides, 8, (time / RUNS).min(watchdog / 2), |side| {
        let (len, shape) = (side * side, [side, side]);
        let matrix = || match dtype {
            DType::F64 => Array::upload(device, &vec![1.0_f64; len], &shape),
            _ => Array::upload(device, &vec![1.0_f32; len], &shape),
        };
        let arrays = [matrix()?, matrix()?, matrix()?];
        // A kernel that cannot run here says so in its own row.
        let calls = kernels
            .iter()
            .filter_map(|it| it.call(device, arrays.each_ref()).ok());
        let run = |mut call: Call<'_>| warm_time(|| (call.enqueue)().and_then(|()| device.sync()));
        Ok(calls.map(run).filter_map(Result::ok).sum())
    })?;
    Ok(vec![side])
}
