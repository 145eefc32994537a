//! What a GPU's compute units can do, and how fast. Planners ask this, and never a vendor's name.

use crate::{DType, Precision};

/// The features and rates of one compute unit. Rates are per clock cycle.
///
/// The default is cautious: few registers, slow `f64`, slow memory and no matrix units. A known
/// [`architecture`](crate::DeviceInfo::architecture) has a profile of its own. Rust kernels use none
/// of this.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Capabilities {
    /// The work items that run in lockstep, and whose memory accesses are served together: a warp.
    pub subgroup_size: u32,
    /// The 32-bit registers that a work item can use before it spills to memory.
    pub registers: u32,
    /// The local memory that all workgroups on a unit share, where that is known.
    pub unit_local_bytes: Option<u64>,
    /// Multiply-adds in `f32`.
    pub f32_rate: u32,
    /// Multiply-adds in `f64`, if the device [has it](crate::DeviceInfo::has_f64).
    pub f64_rate: u32,
    /// Bytes to or from memory, while all units ask at once.
    pub memory_rate: u32,
    /// The clock that the slower devices of this architecture sustain. Without one, a device that
    /// has a [watchdog](crate::Limits::watchdog) is measured when it is first opened.
    pub megahertz: Option<u32>,
    /// The matrix instructions that kernels in the device's language can use.
    pub matrix_units: Vec<MatrixUnit>,
    /// Whether the backend encodes the tensor maps that TMA copies take.
    #[doc(hidden)]
    pub has_tensor_maps: bool,
    /// Whether OpenCL C can name NVIDIA's instruction that rounds two `f32` to 16 bits.
    #[doc(hidden)]
    #[cfg_attr(feature = "serde", serde(skip))]
    pub rounds_pairs: bool,
    /// Whether CUDA C can copy from global to local memory with `cp.async`.
    #[doc(hidden)]
    #[cfg_attr(feature = "serde", serde(skip))]
    pub has_async_copies: bool,
    /// The most work items that the driver may put in a subgroup, where the device has cooperative matrices.
    #[doc(hidden)]
    #[cfg_attr(feature = "serde", serde(skip))]
    pub largest_subgroup: u32,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            subgroup_size: 32,
            registers: 128,
            unit_local_bytes: None,
            f32_rate: 128,
            f64_rate: 2,
            memory_rate: 4,
            megahertz: None,
            matrix_units: Vec::new(),
            has_tensor_maps: false,
            rounds_pairs: false,
            has_async_copies: false,
            largest_subgroup: 0,
        }
    }
}

impl Capabilities {
    /// The unit on which `instruction` multiplies operands of `dtype`.
    pub fn matrix_unit(&self, instruction: MatrixInstruction, dtype: DType) -> Option<MatrixUnit> {
        let mut units = self.matrix_units.iter().copied();
        units.find(|unit| (unit.instruction, unit.dtype) == (instruction, dtype))
    }

    pub(crate) fn offers(&self, precision: Precision) -> bool {
        let mut units = self.matrix_units.iter();
        match precision {
            Precision::Full => true,
            Precision::Tf32 | Precision::F32Split => units.any(|unit| unit.dtype == DType::F32),
            Precision::F64Split => units.any(|unit| unit.dtype == DType::I8),
        }
    }

    /// Drops what `other` lacks. Rates are facts of the device, and stay.
    pub(crate) fn lower_to(&mut self, other: &Self) {
        self.registers = self.registers.min(other.registers);
        (self.matrix_units).retain(|unit| other.matrix_units.contains(unit));
        self.has_tensor_maps &= other.has_tensor_maps;
        self.rounds_pairs &= other.rounds_pairs;
        self.has_async_copies &= other.has_async_copies;
    }
}

/// A family of instructions that multiply small matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum MatrixInstruction {
    /// NVIDIA's `mma.sync`, with the asynchronous copies of Ampere and later.
    Mma,
    /// NVIDIA's `wgmma`, of Hopper alone.
    Wgmma,
    /// Those of Vulkan and Metal, in WGSL. They multiply `f16`, to which other types are scaled.
    Cooperative,
}

/// One matrix instruction in one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct MatrixUnit {
    /// The instruction.
    pub instruction: MatrixInstruction,
    /// The type of the operands. `f32` is read as TF32.
    #[cfg_attr(feature = "serde", serde(serialize_with = "by_name"))]
    pub dtype: DType,
    /// The m, n and k of the largest product that one instruction makes.
    pub shape: [u32; 3],
    /// Multiply-adds per cycle of a compute unit.
    pub rate: u32,
}

#[cfg(feature = "serde")]
fn by_name<S: serde::Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(dtype)
}

/// The rates that a whole device has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Speed {
    /// Operations in `f32`.
    pub flops_per_s: u64,
    /// Bytes read plus bytes written.
    pub bytes_per_s: u64,
}
