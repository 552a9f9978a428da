//! Waiting for, and testing, variables of this PE that others change.

use crate::fault::fatal;
use crate::waiter::Waiter;
use crate::world::World;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{Ordering::Acquire, fence};

/// `SHMEM_CMP_NE`.
pub const NOT_EQUAL: c_int = 2;

/// One of `SHMEM_CMP_*`, as a bit each for whether less, equal and greater meet it.
#[derive(Clone, Copy)]
pub struct Comparison(u8);

impl Comparison {
    #[inline(always)]
    pub fn new(code: c_int) -> Self {
        // In the header's order: EQ, NE, GT, GE, LT, LE.
        match [0b010, 0b101, 0b100, 0b110, 0b001, 0b011].get((code as usize).wrapping_sub(1)) {
            Some(&bits) => Self(bits),
            None => unknown(code),
        }
    }

    /// What `variable` holds, if that compares so with `value`.
    ///
    /// # Safety
    /// It can be read.
    #[inline(always)]
    pub unsafe fn test<T: Copy + Ord>(self, variable: *const T, value: T) -> Option<T> {
        // SAFETY: the caller's promise.
        let found = unsafe { variable.read_volatile() };
        fence(Acquire);
        (self.0 >> (found.cmp(&value) as i8 + 1) & 1 != 0).then_some(found)
    }
}

#[cold]
fn unknown(code: c_int) -> ! {
    fatal!("a wait or test was given the comparison {code}, which is none of SHMEM_CMP_EQ, NE, GT, GE, LT and LE")
}

/// One variable, and what is wanted of it.
#[derive(Clone, Copy)]
pub struct Watch<T> {
    variable: *const T,
    comparison: Comparison,
    value: T,
}

impl<T: Copy + Ord> Watch<T> {
    #[inline(always)]
    pub fn new(world: &World, variable: *const T, comparison: c_int, value: T) -> Self {
        world.memory.source(variable, size_of::<T>(), "the variable of a wait or test");
        Self { variable, comparison: Comparison::new(comparison), value }
    }

    /// The variable's value, if that is as wanted.
    #[inline(always)]
    pub fn test(self) -> Option<T> {
        // SAFETY: it is symmetric, so it can be read.
        unsafe { self.comparison.test(self.variable, self.value) }
    }

    /// The first value that is.
    #[inline(always)]
    pub fn wait(self, world: &World) -> T {
        let mut last = self.value;
        Waiter::for_peers(world).until(|| self.test().map(|found| last = found).is_some());
        last
    }
}

/// An array of variables, some of which may be left out.
pub struct Set<'a> {
    pub world: &'a World,
    pub len: usize,
    /// Nonzero for each that is left out. If it is empty, none is.
    pub status: &'a [c_int],
    /// Whether the variable with this index is as wanted.
    pub is_met: &'a dyn Fn(usize) -> bool,
    /// Whether to wait for the answer to be yes.
    pub waits: bool,
}

impl Set<'_> {
    fn members(&self, first: usize) -> impl Iterator<Item = usize> {
        (first..self.len).chain(0..first).filter(|&index| self.status.get(index).is_none_or(|&status| status == 0))
    }

    /// Tries `attempt` once, or until it succeeds if that is wanted and possible.
    fn persist(&self, mut attempt: impl FnMut() -> bool) -> bool {
        if self.waits && self.members(0).next().is_some() {
            Waiter::for_peers(self.world).until(attempt);
            return true;
        }
        let succeeded = attempt();
        if !succeeded {
            self.world.polled();
        }
        succeeded
    }

    /// Whether each is as wanted, or in a wait, has been.
    pub fn all(&self) -> bool {
        let mut rest = self.members(0).peekable();
        self.persist(|| {
            while rest.next_if(|&index| (self.is_met)(index)).is_some() {}
            rest.peek().is_none()
        })
    }

    /// One that is as wanted. The search starts at random, so that repeated calls come to each.
    pub fn any(&self) -> Option<usize> {
        thread_local!(static SEED: Cell<u64> = const { Cell::new(0) });
        let seed = SEED.replace(SEED.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        let (first, mut found) = ((seed >> u32::BITS) as usize % self.len.max(1), None);
        self.persist(|| {
            found = self.members(first).find(|&index| (self.is_met)(index));
            found.is_some()
        });
        found
    }

    /// How many are as wanted. `note` is given each one's position among those, and its index.
    pub fn some(&self, note: &mut dyn FnMut(usize, usize)) -> usize {
        let mut count = 0;
        self.persist(|| {
            for index in self.members(0).filter(|&index| (self.is_met)(index)) {
                note(count, index);
                count += 1;
            }
            count != 0
        });
        count
    }
}
