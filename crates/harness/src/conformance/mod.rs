//! One suite of named cases that every device must pass.
//!
//! Most cases hand a list of problems to the [`Verifier`](crate::Verifier), so each checks guard
//! zones, unchanged inputs, every element and the precision. Devices that compile kernels spend
//! most of the suite's time on that, so shapes are many where kernels are shared, and few where not.

mod arithmetic;
mod boxes;
mod candidates;
mod complex;
mod einsum;
mod errors;
mod faults;
mod generations;
mod limits;
mod operations;
mod problems;
mod property;
mod queue;
mod residues;
mod session;
mod tensor;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use crosskern_core::{DType, DeviceInfo, Executor, Result};

use crate::Mode;
use crosskern_core::Precision;
use session::{Check, Session, Stop};
use tensor::Scope;

/// Opens a device, perhaps with lowered limits.
pub type Opener = dyn Fn(DeviceInfo) -> Result<Box<dyn Executor>> + Send + Sync;

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum CaseResult {
    /// The device did all that was asked.
    Passed,
    /// What went wrong, and where.
    Failed(String),
    /// Why the case does not apply to the device.
    Skipped(String),
}

/// A device under test. It is opened once, at the first case, so that cases share compiled kernels.
pub struct Subject {
    info: DeviceInfo,
    open: Box<Opener>,
    device: OnceLock<Result<Box<dyn Executor>>>,
}

impl Subject {
    /// The device of `info`, which `open` opens.
    pub fn new(
        info: DeviceInfo,
        open: impl Fn(DeviceInfo) -> Result<Box<dyn Executor>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            info,
            open: Box::new(open),
            device: OnceLock::new(),
        }
    }
}

type Body = fn(&Session<'_>) -> Check;

/// What a case asks of the machine, in the order in which to start cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// It compiles many kernels, which takes long.
    ManyKernels,
    /// It is brief, and leaves room for others.
    Little,
    /// It judges the device's clock, or takes much of its memory, so nothing else may run.
    WholeDevice,
}

/// One named check.
pub struct Case {
    name: String,
    mode: Mode,
    body: Body,
}

impl Case {
    /// The name, such as `matmul::primes::f32`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How the case is best run beside others.
    pub fn demand(&self) -> Demand {
        let is_in = |parts: &[&str]| parts.iter().any(|part| self.name.contains(part));
        if is_in(&["every_kernel_is_timed", "over_2_31_elements"]) {
            Demand::WholeDevice
        } else if is_in(&[
            "candidates",
            "tensor::",
            "property::",
            "epilogues",
            "complex",
        ]) {
            Demand::ManyKernels
        } else {
            Demand::Little
        }
    }

    /// Runs the case. An error or a panic is a failure.
    pub fn run(&self, subject: &Subject) -> CaseResult {
        if !self.mode.is_on(&subject.info) {
            return CaseResult::Skipped(format!("{} is unsupported", self.mode));
        }
        let run = || {
            let open = || (subject.open)(subject.info.clone());
            let device = subject.device.get_or_init(open).as_deref();
            let device = device.map_err(Clone::clone)?;
            (self.body)(&Session::new(device, &*subject.open, self.mode)?)
        };
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(())) => CaseResult::Passed,
            Ok(Err(Stop::Skipped(why))) => CaseResult::Skipped(why),
            Ok(Err(Stop::Failed(what))) => CaseResult::Failed(what),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied());
                CaseResult::Failed(format!("panic: {}", text.unwrap_or("no message")))
            }
        }
    }
}

/// Cases that run for `f32`, `f64`, `c32` and `c64`.
const TYPED: &[(&str, Body)] = &[
    ("saxpy::sizes", operations::saxpy_sizes),
    ("saxpy::views", operations::saxpy_views),
    ("copy::views", operations::copies),
    ("fill::views", operations::fills),
    ("sum::views", operations::sums),
    ("matmul::primes", operations::primes),
    ("matmul::zero_and_one", operations::zero_and_one),
    ("matmul::alpha_beta", operations::alpha_beta),
    ("matmul::transposes", operations::transposes),
    ("matmul::batches", operations::batches),
    ("matmul::views", operations::matmul_views),
    ("contract::axis_groups", operations::axis_groups),
    ("contract::shared_buffer", operations::shared_buffer),
    ("limits::workspace", limits::workspace),
    ("limits::older_device", limits::older_device),
    ("property::matmul", property::matmuls),
    ("property::contractions", property::contractions),
    ("einsum::small_networks", einsum::small_networks),
    ("einsum::large_networks", einsum::large_networks),
    ("einsum::sliced_networks", einsum::sliced_networks),
    ("einsum::permutations", einsum::permutations),
    ("einsum::tiny_batches", einsum::tiny_batches),
];

/// Cases about the kernels themselves, which complex numbers share with their parts.
const REAL: &[(&str, Body)] = &[
    ("candidates::tile_edges", candidates::tile_edges),
    ("candidates::boxes", boxes::boxes),
    ("values::non_finite", values::non_finite),
    ("values::subnormals", values::subnormals),
];

/// Cases that run for each complex type and precision.
const COMPLEX: &[(&str, Body)] = &[
    ("complex::methods", complex::methods),
    ("complex::conjugates", complex::conjugates),
    ("complex::real_operands", complex::real_operands),
    ("complex::boxes", complex::boxes),
    ("complex::pieces", complex::pieces),
];

/// Cases about something other than the element type, which run on `f32`.
const UNTYPED: &[(&str, Body)] = &[
    ("limits::few_registers", limits::few_registers),
    ("limits::small_bindings", limits::small_bindings),
    ("limits::small_grids", limits::small_grids),
    ("limits::watchdog", limits::watchdog),
    ("limits::watchdog_cuts_sums", limits::watchdog_cuts_sums),
    ("limits::over_2_31_elements", limits::over_2_31_elements),
    ("einsum::many_axes", einsum::many_axes),
    ("einsum::edges", einsum::edges),
    ("einsum::longest_chain", einsum::longest_chain),
    ("einsum::memory_limit", einsum::memory_limit),
    ("queue::replay", queue::replay),
    ("queue::threads", queue::threads),
    ("queue::user_kernel", queue::user_kernel),
    ("errors::shapes", errors::shapes),
    ("errors::overlap", errors::overlap),
    ("errors::another_device", errors::another_device),
    ("errors::too_large", errors::too_large),
    ("errors::compile", errors::compile),
    ("errors::unsupported_type", errors::unsupported_type),
];

/// Cases named `tensor::TYPE::NAME`, so that a filter can take one type.
const TENSOR: &[(&str, Scope, Body)] = &[
    ("smallest", Scope::All, tensor::smallest),
    ("orientations", Scope::All, tensor::orientations),
    ("edges", Scope::All, tensor::edges),
    ("unaligned_rows", Scope::Halves, tensor::unaligned_rows),
    ("batches_and_axes", Scope::All, tensor::batches_and_axes),
    ("many_tiles", Scope::All, tensor::many_tiles),
    ("splits", Scope::Tiles, tensor::splits),
    ("clusters", Scope::Tiles, tensor::clusters),
    ("older_generations", Scope::All, tensor::older_generations),
    ("repeats", Scope::All, tensor::repeats),
    ("watchdog", Scope::Tiles, tensor::watchdog),
    ("wide_steps", Scope::Halves, einsum::wide_steps),
    ("cut_sums", Scope::Halves, limits::cut_sums),
    ("plain_candidates", Scope::Halves, tensor::plain_candidates),
    ("pairs", Scope::Halves, tensor::pairs),
    ("other_operations", Scope::Halves, tensor::other_operations),
    ("extremes", Scope::Split, values::extremes_when_split),
    ("panels", Scope::Residues, residues::panels),
    ("one_rounding", Scope::Residues, residues::one_rounding),
    ("plain_data", Scope::Residues, residues::plain_data),
];

/// All cases, in the order in which to run them.
pub fn cases() -> Vec<Case> {
    let typed = Mode::ALL.into_iter().flat_map(|mode| {
        let is_complex = mode.dtype().is_complex();
        let is_plain = mode == mode.dtype().accumulator().into();
        let lists = [
            (TYPED, is_plain),
            (REAL, is_plain && !is_complex),
            (
                COMPLEX,
                is_complex && mode.precision() != Precision::F64Split,
            ),
        ];
        let own = lists.into_iter().filter(|it| it.1).flat_map(|it| it.0);
        own.map(move |&(name, body)| (format!("{name}::{mode}"), mode, body))
    });
    let untyped = UNTYPED.iter().chain(faults::CASES);
    let untyped = untyped.map(|&(name, body)| (name.into(), DType::F32.into(), body));
    let tensor = Mode::ALL.into_iter().flat_map(|mode| {
        let own = TENSOR
            .iter()
            .filter(move |(_, scope, _)| scope.covers(mode));
        own.map(move |&(name, _, body)| Case {
            name: format!("tensor::{mode}::{name}"),
            mode,
            body,
        })
    });
    let case = |(name, mode, body)| Case { name, mode, body };
    let plain = typed.chain(untyped).map(case);
    plain.chain(arithmetic::cases()).chain(tensor).collect()
}
