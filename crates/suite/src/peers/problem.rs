//! A workload and its operands in the terms of BLAS.

use crosskern_core::{DType, Error, Executor, Result};
use crosskern_harness::{Operands, Operation, Workload};
use crosskern_ops::Array;

/// A routine with its sizes, in the library's integer type, and its dense row-major operands.
pub enum Routine<I, P> {
    /// `y = alpha * x + y`
    Axpy { n: I, x: P, y: P },
    /// `c = alpha * a * b + beta * c`, where `a` is `m` by `k` and `b` is `k` by `n`.
    Gemm { m: I, n: I, k: I, a: P, b: P, c: P },
}

/// One call that a peer is asked to prepare.
pub struct Problem<'a> {
    pub device: &'a dyn Executor,
    peer: &'static str,
    workload: Workload,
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

    /// Hands the problem to the function for its element type.
    pub fn by_type<R>(
        self,
        single: impl FnOnce(Self) -> Result<R>,
        double: impl FnOnce(Self) -> Result<R>,
    ) -> Result<R> {
        match self.workload.dtype() {
            DType::F32 => single(self),
            DType::F64 => double(self),
            other => Err(self.unsupported(other.name())),
        }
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
        let mut arrays = inputs.iter().chain([output]);
        if !arrays.all(|array| array.layout().is_contiguous()) {
            return Err(self.unsupported("a strided operand"));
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
        self.routine(|array| {
            let base = self.native(array.buffer())? as *mut T;
            Ok(base.wrapping_add(array.layout().offset()))
        })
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
            _ => Err(Error::Driver {
                device: self.device.info().to_string(),
                operation: self.peer,
                message: format!("status {status}"),
            }),
        }
    }
}
