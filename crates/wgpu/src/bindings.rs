//! Decides which variables take a launch's arguments, and numbers them for one bind group: first
//! those that take windows, then those that take values.

use std::collections::BTreeMap;
use std::ops::Range;

use crosskern_core::{Parameter, ParameterKind};
use wgpu::naga::valid::{GlobalUse, ModuleInfo};
use wgpu::naga::{AddressSpace, GlobalVariable, Handle, Module, ResourceBinding, StorageAccess};
use wgpu::{BufferBindingType, Limits};

use crate::{header, shape};

/// The largest storage variable that is taken for sizes, in bytes.
const SMALL: u64 = 128;
/// The most bytes in a variable that takes values, unless the device's uniforms are smaller.
const LARGEST_BLOCK: u64 = 64 << 10;

type Variable = Handle<GlobalVariable>;
/// A group and a binding.
type Place = (u32, u32);

/// A variable that takes a window.
pub(crate) struct Storage {
    pub name: String,
    pub is_read_only: bool,
    /// The least that can be bound, with one element for an array without a length.
    pub min_bytes: u64,
    /// Whether it is just an array without a length, which suits a window of any size.
    pub is_open_array: bool,
}

/// A variable that takes values.
pub(crate) struct Block {
    pub ty: BufferBindingType,
    /// Where it starts among the bytes of a launch's values.
    pub offset: usize,
    /// The size, with padding.
    pub bytes: usize,
    /// The place of each member of a struct, or else of the whole.
    pub members: Vec<Range<usize>>,
}

#[derive(Default)]
pub(crate) struct Bindings {
    pub storage: Vec<Storage>,
    pub blocks: Vec<Block>,
    /// The place of each scalar among the bytes of a launch's values.
    pub scalars: Vec<Range<usize>>,
    /// The size of a launch's values, as a multiple of the alignment.
    pub value_bytes: usize,
    pub parameters: Vec<Parameter>,
    /// Whether the module differs from its text.
    pub has_moved: bool,
}

impl Bindings {
    /// Only an author's file has values in storage variables.
    pub fn arrange(
        module: &mut Module,
        info: &ModuleInfo,
        entry: usize,
        is_authored: bool,
        limits: &Limits,
    ) -> Result<Self, String> {
        let (mut windows, mut blocks) = (Vec::new(), Vec::new());
        for (place, variable) in select(module, info, entry)? {
            let global = &module.global_variables[variable];
            let usage = info.get_entry_point(entry)[variable];
            let is_input = is_read_only(global) || usage == GlobalUse::READ;
            let is_small = !shape::is_open(module, global.ty)
                && !shape::holds_data(module, global.ty)
                && shape::size(module, global.ty) <= SMALL;
            if global.space == AddressSpace::Uniform || (is_authored && is_input && is_small) {
                blocks.push((place, variable));
                continue;
            }
            windows.push((place, variable));
            if is_authored {
                blocks.extend(header::split(module, variable)?.map(|header| (place, header)));
            }
        }
        let mut bindings = Self::default();
        for &(place, variable) in &windows {
            bindings.add_storage(module, place, variable);
        }
        for &(place, variable) in &blocks {
            bindings.add_block(module, place, variable, limits)?;
        }
        for (binding, (place, variable)) in (0..).zip(windows.into_iter().chain(blocks)) {
            bindings.has_moved |= place != (0, binding);
            module.global_variables[variable].binding = Some(ResourceBinding { group: 0, binding });
        }
        Ok(bindings)
    }

    fn add_parameter(&mut self, name: String, kind: ParameterKind, place: Place) {
        let mut parameter = Parameter::new(kind);
        (parameter.name, parameter.binding) = (Some(name), Some(place));
        self.parameters.push(parameter);
    }

    fn add_storage(&mut self, module: &Module, place: Place, variable: Variable) {
        let global = &module.global_variables[variable];
        let (name, ty) = (global.name.clone().unwrap_or_default(), global.ty);
        let (element, read_only) = (shape::element(module, ty), is_read_only(global));
        self.add_parameter(
            name.clone(),
            ParameterKind::Buffer { element, read_only },
            place,
        );
        self.storage.push(Storage {
            name,
            is_read_only: read_only,
            min_bytes: shape::size(module, ty),
            is_open_array: shape::is_open(module, ty) && shape::members(module, ty).len() <= 1,
        });
    }

    fn add_block(
        &mut self,
        module: &Module,
        place: Place,
        variable: Variable,
        limits: &Limits,
    ) -> Result<(), String> {
        let global = &module.global_variables[variable];
        let name = global.name.as_deref().unwrap_or_default();
        let (offset, bytes) = (self.value_bytes, shape::size(module, global.ty));
        let largest = LARGEST_BLOCK.min(limits.max_uniform_buffer_binding_size);
        if bytes > largest {
            return Err(format!(
                "`{name}` has {bytes} bytes of values, over the limit of {largest}; \
                 move its arrays to storage buffers of their own"
            ));
        }
        let mut fields = Vec::new();
        shape::flatten(module, global.ty, name, offset, &mut fields);
        for field in fields {
            let (number, bytes) = (field.number, Some(field.place.len()));
            self.add_parameter(field.name, ParameterKind::Value { number, bytes }, place);
            self.scalars.push(field.place);
        }
        let range = |at: u32, ty| at as usize..at as usize + shape::size(module, ty) as usize;
        let read_only = is_read_only(global);
        let bytes = (bytes as usize).next_multiple_of(4);
        self.blocks.push(Block {
            ty: match global.space {
                AddressSpace::Uniform => BufferBindingType::Uniform,
                _ => BufferBindingType::Storage { read_only },
            },
            offset,
            bytes,
            members: match shape::members(module, global.ty) {
                [] => vec![range(0, global.ty)],
                members => members.iter().map(|m| range(m.offset, m.ty)).collect(),
            },
        });
        self.value_bytes += bytes.next_multiple_of(alignment(limits));
        Ok(())
    }
}

fn is_read_only(global: &GlobalVariable) -> bool {
    !matches!(global.space, AddressSpace::Storage { access } if access.contains(StorageAccess::STORE))
}

/// The variables that take arguments. An unused one counts, so that the arguments do not depend on
/// the body, unless it seems to be another entry point's.
fn select(
    module: &Module,
    info: &ModuleInfo,
    entry: usize,
) -> Result<Vec<(Place, Variable)>, String> {
    let uses = |entry, variable: Variable| !info.get_entry_point(entry)[variable].is_empty();
    let mut declared = BTreeMap::new();
    for (variable, global) in module.global_variables.iter() {
        let Some(at) = &global.binding else { continue };
        let (place, is_used) = ((at.group, at.binding), uses(entry, variable));
        let is_buffer = matches!(
            global.space,
            AddressSpace::Uniform | AddressSpace::Storage { .. }
        );
        if is_used && !is_buffer {
            return Err(format!(
                "`{}` is a texture or a sampler, which cannot be passed; use a storage buffer",
                global.name.as_deref().unwrap_or_default()
            ));
        }
        // Entry points of one module may give a number to different variables.
        if is_buffer && (is_used || !declared.contains_key(&place)) {
            declared.insert(place, variable);
        }
    }
    let mut declared: Vec<_> = declared.into_iter().collect();
    // The convention: storage buffers from binding 0 on, and at most one uniform right after them.
    let mut count = 0;
    for &(place, variable) in &declared {
        if place != (0, count as u32) {
            break;
        }
        count += 1;
        if module.global_variables[variable].space == AddressSpace::Uniform {
            break;
        }
    }
    match declared[count..].iter().any(|slot| uses(entry, slot.1)) {
        false => declared.truncate(count),
        true => declared.retain(|&(_, variable)| {
            let mut entries = 0..module.entry_points.len();
            uses(entry, variable) || !entries.any(|other| uses(other, variable))
        }),
    }
    Ok(declared)
}

/// What the offset of any block is a multiple of.
pub(crate) fn alignment(limits: &wgpu::Limits) -> usize {
    let uniform = limits.min_uniform_buffer_offset_alignment;
    uniform.max(limits.min_storage_buffer_offset_alignment) as usize
}
