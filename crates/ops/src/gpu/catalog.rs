//! The tiles of the tiled kernel, and their efficiencies.

use crosskern_core::{DType, DeviceKind, Language};
use crosskern_kernels::gpu::Tile;

use super::machine::Machine;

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
        (dtype, _) if !dtype.is_float() => [&[][..]; 2],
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
