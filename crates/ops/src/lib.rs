//! Planners: an operation, the layouts of its operands and a [`DeviceInfo`] in, launches out.
//!
//! Every operation becomes one or more forms: programs over groups of strided axes. The [`Planner`]
//! checks the operands, brings them into that form, and leaves the choice of kernels to the module for
//! the device's language. Planning touches no device: the result is a [`Job`] for an [`Executor`] to
//! run. An einsum or an [`Expression`] is a sequence of forms in one job, unless a [`Slicer`] runs it in slices.
//!
//! [`DeviceInfo`]: crosskern_core::DeviceInfo
//! [`Executor`]: crosskern_core::Executor
//! [`Job`]: crosskern_core::Job

mod arithmetic;
mod array;
mod buffers;
mod cache;
mod complex;
mod cpu;
mod einsum;
mod expression;
mod factors;
mod form;
mod gpu;
mod layout;
mod matmul;
mod matrix_trial;
mod network;
mod overlap;
mod placement;
mod planner;
mod probe;
mod select;
mod sequence;
mod settings;
mod speed;
mod transfer;
mod winners;

pub use arithmetic::reduced_shape;
pub use array::{Array, check_dtype};
pub use crosskern_core::host_buffer;
pub use crosskern_kernels::program::Function;
pub use expression::{
    Distribution, Expression, IndexCheck, MAX_NODES, Reduction, Side, sample_plans,
};
pub use form::Label;
pub use gpu::shipped_sources;
pub use layout::{Layout, broadcast_shape};
pub use matmul::matmul_shape;
pub use matrix_trial::with_tried_matrices;
pub use network::{
    Demands, Findings, FloatLimits, GoOn, LONGEST_RUN, Lift, MOST_UNGUARDED_OPERANDS, NetworkPlan,
    Notation, Octaves, Ranging, Room, Scaling, Schedule, Slicer, Stage, Terms, Tiling, addition,
    exact_copy, intermediate_type, lifted_copy, lifted_part, magnitude, operand_lifts, refusal,
    rough_time, safe_magnitude, sum_of_powers,
};
pub use planner::{Labelled, Planner};
pub use probe::PeakProbe;
pub use settings::{Settings, TensorCores};
pub use speed::with_speed;
pub use winners::{Class, TuningPoint, Winners};
