//! cuBLAS on the CUDA backend's own context and stream.

use std::ffi::{c_int, c_void};
use std::ptr;

use crosskern_core::{Buffer, Element, Executor, Result};
use crosskern_harness::{Call, Operands, Variant, Workload};

use super::library::{Library, Search};
use super::problem::{Problem, Routine};
use super::{Known, Loaded};

pub(super) const PEER: Known = Known {
    variant: "peer:cublas",
    name: "cuBLAS",
    backend: "cuda",
    load: |device| SEARCH.find(|library| adopt(library, device)),
};

const SEARCH: Search = Search {
    variable: "CROSSKERN_CUBLAS",
    names: &[
        "libcublas.so.13",
        "libcublas.so.12",
        "libcublas.so.11",
        "libcublas.so",
        "cublas64_13.dll",
        "cublas64_12.dll",
        "cublas64_11.dll",
    ],
    folders: &["/usr/local/cuda/lib64", "/opt/cuda/lib64"],
    cure: "install the CUDA toolkit or PyPI's nvidia-cublas",
};

/// What NVIDIA recommends for Hopper and later, and more than earlier cards need.
const WORKSPACE_BYTES: u64 = 32 << 20;
/// Full precision: no TF32 for `f32`, while `f64` may use its lossless tensor cores.
const DEFAULT_MATH: c_int = 0;
const NO_TRANSPOSE: c_int = 0;
const CONFIGURATION: &str = "TF32 off, 32 MiB of workspace";

type Handle = *mut c_void;
type Status = c_int;
type Axpy<T> =
    unsafe extern "C" fn(Handle, c_int, *const T, *const T, c_int, *mut T, c_int) -> Status;
type Gemm<T> = unsafe extern "C" fn(
    handle: Handle,
    transpose_a: c_int,
    transpose_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: *const T,
    a: *const T,
    a_stride: c_int,
    b: *const T,
    b_stride: c_int,
    beta: *const T,
    c: *mut T,
    c_stride: c_int,
) -> Status;

struct CuBlas {
    handle: Handle,
    destroy: unsafe extern "C" fn(Handle) -> Status,
    single: (Axpy<f32>, Gemm<f32>),
    double: (Axpy<f64>, Gemm<f64>),
    workspace: Buffer,
}

fn adopt(library: &Library, device: &dyn Executor) -> Result<Loaded, String> {
    let check = |call: &str, status: Status| match status {
        0 => Ok(()),
        _ => Err(format!("{call} failed with status {status}")),
    };
    // SAFETY: the types are those of cublas_api.h. Only cuBLAS touches the workspace, which lives as
    // long as the handle, and `native_queue` makes the stream's context current on this thread.
    unsafe {
        let create: unsafe extern "C" fn(*mut Handle) -> Status =
            library.function("cublasCreate_v2")?;
        let get_version: unsafe extern "C" fn(Handle, *mut c_int) -> Status =
            library.function("cublasGetVersion_v2")?;
        let set_stream: unsafe extern "C" fn(Handle, *mut c_void) -> Status =
            library.function("cublasSetStream_v2")?;
        let set_workspace: unsafe extern "C" fn(Handle, *mut c_void, usize) -> Status =
            library.function("cublasSetWorkspace_v2")?;
        let set_math: unsafe extern "C" fn(Handle, c_int) -> Status =
            library.function("cublasSetMathMode")?;
        let mut peer = CuBlas {
            handle: ptr::null_mut(),
            destroy: library.function("cublasDestroy_v2")?,
            single: (
                library.function("cublasSaxpy_v2")?,
                library.function("cublasSgemm_v2")?,
            ),
            double: (
                library.function("cublasDaxpy_v2")?,
                library.function("cublasDgemm_v2")?,
            ),
            workspace: device.alloc(WORKSPACE_BYTES).map_err(|e| e.to_string())?,
        };
        let natives = device.native_buffer(&peer.workspace);
        let natives = natives.zip(device.native_queue());
        let (workspace, queue) = natives.ok_or("the device has no native handles")?;

        let mut handle = ptr::null_mut();
        check("cublasCreate", create(&raw mut handle))?;
        peer.handle = handle;
        // Setting the stream resets the workspace, so it comes first.
        check("cublasSetStream", set_stream(handle, queue.queue as _))?;
        let status = set_workspace(handle, workspace as _, WORKSPACE_BYTES as usize);
        check("cublasSetWorkspace", status)?;
        check("cublasSetMathMode", set_math(handle, DEFAULT_MATH))?;
        let mut number = 0;
        check("cublasGetVersion", get_version(handle, &raw mut number))?;
        let (major, minor, patch) = (number / 10_000, number / 100 % 100, number % 100);
        Ok(Loaded {
            variant: Box::new(peer),
            version: Some(format!("{major}.{minor}.{patch}")),
            library: library.file_of("cublasSgemm_v2"),
            configuration: CONFIGURATION.into(),
        })
    }
}

impl CuBlas {
    fn call<'a, T: Element>(
        &'a self,
        (axpy, gemm): (Axpy<T>, Gemm<T>),
        problem: Problem<'a>,
    ) -> Result<Call<'a>> {
        let routine = problem.routine_on_pointers::<c_int, T>()?;
        // This makes the context current.
        problem.device.native_queue();
        let mut call = Call::new(CONFIGURATION, move || {
            let operands = &problem.operands;
            let (alpha, beta) = (&T::from_f64(operands.alpha), &T::from_f64(operands.beta));
            // SAFETY: the operands are live device arrays of these sizes, the factors are read from
            // the host before the call returns, and the work goes onto the device's one stream.
            problem.check(unsafe {
                match routine {
                    Routine::Axpy { n, x, y } => axpy(self.handle, n, alpha, x, 1, y, 1),
                    // Read by columns, a row-major matrix is its transpose, and c' = b' * a'.
                    Routine::Gemm { m, n, k, a, b, c } => {
                        let (handle, plain) = (self.handle, NO_TRANSPOSE);
                        gemm(handle, plain, plain, n, m, k, alpha, b, n, a, k, beta, c, n)
                    }
                }
            })
        });
        call.workspace_bytes = Some(WORKSPACE_BYTES);
        Ok(call)
    }
}

impl Variant for CuBlas {
    fn name(&self) -> String {
        PEER.variant.into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        Problem::new(PEER.name, device, workload, operands)
            .by_type(|p| self.call(self.single, p), |p| self.call(self.double, p))
    }
}

impl Drop for CuBlas {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is live, and this waits for its work before the workspace goes.
            unsafe { (self.destroy)(self.handle) };
        }
    }
}
