//! Planners: an operation, the layouts of its operands and a [`DeviceInfo`] in, launches out.
//!
//! Every operation is a case of one contraction, `c = alpha * sum(a * b) + beta * c`, over groups
//! of strided axes. The [`Planner`] checks the operands, brings them into that form, and leaves the
//! choice of kernels to the module for the device's language. Planning touches no device: the result
//! is a [`Job`] for an [`Executor`] to run. An einsum is a sequence of contractions in one job.
//! Element-wise functions and maxima run over the same axes with another formula.
//!
//! [`DeviceInfo`]: crosskern_core::DeviceInfo
//! [`Executor`]: crosskern_core::Executor
//! [`Job`]: crosskern_core::Job

mod arithmetic;
mod array;
mod cache;
mod contraction;
mod cpu;
mod gpu;
mod layout;
mod matmul;
mod network;
mod overlap;
mod planner;
mod probe;
mod settings;
mod speed;
mod transfer;
mod winners;

pub use arithmetic::{broadcast_shape, reduced_shape};
pub use array::Array;
pub use contraction::Label;
pub use crosskern_core::host_buffer;
pub use crosskern_kernels::Function;
pub use gpu::shipped_sources;
pub use layout::Layout;
pub use matmul::matmul_shape;
pub use network::{NetworkPlan, Notation, Schedule, Stage, intermediate_type};
pub use planner::{Labelled, Planner, check_dtype};
pub use probe::PeakProbe;
pub use settings::{Settings, TensorCores};
pub use speed::with_speed;
pub use winners::{Choice, Class, Winners};
