//! The [`Backend`] trait, and the one safe layer over any backend.
//!
//! A backend translates a dozen calls on bytes and launch lists into one driver's API. It holds no
//! policy and knows no operation. [`Runtime`] adds, once for all backends, the limit and argument
//! checks, buffer lifetimes, the memory pool, the kernel cache and recording. Everything above it
//! sees a runtime through [`Executor`], whose handles carry no backend type.
//!
//! Each device has one in-order main queue. Two operations on it never overlap, whichever threads they
//! come from, and a buffer can be reused as soon as its last use is enqueued. Only a [`Transfer`] runs
//! beside it, in order with all work on the same buffer.
//!
//! Only what the `crosskern` crate re-exports is a stable interface. An item of such a type that
//! only the project's own crates may use is `#[doc(hidden)]`.

mod backend;
mod buffer;
mod capabilities;
mod clock_rate;
mod dtype;
mod element;
mod error;
mod executor;
mod foreign;
mod host;
mod info;
mod kernel;
mod launch;
mod native;
mod plan;
mod pool;
mod precision;
#[doc(hidden)]
pub mod preprocess;
mod profiles;
mod queue;
mod raw;
mod recording;
mod runtime;
mod signature;
mod source;
mod tensor_map;
mod timing;
mod trace;
mod transfer;
mod trials;

pub use backend::{Backend, NativeQueue, RawLaunch};
pub use buffer::Buffer;
pub use capabilities::{Capabilities, MatrixInstruction, MatrixUnit, Speed};
pub use clock_rate::ClockRate;
pub use dtype::{Compute, DType, Format, Number, Scalar};
pub use element::{
    Complex, ComplexElement, Element, FloatElement, InexactElement, IntegerElement, Storable, bf16,
    c32, c64, f16,
};
pub use error::{Error, Result};
pub use executor::Executor;
pub use foreign::Foreign;
pub use host::host_buffer;
pub use info::{DeviceInfo, DeviceKind, Language, Limits};
pub use kernel::{Kernel, KernelInfo};
pub use launch::{Arg, Grid, Launch, Window};
pub use native::{NativeArg, NativeFn, Workgroup};
pub use plan::{Job, Plan, Slot, Step};
pub use pool::{MemoryUsage, size_class};
pub use precision::Precision;
pub use queue::{Direction, Event, Pinned, PinnedCopy, PinnedMemory, ReplayMethod};
pub use recording::Recording;
pub use runtime::Runtime;
pub use signature::{NumberType, Occupancy, Parameter, ParameterKind, Signature};
pub use source::Source;
pub use tensor_map::TensorMap;
pub use timing::{Clock, Timing};
pub use trace::{KernelTime, Trace, TraceSummary};
pub use transfer::{HostBuffer, Transfer};
