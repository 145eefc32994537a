//! Device memory, its windows and copies.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use cl3::command_queue::{enqueue_fill_buffer, enqueue_read_buffer, enqueue_write_buffer};
use cl3::error_codes::CL_INVALID_BUFFER_SIZE;
use cl3::memory::{self, CL_BUFFER_CREATE_TYPE_REGION, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use cl3::types::CL_BLOCKING;
use crosskern_core::{DeviceKind, Result, Window};

use crate::handle::{self, Handle, Status};
use crate::queue::Queue;

/// A driver may stage a whole copy in host memory, so copies go in pieces of this size.
const PIECE: usize = 128 << 20;

/// An allocation on an OpenCL device.
pub struct Buffer {
    memory: Arc<Handle>,
    pub(crate) bytes: u64,
}

/// A kernel argument that needs a sub-buffer.
pub(crate) struct View {
    pub argument: usize,
    parent: Arc<Handle>,
    window: Window,
}

/// The sub-buffers of one launch. They last only until it is enqueued, and the newest goes first:
/// NVIDIA's driver crashes when overlapping sub-buffers are released in any other order.
#[derive(Default)]
pub(crate) struct SubBuffers<'a>(Vec<(&'a View, Handle)>);

impl<'a> SubBuffers<'a> {
    /// The memory object of `view`. Equal views share one, as a write through one of two sub-buffers
    /// that overlap is undefined.
    pub fn add(&mut self, view: &'a View) -> Status<*mut c_void> {
        let is_equal =
            |it: &View| Arc::ptr_eq(&it.parent, &view.parent) && it.window == view.window;
        if let Some((_, known)) = self.0.iter().find(|(known, _)| is_equal(known)) {
            return Ok(known.raw());
        }
        let region = [view.window.offset as usize, view.window.bytes as usize];
        // SAFETY: `region` has the layout of `cl_buffer_region`, and the sub-buffer is new.
        unsafe {
            let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, region.as_ptr().cast());
            let raw =
                memory::create_sub_buffer(view.parent.raw(), CL_MEM_READ_WRITE, kind, region)?;
            self.0
                .push((view, Handle::new(raw, memory::release_mem_object)));
            Ok(raw)
        }
    }
}

impl Drop for SubBuffers<'_> {
    fn drop(&mut self) {
        self.0.reverse();
    }
}

impl Buffer {
    pub(crate) fn new(queue: &Queue, bytes: u64) -> Status<Self> {
        let size = usize::try_from(bytes).map_err(|_| CL_INVALID_BUFFER_SIZE)?;
        let context = queue.context.raw();
        // PoCL aborts the process if it lacks the memory at first use. This flag makes it allocate now.
        let flags = match queue.info.kind {
            DeviceKind::Software => CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
            _ => CL_MEM_READ_WRITE,
        };
        // SAFETY: the driver supplies the memory, and the buffer is new.
        let memory = unsafe {
            let raw = memory::create_buffer(context, flags, size, ptr::null_mut())?;
            Handle::new(raw, memory::release_mem_object)
        };
        let memory = Arc::new(memory);
        let buffer = Self { memory, bytes };
        // GPU drivers allocate at first use, which would put a lack of memory on some later launch.
        if let Some(side) = &queue.side {
            handle::wait(&buffer.touch(side.raw())?)?;
        }
        Ok(buffer)
    }

    /// Enqueues a write of the first word on `queue`, one of its context's, and returns the event.
    pub(crate) fn touch(&self, queue: *mut c_void) -> Status<Handle> {
        let zero = [0_u8; 4];
        // SAFETY: the pattern is copied before the call returns, and the event is new.
        unsafe {
            enqueue_fill_buffer(
                queue,
                self.raw(),
                zero.as_ptr().cast(),
                4,
                0,
                4,
                0,
                ptr::null(),
            )
            .map(|raw| handle::event(raw))
        }
    }

    pub(crate) fn raw(&self) -> *mut c_void {
        self.memory.raw()
    }

    pub(crate) fn view(&self, argument: usize, window: Window) -> View {
        View {
            argument,
            parent: Arc::clone(&self.memory),
            window,
        }
    }

    /// A blocking copy returns when its command has ended, and only its event says how.
    pub(crate) fn write(&self, queue: &Queue, offset: u64, data: &[u8]) -> Result<()> {
        for (index, piece) in data.chunks(PIECE).enumerate() {
            let (at, bytes) = (offset as usize + index * PIECE, piece.len());
            let (to, from, none) = (self.raw(), piece.as_ptr().cast(), ptr::null());
            // SAFETY: the call blocks until `piece` is read, and the event is new.
            unsafe {
                enqueue_write_buffer(queue.raw(), to, CL_BLOCKING, at, bytes, from, 0, none)
                    .and_then(|raw| handle::wait(&handle::event(raw)))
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
            let read = unsafe {
                enqueue_read_buffer(queue.raw(), from, CL_BLOCKING, at, bytes, to, 0, none)
                    .and_then(|raw| handle::wait(&handle::event(raw)))
            };
            queue.shared.check_kernels()?;
            read.map_err(queue.failure("download"))?;
        }
        Ok(())
    }
}
