//! A device's context and its streams.

use std::ptr;

use crosskern_core::{DeviceInfo, Error, Result};

use crate::driver::{self, Code, Device, Handle, Status, code, flag, output};

pub(crate) struct Stream {
    /// The main stream, which runs every kernel.
    pub raw: Handle,
    pub uploads: Handle,
    pub downloads: Handle,
    /// Carries no work, so that a marker on it reads the device's clock at once.
    pub idle: Handle,
    pub context: Handle,
    pub device: Device,
    pub info: DeviceInfo,
}

// SAFETY: the driver is thread-safe, and each call binds the context to its own thread first.
unsafe impl Send for Stream {}
// SAFETY: the driver takes calls from many threads at once, and each binds the context first.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn open(device: Device, info: &DeviceInfo) -> Result<Self> {
        let create = || {
            let mut stream = Self {
                raw: ptr::null_mut(),
                uploads: ptr::null_mut(),
                downloads: ptr::null_mut(),
                idle: ptr::null_mut(),
                // SAFETY: the driver listed the device, and `drop` releases the context.
                context: unsafe { output(|to| driver::cuDevicePrimaryCtxRetain(to, device)) }?,
                device,
                info: info.clone(),
            };
            stream.bind()?;
            for lane in stream.lanes() {
                // SAFETY: the call writes one handle, and `drop` destroys the stream.
                unsafe { driver::cuStreamCreate(lane, flag::STREAM_NON_BLOCKING) }?;
            }
            Ok(stream)
        };
        create().map_err(|error| Error::Unavailable {
            device: info.to_string(),
            cause: format!("opening it gave {}", describe(error)),
            cure: "check with nvidia-smi that no other process holds the device or its memory"
                .into(),
        })
    }

    fn lanes(&mut self) -> [&mut Handle; 4] {
        [
            &mut self.raw,
            &mut self.uploads,
            &mut self.downloads,
            &mut self.idle,
        ]
    }

    /// Makes the context current on this thread.
    pub fn bind(&self) -> Status {
        // SAFETY: the context is retained.
        unsafe { driver::cuCtxSetCurrent(self.context) }
    }

    /// Runs driver calls in the context, and reports their failure as that of `operation`.
    pub fn enter<T>(
        &self,
        operation: &'static str,
        calls: impl FnOnce() -> Status<T>,
    ) -> Result<T> {
        let status = self.bind().and_then(|()| calls());
        status.map_err(|error| Error::Driver {
            device: self.info.to_string(),
            operation,
            message: describe(error),
        })
    }

    /// Hands the work on `lane` to the device. Windows' display driver holds it back in batches until
    /// a stream is asked about. The context must be current.
    pub fn flush(&self, lane: Handle) -> Status {
        // SAFETY: the lanes live as long as `self`.
        match unsafe { driver::cuStreamQuery(lane) } {
            Err(code::NOT_READY) => Ok(()),
            other => other,
        }
    }

    /// Waits for the main stream. The context must be current.
    pub fn wait(&self) -> Status {
        // SAFETY: the stream is alive.
        unsafe { driver::cuStreamSynchronize(self.raw) }
    }

    /// Waits for the copies and the main stream, for all of them even if one has failed.
    pub fn wait_all(&self) -> Status {
        // SAFETY: the streams are alive.
        let wait = |lane| unsafe { driver::cuStreamSynchronize(lane) };
        [self.uploads, self.downloads, self.raw]
            .map(wait)
            .into_iter()
            .collect()
    }

    /// Frees an object once no enqueued work can use it. A failure has no one to be reported to.
    pub fn retire(&self, free: impl FnOnce() -> Status) {
        if self.bind().is_ok() {
            let _ = self.wait_all();
            let _ = free();
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.bind().is_ok() {
            for &mut lane in self.lanes().into_iter().filter(|lane| !lane.is_null()) {
                // SAFETY: the stream is owned, and not used again.
                unsafe {
                    let _ = driver::cuStreamSynchronize(lane);
                    let _ = driver::cuStreamDestroy_v2(lane);
                }
            }
        }
        // SAFETY: this pairs with the `retain` in `open`.
        let _ = unsafe { driver::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

/// The driver's name and text of an error, and its consequence where it outlasts the call.
pub(crate) fn describe(error: Code) -> String {
    let message = match error.words() {
        Some([name, text]) => format!("{name} ({text})"),
        None if error == code::SYMBOL_NOT_FOUND => "the driver lacks a function".into(),
        None => format!("CUDA error {}", error.0),
    };
    match lasting_cause(error) {
        Some(cause) => {
            format!("{message}; {cause}, and CUDA refuses all further work of this process")
        }
        None => message,
    }
}

/// What is behind an error that, as the driver's reference has it, only a new process is rid of.
fn lasting_cause(error: Code) -> Option<&'static str> {
    use code::*;
    match error {
        ILLEGAL_ADDRESS
        | ASSERT
        | HARDWARE_STACK_ERROR
        | ILLEGAL_INSTRUCTION
        | MISALIGNED_ADDRESS
        | INVALID_ADDRESS_SPACE
        | INVALID_PC
        | LAUNCH_FAILED
        | TENSOR_MEMORY_LEAK => Some("a kernel faulted"),
        LAUNCH_TIMEOUT => Some("the system ended a kernel that ran too long"),
        CONTAINED | EXTERNAL_DEVICE => Some("a device faulted"),
        MPS_CLIENT_TERMINATED => Some("the MPS server ended this client"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::code::*;
    use super::{Code, lasting_cause};

    #[test]
    fn only_a_fault_outlasts_its_call() {
        for code in [HARDWARE_STACK_ERROR, INVALID_PC] {
            assert_eq!(lasting_cause(code), Some("a kernel faulted"));
        }
        for code in [OUT_OF_MEMORY, Code(9999)] {
            assert_eq!(lasting_cause(code), None);
        }
    }
}
