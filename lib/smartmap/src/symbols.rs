//! Finds the definitions that this library's own hide.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

/// The address of a function or variable.
pub type Symbol = NonNull<c_void>;

/// Where the dynamic linker looks for a name.
#[derive(Clone, Copy)]
pub struct Scope(*mut c_void);

// SAFETY: the dynamic linker's handles belong to the whole process.
unsafe impl Send for Scope {}
// SAFETY: as above.
unsafe impl Sync for Scope {}

impl Scope {
    /// The program and every library that is not `RTLD_LOCAL`, this one included.
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    /// The library at `path`, if it is loaded, and those that it needs. It then stays loaded.
    pub fn of_library(path: &CStr) -> Option<Self> {
        // SAFETY: `path` is a C string, and with `RTLD_NOLOAD` no code runs.
        checked(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
            .map(|handle| Self(handle.as_ptr()))
    }

    /// The first definition of `name`.
    pub fn get(self, name: &CStr) -> Option<Symbol> {
        // SAFETY: a `Scope` holds an open handle or one of the two special ones.
        checked(unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }
}

/// Keeps a failure of ours out of the program's next `dlerror`.
fn checked(result: *mut c_void) -> Option<Symbol> {
    if result.is_null() {
        // SAFETY: it has no preconditions.
        unsafe { libc::dlerror() };
    }
    NonNull::new(result)
}

/// The definition of `name` that follows ours in the global scope.
pub fn next(name: &CStr) -> Option<Symbol> {
    Scope(libc::RTLD_NEXT).get(name)
}

/// As [`next`], but it also looks in libraries that were loaded with `RTLD_LOCAL`, as Python's modules are.
pub fn hidden(name: &CStr) -> Option<Symbol> {
    next(name).or_else(|| {
        let ours = library_of(NonNull::from(&crate::ON_LOAD).cast());
        loaded_libraries().iter().find_map(|path| {
            let scope = Scope::of_library(path)?;
            let found = scope.get(name).filter(|&symbol| library_of(symbol) != ours);
            if found.is_none() {
                // SAFETY: it undoes the `dlopen` just made.
                unsafe { libc::dlclose(scope.0) };
            }
            found
        })
    })
}

/// The path of the library that holds `symbol`.
pub fn library_of(symbol: Symbol) -> Option<CString> {
    // SAFETY: all zeros is a valid `Dl_info`, and on success its file name is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(symbol.as_ptr(), &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

/// The paths of the loaded libraries, in the order of their loading.
pub fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the linker passes a valid entry, and `paths` is the vector below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).to_owned()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `add` expects this vector.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths.retain(|path| !path.is_empty());
    paths
}

/// `symbol` as a function pointer.
///
/// # Safety
/// `F` is the type of the function there.
pub unsafe fn function<F: Copy>(symbol: Symbol) -> F {
    const { assert!(size_of::<F>() == size_of::<Symbol>()) };
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute_copy(&symbol) }
}

/// An identifier, after an optional prefix, as a C string.
macro_rules! c_name {
    ($($prefix:literal,)? $name:ident) => {
        const {
            match std::ffi::CStr::from_bytes_with_nul(concat!($($prefix,)? stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            }
        }
    };
}
pub(crate) use c_name;
