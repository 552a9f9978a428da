//! Atomic operations on a word of any PE. They are the processor's own, whether this PE or Portals carries them out.

use crate::Pe;
use crate::fault::fatal;
use crate::memory::Place;
use crate::network::Pending;
use crate::transfer::copy;
use crate::world::World;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The bytes in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Four = 4,
    Eight = 8,
}

/// What is done to a word. A narrow one takes the low half of each value.
#[derive(Debug, Clone, Copy)]
pub enum Change {
    Nothing,
    Set(u64),
    Add(u64),
    And(u64),
    Or(u64),
    Xor(u64),
    /// Set it if it is what is expected.
    Replace {
        expected: u64,
        value: u64,
    },
}

/// An aligned word of symmetric memory on some PE.
#[derive(Clone, Copy)]
pub struct Word {
    pe: Pe,
    place: Place,
    width: Width,
}

impl Word {
    #[inline(always)]
    pub fn new(pe: Pe, place: Place, width: Width) -> Self {
        if !place.offset.is_multiple_of(width as usize) {
            misaligned(width);
        }
        Self { pe, place, width }
    }
}

#[cold]
fn misaligned(width: Width) -> ! {
    fatal!("the address of an atomic operation, signal or lock is not aligned to {} bytes", width as usize)
}

/// Returns the former value.
#[inline(always)]
unsafe fn apply(address: *mut u8, width: Width, change: Change) -> u64 {
    macro_rules! apply_as {
        ($atomic:ty) => {{
            // SAFETY: the caller passes the address of a `Word`.
            let word = unsafe { <$atomic>::from_ptr(address.cast()) };
            match change {
                Change::Nothing => word.load(SeqCst),
                Change::Set(value) => word.swap(value as _, SeqCst),
                Change::Add(value) => word.fetch_add(value as _, SeqCst),
                Change::And(value) => word.fetch_and(value as _, SeqCst),
                Change::Or(value) => word.fetch_or(value as _, SeqCst),
                Change::Xor(value) => word.fetch_xor(value as _, SeqCst),
                Change::Replace { expected, value } => {
                    word.compare_exchange(expected as _, value as _, SeqCst, SeqCst).unwrap_or_else(|found| found)
                }
            }
        }};
    }
    match width {
        Width::Four => apply_as!(AtomicU32).into(),
        Width::Eight => apply_as!(AtomicU64),
    }
}

impl World {
    /// Changes `word`, and returns its former value.
    #[inline(always)]
    pub fn fetch(&self, word: Word, change: Change) -> u64 {
        match self.memory.direct(word.pe, word.place) {
            // SAFETY: it is a `Word`.
            Some(address) => unsafe { apply(address, word.width, change) },
            None => self.fetch_far(word.pe, word.place, word.width, change),
        }
    }

    #[cold]
    fn fetch_far(&self, pe: Pe, place: Place, width: Width, change: Change) -> u64 {
        let mut former = 0u64;
        let to = (&raw mut former).cast();
        // SAFETY: both locals outlast the operation.
        self.completely(|pending| unsafe { self.admission().atomic(pending, pe, place, width, change, to) });
        former
    }

    /// Starts to change `word`.
    #[inline(always)]
    pub fn update(&self, pending: &'static Pending, word: Word, change: Change) {
        let Word { pe, place, width } = word;
        // SAFETY: it is a `Word`, and there is no buffer.
        unsafe {
            match (self.memory.direct(pe, place), change, width) {
                (Some(at), Change::Set(value), Width::Four) => {
                    AtomicU32::from_ptr(at.cast()).store(value as u32, Release)
                }
                (Some(at), Change::Set(value), Width::Eight) => AtomicU64::from_ptr(at.cast()).store(value, Release),
                (Some(at), ..) => _ = apply(at, width, change),
                (None, ..) => self.admission().atomic(pending, pe, place, width, change, std::ptr::null_mut()),
            }
        }
    }

    /// Starts to change `word`, and to bring its former value to `former`.
    ///
    /// # Safety
    /// That has room for it until the operation is complete.
    pub unsafe fn start_fetch(&self, pending: &'static Pending, word: Word, change: Change, former: *mut u8) {
        let Word { pe, place, width } = word;
        // SAFETY: it is a `Word`, and the caller answers for `former`.
        unsafe {
            match self.memory.direct(pe, place) {
                Some(at) => copy(former, apply(at, width, change).to_le_bytes().as_ptr(), width as usize),
                None => self.admission().atomic(pending, pe, place, width, change, former),
            }
        }
    }
}
