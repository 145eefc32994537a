//! A stand-in for a CUDA driver of the future, which fails with a code that no header has yet.

use std::ffi::c_char;

#[unsafe(no_mangle)]
extern "C" fn cuInit(_: u32) -> u32 {
    54_321
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: u32, name: &mut *const c_char) -> u32 {
    *name = c"CUDA_ERROR_YET_TO_COME".as_ptr();
    u32::from(code != 54_321)
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(code: u32, text: &mut *const c_char) -> u32 {
    cuGetErrorName(code, text)
}
