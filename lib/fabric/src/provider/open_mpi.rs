//! Makes up for a fault of Open MPI 4. It never acknowledges a synchronous send that is taken by `MPI_Mrecv`, so the
//! sender waits for ever. That would not happen under `mpirun`, as it is yod that has it use libfabric.

use crate::domain::Endpoint;
use crate::protocol::{Envelope, Request, Send, Urgency};
use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

/// Its marks on a tag, when the sender's rank travels as CQ data.
const SYNCHRONOUS: u64 = 1 << 32;
const ACKNOWLEDGEMENT: u64 = 1 << 33;

/// Its `MPI_MAX_LIBRARY_VERSION_STRING`.
const VERSION_BYTES: usize = 256;

static HAS_THE_FAULT: LazyLock<bool> =
    LazyLock::new(|| version().is_some_and(|text| text.starts_with(b"Open MPI v4.")));

fn version() -> Option<[u8; VERSION_BYTES]> {
    type Function = unsafe extern "C" fn(*mut u8, *mut c_int) -> c_int;
    let mut text = [0; VERSION_BYTES];
    // SAFETY: nothing is loaded or run by opening it, and the function has that type and may be called at any time.
    unsafe {
        let library = libc::dlopen(c"libmpi.so.40".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()?;
        let symbol = libc::dlsym(library, c"PMPI_Get_library_version".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Function>>(symbol)?(text.as_mut_ptr(), &mut 0);
    }
    Some(text)
}

/// Follows the receipt of a claimed message.
pub fn acknowledge(endpoint: &mut Endpoint, message: Envelope) {
    if let Envelope { source, tag: Some(tag), data: Some(_) } = message
        && tag & SYNCHRONOUS != 0
        && *HAS_THE_FAULT
    {
        let (tag, request) = (Some(tag & !SYNCHRONOUS | ACKNOWLEDGEMENT), Request { context: 0, reported: false });
        // Only an injected message can be refused.
        _ = endpoint.core.send(Send { to: source, tag, data: None, parts: &mut [], request, urgency: Urgency::Copied });
    }
}
