//! The native module of the Python package. It converts arguments by NumPy's rules, and leaves the work to `crosskern`.

/// Adds functions to a module.
macro_rules! add_functions {
    ($module:ident: $($function:path),*) => {{
        $($module.add_function(wrap_pyfunction!($function, $module)?)?;)*
        PyResult::Ok(())
    }};
}

mod dtype;

mod command;
mod device;
mod einsum;
mod errors;
mod fuse;
mod interchange;
mod kernel;
mod opened;
mod operands;
mod recording;
mod results;
mod tensor;
mod timing;
mod trace;
mod waiting;

use pyo3::prelude::*;

type Object<'py> = Bound<'py, PyAny>;
/// An argument that may be `None`.
type Optional<'a, 'py> = Option<&'a Object<'py>>;

#[pymodule(name = "_core")]
fn core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<kernel::Kernel>()?;
    module.add_class::<recording::Recording>()?;
    module.add_class::<timing::Benchmark>()?;
    module.add_class::<timing::Timing>()?;
    module.add_class::<trace::Trace>()?;
    module.add_function(wrap_pyfunction!(command::main, module)?)?;
    module.add_function(wrap_pyfunction!(fuse::call_fused, module)?)?;
    module.add_function(wrap_pyfunction!(results::write_row, module)?)?;
    module.setattr("_REFERENCE_SCRIPT", crosskern_cli::REFERENCE_SCRIPT)?;
    device::register(module)?;
    dtype::register(module)?;
    einsum::register(module)?;
    interchange::register(module)?;
    tensor::register(module)
}
