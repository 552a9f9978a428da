//! The entry points. Section numbers are those of the Portals 4.3 specification, which describes each.
//!
//! A pointer argument must be null or valid, as C's rules for its type say, and so each is taken as an optional
//! reference. Buffers are different: the engine checks those as it uses them.

/// Defines pairs of calls: one that does an action at once, and one that takes a trigger too (section 3.16). The body
/// gives a handle that belongs to the interface, and the action.
macro_rules! actions {
    ($(fn $now:ident / $later:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $now($($argument: $type),*) -> c_int {
            enter(|| super::perform($body, None))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $later($($argument: $type,)* trigger: ptl_handle_ct_t, threshold: ptl_size_t) -> c_int {
            enter(|| super::perform($body, Some(engine::Trigger { counter: Handle(trigger), threshold })))
        }
    )*};
}

mod counters;
mod entries;
mod events;
mod setup;
mod transfers;
mod waiting;

use crate::{Result, Status, interface};
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use engine::{Action, Command, Handle, ProcessId, Trigger};
use portals_sys::{PTL_NO_INIT, PTL_OK, ptl_handle_any_t, ptl_process_t};

/// Calls of `PtlInit` less calls of `PtlFini`.
static USERS: AtomicUsize = AtomicUsize::new(0);

/// Marks the handle of a volatile descriptor, whose puts must have read their buffer when the call returns.
const VOLATILE: u64 = Handle::SPARE_BIT;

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

/// The command that does `action` when `trigger` says so, or else now.
#[inline]
fn command(action: Action, trigger: Option<Trigger>) -> Command {
    trigger.map_or(Command::Now(action), |trigger| Command::When(trigger, action))
}

/// Does `action` at the interface that owns `object`. Requests may be left for the end of a bundle.
#[inline]
fn perform((object, action): (ptl_handle_any_t, Action), trigger: Option<Trigger>) -> Result<()> {
    let may_defer = matches!(action, Action::Transfer(..)) && object & VOLATILE == 0;
    interface::of(Handle(object)).start(command(action, trigger), may_defer)
}

/// The engine's name for `id`, at the interface that owns `object`.
#[inline]
fn process_id(object: Handle, id: &ptl_process_t) -> Result<ProcessId> {
    if object.flavor().is_logical() {
        // SAFETY: The specification has the caller set this member for such an interface.
        let rank = unsafe { id.rank };
        required(interface::of(object).mapped(|map| map.in_job(rank)).unwrap_or(Some(rank))).map(ProcessId::rank)
    } else {
        // SAFETY: Likewise.
        let phys = unsafe { id.phys };
        Ok(ProcessId { major: phys.nid, minor: phys.pid })
    }
}
