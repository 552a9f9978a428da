//! The little of `pmix_server.h` that we use. The PMIx standard has fixed these layouts since version 3.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

/// `pmix_status_t`.
pub type Status = c_int;
/// `PMIX_SUCCESS`.
pub const SUCCESS: Status = 0;
/// The operation is complete, and its callback will not be called.
pub const OPERATION_SUCCEEDED: Status = -157;
/// `PMIX_ERR_NOT_FOUND`.
pub const NOT_FOUND: Status = -46;
/// `PMIX_ERR_NOT_SUPPORTED`.
pub const NOT_SUPPORTED: Status = -47;

/// `PMIX_RANK_WILDCARD`.
pub const EVERY_RANK: u32 = u32::MAX - 1;

const BOOL: u16 = 1;
const STRING: u16 = 3;
const UINT16: u16 = 13;
const UINT32: u16 = 14;
const INFO: u16 = 24;
const DATA_ARRAY: u16 = 39;
const PROC_RANK: u16 = 40;

/// `pmix_op_cbfunc_t`.
pub type Done = Option<unsafe extern "C" fn(Status, *mut c_void)>;

/// `pmix_modex_cbfunc_t`: data, the callback's argument, and how to release the data.
pub type Modex =
    unsafe extern "C" fn(Status, *const u8, usize, *mut c_void, unsafe extern "C" fn(*mut c_void), *mut c_void);

/// `pmix_dmodex_response_fn_t`.
pub type Supplied = unsafe extern "C" fn(Status, *const u8, usize, *mut c_void);

/// `pmix_proc_t`.
#[repr(C)]
pub struct Proc {
    pub namespace: [u8; 256],
    pub rank: u32,
}

impl Proc {
    /// `rank` of the job with this name.
    pub fn new(namespace: &str, rank: u32) -> Self {
        Self { namespace: padded(namespace), rank }
    }

    /// The job's name, without its padding.
    pub fn namespace(&self) -> &[u8] {
        CStr::from_bytes_until_nul(&self.namespace).map_or(&[], CStr::to_bytes)
    }
}

/// `pmix_server_module_t`.
#[repr(C)]
pub struct Module {
    pub connected: unsafe extern "C" fn(&Proc, *mut c_void, Done, *mut c_void) -> Status,
    pub finalized: unsafe extern "C" fn(&Proc, *mut c_void, Done, *mut c_void) -> Status,
    pub abort:
        unsafe extern "C" fn(&Proc, *mut c_void, c_int, *const c_char, *mut Proc, usize, Done, *mut c_void) -> Status,
    /// `fence_nb`. The arguments are the members, directives, this host's data, and the callback.
    pub fence:
        unsafe extern "C" fn(*const Proc, usize, *const Info, usize, *const u8, usize, Modex, *mut c_void) -> Status,
    /// `direct_modex`.
    pub fetch: unsafe extern "C" fn(&Proc, *const Info, usize, Modex, *mut c_void) -> Status,
    /// The name service, which we do not serve.
    pub names: [usize; 3],
    /// The arguments after the caller describe the new job.
    pub spawn: extern "C" fn(&Proc, *const Info, usize, *const c_void, usize, *const c_void, *mut c_void) -> Status,
    /// From `connect` to `tool_connected`, which we do not serve.
    pub unserved: [usize; 8],
    /// The arguments are the caller, what it says, directives, and the callback.
    pub log: unsafe extern "C" fn(&Proc, *const Info, usize, *const Info, usize, Done, *mut c_void),
    /// More that we do not serve, and room for the calls that later versions add.
    pub later: [usize; 46],
}

/// `pmix_info_t`.
#[repr(C)]
pub struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    /// Its value, if that is a string and it has this key.
    ///
    /// # Safety
    /// It came from libpmix.
    pub unsafe fn text(&self, key: &CStr) -> Option<&CStr> {
        let Value { kind, data: [address, ..] } = self.value;
        let is_wanted = CStr::from_bytes_until_nul(&self.key) == Ok(key) && kind == STRING && address != 0;
        // SAFETY: a value of that kind points to a string, which lives as long as it does.
        is_wanted.then(|| unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(address)) })
    }
}

/// `pmix_value_t`. Every member of its union that we use lies in the first word.
#[repr(C)]
struct Value {
    kind: u16,
    data: [usize; 3],
}

/// `pmix_data_array_t`.
#[repr(C)]
struct DataArray {
    kind: u16,
    length: usize,
    items: *const Info,
}

/// An array of [`Info`], and whatever its items point to.
#[derive(Default)]
pub struct Infos {
    items: Vec<Info>,
    strings: Vec<CString>,
    arrays: Vec<(Box<DataArray>, Infos)>,
}

impl Infos {
    /// Adds a `bool`.
    pub fn flag(self, key: &str, value: bool) -> Self {
        self.with(key, BOOL, value.into())
    }

    /// Adds a `uint16_t`.
    pub fn short(self, key: &str, value: u16) -> Self {
        self.with(key, UINT16, value.into())
    }

    /// Adds a `uint32_t`.
    pub fn number(self, key: &str, value: u32) -> Self {
        self.with(key, UINT32, value as usize)
    }

    /// Adds a `pmix_rank_t`.
    pub fn rank(self, key: &str, value: u32) -> Self {
        self.with(key, PROC_RANK, value as usize)
    }

    /// `text` is a name or a path, so it holds no NUL.
    pub fn text(mut self, key: &str, text: impl Into<Vec<u8>>) -> Self {
        let text = CString::new(text).unwrap_or_default();
        let address = text.as_ptr().expose_provenance();
        self.strings.push(text);
        self.with(key, STRING, address)
    }

    /// Adds `inner` as one item.
    pub fn array(mut self, key: &str, inner: Infos) -> Self {
        self.arrays.push((Box::new(DataArray { kind: INFO, length: inner.len(), items: inner.as_ptr() }), inner));
        let address = self.arrays.last().map_or(0, |(array, _)| (&raw const **array).expose_provenance());
        self.with(key, DATA_ARRAY, address)
    }

    /// The first item, valid until the array changes.
    pub fn as_ptr(&self) -> *const Info {
        self.items.as_ptr()
    }

    /// How many items it has.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    fn with(mut self, key: &str, kind: u16, word: usize) -> Self {
        self.items.push(Info { key: padded(key), flags: 0, value: Value { kind, data: [word, 0, 0] } });
        self
    }
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..N - 1][..text.len()].copy_from_slice(text.as_bytes());
    bytes
}
