//! Pinned host memory, and copies that run beside the main queue.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use cl3::command_queue::{self, CL_QUEUE_PROFILING_ENABLE};
use cl3::error_codes::{CL_INVALID_BUFFER_SIZE, CL_MAP_FAILURE};
use cl3::memory::{self, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use cl3::types::{CL_BLOCKING, CL_NON_BLOCKING};
use crosskern_core::{Direction, Event, Pinned, PinnedCopy, Result};

use crate::Buffer;
use crate::event::{Command, Work};
use crate::handle::{self, Handle, Status};
use crate::queue::Queue;

const ALIGNMENT: usize = 64;

/// A buffer in host memory that stays mapped, and that no command names. OpenCL has no call that pins
/// memory, but drivers pin such a buffer, and know its addresses when a copy is given them.
pub(crate) struct Mapped {
    address: NonNull<u8>,
    memory: Handle,
    lanes: Arc<Lanes>,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Mapped {}
// SAFETY: only the address is handed out, and its users answer for their accesses.
unsafe impl Sync for Mapped {}

impl Pinned for Mapped {
    fn start(&self) -> NonNull<u8> {
        let address = self.address.addr().get();
        // SAFETY: the mapping has `ALIGNMENT` bytes to spare.
        unsafe { (self.address).add(address.next_multiple_of(ALIGNMENT) - address) }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        let (queue, address) = (self.lanes.mapping.raw(), self.address.as_ptr().cast());
        // SAFETY: this is the buffer's one mapping, which no copy uses any more, and the event is new.
        let _unmapped = unsafe {
            command_queue::enqueue_unmap_mem_object(
                queue,
                self.memory.raw(),
                address,
                0,
                ptr::null(),
            )
            .map(|raw| handle::event(raw))
        };
        let _ = command_queue::finish(queue);
    }
}

/// The queues beside the main one.
pub(crate) struct Lanes {
    upload: Handle,
    download: Handle,
    /// Always idle, so that pinning and freeing wait for no copy.
    mapping: Handle,
    context: usize,
}

impl Lanes {
    pub fn new(queue: &Queue) -> Status<Self> {
        Ok(Self {
            upload: queue.sibling(CL_QUEUE_PROFILING_ENABLE)?,
            download: queue.sibling(CL_QUEUE_PROFILING_ENABLE)?,
            mapping: queue.sibling(0)?,
            context: queue.context.raw().addr(),
        })
    }

    pub fn pin(self: &Arc<Self>, queue: &Queue, bytes: u64) -> Status<Mapped> {
        let bytes = usize::try_from(bytes).ok();
        let bytes = bytes.and_then(|bytes| bytes.checked_add(ALIGNMENT));
        let bytes = bytes.ok_or(CL_INVALID_BUFFER_SIZE)?;
        let (flags, mut address) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, ptr::null_mut());
        // SAFETY: the driver supplies the memory, the mapping covers it exactly, and the buffer and
        // the event are new.
        let memory = unsafe {
            let raw = memory::create_buffer(queue.context.raw(), flags, bytes, ptr::null_mut())?;
            let memory = Handle::new(raw, memory::release_mem_object);
            handle::event(command_queue::enqueue_map_buffer(
                self.mapping.raw(),
                raw,
                CL_BLOCKING,
                CL_MAP_READ | CL_MAP_WRITE,
                0,
                bytes,
                &mut address,
                0,
                ptr::null(),
            )?);
            memory
        };
        Ok(Mapped {
            address: NonNull::new(address.cast()).ok_or(CL_MAP_FAILURE)?,
            memory,
            lanes: Arc::clone(self),
        })
    }

    pub fn finish(&self) -> Status {
        command_queue::finish(self.upload.raw()).and(command_queue::finish(self.download.raw()))
    }
}

/// # Safety
///
/// As for `Backend::start_copy`.
pub(crate) unsafe fn start(queue: &Queue, copy: &PinnedCopy<'_, Buffer>) -> Result<Box<dyn Event>> {
    let host = (copy.host as &dyn Any).downcast_ref::<Mapped>();
    let host = host.filter(|host| host.lanes.context == queue.context.raw().addr());
    let host = host.ok_or_else(|| queue.foreign("pinned memory"))?;
    let end_of = |event: &&dyn Event| Work::end_of(queue, *event).map(Handle::raw);
    let after: Vec<_> = copy.after.iter().map(end_of).collect::<Result<_>>()?;
    let (lane, failure) = match copy.direction {
        Direction::Upload => (host.lanes.upload.raw(), queue.failure("upload")),
        Direction::Download => (host.lanes.download.raw(), queue.failure("download")),
    };
    let (count, list) = match after.len() {
        0 => (0, ptr::null()),
        count => {
            // An event that another queue waits for must have been submitted.
            command_queue::flush(queue.raw()).map_err(&failure)?;
            (count as u32, after.as_ptr())
        }
    };
    let (buffer, blocks) = (copy.buffer.raw(), CL_NON_BLOCKING);
    let (at, bytes) = (copy.window.offset as usize, copy.window.bytes as usize);
    // SAFETY: the caller keeps both ranges valid and undisturbed, the list has the stated length, and
    // the event is new.
    let command = Command::enqueue(|| unsafe {
        let host: *mut c_void = host.start().add(copy.host_offset as usize).as_ptr().cast();
        match copy.direction {
            Direction::Upload => command_queue::enqueue_write_buffer(
                lane, buffer, blocks, at, bytes, host, count, list,
            ),
            Direction::Download => command_queue::enqueue_read_buffer(
                lane, buffer, blocks, at, bytes, host, count, list,
            ),
        }
        .map(|raw| handle::event(raw))
    });
    let work = Work::boxed(queue, None, command.map_err(&failure)?);
    if let Err(code) = command_queue::flush(lane) {
        // Without an event, the caller takes the memory to be free.
        let _ = work.wait();
        return Err(failure(code));
    }
    Ok(work)
}
