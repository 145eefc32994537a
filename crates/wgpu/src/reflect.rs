//! Reads from a shader what it expects of a launch.

use std::collections::BTreeMap;
use std::ops::Range;

use crosskern_core::Source;
use wgpu::naga::back::pipeline_constants::process_overrides;
use wgpu::naga::valid::{Capabilities, FunctionInfo, ValidationFlags, Validator};
use wgpu::naga::{self, AddressSpace, ArraySize, GlobalVariable, Module, ShaderStage, TypeInner};

/// A storage binding.
pub(crate) struct Storage {
    pub is_read_only: bool,
    /// The least that can be bound, with one element for an array without a length.
    pub min_bytes: u64,
    /// Whether it is just an array without a length, which suits a window of any size.
    pub is_open_array: bool,
}

/// The uniform that holds the values.
pub(crate) struct Uniform {
    pub fields: Vec<Range<usize>>,
    /// The size, with padding.
    pub bytes: usize,
}

pub(crate) struct Interface {
    pub storage: Vec<Storage>,
    pub uniform: Option<Uniform>,
    pub workgroup: [u32; 3],
    pub local_bytes: u64,
    /// The defines, under the keys that wgpu knows them by.
    pub constants: Vec<(String, f64)>,
}

impl Interface {
    /// The error is the compiler's log.
    pub fn of(source: &Source) -> Result<Self, String> {
        let (code, label, entry) = (source.code(), source.label(), source.entry());
        let module = naga::front::wgsl::parse_str(code)
            .map_err(|error| error.emit_to_string_with_path(code, label))?;
        // wgpu holds the shader to the device's capabilities later.
        let info = Validator::new(ValidationFlags::all(), Capabilities::all())
            .validate(&module)
            .map_err(|error| error.emit_to_string_with_path(code, label))?;
        let index = entry_index(&module, entry)?;
        let (storage, uniform) = bindings(&module, info.get_entry_point(index))?;

        let constant = |(name, value): &(String, String)| constant(&module, name, value);
        let constants = source.defines().iter().map(constant);
        let constants: Vec<_> = constants.collect::<Result<_, _>>()?;
        let values = constants.iter().cloned().collect();
        let stage = Some((ShaderStage::Compute, entry));
        let (module, info) = process_overrides(&module, &info, stage, &values)
            .map_err(|error| with_causes(&error))?;
        let index = entry_index(&module, entry)?;
        let uses = info.get_entry_point(index);
        let local = module.global_variables.iter().filter(|(handle, global)| {
            global.space == AddressSpace::WorkGroup && !uses[*handle].is_empty()
        });
        Ok(Self {
            storage,
            uniform,
            workgroup: module.entry_points[index].workgroup_size,
            local_bytes: local.map(|(_, global)| size(&module, global.ty)).sum(),
            constants,
        })
    }
}

fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<_> = chain.map(ToString::to_string).collect();
    messages.join(": ")
}

fn size(module: &Module, ty: naga::Handle<naga::Type>) -> u64 {
    let size = module.types[ty].inner.try_size(module.to_ctx());
    size.unwrap_or(u32::MAX).into()
}

fn entry_index(module: &Module, name: &str) -> Result<usize, String> {
    let entries = || module.entry_points.iter();
    let is_compute = |entry: &naga::EntryPoint| entry.stage == ShaderStage::Compute;
    let index = entries().position(|entry| is_compute(entry) && entry.name == name);
    index.ok_or_else(|| {
        let compute = entries().filter(|entry| is_compute(entry));
        let names: Vec<_> = compute.map(|entry| entry.name.as_str()).collect();
        format!(
            "no kernel is called `{name}`; it has [{}]",
            names.join(", ")
        )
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

/// Every declared binding counts, used or not, so that the arguments do not depend on the body.
fn bindings(
    module: &Module,
    uses: &FunctionInfo,
) -> Result<(Vec<Storage>, Option<Uniform>), String> {
    let misplaced = |global: &GlobalVariable| {
        format!(
            "`{}` cannot be given an argument; number the storage buffers from @group(0) \
             @binding(0) on, without gaps, and put at most one uniform right after them",
            global.name.as_deref().unwrap_or_default()
        )
    };
    let mut slots = BTreeMap::new();
    for (handle, global) in module.global_variables.iter() {
        let is_used = !uses[handle].is_empty();
        match &global.binding {
            // Entry points of one module may give a number to different variables.
            Some(at) if at.group == 0 && (is_used || !slots.contains_key(&at.binding)) => {
                slots.insert(at.binding, (global, is_used));
            }
            Some(_) if is_used => return Err(misplaced(global)),
            _ => {}
        }
    }
    let (mut storage, mut uniform) = (Vec::new(), None);
    for (binding, (global, is_used)) in slots {
        // What follows the uniform belongs to another entry point.
        if uniform.is_some() && !is_used {
            continue;
        }
        if binding as usize != storage.len() {
            return Err(misplaced(global));
        }
        let (inner, bytes) = (&module.types[global.ty].inner, size(module, global.ty));
        match global.space {
            AddressSpace::Storage { access } => storage.push(Storage {
                is_read_only: !access.contains(naga::StorageAccess::STORE),
                min_bytes: bytes,
                is_open_array: matches!(inner, TypeInner::Array { size, .. } if *size == ArraySize::Dynamic),
            }),
            AddressSpace::Uniform => {
                let field = |offset: u32, ty| {
                    offset as usize..offset as usize + size(module, ty) as usize
                };
                let fields = match inner {
                    TypeInner::Struct { members, .. } => {
                        members.iter().map(|m| field(m.offset, m.ty)).collect()
                    }
                    _ => vec![field(0, global.ty)],
                };
                let bytes = bytes as usize;
                uniform = Some(Uniform { fields, bytes });
            }
            _ => return Err(misplaced(global)),
        }
    }
    Ok((storage, uniform))
}
