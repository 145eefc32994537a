//! Keeps each launch within the time of one submission.
//!
//! A long launch becomes several, each with a range of its workgroups. They compute what the whole
//! would, bit for bit, so a result does not depend on how fast its device was measured to be.

use std::sync::Arc;

use crosskern_core::{Slot, Step};

use super::limits::{Excess, grid};
use super::machine::Machine;
use crate::form::{Form, extent};

/// A sum of up to this many terms is not cut, since a launch's fixed costs are then most of its time.
const FEWEST_TERMS: usize = 1024;

/// Refuses a launch of `cycles` of which even one workgroup is too long. Only a shorter sum helps then.
///
/// Cutting a sum changes its rounding, so this goes by the profile and not by a measurement.
pub(super) fn check(
    machine: &Machine,
    work: &Form,
    workgroups: usize,
    cycles: f64,
) -> Result<(), Excess> {
    let rounds = workgroups.div_ceil(machine.units());
    let time = machine.unit_time(cycles / rounds as f64);
    match machine.info.limits.submission_time() {
        Some(most) if time > most && extent(&work.k) > FEWEST_TERMS => Err(Excess::Terms),
        _ => Ok(()),
    }
}

/// `step`, or if it is too long, launches of equal parts of its workgroups.
///
/// Every kernel takes such a range but Hopper's own, which are chosen only for short work, and those that join in clusters, which are
/// not chosen under a watchdog.
pub(super) fn in_ranges(machine: &Machine, step: Step) -> Vec<Step> {
    let (time, most) = (step.predicted, machine.info.limits.submission_time());
    // The first value of a kernel starts with its range.
    let first_value = step
        .args
        .iter()
        .enumerate()
        .find_map(|(at, arg)| match arg {
            Slot::Value(bytes) => Some((at, bytes)),
            _ => None,
        });
    let too_long = time.zip(most).filter(|(time, most)| time > most);
    let (Some((time, most)), Some((at, value))) = (too_long, first_value) else {
        return vec![step];
    };
    let (range, rest) = value.split_at(size_of::<[u32; 2]>());
    let [_, all]: [u32; 2] = bytemuck::pod_read_unaligned(range);
    let fitting = (f64::from(all) * most.div_duration_f64(time)) as u32;
    // Whole rounds of the units leave none idle, and fewer than one round would take no less time.
    let units = machine.info.compute_units.unwrap_or(1).max(1);
    let each = (fitting - fitting % units).max(units);
    let each = all.div_ceil(all.div_ceil(each)).next_multiple_of(units);
    let part = |first: u32| {
        let count = each.min(all - first);
        let mut args = step.args.clone();
        args[at] = Slot::Value([bytemuck::bytes_of(&[first, first + count]), rest].concat());
        let grid = grid(machine, count as usize, step.grid.workgroup[0]).ok()?;
        let grid = grid.with_local_bytes(step.grid.local_bytes);
        let mut part = Step::new(Arc::clone(&step.source), grid, args);
        part.predicted = Some(time.mul_f64(f64::from(count) / f64::from(all)));
        Some(part)
    };
    let parts: Option<_> = (0..all).step_by(each as usize).map(part).collect();
    parts.unwrap_or_else(|| vec![step])
}
