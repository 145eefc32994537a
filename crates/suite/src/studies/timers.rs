//! `sync-timing`: one kernel, timed in three ways.

use std::time::Duration;

use crosskern_core::{DeviceKind, Executor, Grid, Kernel, Language, Result};
use crosskern_harness::clocks_agree;
use crosskern_kernels::studies::square;
use crosskern_ops::{Array, Planner};
use crosskern_report::{self as report, Bound, Measurement, Study, Work};

use super::sheet::{Sheet, Stop, verify};
use super::{clocked, largest, launch, warm_time};

const SMALL_SIDE: usize = 256;
pub const LARGE_SIDE: usize = 8192;
const FEWEST_SAMPLES: usize = 10;
const MOST_SAMPLES: usize = 300;
/// Each row samples for one part in this many of the study's time.
const SHARE: u32 = 40;

fn a_at(at: usize) -> f32 {
    (at % 4093 + 1) as f32
}

struct Square<'d> {
    device: &'d dyn Executor,
    kernel: (Kernel, Grid),
    a: Array,
    b: Array,
}

impl<'d> Square<'d> {
    fn new(device: &'d dyn Executor, side: usize) -> Result<Self> {
        let len = side * side;
        let (source, grid) = square(device.info().language, len);
        let a: Vec<_> = (0..len).map(a_at).collect();
        Ok(Self {
            device,
            kernel: (device.compile(&source)?, grid),
            a: Array::upload(device, &a, &[len])?,
            b: Array::upload(device, &a, &[len])?,
        })
    }

    fn launch(&self) -> Result<()> {
        let len = self.a.layout().len() as u32;
        // SAFETY: the kernel and its grid are made for two dense arrays of this length.
        unsafe { launch(self.device, &self.kernel, &[&self.a, &self.b], &[len]) }
    }

    fn finish(&self) -> Result<()> {
        self.launch().and_then(|()| self.device.sync())
    }

    /// One run on an idle device, or nothing if the device's clock gave no credible time.
    fn sample(&self, variant: &str) -> Result<Option<Duration>> {
        match variant {
            Study::LAUNCH_COST => {
                let ((), time) = clocked(|| self.launch())?;
                self.device.sync().map(|()| Some(time))
            }
            Study::AFTER_SYNC => Ok(Some(clocked(|| self.finish())?.1)),
            _ => {
                let timing = self.device.timed(true, &mut || self.launch())?;
                Ok(clocks_agree(&timing, true).then_some(timing.elapsed))
            }
        }
    }

    fn measure(
        &self,
        variant: &str,
        planner: &Planner,
        sheet: &Sheet<'_>,
    ) -> Result<Measurement, Stop> {
        let (device, info) = (self.device, self.device.info());
        if variant == Study::LAUNCH_COST
            && (info.kind, info.language) == (DeviceKind::Cpu, Language::Rust)
        {
            return Err(Stop::Skipped(
                "on the CPU a launch returns only when its kernel is done",
            ));
        }
        self.sample(variant)?;
        device.run(&planner.fill(f64::NAN, &self.b)?)?;
        device.sync()?;
        let mut samples = Vec::new();
        sheet.repeat(FEWEST_SAMPLES..=MOST_SAMPLES, SHARE, || {
            self.sample(variant).map(|sample| samples.extend(sample))
        })?;
        verify(&self.b.to_vec(device, planner)?, |at| a_at(at) * a_at(at))?;
        if samples.is_empty() {
            return Err(Stop::Skipped(
                "this device has no clock of its own that agrees with the host's",
            ));
        }
        let mut row = sheet.measurement(samples);
        row.configuration = match variant {
            Study::LAUNCH_COST => "the call alone, which is no speed",
            Study::AFTER_SYNC => "the call, the kernel and the wait",
            _ => {
                row.clock = report::Clock::Device;
                "the kernel alone"
            }
        }
        .into();
        Ok(row)
    }
}

/// The small side, and the largest that fits the device and `time`.
pub fn sizes(device: &dyn Executor, time: Duration) -> Result<Vec<usize>> {
    let limits = &device.info().limits;
    let most = limits
        .binding_bytes
        .min(limits.buffer_bytes)
        .min(limits.memory_bytes / 8);
    let fits = |side: &usize| (side * side * size_of::<f32>()) as u64 <= most;
    let mut sides = vec![LARGE_SIDE >> 4];
    sides.extend((0..4).rev().map(|times| LARGE_SIDE >> times).filter(fits));
    let large = largest(&sides, 4, time / SHARE / FEWEST_SAMPLES as u32, |side| {
        let square = Square::new(device, side)?;
        warm_time(|| square.finish())
    })?;
    Ok(vec![SMALL_SIDE, large])
}

pub fn run(
    device: &dyn Executor,
    planner: &Planner,
    sides: &[usize],
    sheet: &mut Sheet<'_>,
) -> Result<()> {
    for &side in sides {
        let square = Square::new(device, side)?;
        for variant in [Study::LAUNCH_COST, Study::AFTER_SYNC, Study::DEVICE_CLOCK] {
            sheet.announce(variant);
            // A launch call does none of the work, so its row has no rate.
            let len = if variant == Study::LAUNCH_COST {
                0
            } else {
                side * side
            };
            let work = Work {
                flops: len as f64,
                bytes: (2 * len * size_of::<f32>()) as f64,
                bound: Bound::Memory,
                items: 0.0,
            };
            let result = square.measure(variant, planner, sheet);
            sheet.add(&format!("{side}x{side}"), variant, work, result);
        }
    }
    Ok(())
}
