//! A stand-in for the OpenCL loader. It is linked to the real one, which supplies all other functions.
//!
//! `STAND_IN` lists what it does:
//! - `apple`: it is Apple's platform with an M1, whose stamps are 3/125 of the true time;
//! - `slow-clock`: its stamps are a seventh of the true time;
//! - `fail`: a kernel that is launched in workgroups of 7 fails, and only its event says so.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Mutex;

type Object = *mut c_void;
type Query = extern "C" fn(Object, u32, usize, *mut u8, *mut usize) -> i32;

const PLATFORM_NAME: u32 = 0x0902;
const DEVICE_TYPE: u32 = 0x1000;
const DEVICE_NAME: u32 = 0x102b;
const EXECUTION_STATUS: u32 = 0x11d3;
const OUT_OF_RESOURCES: i32 = -5;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Object;
    fn dlsym(library: Object, name: *const c_char) -> Object;
}

static FAILED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

fn does(what: &str) -> bool {
    std::env::var("STAND_IN").is_ok_and(|list| list.split(',').any(|it| it == what))
}

fn real<F: Copy>(name: &CStr) -> F {
    unsafe {
        std::mem::transmute_copy(&dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), 2), name.as_ptr()))
    }
}

fn answer(bytes: &[u8], value: *mut u8, size: *mut usize) -> i32 {
    unsafe {
        if !value.is_null() {
            value.copy_from(bytes.as_ptr(), bytes.len());
        }
        if !size.is_null() {
            *size = bytes.len();
        }
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn clGetPlatformInfo(
    of: Object,
    name: u32,
    room: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    match name {
        PLATFORM_NAME if does("apple") => answer(b"Apple\0", value, size),
        _ => real::<Query>(c"clGetPlatformInfo")(of, name, room, value, size),
    }
}

#[unsafe(no_mangle)]
extern "C" fn clGetDeviceInfo(
    of: Object,
    name: u32,
    room: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    match name {
        DEVICE_NAME if does("apple") => answer(b"Apple M1\0", value, size),
        DEVICE_TYPE if does("apple") => answer(&4_u64.to_ne_bytes(), value, size),
        _ => real::<Query>(c"clGetDeviceInfo")(of, name, room, value, size),
    }
}

#[unsafe(no_mangle)]
extern "C" fn clGetEventProfilingInfo(
    of: Object,
    name: u32,
    room: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    let status = real::<Query>(c"clGetEventProfilingInfo")(of, name, room, value, size);
    if let (0, Some(time)) = (status, unsafe { value.cast::<u64>().as_mut() }) {
        match (does("apple"), does("slow-clock")) {
            (true, _) => *time = (u128::from(*time) * 3 / 125) as u64,
            (_, true) => *time /= 7,
            _ => {}
        }
    }
    status
}

#[unsafe(no_mangle)]
extern "C" fn clGetEventInfo(
    of: Object,
    name: u32,
    room: usize,
    value: *mut u8,
    size: *mut usize,
) -> i32 {
    match name == EXECUTION_STATUS && FAILED.lock().unwrap().contains(&of.addr()) {
        true => answer(&OUT_OF_RESOURCES.to_ne_bytes(), value, size),
        false => real::<Query>(c"clGetEventInfo")(of, name, room, value, size),
    }
}

#[unsafe(no_mangle)]
extern "C" fn clEnqueueNDRangeKernel(
    queue: Object,
    kernel: Object,
    axes: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    after: *const Object,
    event: *mut Object,
) -> i32 {
    type Sizes = *const usize;
    type Launch = extern "C" fn(
        Object,
        Object,
        u32,
        Sizes,
        Sizes,
        Sizes,
        u32,
        *const Object,
        *mut Object,
    ) -> i32;
    type Marker = extern "C" fn(Object, u32, *const Object, *mut Object) -> i32;
    if !does("fail") || unsafe { *local } != 7 {
        let launch = real::<Launch>(c"clEnqueueNDRangeKernel");
        return launch(
            queue, kernel, axes, offset, global, local, count, after, event,
        );
    }
    let status = real::<Marker>(c"clEnqueueMarkerWithWaitList")(queue, count, after, event);
    if let Some(&event) = unsafe { event.as_ref() } {
        // Its address must not come back as another event's.
        real::<extern "C" fn(Object) -> i32>(c"clRetainEvent")(event);
        FAILED.lock().unwrap().push(event.addr());
    }
    status
}
