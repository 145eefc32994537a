//! Compiles a shader into a pipeline with an explicit layout.

use crosskern_core::{Error, Result, Source};
use wgpu::{BindGroupLayout, BufferBindingType, BufferSize, ComputePipeline, ShaderRuntimeChecks};

use crate::gpu::Gpu;
use crate::reflect::Interface;

/// A compiled WGSL kernel.
pub struct Kernel {
    pub(crate) label: String,
    pub(crate) interface: Interface,
    pub(crate) layout: BindGroupLayout,
    pub(crate) pipeline: ComputePipeline,
}

impl Kernel {
    pub(crate) fn build(gpu: &Gpu, source: &Source) -> Result<Self> {
        let refused = |log: String| Error::Compile {
            device: gpu.info.to_string(),
            kernel: source.label().into(),
            log,
        };
        let interface = Interface::of(source).map_err(refused)?;
        let max = gpu
            .device
            .limits()
            .max_compute_workgroup_storage_size
            .into();
        if interface.local_bytes > max {
            return Err(Error::Limit {
                device: gpu.info.to_string(),
                what: format!("the local memory of {} in bytes", source.label()),
                requested: interface.local_bytes,
                max,
            });
        }
        let create = || {
            let layout = layout(&gpu.device, &interface);
            let pipeline = pipeline(&gpu.device, source, &interface, &layout);
            (layout, pipeline)
        };
        let (layout, pipeline) = gpu.scoped("compile", create, |error| match error {
            wgpu::Error::OutOfMemory { .. } => gpu.failure("compile", error),
            error => refused(error.to_string()),
        })?;
        Ok(Self {
            label: source.label().into(),
            interface,
            layout,
            pipeline,
        })
    }
}

fn layout(device: &wgpu::Device, interface: &Interface) -> BindGroupLayout {
    let storage = interface.storage.iter().map(|storage| {
        let read_only = storage.is_read_only;
        (BufferBindingType::Storage { read_only }, storage.min_bytes)
    });
    let uniform = interface.uniform.iter();
    let uniform = uniform.map(|uniform| (BufferBindingType::Uniform, uniform.bytes as u64));
    let entry = |(binding, (ty, bytes))| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: ty == BufferBindingType::Uniform,
            min_binding_size: BufferSize::new(bytes),
        },
        count: None,
    };
    let entries: Vec<_> = (0..).zip(storage.chain(uniform)).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

fn pipeline(
    device: &wgpu::Device,
    source: &Source,
    interface: &Interface,
    layout: &BindGroupLayout,
) -> ComputePipeline {
    let (label, is_checked) = (Some(source.label()), !source.is_unchecked());
    let descriptor = wgpu::ShaderModuleDescriptor {
        label,
        source: wgpu::ShaderSource::Wgsl(source.code().into()),
    };
    let checks = ShaderRuntimeChecks::all(is_checked);
    // SAFETY: the shader runs only through `launch`, whose caller promises that it ends and stays
    // in bounds.
    let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(layout)],
        immediate_size: 0,
    });
    let constants = interface.constants.iter();
    let constants: Vec<_> = constants.map(|(key, value)| (&**key, *value)).collect();
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&layout),
        module: &module,
        entry_point: Some(source.entry()),
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &constants,
            zero_initialize_workgroup_memory: is_checked,
        },
        cache: None,
    })
}
