//! Counting events (section 3.14).

use super::waiting::{array, wait};
use super::{Out, enter, execute_on, required};
use crate::backend;
use crate::{Result, Status, interface};
use core::ffi::{c_int, c_uint};
use core::sync::atomic::Ordering::Acquire;
use engine::{Action, Command, Count, Handle};
use portals_sys::*;

#[unsafe(no_mangle)]
extern "C" fn PtlCTAlloc(ni: ptl_handle_ni_t, ct: Out<ptl_handle_ct_t>) -> c_int {
    enter(|| {
        required(ct)?.write(interface::of(Handle(ni)).alloc_counter(Handle(ni))?.0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlCTFree(ct: ptl_handle_ct_t) -> c_int {
    enter(|| interface::of(Handle(ct)).free_counter(Handle(ct)))
}

#[unsafe(no_mangle)]
extern "C" fn PtlCTCancelTriggered(ct: ptl_handle_ct_t) -> c_int {
    enter(|| execute_on(Handle(ct), Command::Cancel))
}

#[unsafe(no_mangle)]
extern "C" fn PtlCTGet(ct: ptl_handle_ct_t, event: Out<ptl_ct_event_t>) -> c_int {
    enter(|| {
        interface::of(Handle(ct)).flush()?;
        backend::current().progress();
        required(event)?.write(value(Handle(ct))?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn PtlCTWait(ct: ptl_handle_ct_t, test: ptl_size_t, event: Out<ptl_ct_event_t>) -> c_int {
    enter(|| {
        required(event)?.write(first_to_reach(&[ct], &[test], PTL_TIME_FOREVER)?.1);
        Ok(())
    })
}

/// # Safety
/// `cts` and `tests` point to `size` elements each.
#[unsafe(no_mangle)]
unsafe extern "C" fn PtlCTPoll(
    cts: *const ptl_handle_ct_t,
    tests: *const ptl_size_t,
    size: c_uint,
    timeout: ptl_time_t,
    event: Out<ptl_ct_event_t>,
    which: Out<c_uint>,
) -> c_int {
    enter(|| {
        let (event, which) = (required(event)?, required(which)?);
        // SAFETY: The caller's promise.
        let (cts, tests) = unsafe { (array(cts, size)?, array(tests, size)?) };
        let (index, value) = first_to_reach(cts, tests, timeout)?;
        which.write(index as c_uint);
        event.write(value);
        Ok(())
    })
}

actions! {
    fn PtlCTSet / PtlTriggeredCTSet(ct: ptl_handle_ct_t, value: ptl_ct_event_t) {
        (ct, Action::Set(Handle(ct), Count { success: value.success, failure: value.failure }))
    }

    fn PtlCTInc / PtlTriggeredCTInc(ct: ptl_handle_ct_t, more: ptl_ct_event_t) {
        (ct, Action::Add(Handle(ct), Count { success: more.success, failure: more.failure }))
    }
}

#[inline]
fn value(counter: Handle) -> Result<ptl_ct_event_t> {
    let cell = interface::of(counter).cell(counter)?;
    Ok(ptl_ct_event_t { success: cell.success.load(Acquire), failure: cell.failure.load(Acquire) })
}

/// Waits up to `timeout` for one of `cts` to reach its test, or to count a failure.
#[inline]
fn first_to_reach(
    cts: &[ptl_handle_ct_t],
    tests: &[ptl_size_t],
    timeout: ptl_time_t,
) -> Result<(usize, ptl_ct_event_t)> {
    let look =
        |index: usize, ct| Ok(Some(value(ct)?).filter(|value| value.success >= tests[index] || value.failure > 0));
    wait(cts, timeout, look)?.ok_or(Status(PTL_CT_NONE_REACHED))
}
