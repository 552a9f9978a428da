//! The system's own messages: Portals puts to [`Pid::SYSTEM`](crate::Pid::SYSTEM), handed over whole.

use crate::Header;
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use link::{Fragment, Full, Message, PeerLost};
use wire::{MAX_MESSAGE, Nid};

/// What a message costs beside its bytes, so that empty ones are bounded too.
const BOOKKEEPING: usize = 64;

/// A message for another node's [`Mailbox`].
pub struct Letter {
    header: Header,
    bytes: Vec<u8>,
}

impl Letter {
    /// A put of `bytes`, unless they are more than [`MAX_MESSAGE`].
    pub fn new(bytes: Vec<u8>) -> Option<Letter> {
        (bytes.len() <= MAX_MESSAGE).then(|| Letter { header: Header::system_put(bytes.len() as u64), bytes })
    }
}

impl Message for Letter {
    fn header(&self) -> &[u8] {
        self.header.bytes()
    }

    fn payload_len(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        into.copy_from_slice(&self.bytes[offset as usize..][..into.len()]);
    }

    /// The link reports a lost peer once, which is all that a sender of letters needs.
    fn done(&self, _: Result<(), PeerLost>) {}

    fn is_awaited(&self) -> bool {
        false
    }
}

/// Gathers the letters of one channel, in bounded memory.
///
/// Room for a whole letter is set aside when its first piece comes, so letters that have begun can always finish.
pub struct Mailbox {
    free: usize,
    /// For each sender in the middle of a letter, its length and what has come of it.
    partial: BTreeMap<Nid, (usize, Vec<u8>)>,
    whole: VecDeque<(Nid, Vec<u8>)>,
    /// The least room that a refused letter needs.
    wanted: Option<usize>,
}

impl Mailbox {
    /// A mailbox with room for `letters` of the greatest length, or more shorter ones.
    pub const fn new(letters: usize) -> Mailbox {
        let free = letters * (MAX_MESSAGE + BOOKKEEPING);
        Mailbox { free, partial: BTreeMap::new(), whole: VecDeque::new(), wanted: None }
    }

    /// Takes a piece from the link. What is not part of a letter is dropped.
    pub fn accept(&mut self, piece: Fragment<'_>) -> Result<(), Full> {
        if piece.total > MAX_MESSAGE as u64 || !Header::parse(piece.header).is_some_and(|put| put.is_system_put()) {
            return Ok(());
        }
        let (total, mut bytes) = match self.partial.remove(&piece.from) {
            Some(begun) => begun,
            None if piece.offset == 0 => (piece.total as usize, self.set_aside(piece.total as usize)?),
            None => return Ok(()),
        };
        bytes.extend_from_slice(&piece.bytes[..piece.bytes.len().min(total - bytes.len())]);
        if bytes.len() == total {
            self.whole.push_back((piece.from, bytes));
        } else {
            self.partial.insert(piece.from, (total, bytes));
        }
        Ok(())
    }

    fn set_aside(&mut self, len: usize) -> Result<Vec<u8>, Full> {
        let cost = len + BOOKKEEPING;
        if cost > self.free {
            self.wanted = Some(self.wanted.map_or(cost, |wanted| wanted.min(cost)));
            return Err(Full);
        }
        self.free -= cost;
        Ok(Vec::with_capacity(len))
    }

    /// The oldest whole letter, and its sender.
    pub fn take(&mut self) -> Option<(Nid, Vec<u8>)> {
        self.whole.pop_front().inspect(|(_, bytes)| self.free += bytes.len() + BOOKKEEPING)
    }

    /// Drops what `peer` has begun and will never finish.
    pub fn peer_lost(&mut self, peer: Nid) {
        if let Some((total, _)) = self.partial.remove(&peer) {
            self.free += total + BOOKKEEPING;
        }
    }

    /// Whether a refused letter would now fit, so that the caller must [`resume`](link::Link::resume) the channel.
    /// It says so once. Ask after [`take`](Self::take) and [`peer_lost`](Self::peer_lost).
    pub fn reopens(&mut self) -> bool {
        self.wanted.take_if(|wanted| *wanted <= self.free).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec;
    use core::ops::Range;
    use link::Channel;

    fn offer(mailbox: &mut Mailbox, from: u32, letter: &Letter, part: Range<usize>) -> Result<(), Full> {
        let (header, total, offset) = (letter.header(), letter.payload_len(), part.start as u64);
        let mut bytes = vec![0; part.len()];
        letter.read(offset, &mut bytes);
        mailbox.accept(Fragment { from: Nid(from), channel: Channel::Control, header, total, offset, bytes: &bytes })
    }

    #[test]
    fn letters_of_different_senders_do_not_mix() {
        let mut mailbox = Mailbox::new(1);
        let [first, second] = [b"abcd", b"wxyz"].map(|text| Letter::new(text.to_vec()).unwrap());
        offer(&mut mailbox, 1, &first, 0..2).unwrap();
        offer(&mut mailbox, 2, &second, 0..1).unwrap();
        assert_eq!(mailbox.take(), None);
        offer(&mut mailbox, 2, &second, 1..4).unwrap();
        offer(&mut mailbox, 1, &first, 2..4).unwrap();
        assert_eq!(mailbox.take(), Some((Nid(2), b"wxyz".to_vec())));
        assert_eq!(mailbox.take(), Some((Nid(1), b"abcd".to_vec())));
    }

    #[test]
    fn a_full_mailbox_reopens_when_a_letter_is_taken_or_its_sender_lost() {
        let mut mailbox = Mailbox::new(1);
        let [long, empty] = [MAX_MESSAGE, 0].map(|len| Letter::new(vec![7; len]).unwrap());
        offer(&mut mailbox, 1, &long, 0..1).unwrap();
        assert_eq!(offer(&mut mailbox, 2, &empty, 0..0), Err(Full));
        assert!(!mailbox.reopens());
        mailbox.peer_lost(Nid(1));
        assert!(mailbox.reopens() && !mailbox.reopens());

        offer(&mut mailbox, 2, &empty, 0..0).unwrap();
        assert_eq!(offer(&mut mailbox, 3, &long, 0..1), Err(Full));
        assert_eq!(mailbox.take(), Some((Nid(2), vec![])));
        assert!(mailbox.reopens());
    }

    #[test]
    fn what_is_too_long_is_neither_sent_nor_kept() {
        let bytes = vec![0; MAX_MESSAGE + 1];
        assert!(Letter::new(bytes.clone()).is_none());
        let mut mailbox = Mailbox::new(2);
        let letter = Letter { header: Header::system_put(bytes.len() as u64), bytes };
        offer(&mut mailbox, 1, &letter, 0..MAX_MESSAGE + 1).unwrap();
        assert_eq!(mailbox.take(), None);
    }
}
