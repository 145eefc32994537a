//! Plans for devices that take CUDA C, OpenCL C or WGSL.
//!
//! [`pieces`] cuts a contraction until each piece is within the device's limits. For each piece, the
//! modules of the kernels offer a way to compute it with its predicted time on a [`machine`], and
//! [`steps`] turns the best into launches, which [`watchdog`] keeps short.

mod access;
mod arrange;
mod catalog;
mod direct;
mod elementwise;
mod hopper;
mod machine;
mod map;
mod mma;
mod model;
mod panel;
mod peak;
mod pieces;
mod steps;
#[cfg(test)]
mod tests;
mod tiled;
mod watchdog;
mod workspace;

use crosskern_core::{DType, DeviceInfo, Plan, Result};
use crosskern_kernels::Formula;
use crosskern_kernels::gpu::HopperTile;

pub use catalog::shipped_sources;
pub(crate) use mma::is_too_short_to_split;
pub(crate) use peak::peak;

use crate::Settings;
use crate::contraction::{Contraction, extent};
use catalog::{Candidate, Demand};
use machine::Machine;
use steps::{Builder, Excess, Piece};

/// Up to this many multiply-adds, any kernel takes about as long as its launch. Such products all
/// use the direct kernel, so that a new shape costs no compilation.
const SMALL_PRODUCT: usize = 1 << 18;

pub(crate) fn plan(info: &DeviceInfo, settings: &Settings, work: &Contraction) -> Result<Plan> {
    let mut machine = Machine::new(info, work.dtype, settings);
    let forced = settings.candidate.as_ref().and_then(|name| {
        let mut all = catalog::candidates(&machine).into_iter();
        all.find(|candidate| candidate.to_string() == *name)
    });
    let plan_on = |machine: &Machine| {
        let mut builder = Builder::new(machine);
        pieces::cover(machine, Piece::whole(work), &mut |piece| {
            choose(&mut builder, piece, forced)
        })?;
        Ok(builder.finish())
    };
    let plan = plan_on(&machine)?;
    if plan.workspace_bytes() <= settings.workspace_bytes {
        return Ok(plan);
    }
    // Few plans have totals, so only those make room for them.
    machine.workspace_bytes -= machine.totals_bytes;
    plan_on(&machine)
}

pub(crate) fn candidates(info: &DeviceInfo, settings: &Settings, dtype: DType) -> Vec<String> {
    let all = catalog::candidates(&Machine::new(info, dtype, settings));
    all.iter().map(ToString::to_string).collect()
}

/// Adds the launches of the best kernel for `piece`, or of `forced` if that can compute it.
fn choose(builder: &mut Builder, piece: &Piece, forced: Option<Candidate>) -> Result<(), Excess> {
    let (machine, work) = (builder.machine(), &piece.work);
    match work.formula {
        Formula::SumOfProducts => {}
        Formula::Map(function) => return map::emit(builder, piece, function),
        Formula::Largest => return direct::Choice::new(machine, work, false).emit(builder, piece),
    }
    let has_sum = !work.k.is_empty();
    let product = match forced {
        Some(Candidate::Direct { split }) if work.inputs > 0 => {
            return direct::Choice::new(machine, work, split).emit(builder, piece);
        }
        Some(Candidate::Elementwise(path)) if !has_sum => {
            return elementwise::emit(builder, piece, Some(path));
        }
        Some(Candidate::Panel) => match panel::Choice::new(machine, work) {
            Some(panel) if has_sum => return panel.emit(builder, piece),
            _ => None,
        },
        Some(Candidate::Tiled(demand)) => Product::tiled(machine, work, Some(demand)),
        Some(Candidate::Mma(demand)) => Product::mma(machine, work, Some(demand)),
        Some(Candidate::Hopper(tile)) => Product::hopper(machine, work, Some(tile)),
        _ => None,
    };
    if let Some(product) = product {
        return product.emit(builder, piece);
    }
    if !has_sum {
        return elementwise::emit(builder, piece, None);
    }

    let direct = direct::Choice::new(machine, work, false);
    let products: usize = work.groups().map(|group| extent(group)).iter().product();
    if products > SMALL_PRODUCT
        && let Some(panel) = panel::Choice::new(machine, work)
        && panel.suits(machine)
    {
        return panel.emit(builder, piece);
    }
    let best = (products > SMALL_PRODUCT).then(|| Product::best(machine, work));
    match best.flatten() {
        Some(product) if product.cycles() < direct.cycles => product.emit(builder, piece),
        _ => direct.emit(builder, piece),
    }
}

/// A way to run one of the kernels that multiply in tiles.
enum Product {
    Tiled(tiled::Choice),
    Mma(mma::Choice),
    Hopper(hopper::Choice),
}

impl Product {
    fn best(machine: &Machine, work: &Contraction) -> Option<Self> {
        let all = [
            Self::tiled(machine, work, None),
            Self::mma(machine, work, None),
            Self::hopper(machine, work, None),
        ];
        (all.into_iter().flatten()).min_by(|x, y| x.cycles().total_cmp(&y.cycles()))
    }

    fn tiled(machine: &Machine, work: &Contraction, demand: Option<Demand>) -> Option<Self> {
        tiled::Choice::best(machine, work, demand).map(Self::Tiled)
    }

    fn mma(machine: &Machine, work: &Contraction, demand: Option<mma::Demand>) -> Option<Self> {
        mma::Choice::best(machine, work, demand).map(Self::Mma)
    }

    fn hopper(machine: &Machine, work: &Contraction, tile: Option<HopperTile>) -> Option<Self> {
        hopper::Choice::best(machine, work, tile).map(Self::Hopper)
    }

    fn cycles(&self) -> f64 {
        match self {
            Self::Tiled(choice) => choice.cycles,
            Self::Mma(choice) => choice.cycles,
            Self::Hopper(choice) => choice.cycles,
        }
    }

    fn emit(self, builder: &mut Builder, piece: &Piece) -> Result<(), Excess> {
        match self {
            Self::Tiled(choice) => choice.emit(builder, piece),
            Self::Mma(choice) => choice.emit(builder, piece),
            Self::Hopper(choice) => choice.emit(builder, piece),
        }
    }
}
