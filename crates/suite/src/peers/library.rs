//! Finds and loads a peer's shared library.

use std::env;
use std::error::Error;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

/// Where a library may be.
pub struct Search {
    /// A path list of files or folders. If it is set, nothing else is tried.
    pub variable: &'static str,
    /// Its file names on all systems, the preferred first.
    pub names: &'static [&'static str],
    /// Folders to try after the system's own search.
    pub folders: &'static [&'static str],
    /// How to get it, as an imperative.
    pub cure: &'static str,
}

/// A loaded library. It is never unloaded, since its threads and exit handlers outlive any use.
pub struct Library(ManuallyDrop<libloading::Library>);

impl Search {
    /// Offers each library found to `adopt`, until it takes one.
    pub fn find<T>(&self, adopt: impl Fn(&Library) -> Result<T, String>) -> Result<T, String> {
        let names = || self.names.iter().map(PathBuf::from);
        let inside = |place: PathBuf| match place.is_dir() {
            true => names().map(|name| place.join(name)).collect(),
            false => vec![Path::new(".").join(place)],
        };
        let listed = env::var_os(self.variable).filter(|list| !list.is_empty());
        let (bare, places): (Vec<_>, Vec<_>) = match &listed {
            Some(list) => (Vec::new(), env::split_paths(list).collect()),
            None => (
                names().collect(),
                self.folders.iter().map(Into::into).collect(),
            ),
        };
        let places = places.into_iter().filter(|p| !p.as_os_str().is_empty());
        let files = places.flat_map(inside).filter(|file| file.is_file());

        let mut causes = Vec::new();
        for path in bare.iter().cloned().chain(files) {
            // SAFETY: this is a library that the user installed or named, and whatever its
            // initialisers do happens in a child process.
            match unsafe { load(&path) } {
                Ok(library) => match adopt(&Library(ManuallyDrop::new(library))) {
                    Ok(adopted) => return Ok(adopted),
                    Err(cause) => causes.push(format!("{}: {cause}", path.display())),
                },
                // Most of the names are absent from any one system.
                Err(_) if bare.contains(&path) => {}
                Err(error) => causes.push(error.source().unwrap_or(&error).to_string()),
            }
        }
        let cause = match (causes.first(), listed) {
            (Some(cause), _) => cause.clone(),
            (None, Some(list)) => format!("it is not in {}={}", self.variable, list.display()),
            (None, None) => format!("the system's search finds no usable {}", self.names[0]),
        };
        let (cure, variable) = (self.cure, self.variable);
        Err(format!(
            "{cause}; {cure}, and set {variable} to its file or folder if the system does not find it"
        ))
    }
}

/// Loads a library, and the ones that it needs from its own folder.
///
/// # Safety
///
/// This runs their initialisers.
unsafe fn load(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // Windows looks for those beside the program, unless it gets this flag and a full path with
    // backslashes. Elsewhere a library carries its own search path.
    #[cfg(windows)]
    if let (Ok(full), 2..) = (std::path::absolute(path), path.components().count()) {
        use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
        // SAFETY: the caller accepts what the initialisers do.
        return unsafe { Library::load_with_flags(&*full, LOAD_WITH_ALTERED_SEARCH_PATH) }
            .map(Into::into);
    }
    // SAFETY: the caller accepts what the initialisers do.
    unsafe { libloading::Library::new(path.as_os_str()) }
}

impl Library {
    /// The function `name`.
    ///
    /// # Safety
    ///
    /// `F` must be the function pointer type of its declaration.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller answers for the type, and the library stays loaded.
        let symbol = unsafe { self.0.get::<F>(name) };
        symbol.map(|f| *f).map_err(|_| format!("it has no {name}"))
    }

    /// The value of the variable `name`.
    ///
    /// # Safety
    ///
    /// `T` must be the type of its declaration, and nothing may be writing it.
    pub unsafe fn constant<T: Copy>(&self, name: &str) -> Result<T, String> {
        // SAFETY: a variable's symbol is its address, and the caller answers for what lies there.
        unsafe { self.function::<*const T>(name).map(|address| *address) }
    }

    /// The file that defines `symbol`, with links resolved, where the system tells.
    pub fn file_of(&self, symbol: &str) -> Option<String> {
        #[cfg(unix)]
        {
            // SAFETY: any symbol can be taken as an address. `dladdr` fills in the plain struct,
            // and its name lives as long as the library.
            let name = unsafe {
                let mut info: libc::Dl_info = std::mem::zeroed();
                libc::dladdr(self.function(symbol).ok()?, &raw mut info);
                text(info.dli_fname)?
            };
            Some(std::fs::canonicalize(name).ok()?.display().to_string())
        }
        #[cfg(not(unix))]
        {
            let _ = symbol;
            None
        }
    }
}

/// Copies a C string.
///
/// # Safety
///
/// `pointer` must be null or point to a string that ends in a zero.
pub unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the pointer is not null, so the caller vouches for a string that ends in a zero.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })?;
    Some(text.to_string_lossy().trim().to_owned())
}
