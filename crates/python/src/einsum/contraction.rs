//! Runs one contraction of any operands, into any kind of result.

use std::sync::Arc;

use crosskern::{DType, Device, EinsumOrder, Error, Network, PlanOptions, Precision, raw};
use crosskern_ops::{Array, Expression, Schedule};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::labels::{Labels, Spec};
use super::{host, typed};
use crate::Object;
use crate::dtype::{check_cast, parse_optional, promote};
use crate::errors::{OrRaise, value_error};
use crate::fuse;
use crate::interchange::{self, numpy, transfer};
use crate::opened::Opened;
use crate::operands::{Call, Operand};
use crate::tensor::Value;
use crate::waiting::interruptible;

/// The order of more operands takes a search that is worth interrupting.
const FEW_OPERANDS: usize = 12;
/// If the product of the operands' sizes is below this, the work is too brief to predict its time.
const FEW_TERMS: usize = 1 << 24;

pub struct Request<'a, 'py> {
    pub labels: Labels<'py>,
    pub out: Option<&'a Object<'py>>,
    pub dtype: Option<&'a Object<'py>>,
    pub casting: &'a str,
    pub order: host::Order,
    pub path: Option<EinsumOrder>,
    /// Whether a NumPy array as `out` takes casts that `casting` does not allow.
    pub is_lenient: bool,
    pub device: Option<&'static Opened>,
    pub precision: Precision,
}

/// Operands of one type on one device, with their order.
struct Contraction {
    call: Call,
    schedule: Arc<Schedule>,
    operands: Vec<Expression>,
    precision: Precision,
}

impl<'py> Request<'_, 'py> {
    pub fn run(self, py: Python<'py>, mut objects: Vec<Object<'py>>) -> PyResult<Object<'py>> {
        let (out, casting, order, is_lenient) =
            (self.out, self.casting, self.order, self.is_lenient);
        if !numpy::are_all_its(objects.iter().chain(out))? {
            return self.on_tensors(py, &objects);
        }
        let widening = out.filter(|_| self.out_joins_promotion());
        let narrower = host::convert(&mut objects, self.dtype, widening, casting)?;
        let (call, operands) = Call::gather(py, &objects, self.device)?;
        transfer::check_not_recording(call.device)?;
        let contraction = self.bind(py, call, &operands, operands[0].dtype())?;
        let shape = contraction.schedule.output_shape();
        if let Some(out) = out {
            fuse::note_write();
            check_shape(&out.getattr("shape")?.extract::<Vec<usize>>()?, shape)?;
            let shared = interchange::share(out)
                .ok()
                .filter(|it| narrower.is_none() && contraction.fits(it));
            if let Some(target) = shared {
                contraction.compute(py, contraction.arrays(py)?, Some(target.target()?.clone()))?;
                return contraction.call.run(py, Device::sync).map(|()| out.clone());
            }
        }
        let mut result = contraction.to_numpy(py, order)?;
        if let Some(narrower) = narrower {
            result = result.call_method1("astype", (narrower,))?;
        }
        match out {
            Some(out) => host::store(&result, out, casting, is_lenient).map(|()| out.clone()),
            None if shape.is_empty() => result.get_item(()),
            None => Ok(result),
        }
    }

    /// It does in NumPy's `einsum`, and not in its `matmul`.
    fn out_joins_promotion(&self) -> bool {
        !matches!(self.labels, Labels::Matmul)
    }

    fn on_tensors(self, py: Python<'py>, objects: &[Object<'py>]) -> PyResult<Object<'py>> {
        let (out, casting) = (self.out, self.casting);
        if self.order == host::Order::Fortran {
            return value_error(
                "a new tensor is in C's order; transpose the output's labels instead",
            );
        }
        let target = out.map(Call::of_output).transpose()?;
        // An output on a GPU draws the host's arrays there.
        let drawn = target
            .as_ref()
            .map(|it| it.1.device)
            .filter(|_| numpy::are_all_its(objects).unwrap_or(false));
        let (call, operands) = Call::gather(py, objects, self.device.or(drawn))?;
        let types = operands.iter().map(Operand::dtype);
        let common = types
            .clone()
            .chain(
                target
                    .as_ref()
                    .filter(|_| self.out_joins_promotion())
                    .map(|it| it.1.dtype()),
            )
            .fold(DType::Bool, promote);
        let dtype = parse_optional(self.dtype)?.unwrap_or(common);
        types
            .into_iter()
            .try_for_each(|own| check_cast(own, dtype, casting))?;
        let contraction = self.bind(py, call, &operands, dtype)?;
        let (call, schedule) = (&contraction.call, &contraction.schedule);
        let Some((out, (writer, target))) = out.zip(target) else {
            let tensor = match call.is_fusing() && !schedule.is_sliced() {
                true => call.finish(
                    py,
                    Expression::einsum(schedule, contraction.operands, contraction.precision)
                        .or_raise()?,
                )?,
                false => call.tensor(contraction.compute(py, contraction.arrays(py)?, None)?),
            };
            return Ok(Bound::new(py, tensor)?.into_any());
        };
        check_shape(target.shape(), schedule.output_shape())?;
        check_cast(dtype, target.dtype(), casting)?;
        let (arrays, place) = (contraction.arrays(py)?, target.target()?);
        if contraction.fits(&target) {
            fuse::note_write();
            contraction.compute(py, arrays, Some(place.clone()))?;
            writer.hand_back(py)?;
        } else {
            let mut result = Value::stored(call.device, contraction.compute(py, arrays, None)?);
            if !call.device.is(target.device) {
                result = transfer::moved(py, &result, target.device)?;
            }
            writer.assign(py, Operand::Value(result).typed(target.dtype())?, place)?;
        }
        Ok(out.clone())
    }

    fn bind(
        self,
        py: Python<'py>,
        call: Call,
        operands: &[Operand],
        dtype: DType,
    ) -> PyResult<Contraction> {
        let (shapes, precision) = (
            Vec::from_iter(operands.iter().map(Operand::shape)),
            self.precision,
        );
        if let Some([real, complex]) = precision.types().filter(|it| !it.contains(&dtype)) {
            return value_error(format!(
                "the precision {precision} is for {} and {}, not for {}",
                real.numpy_name(),
                complex.numpy_name(),
                dtype.numpy_name()
            ));
        }
        let (spec, opened) = (self.labels.bind(&shapes)?, call.device);
        let schedule = match self.path {
            None if operands.len() <= FEW_OPERANDS => opened.run(py, |device| {
                raw::schedule(device, &spec.subscripts(), dtype, &shapes)
            })?,
            path => {
                let (network, device) = (with_path(&spec, &shapes, path)?, opened.get()?);
                let schedule =
                    move || raw::schedule(device, &(&network).into(), dtype, &network.shapes());
                if operands.len() <= FEW_OPERANDS {
                    opened.run(py, |_| schedule())
                } else {
                    interruptible(py, schedule)
                }?
            }
        };
        let operands = operands
            .iter()
            .map(|it| it.typed(dtype))
            .collect::<PyResult<_>>()?;
        Ok(Contraction {
            call,
            schedule,
            operands,
            precision,
        })
    }
}

fn with_path(spec: &Spec, shapes: &[&[usize]], path: Option<EinsumOrder>) -> PyResult<Network> {
    let network = Network::new(spec.subscripts(), shapes).or_raise()?;
    // NumPy raises this class for a path that leaves operands over.
    path.into_iter()
        .try_fold(network, Network::with_order)
        .map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

fn check_shape(out: &[usize], result: &[usize]) -> PyResult<()> {
    match out == result {
        true => Ok(()),
        false => value_error(format!("out has shape {out:?}, and the result {result:?}")),
    }
}

impl Contraction {
    /// Whether the result can be written straight to `target`.
    fn fits(&self, target: &Value) -> bool {
        target.device.is(self.call.device) && target.dtype() == self.schedule.dtype()
    }

    fn arrays(&self, py: Python<'_>) -> PyResult<Vec<Array>> {
        self.operands
            .iter()
            .map(|it| self.call.value(it.clone()).array(py))
            .collect()
    }

    fn compute(
        &self,
        py: Python<'_>,
        arrays: Vec<Array>,
        output: Option<Array>,
    ) -> PyResult<Array> {
        let (opened, schedule, precision) =
            (self.call.device, Arc::clone(&self.schedule), self.precision);
        let (device, terms) = (
            opened.get()?,
            arrays
                .iter()
                .fold(1_usize, |all, it| all.saturating_mul(it.layout().len())),
        );
        let seconds = if terms < FEW_TERMS {
            0.0
        } else {
            schedule.seconds(device.info())
        };
        let is_long = self.call.is_long(seconds);
        let work = move |output: Option<&Array>| {
            match is_long && (arrays.len() > 2 || schedule.is_sliced()) {
                // A plan can be stopped between its steps.
                true => {
                    let network = Network::from_parts(
                        schedule.network().clone(),
                        Some(schedule.network().path(schedule.order())),
                    )?;
                    typed::plan(
                        device,
                        &network,
                        schedule.dtype(),
                        PlanOptions::new().precision(precision),
                    )?
                    .run(&arrays, output)
                }
                false => raw::einsum(
                    device,
                    &schedule,
                    &Vec::from_iter(&arrays),
                    output,
                    precision,
                ),
            }
        };
        write(py, &self.call, seconds, output, work)
    }

    fn to_numpy<'py>(&self, py: Python<'py>, order: host::Order) -> PyResult<Object<'py>> {
        let (arrays, shape) = (self.arrays(py)?, self.schedule.output_shape());
        let axes = order.axes(self.schedule.network(), &arrays);
        let back =
            Vec::from_iter((0..axes.len()).flat_map(|axis| axes.iter().position(|&it| it == axis)));
        let stored = if self.call.device.is_cpu() {
            let (stored, own) = numpy::empty(
                py,
                self.schedule.dtype(),
                &Vec::from_iter(axes.iter().map(|&it| shape[it])),
            )?;
            self.compute(
                py,
                arrays,
                Some(
                    own.layout()
                        .permute(&back)
                        .and_then(|it| own.view(it))
                        .or_raise()?,
                ),
            )?;
            self.call.run(py, Device::sync).map(|()| stored)?
        } else {
            let result = Expression::input(self.compute(py, arrays, None)?);
            numpy::copy_of(py, &self.call.value(result.permute(&axes).or_raise()?))?
        };
        if axes.is_sorted() {
            Ok(stored)
        } else {
            stored.call_method1("transpose", (back,))
        }
    }
}

/// Gives the result of `work` in `output`, or else in a new array. It goes through a temporary if `output` overlaps an operand,
/// as NumPy allows, or if the work is long.
pub fn write(
    py: Python<'_>,
    call: &Call,
    seconds: f64,
    output: Option<Array>,
    work: impl Fn(Option<&Array>) -> crosskern::Result<Array> + Send + 'static,
) -> PyResult<Array> {
    let direct = output.clone().filter(|_| !call.is_long(seconds));
    let result = call.run_for(py, seconds, move || match work(direct.as_ref()) {
        Err(Error::Overlap { .. }) if direct.is_some() => work(None),
        outcome => outcome,
    })?;
    match output.filter(|it| !it.is(&result)) {
        Some(output) => call
            .assign(py, Expression::input(result), &output)
            .map(|()| output),
        None => Ok(result),
    }
}
