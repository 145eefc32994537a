//! CLBlast on the OpenCL backend's own queue, with the tuning that it ships.
//!
//! CLBlast leaves its fast paths when an operand starts at an offset, so it gets sub-buffers that
//! start at the first element.

use std::ffi::{c_int, c_void};
use std::ptr;

use cl3::memory::{CL_BUFFER_CREATE_TYPE_REGION, create_sub_buffer, release_mem_object};
use cl3::types::cl_buffer_region;
use crosskern_core::{DType, Error, Executor, Result, c32, c64};
use crosskern_harness::{Call, Operands, Variant, Workload};
use crosskern_ops::Array;

use super::library::{Library, Search};
use super::problem::{Aligned, Problem, Routine, factor};
use super::{Interface, Known, Loaded};

pub(super) const PEER: Known = Known {
    variant: "peer:clblast",
    name: "CLBlast",
    backend: "opencl",
    interface: Interface::Blas,
    load: |_| SEARCH.find(adopt),
};

const SEARCH: Search = Search {
    variable: "CROSSKERN_CLBLAST",
    names: &[
        "libclblast.so.1",
        "libclblast.so",
        "libclblast.dylib",
        "clblast.dll",
    ],
    folders: &[],
    cure: "install it (on Debian and Ubuntu, libclblast1)",
};

const ROW_MAJOR: c_int = 101;
const COLUMN_MAJOR: c_int = 102;
const NO_TRANSPOSE: c_int = 111;
const CONFIGURATION: &str = "default tuning";

/// A `cl_mem`, `cl_command_queue` or `cl_event`.
type Handle = *mut c_void;
type Axpy<T> = unsafe extern "C" fn(
    n: usize,
    alpha: T,
    x: Handle,
    x_offset: usize,
    x_step: usize,
    y: Handle,
    y_offset: usize,
    y_step: usize,
    queue: *mut Handle,
    event: *mut Handle,
) -> c_int;
type Gemm<T> = unsafe extern "C" fn(
    layout: c_int,
    transpose_a: c_int,
    transpose_b: c_int,
    m: usize,
    n: usize,
    k: usize,
    alpha: T,
    a: Handle,
    a_offset: usize,
    a_stride: usize,
    b: Handle,
    b_offset: usize,
    b_stride: usize,
    beta: T,
    c: Handle,
    c_offset: usize,
    c_stride: usize,
    queue: *mut Handle,
    event: *mut Handle,
    temporary: Handle,
) -> c_int;
type TemporarySize = unsafe extern "C" fn(
    layout: c_int,
    transpose_a: c_int,
    transpose_b: c_int,
    m: usize,
    n: usize,
    k: usize,
    a_offset: usize,
    a_stride: usize,
    b_offset: usize,
    b_stride: usize,
    c_offset: usize,
    c_stride: usize,
    queue: *mut Handle,
    bytes: *mut usize,
) -> c_int;

/// Those that take their factors as `T`.
struct Routines<T> {
    factor: fn(c64) -> T,
    axpy: Axpy<T>,
    gemm: Gemm<T>,
    temporary_size: TemporarySize,
}

struct ClBlast {
    single: Routines<f32>,
    double: Routines<f64>,
    single_complex: Routines<c32>,
    double_complex: Routines<Aligned<c64>>,
}

fn adopt(library: &Library) -> Result<Loaded, String> {
    // SAFETY: each letter is that of its field's type. `cl_float2` and `cl_double2` are passed as
    // structs of two numbers are.
    let peer = unsafe {
        ClBlast {
            single: Routines::new(library, 'S', factor)?,
            double: Routines::new(library, 'D', factor)?,
            single_complex: Routines::new(library, 'C', factor)?,
            double_complex: Routines::new(library, 'Z', Aligned)?,
        }
    };
    let file = library.file_of("CLBlastSaxpy");
    // The library has no call for its version, but its file is named after it.
    let version = file.as_ref().and_then(|file| file.rsplit_once(".so."));
    Ok(Loaded {
        variant: Box::new(peer),
        version: version.map(|(_, version)| version.into()),
        library: file,
        configuration: CONFIGURATION.into(),
    })
}

struct SubBuffer<'a>(Handle, &'a dyn Executor);

impl<'a> SubBuffer<'a> {
    fn new(problem: &Problem<'a>, array: &Array) -> Result<Self> {
        let (parent, window) = (problem.native(array.buffer())? as Handle, array.window());
        let region = cl_buffer_region {
            origin: window.offset as usize,
            size: window.bytes as usize,
        };
        let region = (&raw const region).cast();
        // SAFETY: the parent is a live buffer, and the driver checks the region.
        let made = unsafe { create_sub_buffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, region) };
        let made = made.map(|memory| Self(memory, problem.device));
        made.map_err(|code| Error::Driver {
            device: problem.device.info().to_string(),
            operation: "making a sub-buffer for CLBlast",
            message: format!("error {code} at offset {}", window.offset),
        })
    }
}

impl Drop for SubBuffer<'_> {
    fn drop(&mut self) {
        // Some drivers free an object that queued kernels still use.
        self.1.sync().ok();
        // SAFETY: this is the only reference, and the queue is empty.
        unsafe { release_mem_object(self.0) }.ok();
    }
}

impl<T> Routines<T> {
    /// # Safety
    ///
    /// `letter` must be the one that BLAS has for `T`.
    unsafe fn new(library: &Library, letter: char, factor: fn(c64) -> T) -> Result<Self, String> {
        // SAFETY: the types are those of clblast_c.h.
        unsafe {
            Ok(Self {
                factor,
                axpy: library.function(&format!("CLBlast{letter}axpy"))?,
                gemm: library.function(&format!("CLBlast{letter}gemmWithTempBuffer"))?,
                temporary_size: library.function(&format!("CLBlast{letter}GemmTempBufferSize"))?,
            })
        }
    }

    /// The layout in which to pose a product, and the temporary bytes that it then needs.
    ///
    /// Read by columns, a row-major matrix is its transpose, and c' = b' * a'. Which of the two
    /// forms CLBlast can compute with fewer transposed copies depends on its kernel for the device.
    fn cheaper_layout(
        &self,
        problem: &Problem<'_>,
        mut queue: Handle,
        [m, n, k]: [usize; 3],
    ) -> Result<(c_int, usize)> {
        let mut bytes_for = |layout, [rows, columns]: [usize; 2], [first, second]: [usize; 2]| {
            let (size, plain, mut bytes) = (self.temporary_size, NO_TRANSPOSE, 0);
            let (queue, out) = (&raw mut queue, &raw mut bytes);
            // SAFETY: the queue is live, and the call only computes a size.
            problem.check(unsafe {
                size(
                    layout, plain, plain, rows, columns, k, 0, first, 0, second, 0, n, queue, out,
                )
            })?;
            Ok((layout, bytes))
        };
        let by_rows: Result<_> = bytes_for(ROW_MAJOR, [m, n], [k, n]);
        let by_columns = bytes_for(COLUMN_MAJOR, [n, m], [n, k])?;
        Ok(std::cmp::min_by_key(by_rows?, by_columns, |form| form.1))
    }

    fn call<'a>(&'a self, problem: Problem<'a>) -> Result<Call<'a>> {
        let queue = problem.device.native_queue();
        let queue = queue.ok_or_else(|| problem.unsupported("a queue without a native handle"))?;
        let mut queue = queue.queue as Handle;
        let routine = problem.routine(|array| SubBuffer::new(&problem, array))?;
        let (layout, bytes) = match routine {
            Routine::Gemm { m, n, k, .. } => self.cheaper_layout(&problem, queue, [m, n, k])?,
            Routine::Axpy { .. } => (ROW_MAJOR, 0),
        };
        // SAFETY: only CLBlast touches it, and writes before it reads.
        let temporary = (bytes > 0).then(|| unsafe { problem.device.alloc(bytes as u64) });
        let temporary = temporary.transpose()?;
        let configuration = match layout {
            ROW_MAJOR => CONFIGURATION.into(),
            _ => format!("{CONFIGURATION}, by columns"),
        };
        let mut call = Call::new(configuration, move || {
            let operands = &problem.operands;
            let [alpha, beta] = [operands.alpha, operands.beta].map(self.factor);
            let temporary = temporary.as_ref().map_or(Ok(0), |t| problem.native(t))? as Handle;
            let (queue, event, plain) = (&raw mut queue, ptr::null_mut(), NO_TRANSPOSE);
            // SAFETY: the buffers are live and hold these sizes, and the work goes onto the device's
            // one queue.
            problem.check(unsafe {
                match &routine {
                    Routine::Axpy { n, x, y } => {
                        (self.axpy)(*n, alpha, x.0, 0, 1, y.0, 0, 1, queue, event)
                    }
                    Routine::Gemm { m, n, k, a, b, c } => {
                        let (of_a, of_b) = ((*m, a.0, *k), (*n, b.0, *n));
                        let ((rows, a, a_stride), (columns, b, b_stride)) = match layout {
                            ROW_MAJOR => (of_a, of_b),
                            _ => (of_b, of_a),
                        };
                        (self.gemm)(
                            layout, plain, plain, rows, columns, *k, alpha, a, 0, a_stride, b, 0,
                            b_stride, beta, c.0, 0, *n, queue, event, temporary,
                        )
                    }
                }
            })
        });
        call.workspace_bytes = Some(bytes as u64);
        Ok(call)
    }
}

impl Variant for ClBlast {
    fn name(&self) -> String {
        PEER.variant.into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let problem = Problem::new(PEER.name, device, workload, operands);
        match workload.dtype() {
            DType::F32 => self.single.call(problem),
            DType::F64 => self.double.call(problem),
            DType::C32 => self.single_complex.call(problem),
            DType::C64 => self.double_complex.call(problem),
            other => Err(problem.unsupported(other.name())),
        }
    }
}
