//! `libportals.so`: the Portals 4 C interface, as `include/portals4.h` declares it. Any thread may call anything.
//!
//! The library turns calls into the engine's commands, and reads events and counters from the process's own memory. Where
//! the engine runs is the business of a [`backend`].

mod api;
mod backend;
mod interface;
mod map;
mod queue;
mod runtime;

use core::ffi::c_int;

/// A return code other than `PTL_OK`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Status(c_int);

impl Status {
    const INVALID: Status = Status(portals_sys::PTL_ARG_INVALID);
}

type Result<T> = core::result::Result<T, Status>;

/// Locks `mutex`. A panic cannot leave a C entry point, so nobody ever sees a poisoned one.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
