//! Checks a launch's arguments, and turns them into a bind group and the bytes of its values.

use std::collections::HashMap;
use std::ops::Range;

use crosskern_core::{Arg, Error, Result, Window};
use smallvec::SmallVec;
use wgpu::{BindGroup, BindGroupLayout, Buffer, BufferBindingType, BufferSize, BufferUsages};

use crate::bindings::{Storage, alignment};
use crate::gpu::Gpu;
use crate::kernel::Kernel;
use crate::queue::{Commands, Queue, Write};
use crate::staging::PIECE;

pub(crate) type Launch<'a> = crosskern_core::Launch<'a, Kernel, crate::buffer::Buffer>;
/// The buffer, offset and size of each binding.
type Ranges = SmallVec<[(Buffer, u64, u64); 6]>;
/// The dynamic offsets of a dispatch.
pub(crate) type Offsets = SmallVec<[u32; 4]>;

fn windows<'a>(launch: &Launch<'a>) -> impl Iterator<Item = (&'a Buffer, Window)> {
    launch.args().iter().filter_map(|arg| match *arg {
        Arg::Buffer(buffer, window) => Some((&buffer.raw, window)),
        _ => None,
    })
}

/// Each value with the place that packing gives it.
fn values<'a>(launch: &Launch<'a>) -> impl Iterator<Item = (Range<usize>, &'a [u8])> {
    let mut end = 0_usize;
    launch.args().iter().filter_map(move |arg| {
        let Arg::Value(bytes) = *arg else { return None };
        let start = end.next_multiple_of(1 << bytes.len().trailing_zeros().min(4));
        end = start + bytes.len();
        Some((start..end, bytes))
    })
}

/// Whether there is one value for each scalar, which then goes to that scalar's place.
fn is_by_scalar(launch: &Launch<'_>) -> bool {
    let scalars = launch.kernel().interface.bindings.scalars.iter();
    values(launch)
        .map(|(_, bytes)| bytes.len())
        .eq(scalars.map(Range::len))
}

/// A binding covers whole words, and at least one element.
fn bound_bytes(storage: &Storage, window: Window) -> u64 {
    window.bytes.next_multiple_of(4).max(storage.min_bytes)
}

/// Finds what wgpu would otherwise refuse when the whole batch is submitted.
pub(crate) fn check(launch: &Launch<'_>) -> Result<()> {
    let checked = check_grid(launch)
        .and_then(|()| check_windows(launch))
        .and_then(|()| check_values(launch));
    checked.map_err(|problem| Error::Invalid {
        operation: "launch",
        problem: format!("{} {problem}", launch.kernel().label),
    })
}

fn check_grid(launch: &Launch<'_>) -> Result<(), String> {
    let (own, grid) = (launch.kernel().interface.workgroup, launch.grid());
    if grid.workgroup != own {
        let given = grid.workgroup;
        return Err(format!("needs workgroups of {own:?}, not {given:?}"));
    }
    if grid.local_bytes > 0 || launch.args().iter().any(|arg| matches!(arg, Arg::Local(_))) {
        return Err("is given local bytes, which WGSL lacks; declare a var<workgroup>".into());
    }
    Ok(())
}

fn check_windows(launch: &Launch<'_>) -> Result<(), String> {
    let storage = &launch.kernel().interface.bindings.storage;
    let (wanted, given) = (storage.len(), windows(launch).count());
    if wanted != given {
        return Err(format!("takes {wanted} buffers, and got {given}"));
    }
    let bound = || {
        let all = windows(launch).zip(storage);
        all.filter(|((_, window), _)| window.bytes > 0)
    };
    for ((buffer, window), storage) in bound() {
        let room = match storage.is_open_array {
            true => buffer.size() - window.offset,
            false => window.bytes,
        };
        if room < storage.min_bytes {
            return Err(format!(
                "needs at least {} bytes for `{}`, and got {}",
                storage.min_bytes, storage.name, window.bytes
            ));
        }
        let clash = bound().find(|((other, _), access)| {
            *other == buffer && access.is_read_only != storage.is_read_only
        });
        if let Some((_, other)) = clash {
            return Err(format!(
                "gets one buffer for `{}` and `{}`, of which only one is read_write; \
                 declare both read_write, or pass a copy",
                storage.name, other.name
            ));
        }
    }
    Ok(())
}

fn check_values(launch: &Launch<'_>) -> Result<(), String> {
    if is_by_scalar(launch) {
        return Ok(());
    }
    let places = || values(launch).map(|(place, _)| place);
    let (count, bindings) = (places().count(), &launch.kernel().interface.bindings);
    let (fields, bytes) = match &bindings.blocks[..] {
        [] => return Err(format!("has no uniform, and got {count} values")),
        [block] => (&block.members, &block.bytes),
        _ => {
            let wanted: Vec<_> = bindings.scalars.iter().map(Range::len).collect();
            let given: Vec<_> = places().map(|place| place.len()).collect();
            return Err(format!(
                "takes values of {wanted:?} bytes, and got {given:?}"
            ));
        }
    };
    if count == fields.len() {
        let mut pairs = places().zip(fields).enumerate();
        if let Some((index, (place, field))) = pairs.find(|(_, (place, field))| place != *field) {
            return Err(format!(
                "has field {index} of its uniform at bytes {field:?}, but that value is at {place:?}"
            ));
        }
    }
    // One value may be a struct that covers several fields, and may leave out the last padding.
    let least = fields.last().map_or(0, |field| field.end);
    match places().last().map_or(0, |place| place.end) {
        given if (least..=*bytes).contains(&given) => Ok(()),
        given => Err(format!(
            "takes {} values in {least} bytes, and got {count} in {given}",
            fields.len()
        )),
    }
}

/// The values of many launches, destined for one uniform buffer, and the bind groups that use it.
pub(crate) struct Arena {
    buffer: Buffer,
    /// A copy for `read_write` variables, since a dispatch cannot both write a buffer and have it
    /// read-only. It is made when a kernel first has one.
    writable: Option<Buffer>,
    bytes: Vec<u8>,
    /// Launches that differ only in their values share a bind group.
    groups: HashMap<(BindGroupLayout, Ranges), BindGroup>,
}

impl Arena {
    pub fn new(gpu: &Gpu, bytes: u64) -> Result<Self> {
        Ok(Self {
            buffer: value_buffer(gpu, bytes)?,
            writable: None,
            bytes: Vec::new(),
            groups: HashMap::new(),
        })
    }

    /// An arena that holds exactly `launches`.
    pub fn holding(gpu: &Gpu, launches: &[Launch<'_>]) -> Result<Self> {
        let bytes: usize = launches.iter().map(slot).sum();
        Self::new(gpu, bytes.max(alignment(&gpu.device.limits())) as u64)
    }

    pub fn has_room(&self, launch: &Launch<'_>) -> bool {
        (self.bytes.len() + slot(launch)) as u64 <= self.buffer.size()
    }

    /// Adds the values of a checked launch, and returns their offset once for each block.
    pub fn add_values(&mut self, launch: &Launch<'_>) -> Offsets {
        let (start, bindings) = (self.bytes.len(), &launch.kernel().interface.bindings);
        self.bytes.resize(start + slot(launch), 0);
        let mut scalars = is_by_scalar(launch).then(|| bindings.scalars.iter());
        for (packed, bytes) in values(launch) {
            let own = scalars.as_mut().and_then(Iterator::next).cloned();
            self.bytes[start..][own.unwrap_or(packed)].copy_from_slice(bytes);
        }
        Offsets::from_elem(start as u32, bindings.blocks.len())
    }

    pub fn bind_group(&mut self, gpu: &Gpu, launch: &Launch<'_>) -> Result<BindGroup> {
        let (kernel, interface) = (launch.kernel(), &launch.kernel().interface);
        let mut ranges = Ranges::new();
        for ((buffer, window), storage) in windows(launch).zip(&interface.bindings.storage) {
            let bytes = bound_bytes(storage, window);
            ranges.push(match window.bytes {
                // WebGPU has no empty binding, so a buffer that nothing else sees stands in.
                0 => (gpu.buffer(bytes, BufferUsages::STORAGE)?, 0, bytes),
                _ => (buffer.clone(), window.offset, bytes),
            });
        }
        for block in &interface.bindings.blocks {
            let is_writable = block.ty == BufferBindingType::Storage { read_only: false };
            let buffer = match (is_writable, &mut self.writable) {
                (false, _) => &self.buffer,
                (true, Some(copy)) => copy,
                (true, copy) => copy.insert(value_buffer(gpu, self.buffer.size())?),
            };
            ranges.push((buffer.clone(), block.offset as u64, block.bytes as u64));
        }
        let key = (kernel.layout.clone(), ranges);
        if let Some(group) = self.groups.get(&key) {
            return Ok(group.clone());
        }
        let mut entries = Vec::with_capacity(key.1.len());
        for (binding, &(ref buffer, offset, bytes)) in (0..).zip(&key.1) {
            let size = BufferSize::new(bytes);
            let range = wgpu::BufferBinding {
                buffer,
                offset,
                size,
            };
            let resource = wgpu::BindingResource::Buffer(range);
            entries.push(wgpu::BindGroupEntry { binding, resource });
        }
        let group = gpu.checked("launch", || {
            gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &kernel.layout,
                entries: &entries,
            })
        })?;
        self.groups.insert(key, group.clone());
        Ok(group)
    }

    /// Submits the values and then what `encode` records, and starts afresh. The write is ordered
    /// after earlier submissions, so they still see theirs.
    pub fn submit(
        &mut self,
        queue: &Queue,
        operation: &'static str,
        encode: impl FnOnce(&mut Commands<'_>),
    ) -> Result<()> {
        let targets = std::iter::once(&self.buffer).chain(&self.writable);
        let targets: SmallVec<[_; 2]> = targets.collect();
        let write = |nth: usize| Write {
            bytes: self.bytes.chunks(PIECE).nth(nth).unwrap_or_default(),
            targets: &targets,
            offset: (nth * PIECE) as u64,
        };
        // Only a long recording has more than one piece.
        let mut rest = 1..self.bytes.len().div_ceil(PIECE);
        let sent = rest.try_for_each(|nth| queue.submit(operation, write(nth), |_| ()).map(drop));
        let sent = sent.and_then(|()| queue.submit(operation, write(0), encode));
        self.bytes.clear();
        // A bind group keeps its buffers alive.
        self.groups.clear();
        sent.map(drop)
    }
}

fn value_buffer(gpu: &Gpu, bytes: u64) -> Result<Buffer> {
    gpu.buffer(
        bytes,
        BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST,
    )
}

fn slot(launch: &Launch<'_>) -> usize {
    launch.kernel().interface.bindings.value_bytes
}
