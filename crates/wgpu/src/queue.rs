//! Submits commands, after the bytes that they need.

use std::sync::Arc;

use crosskern_core::Result;
use parking_lot::Mutex;
use wgpu::{Buffer, CommandEncoder, ComputePass, ComputePassDescriptor};

use crate::gpu::Gpu;
use crate::receipt::Receipts;
use crate::staging::Staging;

/// The most submissions in flight. Each holds its commands in host memory.
const IN_FLIGHT: u32 = 16;

pub(crate) struct Queue {
    /// Held from numbering a submission until it is made.
    state: Mutex<State>,
    pub receipts: Option<Receipts>,
    pub gpu: Arc<Gpu>,
}

struct State {
    staging: Staging,
    /// The number of the last submission. It wraps.
    latest: u32,
}

/// Bytes for the same offset in each of some buffers: whole words, and at most a staging piece.
#[derive(Clone, Copy, Default)]
pub(crate) struct Write<'a> {
    pub bytes: &'a [u8],
    pub targets: &'a [&'a Buffer],
    pub offset: u64,
}

/// A submission while it is encoded.
pub(crate) struct Commands<'a> {
    pub encoder: CommandEncoder,
    /// With the place of the submission's number, until it has been signed for.
    unsigned: Option<(&'a Receipts, &'a Buffer, u64)>,
}

impl Commands<'_> {
    /// Encodes the submission's one compute pass.
    pub fn pass(
        &mut self,
        descriptor: &ComputePassDescriptor<'_>,
        encode: impl FnOnce(&mut ComputePass<'_>),
    ) {
        let unsigned = self.unsigned.take();
        if let Some((receipts, source, offset)) = unsigned {
            receipts.announce(&mut self.encoder, source, offset);
        }
        let mut pass = self.encoder.begin_compute_pass(descriptor);
        encode(&mut pass);
        if let Some((receipts, ..)) = unsigned {
            receipts.sign(&mut pass);
        }
    }

    /// Signs for all commands so far, if no pass has. The receipt does not cover later ones.
    pub fn sign(&mut self) {
        if self.unsigned.is_some() {
            self.pass(&Default::default(), |_| ());
        }
    }
}

impl Queue {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let staging = Staging::new(gpu)?;
        Ok(Self {
            state: Mutex::new(State { staging, latest: 0 }),
            receipts: (gpu.hides_failures.then(|| Receipts::new(gpu))).transpose()?,
            gpu: Arc::clone(gpu),
        })
    }

    /// The number of the last submission.
    pub fn latest(&self) -> u32 {
        self.state.lock().latest
    }

    /// Submits `write`, and then what `encode` records. Returns the submission's number.
    pub fn submit(
        &self,
        operation: &'static str,
        write: Write<'_>,
        encode: impl FnOnce(&mut Commands<'_>),
    ) -> Result<u32> {
        let (gpu, mut state) = (&self.gpu, self.state.lock());
        let State { staging, latest } = &mut *state;
        let (number, bytes) = (latest.wrapping_add(1), write.bytes.len() as u64);
        let needs_staging = bytes > 0 || self.receipts.is_some();
        let staged = needs_staging.then(|| staging.fill(gpu, write.bytes, number));
        let staged = staged.transpose()?;
        let source = staged.as_ref().map(|staged| staged.buffer());
        let commands = gpu.checked(operation, || {
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            for (source, target) in source
                .filter(|_| bytes > 0)
                .iter()
                .cycle()
                .zip(write.targets)
            {
                encoder.copy_buffer_to_buffer(source, 0, target, write.offset, bytes);
            }
            let unsigned = (self.receipts.as_ref().zip(source)).map(|(to, from)| (to, from, bytes));
            let mut commands = Commands { encoder, unsigned };
            encode(&mut commands);
            commands.sign();
            commands.encoder.finish()
        })?;
        if gpu.count_submission() >= IN_FLIGHT {
            gpu.wait()?;
        }
        gpu.checked(operation, || gpu.queue.submit([commands]))?;
        *latest = number;
        Ok(number)
    }
}
