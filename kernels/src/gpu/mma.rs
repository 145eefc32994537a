//! The parameters and arguments of the kernel for the tensor cores of Ampere and later.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use super::expand::Parameters;

/// What the tensor cores multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MmaOperands {
    /// `f16`.
    F16,
    /// `bf16`.
    BF16,
    /// `f32`, rounded to TF32.
    Tf32,
    /// `f32`, in two TF32 parts.
    Split,
    /// `f64`.
    F64,
}

/// The part of a product that one workgroup, and one warp, computes. Sides are powers of two, but
/// the rows may be three times one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MmaTile {
    /// Rows per workgroup.
    pub m: u32,
    /// Columns per workgroup.
    pub n: u32,
    /// Terms per slice: at least 32 if they have 16 bits or are split, and else 16.
    pub k: u32,
    /// Rows per warp, at least 16.
    pub warp_m: u32,
    /// Columns per warp, at least 16.
    pub warp_n: u32,
    /// Slices in shared memory, at least 2.
    pub stages: u32,
    /// Workgroups that should fit one multiprocessor, which bounds the registers.
    pub resident: u32,
}

impl MmaTile {
    /// The workgroup's size.
    pub fn threads(&self) -> u32 {
        32 * (self.m / self.warp_m) * (self.n / self.warp_n)
    }
}

/// As `128x128x16-64x32`: the workgroup's part, then a warp's.
impl fmt::Display for MmaTile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { m, n, k, .. } = self;
        write!(f, "{m}x{n}x{k}-{}x{}", self.warp_m, self.warp_n)
    }
}

/// How the slices of an input are copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MmaAccess {
    /// Whether neighbouring threads copy neighbouring terms, rather than rows.
    pub along_k: bool,
    /// How many of those are contiguous and aligned: a power of two, of at most 16 bytes.
    pub vector: u32,
}

/// How the sums reach the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MmaStores {
    /// From the registers, in aligned pairs along n. Split operands cannot have this.
    Pairs,
    /// Through shared memory, with neighbouring threads on neighbouring columns.
    AlongN,
    /// The same on neighbouring rows.
    AlongM,
}

/// The product kernel. It takes the arguments of a contraction kernel, with an [`MmaSchedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mma {
    /// What it multiplies.
    pub operands: MmaOperands,
    /// The shape of the work.
    pub tile: MmaTile,
    /// How `a` and `b` are read.
    pub access: [MmaAccess; 2],
    /// How `c` is written.
    pub stores: MmaStores,
    /// The workgroups of a cluster, each of which has one split of a tile's sum; or 1. Split operands cannot have several.
    pub join: u32,
}

impl Mma {
    pub(super) const TEXT: &str = concat!(
        include_str!("../../cuda/tf32.cuh"),
        include_str!("../../cuda/async.cuh"),
        include_str!("../../cuda/mma_fragments.cuh"),
        include_str!("../../cuda/mma_copier.cuh"),
        include_str!("../../cuda/join.cuh"),
        include_str!("../../cuda/mma.cu"),
    );

    /// The shared memory that a launch must give it: the stages, and the tables of offsets.
    pub fn local_bytes(&self) -> u32 {
        let tile = self.tile;
        self.stages_bytes() + 8 * (tile.m + tile.n + tile.stages * tile.k)
    }

    /// The shared memory of the stages, in which a cluster's sums meet.
    pub fn stages_bytes(&self) -> u32 {
        let MmaTile {
            m, n, k, stages, ..
        } = self.tile;
        let (size, k_padding, row_padding) = match self.operands {
            MmaOperands::F16 | MmaOperands::BF16 => (2, 8, 8),
            MmaOperands::Tf32 | MmaOperands::Split => (4, 4, 8),
            MmaOperands::F64 => (8, 4, 4),
        };
        let slice = |rows: u32, access: MmaAccess| match access.along_k {
            true => rows * (k + k_padding),
            false => (rows + row_padding) * k,
        };
        stages * size * (slice(m, self.access[0]) + slice(n, self.access[1]))
    }

    pub(super) fn parameters(&self) -> Parameters {
        let (tile, [a, b]) = (self.tile, self.access);
        vec![
            ("OPERANDS", self.operands as u32),
            ("TILE_M", tile.m),
            ("TILE_N", tile.n),
            ("TILE_K", tile.k),
            ("WARP_M", tile.warp_m),
            ("WARP_N", tile.warp_n),
            ("THREADS", tile.threads()),
            ("RESIDENT", tile.resident),
            ("STAGES", tile.stages),
            ("A_ALONG_K", a.along_k.into()),
            ("A_VECTOR", a.vector),
            ("B_ALONG_K", b.along_k.into()),
            ("B_VECTOR", b.vector),
            ("STORES", self.stores as u32),
            ("JOIN", self.join),
        ]
    }
}

/// How [`Mma`] shares out its work.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct MmaSchedule {
    /// Tiles along m and n.
    pub tiles: [u32; 2],
    /// The tiles along m that are visited before the next column.
    pub band: u32,
    /// Terms per split, a multiple of the tile's depth.
    pub k_per_split: u32,
    /// Elements from one split's output to the next one's.
    pub split_stride: i32,
}
