//! The parameters and arguments of the kernels for WGSL's cooperative matrices.

use bytemuck::{Pod, Zeroable};
use crosskern_core::{Compute, Language, Source};

use super::assemble::Assembly;
use super::expand::Parameters;

/// The product kernel, and the one that makes its planes.
///
/// Both take the arguments of a contraction kernel with a [`CooperativeSchedule`], and then the planes and the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cooperative {
    /// That of the device's matrices: 8 or 16.
    pub side: u32,
    /// The most threads that a subgroup may have: a power of two up to 64.
    pub subgroup: u32,
    /// A workgroup's rows and columns: 64 or 128.
    pub tile: [u32; 2],
    /// The `f16` parts of a number: 1 or 2.
    pub planes: u32,
    /// Whether the inputs are not `f16`, so that their rows are scaled.
    pub is_scaled: bool,
    /// Whether `c` is written in aligned vectors along n.
    pub vector: bool,
}

impl Cooperative {
    /// The terms of a slice.
    pub const SLICE: usize = 32;
    /// The size of a workgroup that packs.
    pub const PACKING_THREADS: u32 = 256;
    /// Its rows.
    pub const PACKED_ROWS: usize = 64;
    /// The word of the ledger that is set if another kernel must compute the product.
    pub const VERDICT: usize = 0;
    /// The subgroups that multiply.
    const SUBGROUPS: u32 = 4;

    /// The size of a workgroup that multiplies.
    pub fn threads(&self) -> u32 {
        Self::SUBGROUPS * self.subgroup
    }

    /// Its local memory.
    pub fn local_bytes(&self) -> u64 {
        u64::from(Self::SUBGROUPS * 8 * self.side.pow(2))
    }

    /// The words of the ledger for so many rows, of both inputs and all matrices.
    pub fn ledger_words(rows: usize) -> usize {
        4 + 2 * rows
    }

    pub(super) fn parameters(&self, is_packing: bool) -> Parameters {
        let [m, n] = self.tile;
        let mut all = vec![
            ("TILE_M", m),
            ("TILE_N", n),
            ("PLANES", self.planes),
            ("IS_SCALED", self.is_scaled.into()),
            ("A_VECTOR", 0),
            ("B_VECTOR", 0),
            ("C_VECTOR", (self.vector && !is_packing).into()),
        ];
        if !is_packing {
            all.extend([
                ("SIDE", self.side),
                ("THREADS", self.threads()),
                ("BLOCKS_M", m / 2 / self.side),
                ("BLOCKS_N", n / 2 / self.side),
                ("STEPS", Self::SLICE as u32 / 2 / self.side),
            ]);
        }
        all
    }

    /// The multiply-adds of a workgroup of the [probe](Self::peak) in one iteration, which adds `side` to each of its results.
    pub fn peak_terms(&self) -> u32 {
        Self::SUBGROUPS * 8 * self.side.pow(3)
    }

    /// The probe of the matrices' rate. It takes the output, 1, and the number of iterations.
    pub fn peak(&self) -> Source {
        let parameters = vec![("SIDE", self.side), ("THREADS", self.threads())];
        let assembly = Assembly::new(Language::Wgsl, Compute::F32).with(parameters);
        assembly.source(
            "cooperative_peak",
            &[include_str!("../../wgsl/cooperative_peak.wgsl")],
        )
    }
}

/// How both kernels share out their work.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct CooperativeSchedule {
    /// Tiles along m and n.
    pub tiles: [u32; 2],
    /// Those along k.
    pub slices: u32,
    /// Where the planes of `b` start, in units of 16 bytes.
    pub b_blocks: u32,
    /// In packing, 0 clears the ledger, 1 measures the rows, and 2 writes the planes.
    pub pass: u32,
    /// The slices of a workgroup that packs.
    pub span: u32,
    /// Those workgroups for `a`.
    pub groups_of_a: u32,
    /// Fills the last 16 bytes.
    pub spare: u32,
}
