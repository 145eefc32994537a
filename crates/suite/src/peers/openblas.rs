//! OpenBLAS on the CPU, through its C interface with 32-bit sizes.

use std::ffi::{c_char, c_int};

use crosskern_core::{Element, Executor, Result};
use crosskern_harness::{Call, Operands, Variant, Workload};

use super::library::{Library, Search, text};
use super::problem::{Problem, Routine};
use super::{Known, Loaded};

pub(super) const PEER: Known = Known {
    variant: "peer:openblas",
    name: "OpenBLAS",
    backend: "cpu",
    load: |device| SEARCH.find(|library| adopt(library, super::threads(device))),
};

const SEARCH: Search = Search {
    variable: "CROSSKERN_OPENBLAS",
    names: &[
        "libopenblas.so.0",
        "libopenblas.so",
        "libscipy_openblas.so",
        "libopenblas.dylib",
        "libscipy_openblas.dylib",
        "libopenblas.dll",
        "libscipy_openblas.dll",
    ],
    folders: &[],
    cure: "install a recent one, such as PyPI's scipy-openblas32",
};

/// SciPy's builds put this before every symbol.
const PREFIXES: [&str; 2] = ["", "scipy_"];
const ROW_MAJOR: c_int = 101;
const NO_TRANSPOSE: c_int = 111;

type Text = unsafe extern "C" fn() -> *const c_char;
type Axpy<T> = unsafe extern "C" fn(c_int, T, *const T, c_int, *mut T, c_int);
type Gemm<T> = unsafe extern "C" fn(
    layout: c_int,
    transpose_a: c_int,
    transpose_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: T,
    a: *const T,
    a_stride: c_int,
    b: *const T,
    b_stride: c_int,
    beta: T,
    c: *mut T,
    c_stride: c_int,
);

struct OpenBlas {
    single: (Axpy<f32>, Gemm<f32>),
    double: (Axpy<f64>, Gemm<f64>),
    configuration: String,
}

fn adopt(library: &Library, threads: usize) -> Result<Loaded, String> {
    // SAFETY: the types are those of cblas.h, once builds with 64-bit sizes are ruled out. The
    // texts are static strings.
    unsafe {
        let config = |prefix| library.function::<Text>(&format!("{prefix}openblas_get_config"));
        let prefix = PREFIXES.into_iter().find(|&prefix| config(prefix).is_ok());
        let prefix = prefix.unwrap_or_default();
        let name = |name: &str| format!("{prefix}{name}");
        let build = text(config(prefix)?()).unwrap_or_default();
        if build.contains("USE64BITINT") {
            return Err("it is a build with 64-bit sizes".into());
        }
        let core: Text = library.function(&name("openblas_get_corename"))?;
        let set_threads: unsafe extern "C" fn(c_int) =
            library.function(&name("openblas_set_num_threads"))?;
        let get_threads: unsafe extern "C" fn() -> c_int =
            library.function(&name("openblas_get_num_threads"))?;
        set_threads(c_int::try_from(threads).unwrap_or(c_int::MAX));
        if usize::try_from(get_threads()) != Ok(threads) {
            let most = get_threads();
            return Err(format!("it runs {most} threads where ours run {threads}"));
        }
        let core = text(core()).unwrap_or_default();
        let configuration = format!("core type {core}, {threads} threads");
        Ok(Loaded {
            variant: Box::new(OpenBlas {
                single: (
                    library.function(&name("cblas_saxpy"))?,
                    library.function(&name("cblas_sgemm"))?,
                ),
                double: (
                    library.function(&name("cblas_daxpy"))?,
                    library.function(&name("cblas_dgemm"))?,
                ),
                configuration: configuration.clone(),
            }),
            // The text starts with "OpenBLAS" and the version.
            version: build.split_whitespace().nth(1).map(String::from),
            library: library.file_of(&name("cblas_sgemm")),
            configuration,
        })
    }
}

impl OpenBlas {
    fn call<'a, T: Element>(
        &self,
        (axpy, gemm): (Axpy<T>, Gemm<T>),
        problem: Problem<'a>,
    ) -> Result<Call<'a>> {
        let routine = problem.routine_on_pointers::<c_int, T>()?;
        Ok(Call::new(&self.configuration, move || {
            let operands = &problem.operands;
            let (alpha, beta) = (
                T::from_f64(operands.alpha.re),
                T::from_f64(operands.beta.re),
            );
            // SAFETY: the operands are live host arrays of these sizes, and the CPU's queue is
            // empty between calls.
            unsafe {
                match routine {
                    Routine::Axpy { n, x, y } => axpy(n, alpha, x, 1, y, 1),
                    Routine::Gemm { m, n, k, a, b, c } => {
                        let plain = NO_TRANSPOSE;
                        gemm(
                            ROW_MAJOR, plain, plain, m, n, k, alpha, a, k, b, n, beta, c, n,
                        );
                    }
                }
            }
            Ok(())
        }))
    }
}

impl Variant for OpenBlas {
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
