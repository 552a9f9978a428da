//! What a machine that outlasts its jobs needs: to see that a node lives, and to leave nothing of a job's connections.

use crate::{Host, Link};
use wire::Nid;

impl Link {
    /// Asks `peer` for a sign of life, and says whether there is a connection to ask on.
    ///
    /// The peer answers as it takes the packet, and neither side sets a timer, so it costs the peer one interrupt.
    pub fn probe(&self, host: &impl Host, peer: Nid) -> bool {
        let Some(slot) = self.table.find(peer) else { return false };
        slot.with(|connection| connection.probe());
        self.pump(host, slot);
        true
    }

    /// Whether a packet has come from `peer` since it was last probed.
    pub fn has_answered(&self, peer: Nid) -> bool {
        self.table.find(peer).and_then(|slot| slot.with(|connection| connection.has_answered())).unwrap_or(false)
    }

    /// Whether a packet has come from `peer` since the last call, or `None` without a connection. If none has, the
    /// peer is [probed](Self::probe).
    pub fn hears(&self, host: &impl Host, peer: Nid) -> Option<bool> {
        let slot = self.table.find(peer)?;
        let heard = slot.with(|connection| connection.listen())?;
        self.pump(host, slot);
        Some(heard)
    }

    /// As [`forget`](Self::forget), for every peer but `kept`. All memory that they took is given back.
    pub fn forget_all_but(&self, host: &impl Host, kept: Nid) {
        let mut peers = self.table.waiting();
        peers.extend(self.table.occupied().filter_map(|slot| slot.with(|connection| connection.peer)));
        peers.into_iter().filter(|&peer| peer != kept).for_each(|peer| self.forget(host, peer));
        self.table.shrink();
    }
}
