//! What a link needs from its surroundings.

use crate::Fragment;
use wire::Nid;

/// A span of time, or the time since some fixed moment, in nanoseconds.
pub type Nanos = u64;

pub(crate) const MICROSECOND: Nanos = 1000;
pub(crate) const MILLISECOND: Nanos = 1000 * MICROSECOND;
pub(crate) const SECOND: Nanos = 1000 * MILLISECOND;
/// The deadline of what has none.
pub(crate) const NEVER: Nanos = Nanos::MAX;

/// The clock, the network and the receiver of messages.
///
/// The link holds no lock when it calls any of these, so they may call [`send`](crate::Link::send) and
/// [`resume`](crate::Link::resume).
pub trait Host {
    /// The time. It never goes back.
    fn now(&self) -> Nanos;

    /// Has `fill` write a datagram of `len` bytes, and sends it to `to`. If there is no buffer just now, the link
    /// tries again shortly.
    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full>;

    /// Whether whatever there is to send to `peer` should wait, to share packets with what is about to follow. A host
    /// that says so owes the link a [`push`](crate::Link::push).
    fn postpones(&self, _peer: Nid) -> bool {
        false
    }

    /// Takes a piece of a message. Refusing it holds back that channel of that peer, and nothing else, until
    /// [`resume`](crate::Link::resume); the same piece then comes again.
    fn deliver(&self, fragment: Fragment<'_>) -> Result<(), Full>;

    /// `peer` has stopped answering or been restarted. What it had begun to send will not be finished.
    fn lost(&self, peer: Nid);

    /// Asks for a call of [`tick`](crate::Link::tick) at `deadline`. Of several requests the earliest counts, and a
    /// tick uses up all that were made before it began.
    fn wake_at(&self, deadline: Nanos);
}

/// There is no room just now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Full;

/// A link's identity and limits.
#[derive(Clone, Copy)]
pub struct Config {
    /// This node.
    pub nid: Nid,
    /// The key that all peers share.
    pub key: [u8; 16],
    /// A random number, new at every start. Connections are numbered from it, which makes all packets of earlier
    /// lives worthless.
    pub nonce: u64,
    /// The longest datagram to send or receive: at least 512 bytes. A connection keeps to the lesser of its two ends'.
    pub max_datagram: usize,
    /// The size of the peer table.
    pub peers: usize,
    /// How many of those slots application traffic cannot claim.
    pub reserved: usize,
    /// For each channel, the most bytes to keep of packets that cannot be delivered yet, from all peers together.
    pub early_bytes: usize,
    /// How long a peer may fail to answer. Time for which this node itself stood still does not count.
    pub patience: Nanos,
    /// Whether application payloads are checked for damage. All peers must agree. If not, the link never looks at a
    /// payload that it sends, so its host may have the system fetch the bytes from where they are.
    pub checks_data: bool,
    /// Whether packets carry tags. Only a simulated network, which can neither damage nor forge one, may go without.
    /// The link then looks at no payload that it sends.
    pub authenticates: bool,
}

impl Config {
    /// The usual size of the peer table.
    pub const PEERS: usize = 128;

    /// The limits that suit a compute node. It never gives up on a peer: one that has been stopped, as by a debugger,
    /// may go on, and it is for the service side to say which nodes are dead.
    pub fn new(nid: Nid, key: [u8; 16], nonce: u64, max_datagram: usize) -> Config {
        let early_bytes = 16 * crate::frame::MAX_DATAGRAM;
        Config {
            nid,
            key,
            nonce,
            max_datagram,
            peers: Self::PEERS,
            reserved: 40,
            early_bytes,
            patience: if nid == Nid::SERVICE { 60 * SECOND } else { Nanos::MAX },
            checks_data: true,
            authenticates: true,
        }
    }
}
