//! Measures the most that a device can move and compute.

use std::time::Duration;

use crosskern_core::{DType, Element, Error, Result};
use crosskern_ops::{Label, PeakProbe};
use crosskern_records::Ceilings;

use crate::measure::beyond_cache;
use crate::{Bench, Cache, Call, Failure, Method, Pass, Problem, Verifier};

/// A GPU needs this much to move before its start and its tail stop counting.
const STREAM_ON_GPU: u64 = 512 << 20;
/// The peak probe grows until a run takes this long.
const PEAK_RUN: Duration = Duration::from_millis(4);
const FIRST_ITERATIONS: u32 = 16;
const SAMPLING_TIME: Duration = Duration::from_millis(120);

impl Bench<'_> {
    /// Measures the device's memory bandwidth and peak rates, each from its fastest sample.
    ///
    /// The bandwidth is the best of a copy, a sum and an update in place. A probe that fails, or gives
    /// a wrong result, leaves a reason in place of its rate.
    pub fn ceilings(&mut self) -> Ceilings {
        let mut streams = [(&[0][..], 0.0), (&[], 0.0), (&[0], 1.0)].into_iter();
        let bandwidth = streams.try_fold(0.0, |best, (output, beta)| {
            Ok(self.stream(output, beta)?.max(best))
        });
        let mut peaks = vec![(DType::F32, self.peak::<f32>())];
        if self.device.info().supports(DType::F64) {
            peaks.push((DType::F64, self.peak::<f64>()));
        }
        let mut reasons = Vec::new();
        let mut keep = |name: &str, operation, rate: Result<f64, Failure>| {
            let error = match rate {
                Ok(rate) => return rate.is_finite().then_some(rate),
                Err(Failure::Error(error)) => error,
                Err(Failure::Wrong(what)) => Error::Invalid {
                    operation,
                    problem: format!("wrong result on {}: {what}", self.device.info()),
                },
            };
            reasons.push(format!("{name} ({error})"));
            None
        };
        let bytes_per_s = keep("bandwidth", "bandwidth probe", bandwidth);
        let peak = |(dtype, rate): (DType, _)| {
            Some((dtype.to_string(), keep(dtype.name(), "peak probe", rate)?))
        };
        Ceilings {
            bytes_per_s,
            flops_per_s: peaks.into_iter().filter_map(peak).collect(),
            reason: (!reasons.is_empty()).then(|| reasons.join(", ")),
        }
    }

    /// The bandwidth from one probe in place of three: a sum on a GPU, where reading is fastest,
    /// and elsewhere an update in place.
    pub fn bandwidth(&mut self) -> Result<f64, Failure> {
        match self.device.info().kind.is_gpu() {
            true => self.stream(&[], 0.0),
            false => self.stream(&[0], 1.0),
        }
    }

    /// The peak rate of `f64`, or for any other type that of `f32`.
    pub fn peak_rate(&mut self, dtype: DType) -> Result<f64, Failure> {
        let dtype = dtype.real();
        match dtype {
            DType::F64 => self.peak::<f64>(),
            _ => self.peak::<f32>(),
        }
    }

    /// The bytes per second of a copy of a long vector, or with no output label, of its sum.
    /// With a `beta`, the output is read as well.
    fn stream(&mut self, output: &[Label], beta: f64) -> Result<f64, Failure> {
        let (device, dtype) = (self.device, DType::F32);
        let least = STREAM_ON_GPU * u64::from(device.info().kind.is_gpu());
        let len = beyond_cache(device, least) as usize / dtype.size();
        let problem = Problem::dense(dtype, &[len], &[&[0]], output)?.scaled(1.0, beta);
        let mut verifier = Verifier::new(device, &problem, Method::default().seed)?;
        let mut call = Call::of_job(device, verifier.operands().job(self.planner)?)?;
        verifier.check(Pass::Integers, &mut call.enqueue)?;
        let passes = 1 + usize::from(beta != 0.0);
        let bytes = (len + passes * problem.output().layout.len()) * dtype.size();
        Ok(bytes as f64 / self.fastest(&mut call, Cache::Cold)?)
    }

    fn peak<T: Element>(&mut self) -> Result<f64, Failure> {
        let device = self.device;
        let probe = self.long_probe(T::DTYPE)?;
        let mut call = Call::of_job(device, probe.job.clone())?;
        let seconds = self.fastest(&mut call, Cache::Hot)?;
        let results: Vec<T> = probe.output.to_vec(device, self.planner)?;
        let right = probe.expected;
        match results.iter().position(|found| found.to_f64() != right) {
            None => Ok(probe.flops / seconds),
            Some(index) => {
                let found = results[index];
                let what = format!("element {index} is {found:?}, not {right}");
                Err(Failure::Wrong(what))
            }
        }
    }

    /// A peak probe that is long enough to time, or else the longest that there is.
    fn long_probe(&self, dtype: DType) -> Result<PeakProbe> {
        let (device, mut iterations) = (self.device, FIRST_ITERATIONS);
        let mut probe = self.planner.peak_probe(device, dtype, iterations)?;
        // The first run may compile.
        device.run(&probe.job)?;
        let is_short = |probe: &PeakProbe| -> Result<bool> {
            Ok(device.timed(false, &mut || device.run(&probe.job))?.elapsed < PEAK_RUN)
        };
        // A second look, for a stall makes a short run seem long, and its rate is then too low.
        while is_short(&probe)? || is_short(&probe)? {
            iterations = iterations.saturating_mul(4);
            let longer = self.planner.peak_probe(device, dtype, iterations)?;
            if longer.flops <= probe.flops {
                break;
            }
            probe = longer;
        }
        Ok(probe)
    }

    /// The seconds of the fastest sample.
    fn fastest(&mut self, call: &mut Call<'_>, cache: Cache) -> Result<f64> {
        let method = Method {
            cache,
            sampling_time: SAMPLING_TIME,
            min_samples: 3,
            ..Method::default()
        };
        let series = self.sample(call, &method)?;
        let seconds = series.samples.iter().map(Duration::as_secs_f64);
        Ok(seconds.fold(f64::INFINITY, f64::min))
    }
}
