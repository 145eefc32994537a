//! Builds a source's text for one device.

use std::ffi::{CStr, CString};
use std::num::NonZero;
use std::ptr;

use cl3::error_codes::error_text;
use cl3::program::{self, CL_PROGRAM_BUILD_LOG, CL_PROGRAM_KERNEL_NAMES, CL_PROGRAM_NUM_KERNELS};
use crosskern_core::{Error, Result, Source};
use parking_lot::Mutex;

use crate::handle::{Handle, Status};
use crate::queue::Queue;
use crate::text;

/// Without an option a driver compiles OpenCL C 1.2, and a file does not say that it needs more.
const LATER_STANDARDS: [&str; 2] = [" -cl-std=CL2.0", " -cl-std=CL3.0"];

/// Oclgrind's compiler crashes if two threads are in it, although OpenCL allows that.
static OCLGRIND_COMPILER: Mutex<()> = Mutex::new(());

pub(crate) struct Program {
    handle: Handle,
    pub log: String,
}

/// What a program was built from.
pub(crate) struct Recipe {
    pub text: String,
    pub options: String,
}

pub(crate) fn refusal(queue: &Queue, source: &Source, log: String) -> Error {
    Error::Compile {
        device: queue.info.to_string(),
        kernel: source.label().into(),
        log,
    }
}

impl Program {
    /// Builds `source` as the oldest version of the language that accepts it.
    pub fn of(queue: &Queue, source: &Source) -> Result<(Self, Recipe)> {
        let text = text::assemble(source).map_err(|log| refusal(queue, source, log))?;
        let common = options(queue, source);
        let mut logs = Vec::new();
        for standard in [""].into_iter().chain(LATER_STANDARDS) {
            let options = format!("{common}{standard}");
            match Self::build(queue, &text, &options) {
                Ok(program) => return Ok((program, Recipe { text, options })),
                Err(log) => logs.push(text::relocate(&log, &text)),
            }
        }
        // The version with the fewest complaints about the file is the one it is written in.
        let complaints = |log: &String| {
            let is_located = |line: &&str| line.split(':').any(|part| part.parse::<u32>().is_ok());
            let errors = log.lines().filter(|line| line.contains("error"));
            // A log without any is of a version that the driver lacks.
            NonZero::new(errors.filter(is_located).count()).map_or(usize::MAX, NonZero::get)
        };
        let log = logs.into_iter().min_by_key(complaints).unwrap_or_default();
        Err(refusal(queue, source, log))
    }

    /// The error is the compiler's log.
    pub fn build(queue: &Queue, text: &str, options: &str) -> Result<Self, String> {
        let (Ok(options), false) = (CString::new(options), text.contains('\0')) else {
            return Err("the source contains a NUL character; save it as UTF-8".into());
        };
        let raw = program::create_program_with_source(queue.context.raw(), &[text]);
        // SAFETY: the program is new.
        let handle = unsafe { Handle::new(raw.map_err(error_text)?, program::release_program) };
        let device = queue.device.id();
        let _turn = queue
            .info
            .name
            .contains("Oclgrind")
            .then(|| OCLGRIND_COMPILER.lock());
        let built =
            program::build_program(handle.raw(), &[device], &options, None, ptr::null_mut());
        let log = program::get_program_build_info(handle.raw(), device, CL_PROGRAM_BUILD_LOG);
        let log = log.map(String::from).unwrap_or_default();
        match built {
            Ok(()) => Ok(Self { handle, log }),
            Err(code) => Err(format!("{}\n{}", log.trim_end(), error_text(code))),
        }
    }

    pub fn entries(&self) -> Vec<String> {
        let query = |name| program::get_program_info(self.handle.raw(), name);
        // PoCL leaves the names of a program without kernels uninitialised.
        if query(CL_PROGRAM_NUM_KERNELS).map_or(0, usize::from) == 0 {
            return Vec::new();
        }
        let names = query(CL_PROGRAM_KERNEL_NAMES)
            .map(String::from)
            .unwrap_or_default();
        names.split(';').map(String::from).collect()
    }

    pub fn instantiate(&self, entry: &CStr) -> Status<Handle> {
        let raw = cl3::kernel::create_kernel(self.handle.raw(), entry)?;
        // SAFETY: the kernel object is new.
        Ok(unsafe { Handle::new(raw, cl3::kernel::release_kernel) })
    }
}

fn options(queue: &Queue, source: &Source) -> String {
    let mut options = String::from("-cl-kernel-arg-info");
    if queue.is_nvidia {
        options += " -cl-nv-verbose";
    }
    // These serve an `#include` whose file is named by a macro.
    let folders = source.include_dirs().iter().filter_map(|dir| dir.to_str());
    for folder in folders.filter(|folder| !folder.contains([' ', '\t', '"', '\''])) {
        options += &format!(" -I {folder}");
    }
    options
}
