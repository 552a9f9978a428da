//! Portals. Commands and events lie in rings in the process's own memory, so polling takes no trap, and one trap
//! submits any number of commands. QK trusts nothing in the rings: a process that damages them harms only itself.
//!
//! While [`NodePage::accelerated`](crate::layout::NodePage::accelerated) is set, another core carries out commands as
//! soon as [`CommandRing::submitted`] counts them. [`SUBMIT`] is then just a way to wait for them without spinning.
//!
//! The calls return zero, unless said otherwise, or a negated `errno`. One that waits returns `EINTR` for a signal, and can be repeated.

use crate::FIRST_PORTALS_CALL;
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Release};
use engine::{Command, Event, Handle, Tally};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `open(flavor, *CommandRing, *mut Identity)` gives the calling process an interface, until it closes it, execs or
/// exits. `EBUSY` if it has that one already, or another process of its rank has any; `ENOMEM`.
pub const OPEN: u64 = FIRST_PORTALS_CALL;

/// `close(flavor)` refuses new requests, waits for whatever is under way, and gives the interface up.
pub const CLOSE: u64 = FIRST_PORTALS_CALL + 1;

/// `submit(flavor)` carries out the commands in the interface's ring, in order. It waits for any that is busy.
pub const SUBMIT: u64 = FIRST_PORTALS_CALL + 2;

/// `wait(*Watch, count, nanoseconds)` sleeps until one of up to [`MAX_WATCHES`] queues and counters changes or is freed.
/// `ETIMEDOUT` if the time, which may be [`FOREVER`], passes first.
pub const WAIT: u64 = FIRST_PORTALS_CALL + 3;

/// `disturbances()` returns how many traps, this one included, and interrupts the calling core has taken for its rank.
pub const DISTURBANCES: u64 = FIRST_PORTALS_CALL + 4;

/// The most queues and counters that one call can wait for.
pub const MAX_WATCHES: usize = engine::limits::QUEUES as usize;

/// As a time to wait: no limit.
pub const FOREVER: u64 = u64::MAX;

/// The commands that a ring holds.
pub const COMMAND_SLOTS: u64 = 64;

/// Who a process is, as its messages are stamped.
#[derive(Debug, Clone, Copy, Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct Identity {
    /// Its node.
    pub nid: u32,
    /// Its process id, which is its local rank.
    pub pid: u32,
    /// Its rank.
    pub rank: u32,
    /// How many ranks its job has.
    pub size: u32,
    /// Its user.
    pub uid: u32,
}

/// A queue or a counter to wait for.
#[derive(Debug, Clone, Copy, FromBytes, Immutable)]
#[repr(C)]
pub struct Watch {
    /// The queue or counter.
    pub queue: Handle,
    /// The wait ends when [`EventRing::written`], or [`CounterCell::changes`], is not this.
    pub seen: u64,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, IntoBytes, Immutable)]
#[repr(C)]
pub struct Completion {
    /// Zero, or the number of an [`engine::Error`].
    pub error: u64,
    /// Its result, if there is no error.
    pub value: u64,
}

/// One command, in cache lines of its own.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct CommandSlot {
    /// Written by the process.
    pub command: Command,
    /// Written by QK.
    pub completion: Completion,
}

/// An interface's commands. Command number `n` is in slot `n % COMMAND_SLOTS`.
#[derive(Debug)]
#[repr(C)]
pub struct CommandRing {
    /// How many the process has written.
    pub submitted: Count,
    /// How many QK has completed.
    pub completed: Count,
    /// The commands.
    pub slots: [CommandSlot; COMMAND_SLOTS as usize],
}

impl CommandRing {
    /// How far into a ring the slot of command number `sequence` lies.
    pub const fn slot_offset(sequence: u64) -> u64 {
        offset_of!(Self, slots) as u64 + sequence % COMMAND_SLOTS * size_of::<CommandSlot>() as u64
    }
}

/// A count that has a cache line to itself.
#[derive(Debug)]
#[repr(C, align(64))]
pub struct Count(pub AtomicU64);

/// The start of an event queue. The [`Event`]s of its [`engine::Ring`] follow.
///
/// QK does not wait for a slot to be taken. So having copied event `n`, a reader checks that `written - n` is still
/// less than the number of slots.
#[derive(Debug)]
#[repr(C)]
pub struct EventRing {
    /// How many events QK has stored.
    pub written: Count,
    /// How many the process has taken. Flow control goes by it.
    pub taken: Count,
}

impl EventRing {
    /// How far into a ring slot number `slot` lies.
    pub const fn slot_offset(slot: u64) -> u64 {
        size_of::<Self>() as u64 + slot * size_of::<Event>() as u64
    }
}

/// Where a process reads a counter.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct CounterCell {
    /// See [`Tally::success`].
    pub success: AtomicU64,
    /// See [`Tally::failure`].
    pub failure: AtomicU64,
    /// See [`Tally::changes`].
    pub changes: AtomicU64,
    /// For the process's own use.
    pub owner: AtomicU64,
}

const _: () = assert!(size_of::<CounterCell>() as u64 == Tally::CELL);

impl CounterCell {
    /// The offsets and values of the words that show `tally`, in the order in which they must be stored.
    pub fn words(tally: Tally) -> [(usize, u64); 3] {
        [
            (offset_of!(Self, failure), tally.failure),
            (offset_of!(Self, success), tally.success),
            (offset_of!(Self, changes), tally.changes),
        ]
    }

    /// Stores those words.
    pub fn show(&self, tally: Tally) {
        self.failure.store(tally.failure, Release);
        self.success.store(tally.success, Release);
        self.changes.store(tally.changes, Release);
    }
}
