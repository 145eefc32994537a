//! Checks a launch's arguments, and turns them into a bind group and the bytes of a uniform.

use std::collections::HashMap;
use std::ops::Range;

use crosskern_core::{Arg, Error, RawLaunch, Result, Window};
use smallvec::SmallVec;
use wgpu::{BindGroup, BindGroupLayout, Buffer, BufferSize, BufferUsages};

use crate::Wgpu;
use crate::gpu::Gpu;
use crate::reflect::{Storage, Uniform};

type Launch<'a> = RawLaunch<'a, Wgpu>;
/// The buffer, offset and size of each binding.
type Ranges = SmallVec<[(Buffer, u64, u64); 6]>;

fn windows<'a>(launch: &Launch<'a>) -> impl Iterator<Item = (&'a Buffer, Window)> {
    launch.args().iter().filter_map(|arg| match *arg {
        Arg::Buffer(buffer, window) => Some((&buffer.raw, window)),
        _ => None,
    })
}

/// Each value with its place in the uniform.
fn values<'a>(launch: &Launch<'a>) -> impl Iterator<Item = (Range<usize>, &'a [u8])> {
    let mut end = 0_usize;
    launch.args().iter().filter_map(move |arg| {
        let Arg::Value(bytes) = *arg else { return None };
        let start = end.next_multiple_of(1 << bytes.len().trailing_zeros().min(4));
        end = start + bytes.len();
        Some((start..end, bytes))
    })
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
    if grid.local_bytes > 0 {
        return Err("is given local bytes, which WGSL lacks; declare a var<workgroup>".into());
    }
    Ok(())
}

fn check_windows(launch: &Launch<'_>) -> Result<(), String> {
    let storage = &launch.kernel().interface.storage;
    let (wanted, given) = (storage.len(), windows(launch).count());
    if wanted != given {
        return Err(format!("takes {wanted} buffers, and got {given}"));
    }
    let bound = || {
        let all = windows(launch).zip(storage).enumerate();
        all.filter(|(_, ((_, window), _))| window.bytes > 0)
    };
    for (index, ((buffer, window), storage)) in bound() {
        let room = match storage.is_open_array {
            true => buffer.size() - window.offset,
            false => window.bytes,
        };
        if room < storage.min_bytes {
            return Err(format!(
                "needs at least {} bytes at binding {index}, and got {}",
                storage.min_bytes, window.bytes
            ));
        }
        let clash = bound().find(|(_, ((other, _), access))| {
            *other == buffer && access.is_read_only != storage.is_read_only
        });
        if let Some((other, _)) = clash {
            return Err(format!(
                "gets one buffer at bindings {index} and {other}, of which only one is read_write; \
                 declare both read_write, or pass a copy"
            ));
        }
    }
    Ok(())
}

fn check_values(launch: &Launch<'_>) -> Result<(), String> {
    let places = || values(launch).map(|(place, _)| place);
    let count = places().count();
    let Some(Uniform { fields, bytes }) = &launch.kernel().interface.uniform else {
        return match count {
            0 => Ok(()),
            _ => Err(format!("has no uniform, and got {count} values")),
        };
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
    alignment: usize,
    bytes: Vec<u8>,
    /// Launches that differ only in their values share a bind group.
    groups: HashMap<(BindGroupLayout, Ranges), BindGroup>,
}

impl Arena {
    pub fn new(gpu: &Gpu, bytes: u64) -> Result<Self> {
        Ok(Self {
            buffer: gpu.buffer(bytes, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?,
            alignment: alignment(gpu),
            bytes: Vec::new(),
            groups: HashMap::new(),
        })
    }

    /// An arena that holds exactly `launches`.
    pub fn holding(gpu: &Gpu, launches: &[Launch<'_>]) -> Result<Self> {
        let alignment = alignment(gpu);
        let slots = launches.iter().map(|launch| slot(launch, alignment));
        Self::new(gpu, slots.sum::<usize>().max(alignment) as u64)
    }

    pub fn has_room(&self, launch: &Launch<'_>) -> bool {
        (self.bytes.len() + slot(launch, self.alignment)) as u64 <= self.buffer.size()
    }

    /// Adds the values of a checked launch, and returns their offset if it has a uniform.
    pub fn add_values(&mut self, launch: &Launch<'_>) -> Option<u32> {
        let start = self.bytes.len();
        self.bytes.resize(start + slot(launch, self.alignment), 0);
        for (place, bytes) in values(launch) {
            self.bytes[start..][place].copy_from_slice(bytes);
        }
        (self.bytes.len() > start).then_some(start as u32)
    }

    pub fn bind_group(&mut self, gpu: &Gpu, launch: &Launch<'_>) -> Result<BindGroup> {
        let (kernel, interface) = (launch.kernel(), &launch.kernel().interface);
        let mut ranges = Ranges::new();
        for ((buffer, window), storage) in windows(launch).zip(&interface.storage) {
            let bytes = bound_bytes(storage, window);
            ranges.push(match window.bytes {
                // WebGPU has no empty binding, so a buffer that nothing else sees stands in.
                0 => (gpu.buffer(bytes, BufferUsages::STORAGE)?, 0, bytes),
                _ => (buffer.clone(), window.offset, bytes),
            });
        }
        if let Some(uniform) = &interface.uniform {
            ranges.push((self.buffer.clone(), 0, uniform.bytes as u64));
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

    /// Queues the values for the next submission, and starts afresh. The write is ordered after
    /// earlier submissions, so they still see theirs.
    pub fn send(&mut self, gpu: &Gpu) {
        if !self.bytes.is_empty() {
            gpu.queue.write_buffer(&self.buffer, 0, &self.bytes);
        }
        self.bytes.clear();
        // A bind group keeps its buffers alive.
        self.groups.clear();
    }
}

fn alignment(gpu: &Gpu) -> usize {
    gpu.device.limits().min_uniform_buffer_offset_alignment as usize
}

fn slot(launch: &Launch<'_>, alignment: usize) -> usize {
    let uniform = launch.kernel().interface.uniform.as_ref();
    uniform.map_or(0, |uniform| uniform.bytes.next_multiple_of(alignment))
}
