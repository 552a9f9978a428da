//! The receiving half of one channel from one peer.

use crate::packet::Receipt;
use crate::path::MAX_WINDOW;
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Bounds the memory of packets that cannot be delivered yet. A packet whose turn it is needs none of it, so an empty
/// pool costs time but never stops a channel.
pub struct Pool {
    free: Arc<AtomicUsize>,
}

/// A packet's body, charged to a [`Pool`].
pub struct Kept {
    pub body: Vec<u8>,
    free: Arc<AtomicUsize>,
}

impl Pool {
    pub fn new(bytes: usize) -> Pool {
        Pool { free: Arc::new(AtomicUsize::new(bytes)) }
    }

    /// Copies `body`, if there is room.
    pub fn keep(&self, body: &[u8]) -> Option<Kept> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(body.len()).ok()?;
        self.free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(body.len())).ok()?;
        copy.extend_from_slice(body);
        Some(Kept { body: copy, free: self.free.clone() })
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.free.fetch_add(self.body.len(), Relaxed);
    }
}

/// How far delivery has come within the next packet and the current message.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    /// Pieces of the next packet that were delivered before one was refused.
    pub pieces: usize,
    /// The offset and the total that the next piece must have, in the middle of a message.
    pub within: Option<(u64, u64)>,
}

/// What to do with a data packet.
pub enum Turn {
    /// Deliver it.
    Now(Cursor),
    /// Keep it.
    Later,
    /// Drop it: it has come before, or is beyond all credit.
    Never,
}

#[derive(Default)]
pub struct Inbound {
    next: u64,
    kept: BTreeMap<u64, Kept>,
    cursor: Cursor,
    /// Whether the host has refused a piece.
    pub held: bool,
}

impl Inbound {
    pub fn turn(&self, sequence: u64) -> Turn {
        match sequence.checked_sub(self.next) {
            _ if self.kept.contains_key(&sequence) => Turn::Never,
            Some(0) if !self.held => Turn::Now(self.cursor),
            Some(ahead) if ahead < MAX_WINDOW as u64 => Turn::Later,
            _ => Turn::Never,
        }
    }

    pub fn keep(&mut self, sequence: u64, packet: Kept) {
        self.kept.insert(sequence, packet);
    }

    /// Takes out the next packet, if it is here and may be delivered.
    pub fn take_next(&mut self) -> Option<(Cursor, Kept)> {
        if self.held { None } else { Some((self.cursor, self.kept.remove(&self.next)?)) }
    }

    /// All of the next packet was delivered.
    pub fn advance(&mut self, cursor: Cursor) {
        self.next += 1;
        self.cursor = Cursor { pieces: 0, ..cursor };
    }

    /// A piece of the next packet was refused. The sender repeats the packet unless it is kept.
    pub fn hold(&mut self, cursor: Cursor, packet: Option<Kept>) {
        self.cursor = cursor;
        self.held = true;
        self.kept.extend(packet.map(|packet| (self.next, packet)));
    }

    /// How many packets were delivered.
    pub fn delivered(&self) -> u64 {
        self.next
    }

    pub fn is_within_message(&self) -> bool {
        self.cursor.within.is_some()
    }

    pub fn receipt(&self, credit: u8) -> Receipt {
        let early = self.kept.keys().fold(0, |bits, sequence| bits | 1 << (sequence - self.next));
        Receipt { next: self.next.into(), early: u64::into(early), credit: if self.held { 0 } else { credit } }
    }
}
