//! The studies' kernels, which are written to be read rather than to be fast.
//!
//! Their text is in `studies/`, and their Rust in this module. Indices are 32-bit, and a workgroup has
//! 256 work items. The products take row-major `a`, `b` and `c`, then `m`, `n` and `k` as `u32`.

mod ladder;
mod stencil;

use crosskern_core::{DType, Grid, Language, Source};

use crate::gpu::Assembly;

/// The substeps that [`jacobi`] can take in one launch.
pub const FUSED_SUBSTEPS: u32 = 10;

/// A kernel's name, its portable C, and its WGSL with the declarations of its arguments.
type Files = (&'static str, &'static str, [&'static str; 2]);

macro_rules! files {
    ($name:literal, $arguments:literal) => {
        (
            $name,
            include_str!(concat!("../../studies/", $name, ".c")),
            [
                include_str!(concat!("../../studies/", $arguments, ".wgsl")),
                include_str!(concat!("../../studies/", $name, ".wgsl")),
            ],
        )
    };
}

fn text(language: Language, dtype: DType, (name, portable, wgsl): Files) -> Source {
    let files = if language == Language::Wgsl {
        &wgsl[..]
    } else {
        &[portable]
    };
    let assembly = Assembly::new(language, dtype.compute());
    (assembly.with(vec![("SUBSTEPS", FUSED_SUBSTEPS)])).source(name, files)
}

/// A workgroup for each square of `side` in a matrix of `rows` and `columns`.
fn squares(language: Language, [rows, columns]: [usize; 2], side: usize) -> Grid {
    let threads = if language == Language::Rust { 1 } else { 256 };
    let groups = [columns.div_ceil(side), rows.div_ceil(side), 1];
    Grid::new(groups.map(|count| count as u32), [threads, 1, 1])
}

/// One step from the plainest `f32` matmul towards a fast one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rung {
    /// Each term is added to global memory.
    GlobalAccumulator,
    /// The sum stays in a register.
    Register,
    /// Accesses run along rows.
    Coalesced,
    /// Tiles pass through local memory.
    LocalTiles,
    /// 64x64 tiles with 4x4 blocks in registers.
    RegisterBlocks,
}

impl Rung {
    /// From the slowest on.
    pub const ALL: [Self; 5] = [
        Self::GlobalAccumulator,
        Self::Register,
        Self::Coalesced,
        Self::LocalTiles,
        Self::RegisterBlocks,
    ];

    /// Its name as a variant.
    pub fn name(self) -> &'static str {
        match self {
            Self::GlobalAccumulator => "global-accumulator",
            Self::Register => "register",
            Self::Coalesced => "coalesced",
            Self::LocalTiles => "local-tiles",
            Self::RegisterBlocks => "register-blocks",
        }
    }

    /// The kernel and its grid.
    pub fn launch(self, language: Language, [m, n, _]: [usize; 3]) -> (Source, Grid) {
        let (files, side, native): (Files, _, fn(ladder::Part<'_, f32>)) = match self {
            Self::GlobalAccumulator => (
                files!("global_accumulator", "matrices"),
                16,
                ladder::global_accumulator,
            ),
            Self::Register => (files!("register_sum", "matrices"), 16, ladder::register_sum),
            Self::Coalesced => (files!("coalesced", "matrices"), 16, ladder::coalesced),
            Self::LocalTiles => (files!("local_tiles", "matrices"), 16, ladder::local_tiles),
            Self::RegisterBlocks => (
                files!("register_blocks", "matrices"),
                64,
                ladder::register_blocks,
            ),
        };
        match language {
            Language::Rust => (
                ladder::source(files.0, native),
                squares(language, [m, n], ladder::SIDE),
            ),
            _ => (
                text(language, DType::F32, files),
                squares(language, [m, n], side),
            ),
        }
    }
}

/// A way to run the loops of `ik,kj->ij` in `f64` without a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loops {
    /// One work item runs all three.
    OneWorkItem,
    /// Each output has a work item for its sum.
    OnePerOutput,
}

impl Loops {
    /// From the slowest on.
    pub const ALL: [Self; 2] = [Self::OneWorkItem, Self::OnePerOutput];

    /// Its name as a variant.
    pub fn name(self) -> &'static str {
        match self {
            Self::OneWorkItem => "one-work-item",
            Self::OnePerOutput => "one-per-output",
        }
    }

    /// The loop iterations of one work item, each loop's last test included.
    pub fn iterations(self, sizes: [usize; 3]) -> u64 {
        let [m, n, k] = sizes.map(|size| size as u64 + 1);
        match self {
            Self::OneWorkItem => m.saturating_mul(n).saturating_mul(k + 1),
            Self::OnePerOutput => k,
        }
    }

    /// The kernel and its grid.
    pub fn launch(self, language: Language, [m, n, _]: [usize; 3]) -> (Source, Grid) {
        let side = if language == Language::Rust {
            ladder::SIDE
        } else {
            16
        };
        let (files, grid) = match self {
            Self::OneWorkItem => (files!("one_work_item", "matrices"), Grid::linear(1, 1)),
            Self::OnePerOutput => (
                files!("coalesced", "matrices"),
                squares(language, [m, n], side),
            ),
        };
        match language {
            Language::Rust => (
                ladder::source::<f64>(self.name(), ladder::register_sum),
                grid,
            ),
            _ => (text(language, DType::F64, files), grid),
        }
    }
}

/// Every kernel of the studies in `language`, those in `f64` only `with_f64`.
pub fn sources(language: Language, with_f64: bool) -> Vec<Source> {
    let rungs = Rung::ALL.map(|rung| rung.launch(language, [1; 3]));
    let loops = Loops::ALL.map(|loops| loops.launch(language, [1; 3]));
    let others = [
        jacobi(language, 1, 1),
        jacobi(language, 1, FUSED_SUBSTEPS),
        square(language, 1),
    ];
    let loops = loops.into_iter().filter(|_| with_f64);
    let all = rungs.into_iter().chain(loops).chain(others);
    all.map(|(source, _)| source).collect()
}

/// One Jacobi substep on `side` x `side` cells of `f32`, or with more `substeps`, [`FUSED_SUBSTEPS`].
/// The arguments are the cells before and after, and `side` as `u32`.
pub fn jacobi(language: Language, side: usize, substeps: u32) -> (Source, Grid) {
    let (files, substeps) = match substeps {
        ..=1 => (files!("jacobi", "vectors"), 1),
        _ => (files!("jacobi_fused", "vectors"), FUSED_SUBSTEPS),
    };
    match language {
        Language::Rust => stencil::jacobi(files.0, side, substeps as usize),
        _ => (
            text(language, DType::F32, files),
            squares(language, [side; 2], 16),
        ),
    }
}

/// `b = a * a` on `len` elements of `f32`. The arguments are `a`, `b`, and `len` as `u32`.
pub fn square(language: Language, len: usize) -> (Source, Grid) {
    if language == Language::Rust {
        return stencil::square(len);
    }
    // As a matrix, whose rows stay within any device's limit on workgroups.
    let workgroups = len.div_ceil(256);
    let rows = workgroups.div_ceil(32_768).max(1);
    let source = text(language, DType::F32, files!("square", "vectors"));
    (
        source,
        squares(language, [rows, workgroups.div_ceil(rows)], 1),
    )
}
