//! Plans products through the tiled kernel: which arrangement, which tile, and how many splits of k.
//!
//! Where the last round of workgroups would leave much of the device idle, their rows become a tail: a launch
//! of its own, with smaller tiles or a split sum.

use std::fmt;

use crosskern_core::{Language, Source, Step};
use crosskern_kernels::gpu::{Access, Kernel, Tile, TiledSchedule};

use super::access::has_vectors;
use super::arrange::{Arrangement, arrangements};
use super::catalog::{self, Rated};
use super::direct::{packing_steps, split_steps};
use super::family::{Family, Offer, is_for_tiles, named};
use super::limits::Excess;
use super::machine::{LAUNCH, Machine};
use super::model::{Model, Traffic, slices, tile_counts};
use super::steps::{self, Builder, Extent, sampled};
use super::workspace::Order;
use crate::form::{A, B, BATCH, C, Form, M, N, extent};

/// A tail is a second kernel to compile, so it must bring the predicted time down to this share.
const TAIL_GAIN: f64 = 0.97;
/// With fewer terms, workgroups drift apart and their last round costs little.
const LEAST_TAIL_TERMS: usize = 768;

/// What a caller can ask of the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Demand {
    Tile(Tile),
    Split,
    Packed,
    InPlace,
    Tail,
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tile(tile) => write!(f, "tiled-{tile}"),
            Self::Split => f.write_str("tiled-split"),
            Self::Packed => f.write_str("tiled-packed"),
            Self::InPlace => f.write_str("tiled-in-place"),
            Self::Tail => f.write_str("tiled-tail"),
        }
    }
}

fn demands(machine: &Machine) -> Vec<Demand> {
    let mut all = Vec::from_iter(catalog::tiles(machine).map(|rated| Demand::Tile(rated.tile)));
    if !all.is_empty() {
        all.extend([Demand::Split, Demand::Packed, Demand::InPlace, Demand::Tail]);
    }
    all
}

pub(super) struct Tiled;

impl Family for Tiled {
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
            TiledChoice::best(
                machine,
                work,
                demand.and_then(|_| named(demands(machine), demand)),
            )
        };
        Some(Box::new(is_for_tiles(work, demand).then(best)??))
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        let mut accesses = vec![Access::Scalars, Access::RowVectors];
        accesses.extend((machine.info.language != Language::Wgsl).then_some(Access::TermVectors));
        let kernel = |(nth, rated): (usize, Rated)| Kernel::Tiled {
            tile: rated.tile,
            access: [nth, nth + 1].map(|turn| accesses[turn % accesses.len()]),
            vector: nth % 2 == 0,
        };
        sampled(machine, catalog::tiles(machine).enumerate().map(kernel))
    }
}

impl Offer for TiledChoice {
    fn cycles(&self) -> f64 {
        self.cycles + self.tail.as_ref().map_or(0.0, |it| it.cycles)
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        let machine = builder.machine();
        let mut steps = packing_steps(machine, &self.way.packs)?;
        for part in [self].into_iter().chain(self.tail.as_deref()) {
            let step = |work: &Form| part.step(machine, work);
            steps.extend(split_steps(
                machine,
                &part.way.work,
                part.splits,
                Order::AlongN,
                step,
            )?);
        }
        let own = self.demand.unwrap_or(Demand::Tile(self.tile));
        let name = match own {
            Demand::Tile(_) => own.to_string(),
            _ => format!("{own}, {}", self.tile),
        };
        let mut configuration = self.way.describe(name, self.splits);
        if let Some(tail) = &self.tail {
            configuration += &tail
                .way
                .describe(format!("; a tail on {}", tail.tile), tail.splits);
        }
        builder.add(vec![own.to_string()], configuration, steps);
        Ok(())
    }
}

/// A way to run the tiled kernel.
struct TiledChoice {
    way: Arrangement,
    tile: Tile,
    splits: usize,
    demand: Option<Demand>,
    /// The time of all but the tail.
    cycles: f64,
    /// The rows that `way` leaves out. They read its copies.
    tail: Option<Box<Self>>,
}

impl TiledChoice {
    /// The fastest way; among those that meet `demand`, if any does.
    fn best(machine: &Machine, work: &Form, demand: Option<Demand>) -> Option<Self> {
        let tiles = match demand {
            Some(Demand::Tile(tile)) => {
                Vec::from_iter(catalog::tiles(machine).find(|it| it.tile == tile))
            }
            _ => catalog::preferred_tiles(machine),
        };
        let ways = arrangements(machine, work, demand == Some(Demand::Packed));
        let whole = Self::best_of(machine, &ways, &tiles, demand)?;
        match demand {
            Some(Demand::Tail) => whole.with_tail(machine, &tiles),
            None if machine.splits.is_none()
                && machine.info.kind.is_gpu()
                && extent(&work.k) >= LEAST_TAIL_TERMS =>
            {
                let rated = *tiles.iter().find(|it| it.tile == whole.tile)?;
                let traffic = Traffic::new(machine, &whole.way);
                let crowded = Model::new(machine, &whole.way.work, &traffic, rated)
                    .crowded_cycles(whole.splits);
                let cut = whole.with_tail(machine, &tiles);
                Some(
                    cut.filter(|it| it.cycles() < TAIL_GAIN * crowded)
                        .unwrap_or(whole),
                )
            }
            _ => Some(whole),
        }
    }

    fn best_of(
        machine: &Machine,
        ways: &[Arrangement],
        tiles: &[Rated],
        demand: Option<Demand>,
    ) -> Option<Self> {
        let mut best: Option<((bool, f64), _, _, _)> = None;
        for way in ways {
            let traffic = Traffic::new(machine, way);
            for &rated in tiles {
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
            tail: None,
        })
    }

    /// The same arrangement in whole rounds of workgroups, and a tail. A demand also gets one where there is no whole round.
    fn with_tail(&self, machine: &Machine, tiles: &[Rated]) -> Option<Self> {
        let work = Some(&self.way.work).filter(|it| it.is_plain)?;
        let choice = |(rated, group): (&Rated, usize)| {
            let ([tiles_m, tiles_n], tile) = (tile_counts(work, rated.tile), rated.tile);
            let counts = [extent(&work.batch), tiles_m, tiles_n];
            let (workgroups, round) = (
                counts.iter().product::<usize>(),
                machine.units() * machine.resident(tile),
            );
            let kept = match workgroups / round * round {
                0 if self.demand.is_some() => workgroups / 2,
                kept => kept,
            };
            let rows = kept / (workgroups / counts[group]) * [1, tile.m, tile.n][group] as usize;
            let [head, tail] = self.way.cut(group, rows)?;
            let traffic = Traffic::new(machine, &head);
            let cycles = Model::new(machine, &head.work, &traffic, *rated).cycles(1) + LAUNCH;
            let tail = Self::best_of(machine, &[tail], tiles, None)?;
            Some(Self {
                way: head,
                tile,
                splits: 1,
                demand: self.demand,
                cycles,
                tail: Some(Box::new(tail)),
            })
        };
        let all = tiles
            .iter()
            .flat_map(|rated| [BATCH, M, N].map(|group| (rated, group)));
        all.filter_map(choice)
            .min_by(|a, b| a.cycles().total_cmp(&b.cycles()))
    }

    fn step(&self, machine: &Machine, work: &Form) -> Result<Step, Excess> {
        let tile = self.tile;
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
        steps::step(machine, kernel, work, schedule, extent)
    }
}
