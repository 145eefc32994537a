//! Mesa's Vulkan driver for AMD, which offers a card that cannot run anything if a variable names one.

use std::ffi::CString;
use std::path::Path;
use std::process::{self, Command};
use std::{env, fs};

use ash::vk;
use crosskern_core::{Language, Source};
use tempfile::TempDir;

use super::{Spills, number_after, printed, translate};

const DRIVER: &str = "/usr/share/vulkan/icd.d/radeon_icd.x86_64.json";
const CHILD: &str = "--radv";
/// What the child prints before each shader's figures.
const MARK: &str = "next shader";

pub fn is_present() -> Result<(), String> {
    let found = Path::new(DRIVER).is_file().then_some(());
    found.ok_or(format!("there is no {DRIVER}"))
}

/// The driver reads its variables once, so each card is a process.
pub fn compile(family: &str, sources: &[Source]) -> Vec<Spills> {
    let (folder, mut child) = (
        TempDir::new().unwrap(),
        Command::new(env::current_exe().unwrap()),
    );
    child.arg(CHILD).current_dir(&folder).envs([
        ("VK_ICD_FILENAMES", DRIVER),
        ("RADV_FORCE_FAMILY", family),
        ("RADV_DEBUG", "shaderstats,nocache"),
        ("NODEVICE_SELECT", "1"),
    ]);
    for (nth, source) in sources.iter().enumerate() {
        fs::write(folder.path().join(nth.to_string()), source.code()).unwrap();
        child.args([&nth.to_string(), source.entry()]);
    }
    let log = printed(&mut child).unwrap_or_else(|log| panic!("{log}"));
    let spills = |part: &str| number_after(part, "Scratch size:").ok_or(part.to_owned());
    log.split(MARK).skip(1).map(spills).collect()
}

pub fn serve_if_child() {
    let arguments = Vec::from_iter(env::args().skip(1));
    let Some((_, shaders)) = arguments.split_first().filter(|it| it.0 == CHILD) else {
        return;
    };
    // wgpu would submit work as it opens the device.
    // SAFETY: every handle comes from the call before, and all live until the process ends.
    unsafe {
        let entry = ash::Entry::load().unwrap();
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let request = vk::InstanceCreateInfo::default().application_info(&application);
        let instance = entry.create_instance(&request, None).unwrap();
        let card = instance.enumerate_physical_devices().unwrap()[0];
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let request = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        let device = instance.create_device(card, &request, None).unwrap();
        for [file, entry] in shaders.as_chunks().0 {
            eprintln!("{MARK}");
            let code = fs::read_to_string(file).unwrap();
            build(&device, &Source::new(Language::Wgsl, code, entry));
        }
    }
    process::exit(0);
}

/// Makes a pipeline, at which the driver prints the shader's figures.
fn build(device: &ash::Device, source: &Source) {
    let (words, uniforms) = translate::spirv(source).unwrap();
    let binding = |(binding, &is_uniform)| {
        let kinds = [
            vk::DescriptorType::STORAGE_BUFFER,
            vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC,
        ];
        vk::DescriptorSetLayoutBinding::default()
            .binding(binding)
            .descriptor_type(kinds[usize::from(is_uniform)])
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
    };
    let bindings = Vec::from_iter((0..).zip(&uniforms).map(binding));
    let name = CString::new(source.entry()).unwrap();
    // SAFETY: the layout has the shader's bindings, and the pipeline never runs.
    unsafe {
        let request = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        let sets = [device.create_descriptor_set_layout(&request, None).unwrap()];
        let request = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
        let layout = device.create_pipeline_layout(&request, None).unwrap();
        let request = vk::ShaderModuleCreateInfo::default().code(&words);
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(device.create_shader_module(&request, None).unwrap())
            .name(&name);
        let request = vk::ComputePipelineCreateInfo::default()
            .stage(stage)
            .layout(layout);
        (device.create_compute_pipelines(vk::PipelineCache::null(), &[request], None)).unwrap();
    }
}
