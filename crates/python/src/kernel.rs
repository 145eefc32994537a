//! The user's own kernels.

use std::path::PathBuf;

use crosskern::{AnyTensor, DType, Grid, KernelArg, Source, raw};
use crosskern_core::{NumberType, Parameter, ParameterKind};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyTuple};

use crate::Object;
use crate::errors::{class_of, type_error, value_error};
use crate::fuse;
use crate::interchange::{is_array, numpy};
use crate::opened::Opened;
use crate::operands::{Call, Operand};
use crate::tensor::axes;
use crate::waiting::LONG;

/// A kernel that `Device.compile` has made. Calling it launches it.
///
/// The arguments are tensors, numbers, and `bytes` for structs. The launch has `groups` workgroups, or `global_` work items,
/// with `local` items in each workgroup, along one to three axes. `local_bytes` is dynamic local memory.
///
/// Nothing checks what the kernel does. One that leaves its tensors can corrupt memory; `check` finds that safely.
#[pyclass(module = "crosskern", frozen)]
pub struct Kernel {
    device: &'static Opened,
    kernel: crosskern::Kernel,
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.device.leave_if_stale(&self.kernel);
    }
}

enum Argument {
    Tensor(AnyTensor),
    Bytes(Vec<u8>),
}

/// NumPy's name of a parameter's type.
fn name_of(number: NumberType) -> String {
    let kind = match number {
        NumberType::BF16 => "bfloat",
        NumberType::U8 | NumberType::U16 | NumberType::U32 | NumberType::U64 => "uint",
        _ if number.is_float() => "float",
        _ => "int",
    };
    format!("{kind}{}", 8 * number.size())
}

/// The bytes of a number. A Python number takes the parameter's type, and one of NumPy's must have it.
fn bytes_of(object: &Object<'_>, wanted: Option<NumberType>, place: &str) -> PyResult<Vec<u8>> {
    let typed = if numpy::is_scalar(object)? {
        let own: String = object.getattr("dtype")?.getattr("name")?.extract()?;
        let is_alike =
            |it: &NumberType| name_of(*it).trim_start_matches('u') == own.trim_start_matches('u');
        if let Some(wanted) = wanted
            .filter(|it| !is_alike(it) && !own.starts_with("complex") && !own.starts_with("void"))
        {
            return type_error(format!("{place} takes {}, not {own}", name_of(wanted)));
        }
        object.clone()
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        return Ok(bytes.as_bytes().into());
    } else {
        let is_number = |wanted: &NumberType| {
            object.is_instance_of::<PyInt>()
                || (wanted.is_float() && object.is_instance_of::<PyFloat>())
        };
        match wanted {
            Some(wanted) if is_number(&wanted) => {
                numpy::module(object.py())?.call_method1(name_of(wanted), (object,))?
            }
            Some(wanted) => {
                return type_error(format!(
                    "{place} takes {}, not {}",
                    name_of(wanted),
                    class_of(object)
                ));
            }
            None => {
                return type_error(format!(
                    "the type of {place} is not known; pass a tensor, bytes, or a number such as numpy.int32(1)"
                ));
            }
        }
    };
    typed.call_method0("tobytes")?.extract()
}

/// Whether a kernel that declares `element` means tensors of `dtype`. Integers may stand for the bits of 16-bit floats.
fn holds(element: NumberType, dtype: DType) -> bool {
    let real = dtype.real();
    element.size() == real.size()
        && (element.is_float() == real.is_float() || real.is_16_bit_float())
}

fn sizes(name: &str, object: &Object<'_>) -> PyResult<[u32; 3]> {
    let given: Option<Vec<u32>> = axes::shape(object)?
        .into_iter()
        .map(|it| it.try_into().ok())
        .collect();
    match given.filter(|it| (1..=3).contains(&it.len())) {
        Some(given) => Ok([0, 1, 2].map(|axis| given.get(axis).copied().unwrap_or(1))),
        None => value_error(format!(
            "{name} is one to three sizes of under 2^32, not {object}"
        )),
    }
}

impl Kernel {
    pub fn compile(
        py: Python<'_>,
        device: &'static Opened,
        (code, name): (&str, &str),
        defines: Option<&Bound<'_, PyDict>>,
        folders: &[PathBuf],
    ) -> PyResult<Self> {
        let mut source = folders.iter().fold(
            Source::new(device.get()?.info().language, code, name).authored(),
            Source::with_include_dir,
        );
        for (name, value) in defines
            .map(|it| it.copy())
            .transpose()?
            .into_iter()
            .flatten()
        {
            source = source.define(
                name.extract::<String>()?,
                value
                    .extract::<bool>()
                    .map_or_else(|_| value.to_string(), |it| u8::from(it).to_string()),
            );
        }
        Ok(Self {
            device,
            kernel: device.run(py, |device| device.compile(&source))?,
        })
    }

    fn grid(
        &self,
        groups: Option<&Object<'_>>,
        global: Option<&Object<'_>>,
        local: Option<&Object<'_>>,
    ) -> PyResult<Grid> {
        let own = self.kernel.signature().and_then(|it| it.workgroup);
        let Some(local) = local
            .map(|it| sizes("local", it))
            .transpose()?
            .or(own)
            .filter(|it| !it.contains(&0))
        else {
            return value_error(
                "give `local`, the work items of a workgroup, which are at least 1 along each axis",
            );
        };
        match (groups, global.map(|it| sizes("global_", it)).transpose()?) {
            (Some(groups), None) => Ok(Grid::new(sizes("groups", groups)?, local)),
            (None, Some(global)) if (0..3).all(|it| global[it].is_multiple_of(local[it])) => {
                Ok(Grid::new([0, 1, 2].map(|it| global[it] / local[it]), local))
            }
            (None, Some(global)) => value_error(format!(
                "global_ is {global:?}, which is no multiple of the workgroup {local:?}"
            )),
            _ => value_error("give either `groups` or `global_`"),
        }
    }
}

#[pymethods]
impl Kernel {
    #[pyo3(signature = (*args, groups=None, global_=None, local=None, local_bytes=0))]
    fn __call__(
        &self,
        args: &Bound<'_, PyTuple>,
        groups: Option<&Object<'_>>,
        global_: Option<&Object<'_>>,
        local: Option<&Object<'_>>,
        local_bytes: u64,
    ) -> PyResult<()> {
        let (py, grid, objects) = (
            args.py(),
            self.grid(groups, global_, local)?
                .with_local_bytes(local_bytes),
            Vec::from_iter(args),
        );
        let (call, operands) = Call::gather(py, objects.iter().filter(|it| is_array(it)), None)?;
        // A copy would take the kernel's writes.
        if !operands.is_empty() && !call.device.is(self.device)
            || objects
                .iter()
                .any(|it| numpy::is_array(it).unwrap_or(false))
        {
            return value_error(format!(
                "a kernel takes tensors on its own device, {}; `asarray` makes them",
                self.device.id()
            ));
        }
        let all = self
            .kernel
            .signature()
            .into_iter()
            .flat_map(|it| &it.parameters);
        let mut parameters = all.filter(|it| it.kind != ParameterKind::Local);
        let (mut operands, mut arguments) = (operands.into_iter(), Vec::new());
        for (nth, object) in objects.iter().enumerate() {
            let parameter: Option<&Parameter> = parameters.next();
            let place = parameter
                .and_then(|it| it.name.as_ref())
                .map_or(format!("argument {nth}"), |it| {
                    format!("the parameter `{it}`")
                });
            let (element, number) = match parameter.map(|it| it.kind) {
                Some(ParameterKind::Buffer { element, .. }) => (element, None),
                Some(ParameterKind::Value { number, .. }) => (None, number),
                _ => (None, None),
            };
            let Some(Operand::Value(value)) = is_array(object).then(|| operands.next()).flatten()
            else {
                arguments.push(Argument::Bytes(bytes_of(object, number, &place)?));
                continue;
            };
            let Some(array) = value.expression.array().cloned() else {
                return type_error(format!(
                    "a result inside a fused function has no memory for {place}; pass its `copy()`"
                ));
            };
            if let Some(element) = element.filter(|&it| !holds(it, array.dtype())) {
                return type_error(format!(
                    "{place} takes {}, and the tensor holds {}",
                    name_of(element),
                    array.dtype().numpy_name()
                ));
            } else if !array.is_contiguous() {
                return value_error(format!(
                    "the tensor for {place} is not contiguous; pass its `copy()`"
                ));
            }
            arguments.push(Argument::Tensor(raw::tensor(self.device.get()?, array)));
        }
        let arguments = Vec::from_iter(arguments.iter().map(|it| match it {
            Argument::Tensor(tensor) => tensor.into(),
            Argument::Bytes(bytes) => KernelArg::bytes(bytes),
        }));
        fuse::note_write();
        // Nothing tells how long it takes.
        self.device.add_backlog(LONG);
        // SAFETY: the user answers for the kernel, as the class's documentation says.
        self.device.run(py, |device| unsafe {
            device.launch(&self.kernel, grid, &arguments)
        })?;
        call.hand_back(py)
    }

    /// The registers of a work item, if the driver tells.
    #[getter]
    fn registers(&self) -> Option<u32> {
        self.kernel.info().registers
    }

    /// The bytes that a work item keeps outside them, if the driver tells.
    #[getter]
    fn spill_bytes(&self) -> Option<u64> {
        self.kernel.info().spill_bytes
    }

    fn __repr__(&self) -> String {
        format!("<Kernel {} on {}>", self.kernel.label(), self.device.id())
    }
}
