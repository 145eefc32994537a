//! Measures the most that a device can move and compute.

use std::time::Duration;

use crosskern_core::{DType, Element, Error, Result, with_type};
use crosskern_kernels::gpu::moduli_counts;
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

/// A mode with its rate.
type Peak = (&'static str, Result<f64, Failure>);
/// Makes a probe of so many iterations, if the device has its instructions.
type ProbeOf<'a> = &'a dyn Fn(u32) -> Result<Option<PeakProbe>>;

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
        let (peaks, widened) = self.peaks();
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
        let peak = |(mode, rate): (&str, _)| Some((mode.into(), keep(mode, "peak probe", rate)?));
        Ceilings {
            bytes_per_s,
            flops_per_s: peaks.into_iter().filter_map(peak).collect(),
            widened,
            reason: (!reasons.is_empty()).then(|| reasons.join(", ")),
        }
    }

    /// The peak rate of each mode, and the modes that have none of their own.
    fn peaks(&mut self) -> (Vec<Peak>, Vec<String>) {
        let (mut peaks, mut widened) = (vec![("f32", self.peak_rate(DType::F32))], Vec::new());
        if self.device.info().supports(DType::F64) {
            let (plain, matrix) = (self.peak_rate(DType::F64), self.matrix_rate(DType::F64));
            peaks.push((
                "f64",
                plain.and_then(|plain| Ok(matrix?.unwrap_or(0.0).max(plain))),
            ));
        }
        for (mode, dtype) in [
            ("f16", DType::F16),
            ("bf16", DType::BF16),
            ("tf32", DType::F32),
        ] {
            let rate = self.matrix_rate(dtype);
            if let (&Ok(Some(rate)), true) = (&rate, dtype == self.planner.split_parts()) {
                peaks.push(("f32-split", Ok(rate / 3.0)));
            }
            match rate.transpose() {
                Some(rate) => peaks.push((mode, rate)),
                None => widened.extend((dtype != DType::F32).then(|| mode.into())),
            }
        }
        // At best the fewest moduli serve. Each takes one product for a real term, and two for the four of a complex one.
        match self.matrix_rate(DType::I8) {
            Ok(Some(rate)) => {
                let fewest = |is_complex| *moduli_counts(is_complex).start() as f64;
                peaks.push(("f64-split", Ok(rate / fewest(false))));
                peaks.push(("c64-split", Ok(2.0 * rate / fewest(true))));
            }
            Ok(None) => {}
            Err(failure) => peaks.push(("f64-split", Err(failure))),
        }
        (peaks, widened)
    }

    /// The bandwidth from one probe in place of three: a sum on a GPU, where reading is fastest,
    /// and elsewhere an update in place.
    pub fn bandwidth(&mut self) -> Result<f64, Failure> {
        match self.device.info().kind.is_gpu() {
            true => self.stream(&[], 0.0),
            false => self.stream(&[0], 1.0),
        }
    }

    /// The peak rate of `f64`, or for any other type that of `f32`, without matrix instructions.
    pub fn peak_rate(&mut self, dtype: DType) -> Result<f64, Failure> {
        let (device, planner) = (self.device, self.planner);
        let dtype = if dtype.real() == DType::F64 {
            DType::F64
        } else {
            DType::F32
        };
        let rate = self.peak(&|iterations| planner.peak_probe(device, dtype, iterations).map(Some));
        Ok(rate?.expect("there is always a probe"))
    }

    /// That of the matrix instructions for `dtype`, if the device has any.
    fn matrix_rate(&mut self, dtype: DType) -> Result<Option<f64>, Failure> {
        let (device, planner) = (self.device, self.planner);
        self.peak(&|iterations| planner.matrix_probe(device, dtype, iterations))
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

    fn peak(&mut self, probe_of: ProbeOf<'_>) -> Result<Option<f64>, Failure> {
        let (device, Some(probe)) = (self.device, self.long_probe(probe_of)?) else {
            return Ok(None);
        };
        let mut call = Call::of_job(device, probe.job.clone())?;
        let seconds = self.fastest(&mut call, Cache::Hot)?;
        let results = with_type!(probe.output.dtype(), T: FloatElement => {
            Vec::from_iter(probe.output.to_vec::<T>(device, self.planner)?.into_iter().map(Element::to_f64))
        });
        let right = probe.expected;
        match results.iter().position(|&found| found != right) {
            None => Ok(Some(probe.flops / seconds)),
            Some(index) => {
                let found = results[index];
                let what = format!("element {index} is {found:?}, not {right}");
                Err(Failure::Wrong(what))
            }
        }
    }

    /// A peak probe that is long enough to time, or else the longest that there is.
    fn long_probe(&self, probe_of: ProbeOf<'_>) -> Result<Option<PeakProbe>> {
        let (device, mut iterations) = (self.device, FIRST_ITERATIONS);
        let Some(mut probe) = probe_of(iterations)? else {
            return Ok(None);
        };
        // The first run may compile.
        device.run(&probe.job)?;
        let is_short = |probe: &PeakProbe| -> Result<bool> {
            Ok(device.timed(false, &mut || device.run(&probe.job))?.elapsed < PEAK_RUN)
        };
        // A second look, for a stall makes a short run seem long, and its rate is then too low.
        while is_short(&probe)? || is_short(&probe)? {
            iterations = iterations.saturating_mul(4);
            match probe_of(iterations)? {
                Some(longer) if longer.flops > probe.flops => probe = longer,
                _ => break,
            }
        }
        Ok(Some(probe))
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
