//! Heartbeats between neighbours in the tree.
//!
//! Any packet is a sign of life, so a neighbour is asked for one only after a whole round without. Silence is counted
//! in rounds rather than time, so a pause of the listener counts as one round however long it is.

use crate::Peers;
use core::time::Duration;
use wire::Nid;
use wire::control::{Message, Watch};

/// The rounds that [`Watch::silence`] is divided into. A child that misses them all is lost.
pub(crate) const ROUNDS: u32 = 6;

/// The time from one round to the next.
pub fn round(watch: Watch) -> Duration {
    watch.silence / ROUNDS
}

/// For how many rounds a neighbour has not been heard.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Silence(pub u32);

impl Silence {
    /// Ends a round, in which [`Kernel::hears`](crate::Kernel::hears) gave `heard` for `nid`.
    pub fn count(&mut self, nid: Nid, heard: Option<bool>, peers: &mut impl Peers) {
        // A connection that is gone was parted from by a handshake, to make room for another.
        self.0 = if heard == Some(false) { self.0 + 1 } else { 0 };
        // The link repeats a message until it has a receipt, as it does not a probe, so no loss can look like death.
        if heard.is_none() || self.0 == 2 {
            peers.send(nid, &Message::Ping);
        }
    }

    /// Whether a probe has gone unanswered.
    pub fn is_suspect(self) -> bool {
        self.0 >= 2
    }
}
