//! A rank's address space.

use core::sync::atomic::{AtomicI64, AtomicU64};

/// The size of a small page.
pub const PAGE: u64 = 4 << 10;

/// The size of a large page.
pub const LARGE_PAGE: u64 = 2 << 20;

/// What one top-level page table slot covers. A rank lives in the first.
pub const SLOT: u64 = 1 << 39;

/// A program's own mappings lie below this address. QK keeps the rest of the slot.
pub const USER_END: u64 = SLOT - LARGE_PAGE;

/// Where every process can read the [`NodePage`].
pub const NODE_PAGE: u64 = USER_END;

/// Where every process has the vDSO.
pub const VDSO: u64 = NODE_PAGE + PAGE;

/// What QK shows to every process, so that it need not trap. The vDSO's C source repeats the first three fields.
#[derive(Debug, Default)]
#[repr(C)]
pub struct NodePage {
    /// The time-stamp counter at monotonic time 0.
    pub tsc_origin: AtomicU64,
    /// Nanoseconds a tick, times 2^32.
    pub tsc_scale: AtomicU64,
    /// The time of day at monotonic time 0, in nanoseconds since 1970.
    pub unix_origin: AtomicU64,
    /// Nonzero if a process that waits should call `sched_yield` rather than spin.
    pub crowded: AtomicU64,
    /// Raised whenever a SMARTMAP slot loses or changes a mapping; see [`smartmap`](crate::smartmap).
    pub generation: AtomicU64,
    /// Nonzero if a core watches the Portals command rings; see [`portals`](crate::portals).
    pub accelerated: AtomicU64,
    /// On how many cores a thread is waiting for another to give way.
    pub contended: AtomicI64,
}
