//! Host-visible buffers through which bytes reach the device.
//!
//! wgpu's own `write_buffer` allocates such a buffer for every call, and gives the whole device up if
//! that fails. These are reused, and one of each size is made at the start, so that writing works
//! when memory has run out.

use std::sync::mpsc::{self, Receiver, Sender};

use crosskern_core::Result;
use wgpu::{Buffer, BufferAsyncError, BufferUsages, MapMode};

use crate::gpu::Gpu;

/// The most bytes that one submission can write.
pub(crate) const PIECE: usize = 4 << 20;
/// Enough for the values of a usual batch.
const SMALL: usize = 64 << 10;
/// Room after the bytes for the submission's number.
const TAIL: usize = size_of::<u32>();

/// The position of a buffer in its ring, once the device has finished with it.
type Returned = Result<usize, BufferAsyncError>;

/// Buffers of one size. Each is mapped and in the channel, or on its way there.
struct Ring {
    bytes: usize,
    most: usize,
    buffers: Vec<Buffer>,
    sender: Sender<Returned>,
    free: Receiver<Returned>,
}

impl Ring {
    fn new(gpu: &Gpu, bytes: usize, most: usize) -> Result<Self> {
        let (sender, free) = mpsc::channel();
        let mut ring = Self {
            bytes,
            most,
            buffers: Vec::new(),
            sender,
            free,
        };
        let first = ring.grow(gpu)?;
        let _ = ring.sender.send(Ok(first));
        Ok(ring)
    }

    fn grow(&mut self, gpu: &Gpu) -> Result<usize> {
        let usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
        (self.buffers).push(gpu.buffer((self.bytes + TAIL) as u64, usage)?);
        Ok(self.buffers.len() - 1)
    }

    /// A mapped buffer: a free one, else a new one, else the first that the device gives back.
    fn take(&mut self, gpu: &Gpu) -> Result<usize> {
        let mut returned = self.free.try_recv().ok();
        if returned.is_none() {
            gpu.poll(wgpu::wgt::PollType::Poll)?;
            returned = self.free.try_recv().ok();
        }
        if returned.is_none() {
            if self.buffers.len() < self.most
                && let Ok(new) = self.grow(gpu)
            {
                return Ok(new);
            }
            gpu.wait()?;
            // Another thread's wait may be the one that runs the callback.
            returned = self.free.recv().ok();
        }
        let returned = returned.unwrap_or(Err(BufferAsyncError));
        returned.map_err(|error| gpu.lose(format!("a staging buffer failed: {error}")))
    }
}

pub(crate) struct Staging([Ring; 2]);

/// A filled buffer. Dropping it, after the submission that reads it, starts its way back.
pub(crate) struct Staged<'a> {
    ring: &'a Ring,
    index: usize,
}

impl Staging {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Ok(Self([
            Ring::new(gpu, SMALL, 16)?,
            Ring::new(gpu, PIECE, 4)?,
        ]))
    }

    /// A buffer that holds `bytes`, which are whole words and at most a [`PIECE`], and then `tail`.
    pub fn fill(&mut self, gpu: &Gpu, bytes: &[u8], tail: u32) -> Result<Staged<'_>> {
        let ring = &mut self.0[usize::from(bytes.len() > SMALL)];
        let index = ring.take(gpu)?;
        let (staged, end) = (Staged { ring, index }, bytes.len() + TAIL);
        let view = staged.buffer().get_mapped_range_mut(..end as u64);
        let written = view.map(|mut view| {
            view.slice(..bytes.len()).copy_from_slice(bytes);
            (view.slice(bytes.len()..)).copy_from_slice(&tail.to_le_bytes());
        });
        staged.buffer().unmap();
        written.map_err(|error| gpu.failure("upload", error))?;
        Ok(staged)
    }
}

impl Staged<'_> {
    pub fn buffer(&self) -> &Buffer {
        &self.ring.buffers[self.index]
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        let (sender, index) = (self.ring.sender.clone(), self.index);
        self.buffer().map_async(MapMode::Write, .., move |mapped| {
            let _ = sender.send(mapped.map(|()| index));
        });
    }
}
