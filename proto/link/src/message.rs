//! What the link carries.

use alloc::sync::Arc;
use wire::Nid;

/// The longest header.
pub const MAX_HEADER: usize = 96;

/// A kind of traffic. Each has its own sequence and credits, so one that stalls holds up no other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// Loads, signals and endings. Authenticated with the machine's key.
    Control,
    /// Forwarded I/O. Authenticated with the machine's key.
    Io,
    /// The ranks' own messages. Checked against damage only.
    Application,
}

impl Channel {
    /// Every channel, the most urgent first. A channel's place here is its value as a number.
    pub const ALL: [Channel; 3] = [Channel::Control, Channel::Io, Channel::Application];

    /// Whether it carries the system's own traffic.
    pub fn is_system(self) -> bool {
        self != Channel::Application
    }
}

/// A message to send: a short header and a payload of any length.
///
/// The link keeps no copy. It reads the payload each time it sends or resends a piece, holding no lock.
pub trait Message: Send + Sync {
    /// The header, of at most [`MAX_HEADER`] bytes.
    fn header(&self) -> &[u8];
    /// The length of the payload.
    fn payload_len(&self) -> u64;
    /// Fills `into` with the payload from `offset` on.
    fn read(&self, offset: u64, into: &mut [u8]);
    /// Called once, holding no lock, when the peer has all of it or never will.
    fn done(&self, outcome: Result<(), PeerLost>);
    /// Whether someone waits for [`done`](Message::done). If so, the peer acknowledges the message at once; if not, it
    /// waits a little for a packet of its own that the acknowledgement can ride on.
    fn is_awaited(&self) -> bool {
        true
    }
}

impl<M: Message + ?Sized> Message for Arc<M> {
    fn header(&self) -> &[u8] {
        M::header(self)
    }

    fn payload_len(&self) -> u64 {
        M::payload_len(self)
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        M::read(self, offset, into);
    }

    fn done(&self, outcome: Result<(), PeerLost>) {
        M::done(self, outcome);
    }

    fn is_awaited(&self) -> bool {
        M::is_awaited(self)
    }
}

/// The peer stopped answering, or has been restarted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PeerLost;

/// A piece of a message that has arrived.
///
/// Pieces from one peer on one channel come exactly once and in order, and one message ends before the next begins,
/// unless the peer is lost in between. A message without payload is one empty piece.
#[derive(Debug, Clone, Copy)]
pub struct Fragment<'a> {
    /// The sender.
    pub from: Nid,
    /// The kind of traffic.
    pub channel: Channel,
    /// The message's header.
    pub header: &'a [u8],
    /// The length of the whole payload.
    pub total: u64,
    /// Where in the payload `bytes` belong.
    pub offset: u64,
    /// The piece.
    pub bytes: &'a [u8],
}
