//! The functions of the CUDA driver that the backend calls, as cuda.h declares them.
//!
//! The bindings on crates.io return the status as a Rust enum, which makes any code that a later
//! driver adds undefined behaviour. Here it is an integer. A test holds the numbers and layouts below
//! against `cudarc`'s, which are generated from the header.

#![allow(non_snake_case, clippy::too_many_arguments, reason = "as in cuda.h")]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

/// A context, stream, event, module, function, graph or node.
pub(crate) type Handle = *mut c_void;
pub(crate) type Device = c_int;
/// An address on a device.
pub(crate) type Address = u64;
/// The result of a driver call.
pub(crate) type Status<T = ()> = Result<T, Code>;

/// Any status but success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(pub c_uint);

/// Declares constants, each with its name in the header.
macro_rules! constants {
    ($($(#[$doc:meta])* mod $module:ident: $type:ty = $make:expr; { $($name:ident = $value:literal as $($theirs:ident)::+,)* })*) => {
        $($(#[$doc])* pub(crate) mod $module {
            $(pub const $name: $type = $make($value);)*
        })*

        #[test]
        fn the_numbers_are_the_headers() {
            $($(assert_eq!($value, cudarc::driver::sys::$($theirs)::+ as u32, stringify!($name));)*)*
        }
    };
}

constants! {
    mod code: super::Code = super::Code; {
        INVALID_VALUE = 1 as CUresult::CUDA_ERROR_INVALID_VALUE,
        OUT_OF_MEMORY = 2 as CUresult::CUDA_ERROR_OUT_OF_MEMORY,
        STUB_LIBRARY = 34 as CUresult::CUDA_ERROR_STUB_LIBRARY,
        NO_DEVICE = 100 as CUresult::CUDA_ERROR_NO_DEVICE,
        CONTAINED = 226 as CUresult::CUDA_ERROR_CONTAINED,
        SYMBOL_NOT_FOUND = 302 as CUresult::CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND,
        NOT_READY = 600 as CUresult::CUDA_ERROR_NOT_READY,
        ILLEGAL_ADDRESS = 700 as CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
        LAUNCH_TIMEOUT = 702 as CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
        ASSERT = 710 as CUresult::CUDA_ERROR_ASSERT,
        HARDWARE_STACK_ERROR = 714 as CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
        ILLEGAL_INSTRUCTION = 715 as CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION,
        MISALIGNED_ADDRESS = 716 as CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
        INVALID_ADDRESS_SPACE = 717 as CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
        INVALID_PC = 718 as CUresult::CUDA_ERROR_INVALID_PC,
        LAUNCH_FAILED = 719 as CUresult::CUDA_ERROR_LAUNCH_FAILED,
        TENSOR_MEMORY_LEAK = 721 as CUresult::CUDA_ERROR_TENSOR_MEMORY_LEAK,
        MPS_CLIENT_TERMINATED = 810 as CUresult::CUDA_ERROR_MPS_CLIENT_TERMINATED,
        EXTERNAL_DEVICE = 911 as CUresult::CUDA_ERROR_EXTERNAL_DEVICE,
    }
    /// Attributes of a device.
    mod device: u32 = std::convert::identity; {
        MAX_THREADS_PER_BLOCK = 1 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
        MAX_BLOCK_DIM_X = 2 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
        MAX_BLOCK_DIM_Y = 3 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
        MAX_BLOCK_DIM_Z = 4 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
        MAX_GRID_DIM_X = 5 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
        MAX_GRID_DIM_Y = 6 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
        MAX_GRID_DIM_Z = 7 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
        MAX_SHARED_MEMORY_PER_BLOCK = 8 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK,
        MULTIPROCESSOR_COUNT = 16 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        KERNEL_EXEC_TIMEOUT = 17 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT,
        INTEGRATED = 18 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED,
        L2_CACHE_SIZE = 38 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
        MAX_THREADS_PER_MULTIPROCESSOR = 39 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
        COMPUTE_CAPABILITY_MAJOR = 75 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
        COMPUTE_CAPABILITY_MINOR = 76 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97 as CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
    }
    /// Attributes of a function.
    mod function: u32 = std::convert::identity; {
        MAX_THREADS_PER_BLOCK = 0 as CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
        SHARED_SIZE_BYTES = 1 as CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
        LOCAL_SIZE_BYTES = 3 as CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
        NUM_REGS = 4 as CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS,
        PTX_VERSION = 5 as CUfunction_attribute::CU_FUNC_ATTRIBUTE_PTX_VERSION,
        MAX_DYNAMIC_SHARED_SIZE_BYTES = 8 as CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    }
    /// Attributes of a launch.
    mod launch: u32 = std::convert::identity; {
        PROGRAMMATIC_STREAM_SERIALIZATION = 6 as CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
    }
    /// Attributes of a pointer, and the type of memory that kernels can use.
    mod pointer: u32 = std::convert::identity; {
        MEMORY_TYPE = 2 as CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        IS_MANAGED = 8 as CUpointer_attribute::CU_POINTER_ATTRIBUTE_IS_MANAGED,
        DEVICE_ORDINAL = 9 as CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        RANGE_START = 11 as CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        RANGE_SIZE = 12 as CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        DEVICE_MEMORY = 2 as CUmemorytype::CU_MEMORYTYPE_DEVICE,
    }
    mod flag: u32 = std::convert::identity; {
        EVENT_BLOCKING_SYNC = 1 as CUevent_flags::CU_EVENT_BLOCKING_SYNC,
        EVENT_DEFAULT = 0 as CUevent_flags::CU_EVENT_DEFAULT,
        EVENT_DISABLE_TIMING = 2 as CUevent_flags::CU_EVENT_DISABLE_TIMING,
        STREAM_NON_BLOCKING = 1 as CUstream_flags::CU_STREAM_NON_BLOCKING,
        HOST_PORTABLE = 1 as CU_MEMHOSTALLOC_PORTABLE,
        HOST_DEVICEMAP = 2 as CU_MEMHOSTALLOC_DEVICEMAP,
    }
    /// The choices of a tensor map.
    mod tensor: u32 = std::convert::identity; {
        UINT16 = 1 as CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
        UINT32 = 2 as CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
        TFLOAT32 = 11 as CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
        INTERLEAVE_NONE = 0 as CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
        SWIZZLE_128B = 3 as CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
        L2_PROMOTION_128B = 2 as CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        OOB_FILL_NONE = 0 as CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    }
}

/// `CUtensorMap`
#[repr(C, align(128))]
pub(crate) struct EncodedMap([u64; 16]);

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[repr(C)]
pub(crate) struct KernelNode {
    pub function: Handle,
    pub groups: [c_uint; 3],
    pub workgroup: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub arguments: *mut *mut c_void,
    /// `extra`, `kern` and `ctx`, which are null where there are a function and arguments.
    pub unused: [*mut c_void; 3],
}

/// `CUlaunchAttribute`, whose value is a union.
#[repr(C, align(8))]
pub(crate) struct LaunchAttribute {
    pub name: u32,
    pub padding: u32,
    pub value: [c_int; 16],
}

/// `CUlaunchConfig`
#[repr(C)]
pub(crate) struct LaunchConfig {
    pub groups: [c_uint; 3],
    pub workgroup: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *mut LaunchAttribute,
    pub attribute_count: c_uint,
}

/// It stays loaded. The name without a version is often the toolkit's stub, so it comes last.
static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    let names: &[&str] = match cfg!(windows) {
        true => &["nvcuda.dll"],
        false => &["libcuda.so.1", "libcuda.so"],
    };
    // SAFETY: this runs the initialisers of the system's CUDA driver.
    (names.iter()).find_map(|&name| unsafe { Library::new(name) }.ok())
});

pub(crate) fn is_present() -> bool {
    LIBRARY.is_some()
}

/// Declares functions that look their symbol up at their first call, or else the one after `or`.
macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(or $older:literal)?;)*) => {$(
        /// # Safety
        ///
        /// As the driver's reference has it: handles are alive, and pointers valid for their sizes.
        #[inline]
        pub(crate) unsafe fn $name($($argument: $type),*) -> Status {
            type Function = unsafe extern "system" fn($($type),*) -> c_uint;
            static FUNCTION: LazyLock<Option<Function>> = LazyLock::new(|| {
                // SAFETY: this is the type in cuda.h, and the library stays loaded.
                let find = |name: &str| Some(*unsafe { LIBRARY.as_ref()?.get(name) }.ok()?);
                [stringify!($name) $(, $older)?].into_iter().find_map(find)
            });
            let function = FUNCTION.ok_or(code::SYMBOL_NOT_FOUND)?;
            // SAFETY: the caller passes live handles, and pointers that are valid for their sizes.
            match unsafe { function($($argument),*) } {
                0 => Ok(()),
                status => Err(Code(status)),
            }
        }
    )*};
}

functions! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuGetErrorName(code: c_uint, name: *mut *const c_char);
    fn cuGetErrorString(code: c_uint, text: *mut *const c_char);

    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut Device, index: c_int);
    fn cuDeviceGetName(name: *mut c_char, room: c_int, device: Device);
    fn cuDeviceGetPCIBusId(address: *mut c_char, room: c_int, device: Device);
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: Device);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: u32, device: Device);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, device: Device);
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: Device);
    fn cuDevicePrimaryCtxRelease_v2(device: Device);
    fn cuCtxSetCurrent(context: Handle);

    fn cuStreamCreate(stream: *mut Handle, flags: c_uint);
    fn cuStreamDestroy_v2(stream: Handle);
    fn cuStreamQuery(stream: Handle);
    fn cuStreamSynchronize(stream: Handle);
    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);

    fn cuEventCreate(event: *mut Handle, flags: c_uint);
    fn cuEventDestroy_v2(event: Handle);
    fn cuEventRecord(event: Handle, stream: Handle);
    fn cuEventQuery(event: Handle);
    fn cuEventSynchronize(event: Handle);
    fn cuEventElapsedTime_v2(milliseconds: *mut f32, from: Handle, to: Handle) or "cuEventElapsedTime";

    fn cuMemAlloc_v2(address: *mut Address, bytes: usize);
    fn cuMemFree_v2(address: Address);
    fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    fn cuPointerGetAttributes(count: c_uint, attributes: *const u32, values: *const *mut c_void, address: Address);
    fn cuMemHostAlloc(start: *mut *mut c_void, bytes: usize, flags: c_uint);
    fn cuMemFreeHost(start: *mut c_void);
    fn cuMemHostGetDevicePointer_v2(address: *mut Address, start: *mut c_void, flags: c_uint);
    fn cuMemcpyHtoDAsync_v2(to: Address, from: *const c_void, bytes: usize, stream: Handle);
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: Address, bytes: usize, stream: Handle);

    fn cuModuleLoadData(module: *mut Handle, image: *const c_void);
    fn cuModuleUnload(module: Handle);
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut c_int, attribute: u32, function: Handle);
    fn cuFuncSetAttribute(function: Handle, attribute: u32, value: c_int);
    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        groups: *mut c_int, function: Handle, threads: c_int, shared_bytes: usize
    );
    fn cuLaunchKernel(
        function: Handle, x: c_uint, y: c_uint, z: c_uint, width: c_uint, height: c_uint,
        depth: c_uint, shared_bytes: c_uint, stream: Handle, arguments: *mut *mut c_void,
        extra: *mut *mut c_void
    );
    fn cuLaunchKernelEx(config: *const LaunchConfig, function: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void);
    fn cuTensorMapEncodeTiled(
        map: *mut EncodedMap, element: u32, rank: u32, address: *mut c_void, sizes: *const u64,
        strides: *const u64, tile: *const u32, steps: *const u32, interleave: u32, swizzle: u32,
        promotion: u32, fill: u32
    );

    fn cuGraphCreate(graph: *mut Handle, flags: c_uint);
    fn cuGraphDestroy(graph: Handle);
    fn cuGraphAddKernelNode_v2(
        node: *mut Handle, graph: Handle, after: *const Handle, count: usize, kernel: *const KernelNode
    );
    fn cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    fn cuGraphExecDestroy(executable: Handle);
    fn cuGraphUpload(executable: Handle, stream: Handle);
    fn cuGraphLaunch(executable: Handle, stream: Handle);
}

/// What `call` writes through its pointer.
///
/// # Safety
///
/// All zeros must be a `T`, and so must anything that `call` writes.
#[inline]
pub(crate) unsafe fn output<T>(call: impl FnOnce(*mut T) -> Status) -> Status<T> {
    let mut value = MaybeUninit::zeroed();
    call(value.as_mut_ptr())?;
    // SAFETY: it holds zeros or what `call` wrote, and the caller vouches for both.
    Ok(unsafe { value.assume_init() })
}

impl Code {
    /// The driver's name and text of it, if the driver knows it.
    pub fn words(self) -> Option<[String; 2]> {
        let text = |get: unsafe fn(c_uint, *mut *const c_char) -> Status| {
            let mut text = ptr::null();
            // SAFETY: the call takes any number, and gives a static string or leaves the null.
            unsafe {
                get(self.0, &mut text).ok().filter(|()| !text.is_null())?;
                Some(CStr::from_ptr(text).to_string_lossy().into_owned())
            }
        };
        Some([text(cuGetErrorName)?, text(cuGetErrorString)?])
    }
}

#[cfg(test)]
mod tests {
    use std::alloc::Layout;
    use std::mem::offset_of;

    use cudarc::driver::sys::{
        CUDA_KERNEL_NODE_PARAMS as Node, CUlaunchAttribute, CUlaunchConfig, CUtensorMap,
    };

    use super::*;

    #[test]
    fn the_layouts_are_the_headers() {
        assert_eq!(Layout::new::<EncodedMap>(), Layout::new::<CUtensorMap>());
        assert_eq!(Layout::new::<KernelNode>(), Layout::new::<Node>());
        assert_eq!(
            Layout::new::<LaunchAttribute>(),
            Layout::new::<CUlaunchAttribute>()
        );
        assert_eq!(
            Layout::new::<LaunchConfig>(),
            Layout::new::<CUlaunchConfig>()
        );
        for (ours, theirs) in [
            (
                offset_of!(LaunchAttribute, value),
                offset_of!(CUlaunchAttribute, value),
            ),
            (
                offset_of!(LaunchConfig, stream),
                offset_of!(CUlaunchConfig, hStream),
            ),
            (
                offset_of!(LaunchConfig, attribute_count),
                offset_of!(CUlaunchConfig, numAttrs),
            ),
            (offset_of!(KernelNode, groups), offset_of!(Node, gridDimX)),
            (
                offset_of!(KernelNode, workgroup),
                offset_of!(Node, blockDimX),
            ),
            (
                offset_of!(KernelNode, shared_bytes),
                offset_of!(Node, sharedMemBytes),
            ),
            (
                offset_of!(KernelNode, arguments),
                offset_of!(Node, kernelParams),
            ),
        ] {
            assert_eq!(ours, theirs);
        }
    }
}
