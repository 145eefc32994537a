//! Fast, verified einsum, matmul and saxpy on whatever hardware a program meets: CPU, CUDA, OpenCL
//! or wgpu.
//!
//! ```
//! use crosskern::Device;
//!
//! let dev = Device::best()?;
//! let a = dev.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
//! let mut c = a.matmul(&a.t())?;
//! c.saxpy(-1.0, &dev.full(10.0, [2, 2])?)?;
//! assert_eq!(c.to_vec()?, [4.0, 22.0, 22.0, 67.0]);
//! let trace = crosskern::einsum("ij,ij->", &[&a, &a])?;
//! assert_eq!(trace.to_vec()?, [91.0]);
//! # Ok::<(), crosskern::Error>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | Products | [`Tensor::matmul`], [`einsum()`], [`EinsumPlan`], [`Options`] |
//! | Large tensor networks | [`Network`], [`PlanOptions`], [`EinsumOrder`], [`Share`] |
//! | Formulas that run as one kernel | [`Expr`], from operators on a `&Tensor` or from [`Tensor::expr`] |
//! | Single operations | [`Tensor::add`], `exp`, `sum`, `max_axis` and others, and `item` to read one number |
//! | Updates in place | [`Tensor::assign`], `saxpy`, `scale`, `fill` and `copy_from` |
//! | Picking and joining | [`Tensor::take`], [`concat()`], [`stack`] |
//! | Complex numbers | [`c32`], [`c64`], [`Tensor::conj`], `real` and `imag`, [`Expr::complex`] |
//! | Random numbers | [`Device::uniform`], [`Device::normal`] |
//! | Loops of small steps | [`Device::record`] |
//! | Copies that overlap with work | [`Device::pinned`], [`Tensor::write_async`] |
//! | Memory shared with another library | [`Device::import`], [`Device::adopt`], [`AnyTensor::address`] |
//! | Where the time goes | [`Device::time`], [`Device::start_trace`] |
//! | Your own kernel, or backend | [`Device::launch`], [`backend`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cpu` (the default), `cuda`, `opencl`, `wgpu` | A backend each. Drivers load at run time, so building needs none of them. |
//! | `all` | The four backends |
//! | `ndarray` | Conversions between tensors and the arrays of ndarray 0.17 |
//! | `json` | Network and plan files: `Network::from_json` and `to_json` |
//! | `harness` | `Device::bench`, `Device::tune`, and the modules `check` and `conformance` |
//! | `criterion` | The same, and the module `criterion`: the device's clock for criterion 0.8 |
//!
//! # Order and sharing
//!
//! A [`Device`] has one queue. Its operations run one at a time, in the order of the calls from all
//! threads, and a call may return before its work is done. Only a [`Transfer`] runs beside the queue,
//! still in order with all work on its tensor.
//!
//! Cloning a device or a [`Tensor`], or taking a view, copies no data. A write through one handle
//! shows through every other, after the operation as a whole. Both are `Send` and `Sync`.
//!
//! # Errors
//!
//! Wrong arguments are refused at the call, and leave the device usable. Each function names its own
//! errors. These can come from any that works on a device:
//!
//! | [`Error`] | When |
//! |---|---|
//! | [`WrongDevice`](Error::WrongDevice) | A tensor or kernel is of another device, or of another opening of this one. |
//! | [`Unsupported`](Error::Unsupported) | The device lacks the element type. |
//! | [`OutOfMemory`](Error::OutOfMemory), [`Limit`](Error::Limit) | The result or a temporary does not fit, on the device or on the host. |
//! | [`Compile`](Error::Compile) | The driver refuses a kernel. |
//! | [`Driver`](Error::Driver) | The driver fails. A fault inside a kernel surfaces late: at the next [`Device::sync`] or download at the latest. |
//!
//! # Compatibility
//!
//! What this reference shows keeps working. Releases add functions, element types, trait methods with
//! defaults, and fields and variants of types that are `#[non_exhaustive]`. Hidden items, the
//! other `crosskern-*` crates, implementations of serde's traits and the texts of messages may change.
//! The interface has types of `half` 2 and `num-complex` 0.4, and the trait `Pod` of `bytemuck` 1.

#![warn(missing_debug_implementations)]

mod arithmetic;
pub mod backend;
#[cfg(feature = "harness")]
pub mod check;
mod complex;
#[cfg(feature = "harness")]
pub mod conformance;
#[cfg(feature = "criterion")]
pub mod criterion;
mod device;
mod dispatch;
mod einsum;
mod expr;
mod foreign;
mod indices;
mod join;
mod launch;
mod listing;
#[cfg(feature = "ndarray")]
mod ndarray;
mod options;
mod print;
mod random;
#[doc(hidden)]
pub mod raw;
mod recording;
mod registry;
#[cfg(feature = "results")]
pub mod results;
mod select;
mod tensor;
#[cfg(feature = "harness")]
mod timing;
mod transfer;
#[cfg(feature = "harness")]
mod tune;
mod untyped;
mod view;

pub use crosskern_core::{
    Capabilities, Clock, Complex, ComplexElement, DType, DeviceInfo, DeviceKind, Element, Error,
    FloatElement, Grid, HostBuffer, InexactElement, IntegerElement, Kernel, KernelInfo, KernelTime,
    Language, Limits, MatrixInstruction, MatrixUnit, MemoryUsage, Precision, ReplayMethod, Result,
    Source, Storable, Timing, Trace, TraceSummary, Transfer, Workgroup, bf16, c32, c64, f16,
};
pub use device::Device;
pub use einsum::{
    EinsumOrder, EinsumPlan, EinsumProgress, EinsumStep, Network, PlanOptions, Share, ShareSum,
    Subscripts, einsum, einsum_into,
};
pub use expr::{Axes, Bits, Expr, IntoExpr};
pub use foreign::ForeignArray;
pub use join::{concat, stack};
pub use launch::KernelArg;
pub use options::{Factor, Options};
pub use recording::Recording;
pub use registry::Discovery;
pub use tensor::Tensor;
#[cfg(feature = "harness")]
pub use timing::{BenchOptions, Benchmark};
#[cfg(feature = "harness")]
pub use tune::{TuneProgress, TuneRejection, TuneWinner, Tuning};
pub use untyped::AnyTensor;

/// Opens a device for the project's own harness. This is no part of the stable interface.
#[doc(hidden)]
pub fn open_executor(info: DeviceInfo) -> Result<Box<dyn crosskern_core::Executor>> {
    use dispatch::Dispatch;
    registry::open(info).map(Dispatch::into_executor)
}

/// Refuses a variable with which some device would not open, and loads no driver. This is no part of
/// the stable interface.
#[doc(hidden)]
pub fn check_variables() -> Result<()> {
    #[cfg(feature = "opencl")]
    crosskern_opencl::TimerOptions::from_env()?;
    crosskern_ops::Settings::check_env()
}

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")))]
struct Readme;

// These pages are in the repository alone. A build leaves them unread.
#[cfg(all(doctest, feature = "cpu", feature = "harness", feature = "ndarray"))]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

#[cfg(all(doctest, feature = "cpu"))]
#[doc = include_str!("../../../docs/expressions.md")]
struct ExpressionsPage;

#[cfg(all(doctest, feature = "cpu", feature = "json"))]
#[doc = include_str!("../../../docs/networks.md")]
struct NetworksPage;

#[cfg(all(doctest, feature = "cpu", feature = "criterion"))]
#[doc = include_str!("../../../docs/timing.md")]
struct TimingPage;

#[cfg(all(doctest, feature = "results"))]
#[doc = include_str!("../../../docs/compare.md")]
struct GatesPage;
