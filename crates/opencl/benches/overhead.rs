//! What the backend adds to the OpenCL driver: replay against raw loops, and pinned copies.

#[path = "../../core/benches/loops/mod.rs"]
mod loops;

use std::cell::RefCell;
use std::ptr;
use std::rc::Rc;
use std::slice;
use std::time::Instant;

use crosskern_core::{Backend, DeviceInfo, Direction, PinnedCopy, Window};
use crosskern_opencl::OpenCl;
use loops::{Entrant, STEPS, WIDTH};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::kernel::Kernel;
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

const CODE: &str = "__kernel void advance(__global uint *y, __global const uint *x) {
    y[get_global_id(0)] = x[get_global_id(0)] + 1;
}";
const COPY_WORDS: usize = 32 << 20;

fn main() {
    let Some(info) = loops::best_device::<OpenCl>() else {
        return;
    };
    let backend = OpenCl::open(&info).unwrap();
    let queue = backend.native_queue().unwrap().queue as *mut _;
    let id = cl3::command_queue::get_command_queue_info(queue, cl3::command_queue::CL_QUEUE_DEVICE);
    let device = Device::new(isize::from(id.unwrap()) as *mut _);
    let context = Context::from_device(&device).unwrap();
    launches(&info, &context);
    copies(&backend, &context);
}

fn allocate(context: &Context, flags: u64, words: usize) -> Buffer<u32> {
    // SAFETY: no memory of the caller's is involved.
    unsafe { Buffer::create(context, CL_MEM_READ_WRITE | flags, words, ptr::null_mut()) }.unwrap()
}

/// Two pre-bound kernels with no events, which are flushed after each `batch` of steps.
fn raw_loop(context: &Context, name: &str, properties: u64, batch: u32) -> Entrant<'static> {
    let queue = Rc::new(CommandQueue::create_default(context, properties).unwrap());
    let program = Program::create_and_build_from_source(context, CODE, "").unwrap();
    let mut buffers = [(); 2].map(|()| allocate(context, 0, WIDTH));
    // SAFETY: the write blocks, and the kernel takes two buffers.
    let kernels = unsafe {
        queue
            .enqueue_write_buffer(&mut buffers[0], CL_BLOCKING, 0, &[0; WIDTH], &[])
            .unwrap();
        [0, 1].map(|from| {
            let kernel = Kernel::create(&program, "advance").unwrap();
            kernel.set_arg(0, &buffers[1 - from].get()).unwrap();
            kernel.set_arg(1, &buffers[from].get()).unwrap();
            kernel
        })
    };
    let (driver, reader) = (cl3::load_library().as_ref().unwrap(), queue.clone());
    let run = move || {
        for step in 0..STEPS {
            let (kernel, size) = (kernels[step as usize % 2].get(), &WIDTH);
            let status = driver.clEnqueueNDRangeKernel(
                queue.get(),
                kernel,
                1,
                ptr::null(),
                size,
                size,
                0,
                ptr::null(),
                ptr::null_mut(),
            );
            assert_eq!(status, Some(0));
            if (step + 1).is_multiple_of(batch) {
                queue.flush().unwrap();
            }
        }
        queue.finish().unwrap();
    };
    let read = move || {
        // Borrowing both keeps both alive for the kernels.
        let (mut counts, [first, _]) = ([0; WIDTH], buffers.each_ref());
        // SAFETY: the read blocks, and has the buffer's size.
        unsafe { reader.enqueue_read_buffer(first, CL_BLOCKING, 0, &mut counts, &[]) }.unwrap();
        counts
    };
    loops::stepper(name, run, read)
}

fn launches(info: &DeviceInfo, context: &Context) {
    let raw = vec![
        raw_loop(context, "raw, pre-bound", 0, STEPS),
        raw_loop(context, "raw, pre-bound, flush every 50", 0, 50),
        raw_loop(
            context,
            "raw, pre-bound, profiling queue",
            CL_QUEUE_PROFILING_ENABLE,
            STEPS,
        ),
    ];
    loops::compare::<OpenCl>(info, CODE, raw);
}

/// An upload and a download of `host` through `copy`, which waits. Each is checked by the other.
///
/// # Safety
///
/// `host` must hold `COPY_WORDS`, and nothing else may use it while the entrants live.
unsafe fn both_ways<'a>(
    name: &str,
    host: *mut u32,
    copy: &'a dyn Fn(Direction),
) -> [Entrant<'a>; 2] {
    [Direction::Upload, Direction::Download].map(|timed| {
        let run = move || {
            // SAFETY: as the caller promises, and no borrow lasts across a copy.
            let words = || unsafe { slice::from_raw_parts_mut(host, COPY_WORDS) };
            let time = |direction| {
                let started = Instant::now();
                copy(direction);
                started.elapsed()
            };
            // The pattern differs each time, so what an earlier round left on the device is wrong.
            let first = words()[0].wrapping_add(1);
            let pattern = |index: usize| first.wrapping_add(index as u32);
            words()
                .iter_mut()
                .enumerate()
                .for_each(|(index, word)| *word = pattern(index));
            let upload = time(Direction::Upload);
            words().fill(0);
            let download = time(Direction::Download);
            let faults = words()
                .iter()
                .enumerate()
                .filter(|&(index, &word)| word != pattern(index));
            assert_eq!(faults.count(), 0);
            if timed == Direction::Upload {
                upload
            } else {
                download
            }
        };
        (format!("{timed:?}, {name}"), Box::new(run) as Box<_>)
    })
}

fn copies(backend: &OpenCl, context: &Context) {
    let bytes = COPY_WORDS * size_of::<u32>();
    let buffer = backend.alloc(bytes as u64).unwrap();
    let pinned = backend.alloc_pinned(bytes as u64).unwrap().unwrap();
    let ours = |direction| {
        let copy = PinnedCopy::new(direction, &buffer, Window::first(bytes as u64), &*pinned);
        // SAFETY: both sides have that size, and the copy ends before anything else touches them.
        unsafe { backend.start_copy(&copy) }
            .unwrap()
            .wait()
            .unwrap();
    };

    let queue = CommandQueue::create_default(context, 0).unwrap();
    let [target, staging] =
        [0, CL_MEM_ALLOC_HOST_PTR].map(|flags| allocate(context, flags, COPY_WORDS));
    let (access, mut mapped) = (CL_MAP_READ | CL_MAP_WRITE, ptr::null_mut());
    // SAFETY: the mapping covers the buffer exactly.
    unsafe { queue.enqueue_map_buffer(&staging, CL_BLOCKING, access, 0, bytes, &mut mapped, &[]) }
        .unwrap();
    let target = RefCell::new(target);
    let raw = |direction| {
        let target = &mut *target.borrow_mut();
        // SAFETY: the mapping has that size, and the copy blocks.
        let copied = unsafe {
            let host = slice::from_raw_parts_mut(mapped.cast::<u32>(), COPY_WORDS);
            match direction {
                Direction::Upload => queue.enqueue_write_buffer(target, CL_BLOCKING, 0, host, &[]),
                Direction::Download => queue.enqueue_read_buffer(target, CL_BLOCKING, 0, host, &[]),
            }
        };
        // A blocking write may return as soon as the host's memory is free again.
        copied.unwrap().wait().unwrap();
    };

    let hosts = [pinned.start().as_ptr().cast::<u32>(), mapped.cast()];
    // SAFETY: each memory has that size, is written first, and only its entrants use it.
    let entrants = unsafe {
        hosts
            .iter()
            .for_each(|host| host.write_bytes(0, COPY_WORDS));
        [
            both_ways("backend", hosts[0], &ours),
            both_ways("raw", hosts[1], &raw),
        ]
    };
    let medians = loops::race(entrants.as_flattened());
    println!(
        "{:<40}{:>10}{:>16}",
        format!("pinned copy of {} MiB", bytes >> 20),
        "GB/s",
        "of raw speed"
    );
    for (index, ((name, _), time)) in entrants.as_flattened().iter().zip(&medians).enumerate() {
        let (rate, share) = (bytes as f64 / time / 1e9, medians[2 + index % 2] / time);
        println!("{name:<40}{rate:>10.2}{share:>16.3}");
    }
    // SAFETY: this is the buffer's one mapping, and it is not used again.
    unsafe { queue.enqueue_unmap_mem_object(staging.get(), mapped, &[]) }.unwrap();
    queue.finish().unwrap();
}
