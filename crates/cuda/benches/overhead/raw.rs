//! The peer: the same work in bare driver calls. What it allocates lives until the process ends.

use std::ptr;
use std::slice;

use crosskern_cuda::Image;
use cudarc::driver::result::stream::{self, StreamKind};
use cudarc::driver::result::{self, DriverError, device, graph, module};
use cudarc::driver::sys::{self, CUdeviceptr, CUfunction, CUgraphExec, CUstream};

use crate::{GROUPS, STEPS, WORKGROUP};

type Status<T = ()> = Result<T, DriverError>;

/// A stream in the device's primary context, which is current on this thread.
pub struct Raw(CUstream);

/// An array of `f32` on the device.
pub struct Array {
    address: CUdeviceptr,
    len: usize,
}

/// A loaded kernel of step.cu.
pub struct StepKernel(CUfunction);

/// A graph of [`STEPS`] steps.
pub struct Graph(CUgraphExec);

impl Raw {
    pub fn open(index: usize) -> Status<Self> {
        let device = device::get(index as i32)?;
        // SAFETY: the driver listed the device, and the context is never released.
        unsafe { result::ctx::set_current(result::primary_ctx::retain(device)?) }?;
        stream::create(StreamKind::NonBlocking).map(Self)
    }

    pub fn load(&self, image: &Image) -> Status<StepKernel> {
        // SAFETY: the image is a cubin, or PTX that ends in a NUL.
        unsafe {
            let module = module::load_data(image.code().as_ptr().cast())?;
            module::get_function(module, c"step".into()).map(StepKernel)
        }
    }

    pub fn array(&self, len: usize) -> Status<Array> {
        // SAFETY: any bits are an `f32`.
        let address = unsafe { result::malloc_sync(len * size_of::<f32>()) }?;
        Ok(Array { address, len })
    }

    pub fn pinned(&self, len: usize) -> Status<&'static mut [f32]> {
        // SAFETY: the memory is new, aligned to a page, cleared, and never freed.
        unsafe {
            let start = result::malloc_host(len * size_of::<f32>(), 0)?.cast::<f32>();
            start.write_bytes(0, len);
            Ok(slice::from_raw_parts_mut(start, len))
        }
    }

    pub fn sync(&self) -> Status {
        // SAFETY: the stream is alive.
        unsafe { stream::synchronize(self.0) }
    }

    pub fn write(&self, array: &Array, host: &[f32]) -> Status {
        assert_eq!(array.len, host.len());
        // SAFETY: the lengths agree, and the wait ends the use of `host`.
        unsafe { result::memcpy_htod_async(array.address, host, self.0) }?;
        self.sync()
    }

    pub fn read(&self, array: &Array, host: &mut [f32]) -> Status {
        assert_eq!(array.len, host.len());
        // SAFETY: the lengths agree, and the wait ends the use of `host`.
        unsafe { result::memcpy_dtoh_async(host, array.address, self.0) }?;
        self.sync()
    }

    /// Enqueues [`STEPS`] steps with `cuLaunchKernel`.
    pub fn launch(&self, step: &StepKernel, pair: &[Array; 2]) -> Status {
        let (grid, block) = ((GROUPS, 1, 1), (WORKGROUP, 1, 1));
        // SAFETY: these are the kernel's arguments, and they cover the grid.
        each_step(pair, |arguments| unsafe {
            result::launch_kernel(step.0, grid, block, 0, self.0, arguments)
        })
    }

    /// As [`launch`](Self::launch), for a kernel that waits for its predecessor by itself.
    pub fn launch_overlapping(&self, step: &StepKernel, pair: &[Array; 2]) -> Status {
        // SAFETY: all zeros are a valid attribute.
        let mut overlap: sys::CUlaunchAttribute = unsafe { std::mem::zeroed() };
        overlap.id =
            sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        overlap.value.programmaticStreamSerializationAllowed = 1;
        let config = sys::CUlaunchConfig {
            gridDimX: GROUPS,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: WORKGROUP,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: self.0,
            attrs: &mut overlap,
            numAttrs: 1,
        };
        // SAFETY: as in `launch`.
        each_step(pair, |arguments| unsafe {
            sys::cuLaunchKernelEx(&config, step.0, arguments.as_mut_ptr(), ptr::null_mut()).result()
        })
    }

    /// Captures what `enqueue` launches. Overlapping launches get programmatic edges.
    pub fn capture(&self, enqueue: impl FnOnce() -> Status) -> Status<Graph> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        let mut executable = ptr::null_mut();
        // SAFETY: the stream is alive, and each graph is made before it is used.
        unsafe {
            stream::begin_capture(self.0, mode)?;
            let template = enqueue().and(stream::end_capture(self.0))?;
            sys::cuGraphInstantiateWithFlags(&mut executable, template, 0).result()?;
            graph::upload(executable, self.0)?;
        }
        Ok(Graph(executable))
    }

    pub fn replay(&self, graph: &Graph) -> Status {
        // SAFETY: the graph's kernel and arrays are never freed.
        unsafe { graph::launch(graph.0, self.0) }
    }
}

/// Calls `launch` with each step's arguments. The first reads `pair[0]`, and the last writes it.
fn each_step(
    pair: &[Array; 2],
    mut launch: impl FnMut(&mut [*mut std::ffi::c_void]) -> Status,
) -> Status {
    assert!(pair.iter().all(|array| array.len >= crate::ELEMENTS));
    let mut arguments = [1, 0].map(|index| ptr::from_ref(&pair[index].address).cast_mut().cast());
    for _ in 0..STEPS {
        launch(&mut arguments)?;
        arguments.swap(0, 1);
    }
    Ok(())
}
