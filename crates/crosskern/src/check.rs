//! Checks a kernel of your own from a test, as `crosskern check` does. It needs the feature
//! `harness`.
//!
//! ```no_run
//! use crosskern::{Device, check::Check};
//!
//! let check = Check::new("mm.cl").operation("matmul").args("n,a,b,c").global("n,n").size("256");
//! let device = Device::open("opencl")?;
//! // SAFETY: the kernel is ours, and the test's process is all that it can harm.
//! let findings = unsafe { check.run(&device) }?;
//! assert!(findings.is_right(), "{findings}");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crosskern_check::Description;
pub use crosskern_check::{Bottleneck, Cause, CheckError};

use crate::Device;

/// A kernel's file, what it computes and how it is launched.
///
/// Each method takes the text of one flag of `crosskern check`. What has no method, such as `.npy`
/// files, goes in a TOML file.
#[derive(Clone, Debug)]
#[must_use]
pub struct Check {
    description: Description,
    verify_only: bool,
}

/// Methods that set the field of their name, or add to a list.
macro_rules! flags {
    ($($(#[$doc:meta])* $name:ident => $field:ident.$verb:ident;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, text: impl Into<String>) -> Self {
            self.description.$field.$verb(text.into());
            self
        }
    )*};
}

impl Check {
    /// The kernel in a `.cl`, `.cu` or `.wgsl` file.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self::of(Description::new(file))
    }

    /// The kernel that a TOML file describes.
    ///
    /// # Errors
    ///
    /// [`CheckError::Input`] if the file cannot be read, or a key or a value in it is wrong.
    pub fn from_file(toml: impl AsRef<Path>) -> Result<Self, CheckError> {
        Description::read(toml.as_ref()).map(Self::of)
    }

    fn of(description: Description) -> Self {
        Self {
            description,
            verify_only: false,
        }
    }

    flags! {
        /// `--kernel`: its name, where the file has several.
        kernel => kernel.replace;
        /// `--as`: `matmul`, `saxpy` or `einsum:SPEC`.
        operation => operation.replace;
        /// `--type`: `f32`, `f64`, `f16` or `bf16`, where the signature does not tell; `c32` or `c64`
        /// for complex numbers.
        dtype => dtype.replace;
        /// `--args`: what each parameter receives, such as `m,n,k,a,b,c`.
        args => args.replace;
        /// `--global`: work items along each axis, such as `n/4,n/4`.
        global => global.replace;
        /// `--groups`: workgroups along each axis, in place of `global`.
        groups => groups.replace;
        /// `--local`: work items per workgroup along each axis.
        local => local.replace;
        /// `--local-bytes`: dynamic local memory per workgroup.
        local_bytes => local_bytes.replace;
        /// `--layout`: `row`, `col`, or one for each operand, such as `a=col+conj`.
        layout => layout.replace;
        /// `--size`: such as `1024` or `m=300,n=200,k=100`.
        size => size.replace;
        /// `--multiple-of`: what the kernel needs its sizes to be multiples of.
        multiple_of => multiple_of.replace;
        /// `--define`: sets a macro or a constant, as in `TILE=16` or `ADD(a,b)=(a+b)`.
        define => defines.push;
        /// `--tune`: adds a tuning parameter, such as `TILE=16,32,64`.
        tune => tune.push;
        /// `--constraint`: adds a condition that tuning candidates meet.
        constraint => constraints.push;
        /// `--budget`: the time for tuning, such as `10s`.
        budget => budget.replace;
    }

    /// `-I`: adds a folder in which `#include` looks, after the kernel's own.
    pub fn include_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.description.include_dirs.push(folder.into());
        self
    }

    /// `--cleared`: whether the kernel's host sets the output to zero before each launch.
    pub fn cleared(mut self, cleared: bool) -> Self {
        self.description.cleared = cleared;
        self
    }

    /// `--tolerance`: the relative error that the kernel's results may have.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.description.tolerance = Some(tolerance);
        self
    }

    /// Stops at the verdict, which saves the time that measuring takes.
    pub fn verify_only(mut self, verify_only: bool) -> Self {
        self.verify_only = verify_only;
        self
    }

    /// Verifies the kernel across sizes and, if it is right, times it.
    ///
    /// # Errors
    ///
    /// A [`CheckError`] says why there is no verdict. A wrong kernel is no error.
    ///
    /// # Safety
    ///
    /// Unlike the command, this runs the kernel in the caller's process, with no time-out. Guard
    /// zones catch accesses near the arrays. The kernel must stay within those and must end: on a
    /// software device it can otherwise corrupt the process, and on a GPU the device's other work.
    pub unsafe fn run(&self, device: &Device) -> Result<Findings, CheckError> {
        let check = crosskern_check::Check {
            verify_only: self.verify_only,
            ..Default::default()
        };
        let (executor, planner) = (device.executor(), device.planner());
        // SAFETY: the caller vouches for the kernel.
        unsafe { check.run(executor, &planner, &self.description, &mut |_| ()) }.map(Findings)
    }
}

/// What a check found. It prints as the command's text.
#[derive(Clone, Debug)]
#[must_use]
pub struct Findings(crosskern_check::Findings);

impl Findings {
    /// Whether the kernel passed at every size that was tried.
    pub fn is_right(&self) -> bool {
        self.0.is_right()
    }

    /// Why races were not looked for. A sanitizer needs a process of its own, so only the command
    /// runs one: a kernel that is right here may still have a race.
    pub fn races_not_checked(&self) -> Option<&str> {
        self.0.races_not_checked.as_deref()
    }

    /// Why it is wrong, if it is.
    pub fn cause(&self) -> Option<Cause> {
        self.0.verdict.fault().map(|fault| fault.cause)
    }

    /// The median time of one run. A wrong kernel has none.
    pub fn median(&self) -> Option<Duration> {
        Some(Duration::from_secs_f64(
            self.0.speed.as_ref()?.timed.median_s,
        ))
    }

    /// The limit that the evidence points to, if the kernel was timed.
    pub fn limit(&self) -> Option<Bottleneck> {
        Some(self.0.speed.as_ref()?.diagnosis.as_ref()?.limit)
    }

    /// The value that tuning chose for the parameter `name`, if the kernel is right with it.
    pub fn tuned(&self, name: &str) -> Option<i64> {
        self.0.tuning.get(name).filter(|_| self.is_right())
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
