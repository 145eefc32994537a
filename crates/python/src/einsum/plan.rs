//! An einsum that is planned once, and can be sent to other processes.

use std::sync::Arc;
use std::time::Duration;

use crosskern::{DType, Network, PlanOptions, Precision};
use crosskern_ops::Array;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};

use super::contraction::write;
use super::share::{self, Share};
use super::typed::{self, AnyPlan};
use crate::device::PyDevice;
use crate::dtype::{self, PyDType, check_cast, promote};
use crate::errors::{OrRaise, type_error, value_error};
use crate::fuse;
use crate::interchange::{is_array, numpy, transfer};
use crate::opened::Opened;
use crate::operands::{Call, Operand};
use crate::tensor::axes;
use crate::waiting::{duration, interruptible};
use crate::{Object, Optional};

/// All that makes the plan again in another process: a network's file with the order, the type, the precision, the
/// device's selector and the limit on memory.
type Recipe = (String, String, String, String, Option<u64>);

/// An einsum for operands of fixed shapes, with its order and slices chosen. Call it with the operands.
///
/// `shapes` are tuples, or arrays that also give the type and the device. `optimize` is a path in opt_einsum's form,
/// and `sliced` the labels that it slices. `memory_limit` caps the bytes beyond the operands and the result, and
/// `largest_tensor` the elements of each intermediate. `search_time` is in seconds, and `minimize` is `cost` or `time`.
///
/// A pickle holds no operand, and opens its device only when it is used.
#[pyclass(module = "crosskern", frozen)]
pub struct EinsumPlan {
    network: Network,
    dtype: DType,
    precision: Precision,
    selector: String,
    memory_limit: Option<u64>,
    /// It is locked only briefly, under the GIL.
    built: Mutex<Option<Built>>,
}

#[derive(Clone)]
struct Built {
    device: &'static Opened,
    plan: Arc<dyn AnyPlan>,
    seconds: f64,
}

impl Drop for Built {
    fn drop(&mut self) {
        self.device.leave_if_stale(&self.plan);
    }
}

/// The options for the goal of a search.
pub(super) fn goal(search_time: Option<f64>, minimize: &str) -> PyResult<(Option<Duration>, bool)> {
    let time = duration("search_time", search_time)?;
    match minimize {
        "cost" | "time" => Ok((time, minimize == "time")),
        other => value_error(format!("minimize is `cost` or `time`, not `{other}`")),
    }
}

impl EinsumPlan {
    /// `like` are the arrays that stood for shapes.
    fn with_keywords(
        py: Python<'_>,
        mut network: Network,
        like: &[Object<'_>],
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let keywords = keywords.map_or_else(|| Ok(PyDict::new(py)), |it| it.copy())?;
        let take = |name: &str| {
            keywords
                .call_method1("pop", (name, py.None()))
                .map(|it| Some(it).filter(|it| !it.is_none()))
        };
        let count = |name: &str| take(name)?.map(|it| it.extract::<u64>()).transpose();
        let text = |name: &str| take(name)?.map(|it| it.extract::<String>()).transpose();
        let (call, like) = Call::gather(py, like, None)?;
        let device = Opened::parse(take("device")?.as_ref())?.unwrap_or(call.device);
        let dtype = dtype::parse_optional(take("dtype")?.as_ref())?
            .or(like.iter().map(Operand::dtype).reduce(promote));
        let (precision, memory_limit) = (
            dtype::precision(text("precision")?.as_deref())?,
            count("memory_limit")?,
        );
        let search_time = take("search_time")?.map(|it| it.extract()).transpose()?;
        let (search_time, minimizes_time) =
            goal(search_time, text("minimize")?.as_deref().unwrap_or("cost"))?;
        let mut options = PlanOptions::new().min_slices(count("min_slices")?.unwrap_or(0));
        options = count("largest_tensor")?
            .into_iter()
            .fold(options, PlanOptions::largest_tensor);
        options = search_time
            .into_iter()
            .fold(options, PlanOptions::search_time);
        if minimizes_time {
            options = options.minimize_time();
        }
        match (super::path_of(take("optimize")?.as_ref())?, take("sliced")?) {
            (Some(order), sliced) => {
                let mut labels = sliced
                    .map(|it| it.try_iter())
                    .transpose()?
                    .into_iter()
                    .flatten();
                let order =
                    labels.try_fold(order, |order, label| label.map(|it| order.slice(it)))?;
                network = network.with_order(order).or_raise()?;
            }
            (None, Some(_)) => {
                return value_error("`sliced` belongs to a path, which `optimize` gives");
            }
            (None, None) => {}
        }
        if let Some((name, _)) = keywords.iter().next() {
            return type_error(format!("a plan has no option `{name}`"));
        }
        let (selector, built) = (device.id(), Mutex::new(None));
        let mut plan = Self {
            network,
            dtype: dtype.unwrap_or(DType::F64),
            precision,
            selector,
            memory_limit,
            built,
        };
        plan.network = plan.build(py, options)?.plan.network();
        Ok(plan)
    }

    fn build(&self, py: Python<'_>, options: PlanOptions) -> PyResult<Built> {
        let (opened, network, dtype) = (
            Opened::select(py, &self.selector)?,
            self.network.clone(),
            self.dtype,
        );
        let (device, options) = (
            opened.get()?,
            self.memory_limit
                .into_iter()
                .fold(options.precision(self.precision), PlanOptions::memory_limit),
        );
        let plan = interruptible(py, move || typed::plan(device, &network, dtype, options))?;
        let built = Built {
            device: opened,
            seconds: plan.facts().seconds,
            plan,
        };
        let old = self.built.lock().replace(built.clone());
        drop(old);
        Ok(built)
    }

    fn built(&self, py: Python<'_>) -> PyResult<Built> {
        let known = self.built.lock().clone().filter(|it| !it.device.is_stale());
        known.map_or_else(|| self.build(py, PlanOptions::new()), Ok)
    }

    /// The plan, and the operands on its device.
    fn bind(&self, operands: &Bound<'_, PyTuple>) -> PyResult<(Built, Call, Vec<Array>)> {
        let (py, objects) = (operands.py(), Vec::from_iter(operands));
        let built = self.built(py)?;
        for object in objects.iter().filter(|it| {
            built.device.is_cpu() && !numpy::is_array(it).unwrap_or(false) && is_array(it)
        }) {
            let own = Call::of_one(object)?.0.device;
            if !own.is_cpu() {
                return value_error(format!(
                    "an operand is on {}, and the plan on the CPU; move one with `to_device`",
                    own.id()
                ));
            }
        }
        let (call, operands) = Call::gather(py, &objects, Some(built.device))?;
        let array = |it: &Operand| {
            check_cast(it.dtype(), self.dtype, "safe")
                .and_then(|()| call.value(it.typed(self.dtype)?).array(py))
        };
        let arrays = operands.iter().map(array).collect::<PyResult<_>>()?;
        Ok((built, call, arrays))
    }

    /// Gives them to `work`.
    fn run<T: Send + 'static>(
        &self,
        operands: &Bound<'_, PyTuple>,
        work: impl FnOnce(&dyn AnyPlan, &[Array]) -> crosskern::Result<T> + Send + 'static,
    ) -> PyResult<(Call, T)> {
        let (built, call, arrays) = self.bind(operands)?;
        let plan = Arc::clone(&built.plan);
        let outcome = call.run_for(operands.py(), built.seconds, move || work(&*plan, &arrays))?;
        Ok((call, outcome))
    }

    fn recipe(&self) -> Recipe {
        (
            self.network.to_json(),
            self.dtype.numpy_name().into(),
            self.precision.name().into(),
            self.selector.clone(),
            self.memory_limit,
        )
    }

    /// So many shares that each has a slice, and no executor is flooded.
    fn share_count(&self, py: Python<'_>, count: Option<u64>) -> PyResult<u64> {
        const MOST: u64 = 64;
        count.map_or_else(|| Ok(self.slices(py)?.min(MOST)), Ok)
    }
}

/// A NumPy array for NumPy's operands, and else a tensor.
fn result<'py>(call: &Call, array: Array, operands: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
    let (py, tensor) = (operands.py(), call.tensor(array));
    match numpy::are_all_its(&Vec::from_iter(operands))? {
        true => numpy::copy_of(py, tensor.value()?).and_then(share::unwrapped),
        false => Ok(Bound::new(py, tensor)?.into_any()),
    }
}

#[pymethods]
impl EinsumPlan {
    #[new]
    #[pyo3(
        signature = (subscripts, *shapes, **keywords),
        text_signature = "(subscripts, *shapes, dtype=None, device=None, precision=None, optimize=None, sliced=None, memory_limit=None, largest_tensor=None, min_slices=None, search_time=None, minimize='cost')"
    )]
    fn new(
        subscripts: &str,
        shapes: &Bound<'_, PyTuple>,
        keywords: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let shape = |it: Object<'_>| axes::shape(&it.getattr_opt("shape")?.unwrap_or(it));
        let network = Network::new(
            subscripts,
            &shapes.iter().map(shape).collect::<PyResult<Vec<_>>>()?,
        )
        .or_raise()?;
        Self::with_keywords(
            shapes.py(),
            network,
            &Vec::from_iter(shapes.iter().filter(is_array)),
            keywords,
        )
    }

    /// The plan of a network's file or of a saved plan, with the same options.
    #[staticmethod]
    #[pyo3(signature = (text, **options))]
    fn from_json(
        py: Python<'_>,
        text: &str,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        Self::with_keywords(py, Network::from_json(text).or_raise()?, &[], options)
    }

    /// The network with its order, as `crosskern einsum --network` reads it.
    fn to_json(&self) -> String {
        self.network.to_json()
    }

    /// The same plan for another device. That is opened when the plan is used, so it need not be present here.
    fn to_device(&self, device: &Object<'_>) -> PyResult<Self> {
        let selector = device
            .cast::<PyDevice>()
            .map_or_else(|_| device.extract(), |it| Ok(it.get().0.id()))?;
        Ok(Self {
            selector,
            network: self.network.clone(),
            built: Mutex::new(None),
            ..*self
        })
    }

    #[pyo3(signature = (*operands, out=None))]
    fn __call__<'py>(
        &self,
        operands: &Bound<'py, PyTuple>,
        out: Optional<'_, 'py>,
    ) -> PyResult<Object<'py>> {
        let py = operands.py();
        let Some(out) = out else {
            return self
                .run(operands, |plan, arrays| plan.run(arrays, None))
                .and_then(|(call, array)| result(&call, array, operands));
        };
        let (writer, target) = Call::of_output(out)?;
        let (built, call, arrays) = self.bind(operands)?;
        if !target.device.is(built.device) {
            return value_error(format!(
                "out is on {}, and the plan on {}",
                target.device.id(),
                self.selector
            ));
        } else if target.dtype() != self.dtype {
            let (own, theirs) = (self.dtype.numpy_name(), target.dtype().numpy_name());
            return type_error(format!("out holds {theirs}, and the plan gives {own}"));
        }
        let (plan, output) = (Arc::clone(&built.plan), target.target()?.clone());
        fuse::note_write();
        write(py, &call, built.seconds, Some(output), move |output| {
            plan.run(&arrays, output)
        })?;
        writer.hand_back(py).map(|()| out.clone())
    }

    /// A value and the power of ten by which it is to be multiplied, for results beyond the type's range.
    #[pyo3(signature = (*operands))]
    fn run_scaled<'py>(&self, operands: &Bound<'py, PyTuple>) -> PyResult<(Object<'py>, i64)> {
        let (call, (array, exponent)) =
            self.run(operands, |plan, arrays| plan.run_scaled(arrays))?;
        Ok((result(&call, array, operands)?, exponent))
    }

    /// Computes the `index`-th of `count` equal shares of the slices, for `combine`.
    #[pyo3(signature = (index, count, *operands, scaled=false))]
    fn run_share(
        &self,
        index: u64,
        count: u64,
        operands: &Bound<'_, PyTuple>,
        scaled: bool,
    ) -> PyResult<Share> {
        transfer::check_not_recording(self.built(operands.py())?.device)?;
        Ok(Share(
            self.run(operands, move |plan, arrays| {
                plan.run_share(arrays, [index, count], scaled)
            })?
            .1,
        ))
    }

    /// Submits `shares` shares to a `concurrent.futures` executor or a Dask client, and combines them. Each gets all operands.
    #[pyo3(signature = (executor, *operands, shares=None, scaled=false))]
    fn run_on<'py>(
        slf: &Bound<'py, Self>,
        executor: &Object<'py>,
        operands: &Bound<'py, PyTuple>,
        shares: Option<u64>,
        scaled: bool,
    ) -> PyResult<Object<'py>> {
        let (py, count) = (slf.py(), slf.get().share_count(slf.py(), shares)?);
        let keywords = [("scaled", scaled)].into_py_dict(py)?;
        let task = py.import("functools")?.call_method(
            "partial",
            (slf.getattr("run_share")?,),
            Some(&keywords),
        )?;
        share::on_executor(executor, &task, count, operands)
    }

    /// Each rank of an mpi4py communicator computes one share, and all get the result. All pass the same plan and operands.
    #[pyo3(signature = (comm, *operands, scaled=false))]
    fn run_mpi<'py>(
        &self,
        comm: &Object<'py>,
        operands: &Bound<'py, PyTuple>,
        scaled: bool,
    ) -> PyResult<Object<'py>> {
        let [index, count] = ["Get_rank", "Get_size"].map(|it| comm.call_method0(it)?.extract());
        share::among_ranks(comm, self.run_share(index?, count?, operands, scaled))
    }

    /// The steps, in opt_einsum's form.
    #[getter]
    fn path<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        self.network
            .order()
            .into_iter()
            .flat_map(|it| it.path())
            .map(|step| PyTuple::new(py, step))
            .collect()
    }

    /// The sliced labels.
    #[getter]
    fn sliced(&self) -> Vec<String> {
        self.network
            .order()
            .into_iter()
            .flat_map(|it| it.sliced())
            .map(|it| it.0)
            .collect()
    }

    /// The number of slices; 1 if no label is sliced.
    #[getter]
    fn slices(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.built(py)?.plan.facts().slices)
    }

    /// The sum, over all steps and slices, of the product of the sizes of a step's labels.
    #[getter]
    fn cost(&self, py: Python<'_>) -> PyResult<u128> {
        Ok(self.built(py)?.plan.facts().cost)
    }

    /// The bytes that a run takes beyond its operands and its result.
    #[getter]
    fn peak_bytes(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.built(py)?.plan.facts().peak_bytes)
    }

    /// The seconds that a run should take. It can be off by a factor of a few.
    #[getter]
    fn predicted_time(&self, py: Python<'_>) -> PyResult<f64> {
        Ok(self.built(py)?.seconds)
    }

    /// The shape of each operand.
    #[getter]
    fn shapes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        self.network
            .shapes()
            .into_iter()
            .map(|it| PyTuple::new(py, it))
            .collect()
    }

    /// The type that it computes in. Operands of narrower types are converted.
    #[getter]
    fn dtype(&self) -> PyDType {
        PyDType(self.dtype)
    }

    /// The device that runs it.
    #[getter]
    fn device(&self, py: Python<'_>) -> PyResult<PyDevice> {
        Opened::select(py, &self.selector).map(PyDevice)
    }

    fn __str__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.built(py)?.plan.to_string())
    }

    fn __repr__(&self) -> String {
        format!(
            "<EinsumPlan of {} operands in {} on {}>",
            self.network.shapes().len(),
            self.dtype.numpy_name(),
            self.selector
        )
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<(Object<'py>, (Recipe,))> {
        Ok((slf.get_type().getattr("_restore")?, (slf.get().recipe(),)))
    }

    #[classmethod]
    fn _restore(_class: &Bound<'_, pyo3::types::PyType>, recipe: Recipe) -> PyResult<Self> {
        let (text, dtype, precision, selector, memory_limit) = recipe;
        Ok(Self {
            network: Network::from_json(&text).or_raise()?,
            dtype: dtype::named(&dtype).map_or_else(|| dtype::lacking(&dtype), Ok)?,
            precision: dtype::precision(Some(&precision))?,
            selector,
            memory_limit,
            built: Mutex::new(None),
        })
    }
}
