//! A rough model of a GPU, good enough to rank the ways to compute one problem.
//!
//! Times are in clock cycles and rates per multiprocessor. The figures here and in each kernel's
//! model are fitted to an H100 with cold caches; what matters is their ratios, which differ little
//! between GPUs.

use crosskern_core::{DType, DeviceInfo, Language, Precision};
use crosskern_kernels::gpu::Tile;

use crate::contraction::{A, B, C, Contraction};
use crate::{Settings, TensorCores};

/// Cycles from asking global memory for a value to having it.
pub(super) const LATENCY: f64 = 600.0;
/// Bytes per cycle between a multiprocessor and the last cache.
pub(super) const CACHE_RATE: f64 = 32.0;
/// Bytes per cycle from memory, when all multiprocessors ask at once.
const MEMORY_RATE: f64 = 12.0;
/// Cycles that one more launch costs.
pub(super) const LAUNCH: f64 = 6000.0;
/// Cycles of a multiprocessor for each warp that adds up partial results.
const SUMMING_WARP: f64 = 40.0;
/// Threads whose accesses are served together.
pub(super) const WARP: usize = 32;
/// Assumed of a GPU whose driver does not tell.
const DEFAULT_UNITS: u32 = 32;
/// The most local memory that a CUDA kernel can declare statically.
const STATIC_LOCAL_BYTES: u64 = 48 << 10;
/// The local memory that all workgroups on a multiprocessor get together under Vulkan.
const VULKAN_LOCAL_BYTES: u64 = 64 << 10;

/// Indices and offsets within one launch are signed 32-bit numbers.
pub(super) const MAX_INDEX: usize = i32::MAX as usize;

/// A device, with the type and workspace of one plan.
pub(super) struct Machine<'a> {
    pub info: &'a DeviceInfo,
    pub dtype: DType,
    /// The full one, unless the type is `f32`.
    pub precision: Precision,
    /// The newest that the device has and the settings allow.
    pub tensor_cores: TensorCores,
    /// The splits of k that the settings ask for.
    pub splits: Option<usize>,
    workspace_bytes: u64,
}

impl<'a> Machine<'a> {
    pub fn new(info: &'a DeviceInfo, dtype: DType, settings: &Settings) -> Self {
        let present = match info.cuda_capability() {
            Some(90) => TensorCores::Wgmma,
            Some(80..) => TensorCores::Mma,
            _ => TensorCores::Off,
        };
        Self {
            info,
            dtype,
            precision: match dtype {
                DType::F32 => settings.precision,
                _ => Precision::Full,
            },
            tensor_cores: present.min(settings.tensor_cores),
            splits: settings.splits,
            workspace_bytes: settings.workspace_bytes,
        }
    }

    pub fn units(&self) -> usize {
        let is_gpu = self.info.kind.is_gpu();
        let assumed = if is_gpu { DEFAULT_UNITS } else { 4 };
        self.info.compute_units.unwrap_or(assumed).max(1) as usize
    }

    /// Multiply-adds per cycle.
    pub fn arithmetic_rate(&self) -> f64 {
        512.0 / self.dtype.accumulator().size() as f64
    }

    /// The warps that each multiprocessor runs of so many threads.
    pub fn warps_each(&self, threads: usize) -> f64 {
        threads as f64 / (WARP * self.units()) as f64
    }

    /// The least time to move `elements` to or from memory.
    pub fn memory_cycles(&self, elements: usize) -> f64 {
        elements as f64 * self.dtype.size() as f64 / (MEMORY_RATE * self.units() as f64)
    }

    /// The time to move the operands of `work` through memory, in accesses that each cost `waste`
    /// times their bytes. The last cache joins some of those before they reach memory.
    pub fn traffic_cycles(&self, work: &Contraction, waste: [f64; 3]) -> f64 {
        let of = |x: usize| self.memory_cycles(work.elements_of(x)) * (1.0 + waste[x]) / 2.0;
        of(A) + of(B) + of(C)
    }

    /// The least time to move `elements` from the last cache.
    pub fn cache_cycles(&self, elements: usize) -> f64 {
        self.memory_cycles(elements) * MEMORY_RATE / CACHE_RATE
    }

    /// How many elements take the room of one partial sum.
    fn widening(&self) -> usize {
        self.dtype.accumulator().size() / self.dtype.size()
    }

    /// What it costs to write `splits` partial results of `outputs` elements and add them up.
    pub fn split_cycles(&self, outputs: usize, splits: usize) -> f64 {
        if splits == 1 {
            return 0.0;
        }
        let threads = outputs / if outputs.is_multiple_of(4) { 4 } else { 1 };
        let moved = self.memory_cycles(outputs * (splits * self.widening() + 1));
        LAUNCH + moved + SUMMING_WARP * self.warps_each(threads)
    }

    /// The elements that the plan's temporary can have.
    pub fn workspace_elements(&self) -> usize {
        let bytes = self.workspace_bytes.min(self.info.limits.buffer_bytes);
        let elements = bytes.min(self.binding_bytes()) / self.dtype.size() as u64;
        elements.min(MAX_INDEX as u64) as usize
    }

    /// How many partial results of `outputs` elements and `workgroups` each fit the grid, and the
    /// workspace beside `taken` elements; at least 1, for none.
    pub fn max_splits(&self, taken: usize, outputs: usize, workgroups: usize) -> usize {
        let grid = self
            .info
            .limits
            .groups
            .into_iter()
            .fold(1, u32::saturating_mul) as usize;
        let fitting = self.workspace_elements().saturating_sub(taken) / (outputs * self.widening());
        fitting.min(grid / workgroups).max(1)
    }

    /// The workgroups of `tile` that share a multiprocessor.
    pub fn resident(&self, tile: Tile) -> usize {
        let fitting = match self.info.language {
            Language::Wgsl => VULKAN_LOCAL_BYTES / tile.local_bytes(self.dtype),
            _ => u64::MAX,
        };
        fitting.clamp(1, tile.resident.into()) as usize
    }

    /// The largest window. WGSL's indices count from its start.
    pub fn binding_bytes(&self) -> u64 {
        let bytes = self.info.limits.binding_bytes;
        match self.info.language {
            Language::Wgsl => bytes.min(MAX_INDEX as u64 * self.dtype.size() as u64),
            _ => bytes,
        }
    }

    pub fn local_bytes(&self) -> u64 {
        self.info.limits.local_bytes.min(STATIC_LOCAL_BYTES)
    }

    pub fn max_threads(&self) -> u32 {
        let limits = &self.info.limits;
        limits.workgroup_size.min(limits.workgroup_axes[0]).max(1)
    }

    /// The largest power of two up to `wanted` that a workgroup can have.
    pub fn threads(&self, wanted: u32) -> u32 {
        1 << wanted.min(self.max_threads()).ilog2()
    }

    /// The iterations of a kernel's main loop that the driver is sure to run. The rest of its
    /// allowance is left to the other loops.
    pub fn max_iterations(&self) -> usize {
        let allowance = self.info.limits.loop_iterations;
        allowance.map_or(MAX_INDEX, |allowance| (allowance as usize / 4).max(1))
    }
}
