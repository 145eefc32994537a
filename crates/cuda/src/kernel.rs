//! Loads compiled kernels and launches them.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use crosskern_core::{
    Arg, Error, Grid, KernelInfo, Launch, Occupancy, Parameter, ParameterKind, Result, Signature,
    Source, TensorMap,
};
use smallvec::SmallVec;

use crate::driver::{
    self, Address, Handle, LaunchAttribute, LaunchConfig, Status, function, output,
};
use crate::stream::Stream;
use crate::{Buffer, Compiler, discover, tensor_map};

/// Up to this many arguments are passed without an allocation.
const INLINE_ARGUMENTS: usize = 16;
/// The shared memory that a kernel gets without asking.
const PLAIN_SHARED_BYTES: u32 = 48 << 10;
/// The first architecture that has programmatic dependent launch.
const FIRST_WITH_EARLY_START: u32 = 90;

/// A kernel loaded on a CUDA device.
pub struct Kernel {
    pub(crate) function: Handle,
    pub(crate) info: KernelInfo,
    module: Handle,
    label: String,
    parameters: Vec<Parameter>,
    /// Registers or launch bounds can put this below the device's limit.
    largest_workgroup: u64,
    /// Whether it waits by itself for the launch ahead of it.
    starts_early: bool,
    stream: Arc<Stream>,
}

// SAFETY: modules and functions belong to a context, not to a thread.
unsafe impl Send for Kernel {}
// SAFETY: a launch changes nothing in a function.
unsafe impl Sync for Kernel {}

impl Kernel {
    pub(crate) fn build(
        stream: &Arc<Stream>,
        compiler: &Compiler,
        source: &Source,
    ) -> Result<Self> {
        let image = compiler.compile_for(&stream.info, source)?;
        stream.enter("loading a kernel", || {
            let mut kernel = Self {
                function: ptr::null_mut(),
                info: KernelInfo::default(),
                // SAFETY: the image is a cubin, or PTX that ends in a NUL.
                module: unsafe {
                    output(|to| driver::cuModuleLoadData(to, image.code().as_ptr().cast()))
                }?,
                label: source.label().into(),
                parameters: image.parameters().to_vec(),
                largest_workgroup: 0,
                starts_early: source.starts_early(),
                stream: Arc::clone(stream),
            };
            let (module, name) = (kernel.module, image.symbol.as_ptr());
            // SAFETY: the module is loaded, and the name ends in a NUL.
            kernel.function =
                unsafe { output(|to| driver::cuModuleGetFunction(to, module, name)) }?;
            kernel.configure()?;
            Ok(kernel)
        })
    }

    pub(crate) fn signature(&self) -> Signature {
        let mut signature = Signature::new(self.parameters.clone());
        signature.largest_workgroup = Some(self.largest_workgroup);
        signature
    }

    pub(crate) fn occupancy(&self, grid: Grid) -> Option<Occupancy> {
        let threads: u32 = grid.workgroup.into_iter().product();
        let (size, shared) = (threads.cast_signed(), grid.local_bytes as usize);
        let ask = || {
            let mut groups = 0;
            // SAFETY: the function is loaded, and its context is current.
            unsafe {
                driver::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut groups,
                    self.function,
                    size,
                    shared,
                )
            }?;
            Ok((
                groups.unsigned_abs(),
                discover::threads_per_unit(self.stream.device)?,
            ))
        };
        let (groups, capacity) = self.stream.enter("occupancy", ask).ok()?;
        // A unit holds whole warps.
        let resident =
            groups * threads.next_multiple_of(self.stream.info.capabilities.subgroup_size);
        Some(Occupancy::new(
            groups,
            f64::from(resident) / f64::from(capacity),
        ))
    }

    /// Reads what the function uses, and lets it have all the shared memory that is left.
    fn configure(&mut self) -> Status {
        let raw = self.function;
        let get = |name| {
            // SAFETY: the function is loaded.
            unsafe { output(|to| driver::cuFuncGetAttribute(to, name, raw)) }.map(i32::unsigned_abs)
        };
        let declared = get(function::SHARED_SIZE_BYTES)?;
        self.info.registers = Some(get(function::NUM_REGS)?);
        self.info.spill_bytes = Some(get(function::LOCAL_SIZE_BYTES)?.into());
        self.info.local_bytes = Some(declared.into());
        self.largest_workgroup = get(function::MAX_THREADS_PER_BLOCK)?.into();
        // An older compiler makes code without the wait, even for a newer card.
        self.starts_early =
            self.starts_early && get(function::PTX_VERSION)? >= FIRST_WITH_EARLY_START;
        let most = discover::shared_bytes(self.stream.device)?;
        if most <= PLAIN_SHARED_BYTES {
            return Ok(());
        }
        let (name, left) = (
            function::MAX_DYNAMIC_SHARED_SIZE_BYTES,
            most.saturating_sub(declared),
        );
        // SAFETY: the function is loaded, and no other thread has it yet.
        unsafe { driver::cuFuncSetAttribute(raw, name, left.cast_signed()) }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // SAFETY: the module is owned, and not used again.
        let unload = || unsafe { driver::cuModuleUnload(self.module) };
        self.stream.retire(unload);
    }
}

/// Compares a launch with what its kernel takes.
pub(crate) fn check(launch: &Launch<'_, Kernel, Buffer>) -> Result<()> {
    let (kernel, args) = (launch.kernel(), launch.args());
    let invalid = |problem| {
        Err(Error::Invalid {
            operation: "launch",
            problem: format!("{} {problem}", kernel.label),
        })
    };
    if args.len() != kernel.parameters.len() {
        let (wanted, given) = (kernel.parameters.len(), args.len());
        return invalid(format!("takes {wanted} arguments, and got {given}"));
    }
    for (index, (parameter, arg)) in kernel.parameters.iter().zip(args).enumerate() {
        let wanted = match parameter.kind {
            ParameterKind::Value { bytes, .. } => bytes,
            ParameterKind::Opaque => Some(size_of::<TensorMap>()),
            _ => None,
        };
        let given = match arg {
            Arg::Buffer(..) | Arg::Null => None,
            Arg::Value(bytes) => Some(bytes.len()),
            _ => return invalid("got an unknown kind of argument".into()),
        };
        if given != wanted {
            let [wanted, given] = [wanted, given].map(|size| match size {
                Some(bytes) => format!("a value of {bytes} bytes"),
                None => "a buffer".into(),
            });
            return invalid(format!("takes {wanted} as argument {index}, not {given}"));
        }
    }
    let requested = launch.grid().workgroup.into_iter().map(u64::from).product();
    if requested <= kernel.largest_workgroup {
        return Ok(());
    }
    Err(Error::Limit {
        device: kernel.stream.info.to_string(),
        what: format!("the workgroup size in a launch of {}", kernel.label),
        requested,
        max: kernel.largest_workgroup,
    })
}

/// Calls `call` with the driver's form of the arguments: the address of each one's bytes.
pub(crate) fn with_arguments(
    launch: &Launch<'_, Kernel, Buffer>,
    call: impl FnOnce(*mut *mut c_void) -> Status,
) -> Status {
    let args = launch.args();
    let addresses = args.iter().map(|arg| match arg {
        Arg::Buffer(buffer, window) => buffer.address + window.offset,
        _ => 0,
    });
    let addresses: SmallVec<[Address; INLINE_ARGUMENTS]> = addresses.collect();
    let pointers = args.iter().zip(&addresses).map(|(arg, address)| match arg {
        Arg::Value(bytes) => bytes.as_ptr().cast_mut().cast(),
        _ => ptr::from_ref(address).cast_mut().cast(),
    });
    let mut pointers: SmallVec<[*mut c_void; INLINE_ARGUMENTS]> = pointers.collect();
    let mut maps = Vec::new();
    for (index, parameter) in launch.kernel().parameters.iter().enumerate() {
        if let (ParameterKind::Opaque, Arg::Value(bytes)) = (parameter.kind, args[index]) {
            maps.push((index, tensor_map::encode(launch, bytes)?));
        }
    }
    for (index, map) in &mut maps {
        pointers[*index] = ptr::from_mut(map).cast();
    }
    call(pointers.as_mut_ptr())
}

/// # Safety
///
/// As for `Backend::launch`. The launch must have passed [`check`], and the context be current.
pub(crate) unsafe fn enqueue(launch: &Launch<'_, Kernel, Buffer>) -> Status {
    let (kernel, grid) = (launch.kernel(), launch.grid());
    let ([x, y, z], [width, height, depth]) = (grid.groups, grid.workgroup);
    // SAFETY: the caller has checked the launch and bound the context. The driver copies the arguments.
    with_arguments(launch, |arguments| unsafe {
        driver::cuLaunchKernel(
            kernel.function,
            x,
            y,
            z,
            width,
            height,
            depth,
            grid.local_bytes as u32,
            kernel.stream.raw,
            arguments,
            ptr::null_mut(),
        )
    })
}

/// The same right behind another launch, whose end it overlaps if its kernel allows that.
///
/// # Safety
///
/// As for [`enqueue`].
pub(crate) unsafe fn enqueue_next(launch: &Launch<'_, Kernel, Buffer>) -> Status {
    let (kernel, grid) = (launch.kernel(), launch.grid());
    if !kernel.starts_early {
        // SAFETY: the conditions are the same.
        return unsafe { enqueue(launch) };
    }
    let mut attribute = LaunchAttribute {
        name: driver::launch::PROGRAMMATIC_STREAM_SERIALIZATION,
        padding: 0,
        value: [0; 16],
    };
    attribute.value[0] = 1;
    let config = LaunchConfig {
        groups: grid.groups,
        workgroup: grid.workgroup,
        shared_bytes: grid.local_bytes as u32,
        stream: kernel.stream.raw,
        attributes: &raw mut attribute,
        attribute_count: 1,
    };
    // SAFETY: the launch is checked and the context bound, the attribute outlives the call, and the kernel touches no memory
    // until the one ahead of it has ended.
    with_arguments(launch, |arguments| unsafe {
        driver::cuLaunchKernelEx(&config, kernel.function, arguments, ptr::null_mut())
    })
}
