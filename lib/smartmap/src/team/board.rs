//! The memory through which the members of a team talk, and a rank's stock of it.

use super::Team;
use crate::node::anonymous;
use crate::span::Span;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU64, Ordering};

/// How many slots a board has, and so how far a member can get ahead of the slowest.
pub const DEPTH: u64 = 4;

/// The bytes of a slot's data that share a cache line with its step.
pub const FIRST_LINE: usize = 56;

/// The bytes of a slot's data. Beyond a power of two, so that the slots' first lines fall in different cache sets.
pub const SLOT_BYTES: usize = (64 << 10) + 120;

/// One post.
#[repr(C, align(128))]
pub struct Slot {
    /// The step in which it was made.
    pub step: AtomicU64,
    data: UnsafeCell<[u8; SLOT_BYTES]>,
}

impl Slot {
    /// What was posted.
    #[inline]
    pub fn data(&self) -> Span {
        Span::new(self.data.get().cast(), SLOT_BYTES)
    }
}

/// The last barrier that each of a pair has reached. In one cache line, whose journey brings the peer's news too.
#[repr(C, align(128))]
pub struct Gate(pub [AtomicU64; 2]);

/// One member's posts. It starts as zeros, and its step numbers only ever rise, even from one team to the next: so an
/// old post is never taken for a new one, and a slow member of the old team still reads the truth in `finished`.
#[repr(C)]
pub struct Board {
    /// The last step in which the member has done with its peers' posts and buffers.
    pub(super) finished: AtomicU64,
    /// Used if the member is the first of two.
    pub(super) gate: Gate,
    slots: [Slot; DEPTH as usize],
}

// SAFETY: the order of steps keeps a slot's data from being written while it is read.
unsafe impl Sync for Board {}

impl Board {
    #[inline]
    pub(super) fn slot(&self, step: u64) -> &Slot {
        &self.slots[(step % DEPTH) as usize]
    }

    /// The last step that was taken on it.
    pub fn last_step(&self) -> u64 {
        self.finished.load(Ordering::Relaxed)
    }

    /// Where it is.
    pub fn address(&self) -> *mut u8 {
        std::ptr::from_ref(self).cast_mut().cast()
    }
}

/// A rank's boards, of which each team that it is in takes one.
pub struct Boards {
    /// The address of the memory set aside for them, or `None` if peers can see any memory.
    reserved: Option<usize>,
    made: usize,
    free: Vec<&'static Board>,
    /// Teams that this rank has left, whose slower members may still read its board.
    left: Vec<Team>,
}

impl Boards {
    const MAX: usize = 128;

    /// Boards in `reserved`, which is [`wire::smartmap::BOARDS_BYTES`] of zeros, or else in new memory.
    pub fn new(reserved: Option<Span>) -> Self {
        const { assert!(Self::MAX * size_of::<Board>() <= wire::smartmap::BOARDS_BYTES as usize) };
        Self { reserved: reserved.map(|span| span.start as usize), made: 0, free: Vec::new(), left: Vec::new() }
    }

    /// A board that nobody uses, if there is one.
    pub fn take(&mut self) -> Option<&'static Board> {
        self.free.extend(self.left.extract_if(.., |team| team.is_quiet()).map(|team| team.boards[team.me]));
        self.free.pop().or_else(|| self.make())
    }

    fn make(&mut self) -> Option<&'static Board> {
        let address = match self.reserved {
            _ if self.made == Self::MAX => return None,
            Some(start) => (start + self.made * size_of::<Board>()) as *mut u8,
            None => anonymous(size_of::<Board>(), libc::PROT_READ | libc::PROT_WRITE)?,
        };
        self.made += 1;
        // SAFETY: the memory is aligned, all zeros, and never unmapped.
        Some(unsafe { &*address.cast() })
    }

    /// Takes back a board that no team was made with.
    pub fn put_back(&mut self, board: &'static Board) {
        self.free.push(board);
    }

    /// Takes back the board of `team`, as soon as its other members have caught up.
    pub fn leave(&mut self, team: Team) {
        self.left.push(team);
    }
}
