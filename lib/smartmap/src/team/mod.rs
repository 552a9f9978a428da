//! Collectives among ranks that see each other's memory. They work on bytes, and know nothing of MPI.
//!
//! Each member has a [`Board`] that the others read. All members go through the same numbered *steps*. In a step a
//! member may *post* in one of its board's slots, and read the others' posts; then it marks the step *finished*. A
//! slot is written again [`DEPTH`] steps later, once everyone has finished with it, so a member that only sends need
//! not wait for its readers. A short post shares a cache line with its step's number, and costs one line's journey.
//!
//! A member either copies its data into a slot, a window at a time, or *lends* its buffer by posting a token for it.
//! It decides that alone, and says so in the post, so members with different kinds of buffer still agree on the steps.

mod board;
mod broadcast;
mod reduce;
#[cfg(test)]
mod tests;
mod transfer;

pub use arithmetic::{Element, Kernel, Operation};
pub use board::{Board, Boards};
pub use reduce::Reduction;
pub use transfer::{Outgoing, Senders, Truncated};

use crate::space::Space;
use crate::span::Span;
use board::{DEPTH, FIRST_LINE, Slot};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The most members of a team. With more, a slot would have no room for a piece for each.
pub const MAX_MEMBERS: usize = 512;

/// Up to this many members each read all the others' posts. More gather in a tree in which each has this many children.
const RADIX: usize = 8;

/// How a member waits.
#[derive(Clone, Copy)]
pub struct Patience {
    /// Keeps the member's other work going. The peer that it waits for may depend on that.
    pub progress: fn(),
    /// Whether that peer may need this member's core.
    pub crowded: bool,
}

impl Patience {
    /// Polls between two calls of `progress`: about a microsecond, within which most waits end.
    const POLLS: u32 = 64;
    /// After this many calls of `progress` the wait is long, and a yield costs nothing that matters.
    const TURNS: u32 = 256;

    #[inline]
    fn until(self, mut ready: impl FnMut() -> bool) {
        let mut turns = 0;
        loop {
            for _ in 0..if self.crowded { 1 } else { Self::POLLS } {
                if ready() {
                    return;
                }
                std::hint::spin_loop();
            }
            (self.progress)();
            if self.crowded || turns == Self::TURNS {
                std::thread::yield_now();
            } else {
                turns += 1;
            }
        }
    }
}

/// One member's side of a team. Every member makes the same calls, in the same order.
pub struct Team {
    me: usize,
    boards: Box<[&'static Board]>,
    space: Space,
    patience: Patience,
    /// The present step, or between calls the last one.
    step: u64,
    /// A step that every member is known to have finished.
    settled: u64,
    /// Kept between calls, so that none allocates.
    views: Vec<reduce::View>,
}

impl Team {
    /// Member `me` of the team with these `boards`. `last_step` is the same for all, and no board has seen a later one.
    pub fn new(me: usize, boards: Box<[&'static Board]>, last_step: u64, space: Space, patience: Patience) -> Self {
        boards[me].finished.store(last_step, Release);
        let views = Vec::with_capacity(boards.len());
        Self { me, boards, space, patience, step: last_step, settled: last_step, views }
    }

    /// This member's number.
    pub fn me(&self) -> usize {
        self.me
    }

    /// How many members there are.
    pub fn size(&self) -> usize {
        self.boards.len()
    }

    /// Returns once every member has called.
    #[inline]
    pub fn barrier(&mut self) {
        self.begin();
        if let [first, _] = *self.boards {
            let (mine, theirs) = (&first.gate.0[self.me & 1], &first.gate.0[!self.me & 1]);
            mine.store(self.step, Release);
            self.patience.until(|| theirs.load(Acquire) >= self.step);
            self.all_have_begun();
        } else {
            self.claim();
            self.exchange();
        }
        self.finish();
    }

    /// Returns once member 0 has called.
    pub fn follow_leader(&mut self) {
        self.begin();
        if self.me == 0 {
            self.claim();
            self.post();
        } else {
            self.read(0);
        }
        self.finish();
    }

    /// Whether no peer will read this member's board again, unless it makes another call.
    fn is_quiet(&self) -> bool {
        self.space.refresh();
        self.boards.iter().all(|board| board.finished.load(Acquire) >= self.step)
    }

    #[inline]
    fn begin(&mut self) {
        self.space.refresh();
        self.step += 1;
    }

    #[inline]
    fn slot(&self, member: usize) -> &'static Slot {
        self.boards[member].slot(self.step)
    }

    /// Waits until this step's slot is free, and returns its data.
    #[inline]
    fn claim(&mut self) -> Span {
        if self.settled + DEPTH < self.step {
            self.settle(self.step - DEPTH);
        }
        self.slot(self.me).data()
    }

    /// Waits until every member has finished `step`.
    fn settle(&mut self, step: u64) {
        let mut earliest = self.step - 1;
        for peer in self.peers() {
            self.patience.until(|| {
                let finished = self.boards[peer].finished.load(Acquire);
                if finished >= step {
                    earliest = earliest.min(finished);
                }
                finished >= step
            });
        }
        self.settled = earliest;
    }

    /// Shows the peers what has been written to the claimed slot.
    #[inline]
    fn post(&self) {
        self.slot(self.me).step.store(self.step, Release);
    }

    /// Posts `bytes`, which can be read and fit a slot.
    #[inline(always)]
    unsafe fn post_bytes(&mut self, bytes: Span) {
        let data = self.claim();
        // SAFETY: the caller's promise. Readers poll the first line, so it is written last and changes hands once.
        unsafe {
            data.skip(FIRST_LINE).fill_from(bytes.skip(FIRST_LINE));
            data.part(0, FIRST_LINE).fill_from(bytes);
        }
        self.post();
    }

    /// Waits for `member`'s post, and returns its data.
    #[inline]
    fn read(&mut self, member: usize) -> Span {
        let slot = self.slot(member);
        self.patience.until(|| slot.step.load(Acquire) == self.step);
        if self.size() == 2 && member != self.me {
            self.all_have_begun();
        }
        slot.data()
    }

    /// Posts, and waits until every member has.
    #[inline]
    fn exchange(&mut self) {
        if self.size() <= RADIX {
            self.post();
            self.peers().for_each(|peer| _ = self.read(peer));
        } else {
            self.children().for_each(|child| _ = self.read(child));
            self.post();
            self.read(0);
        }
        self.all_have_begun();
    }

    #[inline]
    fn all_have_begun(&mut self) {
        self.settled = self.step - 1;
    }

    #[inline]
    fn finish(&self) {
        self.boards[self.me].finished.store(self.step, Release);
    }

    /// The other members, starting with the next, so that not all of them turn to the same one at once.
    #[inline]
    fn peers(&self) -> impl Iterator<Item = usize> + use<> {
        (self.me + 1..self.size()).chain(0..self.me)
    }

    fn children(&self) -> Range<usize> {
        RADIX * self.me + 1..self.size().min(RADIX * (self.me + 1) + 1)
    }
}
