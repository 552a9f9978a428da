//! Polling and waiting, for queues and counters alike (sections 3.5.3, 3.13 and 3.14).

use crate::backend;
use crate::{Result, Status, interface};
use core::ffi::c_uint;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use engine::Handle;
use portals_sys::*;
use qk_abi::portals::{MAX_WATCHES, Watch};
use std::time::{Duration, Instant};

/// How often a thread that has a core to itself polls before it sleeps: about as long as a sleep and a wake-up take.
const SPINS: u32 = 500;

/// How long a thread sleeps that waits for more than it can watch.
const NAP: Duration = Duration::from_millis(1);

/// From `PtlAbort` to the last `PtlFini`.
pub static ABORTED: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
extern "C" fn PtlAbort() {
    ABORTED.store(true, SeqCst);
    interface::abort_all();
}

/// An array argument, which may not be empty.
///
/// # Safety
/// `first` is null, or points to `size` elements.
pub unsafe fn array<'a, T>(first: *const T, size: c_uint) -> Result<&'a [T]> {
    if first.is_null() || size == 0 {
        return Err(Status::INVALID);
    }
    // SAFETY: The caller's promise.
    Ok(unsafe { core::slice::from_raw_parts(first, size as usize) })
}

/// What `look` finds at the first of `handles` where it finds anything, and that one's index.
#[inline]
pub fn poll<T>(
    handles: &[ptl_handle_any_t],
    look: &impl Fn(usize, Handle) -> Result<Option<T>>,
) -> Result<Option<(usize, T)>> {
    let scan = || {
        for (index, handle) in handles.iter().copied().map(Handle).enumerate() {
            if let Some(found) = look(index, handle)? {
                return Ok(Some((index, found)));
            }
            interface::of(handle).flush()?;
        }
        Ok(None)
    };
    match scan()? {
        None if backend::current().progress() => scan(),
        found => Ok(found),
    }
}

/// Repeats [`poll`] until it finds something, or `timeout` has passed.
#[inline]
pub fn wait<T>(
    handles: &[ptl_handle_any_t],
    timeout: ptl_time_t,
    look: impl Fn(usize, Handle) -> Result<Option<T>>,
) -> Result<Option<(usize, T)>> {
    let unless_aborted = || if ABORTED.load(SeqCst) { Err(Status(PTL_ABORTED)) } else { Ok(()) };
    let poll = || unless_aborted().and_then(|()| poll(handles, &look));
    let found = match poll() {
        Ok(None) if timeout > 0 => persist(handles, timeout, poll),
        found => found,
    };
    // Once it has aborted, a program may free what was waited for.
    found.map_err(|status| unless_aborted().err().unwrap_or(status))
}

fn persist<T>(
    handles: &[ptl_handle_any_t],
    timeout: ptl_time_t,
    poll: impl Fn() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let deadline = (timeout != PTL_TIME_FOREVER).then(|| Instant::now() + Duration::from_millis(timeout.into()));
    for _ in 0..if backend::current().should_spin() { SPINS } else { 0 } {
        if let Some(found) = poll()? {
            return Ok(Some(found));
        }
    }
    let mut watches = [Watch { queue: Handle::NO_QUEUE, seen: 0 }; MAX_WATCHES];
    let watches = &mut watches[..handles.len().min(MAX_WATCHES)];
    let longest = (handles.len() > MAX_WATCHES).then_some(NAP);
    loop {
        // These come before the last look, so that whatever that misses ends the sleep.
        for (watch, handle) in watches.iter_mut().zip(handles.iter().copied().map(Handle)) {
            *watch = Watch { queue: handle, seen: interface::of(handle).seen(handle)? };
        }
        if let Some(found) = poll()? {
            return Ok(Some(found));
        }
        match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => return Ok(None),
            left => backend::current().wait(watches, left.into_iter().chain(longest).min())?,
        }
        if let Some(found) = poll()? {
            return Ok(Some(found));
        }
    }
}
