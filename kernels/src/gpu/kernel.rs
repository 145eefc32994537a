//! The kernel files, joined and given their parameters.

use crosskern_core::{DType, Language, Source};

use super::expand::{Parameters, expand};
use super::{Access, Ranks, Tile};
use crate::Function;

/// Loads that a thread of the direct kernel has in flight.
pub const DIRECT_TERMS: u32 = 8;
/// Independent values per thread of the peak probe.
pub const PEAK_CHAINS: u32 = 16;
/// Multiply-adds per value and iteration of the peak probe.
pub const PEAK_STEPS: u32 = 16;

/// A kernel with the parameters that are its own.
///
/// The contraction kernels take `a`, `b`, `c`, a [`Problem`](super::Problem), their schedule if they
/// have one, `alpha` and `beta`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// A contraction that sums nothing.
    Elementwise {
        /// How many of `a` and `b` are read.
        inputs: u32,
        /// Whether an item of `a`, `b` and `c` is four elements.
        vectors: [bool; 3],
        /// The workgroup's size.
        threads: u32,
        /// Items per thread.
        items: u32,
    },
    /// Any contraction, with no tiling.
    Direct {
        /// How many of `a` and `b` are read.
        inputs: u32,
        /// Whether an item of `a`, `b` and `c` is four elements.
        vectors: [bool; 3],
        /// The workgroup's size, a power of two.
        threads: u32,
    },
    /// Any [`Function`] of so many inputs. It takes the function's number as a `u32` in place of a
    /// schedule, and no `alpha` or `beta`.
    Map {
        /// How many of `a` and `b` are read.
        inputs: u32,
        /// The workgroup's size.
        threads: u32,
        /// Elements per thread.
        items: u32,
    },
    /// [`Direct`](Self::Direct) for the largest element of `a` in place of a sum.
    Largest {
        /// The workgroup's size, a power of two.
        threads: u32,
    },
    /// A contraction that sums nothing, and whose `a` is contiguous along m and `c` along n.
    Permute {
        /// How many of `a` and `b` are read.
        inputs: u32,
        /// The side of a workgroup's square, a power of two.
        tile: u32,
        /// The workgroup's size, a power of two from `tile` to its square.
        threads: u32,
    },
    /// A product of two inputs, through local memory.
    Tiled {
        /// The shape of the work.
        tile: Tile,
        /// How `a` and `b` are read.
        access: [Access; 2],
        /// Whether `c` is written in aligned vectors along n.
        vector: bool,
    },
    /// A product on Hopper's tensor cores, in CUDA C alone.
    Hopper(super::Hopper),
    /// A copy of 16-bit elements in lines along m, which in `c` start at multiples of 16 bytes, in
    /// CUDA C alone. A thread takes 16 bytes of one.
    Lines {
        /// The workgroup's size.
        threads: u32,
    },
    /// A product on the tensor cores of Ampere and later, in CUDA C alone.
    Mma(super::Mma),
    /// A product of two inputs on a CPU, in OpenCL C alone.
    Panel {
        /// The rows and columns of a work item: multiples of 6, and of 256 bytes.
        block: [u32; 2],
    },
    /// [`Peak`](Self::Peak) on a CPU, in OpenCL C alone. A thread writes 64 bytes.
    WidePeak {
        /// The workgroup's size.
        threads: u32,
    },
    /// The probe of the arithmetic rate. It takes an output, 1, 1 and the number of iterations.
    Peak {
        /// The workgroup's size.
        threads: u32,
    },
}

/// The parameters that all kernels share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    /// The device's language.
    pub language: Language,
    /// The types of `a`, `b` and `c`, which have one accumulator.
    pub dtypes: [DType; 3],
    /// The shape of the table of axes.
    pub ranks: Ranks,
    /// Whether the output's buffer is also bound as an input.
    pub shares_buffer: bool,
}

/// The kernel `entry` in `files`, behind its language's prelude and with its parameters set.
pub(crate) fn assemble(
    language: Language,
    dtype: DType,
    entry: &str,
    files: &[&str],
    mut parameters: Parameters,
) -> Source {
    parameters.push(("F64", (dtype == DType::F64).into()));
    let prelude = match language {
        Language::Wgsl => include_str!("../../wgsl/prelude.wgsl"),
        Language::CudaC => include_str!("../../cuda/prelude.cuh"),
        _ => include_str!("../../opencl/prelude.cl"),
    };
    let text = [&[prelude], files].concat().join("\n");
    if language == Language::Wgsl {
        return Source::new(language, expand(&text, &parameters), entry).unchecked();
    }
    let source = Source::new(language, text, entry);
    let parameters = parameters.into_iter();
    parameters.fold(source, |source, (name, value)| source.define(name, value))
}

/// What precedes each contraction kernel.
const PORTABLE_HEADERS: &str = concat!(
    include_str!("../../portable/axes.h"),
    include_str!("../../portable/formats.h"),
);
const WGSL_HEADERS: &str = concat!(
    include_str!("../../wgsl/axes.wgsl"),
    include_str!("../../wgsl/operands.wgsl"),
);

/// The number by which the kernel files know how a type is stored.
fn format_of(dtype: DType) -> u32 {
    match dtype {
        DType::F16 => 1,
        DType::BF16 => 2,
        _ => 0,
    }
}

/// A kernel's name, its portable C and its WGSL, each behind the headers of its own.
macro_rules! files {
    ($name:literal $(, $header:literal)? $(; $($wgsl_header:literal),+)?) => {
        (
            $name,
            concat!(
                $(include_str!(concat!("../../portable/", $header)),)?
                include_str!(concat!("../../portable/", $name, ".c")),
            ),
            concat!(
                $($(include_str!(concat!("../../wgsl/", $wgsl_header)),)+)?
                include_str!(concat!("../../wgsl/", $name, ".wgsl")),
            ),
        )
    };
}

/// The text of a kernel for OpenCL on a CPU.
macro_rules! wide {
    ($file:literal) => {
        concat!(
            include_str!("../../opencl/wide.cl"),
            include_str!(concat!("../../opencl/", $file)),
        )
    };
}

impl Kernel {
    /// The workgroup's size.
    pub fn threads(&self) -> u32 {
        match *self {
            Self::Elementwise { threads, .. }
            | Self::Direct { threads, .. }
            | Self::Map { threads, .. }
            | Self::Largest { threads }
            | Self::Lines { threads }
            | Self::Permute { threads, .. }
            | Self::WidePeak { threads }
            | Self::Peak { threads } => threads,
            Self::Mma(kernel) => kernel.tile.threads(),
            Self::Tiled { tile, .. } => tile.threads(),
            Self::Panel { .. } => 1,
            Self::Hopper(kernel) => kernel.threads(),
        }
    }

    /// The kernel's text. Any language but CUDA C and WGSL gets OpenCL C.
    pub fn source(&self, variant: Variant) -> Source {
        let (name, portable, wgsl) = match self {
            Self::Elementwise { .. } => files!("elementwise", "items.h"),
            Self::Direct { .. } => files!("direct", "items.h"),
            Self::Map { .. } => files!("map", "extremes.h"; "extremes.wgsl", "functions.wgsl"),
            Self::Largest { .. } => files!("largest", "extremes.h"; "extremes.wgsl"),
            Self::Permute { .. } => files!("permute"),
            Self::Tiled { .. } => files!("tiled", "loader.h"),
            Self::Hopper(_) => ("hopper", super::Hopper::TEXT, ""),
            Self::Lines { .. } => ("align_lines", include_str!("../../cuda/lines.cu"), ""),
            Self::Mma(_) => ("mma_product", super::Mma::TEXT, ""),
            Self::Panel { .. } => ("panel", wide!("panel.cl"), ""),
            Self::WidePeak { .. } => ("peak", wide!("wide_peak.cl"), ""),
            Self::Peak { .. } => files!("peak"),
        };
        let mut parameters = self.parameters();
        let ranks = ["BATCH_RANK", "M_RANK", "N_RANK", "K_RANK"];
        parameters.extend(ranks.into_iter().zip(variant.ranks.0));
        let formats = ["A_FORMAT", "B_FORMAT", "C_FORMAT"];
        parameters.extend(formats.into_iter().zip(variant.dtypes.map(format_of)));
        let (axes, kernel) = match variant.language {
            Language::Wgsl => {
                parameters.push(("SHARES_BUFFER", variant.shares_buffer.into()));
                (WGSL_HEADERS, wgsl)
            }
            _ => (PORTABLE_HEADERS, portable),
        };
        let axes = if matches!(self, Self::Peak { .. }) {
            ""
        } else {
            axes
        };
        assemble(
            variant.language,
            variant.dtypes[0].accumulator(),
            name,
            &[axes, kernel],
            parameters,
        )
    }

    /// Whether the problem counts `a`, `b` and `c` in items of four elements.
    pub fn vectors(&self) -> [bool; 3] {
        match *self {
            Self::Elementwise { vectors, .. } | Self::Direct { vectors, .. } => vectors,
            _ => [false; 3],
        }
    }

    fn parameters(&self) -> Parameters {
        let mut parameters = match *self {
            Self::Elementwise { inputs, items, .. } => vec![("INPUTS", inputs), ("ITEMS", items)],
            Self::Direct {
                inputs, vectors, ..
            } => {
                let any = ("ANY_VECTOR", vectors.contains(&true).into());
                vec![("INPUTS", inputs), ("TERMS", DIRECT_TERMS), any]
            }
            Self::Map { inputs, items, .. } => {
                let numbers = Function::ALL.iter().map(|&it| (it.constant(), it as u32));
                let sizes = [("INPUTS", inputs), ("ITEMS", items)];
                numbers.chain(sizes).collect()
            }
            Self::Largest { .. } => vec![("TERMS", DIRECT_TERMS)],
            Self::Permute {
                inputs,
                tile,
                threads,
            } => {
                vec![
                    ("INPUTS", inputs),
                    ("TILE", tile),
                    ("PASSES", tile * tile / threads),
                ]
            }
            Self::Tiled {
                tile,
                access,
                vector,
            } => {
                let mut parameters = tile.parameters(access);
                parameters.push(("C_VECTOR", vector.into()));
                return parameters;
            }
            Self::Hopper(kernel) => return kernel.parameters(),
            Self::Lines { threads } => return vec![("THREADS", threads)],
            Self::Mma(kernel) => return kernel.parameters(),
            Self::Panel { block: [m, n] } => return vec![("BLOCK_M", m), ("BLOCK_N", n)],
            Self::Peak { .. } | Self::WidePeak { .. } => {
                vec![("CHAINS", PEAK_CHAINS), ("STEPS", PEAK_STEPS)]
            }
        };
        let names = ["A_VECTOR", "B_VECTOR", "C_VECTOR"];
        parameters.extend(names.into_iter().zip(self.vectors().map(u32::from)));
        parameters.push(("THREADS", self.threads()));
        parameters
    }
}
