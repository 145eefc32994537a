//! What a device is and what it can hold.

use std::fmt;
use std::time::Duration;

use crate::{Capabilities, Compute, DType, Precision, Speed};

/// A prediction can be wrong by this factor before a watchdog ends the work.
const WATCHDOG_MARGIN: u32 = 8;

/// The kernel language that a backend takes.
///
/// The language fixes how a launch's arguments reach the kernel. An argument is a window of a
/// buffer, or a value given as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Language {
    /// CUDA C++. Arguments are the kernel's parameters in order: a window is a pointer to its first
    /// byte, a value is passed by value. Local bytes are the `extern __shared__` array. Defines are
    /// macros.
    CudaC,
    /// OpenCL C. Arguments are the kernel's parameters in order: a window is a `__global` pointer
    /// to its first byte, a value is passed by value, and [`Arg::Local`](crate::Arg::Local) is a
    /// `__local` pointer. The grid's local bytes, if any, are one more, last, `__local` pointer.
    /// Defines are macros.
    #[cfg_attr(feature = "serde", serde(rename = "opencl-c"))]
    OpenClC,
    /// WGSL. The windows, in order, are the storage buffers by group and binding. The values, in
    /// order, are the scalars of the uniforms by group and binding. If there is just one uniform, a
    /// value may also be a vector, an array or a struct; each is then aligned to the largest power
    /// of two, up to 16, that divides its size. The workgroup size is the shader's own, and there
    /// are no local bytes. Defines set `override` constants.
    Wgsl,
    /// A Rust closure that runs once per workgroup and reads its arguments, in order, from a
    /// [`Workgroup`](crate::Workgroup). Local bytes are its scratch memory.
    Rust,
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::CudaC => "CUDA C",
            Self::OpenClC => "OpenCL C",
            Self::Wgsl => "WGSL",
            Self::Rust => "Rust",
        })
    }
}

/// The sort of hardware behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor, running native code.
    Cpu,
    /// A GPU with memory of its own.
    DiscreteGpu,
    /// A GPU that shares the host's memory.
    IntegratedGpu,
    /// A GPU API implemented on the host's processor, such as PoCL or lavapipe.
    Software,
    /// Anything else.
    Other,
}

impl DeviceKind {
    /// Whether this is a real GPU.
    pub fn is_gpu(self) -> bool {
        matches!(self, Self::DiscreteGpu | Self::IntegratedGpu)
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "CPU",
            Self::DiscreteGpu => "discrete GPU",
            Self::IntegratedGpu => "integrated GPU",
            Self::Software => "software",
            Self::Other => "other",
        })
    }
}

/// The limits that planners stay within and the safe layer enforces.
///
/// The default is what any OpenCL 1.2 or WebGPU graphics device can be expected to offer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Limits {
    /// All of the device's memory.
    pub memory_bytes: u64,
    /// The largest allocation.
    pub buffer_bytes: u64,
    /// The largest window that one kernel argument can cover.
    pub binding_bytes: u64,
    /// The offset of a window is a multiple of this many bytes.
    pub binding_alignment: u64,
    /// The windows that one WGSL kernel can take. Other languages count only their arguments' bytes.
    pub bindings: u32,
    /// Local (shared, workgroup, scratch) memory per workgroup.
    pub local_bytes: u64,
    /// Work items per workgroup.
    pub workgroup_size: u32,
    /// Work items per workgroup along each axis.
    pub workgroup_axes: [u32; 3],
    /// Workgroups per launch along each axis.
    pub groups: [u32; 3],
    /// Iterations, over all loops of a work item, after which the driver silently ends them.
    pub loop_iterations: Option<u32>,
    /// The time after which the system may end a submission, as it does on a GPU that can drive a
    /// display. Built-in operations are cut, and all launches batched, to stay well within it.
    #[cfg_attr(feature = "serde", serde(rename = "watchdog_s"))]
    #[cfg_attr(feature = "serde", serde(serialize_with = "in_seconds"))]
    pub watchdog: Option<Duration>,
}

#[cfg(feature = "serde")]
fn in_seconds<S: serde::Serializer>(time: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&time.map(|time| time.as_secs_f64()), to)
}

impl Limits {
    /// The [watchdog](Self::watchdog) of Windows and of Linux's GPU drivers.
    pub const WATCHDOG: Duration = Duration::from_secs(2);
    /// That of macOS, which ends work that keeps the display waiting for a few tenths of a second.
    pub const APPLE_WATCHDOG: Duration = Duration::from_millis(200);

    /// The predicted time that one submission may take.
    #[doc(hidden)]
    #[inline]
    pub fn submission_time(&self) -> Option<Duration> {
        self.watchdog.map(|watchdog| watchdog / WATCHDOG_MARGIN)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory_bytes: 1 << 30,
            buffer_bytes: 128 << 20,
            binding_bytes: 128 << 20,
            binding_alignment: 256,
            bindings: 8,
            local_bytes: 16 << 10,
            workgroup_size: 256,
            workgroup_axes: [256, 256, 64],
            groups: [65_535; 3],
            loop_iterations: None,
            watchdog: None,
        }
    }
}

/// A device as its backend discovered it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The backend's name.
    pub backend: &'static str,
    /// The position among the backend's devices.
    pub index: usize,
    /// The name that the driver gives.
    pub name: String,
    /// The maker or platform, if known.
    pub vendor: String,
    /// The driver and its version.
    pub driver: String,
    /// Tells this device from the backend's others, and survives reordering and driver updates.
    pub identity: String,
    /// The PCI address, as `0000:3b:00.0`: equal when two backends reach the same card.
    pub pci_address: Option<String>,
    /// The instruction set or its family: `sm_90`, `gfx1030`, `gcn`, `rdna`, `intel` or `apple`.
    pub architecture: Option<String>,
    /// The sort of hardware.
    pub kind: DeviceKind,
    /// The language of its kernels.
    pub language: Language,
    /// Multiprocessors or threads that run workgroups side by side, where the driver tells. For Rust
    /// kernels, `None` counts as 1.
    pub compute_units: Option<u32>,
    /// The size of the last cache before memory, where the driver tells.
    pub cache_bytes: Option<u64>,
    /// One compute unit's share of the second-level cache, where each core has its own.
    pub unit_cache_bytes: Option<u64>,
    /// Whether kernels can compute in `f64`.
    pub has_f64: bool,
    /// Whether kernels can compute in `i64`.
    pub has_i64: bool,
    /// Whether the language promises IEEE behaviour for NaN and infinity.
    pub has_non_finite: bool,
    /// What it can hold and launch.
    pub limits: Limits,
    /// What its compute units can do. Left at the default, it follows from the architecture.
    pub capabilities: Capabilities,
    /// Whether another backend reaches the same hardware better, so that this one is chosen last.
    #[doc(hidden)]
    #[cfg_attr(feature = "serde", serde(skip))]
    pub is_second_choice: bool,
    /// What it was measured to do, if its speed does not follow from its profile.
    #[doc(hidden)]
    #[cfg_attr(feature = "serde", serde(skip))]
    pub measured: Option<Speed>,
}

impl DeviceInfo {
    /// A device with [modest limits](Limits::default) and no optional capability. A backend sets the
    /// fields that it knows.
    pub fn new(
        backend: &'static str,
        index: usize,
        name: impl Into<String>,
        language: Language,
    ) -> Self {
        let name = name.into();
        Self {
            backend,
            index,
            identity: name.clone(),
            name,
            vendor: String::new(),
            driver: String::new(),
            pci_address: None,
            architecture: None,
            kind: DeviceKind::Other,
            language,
            compute_units: None,
            cache_bytes: None,
            unit_cache_bytes: None,
            has_f64: false,
            has_i64: matches!(language, Language::Rust | Language::CudaC),
            has_non_finite: language != Language::Wgsl,
            limits: Limits::default(),
            capabilities: Capabilities::default(),
            is_second_choice: false,
            measured: None,
        }
    }

    /// The selector that names exactly this device, such as `cuda:0`.
    pub fn id(&self) -> String {
        format!("{}:{}", self.backend, self.index)
    }

    /// This device with no limit or capability above that of `other`.
    #[doc(hidden)]
    #[must_use]
    pub fn lowered_to(mut self, other: &Self) -> Self {
        let (ours, theirs) = (&mut self.limits, &other.limits);
        ours.memory_bytes = ours.memory_bytes.min(theirs.memory_bytes);
        ours.buffer_bytes = ours.buffer_bytes.min(theirs.buffer_bytes);
        ours.binding_bytes = ours.binding_bytes.min(theirs.binding_bytes);
        ours.bindings = ours.bindings.min(theirs.bindings);
        ours.local_bytes = ours.local_bytes.min(theirs.local_bytes);
        ours.workgroup_size = ours.workgroup_size.min(theirs.workgroup_size);
        for axis in 0..3 {
            ours.workgroup_axes[axis] = ours.workgroup_axes[axis].min(theirs.workgroup_axes[axis]);
            ours.groups[axis] = ours.groups[axis].min(theirs.groups[axis]);
        }
        let loops = [ours.loop_iterations, theirs.loop_iterations];
        ours.loop_iterations = loops.into_iter().flatten().min();
        ours.watchdog = [ours.watchdog, theirs.watchdog].into_iter().flatten().min();
        self.has_f64 &= other.has_f64;
        self.has_i64 &= other.has_i64;
        (self.capabilities).lower_to(&other.clone().with_profile().capabilities);
        self
    }

    /// Whether kernels can compute in `dtype`.
    pub fn supports(&self, dtype: DType) -> bool {
        match dtype.compute() {
            Compute::F32 | Compute::I32 => true,
            Compute::F64 => self.has_f64,
            Compute::I64 => self.has_i64,
        }
    }

    /// Whether products can be computed in `precision`. All but the full one need CUDA and the
    /// tensor cores of Ampere or later.
    pub fn offers(&self, precision: Precision) -> bool {
        self.capabilities.offers(precision)
    }
}

/// The selector and the name: `cuda:0 (NVIDIA H100)`.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{} ({})", self.backend, self.index, self.name))
    }
}
