//! Puts and gets, and waiting for them to complete.
//!
//! The caller of each answers for its local buffer, and for `pending` outlasting whatever is counted in it.

use crate::Pe;
use crate::memory::Place;
use crate::network::{Admission, Pending};
use crate::waiter::Waiter;
use crate::world::World;
use arithmetic::bulk;
use std::ptr::{slice_from_raw_parts, slice_from_raw_parts_mut};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// A put of up to this many bytes is copied, so that its caller need not wait for the network.
const MOST_COPIED: usize = 16 << 10;

/// A strided get from another node fetches the gaps too if its elements are no further apart than this.
const WIDEST_GAP: usize = 512;

/// It does that in pieces of this size.
const PIECE: usize = 256 << 10;

/// Elements that lie a fixed distance apart on each side. A distance is in bytes, and wraps if it is negative.
#[derive(Clone, Copy)]
pub struct Strides {
    pub size: usize,
    pub count: usize,
    pub local: usize,
    pub remote: usize,
}

impl Strides {
    fn is_contiguous(self) -> bool {
        self.count == 1 || (self.local == self.size && self.remote == self.size)
    }

    /// Each element's offset here and there.
    fn offsets(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.count).map(move |index| (index.wrapping_mul(self.local), index.wrapping_mul(self.remote)))
    }
}

/// Copies a word by one store. `memcpy` may store it twice, and so undo what a PE that waited for it has written since.
#[inline(always)]
pub unsafe fn copy(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller answers for both buffers.
    unsafe {
        match len {
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned()),
            2 => to.cast::<u16>().write_unaligned(from.cast::<u16>().read_unaligned()),
            1 => to.write(from.read()),
            bulk::LONG.. => bulk::copy(to, from, len),
            _ => to.copy_from(from, len),
        }
    }
    // The processor keeps stores in order, and so must the compiler.
    compiler_fence(SeqCst);
}

impl World {
    /// Waits for the right to start an operation on the network.
    pub fn admission(&self) -> Admission<'_> {
        let network = self.network.as_ref().expect("a PE that cannot see all others has opened the network");
        let mut waiter = Waiter::for_answers(self);
        loop {
            match network.admit() {
                Some(admission) => return admission,
                None => waiter.pause(),
            }
        }
    }

    /// Waits until all that `pending` counts is complete.
    #[inline]
    pub fn finish(&self, pending: &Pending) {
        if !pending.is_empty() {
            Waiter::for_answers(self).until(|| pending.is_empty());
        }
    }

    /// Starts operations, and waits for them.
    #[inline(always)]
    pub fn completely(&self, start: impl FnOnce(&Pending)) {
        let pending = Pending::new();
        start(&pending);
        self.finish(&pending);
    }

    /// Starts a put, and returns once `from` may be changed.
    #[inline(always)]
    pub unsafe fn put(&self, pending: &Pending, pe: Pe, to: Place, from: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.memory.direct(pe, to) {
                Some(to) => copy(to, from, len),
                None => self.put_far(pending, pe, to, slice_from_raw_parts(from, len)),
            }
        }
    }

    #[cold]
    unsafe fn put_far(&self, pending: &Pending, pe: Pe, to: Place, bytes: *const [u8]) {
        // SAFETY: the caller's promise.
        unsafe {
            if bytes.len() <= MOST_COPIED {
                self.admission().put(pending, pe, to, bytes, true);
            } else {
                self.completely(|pending| self.admission().put(pending, pe, to, bytes, false));
            }
        }
    }

    /// Starts a put, which may read `from` until it is complete.
    #[inline(always)]
    pub unsafe fn start_put(&self, pending: &Pending, pe: Pe, to: Place, from: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.memory.direct(pe, to) {
                Some(to) => copy(to, from, len),
                None => self.admission().put(pending, pe, to, slice_from_raw_parts(from, len), false),
            }
        }
    }

    /// Starts a get.
    #[inline(always)]
    pub unsafe fn start_get(&self, pending: &Pending, pe: Pe, from: Place, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.memory.direct(pe, from) {
                Some(from) => copy(to, from, len),
                None => self.admission().get(pending, pe, from, slice_from_raw_parts_mut(to, len)),
            }
        }
    }

    /// A whole get.
    #[inline(always)]
    pub unsafe fn get(&self, pe: Pe, from: Place, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.memory.direct(pe, from) {
                Some(from) => copy(to, from, len),
                None => self.get_far(pe, from, slice_from_raw_parts_mut(to, len)),
            }
        }
    }

    #[cold]
    unsafe fn get_far(&self, pe: Pe, from: Place, bytes: *mut [u8]) {
        // SAFETY: the caller's promise.
        self.completely(|pending| unsafe { self.admission().get(pending, pe, from, bytes) });
    }

    /// As [`Self::put`], for strided elements.
    pub unsafe fn put_strided(&self, pending: &Pending, pe: Pe, to: Place, from: *const u8, strides: Strides) {
        // SAFETY: the caller's promise.
        unsafe {
            if strides.is_contiguous() {
                return self.put(pending, pe, to, from, strides.count * strides.size);
            }
            for (local, remote) in strides.offsets() {
                self.put(pending, pe, to.add(remote), from.wrapping_add(local), strides.size);
            }
        }
    }

    /// As [`Self::start_get`], for strided elements.
    pub unsafe fn start_get_strided(&self, pending: &Pending, pe: Pe, from: Place, to: *mut u8, strides: Strides) {
        let Strides { size, count, local, remote } = strides;
        // SAFETY: the caller's promise. The gaps lie between symmetric elements, so they are symmetric too.
        unsafe {
            if strides.is_contiguous() {
                self.start_get(pending, pe, from, to, count * size);
            } else if self.memory.direct(pe, from).is_some() || !(1..=WIDEST_GAP).contains(&remote) {
                for (local, remote) in strides.offsets() {
                    self.start_get(pending, pe, from.add(remote), to.wrapping_add(local), size);
                }
            } else {
                let each = count.min(PIECE / remote);
                let mut piece = vec![0u8; each * remote];
                for first in (0..count).step_by(each) {
                    let part = Strides { count: each.min(count - first), ..strides };
                    self.get(pe, from.add(first * remote), piece.as_mut_ptr(), (part.count - 1) * remote + size);
                    let to = to.wrapping_add(first.wrapping_mul(local));
                    part.offsets()
                        .for_each(|(here, there)| copy(to.wrapping_add(here), piece.as_ptr().add(there), size));
                }
            }
        }
    }
}
