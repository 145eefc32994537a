//! One NVRTC library. A machine with an old and a new card needs two in one process.

use std::error::Error as _;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::{mem, ptr};

use libloading::Library;

use super::search;

type Raw = *mut c_void;
type Text = *const c_char;
/// The two calls that fetch an output: its size, then its bytes.
type Output = (
    unsafe extern "C" fn(Raw, *mut usize) -> c_int,
    unsafe extern "C" fn(Raw, *mut u8) -> c_int,
);
/// A failure, as text for the user.
type Outcome<T> = Result<T, String>;

#[derive(Debug)]
pub(super) struct Nvrtc {
    pub version: (u32, u32),
    /// Compute capabilities, such as 90.
    pub architectures: Vec<u32>,
    error_text: unsafe extern "C" fn(c_int) -> Text,
    create: unsafe extern "C" fn(*mut Raw, Text, Text, c_int, *const Text, *const Text) -> c_int,
    destroy: unsafe extern "C" fn(*mut Raw) -> c_int,
    add_name: unsafe extern "C" fn(Raw, Text) -> c_int,
    compile: unsafe extern "C" fn(Raw, c_int, *const Text) -> c_int,
    lowered_name: unsafe extern "C" fn(Raw, Text, *mut Text) -> c_int,
    log: Output,
    cubin: Output,
    ptx: Output,
}

/// # Safety
///
/// `F` must be the type of the function, and the library must stay loaded.
unsafe fn function<F: Copy>(library: &Library, name: &str) -> Outcome<F> {
    // SAFETY: the caller gives the function's type as `F`, and keeps the library loaded.
    let symbol = unsafe { library.get::<F>(name) };
    symbol.map(|f| *f).map_err(|_| format!("it has no {name}"))
}

impl Nvrtc {
    /// Loads a library for good: NVRTC keeps threads and exit handlers of its own.
    pub fn load(path: &Path) -> Outcome<Self> {
        // SAFETY: this runs the initialisers of a library that the user or the system calls NVRTC.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            error
                .source()
                .map_or(error.to_string(), ToString::to_string)
        })?;
        let library = &mem::ManuallyDrop::new(library);
        // SAFETY: the types are those of nvrtc.h, and the library is never unloaded.
        let mut nvrtc = unsafe {
            let output = |name: &str| -> Outcome<Output> {
                let size = function(library, &format!("{name}Size"))?;
                Ok((size, function(library, name)?))
            };
            Self {
                version: (0, 0),
                architectures: Vec::new(),
                error_text: function(library, "nvrtcGetErrorString")?,
                create: function(library, "nvrtcCreateProgram")?,
                destroy: function(library, "nvrtcDestroyProgram")?,
                add_name: function(library, "nvrtcAddNameExpression")?,
                compile: function(library, "nvrtcCompileProgram")?,
                lowered_name: function(library, "nvrtcGetLoweredName")?,
                log: output("nvrtcGetProgramLog")?,
                cubin: output("nvrtcGetCUBIN")?,
                ptx: output("nvrtcGetPTX")?,
            }
        };
        type Pair = unsafe extern "C" fn(*mut u32, *mut u32) -> c_int;
        type List = unsafe extern "C" fn(*mut u32) -> c_int;
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: the types are those of nvrtc.h, with `u32` for counts, and the list has room.
        unsafe {
            nvrtc.check(function::<Pair>(library, "nvrtcVersion")?(
                &mut major, &mut minor,
            ))?;
            nvrtc.check(function::<List>(library, "nvrtcGetNumSupportedArchs")?(
                &mut count,
            ))?;
            let mut list = vec![0; count as usize];
            nvrtc.check(function::<List>(library, "nvrtcGetSupportedArchs")?(
                list.as_mut_ptr(),
            ))?;
            (nvrtc.version, nvrtc.architectures) = ((major, minor), list);
        }
        // NVRTC opens its builtins by name, which outside the system's folders finds them only if
        // they are loaded already. If they are missing, the first compilation says so.
        // SAFETY: this runs the initialisers of a part of the NVRTC that is loaded already.
        mem::forget(unsafe { Library::new(path.with_file_name(search::builtins(nvrtc.version))) });
        Ok(nvrtc)
    }

    fn check(&self, status: c_int) -> Outcome<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the call returns a static string for any status.
        let text = unsafe { CStr::from_ptr((self.error_text)(status)) };
        Err(text.to_string_lossy().into_owned())
    }

    /// Each of `headers` is a name for `#include`, and its text.
    pub fn program(
        &self,
        text: &CStr,
        file: &CStr,
        headers: &[(&CStr, &CStr)],
    ) -> Outcome<Program<'_>> {
        let pointers = headers
            .iter()
            .map(|(name, text)| (name.as_ptr(), text.as_ptr()));
        let (names, texts): (Vec<_>, Vec<_>) = pointers.unzip();
        let (mut raw, count) = (ptr::null_mut(), headers.len() as c_int);
        let list = |list: &[Text]| list.first().map_or(ptr::null(), |_| list.as_ptr());
        // SAFETY: the strings are copied, and both lists have `count` of them.
        self.check(unsafe {
            (self.create)(
                &mut raw,
                text.as_ptr(),
                file.as_ptr(),
                count,
                list(&texts),
                list(&names),
            )
        })?;
        Ok(Program { nvrtc: self, raw })
    }
}

/// One translation unit.
pub(super) struct Program<'a> {
    nvrtc: &'a Nvrtc,
    raw: Raw,
}

impl Program<'_> {
    /// Compiles the program, and returns the symbol of each C++ expression in `names`.
    pub fn compile<const N: usize>(
        &mut self,
        options: &[CString],
        names: [&CStr; N],
    ) -> Outcome<[CString; N]> {
        let nvrtc = self.nvrtc;
        for name in names {
            // SAFETY: the program is alive, and the name is copied.
            nvrtc.check(unsafe { (nvrtc.add_name)(self.raw, name.as_ptr()) })?;
        }
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let count = options.len() as c_int;
        // SAFETY: the program is alive, and there are `count` options.
        nvrtc.check(unsafe { (nvrtc.compile)(self.raw, count, options.as_ptr()) })?;
        let mut symbols = names.map(|_| CString::default());
        for (name, symbol) in names.into_iter().zip(&mut symbols) {
            let mut lowered = ptr::null();
            // SAFETY: on success, `lowered` is a string that lives as long as the program.
            unsafe {
                nvrtc.check((nvrtc.lowered_name)(self.raw, name.as_ptr(), &mut lowered))?;
                *symbol = CStr::from_ptr(lowered).into();
            }
        }
        Ok(symbols)
    }

    fn fetch(&self, (size, bytes): Output) -> Outcome<Vec<u8>> {
        let mut length = 0;
        // SAFETY: the program is alive.
        self.nvrtc.check(unsafe { size(self.raw, &mut length) })?;
        let mut output = vec![0; length];
        if length > 0 {
            // SAFETY: `output` has the size that was asked for.
            let status = unsafe { bytes(self.raw, output.as_mut_ptr()) };
            self.nvrtc.check(status)?;
        }
        Ok(output)
    }

    pub fn log(&self) -> String {
        let log = self.fetch(self.nvrtc.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        log.replace('\0', "").trim_end().into()
    }

    pub fn cubin(&self) -> Outcome<Vec<u8>> {
        self.fetch(self.nvrtc.cubin)
    }

    /// The text ends in a NUL.
    pub fn ptx(&self) -> Outcome<Vec<u8>> {
        self.fetch(self.nvrtc.ptx)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is owned, and not used again.
        unsafe { (self.nvrtc.destroy)(&mut self.raw) };
    }
}
