//! Times Python's callables on a device's clock.

use std::fmt::Write;
use std::time::Duration;

use crosskern::{BenchOptions, Device, Error};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::Object;
use crate::interchange::owners;
use crate::opened::Opened;

/// Calls one of the user's functions.
type Callback<'a> = &'a (dyn Fn(&Py<PyAny>) -> crosskern::Result<()> + Sync);

/// The longest bar of a histogram in a terminal, and its most bins.
const BAR: usize = 40;
const BINS: usize = 10;

/// The time of one call. All figures are in seconds.
#[pyclass(module = "crosskern", frozen, get_all)]
pub struct Timing {
    /// From the start of its work on the device to the end.
    elapsed: f64,
    /// `device`, or `host` where the device has no clock.
    clock: String,
    /// On the host, until the device was done.
    wall: f64,
    /// On the host, until the call returned.
    enqueue: f64,
}

#[pymethods]
impl Timing {
    fn __repr__(&self) -> String {
        let [elapsed, wall, enqueue] =
            [self.elapsed, self.wall, self.enqueue].map(Duration::from_secs_f64);
        format!(
            "{elapsed:.2?} on the {} clock ({enqueue:.2?} to enqueue, {wall:.2?} until done)",
            self.clock
        )
    }
}

/// The samples that `Device.bench` took, in seconds. It shows as a histogram, in a terminal and in a notebook.
#[pyclass(module = "crosskern", frozen)]
pub struct Benchmark(pub crosskern::Benchmark);

impl Benchmark {
    /// The start of each bin, and its samples. Bins grow in proportion, so that a slow outlier does not take the scale.
    fn bins(&self) -> Vec<(Duration, usize)> {
        let logarithms = Vec::from_iter(
            self.0
                .samples
                .iter()
                .map(|it| it.as_secs_f64().max(1e-9).ln()),
        );
        let (low, high) = logarithms
            .iter()
            .fold((f64::MAX, f64::MIN), |(low, high), &it| {
                (it.min(low), it.max(high))
            });
        let count = if high > low {
            BINS.min(logarithms.len())
        } else {
            1
        };
        let width = (high - low) / count as f64;
        let mut bins = Vec::from_iter(
            (0..count).map(|nth| (Duration::from_secs_f64((low + width * nth as f64).exp()), 0)),
        );
        logarithms
            .iter()
            .for_each(|it| bins[(((it - low) / width) as usize).min(count - 1)].1 += 1);
        bins
    }

    /// Each bin, with its bar's length out of `longest`.
    fn bars(&self, longest: usize) -> impl Iterator<Item = (Duration, usize, usize)> {
        let bins = self.bins();
        let most = bins.iter().map(|it| it.1).fold(1, usize::max);
        bins.into_iter()
            .map(move |(start, count)| (start, count, (count * longest).div_ceil(most)))
    }
}

#[pymethods]
impl Benchmark {
    /// The time of each run, in the order taken.
    #[getter]
    fn samples(&self) -> Vec<f64> {
        self.0.samples.iter().map(Duration::as_secs_f64).collect()
    }

    /// The figure to report.
    #[getter]
    fn median(&self) -> f64 {
        self.0.median.as_secs_f64()
    }

    /// The fastest sample.
    #[getter]
    fn min(&self) -> f64 {
        self.0.min.as_secs_f64()
    }

    /// The mean of the samples.
    #[getter]
    fn mean(&self) -> f64 {
        self.0.mean.as_secs_f64()
    }

    /// Their spread as a share of the median, in a form that outliers do not move.
    #[getter]
    fn noise(&self) -> f64 {
        self.0.noise
    }

    /// `device`, or `host` where the device has no clock.
    #[getter]
    fn clock(&self) -> String {
        self.0.clock.to_string()
    }

    fn __repr__(&self) -> String {
        self.bars(BAR)
            .fold(self.0.to_string(), |text, (start, count, bar)| {
                format!("{text}\n{start:>10.2?} |{} {count}", "#".repeat(bar))
            })
    }

    fn _repr_html_(&self) -> String {
        let mut html = format!("<p>{}</p><table>", self.0);
        for (start, count, bar) in self.bars(300) {
            let bar = format!(
                r#"<svg width="300" height="12" role="img" aria-label="{count}"><rect width="{bar}" height="12" fill="currentColor"/></svg>"#
            );
            let _ = write!(
                html,
                "<tr><td>{start:.2?}</td><td>{bar}</td><td>{count}</td></tr>"
            );
        }
        html + "</table>"
    }
}

pub fn options(
    hot: bool,
    max_time: Option<f64>,
    samples: Option<&Object<'_>>,
) -> PyResult<BenchOptions> {
    let time = crate::waiting::duration("max_time", max_time)?;
    let options = time
        .into_iter()
        .fold(BenchOptions::new().hot(hot), BenchOptions::max_time);
    let counts = samples
        .map(|it| {
            it.extract()
                .map(|count| [count; 2])
                .or_else(|_| it.extract::<[usize; 2]>())
        })
        .transpose()?;
    Ok(counts.into_iter().fold(options, |options, [fewest, most]| {
        options.samples(fewest, most)
    }))
}

/// Runs `measure` without the GIL, which each callback takes again. An exception of one ends it, and is raised.
fn with_callbacks<T: Send>(
    py: Python<'_>,
    device: &'static Opened,
    measure: impl FnOnce(&Device, Callback<'_>) -> crosskern::Result<T> + Send,
) -> PyResult<T> {
    let raised = Mutex::new(None);
    let call = |function: &Py<PyAny>| {
        let outcome = Python::attach(|py| {
            py.check_signals()
                .and_then(|()| function.bind(py).call0())
                .map(|_| owners::release(py))
        });
        outcome.map_err(|error| {
            raised.lock().get_or_insert(error);
            Error::Stopped {
                operation: "timing",
            }
        })
    };
    device.catch_up(py)?;
    let outcome = device.run(py, |device| measure(device, &call));
    raised.into_inner().map_or(outcome, Err)
}

pub fn time(device: &'static Opened, work: &Object<'_>) -> PyResult<Timing> {
    let own = work.as_unbound();
    let timing = with_callbacks(work.py(), device, |device, call| device.time(|| call(own)))?;
    let [elapsed, wall, enqueue] =
        [timing.elapsed, timing.wall, timing.enqueue].map(|it| it.as_secs_f64());
    Ok(Timing {
        elapsed,
        clock: timing.clock.to_string(),
        wall,
        enqueue,
    })
}

pub fn bench(
    device: &'static Opened,
    options: BenchOptions,
    work: &Object<'_>,
    reset: Option<&Object<'_>>,
) -> PyResult<Benchmark> {
    let (own, reset) = (work.as_unbound(), reset.map(Bound::as_unbound));
    let measure = |device: &Device, call: Callback<'_>| {
        device.bench_with_reset(options, || reset.map_or(Ok(()), call), || call(own))
    };
    with_callbacks(work.py(), device, measure).map(Benchmark)
}
