//! Checks the network against its files, and chooses the devices and the type.

use std::path::{Path, PathBuf};

use crosskern::{DType, Device};
use crosskern_check::npy::{Input, Kind};
use crosskern_einsum::{self as einsum, Network, Spec};
use crosskern_harness::{Mode, read_network};

use super::{Einsum, Labels, launcher};
use crate::event::Observer;
use crate::{Destination, Event, Failure};

/// A message lists the files of up to this many operands.
const MOST_LISTED: usize = 64;

/// A network whose files fit it.
pub(super) struct Bound {
    network: Network,
    path: Option<einsum::Path>,
    pub inputs: Vec<Input>,
}

/// The same with open devices, the first of which holds the operands.
pub(super) struct Task {
    pub network: Network,
    /// The order that its file has.
    pub path: Option<einsum::Path>,
    pub inputs: Vec<Input>,
    pub devices: Vec<Device>,
    pub dtype: DType,
}

impl Task {
    pub fn device_names(&self) -> String {
        Vec::from_iter(self.devices.iter().map(Device::to_string)).join(" and ")
    }
}

/// Refuses arrays that are not the operands of the network in `file`.
fn check_shapes(file: &Path, network: &Network, inputs: &[Input]) -> Result<(), Failure> {
    let (name, count) = (file.display(), network.operand_count());
    if inputs.len() != count {
        return Err(Failure::Usage(format!(
            "{name} has {count} operands, and the number of arrays is {}; name a .npy file for each, or one .npz with all",
            inputs.len()
        )));
    }
    match inputs
        .iter()
        .enumerate()
        .find(|(at, input)| input.header.shape != network.shape(*at))
    {
        Some((at, Input { path, header, .. })) => Err(Failure::Usage(format!(
            "{} has shape {:?}, but operand {at} of {name}, `{}`, has {:?}",
            path.display(),
            header.shape,
            network.term(network.labels(at)),
            network.shape(at)
        ))),
        None => Ok(()),
    }
}

/// The numbers of arrays such as `t0` to `t11`, if they stand in the order of their names and not of those numbers.
fn sorted_as_text(inputs: &[Input]) -> Option<Vec<u64>> {
    let names: Vec<_> = inputs
        .iter()
        .map(|it| it.path.file_stem()?.to_str())
        .collect::<Option<_>>()?;
    let stem = names
        .first()?
        .trim_end_matches(|it: char| it.is_ascii_digit());
    let numbers: Vec<u64> = names
        .iter()
        .map(|name| name.strip_prefix(stem)?.parse().ok())
        .collect::<Option<_>>()?;
    let mut run = numbers.clone();
    run.sort_unstable();
    // Some locales put `t10.npy` before `t1.npy`.
    let is_sorted = names.is_sorted() || names.is_sorted_by_key(|name| format!("{name}npy"));
    let is_run = run[0] <= 1 && run.iter().copied().eq(run[0]..run[0] + run.len() as u64);
    (is_sorted && is_run && numbers != run).then_some(numbers)
}

impl Einsum {
    pub(super) fn network_file(&self) -> Option<&PathBuf> {
        match &self.labels {
            Labels::File(path) => Some(path),
            Labels::Spec(_) => None,
        }
    }

    /// Checks the network and the files' headers against each other.
    pub(super) fn bind(
        &self,
        needs_data: bool,
        observer: &mut Observer<'_>,
    ) -> Result<Bound, Failure> {
        let bound = match &self.labels {
            Labels::Spec(text) => self.bind_spec(text, observer)?,
            Labels::File(file) => {
                let ((network, path), inputs) = (
                    read_network(file).map_err(Failure::Usage)?,
                    self.open_inputs(observer)?,
                );
                if needs_data || !self.inputs.is_empty() {
                    check_shapes(file, &network, &inputs)?;
                }
                Bound {
                    network,
                    path,
                    inputs,
                }
            }
        };
        if let Some(plan) = self
            .save_plan
            .as_deref()
            .map(|path| Destination::new(path, "--save-plan"))
        {
            plan.spare("the input", self.inputs.iter().chain(self.network_file()))?;
            plan.check()?;
        }
        Ok(bound)
    }

    fn bind_spec(&self, text: &str, observer: &mut Observer<'_>) -> Result<Bound, Failure> {
        let spec = Spec::parse(text).map_err(|error| {
            Failure::Usage(match text.ends_with('-') {
                true => format!("{error}\nquote the spec, since a shell takes `>` for itself"),
                false if text.ends_with(".json") => format!(
                    "{error}\nfor a network file, write --network {}",
                    text.escape_debug()
                ),
                false => error.to_string(),
            })
        })?;
        let inputs = self.open_inputs(observer)?;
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
            let operands: String = inputs
                .iter()
                .enumerate()
                .take(MOST_LISTED)
                .map(describe)
                .collect();
            Failure::Usage(format!("{error}{operands}"))
        })?;
        Ok(Bound {
            network,
            path: None,
            inputs,
        })
    }

    fn open_inputs(&self, observer: &mut Observer<'_>) -> Result<Vec<Input>, Failure> {
        let mut inputs = Vec::new();
        for path in &self.inputs {
            let mut arrays = Input::open_all(path)?;
            if let Some(numbers) = sorted_as_text(&arrays) {
                let mut numbered = Vec::from_iter(numbers.into_iter().zip(arrays));
                numbered.sort_by_key(|it| it.0);
                arrays = numbered.into_iter().map(|it| it.1).collect();
                observer(Event::Notice(&format!(
                    "the arrays of {} count by the numbers in their names",
                    path.display()
                )));
            }
            inputs.extend(arrays);
        }
        if sorted_as_text(&inputs).is_some() {
            return Err(Failure::Usage("the files are in the order of a shell's pattern, with 10 before 2; name them by their numbers, as in t{0..99}.npy".into()));
        }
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
        Ok(inputs)
    }

    pub(super) fn task(
        &self,
        Bound {
            network,
            path,
            inputs,
        }: Bound,
    ) -> Result<Task, Failure> {
        let is_summed_on_host = self.slices.is_some() || self.is_scaled;
        if is_summed_on_host && self.is_exact(&inputs) {
            return Err(Failure::Usage(
                "--slices and --scaled cannot keep integers and booleans exact; --type f64 allows rounding".into(),
            ));
        }
        let devices = self.open_devices()?;
        let dtype = match self.is_logical(&inputs) {
            true => DType::Bool,
            false => self.choose_type(&inputs, &devices[0])?,
        };
        Ok(Task {
            network,
            path,
            inputs,
            devices,
            dtype,
        })
    }

    /// The best device of each selector, or with several selectors all of theirs.
    fn open_devices(&self) -> Result<Vec<Device>, Failure> {
        let device = match &self.devices[..] {
            [] => Device::best()?,
            [selector] => Device::open(selector)?,
            selectors => {
                let mut devices = Vec::<Device>::new();
                for selector in selectors {
                    for info in Device::select(selector)? {
                        if devices.iter().all(|known| known.info().id() != info.id()) {
                            devices.push(Device::from_info(&info)?);
                        }
                    }
                }
                return Ok(devices);
            }
        };
        let selector = self
            .devices
            .first()
            .cloned()
            .or_else(|| std::env::var("CROSSKERN_DEVICE").ok());
        Ok(vec![match self.slices.is_some()
            && !selector.is_some_and(|it| {
                it.split_once(':')
                    .is_some_and(|it| it.1.trim().parse::<usize>().is_ok())
            }) {
            true => launcher::own_device(device)?,
            false => device,
        }])
    }

    /// Whether the inputs are integers or booleans, whose result must not be rounded.
    pub(super) fn is_exact(&self, inputs: &[Input]) -> bool {
        let is_whole = |input: &Input| input.header.scalar.part().kind != Kind::Float;
        self.dtype.is_none() && !inputs.is_empty() && inputs.iter().all(is_whole)
    }

    /// Whether the result is boolean, as NumPy's is when all operands are.
    fn is_logical(&self, inputs: &[Input]) -> bool {
        self.is_exact(inputs) && inputs.iter().all(|it| it.header.scalar.kind == Kind::Bool)
    }

    /// What `--type` calls `dtype` in the precision that was asked for.
    pub(super) fn mode_name(&self, dtype: DType) -> &'static str {
        let is_it = |mode: &Mode| (mode.dtype(), mode.precision()) == (dtype, self.precision);
        (Mode::ALL.into_iter().find(is_it)).map_or(dtype.name(), Mode::name)
    }

    /// Beside floats this is NumPy's promotion. Integers alone take `f64`, in which their sums stay
    /// exact the longest. Without `f64` on the device, integers are judged later, by their values.
    fn choose_type(&self, inputs: &[Input], device: &Device) -> Result<DType, Failure> {
        if !device.info().offers(self.precision) {
            let plain = self.dtype.unwrap_or(DType::F32);
            return Err(Failure::Usage(format!(
                "{device} has no {}, which needs {}; --type {plain} \
                 runs everywhere, and --device takes another",
                self.mode_name(plain),
                self.precision.needs()
            )));
        }
        let scalars = || inputs.iter().map(|input| input.header.scalar);
        let floats = || scalars().filter(|scalar| scalar.part().kind == Kind::Float);
        let is_single =
            inputs.is_empty() || (floats().count() > 0 && scalars().all(|it| it.fits_f32()));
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
}
