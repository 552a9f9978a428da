//! Event queues (section 3.13).

use super::{Out, enter, required};
use crate::backend::{self, Backend};
use crate::queue::{Queue, Taken};
use crate::{Result, Status, interface};
use core::ffi::{c_int, c_uint};
use core::mem::MaybeUninit;
use engine::Handle;
use portals_sys::*;
use qk_abi::portals::{MAX_WATCHES, Watch};
use std::time::{Duration, Instant};

/// How often a thread that has a core to itself polls before it sleeps: about as long as a sleep and a wake-up take.
const SPINS: u32 = 500;

#[unsafe(no_mangle)]
extern "C" fn PtlEQAlloc(ni: ptl_handle_ni_t, count: ptl_size_t, eq: Out<ptl_handle_eq_t>) -> c_int {
    enter(|| {
        required(eq)?.write(interface::of(Handle(ni)).alloc_queue(Handle(ni), count.max(1))?.0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlEQFree(eq: ptl_handle_eq_t) -> c_int {
    enter(|| interface::of(Handle(eq)).free_queue(Handle(eq)))
}

#[unsafe(no_mangle)]
extern "C" fn PtlEQGet(eq: ptl_handle_eq_t, event: Out<ptl_event_t>) -> c_int {
    enter(|| hand_out(required(event)?, poll(&[eq])?.ok_or(Status(PTL_EQ_EMPTY))?.1))
}

#[unsafe(no_mangle)]
extern "C" fn PtlEQWait(eq: ptl_handle_eq_t, event: Out<ptl_event_t>) -> c_int {
    enter(|| hand_out(required(event)?, wait(&[eq], PTL_TIME_FOREVER)?.1))
}

/// # Safety
/// `eqs` points to `size` handles.
#[unsafe(no_mangle)]
unsafe extern "C" fn PtlEQPoll(
    eqs: *const ptl_handle_eq_t,
    size: c_uint,
    timeout: ptl_time_t,
    event: Out<ptl_event_t>,
    which: Out<c_uint>,
) -> c_int {
    enter(|| {
        let (event, which) = (required(event)?, required(which)?);
        if eqs.is_null() || !(1..=MAX_WATCHES).contains(&(size as usize)) {
            return Err(Status::INVALID);
        }
        // SAFETY: The caller's promise.
        let (index, taken) = wait(unsafe { core::slice::from_raw_parts(eqs, size as usize) }, timeout)?;
        which.write(index as c_uint);
        hand_out(event, taken)
    })
}

fn hand_out(event: &mut MaybeUninit<ptl_event_t>, taken: Taken) -> Result<()> {
    event.write(taken.event);
    if taken.after_gap { Err(Status(PTL_EQ_DROPPED)) } else { Ok(()) }
}

/// Takes an event from the first of `eqs` that has one.
#[inline]
fn poll(eqs: &[ptl_handle_eq_t]) -> Result<Option<(usize, Taken)>> {
    for (index, &eq) in eqs.iter().enumerate() {
        let interface = interface::of(Handle(eq));
        if let Some(taken) = interface.queue(Handle(eq), Queue::take)? {
            return Ok(Some((index, taken)));
        }
        interface.flush()?;
    }
    Ok(None)
}

/// Takes an event from one of `eqs`, waiting up to `timeout` for it.
fn wait(eqs: &[ptl_handle_eq_t], timeout: ptl_time_t) -> Result<(usize, Taken)> {
    if let Some(found) = poll(eqs)? {
        return Ok(found);
    }
    if timeout == 0 {
        return Err(Status(PTL_EQ_EMPTY));
    }
    let deadline = (timeout != PTL_TIME_FOREVER).then(|| Instant::now() + Duration::from_millis(timeout.into()));
    let mut spins = if backend::current().should_spin() { SPINS } else { 0 };
    loop {
        if spins > 0 {
            spins -= 1;
        } else {
            match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return Err(Status(PTL_EQ_EMPTY)),
                left => sleep(eqs, left)?,
            }
        }
        if let Some(found) = poll(eqs)? {
            return Ok(found);
        }
    }
}

/// Sleeps until one of `eqs` may hold an event.
fn sleep(eqs: &[ptl_handle_eq_t], timeout: Option<Duration>) -> Result<()> {
    let mut watches = [Watch { queue: Handle::NO_QUEUE, seen: 0 }; MAX_WATCHES];
    for (watch, queue) in watches.iter_mut().zip(eqs.iter().copied().map(Handle)) {
        *watch = Watch { queue, seen: interface::of(queue).queue(queue, |queue| queue.taken())? };
    }
    backend::current().wait(&watches[..eqs.len()], timeout)
}
