//! Element-wise arithmetic and reductions, against references on the host.
//!
//! A new [`Function`](crosskern_ops::Function) joins every case through its value in `reference`.

mod elements;
mod limits;
mod placed;
mod reductions;
mod reference;

use crosskern_core::{DType, Job, Result};
use crosskern_ops::{Array, Expression, Function, Reduction};

use super::session::Session;
use super::{Body, Case};
use crate::Mode;

/// Cases that run for each element type.
const TYPED: &[(&str, Body)] = &[
    ("views", elements::views),
    ("accuracy", elements::accuracy),
    ("non_finite", elements::non_finite),
    ("scale", elements::scale),
    ("sums", reductions::sums),
    ("maxima", reductions::maxima),
    ("non_finite_maxima", reductions::non_finite_maxima),
];

/// Cases about something other than the element type, which run on `f32`.
const UNTYPED: &[(&str, Body)] = &[
    ("empty", limits::empty),
    ("many_axes", limits::many_axes),
    ("shapes_share_kernels", limits::shapes_share_kernels),
    ("small_bindings", limits::small_bindings),
    ("small_grids", limits::small_grids),
    ("long_axis", limits::long_axis),
    ("refusals", limits::refusals),
    ("replay", limits::replay),
];

fn map<const N: usize>(
    s: &Session<'_>,
    function: Function,
    inputs: [&Array; N],
    output: &Array,
) -> Result<Job> {
    let inputs = inputs.map(|it| Expression::input(it.clone()));
    s.planner.evaluate(
        function.name(),
        &Expression::apply(function, inputs)?,
        output,
    )
}

fn max_axis(s: &Session<'_>, input: &Array, axis: usize, output: &Array) -> Result<Job> {
    let maxima = Expression::input(input.clone()).reduce(Reduction::Max, [axis])?;
    s.planner.evaluate("max_axis", &maxima, output)
}

pub(super) fn cases() -> Vec<Case> {
    let case = |name, dtype, body| Case {
        name,
        mode: Mode::full(dtype),
        body,
    };
    let mut all = Vec::new();
    for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16] {
        let typed = TYPED.iter();
        all.extend(
            typed.map(|&(name, body)| case(format!("arithmetic::{name}::{dtype}"), dtype, body)),
        );
    }
    let untyped = UNTYPED.iter();
    all.extend(untyped.map(|&(name, body)| case(format!("arithmetic::{name}"), DType::F32, body)));
    all
}
