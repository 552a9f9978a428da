//! Letters with bytes that are carried but never made, and the datagrams that hold them.
//!
//! A block that passes by reference has *ballast* in place of its contents. The link cuts, numbers, repeats and
//! delivers ballast like any bytes, and it takes the same time and counts as the same memory. But nobody writes, keeps
//! or reads it.

use crate::memory;
use engine::{Header, Letter};
use link::{Fragment, Message, PeerLost};
use std::cell::Cell;

thread_local! {
    /// The address and the length of the ballast that the link last asked for.
    static UNWRITTEN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Ballast, and then a letter.
pub struct Parcel {
    ballast: u64,
    letter: Letter,
}

impl Parcel {
    pub fn new(ballast: u64, bytes: Vec<u8>) -> Self {
        memory::charge(ballast as isize);
        Self { ballast, letter: Letter::new(bytes).expect("a system message is at most wire::MAX_MESSAGE long") }
    }
}

impl Message for Parcel {
    fn header(&self) -> &[u8] {
        self.letter.header()
    }

    fn payload_len(&self) -> u64 {
        self.ballast + self.letter.payload_len()
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        let unwritten = into.len().min(self.ballast.saturating_sub(offset) as usize);
        if unwritten > 0 {
            UNWRITTEN.set((into.as_ptr().addr(), unwritten));
        }
        self.letter.read(offset.saturating_sub(self.ballast), &mut into[unwritten..]);
    }

    fn done(&self, outcome: Result<(), PeerLost>) {
        memory::charge(-(self.ballast as isize));
        self.letter.done(outcome);
    }

    fn is_awaited(&self) -> bool {
        self.letter.is_awaited()
    }
}

/// The length of the ballast in the parcel that `piece` is of, and what `piece` holds of the letter.
pub fn unpack(piece: Fragment<'_>) -> (u64, Option<Fragment<'_>>) {
    let total = Header::parse(piece.header).map_or(piece.total, |header| header.length.get());
    let ballast = piece.total - total;
    let bytes = piece.bytes.get(ballast.saturating_sub(piece.offset) as usize..).filter(|bytes| !bytes.is_empty());
    (ballast, bytes.map(|bytes| Fragment { total, offset: piece.offset.saturating_sub(ballast), bytes, ..piece }))
}

/// A datagram, without the bytes of its ballast.
#[derive(Clone, Copy, Default)]
pub struct Datagram<'a> {
    pub head: &'a [u8],
    pub ballast: usize,
    pub tail: &'a [u8],
}

impl<'a> Datagram<'a> {
    /// Has `fill` write one into `room`.
    pub fn write(room: &'a mut [u8], fill: impl FnOnce(&mut [u8])) -> Self {
        UNWRITTEN.set((room.as_ptr_range().end.addr(), 0));
        fill(room);
        let (address, ballast) = UNWRITTEN.get();
        let (head, rest) = room.split_at(address - room.as_ptr().addr());
        Self { head, ballast, tail: &rest[ballast..] }
    }

    /// Its length on the wire.
    pub fn len(self) -> usize {
        self.head.len() + self.ballast + self.tail.len()
    }

    /// All of it. That may be laid out in `room`, with whatever was there as its ballast.
    pub fn unfold(self, room: &'a mut [u8]) -> &'a [u8] {
        if self.ballast == 0 {
            return self.head;
        }
        room[..self.head.len()].copy_from_slice(self.head);
        room[self.head.len() + self.ballast..self.len()].copy_from_slice(self.tail);
        &room[..self.len()]
    }
}
