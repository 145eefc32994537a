//! The parameters and arguments of the kernels for Hopper's tensor cores.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use crosskern_core::{Compute, Language, Source};

use super::assemble::Assembly;
use super::expand::Parameters;

/// The workgroup's size of [`split_planes`].
pub const SPLIT_THREADS: u32 = 256;

/// What the tensor cores multiply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HopperOperands {
    /// `f16`.
    F16,
    /// `bf16`.
    BF16,
    /// `f32`, rounded to TF32.
    Tf32,
    /// `f32`, in two TF32 parts.
    Split,
    /// `f32`, in the two `f16` parts that [`halve`](super::halve) has made. The tile is 128 by 128.
    Halved,
}

impl HopperOperands {
    /// The tiles of `b` in a slice.
    pub fn planes(self) -> u32 {
        1 + u32::from(matches!(self, Self::Split | Self::Halved))
    }
}

/// A workgroup's part of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HopperTile {
    /// 64 or 128.
    pub m: u32,
    /// 16, 32, 64, 96, 128, 144, 160, 192 or 256.
    pub n: u32,
    /// The workgroups along m that share their loads of `b`: 1 or 2.
    pub cluster: u32,
}

impl fmt::Display for HopperTile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.m, self.n, self.cluster)
    }
}

/// The product kernel.
///
/// After the arguments of a contraction kernel it takes the buffer of the inputs' planes, and a
/// [`TensorMap`](crosskern_core::TensorMap) each for `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hopper {
    /// What it multiplies.
    pub operands: HopperOperands,
    /// The shape of the work.
    pub tile: HopperTile,
    /// Whether `a` and `b` are contiguous along k. A 32-bit `b` must be.
    pub along_k: [bool; 2],
    /// Whether TMA can store `c`. The tile's `n` is then a multiple of 64.
    pub c_mapped: bool,
    /// Whether `c` is otherwise stored along m.
    pub c_along_m: bool,
    /// Whether `c` is otherwise stored in aligned pairs along n. It then has 16 bits, and the
    /// tile's `n` is a multiple of 64.
    pub c_pairs: bool,
    /// Whether `c`, unless it is mapped or read, is stored in 16 bytes at a time. Along m they must be contiguous and aligned; otherwise n must
    /// be one contiguous axis. Split operands cannot have this, nor halved ones with an epilogue.
    pub c_vectors: bool,
    /// The workgroups of a cluster, each of which has one split of a tile's sum; or 1. They have plain operands and one tile.
    pub join: u32,
    /// Whether a tile's epilogue runs beside the next one's products. That takes 128 rows, whose sums all fit
    /// in one warpgroup's registers, and an `a` that needs none.
    pub hides_epilogue: bool,
    /// Whether it multiplies TF32 parts in so short a sum that they need more care.
    pub is_short: bool,
}

impl Hopper {
    /// The bytes of terms in a slice, and of a line in any tile of TMA.
    pub const LINE_BYTES: u32 = 128;
    /// The rows of a tile that TMA stores.
    pub const STORED_ROWS: u32 = 16;
    /// The shared memory that a workgroup can have.
    const MOST_BYTES: u32 = 227 << 10;
    /// More stages than this hide no more latency.
    const MOST_STAGES: u32 = 16;

    pub(super) const TEXT: &str = concat!(
        include_str!("../../cuda/tf32.cuh"),
        include_str!("../../cuda/halves.cuh"),
        include_str!("../../cuda/hopper.cuh"),
        include_str!("../../cuda/join.cuh"),
        include_str!("../../cuda/hopper_staging.cuh"),
        include_str!("../../cuda/hopper_vectors.cuh"),
        include_str!("../../cuda/hopper_store.cuh"),
        include_str!("../../cuda/hopper.cu"),
    );

    /// The workgroup's size: a warpgroup for each 64 rows, and one that loads.
    pub fn threads(&self) -> u32 {
        2 * self.tile.m + 128
    }

    /// The shared memory that a launch must give it.
    pub fn local_bytes(&self) -> u32 {
        self.other_bytes() + self.stages_bytes()
    }

    /// The shared memory of the stages, in which a cluster's sums meet.
    pub fn stages_bytes(&self) -> u32 {
        self.stages() * self.stage_bytes()
    }

    fn stage_bytes(&self) -> u32 {
        let of_a = 1 + u32::from(self.operands == HopperOperands::Halved);
        (of_a * self.tile.m + self.operands.planes() * self.tile.n) * Self::LINE_BYTES
    }

    /// Two chunks of the output for each warp, the barriers, and room to align it all.
    fn other_bytes(&self) -> u32 {
        2 * self.tile.m * Self::LINE_BYTES + 16 * Self::MOST_STAGES + 1024
    }

    fn stages(&self) -> u32 {
        ((Self::MOST_BYTES - self.other_bytes()) / self.stage_bytes()).min(Self::MOST_STAGES)
    }

    pub(super) fn parameters(&self) -> Parameters {
        vec![
            ("OPERANDS", self.operands as u32),
            ("CONSUMERS", self.tile.m / 64),
            ("TILE_N", self.tile.n),
            ("CLUSTER", self.tile.cluster),
            ("STAGES", self.stages()),
            ("A_ALONG_K", self.along_k[0].into()),
            ("B_ALONG_K", self.along_k[1].into()),
            ("C_MAPPED", self.c_mapped.into()),
            ("C_ALONG_M", self.c_along_m.into()),
            ("C_PAIRS", self.c_pairs.into()),
            ("C_VECTORS", self.c_vectors.into()),
            ("JOIN", self.join),
            ("HIDES_EPILOGUE", self.hides_epilogue.into()),
            ("IS_SHORT", self.is_short.into()),
        ]
    }
}

/// How [`Hopper`] shares out its work.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct HopperSchedule {
    /// Clusters along m, and tiles along n.
    pub tiles: [u32; 2],
    /// The clusters along m that are visited before the next column of tiles.
    pub band: u32,
    /// The splits of k.
    pub splits: u32,
    /// Slices per split.
    pub slices_per_split: u32,
    /// Elements from one split's output to the next one's.
    pub split_stride: i32,
    /// The word of the planes' window that says which kind of parts serves, or -1.
    pub header: i32,
}

/// The matrices that [`split_planes`] reads and writes, in elements.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Planes {
    /// The first element of the source and of the planes, counted from the start of each window.
    pub origins: [u64; 2],
    /// The word of the planes' window that must be set for the kernel to run, or -1.
    pub verdict: i64,
    /// Columns, rows and matrices.
    pub sizes: [u32; 3],
    /// The source's strides from row to row and from matrix to matrix.
    pub strides: [u32; 2],
    /// The planes' stride from row to row.
    pub pitch: u32,
}

/// The kernel that splits matrices into planes of TF32 parts, four elements at a time. It takes
/// any grid, the source, the target and [`Planes`].
pub fn split_planes() -> Source {
    let files = [
        include_str!("../../cuda/tf32.cuh"),
        include_str!("../../cuda/split.cu"),
    ];
    let assembly = Assembly::new(Language::CudaC, Compute::F32);
    (assembly.with(vec![("THREADS", SPLIT_THREADS)])).source("split_planes", &files)
}
