//! What a run takes from the host: its description, its settings and a place for the file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::SystemTime;
use std::{env, thread};

use crosskern_report::Machine;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::Failure;
use crate::interrupt::Hold;

/// Variables that change speeds or the way in which they are measured.
const RECORDED: [&str; 10] = [
    "CROSSKERN_HANDICAP",
    "CROSSKERN_SIMD",
    "CROSSKERN_TENSOR_CORES",
    "CROSSKERN_OPENCL_GATE",
    "CROSSKERN_OPENCL_BRACKET",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "LP_NUM_THREADS",
    "OPENBLAS_THREAD_TIMEOUT",
    "RAYON_NUM_THREADS",
];

/// The name of a new run file, which an empty file keeps from other runs. Dropping this removes the
/// file if it is still empty.
pub struct Reserved {
    pub path: PathBuf,
    _hold: Hold,
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if fs::metadata(&self.path).is_ok_and(|file| file.len() == 0) {
            fs::remove_file(&self.path).ok();
        }
    }
}

pub fn machine() -> Machine {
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

pub fn runs_folder() -> PathBuf {
    env::var_os("CROSSKERN_RUNS").unwrap_or_default().into()
}

/// Ceilings take seconds on each device, and no verdict needs them.
pub fn wants_ceilings() -> Result<bool, Failure> {
    const VARIABLE: &str = "CROSSKERN_CEILINGS";
    let value = env::var_os(VARIABLE).unwrap_or_default();
    match &*value.to_string_lossy().to_lowercase() {
        "" | "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(Failure::Usage(format!(
            "{VARIABLE} is `{}`; give on or off",
            value.display()
        ))),
    }
}

pub fn environment() -> BTreeMap<String, String> {
    let set = |name: &str| Some((name.into(), env::var(name).ok()?));
    RECORDED.into_iter().filter_map(set).collect()
}

/// Creates an empty file that is named after the start of the run and that no other run has.
pub fn reserve_run_file(started: &str) -> Result<Reserved, Failure> {
    let (folder, _hold) = (runs_folder(), Hold::new());
    let refused = |error| {
        Failure::Usage(format!(
            "cannot write a run file in {}: {error}; set CROSSKERN_RUNS or use --out",
            folder.join(".").display()
        ))
    };
    fs::create_dir_all(&folder).map_err(refused)?;
    let stem = format!("crosskern-{}", started.replace(['-', ':'], ""));
    let (mut path, mut taken) = (folder.join(format!("{stem}.json")), 1);
    while let Err(error) = File::create_new(&path) {
        if error.kind() != ErrorKind::AlreadyExists {
            return Err(refused(error));
        }
        taken += 1;
        path = folder.join(format!("{stem}-{taken}.json"));
    }
    Ok(Reserved { path, _hold })
}
