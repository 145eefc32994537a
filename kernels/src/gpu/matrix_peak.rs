//! The probe of the tensor cores' peak rate.

use crosskern_core::{DType, Language, Source};

use super::assemble::Assembly;

/// The kernel. It takes the output, 1 in the type of the sums, [`ones`](Self::ones), and the number of iterations.
#[derive(Clone, Copy, Debug)]
pub struct MatrixPeak {
    /// The type of the operands. `f32` is read as TF32, and the sums of `i8` are written as `f32`.
    pub dtype: DType,
    /// Whether it uses `wgmma` in place of `mma.sync`.
    pub is_hopper: bool,
}

impl MatrixPeak {
    /// The workgroup's size.
    pub const THREADS: u32 = 256;
    const HOPPER_COLUMNS: u32 = 256;

    /// The type of the output, for operands of `dtype`.
    pub fn output(dtype: DType) -> DType {
        if dtype == DType::F64 {
            dtype
        } else {
            DType::F32
        }
    }

    /// The sums of each thread.
    pub fn sums(self) -> u32 {
        if self.is_hopper {
            Self::HOPPER_COLUMNS / 2
        } else {
            32
        }
    }

    /// The terms that an iteration adds to each.
    pub fn terms(self) -> u32 {
        128 / self.dtype.size().min(4) as u32
    }

    /// A register of operands that are all 1.
    pub fn ones(self) -> u32 {
        match self.dtype {
            DType::I8 => 0x0101_0101,
            DType::F16 => 0x3c00_3c00,
            DType::BF16 => 0x3f80_3f80,
            _ => 1_f32.to_bits(),
        }
    }

    /// Its text.
    pub fn source(self) -> Source {
        let operands = match self.dtype {
            DType::F16 => 0,
            DType::BF16 => 1,
            DType::I8 => 5,
            _ => 2,
        };
        let parameters = vec![
            ("THREADS", Self::THREADS),
            ("OPERANDS", operands),
            ("IS_HOPPER", self.is_hopper.into()),
            ("TILE_N", Self::HOPPER_COLUMNS),
            ("CLUSTER", 1),
            ("STAGES", 1),
            ("A_ALONG_K", 1),
            ("B_ALONG_K", 1),
        ];
        let files = [
            include_str!("../../cuda/hopper.cuh"),
            include_str!("../../cuda/matrix_peak.cu"),
        ];
        let assembly =
            Assembly::new(Language::CudaC, Self::output(self.dtype).compute()).with(parameters);
        assembly.source("matrix_peak", &files[usize::from(!self.is_hopper)..])
    }
}
