//! Plans for devices that take CUDA C, OpenCL C or WGSL.
//!
//! [`pieces`] cuts a form until each piece is within the device's limits. For each piece, every
//! [`family`] of kernels offers a way to compute it with its predicted time on a [`machine`], and
//! [`steps`] turns the best into launches, which [`watchdog`] keeps short.

mod access;
mod arrange;
mod boxed;
mod catalog;
mod cooperative;
mod direct;
mod elementwise;
mod family;
mod hopper;
mod interface;
mod limits;
mod machine;
mod mma;
mod model;
mod panel;
mod peak;
mod pieces;
mod printed;
mod residues;
mod splits;
mod steps;
#[cfg(test)]
mod tests;
mod tiled;
mod watchdog;
mod workspace;

use crosskern_core::{DType, DeviceInfo, Plan, Source};

pub(crate) use boxed::takes_any_layout;
pub(crate) use mma::is_too_short_to_split;
pub(crate) use peak::{matrix_peak, peak, split_parts};
pub(crate) use residues::{hides_residues, is_for_residues, plan_in_residues};

use crate::Settings;
use crate::form::{Form, Obstacle};
use family::{Family, Offer};
use machine::Machine;
use steps::Builder;

/// Of two equal offers, that of the earlier family is taken.
const FAMILIES: [&dyn Family; 9] = [
    &elementwise::Elementwise,
    &direct::Direct,
    &tiled::Tiled,
    &mma::MmaSync,
    &hopper::Wgmma,
    &hopper::Halves,
    &cooperative::Matrices,
    &panel::Panel,
    &boxed::Boxes,
];

pub(crate) fn plan(info: &DeviceInfo, settings: &Settings, work: &Form) -> Result<Plan, Obstacle> {
    let mut machine = Machine::new(info, work.dtype, settings);
    let forced = settings.candidate.as_deref().and_then(|name| {
        let has_it = |family: &&dyn Family| family.candidates(&machine).iter().any(|it| it == name);
        Some((FAMILIES.into_iter().find(has_it)?, name))
    });
    let plan_on = |machine: &Machine| {
        let mut builder = Builder::new(machine);
        pieces::cover(machine, work, &mut |piece| {
            let demanded =
                forced.and_then(|(family, name)| family.offer(machine, piece, Some(name)));
            let best = demanded.or_else(|| {
                FAMILIES
                    .iter()
                    .fold(None, |best: Option<Box<dyn Offer>>, family| {
                        let to_beat = best.as_ref().map_or(f64::INFINITY, |it| it.cycles());
                        let offer = family.bid(machine, piece, to_beat);
                        offer
                            .filter(|it| best.is_none() || it.cycles() < to_beat)
                            .or(best)
                    })
            });
            best.expect("the printed kernels compute any form")
                .emit(&mut builder)
        })?;
        Ok(builder.finish())
    };
    let plan = plan_on(&machine)?;
    if plan.workspace_bytes() <= settings.workspace_bytes {
        return Ok(plan);
    }
    // Few plans have totals, so only those make room for them.
    machine.workspace_bytes = machine.workspace_bytes.saturating_sub(machine.totals_bytes);
    plan_on(&machine)
}

pub(crate) fn candidates(info: &DeviceInfo, settings: &Settings, dtype: DType) -> Vec<String> {
    let machine = Machine::new(info, dtype, settings);
    FAMILIES
        .iter()
        .flat_map(|family| family.candidates(&machine))
        .chain(residues::candidates(&machine, settings))
        .collect()
}

/// Built-in kernels for `info`, covering every kernel file, each tile of the tiled and the Hopper
/// kernel, and a sample of the other parameters.
pub fn shipped_sources(info: &DeviceInfo) -> Vec<Source> {
    let mut sources = crosskern_kernels::studies::sources(info.language, info.has_f64);
    for &dtype in DType::ALL
        .iter()
        .filter(|&&it| it.is_float() && info.supports(it))
    {
        let machine = Machine::new(info, dtype, &Settings::default());
        sources.extend(FAMILIES.iter().flat_map(|family| family.samples(&machine)));
        sources.extend(peak::samples(&machine));
        sources.extend(residues::samples(&machine));
    }
    sources
}

/// The seconds of a multiply-add in `real`, of moving a byte, and of a launch.
pub(crate) fn seconds_per_unit(info: &DeviceInfo, real: DType) -> [f64; 3] {
    const MANY: usize = 1 << 30;
    let machine = machine::Machine::new(info, real, &Settings::default());
    let seconds = |cycles: f64| machine.time(cycles).as_secs_f64();
    [
        seconds(machine.arithmetic_cycles(MANY as f64)) / MANY as f64,
        seconds(machine.memory_cycles(MANY / real.size())) / MANY as f64,
        seconds(machine::LAUNCH),
    ]
}
