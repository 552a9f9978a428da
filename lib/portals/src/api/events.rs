//! Event queues (section 3.13).

use super::waiting::{array, poll, wait};
use super::{Out, enter, required};
use crate::queue::{Queue, Taken};
use crate::{Result, Status, interface};
use core::ffi::{c_int, c_uint};
use core::mem::MaybeUninit;
use engine::Handle;
use portals_sys::*;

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
    enter(|| hand_out(required(event)?, poll(&[eq], &take)?))
}

#[unsafe(no_mangle)]
extern "C" fn PtlEQWait(eq: ptl_handle_eq_t, event: Out<ptl_event_t>) -> c_int {
    enter(|| hand_out(required(event)?, wait(&[eq], PTL_TIME_FOREVER, take)?))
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
        // SAFETY: The caller's promise.
        let found = wait(unsafe { array(eqs, size) }?, timeout, take)?;
        if let Some((index, _)) = found {
            which.write(index as c_uint);
        }
        hand_out(event, found)
    })
}

#[inline]
fn take(_index: usize, eq: Handle) -> Result<Option<Taken>> {
    let interface = interface::of(eq);
    let mut taken = interface.queue(eq, Queue::take)?;
    if let Some(Taken { event, .. }) = &mut taken {
        // SAFETY: The engine writes all of an initiator, and only a logical interface has a map.
        interface.mapped(|map| event.initiator.rank = map.in_program(unsafe { event.initiator.rank }));
    }
    Ok(taken)
}

#[inline]
fn hand_out(event: &mut MaybeUninit<ptl_event_t>, found: Option<(usize, Taken)>) -> Result<()> {
    let (_, taken) = found.ok_or(Status(PTL_EQ_EMPTY))?;
    event.write(taken.event);
    if taken.after_gap { Err(Status(PTL_EQ_DROPPED)) } else { Ok(()) }
}
