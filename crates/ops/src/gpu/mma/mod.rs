//! Plans products through the mma.sync kernel: which arrangement, which tile, and how many splits.

mod model;
mod tiles;

use std::fmt;

use crosskern_core::{DType, Precision, Source, Step};
use crosskern_kernels::gpu::{
    Kernel, Mma, MmaAccess, MmaOperands, MmaSchedule, MmaStores, MmaTile, Ranks, Variant,
};

use super::access::{aligned_run, is_stored_along_m};
use super::arrange::{Arrangement, arrangements};
use super::direct::{packing_steps, split_steps};
use super::family::{Family, Offer, is_for_tiles, named};
use super::interface::RANK_STEP;
use super::limits::Excess;
use super::machine::Machine;
use super::splits::Splits;
use super::steps::{self, Builder, Extent, plain_variant};
use super::workspace::{Order, has_plain_inputs};
use crate::form::{A, B, C, Form, extent};
use crate::{Settings, TensorCores};
use model::Model;

/// The widest copy from global to shared memory.
const VECTOR_BYTES: usize = 16;
/// The tiles along m that are visited together: usually, and where the output's rows should be written in order.
const BANDS: [u32; 2] = [8, 2];
/// In shorter sums of numbers with widely spread exponents, split operands come near or pass 1.25 times the error of
/// plain `f32`.
const LEAST_SPLIT_TERMS: usize = 352;

/// Whether `precision` asks for split operands where they would cost accuracy.
pub(crate) fn is_too_short_to_split(precision: Precision, work: &Form) -> bool {
    precision == Precision::F32Split && extent(&work.k) < LEAST_SPLIT_TERMS
}

/// What a caller can ask of the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Demand {
    Tile(MmaTile),
    /// Several splits of k.
    Split,
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tile(tile) => write!(f, "mma-{tile}"),
            Self::Split => f.write_str("mma-split"),
        }
    }
}

/// None where the device or the settings rule the kernel out.
fn demands(machine: &Machine) -> Vec<Demand> {
    let mut all = Vec::from_iter(tiles::rated(machine).map(|it| Demand::Tile(it.kernel.tile)));
    all.extend((!all.is_empty()).then_some(Demand::Split));
    all
}

pub(super) struct MmaSync;

impl Family for MmaSync {
    fn candidates(&self, machine: &Machine) -> Vec<String> {
        demands(machine).iter().map(ToString::to_string).collect()
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        let best = || {
            MmaChoice::best(
                machine,
                work,
                demand.and_then(|_| named(demands(machine), demand)),
            )
        };
        Some(Box::new(is_for_tiles(work, demand).then(best)??))
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        samples(machine)
    }
}

impl Offer for MmaChoice {
    fn cycles(&self) -> f64 {
        self.cycles
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        let (machine, work, tile) = (builder.machine(), &self.way.work, self.kernel.tile);
        let mut steps = packing_steps(machine, &self.way.packs)?;
        steps.extend(split_steps(
            machine,
            work,
            self.splits.results(),
            Order::AlongN,
            |work| self.step(machine, work),
        )?);
        let own = self.demand.unwrap_or(Demand::Tile(tile));
        let name = match own {
            Demand::Tile(_) => own.to_string(),
            Demand::Split => format!("{own}, {tile}"),
        };
        builder.add(
            vec![own.to_string()],
            self.way.describe(name, 1) + &self.splits.to_string(),
            steps,
        );
        Ok(())
    }
}

/// A kernel for each precision of the machine's type, with the tiles and the other parameters taking turns.
fn samples(
    &Machine {
        info, dtype: own, ..
    }: &Machine,
) -> Vec<Source> {
    let types = [
        (DType::F64, Precision::Full),
        (DType::F32, Precision::F32Split),
        (DType::BF16, Precision::Full),
        (DType::F32, Precision::Tf32),
        (DType::F16, Precision::Full),
    ];
    let source = |(nth, (dtype, precision)): (usize, _)| {
        let settings = Settings {
            precision,
            ..Settings::default()
        };
        let machine = Machine::new(info, dtype, &settings);
        // The second tile of `f64` is the one whose rows are no power of two.
        let position = if nth == 0 { 1 } else { nth - 1 };
        let kernel = tiles::rated(&machine).take(position + 1).last()?.kernel;
        let is_even = nth.is_multiple_of(2);
        let access = [!is_even, is_even].map(|along_k| MmaAccess {
            along_k,
            vector: if nth < 3 { 2 << nth } else { 1 },
        });
        let kernel = Kernel::Mma(Mma {
            access,
            stores: [MmaStores::Pairs, MmaStores::AlongN, MmaStores::AlongM][nth % 3],
            join: if is_even && machine.tensor_cores >= TensorCores::Wgmma {
                2
            } else {
                1
            },
            ..kernel
        });
        Some(kernel.source(&Variant {
            ranks: Ranks([if is_even { 1 } else { RANK_STEP }; 4]),
            ..plain_variant(&machine)
        }))
    };
    let due = types
        .into_iter()
        .enumerate()
        .filter(|(_, (dtype, _))| *dtype == own);
    due.filter_map(source).collect()
}

/// A way to run the kernel.
struct MmaChoice {
    way: Arrangement,
    kernel: Mma,
    splits: Splits,
    demand: Option<Demand>,
    cycles: f64,
}

impl MmaChoice {
    /// The fastest way; among those that meet `demand`, if any does.
    fn best(machine: &Machine, work: &Form, demand: Option<Demand>) -> Option<Self> {
        let is_short = is_too_short_to_split(machine.precision, work);
        let mut tiles = Vec::from_iter(tiles::rated(machine));
        if let Some(Demand::Tile(tile)) = demand {
            tiles.retain(|rated| rated.kernel.tile == tile);
        }
        if tiles.is_empty() || is_short && demand.is_none() {
            return None;
        }
        // An input of another type is converted by copying it.
        let mut ways = arrangements(machine, work, !has_plain_inputs(work));
        ways.retain(|way| has_plain_inputs(&way.work));
        let mut best: Option<((bool, f64), _, _, _)> = None;
        for way in &ways {
            let access = [A, B].map(|input| access(way, input));
            for rated in &tiles {
                let kernel = Mma {
                    access,
                    ..rated.kernel
                };
                let model = Model::new(machine, way, kernel, rated.rate);
                for splits in model.splits() {
                    let falls_short = demand == Some(Demand::Split) && splits == Splits::NONE;
                    let rank = (falls_short, model.cycles(splits));
                    if best.is_none_or(|(best, ..)| rank < best) {
                        best = Some((rank, way, kernel, splits));
                    }
                }
            }
        }
        best.map(|((_, cycles), way, kernel, splits)| Self {
            way: way.clone(),
            kernel,
            splits,
            demand,
            cycles,
        })
    }

    fn step(&self, machine: &Machine, work: &Form) -> Result<Step, Excess> {
        let tile = self.kernel.tile;
        let [tiles_m, tiles_n, slices] = model::tile_counts(work, tile);
        let schedule = MmaSchedule {
            tiles: [tiles_m as u32, tiles_n as u32],
            band: BANDS[usize::from(machine.wants_rows_in_order(work))],
            k_per_split: slices.div_ceil(self.splits.count) as u32 * tile.k,
            split_stride: work.outputs() as i32,
        };
        let workgroups = tiles_m * tiles_n * extent(&work.batch) * self.splits.count;
        let kernel = Kernel::Mma(Mma {
            // Partial results have a layout of their own.
            stores: stores(work, self.kernel.operands),
            join: self.splits.cluster() as u32,
            ..self.kernel
        });
        let schedule = Some(bytemuck::bytes_of(&schedule));
        let extent = Extent {
            workgroups,
            splits: self.splits.results(),
            cycles: self.cycles,
        };
        let mut step = steps::step(machine, kernel, work, schedule, extent)?;
        step.grid.local_bytes = self.kernel.local_bytes().into();
        Ok(step)
    }
}

fn stores(work: &Form, operands: MmaOperands) -> MmaStores {
    if aligned_run(work, &work.n, C) >= 2 && operands != MmaOperands::Split {
        MmaStores::Pairs
    } else if is_stored_along_m(work) {
        MmaStores::AlongM
    } else {
        MmaStores::AlongN
    }
}

/// The side along which `input` has the wider vectors, or else the longer runs.
fn access(way: &Arrangement, input: usize) -> MmaAccess {
    let widest = VECTOR_BYTES / way.work.dtype.size();
    let [rows, terms] = [way.rows(input), &way.work.k]
        .map(|group| aligned_run(&way.work, group, input).min(widest));
    MmaAccess {
        along_k: terms > rows || terms == rows && way.along_k(input),
        vector: rows.max(terms) as u32,
    }
}
