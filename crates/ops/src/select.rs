//! Gives a form to the planner for the device's language, with the winner of its class if it has one.

use std::fmt::Write;

use crosskern_core::{DeviceInfo, Language, Plan, Precision, Result};

use crate::form::{A, Axis, B, C, Form, Obstacle, extent};
use crate::winners::MARK;
use crate::{Class, Settings, TuningPoint, complex, cpu, gpu};

/// No kernel has a wider access, in bytes.
const WIDEST_ACCESS: usize = 16;

/// Leaves the choice of kernels to the module for the device's language.
pub(crate) fn plan_kernels(
    info: &DeviceInfo,
    settings: &Settings,
    work: &Form,
) -> Result<Plan, Obstacle> {
    if gpu::is_for_residues(settings, work) {
        let plain = |settings: &Settings, piece: &Form| plan_kernels(info, settings, piece);
        return plan_with_winner(info, settings, work, |settings| {
            gpu::plan_in_residues(info, settings, work, &plain)
        });
    }
    if gpu::hides_residues(info, settings, work) {
        return Err(Obstacle::Fusion);
    }
    if work.dtype.is_complex() {
        return complex::plan(info, settings, work, &|settings, real| {
            plan_kernels(info, settings, real)
        });
    }
    let plan = |settings: &Settings| match info.language {
        Language::Rust => cpu::plan(info, settings, work),
        _ => gpu::plan(info, settings, work),
    };
    // Any other work has one kernel, so there is nothing to tune.
    match work.is_plain || work.is_float_product() {
        true => plan_with_winner(info, settings, work, plan),
        false => plan(settings),
    }
}

/// The same for a plain form, which has no simpler one to fall back on.
pub(crate) fn plan_plain(info: &DeviceInfo, settings: &Settings, work: &Form) -> Result<Plan> {
    plan_kernels(info, settings, work).map_err(|obstacle| obstacle.into_error(info))
}

/// What `plan` makes of `work` with its winner, where there is one that can compute it, and else
/// with `settings`. A choice that the settings force comes before any winner.
fn plan_with_winner(
    info: &DeviceInfo,
    settings: &Settings,
    work: &Form,
    plan: impl Fn(&Settings) -> Result<Plan, Obstacle>,
) -> Result<Plan, Obstacle> {
    let default = plan(settings)?;
    let choice = match (&settings.winners, &settings.candidate, settings.splits) {
        (Some(winners), None, None) => winners.choice_for(
            || class_of(info, settings, work),
            || work.outputs() * extent(&work.k),
        ),
        _ => TuningPoint::default(),
    };
    if choice == TuningPoint::default() {
        return Ok(default);
    }
    let is_granted = |plan: &Plan| choice.candidate.as_ref().is_none_or(|name| plan.uses(name));
    let mut forced = choice.forced_on(settings);
    // A winner may save time, but never at the cost of accuracy.
    if gpu::is_too_short_to_split(settings.precision, work) {
        forced.precision = Precision::Full;
    }
    Ok(match plan(&forced) {
        Ok(mut won) if is_granted(&won) && won.configuration != default.configuration => {
            won.configuration += MARK;
            won
        }
        _ => default,
    })
}

fn class_of(info: &DeviceInfo, settings: &Settings, work: &Form) -> Class {
    let device = (info.backend, &info.name, &info.driver, info.compute_units);
    let modes = (settings.precision, settings.tensor_cores, &settings.simd);
    let (kernels, workspace) = (crosskern_kernels::SOURCE_HASH, settings.workspace_bytes);
    let kind = (work.types(), work.inputs, work.shares_buffer, work.is_plain);
    // Sizes go in steps of half an octave, with the powers of two in the middle of theirs.
    let step = |size: usize| (2.0 * (size as f64).log2()).round() as u32;
    let shape = work.groups().map(|it| (it.len(), step(extent(it))));
    let mut text = format!("{device:?} {kernels} {modes:?} {workspace} {kind:?} {shape:?}");
    for operand in [A, B, C] {
        let is_dense = |axis: &Axis| axis.strides[operand] == 1;
        let dense_group = (work.groups().iter()).position(|it| it.iter().any(is_dense));
        let distances = work.axes().map(|axis| match is_dense(axis) {
            true => axis.size,
            false => axis.strides[operand].unsigned_abs(),
        });
        let widest = WIDEST_ACCESS / work.operands[operand].dtype.size();
        let bits = distances.fold(work.operands[operand].offset | widest, |all, it| all | it);
        let _ = write!(text, " {dense_group:?}/{}", bits.trailing_zeros());
    }
    Class(text)
}
