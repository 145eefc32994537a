//! cuBLAS on the CUDA backend's own context and stream.

use std::ffi::{c_int, c_void};
use std::ptr;

use crosskern_core::{Buffer, DType, Element, Executor, Precision, Result, c32, c64};
use crosskern_harness::{Call, Operands, Variant, Workload};

use super::library::{Library, Search};
use super::problem::{Aligned, Problem, Routine};
use super::{Interface, Known, Loaded};

pub(super) const PEER: Known = Known {
    variant: "peer:cublas",
    name: "cuBLAS",
    backend: "cuda",
    interface: Interface::Blas,
    load: |device| SEARCH.find(|library| adopt(library, device, false)),
};

/// cuBLAS's own emulation of `f64` on tensor cores for bytes, with its own guard of the accuracy.
pub(super) const EMULATED: Known = Known {
    variant: "peer:cublas-emulated",
    name: "cuBLAS emulating f64",
    backend: "cuda",
    interface: Interface::SplitDoubles,
    load: |device| SEARCH.find(|library| adopt(library, device, true)),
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
/// From cuBLAS 13.1 on. It is asked for wherever it is possible, since the plain routine is a peer as well.
const FIXED_POINT_MATH: c_int = 8;
const EAGER_EMULATION: c_int = 2;
const FIRST_WITH_EMULATION: c_int = 130_100;
/// The most that emulation uses. With less, it allocates in each call.
const EMULATION_BYTES: u64 = 8 << 30;
/// The parts of a split sum stay in `f32`, as ours do.
const NO_REDUCED_PRECISION_REDUCTION: c_int = 16;
const DEFAULT_ALGORITHM: c_int = -1;
/// Values of `cudaDataType_t`.
const REAL_F32: c_int = 0;
const REAL_F16: c_int = 2;
const REAL_BF16: c_int = 14;
/// Values of `cublasComputeType_t`.
const COMPUTE_F32: c_int = 68;
const COMPUTE_TF32: c_int = 77;
const NO_TRANSPOSE: c_int = 0;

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
type AxpyEx = unsafe extern "C" fn(
    handle: Handle,
    n: c_int,
    alpha: *const f32,
    alpha_type: c_int,
    x: *const c_void,
    x_type: c_int,
    x_stride: c_int,
    y: *mut c_void,
    y_type: c_int,
    y_stride: c_int,
    compute_type: c_int,
) -> Status;
type GemmEx = unsafe extern "C" fn(
    handle: Handle,
    transpose_a: c_int,
    transpose_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: *const f32,
    a: *const c_void,
    a_type: c_int,
    a_stride: c_int,
    b: *const c_void,
    b_type: c_int,
    b_stride: c_int,
    beta: *const f32,
    c: *mut c_void,
    c_type: c_int,
    c_stride: c_int,
    compute_type: c_int,
    algorithm: c_int,
) -> Status;

struct CuBlas {
    handle: Handle,
    destroy: unsafe extern "C" fn(Handle) -> Status,
    single: (Axpy<f32>, Gemm<f32>),
    double: (Axpy<f64>, Gemm<f64>),
    /// With four multiplications. The `gemm3m` routines lose accuracy in a small imaginary part.
    single_complex: (Axpy<c32>, Gemm<c32>),
    double_complex: (Axpy<c64>, Gemm<c64>),
    mixed: (AxpyEx, GemmEx),
    set_math: unsafe extern "C" fn(Handle, c_int) -> Status,
    workspace: Buffer,
    is_emulated: bool,
}

fn adopt(library: &Library, device: &dyn Executor, is_emulated: bool) -> Result<Loaded, String> {
    let workspace_bytes = match is_emulated {
        true => EMULATION_BYTES.min(device.memory().budget / 4),
        false => WORKSPACE_BYTES,
    };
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
            single_complex: (
                library.function("cublasCaxpy_v2")?,
                library.function("cublasCgemm_v2")?,
            ),
            double_complex: (
                library.function("cublasZaxpy_v2")?,
                library.function("cublasZgemm_v2")?,
            ),
            mixed: (
                library.function("cublasAxpyEx")?,
                library.function("cublasGemmEx")?,
            ),
            set_math,
            workspace: device.alloc(workspace_bytes).map_err(|e| e.to_string())?,
            is_emulated,
        };
        let natives = device.native_buffer(&peer.workspace);
        let natives = natives.zip(device.native_queue());
        let (workspace, queue) = natives.ok_or("the device has no native handles")?;

        let mut handle = ptr::null_mut();
        check("cublasCreate", create(&raw mut handle))?;
        peer.handle = handle;
        // Setting the stream resets the workspace, so it comes first.
        check("cublasSetStream", set_stream(handle, queue.queue as _))?;
        let status = set_workspace(handle, workspace as _, workspace_bytes as usize);
        check("cublasSetWorkspace", status)?;
        check("cublasSetMathMode", set_math(handle, DEFAULT_MATH))?;
        let mut number = 0;
        check("cublasGetVersion", get_version(handle, &raw mut number))?;
        let (major, minor, patch) = (number / 10_000, number / 100 % 100, number % 100);
        let mut configuration = "TF32 off except for tf32, 32 MiB of workspace".into();
        if is_emulated {
            if number < FIRST_WITH_EMULATION {
                return Err(format!(
                    "cuBLAS {major}.{minor} cannot emulate f64; install 13.1 or later"
                ));
            }
            let set_strategy: unsafe extern "C" fn(Handle, c_int) -> Status =
                library.function("cublasSetEmulationStrategy")?;
            check("cublasSetMathMode", set_math(handle, FIXED_POINT_MATH))?;
            check(
                "cublasSetEmulationStrategy",
                set_strategy(handle, EAGER_EMULATION),
            )?;
            configuration = peer.configuration();
        }
        Ok(Loaded {
            variant: Box::new(peer),
            version: Some(format!("{major}.{minor}.{patch}")),
            library: library.file_of("cublasSgemm_v2"),
            configuration,
        })
    }
}

impl CuBlas {
    fn configuration(&self) -> String {
        let math = if self.is_emulated {
            "eager fixed-point emulation"
        } else {
            "TF32 off"
        };
        format!("{math}, {} MiB of workspace", self.workspace.bytes() >> 20)
    }

    fn call<'a, T: Element>(
        &'a self,
        (axpy, gemm): (Axpy<T>, Gemm<T>),
        problem: Problem<'a>,
    ) -> Result<Call<'a>> {
        let routine = problem.routine_on_pointers::<c_int, T>()?;
        // This makes the context current.
        problem.device.native_queue();
        let mut call = Call::new(self.configuration(), move || {
            let [Aligned(alpha), Aligned(beta)] = &problem.factors::<T>().map(Aligned);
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
        call.workspace_bytes = Some(self.workspace.bytes());
        Ok(call)
    }

    /// A call with `f32` factors and sums, on elements of the type `data` and the size of `T`.
    fn mixed_call<'a, T: 'a>(
        &'a self,
        [data, compute]: [c_int; 2],
        problem: Problem<'a>,
    ) -> Result<Call<'a>> {
        let routine = problem.routine_on_pointers::<c_int, T>()?;
        let (handle, (axpy, gemm), plain) = (self.handle, self.mixed, NO_TRANSPOSE);
        let configuration = match compute {
            COMPUTE_TF32 => "GemmEx, TF32 on, 32 MiB of workspace",
            _ => "sums and reductions in f32, 32 MiB of workspace",
        };
        let math = match data {
            REAL_F32 => DEFAULT_MATH,
            _ => NO_REDUCED_PRECISION_REDUCTION,
        };
        // This makes the context current.
        problem.device.native_queue();
        let mut call = Call::new(configuration, move || {
            let [alpha, beta] = &problem.factors::<f32>();
            // SAFETY: as in `call`; the elements have the type that `data` names.
            unsafe {
                problem.check((self.set_math)(handle, math))?;
                let status = match routine {
                    Routine::Axpy { n, x, y } => axpy(
                        handle,
                        n,
                        alpha,
                        REAL_F32,
                        x.cast(),
                        data,
                        1,
                        y.cast(),
                        data,
                        1,
                        REAL_F32,
                    ),
                    Routine::Gemm { m, n, k, a, b, c } => {
                        let [a, b, c] = [a, b, c].map(<*mut T>::cast::<c_void>);
                        gemm(
                            handle,
                            plain,
                            plain,
                            n,
                            m,
                            k,
                            alpha,
                            b,
                            data,
                            n,
                            a,
                            data,
                            k,
                            beta,
                            c,
                            data,
                            n,
                            compute,
                            DEFAULT_ALGORITHM,
                        )
                    }
                };
                problem.check((self.set_math)(handle, DEFAULT_MATH))?;
                problem.check(status)
            }
        });
        call.workspace_bytes = Some(self.workspace.bytes());
        Ok(call)
    }
}

impl Variant for CuBlas {
    fn name(&self) -> String {
        if self.is_emulated { EMULATED } else { PEER }
            .variant
            .into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let problem = Problem::new(PEER.name, device, workload, operands);
        match (workload.dtype(), workload.mode().precision()) {
            (DType::F16, _) => self.mixed_call::<u16>([REAL_F16, COMPUTE_F32], problem),
            (DType::BF16, _) => self.mixed_call::<u16>([REAL_BF16, COMPUTE_F32], problem),
            (_, Precision::Tf32) => self.mixed_call::<f32>([REAL_F32, COMPUTE_TF32], problem),
            // The plain routines are the peers of the split modes too, which promise their accuracy.
            (DType::F32, _) => self.call(self.single, problem),
            (DType::C32, _) => self.call(self.single_complex, problem),
            (DType::F64, _) => self.call(self.double, problem),
            (DType::C64, _) => self.call(self.double_complex, problem),
            (other, _) => Err(problem.unsupported(other.name())),
        }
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
