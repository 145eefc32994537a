//! What the backend adds to wgpu: replay against raw loops with prepared bind groups.

#[path = "../../core/benches/loops/mod.rs"]
mod loops;

use crosskern_core::DeviceInfo;
use crosskern_wgpu::Wgpu;
use loops::{BYTES, STEPS, WIDTH};
use wgpu::{BufferUsages, PollType};

const CODE: &str = "
    @group(0) @binding(0) var<storage, read_write> y: array<u32>;
    @group(0) @binding(1) var<storage, read> x: array<u32>;
    @compute @workgroup_size(64)
    fn advance(@builtin(local_invocation_index) i: u32) { y[i] = x[i] + 1; }";

fn main() {
    let Some(info) = loops::best_device::<Wgpu>() else {
        return;
    };
    let raw = &Raw::new(&info);
    // Several submissions let the device start while the host still encodes.
    let entrants = [STEPS, 250, 100, 50, 20].map(|batch| {
        let name = format!("raw, {batch} to a pass and submit");
        loops::stepper(&name, move || raw.run(batch), || raw.read())
    });
    loops::compare::<Wgpu>(&info, CODE, entrants.into());
}

struct Raw {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
    groups: [wgpu::BindGroup; 2],
    first: wgpu::Buffer,
    readback: wgpu::Buffer,
}

impl Raw {
    fn new(info: &DeviceInfo) -> Self {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
        let adapter = adapters
            .iter()
            .find(|adapter| adapter.get_info().name.trim() == info.name);
        let request = adapter
            .expect("the device's adapter is listed")
            .request_device(&Default::default());
        let (device, queue) = pollster::block_on(request).unwrap();
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor {
                label: None,
                source: wgpu::ShaderSource::Wgsl(CODE.into()),
            }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let buffer = |usage| {
            device.create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: BYTES as u64,
                usage,
                mapped_at_creation: false,
            })
        };
        let [first, second] = [BufferUsages::STORAGE | BufferUsages::COPY_SRC; 2].map(buffer);
        let groups = [[&second, &first], [&first, &second]].map(|buffers| {
            device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.get_bind_group_layout(0),
                entries: &[0, 1].map(|binding| wgpu::BindGroupEntry {
                    binding,
                    resource: buffers[binding as usize].as_entire_binding(),
                }),
            })
        });
        Self {
            readback: buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST),
            device,
            queue,
            pipeline,
            groups,
            first,
        }
    }

    /// Makes all steps, an even `batch` of them to each submission.
    fn run(&self, batch: u32) {
        for _ in 0..STEPS / batch {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.pipeline);
            for group in self.groups.iter().cycle().take(batch as usize) {
                pass.set_bind_group(0, group, &[]);
                pass.dispatch_workgroups(1, 1, 1);
            }
            drop(pass);
            self.queue.submit([encoder.finish()]);
        }
        self.device.poll(PollType::wait_indefinitely()).unwrap();
    }

    fn read(&self) -> [u32; WIDTH] {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&self.first, 0, &self.readback, 0, BYTES as u64);
        encoder.map_buffer_on_submit(&self.readback, wgpu::MapMode::Read, .., Result::unwrap);
        self.queue.submit([encoder.finish()]);
        self.device.poll(PollType::wait_indefinitely()).unwrap();
        let counts = bytemuck::pod_read_unaligned(&self.readback.get_mapped_range(..).unwrap());
        self.readback.unmap();
        counts
    }
}
