//! A workload and its operands in the terms of a C library, and above all of BLAS.

use crosskern_core::{DType, Element, Error, Executor, Result, c32, c64};
use crosskern_harness::{Operands, Operation, Workload};
use crosskern_ops::Array;

/// A routine with its sizes, in the library's integer type, and its dense row-major operands.
pub enum Routine<I, P> {
    /// `y = alpha * x + y`
    Axpy { n: I, x: P, y: P },
    /// `c = alpha * a * b + beta * c`, where `a` is `m` by `k` and `b` is `k` by `n`.
    Gemm { m: I, n: I, k: I, a: P, b: P, c: P },
}

/// A factor with the alignment of CUDA's `cuDoubleComplex` and OpenCL's `cl_double2`, which is more
/// than that of `c64`.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Aligned<T>(pub T);

/// A factor in the type `T`. That of a real workload is real.
pub fn factor<T: Element>(value: c64) -> T {
    match T::DTYPE {
        DType::C32 => bytemuck::cast(c32::new(value.re as f32, value.im as f32)),
        DType::C64 => bytemuck::cast(value),
        _ => T::from_f64(value.re),
    }
}

/// One call that a peer is asked to prepare.
pub struct Problem<'a> {
    pub device: &'a dyn Executor,
    peer: &'static str,
    pub workload: Workload,
    /// Keeps the buffers alive for as long as a call holds the problem.
    pub operands: Operands,
}

impl<'a> Problem<'a> {
    pub fn new(
        peer: &'static str,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Self {
        Self {
            device,
            peer,
            workload: workload.clone(),
            operands: operands.clone(),
        }
    }

    /// `alpha` and `beta`.
    pub fn factors<T: Element>(&self) -> [T; 2] {
        [self.operands.alpha, self.operands.beta].map(factor)
    }

    /// The routine, with each operand as `handle` gives it.
    pub fn routine<I: TryFrom<usize>, P>(
        &self,
        handle: impl Fn(&Array) -> Result<P>,
    ) -> Result<Routine<I, P>> {
        let size = |size: usize| {
            let fitting = I::try_from(size).ok().filter(|_| size > 0);
            fitting.ok_or_else(|| self.unsupported(&format!("a size of {size}")))
        };
        let Operands { inputs, output, .. } = &self.operands;
        if !inputs.iter().chain([output]).all(Array::is_contiguous) {
            return Err(self.unsupported("a strided or conjugated operand"));
        }
        match (self.workload.operation(), &inputs[..]) {
            (&Operation::Saxpy { n }, [x]) => Ok(Routine::Axpy {
                n: size(n)?,
                x: handle(x)?,
                y: handle(output)?,
            }),
            (&Operation::Matmul { m, n, k }, [a, b]) => Ok(Routine::Gemm {
                m: size(m)?,
                n: size(n)?,
                k: size(k)?,
                a: handle(a)?,
                b: handle(b)?,
                c: handle(output)?,
            }),
            _ => Err(self.unsupported("this operation")),
        }
    }

    /// The routine on addresses, for a backend whose handles are addresses.
    pub fn routine_on_pointers<I: TryFrom<usize>, T>(&self) -> Result<Routine<I, *mut T>> {
        self.routine(|array| Ok(self.address(array)? as *mut T))
    }

    /// The address of the first element, for a backend whose handles are addresses.
    pub fn address(&self, array: &Array) -> Result<usize> {
        Ok(self.native(array.buffer())? + array.layout().offset() * array.dtype().size())
    }

    /// The driver's handle of a buffer.
    pub fn native(&self, buffer: &crosskern_core::Buffer) -> Result<usize> {
        let handle = self.device.native_buffer(buffer);
        handle.ok_or_else(|| self.unsupported("a buffer without a native handle"))
    }

    /// The error that makes the row a skipped one.
    pub fn unsupported(&self, what: &str) -> Error {
        Error::Unsupported {
            device: self.device.info().id(),
            what: format!("{what} in {}", self.peer),
        }
    }

    /// Turns a library's status, where 0 is success, into a result.
    pub fn check(&self, status: i32) -> Result<()> {
        match status {
            0 => Ok(()),
            _ => Err(self.failed(format!("status {status}"))),
        }
    }

    /// The error of a call that the library has failed.
    pub fn failed(&self, message: String) -> Error {
        Error::Driver {
            device: self.device.info().to_string(),
            operation: self.peer,
            message,
        }
    }
}
