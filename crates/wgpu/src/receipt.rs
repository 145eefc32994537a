//! Proves that submissions have run to their end, where the driver does not tell.
//!
//! When macOS kills a command buffer, wgpu counts it as finished, and later ones run as if nothing had
//! happened. So submissions are numbered, and each ends its compute pass with a dispatch that advances
//! a counter to its number, but only from the number before. Metal runs the dispatches of a pass one
//! after another. The number comes with the submission's copies, so the counter stops for good if
//! either part of any submission is lost. Every download brings the counter back with its data.

use crosskern_core::Result;
use wgpu::{BindGroup, Buffer, BufferUsages, CommandEncoder, ComputePass, ComputePipeline};

use crate::gpu::Gpu;

const WORD: u64 = size_of::<u32>() as u64;

pub(crate) struct Receipts {
    buffer: Buffer,
    pipeline: ComputePipeline,
    bind_group: BindGroup,
}

impl Receipts {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let (buffer, device) = (gpu.buffer(2 * WORD, usage)?, &gpu.device);
        gpu.checked("open", || {
            let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &device.create_shader_module(wgpu::include_wgsl!("receipt.wgsl")),
                entry_point: None,
                compilation_options: Default::default(),
                cache: None,
            });
            let bind_group = device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[wgpu::BindGroupEntry {
                    binding: 0,
                    resource: buffer.as_entire_binding(),
                }],
            });
            Self {
                buffer,
                pipeline,
                bind_group,
            }
        })
    }

    /// Copies in the submission's number, which lies at `offset` in `source`.
    pub fn announce(&self, encoder: &mut CommandEncoder, source: &Buffer, offset: u64) {
        encoder.copy_buffer_to_buffer(source, offset, &self.buffer, 0, WORD);
    }

    /// Adds the last dispatch of the submission.
    pub fn sign(&self, pass: &mut ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bind_group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// Copies the counter to the start of `target`.
    pub fn fetch(&self, encoder: &mut CommandEncoder, target: &Buffer) {
        encoder.copy_buffer_to_buffer(&self.buffer, WORD, target, 0, WORD);
    }
}
