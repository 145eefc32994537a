//! WGSL as wgpu hands it to Vulkan, Metal and Direct3D.

use crosskern_core::Source;
use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

/// The module, if it needs no more than what every adapter has, and `more`.
fn parsed(source: &Source, more: Capabilities) -> Result<(naga::Module, ModuleInfo), String> {
    let code = source.code();
    let module = naga::front::wgsl::parse_str(code).map_err(|it| it.emit_to_string(code))?;
    let capabilities = Capabilities::default() | more;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    Ok((module, info.map_err(|it| it.emit_to_string(code))?))
}

/// The words of a built-in shader, and for each of its bindings whether it is a uniform.
pub fn spirv(source: &Source) -> Result<(Vec<u32>, Vec<bool>), String> {
    let (module, info) = parsed(source, Capabilities::FLOAT64)?;
    let options = spv::Options {
        lang_version: (1, 3),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        ..Default::default()
    };
    let words = spv::write_vec(&module, &info, &options, None).map_err(|it| it.to_string())?;
    let mut bound = Vec::from_iter(module.global_variables.iter().filter_map(|(_, variable)| {
        Some((
            variable.binding?.binding,
            variable.space == naga::AddressSpace::Uniform,
        ))
    }));
    bound.sort_unstable();
    Ok((words, bound.into_iter().map(|it| it.1).collect()))
}

pub fn msl(source: &Source) -> Result<String, String> {
    let more =
        Capabilities::COOPERATIVE_MATRIX | Capabilities::SHADER_FLOAT16 | Capabilities::SUBGROUP;
    let (module, info) = parsed(source, more)?;
    let options = msl::Options {
        // That of macOS 11, the first for Apple silicon.
        lang_version: (2, 3),
        zero_initialize_workgroup_memory: !source.is_unchecked(),
        force_loop_bounding: !source.is_unchecked(),
        ..Default::default()
    };
    let written = msl::write_string(&module, &info, &options, &Default::default());
    let (text, found) = written.map_err(|error| error.to_string())?;
    let mut entries = found.entry_point_names.into_iter();
    entries.try_for_each(|entry| entry.map(drop).map_err(|it| it.to_string()))?;
    Ok(text)
}

/// The text, and the name that its entry has there.
pub fn hlsl(source: &Source, shader_model: hlsl::ShaderModel) -> Result<(String, String), String> {
    let (module, info) = parsed(source, Capabilities::empty())?;
    let is_checked = !source.is_unchecked();
    let options = hlsl::Options {
        shader_model,
        // The number of workgroups reaches a shader through these.
        special_constants_binding: Some(hlsl::BindTarget {
            space: 1,
            ..Default::default()
        }),
        zero_initialize_workgroup_memory: is_checked,
        restrict_indexing: is_checked,
        force_loop_bounding: is_checked,
        ..Default::default()
    };
    let (mut text, pipeline) = (String::new(), hlsl::PipelineOptions::default());
    let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None);
    let names = written.map_err(|it| it.to_string())?.entry_point_names;
    let mut entries = module.entry_points.iter().zip(names);
    let (_, name) = entries
        .find(|it| it.0.name == source.entry())
        .ok_or("no entry")?;
    Ok((text, name.map_err(|it| it.to_string())?))
}
