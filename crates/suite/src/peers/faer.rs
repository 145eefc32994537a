//! faer's matrix product on the CPU.

use crosskern_core::{DType, Element, Executor, Result, c32, c64};
use crosskern_harness::{Call, Operands, Variant, Workload};
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};

use super::problem::{Problem, Routine};
use super::{Interface, Known, Loaded};

pub(super) const PEER: Known = Known {
    variant: "peer:faer",
    name: "faer",
    backend: "cpu",
    interface: Interface::Blas,
    load: |device| {
        let peer = Faer(super::threads(device));
        Ok(Loaded {
            version: Some(VERSION.into()),
            library: None,
            configuration: peer.configuration(),
            variant: Box::new(peer),
        })
    },
};

/// The series that Cargo.toml asks for; the crate does not tell its own version.
const VERSION: &str = "0.24";

/// The number of threads.
struct Faer(usize);

impl Faer {
    fn configuration(&self) -> String {
        format!("{} threads", self.0)
    }

    fn call<'a, T: Element + ComplexField>(&self, problem: Problem<'a>) -> Result<Call<'a>> {
        let Routine::Gemm { m, n, k, a, b, c } = problem.routine_on_pointers::<usize, T>()? else {
            return Err(problem.unsupported("saxpy"));
        };
        let accumulate = match problem.operands.beta {
            c64::ZERO => Accum::Replace,
            c64::ONE => Accum::Add,
            _ => return Err(problem.unsupported("a beta other than 0 and 1")),
        };
        let threads = match self.0 {
            1 => Par::Seq,
            threads => Par::rayon(threads),
        };
        Ok(Call::new(self.configuration(), move || {
            // SAFETY: the operands are live, written, disjoint host arrays of these sizes, and the
            // CPU's queue is empty between calls.
            let (a, b, c) = unsafe {
                (
                    MatRef::from_raw_parts(a, k, m, 1, k as isize),
                    MatRef::from_raw_parts(b, n, k, 1, n as isize),
                    MatMut::from_raw_parts_mut(c, n, m, 1, n as isize),
                )
            };
            // faer's own layout is by columns, where these are the transposes and c' = b' * a'.
            let [alpha, _] = problem.factors::<T>();
            matmul(c, accumulate, b, a, alpha, threads);
            Ok(())
        }))
    }
}

impl Variant for Faer {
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
            DType::F32 => self.call::<f32>(problem),
            DType::F64 => self.call::<f64>(problem),
            DType::C32 => self.call::<c32>(problem),
            DType::C64 => self.call::<c64>(problem),
            other => Err(problem.unsupported(other.name())),
        }
    }
}
