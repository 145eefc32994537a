//! Reads from a shader what it expects of a launch.

use crosskern_core::Source;
use wgpu::naga::back::pipeline_constants::process_overrides;
use wgpu::naga::valid::{Capabilities, ValidationFlags, Validator};
use wgpu::naga::{self, AddressSpace, Module, ShaderStage};

use crate::bindings::Bindings;
use crate::shape::size;

/// WebGPU counts each variable in local memory as a multiple of this many bytes.
const LOCAL_GRANULE: u64 = 16;

pub(crate) struct Interface {
    pub bindings: Bindings,
    pub workgroup: [u32; 3],
    pub local_bytes: u64,
    /// The defines, under the keys that wgpu knows them by.
    pub constants: Vec<(String, f64)>,
}

/// A parsed source. Every error is the compiler's log.
pub(crate) struct Shader {
    pub code: String,
    pub module: Module,
}

impl Shader {
    pub fn parse(source: &Source) -> Result<Self, String> {
        let code = without_subgroups(source.code().trim_start_matches('\u{feff}'));
        let module = naga::front::wgsl::parse_str(&code)
            .map_err(|error| error.emit_to_string_with_path(&code, source.label()))?;
        Ok(Self { code, module })
    }

    /// Leaves in the module only the source's entry point, with its variables as they are bound.
    pub fn interface(
        &mut self,
        source: &Source,
        limits: &wgpu::Limits,
    ) -> Result<Interface, String> {
        let (module, entry) = (&mut self.module, source.entry());
        // wgpu holds the shader to the device's capabilities later.
        let validate = |module: &Module| {
            Validator::new(ValidationFlags::all(), Capabilities::all())
                .validate(module)
                .map_err(|error| error.emit_to_string_with_path(&self.code, source.label()))
        };
        let (mut info, index) = (validate(module)?, entry_index(module, entry)?);
        let bindings = Bindings::arrange(module, &info, index, source.is_authored(), limits)?;
        if bindings.has_moved || module.entry_points.len() > 1 {
            module.entry_points = vec![module.entry_points.swap_remove(index)];
            info = validate(module)?;
        }

        let constant = |(name, value): &(String, String)| constant(module, name, value);
        let constants = source.defines().iter().map(constant);
        let constants: Vec<_> = constants.collect::<Result<_, _>>()?;
        let values = constants.iter().cloned().collect();
        let stage = Some((ShaderStage::Compute, entry));
        let (module, info) = process_overrides(module, &info, stage, &values)
            .map_err(|error| with_causes(&error))?;
        let uses = info.get_entry_point(0);
        let local = module.global_variables.iter().filter(|(handle, global)| {
            global.space == AddressSpace::WorkGroup && !uses[*handle].is_empty()
        });
        let sizes = local.map(|(_, global)| size(&module, global.ty));
        Ok(Interface {
            bindings,
            workgroup: module.entry_points[0].workgroup_size,
            local_bytes: sizes.map(|it| it.next_multiple_of(LOCAL_GRANULE)).sum(),
            constants,
        })
    }
}

/// naga has the subgroup functions, but refuses the directive that browsers demand for them.
fn without_subgroups(code: &str) -> String {
    let edit = |statement: &str| {
        let (before, list) = statement.split_once("enable ")?;
        let names = list.strip_suffix(';')?.split(',').map(str::trim);
        let (dropped, kept): (Vec<_>, Vec<_>) = names.partition(|name| *name == "subgroups");
        (!dropped.is_empty()).then(|| match kept.concat().is_empty() {
            true => before.into(),
            false => format!("{before}enable {};", kept.join(", ")),
        })
    };
    let mut edited = String::with_capacity(code.len());
    for statement in code.split_inclusive([';', '\n']) {
        edited += edit(statement).as_deref().unwrap_or(statement);
    }
    edited
}

fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<_> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}

/// The names of the compute entry points.
pub(crate) fn entries(module: &Module) -> Vec<String> {
    let all = module.entry_points.iter();
    let compute = all.filter(|entry| entry.stage == ShaderStage::Compute);
    compute.map(|entry| entry.name.clone()).collect()
}

fn entry_index(module: &Module, name: &str) -> Result<usize, String> {
    let mut all = module.entry_points.iter();
    let index = all.position(|entry| entry.stage == ShaderStage::Compute && entry.name == name);
    index.ok_or_else(|| {
        let names = entries(module).join(", ");
        format!("no kernel is called `{name}`; it has [{names}]")
    })
}

fn constant(module: &Module, name: &str, value: &str) -> Result<(String, f64), String> {
    let mut overrides = module.overrides.iter().map(|(_, constant)| constant);
    let declared = overrides
        .find(|constant| constant.name.as_deref() == Some(name))
        .ok_or_else(|| format!("`{name}` is defined, but no `override` has that name"))?;
    let number = match value {
        "true" => Ok(1.0),
        "false" => Ok(0.0),
        _ => value.trim_end_matches(['u', 'i', 'f', 'h']).parse(),
    };
    let number = number
        .map_err(|_| format!("`{name}` is defined as `{value}`, not as a number or a boolean"))?;
    let key = declared.id.map_or_else(|| name.into(), |id| id.to_string());
    Ok((key, number))
}

#[cfg(test)]
mod tests {
    use crosskern_core::Language;

    use super::*;

    /// On a device with the least that wgpu accepts.
    fn interface(declarations: &str, body: &str) -> Result<Interface, String> {
        let code = format!("{declarations} @compute @workgroup_size(1) fn main() {{ {body} }}");
        let source = Source::new(Language::Wgsl, code, "main");
        Shader::parse(&source)?.interface(&source, &wgpu::Limits::downlevel_defaults())
    }

    #[test]
    fn local_variables_count_in_whole_granules() {
        let locals = "var<workgroup> a: f32; var<workgroup> b: array<f32, 5>;";
        assert_eq!(interface(locals, "a = b[0];").unwrap().local_bytes, 16 + 32);
    }

    #[test]
    fn values_keep_to_the_largest_uniform_of_the_device() {
        let uniform = |len| format!("@group(0) @binding(0) var<uniform> u: array<vec4f, {len}>;");
        assert!(interface(&uniform(1024), "_ = u[0];").is_ok());
        let refusal = interface(&uniform(1025), "_ = u[0];").err().unwrap();
        assert!(refusal.contains("over the limit of 16384"), "{refusal}");
    }
}
