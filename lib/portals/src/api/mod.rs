//! The entry points. Section numbers are those of the Portals 4.3 specification, which describes each.
//!
//! A pointer argument must be null or valid, as C's rules for its type say, and so each is taken as an optional
//! reference. Buffers are different: the engine checks those as it uses them.

mod entries;
mod events;
mod setup;
mod transfers;

use crate::{Result, Status, interface};
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use engine::{Command, Flavor, Handle, ProcessId};
use portals_sys::{PTL_CT_NONE, PTL_NO_INIT, PTL_OK, ptl_handle_any_t, ptl_handle_ct_t, ptl_process_t};

/// Calls of `PtlInit` less calls of `PtlFini`.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// Where a result goes.
type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// Runs the body of an entry point, and gives its return code.
#[inline]
fn enter(body: impl FnOnce() -> Result<()>) -> c_int {
    if USERS.load(Relaxed) == 0 {
        return PTL_NO_INIT;
    }
    body().map_or_else(|status| status.0, |()| PTL_OK)
}

/// A pointer argument that may not be null.
fn required<T>(argument: Option<T>) -> Result<T> {
    argument.ok_or(Status::INVALID)
}

/// Carries out a command at the interface `ni`.
fn execute(ni: ptl_handle_any_t, command: Command) -> Result<u64> {
    interface::of(Handle(ni)).named(Handle(ni), |open| open.channel.execute(command))
}

/// Carries out a command at the interface that owns `object`.
fn execute_on(object: Handle, command: fn(Handle) -> Command) -> Result<()> {
    interface::of(object).with(|open| open.channel.execute(command(object)).map(drop))
}

/// There are no counting events yet, so no handle names one.
fn no_counter(ct: ptl_handle_ct_t) -> Result<()> {
    if ct == PTL_CT_NONE { Ok(()) } else { Err(Status::INVALID) }
}

/// The member of `id` that an interface of `flavor` uses.
fn process_id(flavor: Flavor, id: &ptl_process_t) -> ProcessId {
    if flavor.is_logical() {
        // SAFETY: The specification has the caller set this member for such an interface.
        ProcessId::rank(unsafe { id.rank })
    } else {
        // SAFETY: Likewise.
        let phys = unsafe { id.phys };
        ProcessId { major: phys.nid, minor: phys.pid }
    }
}
