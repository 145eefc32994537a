//! Where a run takes place: the host, and the variables that change its speeds.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;
use std::{env, thread};

use crosskern_report::{Machine, Method, Run};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::Survey;

/// Variables that change speeds or the way in which they are measured.
const RECORDED: [&str; 11] = [
    "CROSSKERN_HANDICAP",
    "CROSSKERN_SIMD",
    "CROSSKERN_TENSOR_CORES",
    "CROSSKERN_SPECIALIZE",
    "CROSSKERN_OPENCL_GATE",
    "CROSSKERN_OPENCL_BRACKET",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "LP_NUM_THREADS",
    "OPENBLAS_THREAD_TIMEOUT",
    "RAYON_NUM_THREADS",
];

pub fn describe() -> Machine {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).ok();
    let cpu = system.as_ref().and_then(|system| system.cpus().first());
    Machine {
        hostname: System::host_name().unwrap_or_default(),
        os: System::long_os_version().unwrap_or_else(|_| env::consts::OS.into()),
        kernel: System::kernel_version().unwrap_or_default(),
        architecture: env::consts::ARCH.into(),
        cpu: cpu.map_or("", |cpu| cpu.brand()).trim().into(),
        threads: thread::available_parallelism().map_or(1, usize::from),
        memory_bytes: system.as_ref().map_or(0, System::total_memory),
    }
}

/// Whether two descriptions are of one machine. Its system may have been updated in between.
pub fn is_same(a: &Machine, b: &Machine) -> bool {
    (&a.hostname, &a.cpu, a.threads) == (&b.hostname, &b.cpu, b.threads)
}

/// A name for a run. The hasher's keys are random.
pub fn fresh_id() -> String {
    format!("{:016x}", RandomState::new().hash_one(SystemTime::now()))
}

pub fn environment() -> BTreeMap<String, String> {
    let set = |name: &str| Some((name.into(), env::var(name).ok()?));
    RECORDED.into_iter().filter_map(set).collect()
}

/// A run that begins now, and has no devices yet.
pub fn run_of_host() -> Run {
    Run {
        id: fresh_id(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        version: env!("CARGO_PKG_VERSION").into(),
        machine: describe(),
        ..Run::default()
    }
}

/// A run that begins now on the selected devices.
pub fn blank_run(survey: &Survey, revision: Option<String>) -> Run {
    Run {
        revision,
        drivers: crate::survey::drivers(&survey.backends),
        method: Method {
            debug_build: cfg!(debug_assertions),
            environment: environment(),
            ..Method::default()
        },
        devices: survey.selected.iter().map(|d| d.record.clone()).collect(),
        ..run_of_host()
    }
}
