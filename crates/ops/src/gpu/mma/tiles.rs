//! The tiles of the mma.sync kernel, and their rates.

use crosskern_core::{DType, MatrixInstruction, Precision};
use crosskern_kernels::gpu::{Mma, MmaAccess, MmaOperands, MmaStores, MmaTile};

use crate::TensorCores;
use crate::gpu::machine::Machine;

/// A kernel whose stages fit the shared memory however its inputs lie.
#[derive(Clone, Copy)]
pub(super) struct Rated {
    pub kernel: Mma,
    /// Multiply-adds per cycle of a multiprocessor, as fitted to products of many shapes.
    pub rate: f64,
}

/// A workgroup's part, a warp's, the stages, the resident workgroups, and the rate on an H100.
/// Slower tensor cores cap it.
type Row = ([u32; 3], [u32; 2], u32, u32, u16);

const F64_TILES: &[Row] = &[
    ([128, 128, 16], [64, 32], 4, 1, 115),
    ([96, 128, 16], [48, 32], 4, 1, 107),
    ([128, 64, 16], [32, 32], 4, 1, 102),
    ([128, 64, 16], [64, 32], 3, 2, 97),
    ([48, 128, 16], [48, 32], 3, 2, 101),
    ([32, 128, 16], [32, 32], 3, 3, 80),
    ([64, 64, 16], [32, 32], 3, 3, 107),
    ([64, 64, 16], [32, 16], 4, 2, 108),
    ([64, 32, 16], [32, 16], 4, 4, 85),
    ([32, 32, 32], [16, 16], 4, 2, 80),
    ([16, 64, 32], [16, 16], 4, 2, 60),
];

const HALF_TILES: &[Row] = &[
    ([128, 128, 32], [64, 64], 4, 2, 1500),
    ([64, 64, 64], [32, 32], 3, 3, 1000),
    ([32, 32, 64], [16, 16], 4, 4, 450),
    ([16, 64, 128], [16, 16], 4, 2, 350),
];

const TF32_TILES: &[Row] = &[
    ([128, 128, 16], [64, 64], 4, 2, 650),
    ([64, 64, 32], [32, 32], 3, 3, 450),
    ([32, 32, 32], [16, 16], 4, 4, 220),
    ([16, 64, 64], [16, 16], 4, 2, 180),
];

const SPLIT_TILES: &[Row] = &[
    ([128, 64, 32], [64, 32], 3, 2, 110),
    ([64, 64, 32], [32, 32], 3, 3, 95),
    ([32, 32, 32], [16, 16], 4, 4, 55),
    ([16, 64, 64], [16, 16], 4, 2, 50),
];

/// The share of a matrix unit's rate that the best tile can reach.
const MOST_EFFICIENT: f64 = 0.9;

/// The tiles that fit the device, with fewer stages where they must. None without tensor cores.
pub(super) fn rated(machine: &Machine) -> impl Iterator<Item = Rated> {
    let capabilities = &machine.info.capabilities;
    let unit = capabilities.matrix_unit(MatrixInstruction::Mma, machine.dtype);
    let (operands, rows) = match (machine.dtype, machine.precision) {
        _ if machine.tensor_cores < TensorCores::Mma || unit.is_none() => {
            (MmaOperands::F64, &[][..])
        }
        (DType::F64, _) => (MmaOperands::F64, F64_TILES),
        (DType::F16, _) => (MmaOperands::F16, HALF_TILES),
        (DType::BF16, _) => (MmaOperands::BF16, HALF_TILES),
        (_, Precision::Tf32) => (MmaOperands::Tf32, TF32_TILES),
        (_, Precision::F32Split) => (MmaOperands::Split, SPLIT_TILES),
        _ => (MmaOperands::F64, &[][..]),
    };
    // A split product takes three of the unit's.
    let products = if operands == MmaOperands::Split { 3 } else { 1 };
    let most = MOST_EFFICIENT * f64::from(unit.map_or(0, |unit| unit.rate) / products);
    let limit = machine.info.limits.local_bytes;
    let fitted = move |&([m, n, k], [warp_m, warp_n], stages, resident, rate): &Row| {
        let with_stages = |stages| Mma {
            operands,
            tile: MmaTile {
                m,
                n,
                k,
                warp_m,
                warp_n,
                stages,
                resident,
            },
            access: [MmaAccess {
                along_k: true,
                vector: 1,
            }; 2],
            stores: MmaStores::AlongN,
            join: 1,
        };
        let mut kernels = (2..=stages).rev().map(with_stages);
        Some(Rated {
            kernel: kernels.find(|&kernel| most_local_bytes(kernel) <= limit)?,
            rate: f64::from(rate).min(most),
        })
    };
    rows.iter().filter_map(fitted)
}

/// The padding of an input's slices depends on its direction.
fn most_local_bytes(kernel: Mma) -> u64 {
    let bytes = |bits: u32| {
        let access = [0, 1].map(|input| MmaAccess {
            along_k: bits >> input & 1 == 1,
            vector: 1,
        });
        u64::from(Mma { access, ..kernel }.local_bytes())
    };
    (0..4).map(bytes).fold(0, u64::max)
}
