//! A stand-in for the Vulkan loader, in front of the real one that `REAL_LOADER` names.
//!
//! `STAND_IN` lists what it does:
//! - `apple`: the device is an integrated GPU of Apple's;
//! - `apu`: it is one of AMD's under Windows, with 16 MiB of its own and 1 GiB of the host's;
//! - `slow-clock`: it overstates the period of its timestamps 83-fold.
//!
//! While it runs, the test sets two more variables. `KILL=N` drops the N-th command buffer from now,
//! and reports it as finished, as wgpu does on Metal. With `FULL`, no memory can be allocated.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Mutex;

type Object = *mut c_void;
type Lookup = extern "C" fn(Object, *const c_char) -> Object;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Object;
    fn dlsym(library: Object, name: *const c_char) -> Object;
}

/// The real function behind each name that has been replaced.
static REAL: Mutex<Vec<(CString, usize)>> = Mutex::new(Vec::new());

fn does(what: &str) -> bool {
    std::env::var("STAND_IN").is_ok_and(|list| list.split(',').any(|it| it == what))
}

fn real<F: Copy>(name: &CStr) -> F {
    let all = REAL.lock().unwrap();
    unsafe { std::mem::transmute_copy(&all.iter().rfind(|it| *it.0 == *name).unwrap().1) }
}

/// The field at `offset` of a structure.
fn field<'a, T>(of: *const u8, offset: usize) -> &'a mut T {
    unsafe { &mut *of.add(offset).cast_mut().cast() }
}

fn replaced(name: *const c_char, found: Object) -> Object {
    let name = unsafe { CStr::from_ptr(name) };
    let own = match name.to_bytes() {
        _ if found.is_null() => return found,
        b"vkGetDeviceProcAddr" => device_function as Object,
        b"vkGetPhysicalDeviceProperties" => properties as Object,
        b"vkGetPhysicalDeviceMemoryProperties" if does("apu") => memory as Object,
        b"vkGetBufferMemoryRequirements" if does("apu") => requirements as Object,
        b"vkAllocateMemory" => allocate as Object,
        b"vkQueueSubmit" => submit as Object,
        _ => return found,
    };
    REAL.lock().unwrap().push((name.into(), found.addr()));
    own
}

#[unsafe(no_mangle)]
extern "C" fn vkGetInstanceProcAddr(instance: Object, name: *const c_char) -> Object {
    let path = CString::new(std::env::var("REAL_LOADER").unwrap()).unwrap();
    let symbol = c"vkGetInstanceProcAddr".as_ptr();
    let lookup: Lookup = unsafe { std::mem::transmute(dlsym(dlopen(path.as_ptr(), 2), symbol)) };
    replaced(name, lookup(instance, name))
}

extern "C" fn device_function(device: Object, name: *const c_char) -> Object {
    replaced(name, real::<Lookup>(c"vkGetDeviceProcAddr")(device, name))
}

extern "C" fn properties(device: Object, to: *mut u8) {
    const INTEGRATED: u32 = 1;
    real::<extern "C" fn(Object, *mut u8)>(c"vkGetPhysicalDeviceProperties")(device, to);
    for (maker, id) in [("apple", 0x106b), ("apu", 0x1002)] {
        if does(maker) {
            (*field::<u32>(to, 8), *field(to, 16)) = (id, INTEGRATED);
        }
    }
    if does("slow-clock") {
        *field::<f32>(to, 720) *= 83.333;
    }
}

extern "C" fn memory(_: Object, to: *mut u8) {
    const LOCAL: u32 = 1;
    const HOST: u32 = 2 | 4 | 8;
    *field(to, 0) = [2, LOCAL, 0, HOST, 1];
    *field(to, 260) = 2_u32;
    *field(to, 264) = [16_u64 << 20, 1, 1 << 30, 0];
}

extern "C" fn requirements(device: Object, buffer: u64, to: *mut u8) {
    real::<extern "C" fn(Object, u64, *mut u8)>(c"vkGetBufferMemoryRequirements")(
        device, buffer, to,
    );
    *field(to, 16) = 0b11_u32;
}

extern "C" fn allocate(device: Object, request: *const u8, callbacks: Object, to: Object) -> i32 {
    const OUT_OF_DEVICE_MEMORY: i32 = -2;
    if std::env::var_os("FULL").is_some() {
        return OUT_OF_DEVICE_MEMORY;
    }
    // The real device has one type of memory.
    let mut request: [u64; 4] = *field(request, 0);
    request[3] = 0;
    let allocate =
        real::<extern "C" fn(Object, &[u64; 4], Object, Object) -> i32>(c"vkAllocateMemory");
    allocate(device, &request, callbacks, to)
}

extern "C" fn submit(queue: Object, count: u32, batch: *const u8, fence: u64) -> i32 {
    assert_eq!(count, 1);
    let mut batch: [usize; 9] = *field(batch, 0);
    let buffers =
        unsafe { std::slice::from_raw_parts(batch[6] as *const usize, batch[5] as u32 as usize) };
    let mut kept = buffers.to_vec();
    if let Ok(Ok(nth)) = std::env::var("KILL").map(|it| it.parse::<usize>()) {
        let left = match nth.checked_sub(kept.len()) {
            Some(left) => left.to_string(),
            None => (kept.remove(nth), "done".into()).1,
        };
        unsafe { std::env::set_var("KILL", left) };
    }
    (batch[5], batch[6]) = (kept.len(), kept.as_ptr().addr());
    real::<extern "C" fn(Object, u32, &[usize; 9], u64) -> i32>(c"vkQueueSubmit")(
        queue, 1, &batch, fence,
    )
}
