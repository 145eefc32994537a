//! Memory that another library has allocated: what the driver says of it, and its return to its owner.
//!
//! CUDA's runtime, and so PyTorch, CuPy and JAX, allocate in the primary context, which is ours too.

use std::ffi::{c_int, c_uint, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::{ptr, thread};

use crosskern_core::{Error, Foreign, Result};

use crate::driver::{self, Address, Device, Status, code, flag, output, pointer};
use crate::marker::Marker;
use crate::stream::Stream;

/// What the driver knows of an address: all zeros if it is not CUDA's.
#[derive(Default)]
struct Attributes {
    memory_type: c_uint,
    /// The header calls it a boolean, and this has room for any.
    is_managed: u64,
    ordinal: c_int,
    /// The allocation. Of virtual memory, as in PyTorch's expandable segments, this is all that was
    /// reserved, where `cuMemGetAddressRange` gives only one of its mappings.
    start: Address,
    bytes: usize,
}

impl Attributes {
    fn of(address: Address) -> Status<Self> {
        let mut found = Self::default();
        let asked: [(u32, *mut c_void); 5] = [
            (
                pointer::MEMORY_TYPE,
                ptr::from_mut(&mut found.memory_type).cast(),
            ),
            (
                pointer::IS_MANAGED,
                ptr::from_mut(&mut found.is_managed).cast(),
            ),
            (
                pointer::DEVICE_ORDINAL,
                ptr::from_mut(&mut found.ordinal).cast(),
            ),
            (pointer::RANGE_START, ptr::from_mut(&mut found.start).cast()),
            (pointer::RANGE_SIZE, ptr::from_mut(&mut found.bytes).cast()),
        ];
        let (names, values) = (asked.map(|it| it.0), asked.map(|it| it.1));
        // SAFETY: the call takes any address, and each value has room for its attribute.
        unsafe {
            driver::cuPointerGetAttributes(
                names.len() as c_uint,
                names.as_ptr(),
                values.as_ptr(),
                address,
            )
        }?;
        Ok(found)
    }

    /// Why `device` cannot use the `bytes` at `address`, if it cannot.
    fn objection(&self, device: Device, address: Address, bytes: u64) -> Status<Option<String>> {
        if self.memory_type != pointer::DEVICE_MEMORY && self.is_managed == 0 {
            return Ok(Some(
                "is neither device memory nor managed memory; upload it".into(),
            ));
        }
        // SAFETY: the call writes one number.
        if unsafe { output(|to| driver::cuDeviceGet(to, self.ordinal)) }? != device {
            return Ok(Some(format!(
                "belongs to CUDA's device {}; open that one",
                self.ordinal
            )));
        }
        let left = (self.start + self.bytes as u64).saturating_sub(address);
        Ok((bytes > left).then(|| {
            format!("has {left} bytes left in its allocation, and the tensor spans {bytes}")
        }))
    }
}

/// Refuses memory that does not lie in one allocation of the device.
pub(crate) fn check(stream: &Stream, memory: &Foreign) -> Result<()> {
    let (address, bytes) = (
        memory.start as Address + memory.window.offset,
        memory.window.bytes,
    );
    let ask = || Attributes::of(address)?.objection(stream.device, address, bytes);
    match stream.enter("import", ask)? {
        None => Ok(()),
        Some(objection) => Err(Error::Invalid {
            operation: "import",
            problem: format!(
                "{} cannot use address {address:#x}, which {objection}",
                stream.info
            ),
        }),
    }
}

/// An owner, with the ends of the work that may still use its memory.
type Pending = (Vec<Marker>, Box<dyn Send>);

/// Drops owners when their work is done. A thread of its own does the waiting, since a program that
/// imports the operands of each call would otherwise wait for the device after each.
#[derive(Default)]
pub(crate) struct Releaser(OnceLock<mpsc::Sender<Pending>>);

impl Releaser {
    /// Drops `owner` after all that has been enqueued: here, if the device is idle.
    pub fn release(&self, stream: &Arc<Stream>, owner: Box<dyn Send>) {
        match stream.bind().and_then(|()| mark_busy_lanes(stream)) {
            Ok(ends) if ends.is_empty() => {}
            Ok(ends) => {
                if let Err(unsent) = self.0.get_or_init(start_thread).send((ends, owner)) {
                    finish(unsent.0);
                }
            }
            // A failure has no one to be reported to.
            Err(_) => drop(stream.wait_all()),
        }
    }
}

/// The thread ends after the device and its last foreign buffer. If it cannot start, sending fails.
fn start_thread() -> mpsc::Sender<Pending> {
    let (sender, receiver) = mpsc::channel();
    let serve = move || {
        for pending in receiver {
            // One owner's panic must not let the others go early.
            let _ = catch_unwind(AssertUnwindSafe(|| finish(pending)));
        }
    };
    let _ = thread::Builder::new()
        .name("crosskern-release".into())
        .spawn(serve);
    sender
}

fn finish((ends, owner): Pending) {
    for end in ends {
        // Work that has failed has ended too.
        let _ = end.stream.bind().and_then(|()| end.wait());
    }
    drop(owner);
}

fn mark_busy_lanes(stream: &Arc<Stream>) -> Status<Vec<Marker>> {
    let mut ends = Vec::new();
    for lane in [stream.raw, stream.uploads, stream.downloads] {
        // SAFETY: the lanes live as long as `stream`.
        match unsafe { driver::cuStreamQuery(lane) } {
            Err(code::NOT_READY) => {
                let end = Marker::new(
                    stream,
                    flag::EVENT_DISABLE_TIMING | flag::EVENT_BLOCKING_SYNC,
                )?;
                end.record(lane)?;
                ends.push(end);
            }
            other => other?,
        }
    }
    Ok(ends)
}
