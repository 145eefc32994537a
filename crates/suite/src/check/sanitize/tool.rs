//! Finds a sanitizer, and puts a child under it.

use std::env;
use std::path::{Path, PathBuf};

use crosskern_check::Description;

use super::Sanitize;
use super::log::{self, Reading};
use crate::Launcher;
use crate::protocol::Reach;

/// Oclgrind's driver, from the folder above its program.
const OCLGRIND_DRIVERS: [&str; 4] = [
    "lib/oclgrind/liboclgrind-rt-icd.so",
    "lib/liboclgrind-rt-icd.so",
    "lib64/oclgrind/liboclgrind-rt-icd.so",
    "lib64/liboclgrind-rt-icd.so",
];
/// The simulated device is at least as large as any that the kernel ran on. One race is reported
/// for each address, so the usual limit of errors would hide the next race.
const OCLGRIND_SETTINGS: [(&str, &str); 5] = [
    ("OCLGRIND_DATA_RACES", "1"),
    ("OCLGRIND_MAX_ERRORS", "20000"),
    ("OCLGRIND_MAX_WGSIZE", "4096"),
    ("OCLGRIND_LOCAL_MEM_SIZE", "4194304"),
    ("OCLGRIND_GLOBAL_MEM_SIZE", "2147483647"),
];

/// The ends of the functions' names with which work items can order their other accesses: by a lock,
/// or by a fence and a counter.
const LOCKS: [&str; 4] = ["xchg", "_exchange", "_test_and_set", "_explicit"];
const FENCES: [&str; 2] = ["mem_fence", "work_item_fence"];
const COUNTERS: [&str; 4] = ["atomic_inc", "atomic_add", "atom_inc", "atom_add"];

/// One way to watch a kernel.
pub enum Tool {
    Oclgrind {
        /// The path of its OpenCL driver.
        driver: PathBuf,
        /// Whether it runs only the first and the last group.
        samples: bool,
    },
    /// With the path of compute-sanitizer.
    Memcheck(PathBuf),
    Racecheck(PathBuf),
}

impl Tool {
    /// The tools for a backend, or why there are none.
    pub fn find(backend: &str) -> Result<Vec<Self>, &'static str> {
        match backend {
            "opencl" => (oclgrind().map(|driver| {
                vec![Self::Oclgrind {
                    driver,
                    samples: false,
                }]
            }))
            .ok_or(
                "Oclgrind is not installed; install it (apt install oclgrind) and put it on PATH",
            ),
            "cuda" => compute_sanitizer()
                .map(|it| vec![Self::Memcheck(it.clone()), Self::Racecheck(it)])
                .ok_or(
                    "compute-sanitizer is not installed; it comes with the CUDA toolkit: \
                     put it on PATH or set CUDA_HOME",
                ),
            _ => Err("there is no sanitizer for WGSL"),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Oclgrind { .. } => "Oclgrind",
            Self::Memcheck(_) => "compute-sanitizer memcheck",
            Self::Racecheck(_) => "compute-sanitizer racecheck",
        }
    }

    /// The device that a watched child opens in place of `id`.
    pub fn device<'a>(&self, id: &'a str) -> &'a str {
        match self {
            Self::Oclgrind { .. } => "opencl:oclgrind",
            _ => id,
        }
    }

    pub fn finds_races(&self) -> bool {
        !matches!(self, Self::Memcheck(_))
    }

    /// The largest launch that the tool gets through: in a few seconds, or within a minute.
    pub fn reach(&self, effort: Sanitize) -> Reach {
        // Oclgrind keeps some 50 bytes for each byte of an array.
        let (multiplications, bytes) = match self {
            Self::Oclgrind { samples: false, .. } => (2.2e6, 2e7),
            Self::Oclgrind { samples: true, .. } => (f64::MAX, 2e7),
            Self::Memcheck(_) => (2e9, f64::MAX),
            Self::Racecheck(_) => (2e7, f64::MAX),
        };
        let more = |most: f64, factor: f64| match effort {
            Sanitize::Thorough => (most * factor).min(f64::MAX),
            _ => most,
        };
        Reach {
            multiplications: more(multiplications, 8.0),
            bytes: more(bytes, 3.0),
        }
    }

    /// The same tool for a launch that is too large: it runs only the first and the last group.
    pub fn sampling(&self) -> Option<Self> {
        match self {
            Self::Oclgrind { driver, .. } => Some(Self::Oclgrind {
                driver: driver.clone(),
                samples: true,
            }),
            _ => None,
        }
    }

    /// Children that the tool watches. It writes to `log`, apart from what the kernel prints.
    pub fn around(&self, launcher: &Launcher, log: &Path) -> Launcher {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let (program, tool) = match self {
            Self::Oclgrind { driver, samples } => {
                let mut launcher = launcher.clone();
                let settings = OCLGRIND_SETTINGS.map(|(name, value)| (name, value.into()));
                launcher.variables.extend(settings);
                // Khronos's loader, which NVIDIA ships, reads the first; ocl-icd reads the second.
                launcher.variables.extend([
                    ("OCL_ICD_FILENAMES", text(driver)),
                    ("OCL_ICD_VENDORS", text(driver)),
                    ("OCLGRIND_LOG", text(log)),
                    ("OCLGRIND_QUICK", u8::from(*samples).to_string()),
                ]);
                return launcher;
            }
            Self::Memcheck(program) => (program, ["--tool", "memcheck", "--padding", "256"]),
            Self::Racecheck(program) => (
                program,
                ["--tool", "racecheck", "--racecheck-report", "analysis"],
            ),
        };
        let log = text(log);
        let rest = [
            "--show-backtrace",
            "no",
            "--print-limit",
            "10000",
            "--log-file",
            &log,
        ];
        launcher.under(
            program,
            tool.into_iter().chain(rest).map(Into::into).collect(),
        )
    }

    pub fn read(&self, log: &str, description: &Description) -> Reading {
        match self {
            Self::Oclgrind { .. } => {
                let may_lock = || {
                    description.has_word_ending_in(&LOCKS)
                        || (description.has_word_ending_in(&FENCES)
                            && description.has_word_ending_in(&COUNTERS))
                };
                log::oclgrind(log, &description.file.to_string_lossy(), may_lock)
            }
            _ => log::compute_sanitizer(log),
        }
    }
}

fn on_path(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let mut programs = env::split_paths(&path).map(|folder| folder.join(name));
    programs.find(|program| program.is_file())
}

fn oclgrind() -> Option<PathBuf> {
    let program = on_path("oclgrind")?.canonicalize().ok()?;
    let prefix = program.parent()?.parent()?;
    let drivers = OCLGRIND_DRIVERS.map(|driver| prefix.join(driver));
    drivers.into_iter().find(|driver| driver.is_file())
}

fn compute_sanitizer() -> Option<PathBuf> {
    let name = format!("compute-sanitizer{}", env::consts::EXE_SUFFIX);
    let variables = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"];
    let named = variables.into_iter().filter_map(env::var_os);
    let toolkits = named.chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);
    let mut programs = toolkits.flat_map(|root| {
        ["bin", "compute-sanitizer"].map(|folder| Path::new(&root).join(folder).join(&name))
    });
    on_path(&name).or_else(|| programs.find(|program| program.is_file()))
}
