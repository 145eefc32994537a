//! Writes rows for `crosskern compare` and `crosskern report`.

use std::io::ErrorKind;
use std::time::Duration;

use crosskern::results::Row;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::Object;
use crate::device::PyDevice;
use crate::timing::Benchmark;

/// Writes one benchmark's result into the folder that `CROSSKERN_RESULTS` names, which `compare --run` sets. Without the variable
/// nothing is written.
///
/// `samples` is what `Device.bench` returned, or the seconds of each run. `device` is a `Device` or any name. The counts are those of
/// one run. The row is unverified unless `check` says whether its result is right, or its relative `error` comes with a `tolerance`.
#[pyfunction]
#[pyo3(signature = (name, samples, *, device=None, flops=0.0, bytes=0.0, items=0.0, check=None, error=None, tolerance=None))]
#[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
pub fn write_row(
    name: &str,
    samples: &Object<'_>,
    device: Option<&Object<'_>>,
    flops: f64,
    bytes: f64,
    items: f64,
    check: Option<bool>,
    error: Option<f64>,
    tolerance: Option<f64>,
) -> PyResult<()> {
    let sample = |seconds: PyResult<Object<'_>>| {
        let seconds: f64 = seconds?.extract()?;
        Duration::try_from_secs_f64(seconds)
            .map_err(|_| PyValueError::new_err(format!("{seconds:e} is no time in seconds")))
    };
    let row = Row::new(name).flops(flops).bytes(bytes).items(items);
    let row = match samples.cast::<Benchmark>() {
        Ok(benchmark) => row.benchmark(&benchmark.get().0),
        Err(_) => row.samples(
            samples
                .try_iter()?
                .map(sample)
                .collect::<PyResult<Vec<_>>>()?,
        ),
    };
    let row = match device.map(|it| (it, it.cast::<PyDevice>())) {
        Some((_, Ok(own))) => row.on(own.get().0.get()?),
        Some((name, Err(_))) => row.on_named(&name.extract::<String>()?),
        None => row,
    };
    let row = match (error, tolerance) {
        (Some(error), Some(tolerance)) => row.error(error, tolerance),
        (None, None) => row,
        _ => return Err(PyTypeError::new_err("give error and tolerance together")),
    };
    check
        .into_iter()
        .fold(row, Row::check)
        .write()
        .map_err(|error| match error.kind() {
            ErrorKind::InvalidInput => PyValueError::new_err(error.to_string()),
            _ => error.into(),
        })
}
