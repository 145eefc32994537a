//! Plans products for Hopper's tensor cores: which way round, which tile, and how many splits of k.

mod copies;
mod halves;
mod launch;
mod matrices;
mod model;

use crosskern_core::Source;
use crosskern_kernels::gpu::{HopperOperands, HopperTile};

use super::access::is_stored_along_m;
use super::direct::split_steps;
use super::family::{Family, Offer, is_for_tiles};
use super::limits::Excess;
use super::machine::Machine;
use super::mma::is_too_short_to_split;
use super::splits::Splits;
use super::steps::Builder;
use super::workspace::{Order, WORKSPACE, first_free};
use crate::form::{A, B, Form};
pub(super) use halves::Halves;
use launch::Product;
use matrices::{Matrices, Way};
use model::{Counts, tiles};

/// Where the workspace is short, an input is cut into parts of no fewer rows than this.
const FEWEST_ROWS: usize = 512;
/// The planes start at a multiple of this many elements, on a cache line.
const REGION: usize = 32;

fn name(tile: HopperTile) -> String {
    format!("hopper-{tile}")
}

pub(super) struct Wgmma;

impl Family for Wgmma {
    fn candidates(&self, machine: &Machine) -> Vec<String> {
        tiles(machine).map(name).collect()
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        let forced = demand.and_then(|demand| tiles(machine).find(|&tile| name(tile) == demand));
        Some(Box::new(
            is_for_tiles(work, demand).then(|| HopperChoice::best(machine, work, forced))??,
        ))
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        model::samples(machine)
    }
}

/// A way to run the kernel.
struct HopperChoice {
    way: Way,
    tile: HopperTile,
    splits: Splits,
    /// The input whose rows must be cut first, for its copies to fit the workspace.
    too_large: Option<usize>,
    cycles: f64,
}

impl HopperChoice {
    /// The fastest way, with the tile `forced` if there is one.
    fn best(machine: &Machine, work: &Form, forced: Option<HopperTile>) -> Option<Self> {
        let operands = model::operands(machine)?;
        let is_short = is_too_short_to_split(machine.precision, work);
        if work.k.is_empty() || (is_short && forced.is_none()) {
            return None;
        }
        let mut best: Option<Self> = None;
        for way in Way::all(work) {
            let planes = planes_of(&way, operands).map_or(0, |planes| planes.words().len());
            let taken = first_free(&way.work) + planes;
            let room = machine.workspace_elements();
            let too_large = match taken > room {
                true => match input_to_cut(work, &way, planes, room) {
                    None => continue,
                    input => input,
                },
                false => None,
            };
            for tile in tiles(machine).filter(|&tile| forced.is_none_or(|it| it == tile)) {
                let counts = Counts::new(machine, &way.work, tile);
                let most = machine.max_splits(taken + REGION, work.outputs(), counts.items);
                let filling = [1, 2].map(|rounds| rounds * counts.places / counts.items);
                let wanted = [1, 2, 3, filling[0], filling[1]];
                let can_join = tile.cluster == 1 && operands != HopperOperands::Split;
                let whole = model::kernel(machine, &way, &way.work, tile, Splits::NONE);
                let join_space = whole.filter(|_| can_join).map(model::join_space);
                let sizes = [counts.items, counts.slices, 1];
                for splits in Splits::candidates(machine, sizes, (wanted, most), join_space) {
                    let Some(kernel) = model::kernel(machine, &way, &way.work, tile, splits) else {
                        continue;
                    };
                    let cycles = model::cycles(machine, &way, kernel, splits);
                    if best.as_ref().is_none_or(|best| cycles < best.cycles) {
                        best = Some(Self {
                            way: way.clone(),
                            tile,
                            splits,
                            too_large,
                            cycles,
                        });
                    }
                }
            }
        }
        // Its workgroups stay resident, so a launch cannot be cut into ranges of them.
        best.filter(|best| !machine.is_too_long(best.cycles))
    }
}

impl Offer for HopperChoice {
    fn cycles(&self) -> f64 {
        self.cycles
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        let (machine, work) = (builder.machine(), &self.way.work);
        if let Some(input) = self.too_large {
            return Err(Excess::Rows(input));
        }
        let mut steps = Vec::new();
        for copy in &self.way.packs {
            steps.push(copies::step(machine, copy)?);
        }
        let operands = model::operands(machine);
        let planes = operands.and_then(|it| planes_of(&self.way, it));
        // They follow the copies and the partial results.
        let results = self.splits.results();
        let partial = work.outputs() * results * usize::from(results > 1);
        let offset = (first_free(work) + partial).next_multiple_of(REGION);
        let planes = planes.map(|planes| Matrices { offset, ..planes });
        // Partial results that lie as the output does are added up without a transposition.
        let order = match is_stored_along_m(work) {
            true => Order::AlongM,
            false => Order::AlongN,
        };
        let product = |work: &Form| {
            let kernel = model::kernel(machine, &self.way, work, self.tile, self.splits);
            Ok(Product {
                kernel: kernel.ok_or(Excess::Workgroups)?,
                splits: self.splits.count,
                cycles: self.cycles,
                inputs: self.way.inputs,
                planes: [None, planes],
                header: None,
            })
        };
        let step = |work: &Form| product(work)?.step(machine, work);
        let products = split_steps(machine, work, results, order, step)?;
        steps.extend(product(work)?.splitting(machine, &products[0]));
        steps.extend(products);

        let words = self.way.describe(name(self.tile)).join(", ") + &self.splits.to_string();
        builder.add(vec![name(self.tile)], words, steps);
        Ok(())
    }
}

/// The high and the low parts of each matrix of `b`, if these operands need them.
fn planes_of(way: &Way, operands: HopperOperands) -> Option<Matrices> {
    (operands == HopperOperands::Split).then(|| way.inputs[B].planes(4, 0))
}

/// The input of `work` whose rows to cut, if cuts can make the copies of `way` fit in `room`.
fn input_to_cut(work: &Form, way: &Way, planes: usize, room: usize) -> Option<usize> {
    let needs = [A, B].map(|position| {
        let input = position ^ usize::from(way.is_swapped);
        let is_copied = way.work.operands[position].home == WORKSPACE;
        let copy = way.work.elements_of(position) * usize::from(is_copied);
        // Rows that a broadcast repeats are all in the copy, but no cut tells them apart.
        let moving = [&work.m, &work.n][input].iter().chain(&work.batch);
        let moving = moving.filter(|axis| axis.strides[input] != 0);
        let rows: usize = moving.map(|axis| axis.size).product();
        let elements = copy + planes * usize::from(position == B);
        (elements, rows.div_ceil(2 * FEWEST_ROWS - 1), input)
    });
    let least: usize = needs.iter().map(|(all, parts, _)| all / parts).sum();
    let (.., input) = needs.into_iter().filter(|it| it.1 > 1).max()?;
    (least <= room).then_some(input)
}
