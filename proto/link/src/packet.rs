//! The layout of a datagram, and its authentication.
//!
//! A datagram is a tag, a [`Header`], and for [`Kind::Data`] a body of one or more pieces of messages. Every header
//! says all that its sender knows of the connection, so any packet makes up for the acknowledgements lost before it.

use crate::{Channel, Fragment, MAX_HEADER};
use core::hash::Hasher;
use siphasher::sip128::{Hasher128, SipHasher24};
use wire::Nid;
use xxhash_rust::xxh64::xxh64;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes, Unaligned};

const TAG: usize = size_of::<u128>();
/// The bytes of a datagram that come before its body.
pub const PREFIX: usize = TAG + size_of::<Header>();
/// The most bytes that a datagram with one piece needs beside the payload.
pub const MAX_OVERHEAD: usize = PREFIX + size_of::<PieceHeader>() + MAX_HEADER;

/// What a packet is for. A new layout takes new values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(u8)]
pub enum Kind {
    /// Asks for a connection. It alone has no `destination`.
    Hello = 1,
    /// Grants one.
    Welcome,
    /// Refuses one for now: the table is full.
    Busy,
    /// The sender does not have this connection, and never will.
    Unknown,
    /// Only the header.
    #[default]
    Ack,
    /// Pieces of messages.
    Data,
}

/// What a receiver has of one channel.
#[derive(Debug, Clone, Copy, Default, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub struct Receipt {
    /// The sequence number of the first packet that is not delivered.
    pub next: U64,
    /// Bit `i` is set if packet `next + i` is kept.
    pub early: U64,
    /// How many packets from `next` on may be sent. Zero holds the channel back.
    pub credit: u8,
}

/// The start of every packet.
#[derive(Debug, Clone, Copy, Default, TryFromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    pub kind: Kind,
    /// The channel of the body; in a `Hello`, the one that the connection is wanted for.
    pub channel: u8,
    /// Asks for an answer without delay.
    pub urgent: bool,
    pub from: U32,
    pub to: U32,
    /// The sender's number for the connection.
    pub source: U64,
    /// The receiver's number for it.
    pub destination: U64,
    /// Counts all of the sender's packets on this connection from 1. What is sent again gets a new number.
    pub number: U64,
    /// The highest `number` that the sender has seen.
    pub echo: U64,
    /// The body's place in its channel; in a `Hello` or a `Welcome`, the longest datagram that the connection may carry.
    pub sequence: U64,
    /// How many data packets the sender has made, on all channels, and one more for each that has a queue.
    pub promised: U64,
    /// How many times the sender has offered to part.
    pub offers: U32,
    /// How many of the receiver's offers it has declined.
    pub declined: U32,
    pub receipts: [Receipt; Channel::ALL.len()],
}

impl Header {
    /// An answer to this packet from a node that keeps nothing of it.
    pub fn refusal(&self, kind: Kind) -> Header {
        let (source, destination) = (self.destination, self.source);
        Header { kind, from: self.to, to: self.from, source, destination, ..Header::default() }
    }
}

/// A packet whose tag is right and whose body is well formed.
pub struct Packet<'a> {
    pub header: &'a Header,
    pub from: Nid,
    pub channel: Channel,
    pub body: &'a [u8],
}

/// The secret that tags are made with.
pub struct Key {
    hasher: Option<SipHasher24>,
    checks_data: bool,
}

impl Key {
    /// Without a `key`, every tag is 0.
    pub fn new(key: Option<&[u8; 16]>, checks_data: bool) -> Key {
        Key { hasher: key.map(SipHasher24::new_with_key), checks_data }
    }

    /// Completes `datagram`, whose body is in place.
    pub fn seal(&self, header: &Header, datagram: &mut [u8]) {
        let (prefix, body) = datagram.split_at_mut(PREFIX);
        prefix[..TAG].copy_from_slice(&self.tag(header, body).to_le_bytes());
        prefix[TAG..].copy_from_slice(header.as_bytes());
    }

    /// Checks `datagram`.
    pub fn open<'a>(&self, datagram: &'a [u8]) -> Option<Packet<'a>> {
        let (tag, rest) = datagram.split_first_chunk()?;
        let (header, body) = Header::try_ref_from_prefix(rest).ok()?;
        let channel = *Channel::ALL.get(usize::from(header.channel))?;
        // One comparison of whole numbers, so that its time does not tell how much of a forged tag was right.
        if u128::from_le_bytes(*tag) != self.tag(header, body) {
            return None;
        }
        let packet = Packet { header, from: Nid(header.from.get()), channel, body };
        let mut pieces = Pieces { from: packet.from, channel, rest: body };
        pieces.by_ref().for_each(drop);
        (pieces.rest.is_empty() && body.is_empty() != (header.kind == Kind::Data)).then_some(packet)
    }

    /// Every header is authenticated, since it carries receipts for all channels. The application's body enters only
    /// as a checksum, which is several times faster, or as its length.
    fn tag(&self, header: &Header, body: &[u8]) -> u128 {
        let Some(mut hasher) = self.hasher else { return 0 };
        hasher.write(header.as_bytes());
        if header.channel == Channel::Application as u8 {
            hasher.write(&if self.checks_data { xxh64(body, 0) } else { body.len() as u64 }.to_le_bytes());
        } else {
            hasher.write(body);
        }
        hasher.finish128().as_u128()
    }
}

/// Comes before each piece's message header and bytes.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct PieceHeader {
    pub total: U64,
    pub offset: U64,
    pub len: U32,
    pub header_len: u8,
}

/// The pieces in a body, up to the first that is malformed.
pub struct Pieces<'a> {
    pub from: Nid,
    pub channel: Channel,
    pub rest: &'a [u8],
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Fragment<'a>;

    fn next(&mut self) -> Option<Fragment<'a>> {
        let (piece, rest) = PieceHeader::ref_from_prefix(self.rest).ok()?;
        let (header, rest) = rest.split_at_checked(piece.header_len.into())?;
        let (bytes, rest) = rest.split_at_checked(piece.len.get() as usize)?;
        let (total, offset) = (piece.total.get(), piece.offset.get());
        if header.len() > MAX_HEADER || offset.checked_add(bytes.len() as u64)? > total {
            return None;
        }
        self.rest = rest;
        Some(Fragment { from: self.from, channel: self.channel, header, total, offset, bytes })
    }
}
