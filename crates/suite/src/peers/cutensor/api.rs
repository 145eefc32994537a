//! The part of cuTENSOR 2's C interface that the peer calls, as cutensor.h and cutensor/types.h declare it.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use crosskern_core::DType;

use crate::peers::library::Library;

/// A handle, a descriptor, a preference, a plan or a stream.
pub type Opaque = *mut c_void;
/// A `cutensorStatus_t`, where 0 is success.
pub type Status = c_int;
pub type Destroy = unsafe extern "C" fn(Opaque) -> Status;

pub const STATUS_ARCH_MISMATCH: Status = 8;
pub const STATUS_NOT_SUPPORTED: Status = 15;
pub const OP_IDENTITY: c_int = 1;
pub const OP_ADD: c_int = 3;
pub const ALGO_DEFAULT: c_int = -1;
pub const ALGO_DEFAULT_PATIENT: c_int = -6;
pub const JIT_MODE_NONE: c_int = 0;
pub const PLAN_PREFERENCE_CACHE_MODE: c_int = 1;
pub const CACHE_MODE_NONE: c_int = 0;
pub const PLAN_REQUIRED_WORKSPACE: c_int = 0;

/// The `cudaDataType_t` of a type.
pub fn data_type(dtype: DType) -> Option<c_int> {
    match dtype {
        DType::F32 => Some(0),
        DType::F64 => Some(1),
        DType::F16 => Some(2),
        DType::C32 => Some(4),
        DType::C64 => Some(5),
        DType::BF16 => Some(14),
        _ => None,
    }
}

/// Declares [`Api`], with a field for each function.
macro_rules! functions {
    ($($field:ident = $symbol:literal ($($name:ident: $type:ty),* $(,)?) -> $result:ty;)*) => {
        pub struct Api {
            $(pub $field: unsafe extern "C" fn($($name: $type),*) -> $result,)*
        }

        impl Api {
            pub fn new(library: &Library) -> Result<Self, String> {
                // SAFETY: the types are those of cutensor.h in version 2. Version 1 has other types
                // under some of these names, but lacks others, and so is never called.
                unsafe { Ok(Self { $($field: library.function($symbol)?,)* }) }
            }
        }
    };
}

functions! {
    version = "cutensorGetVersion"() -> usize;
    error_string = "cutensorGetErrorString"(status: Status) -> *const c_char;
    create = "cutensorCreate"(handle: *mut Opaque) -> Status;
    destroy = "cutensorDestroy"(handle: Opaque) -> Status;
    create_tensor = "cutensorCreateTensorDescriptor"(
        handle: Opaque, tensor: *mut Opaque, rank: u32, extents: *const i64, strides: *const i64,
        data_type: c_int, alignment: u32,
    ) -> Status;
    destroy_tensor = "cutensorDestroyTensorDescriptor"(tensor: Opaque) -> Status;
    create_contraction = "cutensorCreateContraction"(
        handle: Opaque, operation: *mut Opaque,
        a: Opaque, a_modes: *const i32, a_operator: c_int,
        b: Opaque, b_modes: *const i32, b_operator: c_int,
        c: Opaque, c_modes: *const i32, c_operator: c_int,
        d: Opaque, d_modes: *const i32, compute: Opaque,
    ) -> Status;
    create_reduction = "cutensorCreateReduction"(
        handle: Opaque, operation: *mut Opaque,
        a: Opaque, a_modes: *const i32, a_operator: c_int,
        c: Opaque, c_modes: *const i32, c_operator: c_int,
        d: Opaque, d_modes: *const i32, reducer: c_int, compute: Opaque,
    ) -> Status;
    create_permutation = "cutensorCreatePermutation"(
        handle: Opaque, operation: *mut Opaque,
        a: Opaque, a_modes: *const i32, a_operator: c_int,
        b: Opaque, b_modes: *const i32, compute: Opaque,
    ) -> Status;
    destroy_operation = "cutensorDestroyOperationDescriptor"(operation: Opaque) -> Status;
    create_preference = "cutensorCreatePlanPreference"(
        handle: Opaque, preference: *mut Opaque, algorithm: c_int, jit_mode: c_int,
    ) -> Status;
    set_preference = "cutensorPlanPreferenceSetAttribute"(
        handle: Opaque, preference: Opaque, attribute: c_int, value: *const c_void, bytes: usize,
    ) -> Status;
    destroy_preference = "cutensorDestroyPlanPreference"(preference: Opaque) -> Status;
    create_plan = "cutensorCreatePlan"(
        handle: Opaque, plan: *mut Opaque, operation: Opaque, preference: Opaque, workspace_limit: u64,
    ) -> Status;
    plan_attribute = "cutensorPlanGetAttribute"(
        handle: Opaque, plan: Opaque, attribute: c_int, value: *mut c_void, bytes: usize,
    ) -> Status;
    destroy_plan = "cutensorDestroyPlan"(plan: Opaque) -> Status;
    contract = "cutensorContract"(
        handle: Opaque, plan: Opaque, alpha: *const c_void, a: *const c_void, b: *const c_void,
        beta: *const c_void, c: *const c_void, d: *mut c_void,
        workspace: *mut c_void, workspace_bytes: u64, stream: Opaque,
    ) -> Status;
    reduce = "cutensorReduce"(
        handle: Opaque, plan: Opaque, alpha: *const c_void, a: *const c_void,
        beta: *const c_void, c: *const c_void, d: *mut c_void,
        workspace: *mut c_void, workspace_bytes: u64, stream: Opaque,
    ) -> Status;
    permute = "cutensorPermute"(
        handle: Opaque, plan: Opaque, alpha: *const c_void, a: *const c_void, b: *mut c_void,
        stream: Opaque,
    ) -> Status;
}

/// Something that cuTENSOR has made, which is destroyed with this value.
pub struct Object {
    pub raw: Opaque,
    destroy: Destroy,
}

impl Object {
    /// Takes what `create` writes to the address that it is given.
    ///
    /// # Safety
    ///
    /// `destroy` must be the function that frees it.
    pub unsafe fn new(
        destroy: Destroy,
        create: impl FnOnce(*mut Opaque) -> Status,
    ) -> Result<Self, Status> {
        let mut raw = ptr::null_mut();
        match create(&raw mut raw) {
            0 => Ok(Self { raw, destroy }),
            status => Err(status),
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the object is live, and `new` was given its own destructor.
        unsafe { (self.destroy)(self.raw) };
    }
}
