//! The checks that stand between callers and a backend.
//!
//! A small launch that finds the caches cold spends most of its time on fetching code. The
//! comparisons are therefore inlined, and the messages are made elsewhere.

use std::sync::Arc;

use crate::pool::GRANULE;
use crate::{
    Arg, Buffer, DeviceInfo, Direction, Error, Kernel, Language, Launch, Result, Source, Step,
    Window,
};

/// Makes the error out of line.
#[cold]
#[inline(never)]
fn refuse(error: impl FnOnce() -> Error) -> Result<()> {
    Err(error())
}

/// Each opening of a device has its own `DeviceInfo`, whose address identifies it.
#[inline]
pub(super) fn owner(
    device: &Arc<DeviceInfo>,
    what: &'static str,
    found: &Arc<DeviceInfo>,
) -> Result<()> {
    if Arc::ptr_eq(device, found) {
        return Ok(());
    }
    refuse(move || Error::WrongDevice {
        what,
        expected: device.to_string(),
        found: match found.id() == device.id() {
            true => format!("another opening of {found}"),
            false => found.to_string(),
        },
    })
}

/// Each thread finds its part of a step's scratch memory by its number.
#[inline]
pub(super) fn workers(device: &DeviceInfo, step: &Step) -> Result<()> {
    let threads = device.compute_units.unwrap_or(1);
    match step.workers {
        Some(workers) if workers < threads => refuse(move || Error::Invalid {
            operation: "launch",
            problem: format!(
                "{} was planned for {workers} threads, and {device} has {threads}; plan it for the \
                 device that runs it",
                step.source.label()
            ),
        }),
        _ => Ok(()),
    }
}

pub(super) fn language(device: &DeviceInfo, source: &Source) -> Result<()> {
    if source.language() != device.language {
        return Err(Error::Invalid {
            operation: "compile",
            problem: format!(
                "{} is written in {}, and {} takes {}",
                source.label(),
                source.language(),
                device,
                device.language
            ),
        });
    }
    Ok(())
}

#[inline]
fn range(operation: &'static str, buffer: &Buffer, window: Window) -> Result<()> {
    match window.offset.checked_add(window.bytes) {
        Some(end) if end <= buffer.bytes() => Ok(()),
        _ => refuse(move || Error::Invalid {
            operation,
            problem: format!(
                "{} bytes at offset {} do not fit in a buffer of {} bytes",
                window.bytes,
                window.offset,
                buffer.bytes()
            ),
        }),
    }
}

pub(super) fn copy(direction: Direction, buffer: &Buffer, window: Window) -> Result<()> {
    let operation = direction.name();
    if direction == Direction::Upload {
        buffer.check_writable(operation)?;
    }
    if window.offset < buffer.first_byte() && window.bytes > 0 {
        return refuse(move || Error::Invalid {
            operation,
            problem: format!(
                "offset {} lies before the buffer's memory, which starts at {}",
                window.offset,
                buffer.first_byte()
            ),
        });
    }
    range(operation, buffer, window)
}

#[inline]
fn limit(device: &DeviceInfo, kernel: &Kernel, what: &str, requested: u64, max: u64) -> Result<()> {
    if requested <= max {
        return Ok(());
    }
    refuse(move || Error::Limit {
        device: device.to_string(),
        what: format!("{what} in a launch of {}", kernel.label()),
        requested,
        max,
    })
}

#[inline]
pub(super) fn binding(
    device: &DeviceInfo,
    kernel: &Kernel,
    buffer: &Buffer,
    window: Window,
) -> Result<()> {
    // A WGSL binding holds whole vectors, so it may cover the padding of an allocation.
    let padded = buffer.bytes().next_multiple_of(GRANULE);
    if device.language != Language::Wgsl || window.offset.checked_add(window.bytes) != Some(padded)
    {
        range("launch", buffer, window)?;
    }
    let limits = &device.limits;
    let what = "the size of one argument in bytes";
    limit(device, kernel, what, window.bytes, limits.binding_bytes)?;
    if window.offset == 0 || window.offset.is_multiple_of(limits.binding_alignment) {
        return Ok(());
    }
    refuse(move || Error::Invalid {
        operation: "launch",
        problem: format!(
            "an argument of {} starts {} bytes into its buffer, and {device} needs a multiple of \
             {}; pass a copy of the view, or the whole tensor and an offset",
            kernel.label(),
            window.offset,
            limits.binding_alignment
        ),
    })
}

#[inline]
pub(super) fn grid(device: &DeviceInfo, launch: &Launch<'_>) -> Result<()> {
    const GROUPS: [&str; 3] = [
        "the number of workgroups along x",
        "the number of workgroups along y",
        "the number of workgroups along z",
    ];
    const ITEMS: [&str; 3] = [
        "the workgroup size along x",
        "the workgroup size along y",
        "the workgroup size along z",
    ];
    let (kernel, grid) = (launch.kernel(), launch.grid());
    if grid.workgroup.contains(&0) {
        return refuse(move || Error::Invalid {
            operation: "launch",
            problem: format!(
                "the workgroup size {:?} of {} has an empty axis",
                grid.workgroup,
                kernel.label()
            ),
        });
    }
    let limits = &device.limits;
    let check = |what, requested: u64, max: u32| limit(device, kernel, what, requested, max.into());
    let mut items = 1_u64;
    for axis in 0..3 {
        let along = u64::from(grid.workgroup[axis]);
        check(GROUPS[axis], grid.groups[axis].into(), limits.groups[axis])?;
        check(ITEMS[axis], along, limits.workgroup_axes[axis])?;
        items = items.saturating_mul(along);
    }
    check("the workgroup size", items, limits.workgroup_size)?;
    let declared = kernel.info().local_bytes.unwrap_or(0);
    let mut local = declared.saturating_add(grid.local_bytes);
    for arg in launch.args() {
        let what = match (*arg, device.language) {
            (Arg::Buffer(..) | Arg::Value(_), _)
            | (Arg::Null, Language::OpenClC | Language::CudaC) => continue,
            (Arg::Local(bytes), Language::OpenClC) => {
                local = local.saturating_add(bytes);
                continue;
            }
            (Arg::Local(_), _) => "local memory as an argument",
            (Arg::Null, _) => "a null pointer as an argument",
        };
        return refuse(move || Error::Unsupported {
            device: device.to_string(),
            what: what.into(),
        });
    }
    let what = "local memory in bytes";
    limit(device, kernel, what, local, limits.local_bytes)
}
