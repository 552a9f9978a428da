//! Spares a job the second for which Open MPI sleeps when it closes its BTL for libfabric. The pause is for another
//! provider's threads, and it is yod that chooses that BTL, for windows.

use super::Session;
use crate::symbols;
use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::sync::OnceLock;

type Sleep = unsafe extern "C" fn(c_uint) -> c_uint;

thread_local! {
    /// Whether this thread is in the `MPI_Finalize` of an Open MPI that uses our provider.
    static FINALIZING: Cell<bool> = const { Cell::new(false) };
}

/// `MPI_Finalize`.
pub fn finalize(theirs: impl FnOnce() -> c_int) -> c_int {
    FINALIZING.set(Session::get().is_some_and(|session| session.is_open_mpi_on_provider));
    let code = theirs();
    FINALIZING.set(false);
    code
}

/// It leaves no frame of ours on the stack, since a thread may be cancelled while it sleeps.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn sleep(seconds: c_uint) -> c_uint {
    core::arch::naked_asm!("push rdi", "call {}", "pop rdi", "jmp rax", sym choose_sleep)
}

extern "C" fn choose_sleep(seconds: c_uint) -> Sleep {
    extern "C" fn skip(_: c_uint) -> c_uint {
        0
    }
    static REAL: OnceLock<Option<Sleep>> = OnceLock::new();
    // The session ends after the last of the program's own callbacks.
    if seconds == 1 && FINALIZING.get() && Session::get().is_none() {
        return skip;
    }
    // SAFETY: that is its type.
    REAL.get_or_init(|| symbols::next(c"sleep").map(|real| unsafe { symbols::function(real) })).unwrap_or(skip)
}
