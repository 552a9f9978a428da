//! How a real node joins a standing machine, and how nodes find each other.
//!
//! A [`Notice`] is one UDP datagram, on the socket that carries the link's. None is sent again as such: whoever needs an
//! answer asks again. [`Member`] is the node's side.
//!
//! ```text
//! node                               machine
//!   Call ---------------------------->         under the machine's key
//!   <----------------------- Challenge
//!   Call, with the challenge -------->
//!   <--------------------------- Admit         or Refuse
//!   <--------------------------- Probe         under the link's key, once a second
//!   Answer -------------------------->
//! ```
//!
//! A recording is worthless. What a node acts on names the random number of its boot, and the machine admits it only
//! for a challenge that serves once. The link's key follows from the machine's and from a random number of the daemon's,
//! so nothing that was sent under one daemon is authentic under the next.

mod member;

pub use member::{Member, Step};

use crate::Nid;
use alloc::{string::String, vec::Vec};
use core::fmt;
use core::hash::Hasher;
use core::net::SocketAddr;
use serde::{Deserialize, Serialize};
use siphasher::sip128::{Hasher128, SipHasher24};

/// The UDP port of every node, and of a machine that is given no other.
pub const PORT: u16 = 0xca7a;

/// The most bytes of text in a notice, so that it fits any Ethernet.
pub const MAX_TEXT: usize = 1024;

/// What a notice starts with. A datagram of the link's starts with its tag, which is as good as random.
const MAGIC: &[u8; 8] = b"CATAMNT\0";

/// The release and the build of a program, as text. A node's must be its machine's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build([u8; 32]);

impl Build {
    /// The build that `text` names. What exceeds 32 bytes is left out.
    pub fn new(text: &str) -> Build {
        let mut bytes = [0; _];
        bytes.iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = byte);
        Build(bytes)
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default().escape_ascii().fmt(f)
    }
}

/// What a node says of itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Its Ethernet address, by which the machine knows it again.
    pub mac: [u8; 6],
    /// A random number, new at every boot.
    pub boot: u64,
    /// The id that its command line asks for.
    pub nid: Option<Nid>,
    /// What wrote its image.
    pub build: Build,
    /// Its cores.
    pub cores: u32,
    /// Its bytes of memory.
    pub memory: u64,
}

/// A random number, new at every start of a machine's daemon.
pub type Life = [u8; 16];

/// A datagram that is not the link's. `boot` is always that of the node concerned.
///
/// The first four kinds must never change, so that a node of any release is told why it cannot join.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each kind explains its fields")]
pub enum Notice {
    /// A node asks to join.
    Call { identity: Identity, challenge: Option<u64> },
    /// It may not, for now.
    Refuse { boot: u64, cause: String },
    /// A node that was admitted in `life` has not been probed for a while.
    Remind { mac: [u8; 6], boot: u64, life: Life },
    /// A node is no longer part of the machine, and must boot again.
    Reset { boot: u64, cause: String },
    /// The node is to call again, with this number.
    Challenge { boot: u64, challenge: u64 },
    /// The node is `nid`. The link, and the kinds below, use the [`link_key`] of `life`.
    Admit { boot: u64, nid: Nid, life: Life },
    /// Asks for a sign of life. `round` only rises.
    Probe { boot: u64, round: u64 },
    /// Gives one.
    Answer { nid: Nid, boot: u64, round: u64 },
    /// A datagram for `nid` was passed on, and the next should go straight to `address`. `serial` only rises.
    Route { boot: u64, serial: u64, nid: Nid, address: SocketAddr, mac: Option<[u8; 6]> },
    /// What a node has written on its console, after `offset` earlier bytes.
    Console { nid: Nid, boot: u64, offset: u64, text: crate::Bytes },
}

impl Notice {
    /// The datagram, authenticated with `key`.
    pub fn seal(&self, key: &[u8; 16]) -> Vec<u8> {
        let body = postcard::to_allocvec(self).expect("a notice holds only sequences of known length");
        [&MAGIC[..], &digest(key, MAGIC, &body).to_le_bytes(), &body].concat()
    }

    /// The notice in `datagram`, if it was sealed with `key`.
    pub fn open(key: &[u8; 16], datagram: &[u8]) -> Option<Notice> {
        let (tag, body) = datagram.strip_prefix(MAGIC)?.split_first_chunk()?;
        // One comparison of whole numbers, so that its time does not tell how much of a forged tag was right.
        (u128::from_le_bytes(*tag) == digest(key, MAGIC, body)).then(|| postcard::from_bytes(body).ok())?
    }
}

/// Whether `datagram` is meant as a notice, and not for the link.
pub fn is_notice(datagram: &[u8]) -> bool {
    datagram.starts_with(MAGIC)
}

/// Whether `datagram` claims to be one of the notices that a node seals with the machine's key.
pub fn is_request(datagram: &[u8]) -> bool {
    let body = datagram.get(MAGIC.len() + size_of::<u128>()..).unwrap_or_default();
    matches!(postcard::from_bytes(body), Ok(Notice::Call { .. } | Notice::Remind { .. }))
}

/// The key of a machine's link during one life of its daemon.
pub fn link_key(key: &[u8; 16], life: &Life) -> [u8; 16] {
    digest(key, b"link key", life).to_le_bytes()
}

/// What a node at `address` must repeat to be admitted, when that Ethernet address has been `admissions` times before.
pub fn challenge(link_key: &[u8; 16], identity: &Identity, address: SocketAddr, admissions: u64) -> u64 {
    digest(link_key, b"question", &crate::encode(&(identity, address, admissions))) as u64
}

/// No `purpose` starts with a kind of the link's packets, so no digest can stand in for the tag of one.
fn digest(key: &[u8; 16], purpose: &[u8; 8], bytes: &[u8]) -> u128 {
    let mut hasher = SipHasher24::new_with_key(key);
    hasher.write(purpose);
    hasher.write(bytes);
    hasher.finish128().as_u128()
}
