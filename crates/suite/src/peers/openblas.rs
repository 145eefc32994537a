//! OpenBLAS on the CPU, through its C interface with 32-bit sizes.

use std::ffi::{c_char, c_int};
use std::ptr;

use crosskern_core::{DType, Element, Executor, Result, c32, c64};
use crosskern_harness::{Call, Operands, Variant, Workload};

use super::library::{Library, Search, text};
use super::problem::{Problem, Routine};
use super::{Interface, Known, Loaded};

pub(super) const PEER: Known = Known {
    variant: "peer:openblas",
    name: "OpenBLAS",
    backend: "cpu",
    interface: Interface::Blas,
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
type Axpy<T, F> = unsafe extern "C" fn(c_int, F, *const T, c_int, *mut T, c_int);
type Gemm<T, F> = unsafe extern "C" fn(
    layout: c_int,
    transpose_a: c_int,
    transpose_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: F,
    a: *const T,
    a_stride: c_int,
    b: *const T,
    b_stride: c_int,
    beta: F,
    c: *mut T,
    c_stride: c_int,
);

/// The routines on elements of the type `T`. They take a factor as `F`: a real one by value, and a
/// complex one by its address.
type Routines<T, F> = (Axpy<T, F>, Gemm<T, F>);

struct OpenBlas {
    single: Routines<f32, f32>,
    double: Routines<f64, f64>,
    /// A build may leave out the complex types.
    single_complex: Option<Routines<c32, *const c32>>,
    double_complex: Option<Routines<c64, *const c64>>,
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
                single: routines(library, &name("cblas_s"))?,
                double: routines(library, &name("cblas_d"))?,
                single_complex: routines(library, &name("cblas_c")).ok(),
                double_complex: routines(library, &name("cblas_z")).ok(),
                configuration: configuration.clone(),
            }),
            // The text starts with "OpenBLAS" and the version.
            version: build.split_whitespace().nth(1).map(String::from),
            library: library.file_of(&name("cblas_sgemm")),
            configuration,
        })
    }
}

/// # Safety
///
/// `stem` must end in the letter that BLAS has for `T`, and `F` must be as in [`Routines`].
unsafe fn routines<T, F>(library: &Library, stem: &str) -> Result<Routines<T, F>, String> {
    // SAFETY: with the caller's `T` and `F`, the types are those of cblas.h.
    unsafe {
        Ok((
            library.function(&format!("{stem}axpy"))?,
            library.function(&format!("{stem}gemm"))?,
        ))
    }
}

impl OpenBlas {
    fn call<'a, T: Element, F: 'a>(
        &self,
        (axpy, gemm): Routines<T, F>,
        pass: fn(&T) -> F,
        problem: Problem<'a>,
    ) -> Result<Call<'a>> {
        let routine = problem.routine_on_pointers::<c_int, T>()?;
        Ok(Call::new(&self.configuration, move || {
            let factors = problem.factors::<T>();
            let [alpha, beta] = factors.each_ref().map(pass);
            // SAFETY: the operands are live host arrays of these sizes, the factors outlive the call,
            // and the CPU's queue is empty between calls.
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
        let problem = Problem::new(PEER.name, device, workload, operands);
        match (workload.dtype(), self.single_complex, self.double_complex) {
            (DType::F32, ..) => self.call(self.single, |&it| it, problem),
            (DType::F64, ..) => self.call(self.double, |&it| it, problem),
            (DType::C32, Some(routines), _) => self.call(routines, ptr::from_ref, problem),
            (DType::C64, _, Some(routines)) => self.call(routines, ptr::from_ref, problem),
            (other, ..) => Err(problem.unsupported(other.name())),
        }
    }
}
