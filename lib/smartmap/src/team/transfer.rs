//! Moving bytes from members to members, which is all that gathers, scatters and all-to-alls do.
//!
//! A sender posts a [`Head`], a [`Piece`] for each reader, and whatever data it has copied. Each reader pulls its
//! piece, so a receiving buffer can be anywhere.

use super::Team;
use super::board::{FIRST_LINE, SLOT_BYTES};
use crate::space::Token;
use crate::span::Span;

/// A piece up to this long is copied even if it could be lent, as its sender then need not wait for the reader.
const EAGER: usize = 1 << 10;

const LINE: usize = 64;

/// Who sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Senders {
    /// Every member.
    All,
    /// Every member, from the very memory that it receives in.
    AllInPlace,
    /// This member.
    One(usize),
}

/// What a member sends.
#[derive(Clone, Copy)]
pub enum Outgoing<'a> {
    /// These bytes, to every member.
    Same(Span),
    /// To each member, the bytes that this gives for it.
    Each(&'a dyn Fn(usize) -> Span),
}

/// More was sent to this member than it had room for. The transfer is complete apart from that.
#[derive(Debug, PartialEq, Eq)]
pub struct Truncated;

#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Head {
    /// The bytes that each round brings of a piece that is copied.
    window: u32,
    /// Whether there is one piece for all readers.
    same: bool,
    /// Whether some piece is in the sender's own buffer.
    lent: bool,
    /// Whether the sender needs another round.
    more: bool,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Piece {
    token: Token,
    len: usize,
}

impl Team {
    /// Sends `outgoing`, if this member is among `senders`, and puts what each sender has for it at `incoming(sender)`.
    ///
    /// # Safety
    /// What is sent can be read, and what `incoming` gives can be written.
    #[inline]
    pub unsafe fn transfer(
        &mut self,
        senders: Senders,
        outgoing: Outgoing,
        incoming: impl Fn(usize) -> Span,
    ) -> Result<(), Truncated> {
        let sends = !matches!(senders, Senders::One(sender) if sender != self.me);
        let (mut whole, mut lent_in) = (true, None);
        for round in 0.. {
            self.begin();
            let mut more = false;
            // SAFETY: the caller's promise.
            unsafe {
                if sends {
                    let head = self.offer(outgoing, senders != Senders::AllInPlace, round);
                    more = head.more;
                    lent_in = lent_in.or(head.lent.then_some(self.step));
                    if round == 0 {
                        let (target, source) = (incoming(self.me), outgoing.to(self.me));
                        whole &= source.len <= target.len;
                        target.fill_from(source);
                    }
                }
                let mut pull = |team: &mut Self, sender| {
                    let (head, source) = team.piece_from(sender);
                    let target = incoming(sender).skip(round * head.window as usize);
                    whole &= source.len <= target.len;
                    more |= head.more;
                    target.fill_from(source);
                };
                match senders {
                    Senders::One(sender) if !sends => pull(self, sender),
                    Senders::One(_) => {}
                    Senders::All | Senders::AllInPlace => {
                        self.peers().for_each(|peer| pull(self, peer));
                        self.all_have_begun();
                    }
                }
            }
            self.finish();
            if !more {
                break;
            }
        }
        if let Some(step) = lent_in {
            self.settle(step);
        }
        if whole { Ok(()) } else { Err(Truncated) }
    }

    /// Gives block `m` of every member's `sent` to member `m`. They may be the same memory.
    ///
    /// # Safety
    /// Both are a block of `len` bytes for each member, with the same `len` for all. One can be read, the other written.
    #[inline]
    pub unsafe fn all_to_all(&mut self, sent: Span, received: Span, len: usize) {
        let block = |row: Span, member: usize| row.part(member * len, len);
        // SAFETY: the caller's promise.
        unsafe {
            if sent.len > 2 * EAGER {
                let senders = if sent.start == received.start { Senders::AllInPlace } else { Senders::All };
                // Blocks of one length cannot be truncated.
                _ = self.transfer(senders, Outgoing::Each(&|peer| block(sent, peer)), |peer| block(received, peer));
                return;
            }
            // Short rows are posted as they are. One of a pair leaves out its own block, to fill fewer cache lines.
            let (me, is_pair) = (self.me, self.size() == 2);
            self.begin();
            self.post_bytes(if is_pair { block(sent, 1 - me) } else { sent });
            block(received, me).fill_from(block(sent, me));
            for peer in self.peers() {
                block(received, peer).fill_from(block(self.read(peer), if is_pair { 0 } else { me }));
            }
        }
        self.all_have_begun();
        self.finish();
    }

    /// Puts every member's `mine` at the leader's `incoming(member)`.
    ///
    /// # Safety
    /// As for [`Self::transfer`]. Only the leader calls `incoming`.
    pub unsafe fn gather(&mut self, mine: Span, incoming: impl Fn(usize) -> Span) -> Result<(), Truncated> {
        let leads = self.me == 0;
        let outgoing = |reader| if reader == 0 { mine } else { Span::EMPTY };
        // SAFETY: the caller's promise.
        unsafe {
            self.transfer(
                Senders::All,
                Outgoing::Each(&outgoing),
                |from| if leads { incoming(from) } else { Span::EMPTY },
            )
        }
    }

    /// Puts the leader's `outgoing(member)` at every member's `mine`.
    ///
    /// # Safety
    /// As for [`Self::transfer`]. Only the leader calls `outgoing`.
    pub unsafe fn scatter(&mut self, outgoing: impl Fn(usize) -> Span, mine: Span) -> Result<(), Truncated> {
        // SAFETY: the caller's promise.
        unsafe { self.transfer(Senders::One(0), Outgoing::Each(&outgoing), |_| mine) }
    }

    /// Posts this round's part of `outgoing`, which can be read. A piece that is lent goes whole, in the first round.
    #[inline]
    unsafe fn offer(&mut self, outgoing: Outgoing, may_lend: bool, round: usize) -> Head {
        let data = self.claim().start;
        let same = matches!(outgoing, Outgoing::Same(_));
        let pieces = if same { self.size().min(2) } else { self.size() } - 1;
        let mut used = size_of::<Head>() + pieces * size_of::<Piece>();
        let window = ((SLOT_BYTES - used - LINE) as u32 / pieces.max(1) as u32) & !(LINE as u32 - 1);
        let mut head = Head { window, same, lent: false, more: false };
        for (index, reader) in self.peers().take(pieces).enumerate() {
            let source = outgoing.to(reader);
            let piece = match self.space.window.token(source).filter(|_| may_lend && source.len > EAGER) {
                Some(_) if round != 0 => Piece::default(),
                Some(token) => {
                    head.lent = true;
                    Piece { token, len: source.len }
                }
                None => {
                    let rest = source.skip(round * window as usize);
                    let part = rest.part(0, window as usize);
                    head.more |= rest.len > part.len;
                    if part.len > FIRST_LINE {
                        used += data.wrapping_add(used).align_offset(LINE);
                    }
                    let copy = Span::new(data.wrapping_add(used), part.len);
                    used += part.len;
                    // SAFETY: a window for each piece fits the slot, each from the start of a line.
                    unsafe { copy.fill_from(part) };
                    Piece { token: self.space.window.shared_token(copy.start), len: part.len }
                }
            };
            // SAFETY: the slot is claimed, and aligned for the pieces after the head.
            unsafe { data.add(size_of::<Head>()).cast::<Piece>().add(index).write(piece) };
        }
        // SAFETY: as above.
        unsafe { data.cast::<Head>().write(head) };
        self.post();
        head
    }

    /// Waits for `sender`'s offer, and finds this member's bytes in it.
    #[inline]
    fn piece_from(&mut self, sender: usize) -> (Head, Span) {
        let data = self.read(sender).start;
        // SAFETY: the sender has posted a head, and pieces in the order of its `peers`.
        let (head, piece) = unsafe {
            let head = data.cast::<Head>().read();
            let distance = if self.me > sender { self.me - sender } else { self.me + self.size() - sender };
            let index = if head.same { 0 } else { distance - 1 };
            (head, data.add(size_of::<Head>()).cast::<Piece>().add(index).read())
        };
        self.space.refresh();
        (head, Span::new(self.space.address(piece.token), piece.len))
    }
}

impl Outgoing<'_> {
    #[inline]
    fn to(&self, reader: usize) -> Span {
        match self {
            Self::Same(span) => *span,
            Self::Each(span_for) => span_for(reader),
        }
    }
}
