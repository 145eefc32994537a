//! An einsum on the user's files. Nothing is measured, so it runs in the calling process.

mod exact;
mod explain;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crosskern::{
    DType, Device, EinsumPlan, Element, Error, PlanOptions, Precision, Tensor, bf16, c32, c64, f16,
};
use crosskern_check::npy::{self, Converted, Input, Kind};
use crosskern_einsum::{Network, Order, Spec};
use crosskern_harness::Mode;

use crate::event::Observer;
use crate::{Destination, Event, Failure, trace};
pub use explain::Explanation;

/// A spec with its operands.
#[derive(Clone, Debug)]
pub struct Einsum {
    /// NumPy's string form.
    pub spec: String,
    /// A `.npy` file for each operand, unless there are `sizes`.
    pub inputs: Vec<PathBuf>,
    /// The labels' sizes, such as `i=2,j=3`. They serve only to explain.
    pub sizes: Option<String>,
    /// The selector; by default `CROSSKERN_DEVICE`, or else the best device.
    pub device: Option<String>,
    /// The type to compute in, even if that rounds inputs; by default, one that holds them.
    pub dtype: Option<DType>,
    /// How products in `f32` and `c32` are computed.
    pub precision: Precision,
    /// The most bytes for results between steps.
    pub memory_limit: Option<u64>,
}

impl Einsum {
    /// Computes the result and writes it to `out`, which keeps its old contents after any failure.
    ///
    /// With `trace` it writes a Chrome trace there too, and gives its summary.
    pub fn run(
        &self,
        out: &Path,
        trace: Option<&Path>,
        observer: &mut Observer<'_>,
    ) -> Result<Option<String>, Failure> {
        let (network, inputs) = self.bind()?;
        Destination::new(out, "--out").check()?;
        if let Some(trace) = trace.map(trace::destination) {
            trace.spare("the input", &self.inputs)?;
            trace.spare("the result", [out])?;
            trace.check()?;
        }
        let device = self.open()?;
        if trace.is_some() {
            device.start_trace();
        }
        match self.choose_type(&inputs, &device)? {
            _ if self.is_logical(&inputs) => {
                self.compute_logically(&device, &network, inputs, out, observer)
            }
            DType::F64 => self.compute::<f64>(&device, &network, inputs, out, observer),
            DType::F16 => self.compute::<f16>(&device, &network, inputs, out, observer),
            DType::BF16 => self.compute::<bf16>(&device, &network, inputs, out, observer),
            DType::C32 => self.compute::<c32>(&device, &network, inputs, out, observer),
            DType::C64 => self.compute::<c64>(&device, &network, inputs, out, observer),
            _ => self.compute::<f32>(&device, &network, inputs, out, observer),
        }?;
        let write = |path| trace::write(path, &[(&device.finish_trace().map_err(blame)?).into()]);
        trace.map(write).transpose()
    }

    /// Checks the spec and the files' headers against each other.
    fn bind(&self) -> Result<(Network, Vec<Input>), Failure> {
        let spec = Spec::parse(&self.spec).map_err(|error| {
            Failure::Usage(match self.spec.ends_with('-') {
                true => format!("{error}\nquote the spec, since a shell takes `>` for itself"),
                false => error.to_string(),
            })
        })?;
        let inputs = self.inputs.iter().map(|path| Input::open(path));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let is_raw = |input: &&Input| input.header.scalar.kind == Kind::Bfloat;
        if let Some(raw) = (inputs.iter().find(is_raw)).filter(|_| self.dtype != Some(DType::BF16))
        {
            return Err(Failure::Usage(format!(
                "{} holds raw elements of two bytes (V2); if they are bfloat16, give --type bf16",
                raw.path.display()
            )));
        }
        let is_complex = |input: &&Input| input.header.scalar.kind == Kind::Complex;
        if let Some(Input { path, header, .. }) = inputs.iter().find(is_complex)
            && let Some(real) = self.dtype.filter(|dtype| !dtype.is_complex())
        {
            return Err(Failure::Usage(format!(
                "{} holds {}, whose imaginary parts {} would lose; give --type c32 or c64",
                path.display(),
                header.scalar,
                self.mode_name(real)
            )));
        }
        let shapes: Vec<_> = inputs.iter().map(|input| &input.header.shape).collect();
        let network = match &self.sizes {
            Some(sizes) => spec.bind_sizes(sizes),
            None => spec.bind(&shapes),
        };
        let network = network.map_err(|error| {
            let describe = |(at, Input { path, header, .. }): (usize, &Input)| {
                format!(
                    "\n  operand {at}: {}, shape {:?}",
                    path.display(),
                    header.shape
                )
            };
            let operands: String = inputs.iter().enumerate().map(describe).collect();
            Failure::Usage(format!("{error}{operands}"))
        })?;
        Ok((network, inputs))
    }

    fn open(&self) -> Result<Device, Failure> {
        Ok(self
            .device
            .as_deref()
            .map_or_else(Device::best, Device::open)?)
    }

    /// Whether the result is boolean, as NumPy's is when all operands are.
    fn is_logical(&self, inputs: &[Input]) -> bool {
        self.dtype.is_none() && inputs.iter().all(|it| it.header.scalar.kind == Kind::Bool)
    }

    /// What `--type` calls `dtype` in the precision that was asked for.
    fn mode_name(&self, dtype: DType) -> &'static str {
        let is_it = |mode: &Mode| (mode.dtype(), mode.precision()) == (dtype, self.precision);
        (Mode::ALL.into_iter().find(is_it)).map_or(dtype.name(), Mode::name)
    }

    /// Beside floats this is NumPy's promotion. Integers alone take `f64`, in which their sums stay
    /// exact the longest. Without `f64` on the device, integers are judged later, by their values.
    fn choose_type(&self, inputs: &[Input], device: &Device) -> Result<DType, Failure> {
        if !device.info().offers(self.precision) {
            let plain = self.dtype.unwrap_or(DType::F32);
            return Err(Failure::Usage(format!(
                "{device} has no {}, which needs CUDA and compute capability 8.0; --type {plain} \
                 runs everywhere, and --device takes another",
                self.mode_name(plain)
            )));
        }
        let scalars = || inputs.iter().map(|input| input.header.scalar);
        let floats = || scalars().filter(|scalar| scalar.part().kind == Kind::Float);
        let is_single = inputs.is_empty()
            || self.is_logical(inputs)
            || (floats().count() > 0 && scalars().all(|it| it.fits_f32()));
        let has_double = device.info().supports(DType::F64);
        let is_complex = match self.dtype {
            Some(dtype) => dtype.is_complex(),
            None => scalars().any(|scalar| scalar.kind == Kind::Complex),
        };
        let (single, double) = match is_complex {
            true => (DType::C32, DType::C64),
            false => (DType::F32, DType::F64),
        };
        let dtype = self.dtype.unwrap_or_else(|| {
            match is_single || (!has_double && floats().all(|it| it.fits_f32())) {
                true => single,
                false => double,
            }
        });
        match device.info().supports(dtype) {
            true => Ok(dtype),
            false => Err(Failure::Usage(format!(
                "{device} has no {dtype}; --type {single} rounds the inputs, and --device takes another"
            ))),
        }
    }

    fn plan<T: Element>(&self, device: &Device, network: &Network) -> Result<EinsumPlan<T>, Error> {
        let shapes: Vec<_> = (0..network.operand_count())
            .map(|at| network.shape(at))
            .collect();
        let limited = |bytes| PlanOptions::new().memory_limit(bytes);
        let options = self.memory_limit.map(limited).unwrap_or_default();
        EinsumPlan::new(
            device,
            &self.spec,
            &shapes,
            options.precision(self.precision),
        )
    }

    /// The cheapest order whose results between steps keep to the memory limit.
    fn order<T: Element>(&self, network: &Network) -> Result<Order, Failure> {
        let cap =
            |bytes| u128::from(bytes) / crosskern_ops::intermediate_type(T::DTYPE).size() as u128;
        let order = network.order_within(self.memory_limit.map_or(u128::MAX, cap));
        order.map_err(|error| Failure::Usage(error.to_string()))
    }

    fn compute_logically(
        &self,
        device: &Device,
        network: &Network,
        inputs: Vec<Input>,
        out: &Path,
        observer: &mut Observer<'_>,
    ) -> Result<(), Failure> {
        let (order, shape) = (self.order::<f32>(network)?, network.output_shape());
        let operands = (inputs.into_iter()).map(|input| self.load(device, input, true, observer));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        let truths = exact::logical(network, &order, &operands).map_err(blame)?;
        write(out, npy::of_booleans(&shape), &truths)?;
        announce(out, "bool", &shape, device, observer);
        Ok(())
    }

    fn compute<T: Element>(
        &self,
        device: &Device,
        network: &Network,
        inputs: Vec<Input>,
        out: &Path,
        observer: &mut Observer<'_>,
    ) -> Result<(), Failure> {
        let plan = self.plan::<T>(device, network).map_err(blame)?;
        let is_exact = self.dtype.is_none()
            && inputs
                .iter()
                .all(|it| it.header.scalar.part().kind != Kind::Float);
        let operands = inputs
            .into_iter()
            .map(|input| self.load(device, input, is_exact, observer));
        let operands = operands.collect::<Result<Vec<Tensor<T>>, _>>()?;
        if is_exact {
            exact::require_exact(&plan, network, &operands)?;
        }
        let result = plan
            .run(&operands.iter().collect::<Vec<_>>())
            .map_err(blame)?;
        drop(operands);
        let (shape, elements) = (result.shape(), result.to_vec().map_err(blame)?);
        // NumPy has no bfloat16, and `f32` holds all its values.
        let (written, dtype) = if T::DTYPE == DType::BF16 {
            let wide: Vec<_> = elements.iter().map(|it| it.to_f64() as f32).collect();
            (write_numbers(out, shape, &wide), "bf16 values as f32")
        } else {
            (write_numbers(out, shape, &elements), T::DTYPE.name())
        };
        written?;
        announce(out, dtype, shape, device, observer);
        Ok(())
    }

    /// Uploads an operand, and tells of its conversion. With `is_exact`, no later step will round.
    fn load<T: Element>(
        &self,
        device: &Device,
        mut input: Input,
        is_exact: bool,
        observer: &mut Observer<'_>,
    ) -> Result<Tensor<T>, Failure> {
        let Converted { elements, rounded } = input.read::<T>()?;
        let (name, header, dtype) = (input.path.display(), &input.header, T::DTYPE);
        let scalar = header.scalar;
        let mut note = |what: String| observer(Event::Notice(&format!("{name}: {what}")));
        match rounded {
            Some(value) if self.dtype.is_none() => {
                return Err(Failure::Usage(format!(
                    "{name} holds the {scalar} {value}, which {dtype} cannot hold exactly; \
                     --type {dtype} allows rounding"
                )));
            }
            Some(value) => note(format!(
                "{scalar} converted to {dtype}, rounding {value} first"
            )),
            None if scalar.kind == Kind::Bfloat || (is_exact && scalar.kind == Kind::Bool) => {}
            None if scalar.to_string() == dtype.numpy_name() => {}
            None if scalar.part().kind == Kind::Float || is_exact => note(format!(
                "{scalar} converted to {dtype}, which holds its values exactly"
            )),
            None => note(format!(
                "{scalar} converted to {dtype}, which holds its values exactly; products and sums \
                 are those of {dtype}, and large ones round"
            )),
        }
        if header.surplus > 0 {
            note(format!(
                "{} bytes after the array are ignored",
                header.surplus
            ));
        }
        // In Fortran order the file holds the transpose, of which the operand is a view.
        let mut axes: Vec<_> = (0..header.shape.len()).collect();
        if header.is_fortran {
            axes.reverse();
        }
        let stored: Vec<_> = axes.iter().map(|&axis| header.shape[axis]).collect();
        let tensor = device.upload(&elements, stored);
        tensor
            .and_then(|tensor| tensor.permute(axes))
            .map_err(blame)
    }
}

/// For errors of a device that is already open.
fn blame(error: Error) -> Failure {
    match error.into() {
        Failure::Unavailable(what) => Failure::Failed(what),
        other => other,
    }
}

fn write_numbers<T: Element>(path: &Path, shape: &[usize], elements: &[T]) -> Result<(), Failure> {
    let header = match T::DTYPE.is_complex() {
        true => npy::of_complex_numbers(size_of::<T>(), shape),
        false => npy::of_floats(size_of::<T>(), shape),
    };
    write(path, header, bytemuck::cast_slice(elements))
}

/// Replaces the file at `path` in one step.
fn write(path: &Path, header: io::Result<Vec<u8>>, data: &[u8]) -> Result<(), Failure> {
    Destination::new(path, "--out").write(|file| {
        file.write_all(&header?)?;
        file.write_all(data)
    })
}

fn announce(
    out: &Path,
    dtype: &str,
    shape: &[usize],
    device: &Device,
    observer: &mut Observer<'_>,
) {
    let name = out.display();
    observer(Event::Notice(&format!(
        "wrote {name}: {dtype} of shape {shape:?}, from {device}"
    )));
}
