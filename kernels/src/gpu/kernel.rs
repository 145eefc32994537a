//! The hand-written kernels, with their parameters.

use crosskern_core::{DType, Format, Language, Source};

use super::assemble::{Assembly, numbers};
use super::expand::Parameters;
use super::{Access, Epilogue, Ranks, Tile};

/// Independent values per thread of the peak probe.
pub const PEAK_CHAINS: u32 = 16;
/// Multiply-adds per value and iteration of the peak probe.
pub const PEAK_STEPS: u32 = 16;

/// A kernel with the parameters that are its own.
///
/// The contraction kernels take `a`, `b`, `c`, a [`Problem`](super::Problem), their schedule if they
/// have one, `alpha`, `beta`, and the arguments of their [`Epilogue`] if they have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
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
    /// A product on cooperative matrices, in WGSL alone.
    Cooperative(super::Cooperative),
    /// What makes its planes.
    PackPlanes(super::Cooperative),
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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The device's language.
    pub language: Language,
    /// The types of `a`, `b` and `c`, which are floats with one accumulator.
    pub dtypes: [DType; 3],
    /// The shape of the table of axes.
    pub ranks: Ranks,
    /// Whether the output's buffer is also bound as an input.
    pub shares_buffer: bool,
    /// What becomes of each sum before `alpha` and `beta` apply.
    pub epilogue: Option<Epilogue>,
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
/// The windows `a`, `b` and `c`.
const WINDOWS: usize = 3;

/// The number by which the kernel files know how a type is stored.
fn format_of(dtype: DType) -> u32 {
    match dtype.format() {
        Format::Plain => 0,
        Format::Half => 1,
        Format::Brain => 2,
        Format::Byte | Format::SignedByte | Format::Flag => {
            unreachable!("only printed kernels take {dtype}")
        }
        Format::Pair => unreachable!("planners take {dtype} apart"),
    }
}

/// A kernel's name, its portable C behind a header of its own, and its WGSL.
macro_rules! files {
    ($name:literal $(, $header:literal)?) => {
        (
            $name,
            concat!(
                $(include_str!(concat!("../../portable/", $header)),)?
                include_str!(concat!("../../portable/", $name, ".c")),
            ),
            include_str!(concat!("../../wgsl/", $name, ".wgsl")),
        )
    };
}

/// The same for a kernel that works on planes, which is in WGSL alone.
macro_rules! on_planes {
    ($name:literal) => {
        (
            $name,
            "",
            concat!(
                include_str!("../../wgsl/planes.wgsl"),
                include_str!(concat!("../../wgsl/", $name, ".wgsl"))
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
            Self::Lines { threads }
            | Self::Permute { threads, .. }
            | Self::WidePeak { threads }
            | Self::Peak { threads } => threads,
            Self::Mma(kernel) => kernel.tile.threads(),
            Self::Tiled { tile, .. } => tile.threads(),
            Self::Cooperative(kernel) => kernel.threads(),
            Self::PackPlanes(_) => super::Cooperative::PACKING_THREADS,
            Self::Panel { .. } => 1,
            Self::Hopper(kernel) => kernel.threads(),
        }
    }

    /// The kernel's text. Any language but CUDA C and WGSL gets OpenCL C.
    pub fn source(&self, variant: &Variant) -> Source {
        let (name, portable, wgsl) = match self {
            Self::Permute { .. } => files!("permute"),
            Self::Tiled { .. } => files!("tiled", "loader.h"),
            Self::Hopper(_) => ("hopper", super::Hopper::TEXT, ""),
            Self::Lines { .. } => ("align_lines", include_str!("../../cuda/lines.cu"), ""),
            Self::Mma(_) => ("mma_product", super::Mma::TEXT, ""),
            Self::Cooperative(_) => on_planes!("cooperative"),
            Self::PackPlanes(_) => on_planes!("pack_planes"),
            Self::Panel { .. } => ("panel", wide!("panel.cl"), ""),
            Self::WidePeak { .. } => ("peak", wide!("wide_peak.cl"), ""),
            Self::Peak { .. } => files!("peak"),
        };
        let (language, epilogue) = (variant.language, variant.epilogue.as_ref());
        let mut parameters = self.parameters();
        let ranks = ["BATCH_RANK", "M_RANK", "N_RANK", "K_RANK"];
        parameters.extend(ranks.into_iter().zip(variant.ranks.0));
        let formats = ["A_FORMAT", "B_FORMAT", "C_FORMAT"];
        parameters.extend(formats.into_iter().zip(variant.dtypes.map(format_of)));
        parameters.push(("EPILOGUE", epilogue.is_some().into()));
        let further = epilogue.map_or(&[][..], |it| &it.0.bindings);
        let (headers, kernel) = match language {
            Language::Wgsl => {
                parameters.push(("SHARES_BUFFER", variant.shares_buffer.into()));
                parameters.push(("WINDOWS", (WINDOWS + further.len()) as u32));
                let fields = epilogue.map(Epilogue::fields).unwrap_or_default();
                (WGSL_HEADERS, wgsl.replace("$EPILOGUE_VALUES", &fields))
            }
            _ => {
                parameters.push(("READS_OUTPUT", further.iter().any(|it| it.is_shared).into()));
                (PORTABLE_HEADERS, portable.into())
            }
        };
        let assembly = Assembly::new(language, variant.dtypes[0].compute()).with(parameters);
        match (self, epilogue) {
            (Self::Peak { .. }, _) => assembly.source(name, &[&kernel]),
            (_, None) => assembly.source(name, &[numbers(language), headers, &kernel]),
            (_, Some(epilogue)) => {
                let files = [
                    numbers(language),
                    headers,
                    &epilogue.text(language, WINDOWS),
                    &kernel,
                ];
                let source = assembly.using(&epilogue.0.program).source(name, &files);
                source.with_label(&*epilogue.0.label)
            }
        }
    }

    fn parameters(&self) -> Parameters {
        let mut parameters = match *self {
            Self::Permute {
                inputs,
                tile,
                threads,
            } => {
                let mut parameters = vec![("INPUTS", inputs), ("TILE", tile)];
                parameters.push(("PASSES", tile * tile / threads));
                parameters.extend(["A_VECTOR", "B_VECTOR", "C_VECTOR"].map(|name| (name, 0)));
                parameters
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
            Self::Cooperative(kernel) => return kernel.parameters(false),
            Self::PackPlanes(kernel) => return kernel.parameters(true),
            Self::Lines { .. } => Vec::new(),
            Self::Mma(kernel) => return kernel.parameters(),
            Self::Panel { block: [m, n] } => return vec![("BLOCK_M", m), ("BLOCK_N", n)],
            Self::Peak { .. } | Self::WidePeak { .. } => {
                vec![("CHAINS", PEAK_CHAINS), ("STEPS", PEAK_STEPS)]
            }
        };
        parameters.push(("THREADS", self.threads()));
        parameters
    }
}
