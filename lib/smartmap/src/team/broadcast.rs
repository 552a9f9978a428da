//! One member's bytes, to all.

use super::{Outgoing, Senders, Team};
use crate::space::Token;
use crate::span::Span;

/// Up to this many bytes go in a post with nothing else.
const SHORT: usize = 1 << 10;

/// From this many bytes on, the two members of a pair each copy half.
const WORTH_SHARING: usize = 16 << 10;

impl Team {
    /// Copies `root`'s `buffer` to every other member's.
    ///
    /// # Safety
    /// Every member's buffer has the same length. The root's can be read, and the others' written.
    #[inline]
    pub unsafe fn broadcast(&mut self, root: usize, buffer: Span) {
        // SAFETY: the caller's promise.
        unsafe {
            if buffer.len <= SHORT {
                self.begin();
                if self.me == root {
                    self.post_bytes(buffer)
                } else {
                    buffer.fill_from(self.read(root))
                }
                self.finish();
            } else if !(self.size() == 2 && buffer.len >= WORTH_SHARING && self.copy_together(root, buffer)) {
                // Buffers of one length cannot be truncated.
                _ = self.transfer(Senders::One(root), Outgoing::Same(buffer), |_| buffer);
            }
        }
    }

    /// In a pair, whoever can see the other's buffer copies. Returns false, to both, if neither can.
    unsafe fn copy_together(&mut self, root: usize, buffer: Span) -> bool {
        self.begin();
        let ours = self.space.window.token(buffer);
        // SAFETY: the slot is claimed, and aligned for a token.
        unsafe { self.claim().start.cast::<Option<Token>>().write(ours) };
        self.post();
        // SAFETY: the peer has posted the same.
        let theirs = unsafe { self.read(1 - self.me).start.cast::<Option<Token>>().read() };
        if let Some(token) = theirs {
            self.space.refresh();
            let peer = Span::new(self.space.address(token), buffer.len);
            let half = (buffer.len / 2).next_multiple_of(64);
            // SAFETY: the peer has lent its buffer, and the two of us write different parts of the target.
            unsafe {
                match (self.me == root, ours.is_some()) {
                    (true, true) => peer.skip(half).fill_from(buffer.skip(half)),
                    (true, false) => peer.fill_from(buffer),
                    (false, true) => buffer.part(0, half).fill_from(peer),
                    (false, false) => buffer.fill_from(peer),
                }
            }
        }
        self.finish();
        if ours.is_some() {
            self.settle(self.step);
        }
        ours.or(theirs).is_some()
    }
}
