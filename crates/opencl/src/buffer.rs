//! Device memory, its windows and copies.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::command_queue::{enqueue_fill_buffer, enqueue_read_buffer, enqueue_write_buffer};
use cl3::error_codes::CL_INVALID_BUFFER_SIZE;
use cl3::memory::{self, CL_BUFFER_CREATE_TYPE_REGION, CL_MEM_READ_WRITE};
use cl3::types::CL_BLOCKING;
use crosskern_core::{Result, Window};

use crate::handle::{self, Handle, Status};
use crate::queue::Queue;

/// A driver may stage a whole copy in host memory, so copies go in pieces of this size.
const PIECE: usize = 128 << 20;

/// An allocation on an OpenCL device.
pub struct Buffer {
    memory: Arc<Handle>,
}

/// A kernel argument that starts inside a buffer, and so needs a sub-buffer.
pub(crate) struct View {
    pub argument: usize,
    parent: Arc<Handle>,
    window: Window,
}

/// The sub-buffers of one launch. They last only until it is enqueued, and the newest goes first:
/// NVIDIA's driver crashes when overlapping sub-buffers are released in any other order.
#[derive(Default)]
pub(crate) struct SubBuffers(Vec<Handle>);

impl SubBuffers {
    /// Makes the memory object of `view`.
    pub fn add(&mut self, view: &View) -> Status<*mut c_void> {
        let region = [view.window.offset as usize, view.window.bytes as usize];
        // SAFETY: `region` has the layout of `cl_buffer_region`, and the sub-buffer is new.
        unsafe {
            let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, region.as_ptr().cast());
            let raw =
                memory::create_sub_buffer(view.parent.raw(), CL_MEM_READ_WRITE, kind, region)?;
            self.0.push(Handle::new(raw, memory::release_mem_object));
            Ok(raw)
        }
    }
}

impl Drop for SubBuffers {
    fn drop(&mut self) {
        self.0.reverse();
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
            memory: Arc::new(memory),
        })
    }

    pub(crate) fn raw(&self) -> *mut c_void {
        self.memory.raw()
    }

    /// The view that `window` needs, or none where the buffer itself serves.
    pub(crate) fn view(&self, argument: usize, window: Window) -> Option<View> {
        // A sub-buffer cannot be empty, and nothing is read through an empty window.
        (window.offset > 0 && window.bytes > 0).then(|| View {
            argument,
            parent: Arc::clone(&self.memory),
            window,
        })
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
