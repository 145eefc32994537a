//! The kernels that multiply `f64` and `c64` matrices in residues, on tensor cores for bytes. residues.cuh has the method.

mod moduli;

use bytemuck::{Pod, Zeroable};
use crosskern_core::{Compute, Language, Source};

use super::Ranks;
use super::assemble::Assembly;

pub use moduli::counts as moduli_counts;

/// The part of the output that one launch is about. Pairs are for `a` and `b`, whose columns count as its rows.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ResiduePanel {
    /// The byte of the workspace at which each input's planes start.
    pub planes: [u64; 2],
    /// That of the sums' residues.
    pub residues: u64,
    /// The first row.
    pub first: [u32; 2],
    /// The rows, a multiple of [`ROWS`](Self::ROWS).
    pub rows: [u32; 2],
    /// The first of the ledger's notes.
    pub notes: [u32; 2],
    /// The notes on each matrix.
    pub noted: [u32; 2],
    /// The first matrix, and their number.
    pub matrices: [u32; 2],
    /// The blocks along the terms.
    pub slices: u32,
    /// The most moduli.
    pub most: u32,
    /// 1 if the planes hold magnitudes.
    pub is_trial: u32,
    /// The tiles along m that are visited before the next column of them.
    pub band: u32,
    /// The workgroups that write planes of `a`.
    pub groups_of_a: u32,
    /// A bit for each of `a`, `b` and `c`.
    pub conjugated: u32,
}

impl ResiduePanel {
    /// The rows, and the terms, of a block of a plane.
    pub const SIDE: usize = 128;
    /// Rows are padded to a multiple of this.
    pub const ROWS: usize = 256;
    /// No sum of this many products of bytes overflows, nor one of twice as many magnitudes.
    pub const MOST_TERMS: usize = 1 << 16;
    /// The bytes of the ledger's header, and of each note behind it.
    pub const NOTE_BYTES: usize = 16;
    /// The word of the ledger that is set if the plain kernels must run.
    pub const VERDICT: usize = 1;
}

/// One of the kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResidueKernel {
    /// Notes each row's norm, and writes planes of magnitudes. It takes `a`, `b`, a [`Problem`](super::Problem), the ledger,
    /// the workspace and the panel.
    Survey,
    /// Writes planes of residues, with the same arguments.
    Split,
    /// Multiplies planes with `wgmma`. It takes the ledger, the workspace and the panel.
    Hopper,
    /// The same with `mma.sync`.
    Mma,
    /// Writes the output. It takes `c`, the problem, those three, the real parts of `alpha` and `beta`, and their imaginary ones.
    Join,
}

macro_rules! cuda {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../../cuda/", $file))),+) };
}

impl ResidueKernel {
    /// The workgroup's size.
    pub fn threads(self) -> u32 {
        if self == Self::Hopper { 384 } else { 256 }
    }

    /// The rows and the columns of a workgroup. For the first two kernels the columns are terms, and a survey takes them all.
    pub fn tile(self) -> [usize; 2] {
        match self {
            Self::Survey => [16, usize::MAX],
            Self::Split => [32, 128],
            Self::Hopper => [128, 256],
            Self::Mma => [128, 128],
            Self::Join => [16, 64],
        }
    }

    fn stages(self) -> u32 {
        match self {
            Self::Hopper => 4,
            Self::Mma => 3,
            Self::Survey | Self::Split | Self::Join => 0,
        }
    }

    /// The shared memory that a launch must give it. Hopper's has barriers, and room to align it all.
    pub fn local_bytes(self) -> u64 {
        let stage = || (self.tile().iter().sum::<usize>() * ResiduePanel::SIDE) as u64;
        match self {
            Self::Hopper => u64::from(self.stages()) * (stage() + 16) + 1024,
            Self::Mma => u64::from(self.stages()) * stage(),
            Self::Survey | Self::Split | Self::Join => 0,
        }
    }

    /// Its text. The products of planes ignore the `ranks`.
    pub fn source(self, is_complex: bool, ranks: Ranks) -> Source {
        let counts = moduli::counts(is_complex);
        let mut parameters = vec![
            ("PARTS", 1 + u32::from(is_complex)),
            ("FEWEST", *counts.start() as u32),
            ("MOST", *counts.end() as u32),
        ];
        let (entry, text) = match self {
            Self::Survey => (
                "residues_survey",
                cuda!("../portable/axes.h", "residues_in.cu"),
            ),
            Self::Split => (
                "residues_split",
                cuda!("../portable/axes.h", "residues_in.cu"),
            ),
            Self::Hopper => (
                "residues_hopper",
                cuda!("hopper.cuh", "residues_sums.cuh", "residues_hopper.cu"),
            ),
            Self::Mma => (
                "residues_mma",
                cuda!("async.cuh", "residues_sums.cuh", "residues_mma.cu"),
            ),
            Self::Join => (
                "residues_join",
                cuda!("../portable/axes.h", "residues_out.cu"),
            ),
        };
        match self.stages() {
            0 => parameters.extend(
                ["BATCH_RANK", "M_RANK", "N_RANK", "K_RANK"]
                    .into_iter()
                    .zip(ranks.0),
            ),
            stages => parameters.push(("STAGES", stages)),
        }
        if self == Self::Hopper {
            parameters.extend([
                ("OPERANDS", 5),
                ("TILE_N", 256),
                ("CLUSTER", 2),
                ("A_ALONG_K", 1),
                ("B_ALONG_K", 1),
            ]);
        }
        let files = [cuda!("residues.cuh"), &moduli::tables(is_complex), text];
        Assembly::new(Language::CudaC, Compute::F64)
            .with(parameters)
            .source(entry, &files)
    }
}
