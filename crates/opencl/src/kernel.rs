//! Compiles kernels and sets their arguments.

use std::ffi::{CStr, CString, c_void};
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
use cl3::program::{self, CL_PROGRAM_BUILD_LOG, CL_PROGRAM_KERNEL_NAMES};
use crosskern_core::{Arg, Error, Grid, KernelInfo, RawLaunch, Result, Source};
use parking_lot::Mutex;

use crate::OpenCl;
use crate::buffer::{SubBuffers, View};
use crate::handle::{Handle, Status};
use crate::queue::Queue;
use crate::signature::Signature;

/// Where a launch leaves its event, if one is wanted.
pub(crate) type EventSlot<'a> = Option<&'a mut *mut c_void>;

/// A compiled OpenCL kernel.
pub struct Kernel {
    /// Arguments are state of the kernel object, so it is locked from setting them to the launch.
    instance: Mutex<Handle>,
    program: Handle,
    entry: CString,
    signature: Arc<Signature>,
    pub(crate) info: KernelInfo,
}

/// A kernel object of its own, with its arguments set.
pub(crate) struct Bound {
    pub instance: Handle,
    grid: Grid,
    signature: Arc<Signature>,
    /// The arguments that are set anew for each launch.
    views: Vec<View>,
}

impl Kernel {
    pub(crate) fn build(queue: &Queue, source: &Source) -> Result<Self> {
        let refused = |log: String| Error::Compile {
            device: queue.info.to_string(),
            kernel: source.label().into(),
            log,
        };
        let text = with_defines(source);
        let (Ok(entry), false) = (CString::new(source.entry()), text.contains('\0')) else {
            return Err(refused("the source contains a NUL character".into()));
        };
        let failure = queue.failure("compile");
        let raw = program::create_program_with_source(queue.context.raw(), &[&text]);
        // SAFETY: the program is new.
        let program = unsafe { Handle::new(raw.map_err(&failure)?, program::release_program) };
        let options = match queue.is_nvidia {
            true => c"-cl-kernel-arg-info -cl-nv-verbose",
            false => c"-cl-kernel-arg-info",
        };
        let device = queue.device.id();
        let built =
            program::build_program(program.raw(), &[device], options, None, ptr::null_mut());
        let log = program::get_program_build_info(program.raw(), device, CL_PROGRAM_BUILD_LOG);
        let log = log.map(String::from).unwrap_or_default();
        if let Err(code) = built {
            let log = format!("{}\n{}", log.trim_end(), error_text(code));
            return Err(refused(log));
        }
        let instance = instantiate(&program, &entry).map_err(|code| match code {
            CL_INVALID_KERNEL_NAME => {
                let names = program::get_program_info(program.raw(), CL_PROGRAM_KERNEL_NAMES);
                let names = names.map(String::from).unwrap_or_default();
                let (entry, names) = (source.entry(), names.replace(';', ", "));
                refused(format!("no kernel is called `{entry}`; it has [{names}]"))
            }
            code => failure(code),
        })?;
        let signature = Signature::of(queue, &instance, source.label()).map_err(&failure)?;

        let bytes = |name| get_kernel_work_group_info(instance.raw(), device, name).map(u64::from);
        let mut info = KernelInfo::default();
        info.local_bytes = bytes(CL_KERNEL_LOCAL_MEM_SIZE).ok();
        info.registers = registers(&log, source.entry());
        if queue.info.kind.is_gpu() {
            info.spill_bytes = bytes(CL_KERNEL_PRIVATE_MEM_SIZE).ok();
        }
        Ok(Self {
            instance: Mutex::new(instance),
            program,
            entry,
            signature: Arc::new(signature),
            info,
        })
    }

    /// Finds every fault of `launch` that shows without running it.
    pub(crate) fn rehearse(&self, queue: &Queue, launch: &RawLaunch<'_, OpenCl>) -> Result<()> {
        self.set_args(queue, &mut self.instance.lock(), launch)
            .map(drop)
    }

    /// # Safety
    ///
    /// As for `Backend::launch`.
    pub(crate) unsafe fn launch(
        &self,
        queue: &Queue,
        launch: &RawLaunch<'_, OpenCl>,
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
                &self.signature,
                event,
            )
        }
    }

    pub(crate) fn bind(&self, queue: &Queue, launch: &RawLaunch<'_, OpenCl>) -> Result<Bound> {
        let instance = instantiate(&self.program, &self.entry);
        let mut instance = instance.map_err(queue.failure("record"))?;
        Ok(Bound {
            views: self.set_args(queue, &mut instance, launch)?,
            instance,
            grid: launch.grid(),
            signature: Arc::clone(&self.signature),
        })
    }

    /// Returns the views, for which their whole buffers stand in until the kernel is enqueued.
    fn set_args(
        &self,
        queue: &Queue,
        instance: &mut Handle,
        launch: &RawLaunch<'_, OpenCl>,
    ) -> Result<Vec<View>> {
        self.signature.check(queue, launch)?;
        let set = |index: usize, bytes: usize, value: *const u8| {
            // SAFETY: the kernel object is held exclusively, and `value` is null or has that size.
            let status =
                unsafe { set_kernel_arg(instance.raw(), index as u32, bytes, value.cast()) };
            status.map_err(|code| match code {
                CL_INVALID_ARG_SIZE | CL_INVALID_ARG_VALUE | CL_INVALID_MEM_OBJECT => {
                    let why = error_text(code);
                    let problem =
                        format!("does not take {bytes} bytes as argument {index} ({why})");
                    self.signature.invalid(problem)
                }
                code => queue.failure("launch")(code),
            })
        };
        let mut views = Vec::new();
        for (index, arg) in launch.args().iter().enumerate() {
            match *arg {
                Arg::Buffer(buffer, window) => {
                    let memory = buffer.raw();
                    views.extend(buffer.view(index, window));
                    set(index, size_of_val(&memory), (&raw const memory).cast())?;
                }
                Arg::Value(bytes) => set(index, bytes.len(), bytes.as_ptr())?,
                _ => return Err(self.signature.invalid("got an unknown kind of argument")),
            }
        }
        match launch.grid().local_bytes {
            0 => {}
            bytes => set(launch.args().len(), bytes as usize, ptr::null())?,
        }
        Ok(views)
    }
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
                &self.signature,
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
    signature: &Signature,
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
    // SAFETY: as the caller promises.
    unsafe { queue.enqueue(kernel, grid, event) }.map_err(|code| match code {
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE => signature.invalid(format!(
            "cannot run in workgroups of {:?} on {}; use smaller ones",
            grid.workgroup, queue.info
        )),
        code => queue.failure("launch")(code),
    })
}

fn instantiate(program: &Handle, entry: &CStr) -> Status<Handle> {
    let raw = cl3::kernel::create_kernel(program.raw(), entry)?;
    // SAFETY: the kernel object is new.
    Ok(unsafe { Handle::new(raw, cl3::kernel::release_kernel) })
}

/// Defines go into the text, since drivers disagree on how an option with spaces is quoted.
fn with_defines(source: &Source) -> String {
    let define = |(name, value): &(String, String)| format!("#define {name} {value}\n");
    let defines: String = source.defines().iter().map(define).collect();
    let file = source.label().replace(['"', '\\', '\n'], "_");
    format!("{defines}#line 1 \"{file}\"\n{}\n", source.code())
}

/// Reads NVIDIA's verbose log, which is empty when the driver takes the program from its cache.
fn registers(log: &str, entry: &str) -> Option<u32> {
    let (_, report) = log.split_once(&format!("entry function '{entry}'"))?;
    let (_, used) = report.split_once("Used ")?;
    used.split_once(" registers")?.0.parse().ok()
}
