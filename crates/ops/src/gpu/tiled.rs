//! Plans products through the tiled kernel: which arrangement, which tile, and how many splits of k.

use crosskern_core::Step;
use crosskern_kernels::gpu::{Access, Kernel, Tile, TiledSchedule};

use super::access::has_vectors;
use super::arrange::{Arrangement, arrangements};
use super::catalog::{self, Demand};
use super::direct::split_steps;
use super::elementwise;
use super::machine::Machine;
use super::model::{Model, Traffic, slices, tile_counts};
use super::steps::{Builder, Excess, Extent, Piece};
use crate::contraction::{A, B, C, Contraction, extent};

/// A way to run the tiled kernel.
pub(super) struct Choice {
    way: Arrangement,
    tile: Tile,
    splits: usize,
    demand: Option<Demand>,
    pub cycles: f64,
}

impl Choice {
    /// The fastest way; among those that meet `demand`, if any does.
    pub fn best(machine: &Machine, work: &Contraction, demand: Option<Demand>) -> Option<Self> {
        if work.inputs != 2 {
            return None;
        }
        let tiles = match demand {
            Some(Demand::Tile(tile)) => {
                Vec::from_iter(catalog::tiles(machine).find(|it| it.tile == tile))
            }
            _ => catalog::preferred_tiles(machine),
        };
        let ways = arrangements(machine, work, demand == Some(Demand::Packed));
        let mut best: Option<((bool, f64), _, _, _)> = None;
        for way in &ways {
            let traffic = Traffic::new(machine, way);
            for &rated in &tiles {
                let model = Model::new(machine, &way.work, &traffic, rated);
                for splits in model.split_counts() {
                    let falls_short = match demand {
                        Some(Demand::Split) => splits == 1,
                        Some(Demand::Packed) => way.packs.len() < 2,
                        Some(Demand::InPlace) => !way.packs.is_empty(),
                        _ => false,
                    };
                    let rank = (falls_short, model.cycles(splits));
                    if best.is_none_or(|(best, ..)| rank < best) {
                        best = Some((rank, way, rated.tile, splits));
                    }
                }
            }
        }
        best.map(|((_, cycles), way, tile, splits)| Self {
            way: way.clone(),
            tile,
            splits,
            demand,
            cycles,
        })
    }

    pub fn emit(self, builder: &mut Builder, piece: &Piece) -> Result<(), Excess> {
        let mut steps = Vec::new();
        for copy in &self.way.packs {
            steps.push(elementwise::step(builder, &Piece::whole(copy), None)?.0);
        }
        let piece = piece.with(self.way.work.clone());
        let product = |builder: &mut Builder, piece: &Piece| self.step(builder, piece);
        steps.extend(split_steps(builder, piece, self.splits, false, product)?);
        builder.add(self.configuration(), steps);
        Ok(())
    }

    fn configuration(&self) -> String {
        let name = match self.demand {
            None | Some(Demand::Tile(_)) => format!("tiled-{}", self.tile),
            Some(demand) => format!("tiled-{demand}, {}", self.tile),
        };
        self.way.describe(name, self.splits)
    }

    fn step(&self, builder: &mut Builder, piece: &Piece) -> Result<Step, Excess> {
        let (machine, work, tile) = (builder.machine(), &piece.work, self.tile);
        let slices = slices(work, tile).div_ceil(self.splits);
        if slices > machine.max_iterations() {
            return Err(Excess::Terms);
        }
        let access = [A, B].map(|input| self.way.access(machine, input));
        let vector = has_vectors(work, &work.n, C);
        let by_rows = access.map(|access| access == Access::RowVectors);
        let tiles = tile_counts(work, tile);
        let schedule = TiledSchedule {
            along_k: [A, B].map(|input| self.way.along_k(input).into()),
            spread: [!by_rows[A], !by_rows[B] && !vector].map(u32::from),
            tiles: tiles.map(|count| count as u32),
            k_per_split: slices as u32 * tile.k,
            split_stride: work.outputs() as i32,
        };
        let workgroups = tiles[0] * tiles[1] * extent(&work.batch) * self.splits;
        let schedule = Some(bytemuck::bytes_of(&schedule));
        let kernel = Kernel::Tiled {
            tile,
            access,
            vector,
        };
        let extent = Extent {
            workgroups,
            splits: self.splits,
            cycles: self.cycles,
        };
        builder.step(kernel, piece, schedule, extent)
    }
}
