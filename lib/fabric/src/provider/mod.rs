//! What libfabric calls.
//!
//! Every `unsafe` function here has the same contract: its arguments are as libfabric's manual describes them. So a
//! `fid` is one that we made, of the class that the operation belongs to, and has not been closed.

mod atomic;
mod counter;
mod endpoint;
mod info;
mod memory;
mod open_mpi;
mod queue;
mod rma;
mod transfer;
mod vector;

use crate::abi::*;
use crate::domain::Domain;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

const NAME: &CStr = c"catamount";

/// libfabric skips a provider that is older than the version of its interface that the application asks for. What we
/// offer has not changed since 1.5.
const INTERFACE_VERSION: u32 = 2 << 16 | 99;

/// The entry point of an external provider.
#[unsafe(no_mangle)]
extern "C" fn fi_prov_ini() -> *mut fi_provider {
    extern "C" fn cleanup() {}
    // libfabric keeps its own data in `context`.
    static mut PROVIDER: fi_provider = fi_provider {
        version: 1 << 16,
        fi_version: INTERFACE_VERSION,
        context: [0; 4],
        name: NAME.as_ptr(),
        getinfo: info::get,
        fabric: open_fabric,
        cleanup,
    };
    &raw mut PROVIDER
}

/// An error number, positive. Those that libfabric shares with Linux come from `libc`.
type Errno = c_int;

fn status(result: Result<(), Errno>) -> c_int {
    result.err().map_or(0, |errno| -errno)
}

extern "C" fn unsupported() -> isize {
    -libc::ENOSYS as isize
}

static UNSUPPORTED: UnsupportedTable =
    UnsupportedTable { size: size_of::<UnsupportedTable>(), operations: [unsupported; 15] };

/// The operations of an object that can only be closed.
const fn closable(close: unsafe extern "C" fn(*mut fid) -> c_int) -> fi_ops {
    extern "C" fn bind(_: *mut fid, _: *mut fid, _: u64) -> c_int {
        -libc::ENOSYS
    }
    extern "C" fn control(_: *mut fid, _: c_int, _: *mut c_void) -> c_int {
        -libc::ENOSYS
    }
    fi_ops { size: size_of::<fi_ops>(), close, bind, control, ops_open: unsupported, tostr: None, ops_set: unsupported }
}

/// What the application holds for a domain, or for something in one. `H` is the structure that libfabric knows.
#[repr(C)]
struct Object<H, D = usize> {
    head: H,
    domain: Arc<Domain>,
    /// Usually the object's index in the domain's state.
    detail: D,
}

impl<H, D> Object<H, D> {
    /// Gives the object to the application, through `out`.
    unsafe fn hand_over(self, out: *mut *mut H) -> c_int {
        // SAFETY: the module's contract.
        unsafe { out.write(Box::into_raw(Box::new(self)).cast()) };
        0
    }

    unsafe fn of<'a>(fid: *mut fid) -> &'a Self {
        // SAFETY: the module's contract, and every head starts with its `fid`.
        unsafe { &*fid.cast() }
    }

    /// Frees the object if `release` succeeds.
    unsafe fn close(fid: *mut fid, release: impl FnOnce(&Self) -> Result<(), Errno>) -> c_int {
        // SAFETY: the module's contract; the object came from `hand_over`.
        status(unsafe { release(Self::of(fid)).map(|()| drop(Box::from_raw(fid.cast::<Self>()))) })
    }
}

type DomainObject = Object<fid_domain, ()>;

unsafe extern "C" fn open_fabric(_: *mut fi_fabric_attr, out: *mut *mut fid_fabric, context: Context) -> c_int {
    unsafe extern "C" fn close(fid: *mut fid) -> c_int {
        // SAFETY: the module's contract.
        drop(unsafe { Box::from_raw(fid.cast::<fid_fabric>()) });
        0
    }
    static BASE: fi_ops = closable(close);
    static OPERATIONS: fi_ops_fabric = fi_ops_fabric {
        size: size_of::<fi_ops_fabric>(),
        domain: open_domain,
        passive_ep: unsupported,
        eq_open: unsupported,
        wait_open: unsupported,
        trywait: unsupported,
        domain2: unsupported,
    };
    let fid = fid { fclass: FI_CLASS_FABRIC, context, ops: &BASE };
    // SAFETY: the module's contract.
    unsafe { out.write(Box::into_raw(Box::new(fid_fabric { fid, ops: &OPERATIONS, api_version: 0 }))) };
    0
}

unsafe extern "C" fn open_domain(_: *mut fid, _: *mut fi_info, out: *mut *mut fid_domain, context: Context) -> c_int {
    unsafe extern "C" fn close(fid: *mut fid) -> c_int {
        // SAFETY: the module's contract. Objects that are still open keep the domain alive.
        unsafe { DomainObject::close(fid, |_| Ok(())) }
    }
    static BASE: fi_ops = closable(close);
    static OPERATIONS: fi_ops_domain = fi_ops_domain {
        size: size_of::<fi_ops_domain>(),
        av_open: vector::open,
        cq_open: queue::open,
        endpoint: endpoint::open,
        scalable_ep: unsupported,
        cntr_open: counter::open,
        poll_open: unsupported,
        stx_ctx: unsupported,
        srx_ctx: unsupported,
        query_atomic: atomic::query,
        query_collective: unsupported,
        endpoint2: unsupported,
    };
    let head = fid_domain {
        fid: fid { fclass: FI_CLASS_DOMAIN, context, ops: &BASE },
        ops: &OPERATIONS,
        mr: &memory::OPERATIONS,
    };
    match Domain::open() {
        // SAFETY: the module's contract.
        Ok(domain) => unsafe { Object { head, domain: Arc::new(domain), detail: () }.hand_over(out) },
        Err(error) => {
            crate::complain(format_args!("cannot start a thread: {error}"));
            -libc::ENOMEM
        }
    }
}

/// Copies as much of `bytes` as `*room` allows, and sets that to the whole length.
unsafe fn copy_out(bytes: &[u8], out: *mut u8, room: &mut usize) -> Result<(), Errno> {
    let length = bytes.len().min(*room);
    // SAFETY: the module's contract.
    unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), out, length) };
    *room = bytes.len();
    if length == bytes.len() { Ok(()) } else { Err(FI_ETOOSMALL) }
}

/// Copies as much of `text` as fits in `room` bytes, with a terminator.
unsafe fn copy_text(text: &[u8], out: *mut c_char, room: usize) {
    if let Some(room) = room.checked_sub(1) {
        let terminated = [&text[..text.len().min(room)], &[0]].concat();
        // SAFETY: the module's contract.
        unsafe { ptr::copy_nonoverlapping(terminated.as_ptr(), out.cast(), terminated.len()) };
    }
}
