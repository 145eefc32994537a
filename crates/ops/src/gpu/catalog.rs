//! The kernel configurations that plans choose from.

use std::fmt;

use crosskern_core::{DType, DeviceInfo, DeviceKind, Language, Source};
use crosskern_kernels::gpu::{Access, Kernel, Ranks, Tile, Variant};

use super::elementwise::{Path, permute_kernel, stream_kernel};
use super::machine::Machine;
use super::steps::RANK_STEP;
use super::{direct, map, peak};

/// A tile with the share of the peak arithmetic rate that it reaches on a large product.
#[derive(Clone, Copy)]
pub(super) struct Rated {
    pub tile: Tile,
    pub efficiency: f64,
}

/// A workgroup's part, a thread's, the resident workgroups, and the efficiency in percent on an H100
/// under CUDA, OpenCL and Vulkan, whose compilers differ. At 0, the tile is not offered.
type Row = ([u32; 3], [u32; 2], u32, [u8; 3]);

const F32_TILES: &[Row] = &[
    ([128, 128, 8], [8, 16], 2, [78, 0, 74]),
    ([128, 128, 16], [16, 8], 2, [0, 78, 0]),
    ([64, 128, 16], [8, 8], 3, [74, 75, 0]),
    ([64, 128, 8], [8, 8], 3, [0, 0, 67]),
    ([64, 64, 8], [8, 8], 6, [67, 64, 68]),
    ([64, 64, 16], [4, 8], 4, [66, 0, 0]),
    ([32, 128, 8], [8, 8], 6, [67, 68, 68]),
    ([32, 128, 16], [4, 8], 4, [67, 66, 63]),
    ([32, 64, 32], [4, 4], 4, [54, 0, 0]),
    ([32, 32, 16], [4, 4], 8, [52, 53, 45]),
    ([16, 128, 32], [4, 4], 4, [52, 52, 0]),
    ([16, 128, 16], [4, 4], 5, [0, 0, 45]),
];

/// Offered as well where registers are too few for most of those. Their efficiencies are estimates.
const LEAN_TILES: &[Row] = &[
    ([64, 64, 8], [8, 4], 4, [60, 60, 60]),
    ([16, 128, 16], [4, 4], 5, [45, 45, 0]),
];
const FEW_REGISTERS: u32 = 112;

const F64_TILES: &[Row] = &[
    ([128, 128, 8], [8, 8], 1, [72, 72, 72]),
    ([64, 64, 8], [4, 8], 3, [57, 57, 57]),
    ([32, 32, 8], [4, 4], 8, [40, 40, 40]),
    ([16, 128, 8], [4, 4], 4, [37, 37, 37]),
];

/// The tiles that fit the device.
pub(super) fn tiles(machine: &Machine) -> impl Iterator<Item = Rated> {
    let tiles = match (machine.dtype, machine.info.capabilities.registers) {
        (DType::F64, _) => [F64_TILES, &[]],
        (_, ..=FEW_REGISTERS) => [F32_TILES, LEAN_TILES],
        _ => [F32_TILES, &[]],
    };
    let column = match machine.info.language {
        Language::CudaC => 0,
        Language::Wgsl => 2,
        _ => 1,
    };
    let rated = move |&([m, n, k], [thread_m, thread_n], resident, percent): &Row| Rated {
        tile: Tile {
            m,
            n,
            k,
            thread_m,
            thread_n,
            resident,
        },
        efficiency: f64::from(percent[column]) / 100.0,
    };
    (tiles.into_iter().flatten())
        .map(rated)
        .filter(|Rated { tile, efficiency }| {
            *efficiency > 0.0
                && tile.threads() <= machine.max_threads()
                && tile.local_bytes(machine.dtype) <= machine.local_bytes()
        })
}

/// The tiles that a plan chooses from by itself: those whose sums stay in registers. The ratings say
/// nothing of a software device, which does best with the smallest tile and compiles that fastest. That
/// one is also the last resort of a device with very few registers.
pub(super) fn preferred_tiles(machine: &Machine) -> Vec<Rated> {
    let most = machine.info.capabilities.registers;
    let fitting = tiles(machine).filter(|rated| rated.tile.registers(machine.dtype) <= most);
    match Vec::from_iter(fitting) {
        fitting if !fitting.is_empty() && machine.info.kind != DeviceKind::Software => fitting,
        _ => Vec::from_iter(tiles(machine).min_by_key(|rated| rated.tile.m * rated.tile.n)),
    }
}

/// A configuration that a caller can force.
#[derive(Clone, Copy)]
pub(super) enum Candidate {
    Elementwise(Path),
    Direct { split: bool },
    Mma(super::mma::Demand),
    Tiled(Demand),
    Panel,
    Hopper(crosskern_kernels::gpu::HopperTile),
}

/// What a caller can ask of the tiled kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    Tile(Tile),
    Split,
    Packed,
    InPlace,
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tile(tile) => tile.fmt(f),
            Self::Split => f.write_str("split"),
            Self::Packed => f.write_str("packed"),
            Self::InPlace => f.write_str("in-place"),
        }
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elementwise(path) => path.fmt(f),
            Self::Mma(demand) => demand.fmt(f),
            Self::Direct { split: false } => f.write_str("direct"),
            Self::Direct { split: true } => f.write_str("direct-split"),
            Self::Panel => f.write_str("panel"),
            Self::Tiled(demand) => write!(f, "tiled-{demand}"),
            Self::Hopper(tile) => write!(f, "hopper-{tile}"),
        }
    }
}

pub(super) fn candidates(machine: &Machine) -> Vec<Candidate> {
    let mut all = [Path::Vector, Path::Scalar]
        .map(Candidate::Elementwise)
        .to_vec();
    all.extend(permute_kernel(machine, 1, false).map(|_| Candidate::Elementwise(Path::Permute)));
    all.extend([false, true].map(|split| Candidate::Direct { split }));
    all.extend(tiles(machine).map(|rated| Candidate::Tiled(Demand::Tile(rated.tile))));
    all.extend(super::hopper::tiles(machine).map(Candidate::Hopper));
    all.extend(super::panel::kernel(machine).map(|_| Candidate::Panel));
    if tiles(machine).next().is_some() {
        all.extend([Demand::Split, Demand::Packed, Demand::InPlace].map(Candidate::Tiled));
    }
    all.extend(super::mma::demands(machine).into_iter().map(Candidate::Mma));
    all
}

/// The variant for separate buffers and one axis per group.
pub(super) fn plain_variant(machine: &Machine) -> Variant {
    Variant {
        language: machine.info.language,
        dtypes: [machine.dtype; 3],
        ranks: Ranks([1; 4]),
        shares_buffer: false,
    }
}

/// Built-in kernels for `info`, covering every kernel file, each tile of the tiled and the Hopper
/// kernel, and a sample of the other parameters.
pub fn shipped_sources(info: &DeviceInfo) -> Vec<Source> {
    let mut accesses = vec![Access::Scalars, Access::RowVectors];
    accesses.extend((info.language != Language::Wgsl).then_some(Access::TermVectors));
    let mut sources = crosskern_kernels::studies::sources(info.language, info.has_f64);
    sources.extend(super::mma::shipped_sources(info));
    sources.extend(super::hopper::shipped_sources(info));
    for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16] {
        if !info.supports(dtype) {
            continue;
        }
        let machine = Machine::new(info, dtype, &crate::Settings::default());
        let mut kernels = vec![Kernel::Peak {
            threads: machine.threads(peak::THREADS),
        }];
        kernels.push(stream_kernel(&machine, 0, [false, false, true]));
        for (inputs, vectors) in [
            (1, [false; 3]),
            (1, [true, false, true]),
            (2, [false, true, true]),
        ] {
            kernels.push(stream_kernel(&machine, inputs, vectors));
        }
        for (inputs, vectors) in [
            (1, [true, false, false]),
            (2, [false; 3]),
            (2, [false, true, true]),
        ] {
            let threads = machine.threads(direct::THREADS);
            kernels.push(Kernel::Direct {
                inputs,
                vectors,
                threads,
            });
        }
        kernels.extend(
            [1, 2]
                .into_iter()
                .filter_map(|inputs| Some(permute_kernel(&machine, inputs, inputs == 1)?.0)),
        );
        kernels.extend(
            tiles(&machine)
                .enumerate()
                .map(|(nth, rated)| Kernel::Tiled {
                    tile: rated.tile,
                    access: [nth, nth + 1].map(|turn| accesses[turn % accesses.len()]),
                    vector: nth % 2 == 0,
                }),
        );
        kernels.extend(super::panel::kernel(&machine));
        kernels.extend(super::panel::probe(&machine, peak::THREADS));
        // The shared parameters take turns, with a period that the lists above do not have.
        for (nth, kernel) in kernels.into_iter().enumerate() {
            // The 16-bit types differ only in their conversions, so each takes a few of the kernels.
            let turn = 1 + 2 * usize::from(dtype == DType::BF16);
            if dtype.size() == 2 && nth % 4 != turn {
                continue;
            }
            let is_general = nth % 5 >= 3;
            sources.push(kernel.source(Variant {
                ranks: Ranks([if is_general { RANK_STEP } else { 1 }; 4]),
                shares_buffer: is_general,
                ..plain_variant(&machine)
            }));
        }
        sources.extend(arithmetic_sources(&machine));
    }
    sources
}

/// The kernels of the formulas other than a sum of products.
fn arithmetic_sources(machine: &Machine) -> Vec<Source> {
    let (own, wide) = (machine.dtype, machine.dtype.accumulator());
    let threads = machine.threads(direct::THREADS);
    let largest = Kernel::Largest { threads };
    let mut all = vec![
        (map::kernel(machine, 1), [own; 3]),
        (map::kernel(machine, 2), [own; 3]),
        (largest, [own; 3]),
    ];
    if own != wide {
        // The two steps of a maximum that is split.
        all.extend([(largest, [own, own, wide]), (largest, [wide, wide, own])]);
    }
    let source = |(kernel, dtypes): (Kernel, _)| {
        kernel.source(Variant {
            dtypes,
            ranks: Ranks([1, RANK_STEP, 1, 1]),
            ..plain_variant(machine)
        })
    };
    all.into_iter().map(source).collect()
}
