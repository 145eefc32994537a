//! What every backend with a kernel compiler must do, seen through `Runtime`.
//!
//! A backend's `tests/device.rs` includes this module and supplies the kernels in its language:
//! - `axpy(y, x, a: f32, n: u32)` adds `a * x[i] + BIAS` to `y[i]` for `i < n`, in workgroups of 64,
//!   where `BIAS` is a define;
//! - `churn(y, steps: u32)` makes `steps` dependent updates of `y[i]`, in workgroups of 64.

mod require;
mod shared;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::LazyLock;

use crosskern_core::{
    Arg, Backend, Buffer, DeviceInfo, Error, Executor, Grid, Kernel, Launch, Limits, Result,
    Runtime, Source, Window,
};
use libtest_mimic::{Arguments, Trial};

/// Set in the child process that must find no driver.
const WITHOUT_DRIVER: &str = "CROSSKERN_TEST_WITHOUT_DRIVER";

/// A named test of one open device.
pub type Case = (&'static str, fn(&Fixture));

/// Names each function after itself.
macro_rules! cases {
    ($($case:ident),* $(,)?) => { &[$((stringify!($case), $case)),*] };
}
pub(crate) use cases;

/// What a backend brings to the tests.
pub struct Subject {
    /// The text of its kernels.
    pub kernels: &'static str,
    /// Tests of its own.
    pub cases: &'static [Case],
    /// Hides every device from a process, given an empty folder.
    pub hide_devices: fn(&mut Command, &Path),
}

/// An open device, with the backend's kernels at hand.
pub struct Fixture {
    pub device: Box<dyn Executor>,
    kernels: &'static str,
    open: fn(DeviceInfo, &'static str) -> Self,
}

impl Fixture {
    fn open<B: Backend>(info: DeviceInfo, kernels: &'static str) -> Self {
        Self {
            device: Box::new(Runtime::<B>::open(info).unwrap()),
            kernels,
            open: Self::open::<B>,
        }
    }

    /// Opens the same device once more.
    fn reopen(&self) -> Self {
        (self.open)(self.device.info().clone(), self.kernels)
    }

    pub fn source(&self, entry: &str) -> Source {
        Source::new(self.device.info().language, self.kernels, entry).define("BIAS", 0)
    }

    pub fn kernel(&self, entry: &str) -> Kernel {
        self.device.compile(&self.source(entry)).unwrap()
    }

    pub fn upload(&self, values: &[f32]) -> Buffer {
        let bytes = bytemuck::cast_slice(values);
        // SAFETY: the upload writes all of it.
        let buffer = unsafe { self.device.alloc(bytes.len() as u64) }.unwrap();
        self.device.upload(&buffer, 0, bytes).unwrap();
        buffer
    }

    pub fn download(&self, buffer: &Buffer) -> Vec<f32> {
        let mut values = vec![0.0; buffer.bytes() as usize / 4];
        let bytes = bytemuck::cast_slice_mut(&mut values);
        self.device.download(buffer, 0, bytes).unwrap();
        values
    }

    /// Launches one of the test kernels.
    pub fn launch(&self, kernel: &Kernel, grid: Grid, args: &[Arg<'_>]) -> Result<()> {
        let launch = Launch::new(kernel, grid, args.iter().copied());
        // SAFETY: each test gives its kernel windows that hold the grid, or a launch that is refused.
        unsafe { self.device.launch(&[launch]) }
    }

    /// Launches `axpy` over all of `y`.
    pub fn axpy(&self, kernel: &Kernel, y: &Buffer, x: &Buffer, a: f32) -> Result<()> {
        let n = (y.bytes() / 4) as u32;
        let (a, count) = (a.to_ne_bytes(), n.to_ne_bytes());
        let args = [whole(y), whole(x), Arg::Value(&a), Arg::Value(&count)];
        self.launch(kernel, Grid::linear(n.div_ceil(64), 64), &args)
    }
}

pub fn whole(buffer: &Buffer) -> Arg<'_> {
    Arg::Buffer(buffer, Window::first(buffer.bytes()))
}

/// Asserts that the message of the error in `result` has `part` in it.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "no `{part}` in: {message}");
}

/// The variables as they were at the start. Khronos's OpenCL loader cuts its list of drivers in place.
pub static ENVIRONMENT: LazyLock<Vec<(OsString, OsString)>> =
    LazyLock::new(|| env::vars_os().collect());

/// Runs the shared cases and the backend's own on each of its devices.
pub fn main<B: Backend>(subject: Subject) -> ExitCode {
    LazyLock::force(&ENVIRONMENT);
    if env::var_os(WITHOUT_DRIVER).is_some() {
        let found = B::discover();
        let Err(Error::Unavailable { cause, cure, .. }) = found else {
            panic!("{found:?}");
        };
        assert!(!cause.is_empty() && !cure.is_empty());
        return ExitCode::SUCCESS;
    }
    let without_driver = Trial::test("no_device_is_explained", move || {
        let (empty, mut child) = (tempfile::tempdir()?, Command::new(env::current_exe()?));
        (subject.hide_devices)(child.env(WITHOUT_DRIVER, "1"), empty.path());
        let output = child.output()?;
        assert!(output.status.success(), "{output:?}");
        Ok(())
    });
    // Other systems have drivers that no variable hides.
    let mut trials = vec![without_driver.with_ignored_flag(!cfg!(target_os = "linux"))];
    let devices = B::discover().unwrap_or_else(|error| {
        trials.push(require::absent(B::NAME, error));
        Vec::new()
    });
    for info in devices {
        // A watchdog makes the runtime take lists apart.
        let (mut watched, kernels) = (info.clone(), subject.kernels);
        watched.limits.watchdog = Some(Limits::WATCHDOG);
        let name = format!("{}::lists_stay_whole_under_a_watchdog", info.id());
        trials.push(Trial::test(name, move || {
            shared::wrong_arguments_are_refused(&Fixture::open::<B>(watched, kernels));
            Ok(())
        }));
        for &(name, case) in shared::ALL.iter().chain(subject.cases) {
            let (info, kernels) = (info.clone(), subject.kernels);
            trials.push(Trial::test(format!("{}::{name}", info.id()), move || {
                case(&Fixture::open::<B>(info, kernels));
                Ok(())
            }));
        }
    }
    // Some cases fill the device's memory, and others compare its clock with the host's.
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(1);
    libtest_mimic::run(&arguments, trials).exit_code()
}
