//! Finds our state for a communicator's handle.
//!
//! The state is an attribute of the communicator, so MPI tells us when it goes, in whatever way, before its handle can
//! mean another. A table in front spares most calls from asking MPI, and needs no lock.

use super::abi::Handle;
use super::communicator::Communicator;
use super::library::{Library, output};
use super::session::do_not_copy;
use super::{Failure, Outcome, Session, check};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// A place in the table. A communicator keeps it until it is freed, and others that hash there do without.
#[derive(Default)]
struct Place {
    handle: AtomicUsize,
    /// Null for a communicator that is left to MPI.
    state: AtomicPtr<Communicator>,
}

const FREE: usize = 0;
const BEING_FILLED: usize = 1;

/// The communicators that have had a collective.
pub struct Registry {
    key: c_int,
    places: Box<[Place; 1 << Self::BITS]>,
}

impl Registry {
    const BITS: u32 = 9;

    /// The registry of an MPI that has started.
    pub fn new(mpi: &Library) -> Outcome<Self> {
        // SAFETY: the callbacks have the types that MPI expects.
        let key = output(|key| unsafe { (mpi.Comm_create_keyval)(do_not_copy, forget, key, null_mut()) })?;
        Ok(Self { key, places: Box::new(std::array::from_fn(|_| Place::default())) })
    }

    /// The state for `handle`, which the first call makes together with the other ranks.
    ///
    /// # Safety
    /// The caller is in a collective call on that communicator, of which MPI allows one at a time, and keeps the
    /// result no longer than that.
    #[inline]
    pub unsafe fn find<'a>(&self, session: &Session, handle: Handle) -> Outcome<&'a mut Communicator> {
        let handle = session.mpi.abi.clean(handle);
        let place = &self.places[handle.hash(Self::BITS)];
        // SAFETY: the caller's promise.
        unsafe {
            let is_here = place.handle.load(Acquire) == handle.0 && handle.0 > BEING_FILLED;
            let state = if is_here { place.state.load(Relaxed) } else { self.look_up(session, handle, place)? };
            state.as_mut().ok_or(Failure::Declined)
        }
    }

    #[cold]
    unsafe fn look_up(&self, session: &Session, handle: Handle, place: &Place) -> Outcome<*mut Communicator> {
        let mpi = &session.mpi;
        if handle == mpi.comm_null || handle.0 <= BEING_FILLED {
            return Err(Failure::Declined);
        }
        let mut state = null_mut();
        // SAFETY: the caller passes a communicator, and all its ranks come this way in their first collective.
        unsafe {
            if output(|found| (mpi.Comm_get_attr)(handle, self.key, &mut state, found))? == 0 {
                state = Communicator::new(session, handle)?.map_or(null_mut(), |new| Box::into_raw(new.into())).cast();
                check((mpi.Comm_set_attr)(handle, self.key, state))?;
            }
        }
        if place.handle.compare_exchange(FREE, BEING_FILLED, Acquire, Relaxed).is_ok() {
            place.state.store(state.cast(), Relaxed);
            place.handle.store(handle.0, Release);
        }
        Ok(state.cast())
    }
}

unsafe extern "C" fn forget(handle: Handle, _: c_int, state: *mut c_void, _: *mut c_void) -> c_int {
    let Some(session) = Session::get() else { return 0 };
    let handle = session.mpi.abi.clean(handle);
    _ = session.registry.places[handle.hash(Registry::BITS)].handle.compare_exchange(handle.0, FREE, Release, Relaxed);
    if !state.is_null() {
        // SAFETY: `look_up` made the box, and no call is using a communicator that is being freed.
        unsafe { Box::from_raw(state.cast::<Communicator>()).dissolve(session) };
    }
    0
}
