//! SMARTMAP: the ranks of a job on one node see each other's memory, one addition away.
//!
//! Unmapping interrupts no peer. It raises [`NodePage::generation`](crate::layout::NodePage::generation) instead.
//! Before a thread touches an address that a peer gave it, it reads the generation, and if that is not the value that
//! it read before its last [`FLUSH`], it flushes again. A thread that does not may reach stale memory, though never
//! outside its job.

use crate::FIRST_CALL;
use crate::layout::SLOT;

/// Makes the calling process the one that its rank's slot shows, until it execs or exits, and shows it the other
/// slots. Returns the local rank; a second call by the same process does too. `EBUSY` if another process has the slot.
pub const ATTACH: u64 = FIRST_CALL;

/// Flushes the calling core's TLB.
pub const FLUSH: u64 = FIRST_CALL + 1;

/// The lower half of an address space has 256 slots, and the first is the rank's own.
pub const MAX_LOCAL_RANKS: u32 = 255;

/// Where an attached process sees what local rank `local` has at `address`, which is below [`SLOT`].
pub const fn remote(local: u32, address: u64) -> u64 {
    (local as u64 + 1) * SLOT + address
}
