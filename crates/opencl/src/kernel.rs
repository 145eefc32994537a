//! Compiles kernels and sets their arguments.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cl3::error_codes::{
    CL_INVALID_ARG_SIZE, CL_INVALID_ARG_VALUE, CL_INVALID_KERNEL_NAME, CL_INVALID_MEM_OBJECT,
    CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE, error_text,
};
use cl3::kernel::{
    CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_PRIVATE_MEM_SIZE, get_kernel_work_group_info,
    set_kernel_arg,
};
use crosskern_core::{Arg, Grid, KernelInfo, Launch, Result, Source, Window};
use parking_lot::Mutex;

use crate::buffer::{Buffer, SubBuffers, View};
use crate::handle::Handle;
use crate::program::{Program, refusal};
use crate::queue::Queue;
use crate::signature::Demands;

/// Where a launch leaves its event, if one is wanted.
pub(crate) type EventSlot<'a> = Option<&'a mut *mut c_void>;

/// A compiled OpenCL kernel.
pub struct Kernel {
    /// Arguments are state of the kernel object, so it is locked from setting them to the launch.
    instance: Mutex<Handle>,
    program: Program,
    entry: CString,
    pub(crate) demands: Arc<Demands>,
    pub(crate) info: KernelInfo,
}

/// A kernel object of its own, with its arguments set.
pub(crate) struct Bound {
    pub instance: Handle,
    grid: Grid,
    demands: Arc<Demands>,
    /// The arguments that are set anew for each launch.
    views: Vec<View>,
}

impl Kernel {
    pub(crate) fn build(queue: &Queue, source: &Source) -> Result<Self> {
        let (program, recipe) = Program::of(queue, source)?;
        let (failure, device) = (queue.failure("compile"), queue.device.id());
        let missing = || {
            let (entry, names) = (source.entry(), program.entries().join(", "));
            let log = format!("no kernel is called `{entry}`; it has [{names}]");
            refusal(queue, source, log)
        };
        let entry = CString::new(source.entry()).map_err(|_| missing())?;
        let instance = program.instantiate(&entry).map_err(|code| match code {
            CL_INVALID_KERNEL_NAME => missing(),
            code => failure(code),
        })?;
        let demands = Demands::of(queue, &instance, source, &recipe).map_err(&failure)?;

        let bytes = |name| get_kernel_work_group_info(instance.raw(), device, name).map(u64::from);
        let mut info = KernelInfo::default();
        info.local_bytes = bytes(CL_KERNEL_LOCAL_MEM_SIZE).ok();
        info.registers = registers(&program.log, source.entry());
        if queue.info.kind.is_gpu() {
            info.spill_bytes = bytes(CL_KERNEL_PRIVATE_MEM_SIZE).ok();
        }
        Ok(Self {
            instance: Mutex::new(instance),
            program,
            entry,
            demands: Arc::new(demands),
            info,
        })
    }

    /// Finds every fault of `launch` that shows without running it.
    pub(crate) fn rehearse(&self, queue: &Queue, launch: &Launch<'_, Self, Buffer>) -> Result<()> {
        self.set_args(queue, &mut self.instance.lock(), launch)
            .map(drop)
    }

    /// # Safety
    ///
    /// As for `Backend::launch`.
    pub(crate) unsafe fn launch(
        &self,
        queue: &Queue,
        launch: &Launch<'_, Self, Buffer>,
        event: EventSlot<'_>,
    ) -> Result<()> {
        let mut instance = self.instance.lock();
        let views = self.set_args(queue, &mut instance, launch)?;
        // SAFETY: the kernel object is locked, its other arguments are set and alive, and the caller
        // answers for the kernel.
        unsafe {
            enqueue(
                queue,
                &instance,
                &views,
                launch.grid(),
                &self.demands,
                event,
            )
        }
    }

    pub(crate) fn bind(&self, queue: &Queue, launch: &Launch<'_, Self, Buffer>) -> Result<Bound> {
        let instance = self.program.instantiate(&self.entry);
        let mut instance = instance.map_err(queue.failure("record"))?;
        Ok(Bound {
            views: self.set_args(queue, &mut instance, launch)?,
            instance,
            grid: launch.grid(),
            demands: Arc::clone(&self.demands),
        })
    }

    /// Returns the views, for which their whole buffers stand in until the kernel is enqueued.
    fn set_args(
        &self,
        queue: &Queue,
        instance: &mut Handle,
        launch: &Launch<'_, Self, Buffer>,
    ) -> Result<Vec<View>> {
        self.demands.check(queue, launch)?;
        let set = |index: usize, bytes: usize, value: *const u8| {
            // SAFETY: the kernel object is held exclusively, and `value` is null or has that size.
            let status =
                unsafe { set_kernel_arg(instance.raw(), index as u32, bytes, value.cast()) };
            status.map_err(|code| match code {
                CL_INVALID_ARG_SIZE | CL_INVALID_ARG_VALUE | CL_INVALID_MEM_OBJECT => {
                    let why = error_text(code);
                    let problem =
                        format!("does not take {bytes} bytes as argument {index} ({why})");
                    self.demands.invalid(problem)
                }
                code => queue.failure("launch")(code),
            })
        };
        let mut views = Vec::new();
        for (index, arg) in launch.args().iter().enumerate() {
            match *arg {
                Arg::Buffer(buffer, window) => {
                    let memory = buffer.raw();
                    let is_too_large =
                        self.demands.is_constant(index) && buffer.bytes > queue.constant_bytes;
                    // A sub-buffer cannot be empty, and nothing is read through an empty window.
                    if window.bytes > 0
                        && (is_too_large || is_a_part(launch.args(), buffer, window))
                    {
                        views.push(buffer.view(index, window));
                    }
                    set(index, size_of_val(&memory), (&raw const memory).cast())?;
                }
                Arg::Value(bytes) => set(index, bytes.len(), bytes.as_ptr())?,
                Arg::Local(bytes) => set(index, bytes.max(1) as usize, ptr::null())?,
                Arg::Null => {
                    let memory: *mut c_void = ptr::null_mut();
                    set(index, size_of_val(&memory), (&raw const memory).cast())?;
                }
                _ => return Err(self.demands.invalid("got an unknown kind of argument")),
            }
        }
        match launch.grid().local_bytes {
            0 => {}
            bytes => set(launch.args().len(), bytes as usize, ptr::null())?,
        }
        Ok(views)
    }
}

/// Whether the whole of `buffer` cannot stand for `window`. One that starts with its buffer is a part
/// only beside a later one, as using a buffer and its sub-buffer at once is undefined.
fn is_a_part<B>(args: &[Arg<'_, B>], buffer: &B, window: Window) -> bool {
    let lies_after = |arg: &Arg<'_, B>| match *arg {
        Arg::Buffer(other, later) => ptr::eq(other, buffer) && later.offset >= window.bytes,
        _ => false,
    };
    window.offset > 0 || args.iter().any(lies_after)
}

impl Bound {
    /// # Safety
    ///
    /// As for `Backend::replay`.
    pub unsafe fn launch(&self, queue: &Queue, event: EventSlot<'_>) -> Result<()> {
        // SAFETY: replays never run at once, the other arguments are set, and the caller answers for
        // the rest.
        unsafe {
            enqueue(
                queue,
                &self.instance,
                &self.views,
                self.grid,
                &self.demands,
                event,
            )
        }
    }
}

/// # Safety
///
/// As for [`Queue::enqueue`], but for the arguments of `views`, and no other thread may use `kernel`.
unsafe fn enqueue(
    queue: &Queue,
    kernel: &Handle,
    views: &[View],
    grid: Grid,
    demands: &Demands,
    event: EventSlot<'_>,
) -> Result<()> {
    let mut parts = SubBuffers::default();
    for view in views {
        let memory = parts.add(view).map_err(queue.failure("launch"))?;
        let (bytes, value) = (size_of_val(&memory), (&raw const memory).cast());
        // SAFETY: the kernel object is held exclusively, and `value` has that size.
        unsafe { set_kernel_arg(kernel.raw(), view.argument as u32, bytes, value) }
            .map_err(queue.failure("launch"))?;
    }
    // SAFETY: the caller has set the other arguments, and keeps other threads off `kernel`.
    unsafe { queue.enqueue(kernel, grid, event) }.map_err(|code| match code {
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE => demands.invalid(format!(
            "cannot run in workgroups of {:?} on {}; use smaller ones",
            grid.workgroup, queue.info
        )),
        code => queue.failure("launch")(code),
    })
}

/// Reads NVIDIA's verbose log, which is empty when the driver takes the program from its cache.
fn registers(log: &str, entry: &str) -> Option<u32> {
    let (_, report) = log.split_once(&format!("entry function '{entry}'"))?;
    let (_, used) = report.split_once("Used ")?;
    used.split_once(" registers")?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_not_passed_beside_a_sub_buffer_that_it_need_not_overlap() {
        let [one, other] = &[1, 2];
        let window = |offset| Window { offset, bytes: 128 };
        let is_first_a_part = |second, offset| {
            let args = [
                Arg::Buffer(one, window(0)),
                Arg::Buffer(second, window(offset)),
            ];
            is_a_part(&args, one, window(0))
        };
        assert!(is_first_a_part(one, 128));
        assert!(!is_first_a_part(one, 0));
        assert!(!is_first_a_part(other, 128));
        assert!(is_a_part(&[], one, window(128)));
    }
}
