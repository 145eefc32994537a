//! Labelled ranges for Nsight, through an NVTX library that is opened at run time.

use std::env;
use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libloading::Library;

use crate::compiler::search;

/// A profiler sets this for the process that it starts, and NVTX loads the library that it names.
const PROFILER: &str = "NVTX_INJECTION64_PATH";

/// The library of CUDA 13 and late 12, then the one before it.
const NAMES: [&str; 2] = match cfg!(windows) {
    true => ["nvtx3interop.dll", "nvToolsExt64_1.dll"],
    false => ["libnvtx3interop.so.1", "libnvToolsExt.so.1"],
};

pub(crate) struct Nvtx {
    push: unsafe extern "C" fn(*const c_char) -> c_int,
    pop: unsafe extern "C" fn() -> c_int,
    _library: Library,
}

impl Nvtx {
    /// The library, if a profiler is attached and there is one.
    pub fn get() -> Option<&'static Self> {
        static FOUND: LazyLock<Option<Nvtx>> = LazyLock::new(|| {
            env::var_os(PROFILER).filter(|path| !path.is_empty())?;
            // The empty folder leaves a bare name to the system's search.
            let folders = search::configured().into_iter().flatten();
            let folders = (folders.chain([PathBuf::new()])).chain(search::toolkit_folders());
            let mut paths = folders.flat_map(|folder| NAMES.map(|name| folder.join(name)));
            paths.find_map(|path| Nvtx::load(&path))
        });
        FOUND.as_ref()
    }

    fn load(path: &Path) -> Option<Self> {
        // SAFETY: this is NVIDIA's library, whose functions have these types. It outlives them.
        unsafe {
            let library = Library::new(path).ok()?;
            Some(Self {
                push: *library.get("nvtxRangePushA").ok()?,
                pop: *library.get("nvtxRangePop").ok()?,
                _library: library,
            })
        }
    }

    /// Opens a range on this thread.
    pub fn push(&self, name: &str) {
        let name = CString::new(name.replace('\0', " ")).unwrap_or_default();
        // SAFETY: the name ends in a NUL, and the profiler copies it.
        unsafe { (self.push)(name.as_ptr()) };
    }

    /// Closes this thread's latest range.
    pub fn pop(&self) {
        // SAFETY: with no range open, the call only returns an error.
        unsafe { (self.pop)() };
    }
}
