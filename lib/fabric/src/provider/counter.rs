//! Completion counters.

use super::{DomainObject, Object, closable};
use crate::abi::*;
use crate::domain::{Counter, pause};
use std::ffi::c_int;
use std::time::{Duration, Instant};

/// A `fid_cntr` of ours.
pub type CounterObject = Object<fid_cntr>;

static BASE: fi_ops = closable(close);
static OPERATIONS: fi_ops_cntr =
    fi_ops_cntr { size: size_of::<fi_ops_cntr>(), read, readerr, add, set, wait, adderr, seterr };

/// `fi_cntr_open`.
pub unsafe extern "C" fn open(
    domain: *mut fid,
    wanted: *mut fi_cntr_attr,
    out: *mut *mut fid_cntr,
    context: Context,
) -> c_int {
    // SAFETY: the module's contract.
    let (domain, wanted) = unsafe { (DomainObject::of(domain).domain.clone(), &*wanted) };
    if wanted.events != 0 || !matches!(wanted.wait_obj, FI_WAIT_NONE | FI_WAIT_UNSPEC | FI_WAIT_YIELD) {
        return -libc::ENOSYS;
    }
    let head = fid_cntr { fid: fid { fclass: FI_CLASS_CNTR, context, ops: &BASE }, ops: &OPERATIONS };
    let detail = domain.with(|state| state.counters.insert(Counter::default()));
    // SAFETY: the module's contract.
    unsafe { Object { head, domain, detail }.hand_over(out) }
}

unsafe extern "C" fn close(fid: *mut fid) -> c_int {
    let release = |counter: &CounterObject| {
        counter.domain.with(|state| {
            if state.endpoints.iter().flat_map(|(_, endpoint)| endpoint.counters()).any(|bound| bound == counter.detail)
            {
                return Err(libc::EBUSY);
            }
            state.counters.remove(counter.detail);
            Ok(())
        })
    };
    // SAFETY: the module's contract.
    unsafe { CounterObject::close(fid, release) }
}

/// The counter's value after a poll.
unsafe fn polled(fid: *mut fid) -> Counter {
    // SAFETY: the module's contract.
    let counter = unsafe { CounterObject::of(fid) };
    counter.domain.with(|state| {
        state.poll();
        state.counters[counter.detail]
    })
}

/// Defines the functions that read, add to and set one of a counter's two counts.
macro_rules! count {
    ($field:ident: $read:ident, $add:ident, $set:ident) => {
        unsafe extern "C" fn $read(fid: *mut fid) -> u64 {
            // SAFETY: the module's contract.
            unsafe { polled(fid).$field }
        }

        unsafe extern "C" fn $add(fid: *mut fid, value: u64) -> c_int {
            // SAFETY: the module's contract.
            unsafe { change(fid, |counter| counter.$field = counter.$field.wrapping_add(value)) }
        }

        unsafe extern "C" fn $set(fid: *mut fid, value: u64) -> c_int {
            // SAFETY: the module's contract.
            unsafe { change(fid, |counter| counter.$field = value) }
        }
    };
}

count!(successes: read, add, set);
count!(failures: readerr, adderr, seterr);

unsafe fn change(fid: *mut fid, operation: impl FnOnce(&mut Counter)) -> c_int {
    // SAFETY: the module's contract.
    let counter = unsafe { CounterObject::of(fid) };
    counter.domain.with(|state| operation(&mut state.counters[counter.detail]));
    0
}

/// A negative number of milliseconds is no limit.
unsafe extern "C" fn wait(fid: *mut fid, threshold: u64, milliseconds: c_int) -> c_int {
    let deadline = u64::try_from(milliseconds).ok().map(|limit| Instant::now() + Duration::from_millis(limit));
    let mut failures = 0;
    // SAFETY: the module's contract.
    unsafe { change(fid, |counter| failures = counter.failures) };
    loop {
        // SAFETY: the module's contract.
        match unsafe { polled(fid) } {
            counter if counter.successes >= threshold => return 0,
            counter if counter.failures != failures => return -FI_EAVAIL,
            _ if deadline.is_some_and(|deadline| Instant::now() >= deadline) => return -libc::ETIMEDOUT,
            _ => pause(),
        }
    }
}
