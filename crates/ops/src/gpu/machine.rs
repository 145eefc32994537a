//! A rough model of a GPU, good enough to rank the ways to compute one problem and to keep launches
//! within a watchdog's time.
//!
//! Times are in clock cycles and rates per multiprocessor. The rates of arithmetic and of memory are
//! the device's own. The latencies, here and in each kernel's model, are fitted to an H100 with cold
//! caches.

use std::time::Duration;

use crosskern_core::{DType, DeviceInfo, Language, MatrixInstruction, Precision, Speed};
use crosskern_kernels::gpu::Tile;

use crate::form::{A, B, C, Form, Home, extent};
use crate::{Settings, TensorCores};

/// Cycles from asking global memory for a value to having it.
pub(super) const LATENCY: f64 = 600.0;
/// Bytes per cycle between a multiprocessor and the last cache.
pub(super) const CACHE_RATE: f64 = 32.0;
/// Cycles that one more launch costs.
pub(super) const LAUNCH: f64 = 6000.0;
/// The same where it starts before the one ahead of it has ended.
const EARLY_LAUNCH: f64 = 2800.0;
/// The instructions of a thread that adds up partial results.
const SUMMING_THREAD: f64 = 160.0;
/// Assumed of a GPU whose driver does not tell.
const DEFAULT_UNITS: u32 = 32;
const DEFAULT_MEGAHERTZ: u32 = 1000;
/// Assumed of a GPU that has neither a profile nor a measurement: less than the slowest laptop's.
const SLOWEST: Speed = Speed {
    flops_per_s: 100_000_000_000,
    bytes_per_s: 10_000_000_000,
};
/// The most local memory that a CUDA kernel can declare statically.
const STATIC_LOCAL_BYTES: u64 = 48 << 10;
/// Totals of this size are enough outputs to fill any GPU.
const TOTALS_BYTES: u64 = 4 << 20;
/// Totals have this much under any cap on the workspace, since without them a result would be wrong.
const FEWEST_TOTALS_BYTES: u64 = 8 << 10;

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
    /// Whether a kernel may be compiled for one problem's sizes.
    pub specializes: bool,
    /// The most that the first temporary takes.
    pub workspace_bytes: u64,
    /// The most that the second takes, for the totals of a reduction that is cut.
    pub totals_bytes: u64,
}

impl<'a> Machine<'a> {
    pub fn new(info: &'a DeviceInfo, dtype: DType, settings: &Settings) -> Self {
        let capabilities = &info.capabilities;
        let has = |instruction| capabilities.matrix_unit(instruction, DType::F16).is_some();
        let present = if has(MatrixInstruction::Wgmma) && capabilities.has_tensor_maps {
            TensorCores::Wgmma
        } else if has(MatrixInstruction::Mma) || has(MatrixInstruction::Cooperative) {
            TensorCores::Mma
        } else {
            TensorCores::Off
        };
        Self {
            info,
            dtype,
            precision: match dtype {
                DType::F32 if settings.precision != Precision::F64Split => settings.precision,
                _ => Precision::Full,
            },
            tensor_cores: present.min(settings.tensor_cores),
            splits: settings.splits,
            specializes: settings.specializes,
            workspace_bytes: settings.workspace_bytes,
            totals_bytes: (settings.workspace_bytes / 2).clamp(FEWEST_TOTALS_BYTES, TOTALS_BYTES),
        }
    }

    pub fn units(&self) -> usize {
        let is_gpu = self.info.kind.is_gpu();
        let assumed = if is_gpu { DEFAULT_UNITS } else { 4 };
        self.info.compute_units.unwrap_or(assumed).max(1) as usize
    }

    /// The threads whose accesses are served together.
    pub fn subgroup(&self) -> usize {
        self.info.capabilities.subgroup_size.max(1) as usize
    }

    /// Multiply-adds per cycle.
    pub fn arithmetic_rate(&self) -> f64 {
        let capabilities = &self.info.capabilities;
        f64::from(match self.dtype {
            DType::F64 => capabilities.f64_rate.max(1),
            _ => capabilities.f32_rate.max(1),
        })
    }

    /// The rate that the kernels' efficiencies are shares of: that of `f32`, or for `f64` half of it.
    pub fn full_rate(&self) -> f64 {
        let words = self.dtype.accumulator().size() as f64 / 4.0;
        f64::from(self.info.capabilities.f32_rate.max(1)) / words
    }

    /// The cycles that a multiply-add takes beyond that. Where `f64` is slow they are nearly all of a
    /// kernel's time, and its other instructions take no longer than elsewhere.
    pub fn extra_cycles(&self) -> f64 {
        (1.0 / self.arithmetic_rate() - 1.0 / self.full_rate()).max(0.0)
    }

    /// The time for all multiprocessors together to do `count` multiply-adds.
    pub fn arithmetic_cycles(&self, count: f64) -> f64 {
        count / (self.arithmetic_rate() * self.units() as f64)
    }

    /// The time for them to issue `count` simple instructions, each for one thread.
    pub fn issue_cycles(&self, count: f64) -> f64 {
        count / (f64::from(self.info.capabilities.f32_rate.max(1)) * self.units() as f64)
    }

    /// Bytes per cycle from memory, when all multiprocessors ask at once.
    pub fn memory_rate(&self) -> f64 {
        f64::from(self.info.capabilities.memory_rate.max(1))
    }

    /// The least time to move `elements` to or from memory.
    pub fn memory_cycles(&self, elements: usize) -> f64 {
        elements as f64 * self.dtype.size() as f64 / (self.memory_rate() * self.units() as f64)
    }

    /// The time of `cycles` on one multiprocessor.
    pub fn unit_time(&self, cycles: f64) -> Duration {
        let megahertz = self.info.capabilities.megahertz;
        seconds(cycles / 1e6 / f64::from(megahertz.unwrap_or(DEFAULT_MEGAHERTZ)))
    }

    /// The time of a launch of `cycles`. Where the multiprocessors or their rates are a guess, the
    /// clock is slowed until the model is no faster than the device.
    pub fn time(&self, cycles: f64) -> Duration {
        let (info, nominal) = (self.info, self.unit_time(cycles));
        let speed = match (
            info.measured,
            info.capabilities.megahertz,
            info.compute_units,
        ) {
            (Some(measured), ..) => measured,
            (None, Some(_), Some(_)) => return nominal,
            _ => SLOWEST,
        };
        let flops = 2.0 / self.issue_cycles(1.0) / speed.flops_per_s as f64;
        let bytes = self.memory_rate() * self.units() as f64 / speed.bytes_per_s as f64;
        nominal.max(seconds(cycles * flops.max(bytes)))
    }

    /// Whether a launch of `cycles` takes longer than a submission may.
    pub fn is_too_long(&self, cycles: f64) -> bool {
        (self.info.limits.submission_time()).is_some_and(|most| self.time(cycles) > most)
    }

    /// The time to move the operands of `work` through memory, in accesses that each cost `waste`
    /// times their bytes. The last cache joins some of those before they reach memory.
    pub fn traffic_cycles(&self, work: &Form, waste: impl Fn(usize) -> f64) -> f64 {
        let of = |x: usize| self.memory_cycles(work.elements_of(x)) * (1.0 + waste(x)) / 2.0;
        let further =
            (C + 1..work.operands.len()).filter(|&x| work.operands[x].home != Home::Nowhere);
        // An epilogue's operands cost every kernel the same.
        let further = further.filter(|_| work.inputs == 0);
        [A, B, C].into_iter().chain(further).map(of).sum()
    }

    /// The least time to move `elements` from the last cache.
    pub fn cache_cycles(&self, elements: usize) -> f64 {
        self.memory_cycles(elements) * self.memory_rate() / CACHE_RATE
    }

    /// How many elements take the room of one partial sum.
    fn widening(&self) -> usize {
        self.dtype.accumulator().size() / self.dtype.size()
    }

    /// What a launch costs that follows another of its plan. CUDA starts it early on the cards that have tensor maps.
    pub fn further_launch(&self) -> f64 {
        if self.info.capabilities.has_tensor_maps {
            EARLY_LAUNCH
        } else {
            LAUNCH
        }
    }

    /// Whether a product should visit its tiles along n. Memory takes long rows faster, which counts where the output is most of the
    /// traffic and `b` stays in the cache anyway.
    pub fn wants_rows_in_order(&self, work: &Form) -> bool {
        let [m, n, k] = [&work.m, &work.n, &work.k].map(|group| extent(group));
        let is_cached =
            (n * k * work.dtype.size()) as u64 <= self.info.cache_bytes.unwrap_or(0) / 4;
        let has_rows = matches!(&work.n[..], [row] if row.strides[C] == 1);
        has_rows && is_cached && m * n >= 32 * (m + n) * k
    }

    /// What it costs to write `splits` partial results of `outputs` elements and add them up.
    pub fn split_cycles(&self, outputs: usize, splits: usize) -> f64 {
        if splits == 1 {
            return 0.0;
        }
        let threads = outputs / if outputs.is_multiple_of(4) { 4 } else { 1 };
        let moved = self.memory_cycles(outputs * (splits * self.widening() + 1));
        self.further_launch() + moved + self.issue_cycles(SUMMING_THREAD * threads as f64)
    }

    /// The elements that the plan's temporary can have.
    pub fn workspace_elements(&self) -> usize {
        let bytes = self.workspace_bytes.min(self.info.limits.buffer_bytes);
        let elements = bytes.min(self.binding_bytes(self.dtype)) / self.dtype.size() as u64;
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
        let shared = self.info.capabilities.unit_local_bytes.unwrap_or(u64::MAX);
        let fitting = shared / tile.local_bytes(self.dtype);
        fitting.clamp(1, tile.resident.into()) as usize
    }

    /// The largest window on elements of `dtype`. WGSL's indices count from its start.
    pub fn binding_bytes(&self, dtype: DType) -> u64 {
        let bytes = self.info.limits.binding_bytes;
        match self.info.language {
            Language::Wgsl => bytes.min(MAX_INDEX as u64 * dtype.size() as u64),
            _ => bytes,
        }
    }

    /// Whether the smallest kernels, such as a choice between two arrays by a third, can bind their
    /// output twice. WGSL needs that to store both vectors and single elements.
    pub fn has_spare_bindings(&self) -> bool {
        self.info.language != Language::Wgsl || self.info.limits.bindings > 4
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

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
