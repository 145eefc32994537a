//! Devices, errors, users' kernels, recordings and traces.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crosskern::backend::{Backend, NativeFn, Signature};
use crosskern::{
    Capabilities, Clock, DType, Device, DeviceInfo, DeviceKind, Discovery, Element, Error, Grid,
    Kernel, KernelArg, KernelInfo, KernelTime, Language, Limits, MatrixInstruction, MatrixUnit,
    MemoryUsage, Precision, Recording, ReplayMethod, Result, Source, Tensor, Timing, Trace,
    TraceSummary, Workgroup,
};

type Work = Box<dyn FnOnce() -> Result<()>>;

fn device<B: Backend>() {
    implements!([Clone + Eq + Debug + Display + Send + Sync + 'static] Device, DeviceInfo);
    implements!([Clone + Debug + Send + Sync] Discovery);
    implements!([Clone + Default + Eq + Debug + Send + Sync] Limits, Capabilities);
    implements!([Copy + Eq + Debug + Send + Sync] MemoryUsage, Timing);
    implements!([Copy + Eq + Hash + Debug + Display + Send + Sync] Clock, DeviceKind, Language);
    signatures! {
        Device::best => fn() -> Result<Device>;
        Device::open => fn(&str) -> Result<Device>;
        Device::select => fn(&str) -> Result<Vec<DeviceInfo>>;
        Device::discover => fn() -> Vec<Discovery>;
        Device::from_info => fn(&DeviceInfo) -> Result<Device>;
        Device::register::<B> => fn() -> Result<()>;
        Device::info => fn(&Device) -> &DeviceInfo;
        Device::sync => fn(&Device) -> Result<()>;
        Device::time => fn(&Device, Work) -> Result<Timing>;
        Device::memory => fn(&Device) -> MemoryUsage;
        Device::set_memory_budget => fn(&Device, u64);
        Device::release_pooled_memory => fn(&Device);
        Device::set_workspace_limit => fn(&Device, u64) -> Result<()>;
        Device::set_simd => fn(&Device, &str) -> Result<()>;
        Device::set_specialization => fn(&Device, bool) -> Result<()>;
        Device::set_tensor_cores => fn(&Device, &str) -> Result<()>;
        DeviceInfo::new => fn(&'static str, usize, String, Language) -> DeviceInfo;
        DeviceInfo::new => fn(&'static str, usize, &'static str, Language) -> DeviceInfo;
        DeviceInfo::id => fn(&DeviceInfo) -> String;
        DeviceInfo::supports => fn(&DeviceInfo, DType) -> bool;
        DeviceInfo::offers => fn(&DeviceInfo, Precision) -> bool;
        Capabilities::matrix_unit
            => fn(&Capabilities, MatrixInstruction, DType) -> Option<MatrixUnit>;
        [MatrixInstruction::Mma, MatrixInstruction::Wgmma] => [MatrixInstruction; 2];
        [Limits::WATCHDOG, Limits::APPLE_WATCHDOG] => [Duration; 2];
        DeviceKind::is_gpu => fn(DeviceKind) -> bool;
        [Clock::Device, Clock::Host] => [Clock; 2];
        [Language::CudaC, Language::OpenClC, Language::Wgsl, Language::Rust] => [Language; 4];
        [DeviceKind::Cpu, DeviceKind::DiscreteGpu, DeviceKind::IntegratedGpu] => [DeviceKind; 3];
        [DeviceKind::Software, DeviceKind::Other] => [DeviceKind; 2];
    }
    fields!(Discovery { backend: &'static str, devices: Result<Vec<DeviceInfo>> });
    fields!(DeviceInfo {
        backend: &'static str, index: usize, name: String, vendor: String, driver: String,
        identity: String, pci_address: Option<String>, architecture: Option<String>,
        kind: DeviceKind, language: Language, compute_units: Option<u32>, cache_bytes: Option<u64>,
        unit_cache_bytes: Option<u64>, has_f64: bool, has_non_finite: bool, limits: Limits,
        capabilities: Capabilities,
    });
    fields!(Capabilities {
        subgroup_size: u32, registers: u32, unit_local_bytes: Option<u64>, f32_rate: u32,
        f64_rate: u32, memory_rate: u32, megahertz: Option<u32>, matrix_units: Vec<MatrixUnit>,
    });
    fields!(MatrixUnit {
        instruction: MatrixInstruction,
        dtype: DType,
        shape: [u32; 3],
        rate: u32,
    });
    fields!(Limits {
        memory_bytes: u64, buffer_bytes: u64, binding_bytes: u64, binding_alignment: u64,
        local_bytes: u64, workgroup_size: u32, workgroup_axes: [u32; 3], groups: [u32; 3],
        loop_iterations: Option<u32>, watchdog: Option<Duration>,
    });
    fields!(MemoryUsage {
        in_use: u64,
        pooled: u64,
        budget: u64
    });
    fields!(Timing {
        elapsed: Duration,
        clock: Clock,
        wall: Duration,
        enqueue: Duration
    });
}

/// A backend builds errors, so each variant keeps exactly these fields.
fn errors(text: fn() -> String, name: &'static str, number: u64) {
    implements!([std::error::Error + Clone + Eq + Send + Sync + 'static] Error);
    signatures! {
        Result::Ok(()) => std::result::Result<(), Error>;
        Error::Unavailable { device: text(), cause: text(), cure: text() } => Error;
        Error::UnknownDevice { selector: text(), valid: vec![text()] } => Error;
        Error::Unsupported { device: text(), what: text() } => Error;
        Error::Shape { operation: name, problem: text() } => Error;
        Error::Invalid { operation: name, problem: text() } => Error;
        Error::Overlap { operation: name, other: name } => Error;
        Error::WrongDevice { what: name, expected: text(), found: text() } => Error;
        Error::Limit { device: text(), what: text(), requested: number, max: number } => Error;
        Error::OutOfMemory { device: text(), requested: number, available: number } => Error;
        Error::Compile { device: text(), kernel: text(), log: text() } => Error;
        Error::Driver { device: text(), operation: name, message: text() } => Error;
    }
}

fn kernels<'a, T: Element>(_: &'a T) {
    implements!([Clone + Debug + Send + Sync] Source, Kernel);
    implements!([Copy + Debug + Send + Sync] KernelArg<'a>);
    implements!([Copy + Eq + Hash + Debug + Send + Sync] Grid);
    implements!([Copy + Default + Eq + Debug + Send + Sync] KernelInfo);
    implements!([Debug] Workgroup<'a>);
    implements!([Into<KernelArg<'static>>] i32, u32, i64, u64, f32, f64);
    signatures! {
        Device::compile => fn(&Device, &Source) -> Result<Kernel>;
        Device::launch => unsafe fn(&Device, &Kernel, Grid, &[KernelArg<'_>]) -> Result<()>;
        KernelArg::bytes => fn(&'a [u8]) -> KernelArg<'a>;
        KernelArg::from => fn(&'a Tensor<T>) -> KernelArg<'a>;
        KernelArg::from => fn(&'a mut Tensor<T>) -> KernelArg<'a>;
        Kernel::label => fn(&Kernel) -> &str;
        Kernel::info => fn(&Kernel) -> KernelInfo;
        Kernel::signature => fn(&Kernel) -> Option<&Signature>;
        Grid::new => fn([u32; 3], [u32; 3]) -> Grid;
        Grid::linear => fn(u32, u32) -> Grid;
        Grid::with_local_bytes => fn(Grid, u64) -> Grid;
        Grid::is_empty => fn(&Grid) -> bool;
        Source::new => fn(Language, String, &'a str) -> Source;
        Source::new => fn(Language, &'a str, String) -> Source;
        Source::rust => fn(&'a str, fn(&Workgroup<'_>)) -> Source;
        Source::with_label => fn(Source, &'a str) -> Source;
        Source::with_include_dir => fn(Source, &'a Path) -> Source;
        Source::define => fn(Source, &'a str, u32) -> Source;
        Source::define => fn(Source, String, &'a str) -> Source;
        Source::unchecked => fn(Source) -> Source;
        Source::language => fn(&Source) -> Language;
        Source::label => fn(&Source) -> &str;
        Source::entry => fn(&Source) -> &str;
        Source::code => fn(&Source) -> &str;
        Source::defines => fn(&Source) -> &[(String, String)];
        Source::include_dirs => fn(&Source) -> &[PathBuf];
        Source::is_unchecked => fn(&Source) -> bool;
        Source::function => fn(&Source) -> Option<&NativeFn>;
        Workgroup::id => fn(&Workgroup<'a>) -> [u32; 3];
        Workgroup::count => fn(&Workgroup<'a>) -> [u32; 3];
        Workgroup::worker => fn(&Workgroup<'a>) -> usize;
        Workgroup::buffer => fn(&Workgroup<'a>, usize) -> *mut [T];
        Workgroup::value => fn(&Workgroup<'a>, usize) -> [u32; 4];
        Workgroup::scratch => fn(&Workgroup<'a>) -> *mut [u8];
    }
    fields!(Grid {
        groups: [u32; 3],
        workgroup: [u32; 3],
        local_bytes: u64
    });
    fields!(KernelInfo {
        registers: Option<u32>, spill_bytes: Option<u64>, local_bytes: Option<u64>,
    });
}

fn recordings() {
    implements!([Debug + Send + Sync + 'static] Recording);
    implements!([Copy + Eq + Debug + Display + Send + Sync] ReplayMethod);
    signatures! {
        Device::record => fn(&Device, Work) -> Result<Recording>;
        Recording::replay => fn(&Recording, u64) -> Result<()>;
        Recording::method => fn(&Recording) -> ReplayMethod;
        Recording::launches => fn(&Recording) -> usize;
        const { ReplayMethod::native("") } => ReplayMethod;
        const { ReplayMethod::emulated("") } => ReplayMethod;
    }
    fields!(ReplayMethod { is_native: bool, name: &'static str });
}

fn traces() {
    implements!([Clone + Debug + Send + Sync] Trace);
    implements!([Clone + Default + Eq + Debug + Send + Sync] TraceSummary, KernelTime);
    implements!([Display] TraceSummary);
    signatures! {
        Device::start_trace => fn(&Device);
        Device::finish_trace => fn(&Device) -> Result<Trace>;
        Trace::summary => fn(&Trace) -> TraceSummary;
        Trace::to_json => fn(&Trace) -> String;
        Trace::write => fn(&Trace, &'static str) -> io::Result<()>;
        Trace::write => fn(&Trace, PathBuf) -> io::Result<()>;
        TraceSummary::diagnosis => fn(&TraceSummary) -> Option<String>;
    }
    fields!(KernelTime {
        name: String,
        launches: u64,
        total: Duration
    });
    fields!(TraceSummary {
        device: String, elapsed: Duration, kernels: Vec<KernelTime>, launches: u64,
        kernel_time: Duration, copy_time: Duration, uploaded_bytes: u64, downloaded_bytes: u64,
        idle_time: Duration, idle_gaps: u64, longest_gap: Duration, launch_gap_time: Duration,
        compile_time: Duration, alloc_time: Duration, wait_time: Duration, dropped_events: u64,
    });
}
