//! Loads and starts libpmix, once a process.
//!
//! It is never stopped: it cannot be started a second time, stopping takes longer than starting, and it holds nothing
//! that the end of the process does not release.

use super::abi::{Done, Info, Infos, Module, OPERATION_SUCCEEDED, Proc, SUCCESS, Status, Supplied};
use std::ffi::{CStr, CString, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::{env, ptr};

/// The components that the server and its clients use.
pub const COMPONENTS: [(&str, &str); 2] = [
    // The other stores are files that the server shares with its clients, which may be on another node.
    ("PMIX_MCA_gds", "hash"),
    // Otherwise both sides first look for a munge daemon.
    ("PMIX_MCA_psec", "native"),
];

/// What the server alone starts with.
const SERVER_SETTINGS: [(&str, &str); 3] = [
    // libpmix would explore the service host's hardware, which is slow, and tells nothing about the nodes.
    ("HWLOC_SYNTHETIC", "pu:1"),
    ("HWLOC_PLUGINS_PATH", ""),
    // A relative name would be taken for one in yod's directory.
    ("PMIX_MCA_ptl_base_if_include", "127.0.0.1/8"),
];

/// The functions of a libpmix whose server runs.
pub struct Library {
    pub register_namespace: unsafe extern "C" fn(*const u8, c_int, *const Info, usize, Done, *mut c_void) -> Status,
    pub register_client:
        unsafe extern "C" fn(&Proc, libc::uid_t, libc::gid_t, *mut c_void, Done, *mut c_void) -> Status,
    pub setup_fork: unsafe extern "C" fn(&Proc, &mut *mut *mut c_char) -> Status,
    pub request_data: unsafe extern "C" fn(&Proc, Supplied, *mut c_void) -> Status,
    error_string: unsafe extern "C" fn(Status) -> *const c_char,
}

/// The library, or why there is none.
pub fn get() -> Result<&'static Library, String> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    LIBRARY.get_or_init(Library::start).as_ref().map_err(String::clone)
}

impl Library {
    fn start() -> Result<Self, String> {
        let file = env::var_os("YOD_LIBPMIX").unwrap_or_else(|| OsString::from("libpmix.so.2"));
        let (library, init) = Self::load(&file).map_err(|error| {
            let detail = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            format!("libpmix cannot be loaded ({detail})")
        })?;
        // With these settings libpmix writes no file, but it wants a directory while it starts.
        let make_in = |parent| tempfile::Builder::new().prefix("catamount-pmix-").tempdir_in(parent);
        let directory = make_in(env::temp_dir()).or_else(|_| make_in("/tmp".into()));
        let directory = directory.map_err(|error| format!("libpmix has no directory ({error})"))?;
        let path = directory.path().as_os_str().as_bytes();
        let settings = Infos::default()
            .text("pmix.srvr.tmpdir", path)
            .text("pmix.sys.tmpdir", path)
            .text("pmix.srv.nspace", "catamount")
            .rank("pmix.srv.rank", 0)
            .flag("pmix.srvr.tool", false)
            .flag("pmix.srvr.remote", false)
            .flag("pmix.tcp.disipv6", true);
        // SAFETY: the module is static, and the settings outlive the call, which copies them.
        let status = with_settings(|| unsafe { init(&super::upcalls::MODULE, settings.as_ptr(), settings.len()) });
        library.check("PMIx_server_init", status)?;
        Ok(library)
    }

    fn load(file: &OsString) -> Result<(Self, Init), libloading::Error> {
        // Its components are libraries too, and some builds leave them to find its symbols in the global scope.
        let flags = libc::RTLD_LAZY | libc::RTLD_GLOBAL | libc::RTLD_NODELETE;
        // SAFETY: libpmix's constructors are harmless, it is never unloaded, and each type is that of pmix_server.h.
        unsafe {
            let file = libloading::os::unix::Library::open(Some(file), flags)?;
            let library = Self {
                register_namespace: *file.get(c"PMIx_server_register_nspace")?,
                register_client: *file.get(c"PMIx_server_register_client")?,
                setup_fork: *file.get(c"PMIx_server_setup_fork")?,
                request_data: *file.get(c"PMIx_server_dmodex_request")?,
                error_string: *file.get(c"PMIx_Error_string")?,
            };
            Ok((library, *file.get(c"PMIx_server_init")?))
        }
    }

    /// Turns what `function` returned into a result.
    pub fn check(&self, function: &str, status: Status) -> Result<(), String> {
        if status == SUCCESS || status == OPERATION_SUCCEEDED {
            return Ok(());
        }
        // SAFETY: the function returns a static string for any status.
        let cause = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(format!("{function} failed ({})", cause.to_string_lossy()))
    }
}

type Init = unsafe extern "C" fn(&'static Module, *const Info, usize) -> Status;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Runs `start` with our settings in the environment, which is the only way to give them to libpmix, and without the
/// user's, which are meant for the ranks.
///
/// `setenv` could free the array under another thread that reads it. So this swaps in a whole new array, and back, and
/// frees neither.
fn with_settings<T>(start: impl FnOnce() -> T) -> T {
    let ours = COMPONENTS.into_iter().chain(SERVER_SETTINGS).map(|(name, value)| (name.into(), value.into()));
    let for_ranks =
        |name: &OsString| ["PMIX_", "HWLOC_"].iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
    let inherited = env::vars_os().filter(|(name, _)| !for_ranks(name) || name == "PMIX_INSTALL_PREFIX");
    let entry =
        |(name, value): (OsString, OsString)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok();
    let entries = ours.chain(inherited).filter_map(entry).map(|entry| entry.into_raw().cast_const());
    let array = entries.chain([ptr::null()]).collect::<Vec<_>>().leak();
    // SAFETY: the array ends with a null and lives for ever, and nothing in yod changes the environment.
    let original = unsafe { (&raw mut environ).replace(array.as_ptr()) };
    let result = start();
    // SAFETY: as above.
    unsafe { environ = original };
    result
}
