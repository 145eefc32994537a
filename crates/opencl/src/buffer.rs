//! Device memory, its windows and copies.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::command_queue::{enqueue_fill_buffer, enqueue_read_buffer, enqueue_write_buffer};
use cl3::error_codes::CL_INVALID_BUFFER_SIZE;
use cl3::memory::{self, CL_BUFFER_CREATE_TYPE_REGION, CL_MEM_READ_WRITE};
use cl3::types::CL_BLOCKING;
use crosskern_core::{Result, Window};
use parking_lot::Mutex;

use crate::handle::{self, Handle, Status};
use crate::queue::Queue;

/// A driver may stage a whole copy in host memory, so copies go in pieces of this size.
const PIECE: usize = 128 << 20;
/// How many sub-buffers a buffer keeps for reuse.
const KEPT_WINDOWS: usize = 256;

/// An allocation on an OpenCL device.
pub struct Buffer {
    windows: Mutex<Vec<(Window, Arc<SubBuffer>)>>,
    memory: Arc<Handle>,
}

/// A memory object that starts inside a buffer.
pub(crate) struct SubBuffer {
    pub memory: Handle,
    queue: Arc<Handle>,
    _parent: Arc<Handle>,
}

/// NVIDIA's driver crashes if a sub-buffer is released while a kernel that uses it is still queued.
impl Drop for SubBuffer {
    fn drop(&mut self) {
        // A failure belongs to the queued work, and the next call on the queue reports it.
        let _ = cl3::command_queue::finish(self.queue.raw());
    }
}

impl Buffer {
    pub(crate) fn new(queue: &Queue, bytes: u64) -> Status<Self> {
        let bytes = usize::try_from(bytes).map_err(|_| CL_INVALID_BUFFER_SIZE)?;
        let context = queue.context.raw();
        // SAFETY: no host memory is involved, and the buffer is new.
        let memory = unsafe {
            let raw = memory::create_buffer(context, CL_MEM_READ_WRITE, bytes, ptr::null_mut())?;
            Handle::new(raw, memory::release_mem_object)
        };
        // GPU drivers allocate at first use, which would put a lack of memory on some later launch.
        if let Some(side) = &queue.side {
            let (side, raw, zero) = (side.raw(), memory.raw(), [0_u8; 4]);
            // SAFETY: the pattern is copied before the call returns, and the event is new.
            let filled = unsafe {
                let zero = zero.as_ptr().cast();
                handle::event(enqueue_fill_buffer(
                    side,
                    raw,
                    zero,
                    4,
                    0,
                    4,
                    0,
                    ptr::null(),
                )?)
            };
            cl3::event::wait_for_events(&[filled.raw()])?;
        }
        Ok(Self {
            windows: Mutex::default(),
            memory: Arc::new(memory),
        })
    }

    pub(crate) fn raw(&self) -> *mut c_void {
        self.memory.raw()
    }

    /// A memory object for `window`, or none where the buffer itself serves.
    pub(crate) fn window(&self, queue: &Queue, window: Window) -> Status<Option<Arc<SubBuffer>>> {
        // A sub-buffer cannot be empty, and nothing is read through an empty window.
        if window.offset == 0 || window.bytes == 0 {
            return Ok(None);
        }
        let mut kept = self.windows.lock();
        if let Some((_, memory)) = kept.iter().find(|(kept, _)| *kept == window) {
            return Ok(Some(Arc::clone(memory)));
        }
        let region = [window.offset as usize, window.bytes as usize];
        // SAFETY: `region` has the layout of `cl_buffer_region`, and the sub-buffer is new.
        let memory = unsafe {
            let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, region.as_ptr().cast());
            let raw = memory::create_sub_buffer(self.raw(), CL_MEM_READ_WRITE, kind, region)?;
            Handle::new(raw, memory::release_mem_object)
        };
        let part = Arc::new(SubBuffer {
            memory,
            queue: Arc::clone(&queue.queue),
            _parent: Arc::clone(&self.memory),
        });
        // All go at once, since each release waits for the device.
        if kept.len() == KEPT_WINDOWS {
            kept.clear();
        }
        kept.push((window, Arc::clone(&part)));
        Ok(Some(part))
    }

    pub(crate) fn write(&self, queue: &Queue, offset: u64, data: &[u8]) -> Result<()> {
        for (index, piece) in data.chunks(PIECE).enumerate() {
            let (at, bytes) = (offset as usize + index * PIECE, piece.len());
            let (to, from, none) = (self.raw(), piece.as_ptr().cast(), ptr::null());
            // SAFETY: the call blocks until `piece` is read, and the event is new.
            unsafe {
                enqueue_write_buffer(queue.raw(), to, CL_BLOCKING, at, bytes, from, 0, none)
                    .map(|raw| handle::event(raw))
            }
            .map_err(queue.failure("upload"))?;
        }
        Ok(())
    }

    pub(crate) fn read(&self, queue: &Queue, offset: u64, data: &mut [u8]) -> Result<()> {
        for (index, piece) in data.chunks_mut(PIECE).enumerate() {
            let (at, bytes) = (offset as usize + index * PIECE, piece.len());
            let (from, to, none) = (self.raw(), piece.as_mut_ptr().cast(), ptr::null());
            // SAFETY: the call blocks until `piece` is written, and the event is new.
            unsafe {
                enqueue_read_buffer(queue.raw(), from, CL_BLOCKING, at, bytes, to, 0, none)
                    .map(|raw| handle::event(raw))
            }
            .map_err(queue.failure("download"))?;
        }
        Ok(())
    }
}
