//! What endpoints send each other.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// An endpoint's name: its rank, and its number among that rank's endpoints. Nothing has to be looked up to reach it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Address {
    /// The name of endpoint number `endpoint` of `rank`.
    pub fn new(rank: u32, endpoint: u16) -> Self {
        Self(u64::from(endpoint) << u32::BITS | u64::from(rank))
    }

    /// The rank, as Portals numbers it.
    pub fn rank(self) -> u32 {
        self.0 as u32
    }

    /// The endpoint's number in its rank.
    pub fn endpoint(self) -> u16 {
        (self.0 >> u32::BITS) as u16
    }
}

/// What a receive can select a message by, and learns about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Envelope {
    pub source: Address,
    /// Untagged messages have none, and are matched apart from the others.
    pub tag: Option<u64>,
    /// What libfabric calls remote CQ data.
    pub data: Option<u64>,
}

/// Where the bytes of a large message wait to be fetched.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Offer {
    pub address: u64,
    pub length: u64,
    /// The sender's name for it.
    pub id: u64,
}

/// What follows a header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A message's bytes.
    Eager,
    /// An [`Offer`].
    Offer,
    /// The [`Offer`] that has been fetched, or is not wanted.
    Taken,
    /// The [`Offer`] that could not be fetched.
    Failed,
}

/// The start of every packet.
#[derive(Debug, Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    /// How many packets the source has sent to this destination before.
    pub sequence: u64,
    tag: u64,
    data: u64,
    rank: u32,
    endpoint: u16,
    kind: u8,
    present: u8,
}

impl Header {
    const HAS_TAG: u8 = 1;
    const HAS_DATA: u8 = 2;

    /// A header that is still to get its sequence number.
    pub fn new(kind: Kind, Envelope { source, tag, data }: Envelope) -> Self {
        Self {
            sequence: 0,
            tag: tag.unwrap_or(0),
            data: data.unwrap_or(0),
            rank: source.rank(),
            endpoint: source.endpoint(),
            kind: kind as u8,
            present: tag.map_or(0, |_| Self::HAS_TAG) | data.map_or(0, |_| Self::HAS_DATA),
        }
    }

    /// What follows, unless that is nothing that we know.
    pub fn kind(&self) -> Option<Kind> {
        [Kind::Eager, Kind::Offer, Kind::Taken, Kind::Failed].get(usize::from(self.kind)).copied()
    }

    /// Its source, tag and data.
    pub fn envelope(&self) -> Envelope {
        Envelope {
            source: Address::new(self.rank, self.endpoint),
            tag: (self.present & Self::HAS_TAG != 0).then_some(self.tag),
            data: (self.present & Self::HAS_DATA != 0).then_some(self.data),
        }
    }
}
