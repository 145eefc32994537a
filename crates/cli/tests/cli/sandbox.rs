//! Runs the binary in a folder of its own, and reads what it leaves.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use assert_cmd::prelude::OutputAssertExt;
use serde_json::Value;
use tempfile::TempDir;

pub const SAXPY: &str = "saxpy/f32/1000";
/// Three different sizes, so that swapped ones give a wrong result.
pub const MATMUL: &str = "matmul/f32/33x17x29";
/// A handicap that fits in no memory, so that the row of [`SAXPY`] is an error.
pub const CRUSHING: &str = "saxpy/f32/1000+100000000000000";

/// The probes of the ceilings and the flush take a share of the memory, and most of a small run's time.
pub const SMALL_MEMORY: (&str, &str) = ("CROSSKERN_DEVICE_MEMORY", "96");

const WITHOUT_TBLIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/without_tblis");

pub struct Sandbox {
    folder: TempDir,
    variables: Vec<(&'static str, PathBuf)>,
    #[cfg(unix)]
    caps: Vec<Cap>,
}

/// A limit that the system holds each of a command's processes to.
#[cfg(unix)]
#[derive(Clone, Copy)]
pub enum Cap {
    FileBytes(u64),
    #[cfg(target_os = "linux")]
    MemoryBytes(u64),
    #[cfg(target_os = "linux")]
    ProcessorSeconds(u64),
}

#[cfg(unix)]
impl Cap {
    fn impose(self, command: &mut Command) {
        let (resource, most) = match self {
            Self::FileBytes(most) => (libc::RLIMIT_FSIZE, most),
            #[cfg(target_os = "linux")]
            Self::MemoryBytes(most) => (libc::RLIMIT_AS, most),
            #[cfg(target_os = "linux")]
            Self::ProcessorSeconds(most) => (libc::RLIMIT_CPU, most),
        };
        let lower = move || {
            // SAFETY: zeros are a valid limit, and both calls get a pointer to it.
            let failed = unsafe {
                let mut limit: libc::rlimit = std::mem::zeroed();
                libc::getrlimit(resource, &raw mut limit);
                limit.rlim_cur = limit.rlim_max.min(most as _);
                libc::setrlimit(resource, &raw const limit) != 0
            };
            if failed {
                Err(std::io::Error::last_os_error())
            } else {
                Ok(())
            }
        };
        // SAFETY: the closure only makes system calls, which may be done between fork and exec.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, lower) };
    }
}

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            variables: Vec::new(),
            #[cfg(unix)]
            caps: Vec::new(),
        }
    }

    pub fn set(mut self, variable: &'static str, value: impl Into<PathBuf>) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    /// `bench` measures the ceilings, as it does by default.
    pub fn with_ceilings(self) -> Self {
        self.set("CROSSKERN_CEILINGS", "")
    }

    /// Python finds the installed TBLIS, which is otherwise hidden from it.
    pub fn with_tblis(self) -> Self {
        self.set("PYTHONPATH", env::var_os("PYTHONPATH").unwrap_or_default())
    }

    /// A later cap of a kind takes the place of an earlier one.
    #[cfg(unix)]
    pub fn capped(mut self, cap: Cap) -> Self {
        self.caps.push(cap);
        self
    }

    /// A machine on which no loader finds a driver.
    pub fn without_drivers() -> Self {
        let sandbox = Self::new();
        let empty = sandbox.path("no-drivers");
        fs::create_dir(&empty).unwrap();
        let none = empty.join("none.json");
        let lists = [
            "VK_DRIVER_FILES",
            "VK_ICD_FILENAMES",
            "__EGL_VENDOR_LIBRARY_FILENAMES",
        ];
        (lists
            .into_iter()
            .fold(sandbox, |sandbox, list| sandbox.set(list, &none)))
        .set("OCL_ICD_VENDORS", empty)
        .set("OCL_ICD_FILENAMES", "")
        .set("CUDA_VISIBLE_DEVICES", "-1")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The binary with `arguments`, which are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_crosskern"));
        for variable in [
            "CROSSKERN_DEVICE",
            "CROSSKERN_RUNS",
            "CROSSKERN_BASELINES",
            "CROSSKERN_REPORTS",
            "COLUMNS",
            "NO_COLOR",
            "CLICOLOR",
            "CLICOLOR_FORCE",
        ] {
            command.env_remove(variable);
        }
        // They would take most of the time of each run.
        command.env("CROSSKERN_CEILINGS", "off");
        command.env(SMALL_MEMORY.0, SMALL_MEMORY.1);
        // Idle threads of OpenBLAS would spin for 2^28 cycles, while the sampler waits for them.
        command.env("OPENBLAS_THREAD_TIMEOUT", "16");
        let modules = env::var_os("PYTHONPATH").unwrap_or_default();
        let modules = [WITHOUT_TBLIS.into()]
            .into_iter()
            .chain(env::split_paths(&modules));
        command.env("PYTHONPATH", env::join_paths(modules).unwrap());
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command.envs(self.variables.clone());
        #[cfg(unix)]
        self.caps.iter().for_each(|cap| cap.impose(&mut command));
        command.current_dir(&self.folder);
        command.args(arguments.split_whitespace());
        command
    }

    /// Runs the binary, which must end with `status` and without a panic.
    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> Printed {
        let ended = self.command(arguments).assert().code(status);
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let output = ended.get_output();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        assert!(!stderr.contains("panicked"), "{stderr}");
        Printed { stdout, stderr }
    }

    /// Runs `bench`, for one round unless told otherwise, and reads the run file as any other program would.
    #[track_caller]
    pub fn bench(&self, arguments: &str, status: i32) -> (Printed, Value) {
        let rounds = if arguments.contains("--rounds") {
            ""
        } else {
            "--rounds 1"
        };
        let printed = self.run(
            &format!("bench {arguments} {rounds} --out run.json"),
            status,
        );
        (printed, self.json("run.json"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    #[cfg(unix)]
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// How many processes work in it.
    #[cfg(target_os = "linux")]
    pub fn processes(&self) -> usize {
        let folder = self.path("").canonicalize().unwrap();
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let folders = processes.filter_map(|it| fs::read_link(it.path().join("cwd")).ok());
        folders.filter(|it| *it == folder).count()
    }

    /// The names in one of its folders, in order.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The one row of a workload and variant, which must have `status`, and a speed only if that is ok.
#[track_caller]
pub fn row<'a>(run: &'a Value, workload: &str, variant: &str, status: &str) -> &'a Value {
    let wanted = |row: &&Value| row["workload"] == workload && row["variant"] == variant;
    let rows: Vec<_> = list(&run["results"]).iter().filter(wanted).collect();
    assert_eq!(rows.len(), 1, "{workload} by {variant} in {run}");
    assert_eq!(rows[0]["status"], status, "{}", rows[0]);
    for field in ["median_s", "samples_s", "rel_error"] {
        assert_eq!(rows[0].get(field).is_some(), status == "ok", "{}", rows[0]);
    }
    rows[0]
}

#[track_caller]
pub fn mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
