//! The sending half of one channel to one peer.

use crate::host::{NEVER, Nanos};
use crate::packet::{PieceHeader, Receipt};
use crate::path::{MAX_WINDOW, Path};
use crate::{Message, PeerLost};
use alloc::{collections::VecDeque, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use zerocopy::IntoBytes;

/// A message in the link's care. Its `done` is called when the last reference goes, and so never while another core
/// still reads it. No reference may be the last to go under a lock.
pub struct Outgoing<M: Message + ?Sized = dyn Message> {
    delivered: AtomicBool,
    header_len: u8,
    total: u64,
    awaited: bool,
    message: M,
}

impl Outgoing {
    pub fn new(message: impl Message + 'static) -> Arc<Outgoing> {
        let (header_len, total, awaited) = (message.header().len(), message.payload_len(), message.is_awaited());
        assert!(header_len <= crate::MAX_HEADER, "a header of {header_len} bytes is too long for the link");
        Arc::new(Outgoing { delivered: AtomicBool::new(false), header_len: header_len as u8, total, awaited, message })
    }

    fn overhead(&self) -> usize {
        size_of::<PieceHeader>() + usize::from(self.header_len)
    }
}

impl<M: Message + ?Sized> Drop for Outgoing<M> {
    fn drop(&mut self) {
        self.message.done(if *self.delivered.get_mut() { Ok(()) } else { Err(PeerLost) });
    }
}

/// Messages that wait their turn.
pub type Queue = VecDeque<Arc<Outgoing>>;

struct Piece {
    of: Arc<Outgoing>,
    offset: u64,
    len: usize,
}

impl Piece {
    fn is_last(&self) -> bool {
        self.offset + self.len as u64 == self.of.total
    }
}

/// What one data packet carries. Messages that had to wait share a packet, so a flood of small ones costs few frames.
pub struct Body {
    pieces: Vec<Piece>,
    /// Its length in bytes.
    pub len: usize,
}

impl Body {
    /// Reads the pieces from their messages into `into`, which is `len` long.
    pub fn write(&self, mut into: &mut [u8]) {
        for &Piece { ref of, offset, len } in &self.pieces {
            let (prefix, bytes, rest);
            (prefix, rest) = into.split_at_mut(of.overhead());
            (bytes, into) = rest.split_at_mut(len);
            let (ours, theirs) = prefix.split_at_mut(size_of::<PieceHeader>());
            let (total, header_len) = (of.total.into(), of.header_len);
            let header = PieceHeader { total, offset: offset.into(), len: (len as u32).into(), header_len };
            ours.copy_from_slice(header.as_bytes());
            theirs.copy_from_slice(of.message.header());
            if len > 0 {
                of.message.read(offset, bytes);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// For all we know, it is under way.
    Sent,
    /// The peer has seen a later packet. This one is lost unless it turns up by then.
    Overtaken(Nanos),
    /// It is to be sent again.
    Lost,
    /// There was no buffer for it.
    Unsent,
    /// The peer keeps it, but has not delivered it.
    Kept,
}

/// A packet that is not yet delivered.
struct Flight {
    body: Arc<Body>,
    fate: Fate,
    /// The number and the time of its last sending.
    number: u64,
    sent_at: Nanos,
}

impl Flight {
    fn is_under_way(&self) -> bool {
        matches!(self.fate, Fate::Sent | Fate::Overtaken(_))
    }
}

/// A data packet to send now.
pub struct Departure {
    pub body: Arc<Body>,
    pub sequence: u64,
    pub urgent: bool,
    pub again: bool,
}

/// What the connection allows of the next packet.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// The congestion window.
    pub window: usize,
    /// The longest body.
    pub room: usize,
    /// Whether a further message may be begun.
    pub begin: bool,
}

#[derive(Default)]
pub struct Outbound {
    pub queue: Queue,
    /// How much of the first queued message is in packets.
    offset: u64,
    /// The sequence number of the first flight.
    first: u64,
    flights: VecDeque<Flight>,
    credit: usize,
    /// Since when the peer holds the channel back.
    held_since: Option<Nanos>,
    /// Packets sent since the last urgent one.
    unasked: usize,
}

impl Outbound {
    pub fn with_queue(queue: Queue) -> Outbound {
        Outbound { queue, ..Outbound::default() }
    }

    /// Whether the peer has every message that was begun.
    pub fn is_drained(&self) -> bool {
        self.flights.is_empty() && self.offset == 0
    }

    /// The least number of packets that the peer will have had in the end.
    pub fn promised(&self) -> u64 {
        self.first + self.flights.len() as u64 + u64::from(!self.queue.is_empty())
    }

    /// Whether a receipt should come soon.
    pub fn expects_receipt(&self) -> bool {
        self.held_since.is_none() && !self.flights.is_empty()
    }

    pub fn held_since(&self) -> Option<Nanos> {
        self.held_since
    }

    /// When the next overtaken packet is given up.
    pub fn deadline(&self) -> Nanos {
        let deadlines = self.flights.iter().filter_map(|flight| match flight.fate {
            Fate::Overtaken(deadline) => Some(deadline),
            _ => None,
        });
        deadlines.min().unwrap_or(NEVER)
    }

    /// Chooses what packet `number` is to carry: something lost, else something new.
    pub fn depart(&mut self, allowance: Allowance, number: u64, now: Nanos) -> Option<Departure> {
        if self.credit == 0 || self.flights.iter().filter(|flight| flight.is_under_way()).count() >= allowance.window {
            return None;
        }
        let index = match self.flights.iter().position(|flight| matches!(flight.fate, Fate::Lost | Fate::Unsent)) {
            Some(index) => index,
            None if self.flights.len() < self.credit => {
                let body = Arc::new(self.cut(allowance)?);
                self.flights.push_back(Flight { body, fate: Fate::Unsent, number, sent_at: now });
                self.flights.len() - 1
            }
            None => return None,
        };
        self.unasked = if self.flights.len() == 1 { 1 } else { self.unasked + 1 };
        let flight = &mut self.flights[index];
        let again = flight.fate == Fate::Lost;
        (flight.fate, flight.number, flight.sent_at) = (Fate::Sent, number, now);
        // Two receipts a window keep a stream flowing.
        let urgent = again
            || self.unasked >= allowance.window.min(self.credit) / 2
            || flight.body.pieces.iter().any(|piece| piece.of.awaited && piece.is_last());
        if urgent {
            self.unasked = 0;
        }
        Some(Departure { body: flight.body.clone(), sequence: self.first + index as u64, urgent, again })
    }

    /// Takes a packet's worth from the queue. Only a packet's first piece may leave its message unfinished, so a
    /// message that fits a packet is never split.
    fn cut(&mut self, Allowance { room, begin, .. }: Allowance) -> Option<Body> {
        let mut body = Body { pieces: Vec::new(), len: 0 };
        while let Some(message) = self.queue.front().filter(|_| begin || self.offset > 0) {
            let Some(room) = (room - body.len).checked_sub(message.overhead()) else { break };
            let len = (message.total - self.offset).min(room as u64) as usize;
            let piece = Piece { of: message.clone(), offset: self.offset, len };
            if piece.is_last() {
                self.offset = 0;
                self.queue.pop_front();
            } else if body.pieces.is_empty() {
                self.offset += len as u64;
            } else {
                break;
            }
            body.len += piece.of.overhead() + len;
            body.pieces.push(piece);
        }
        (body.len > 0).then_some(body)
    }

    /// Packet `number` found no buffer.
    pub fn unsent(&mut self, number: u64) {
        if let Some(flight) = self.flights.iter_mut().find(|flight| flight.number == number && flight.is_under_way()) {
            flight.fate = Fate::Unsent;
        }
    }

    /// Takes in the peer's newest receipt, written when it had seen packet `echo`. Delivered packets go to `retired`,
    /// for the caller to drop once it holds no lock.
    pub fn settle(&mut self, receipt: &Receipt, echo: u64, now: Nanos, path: &mut Path, retired: &mut Vec<Arc<Body>>) {
        let delivered = receipt.next.get().checked_sub(self.first).filter(|&count| count <= self.flights.len() as u64);
        let Some(delivered) = delivered.map(|count| count as usize) else { return };
        self.credit = usize::from(receipt.credit).min(MAX_WINDOW);
        self.held_since = (self.credit == 0).then(|| self.held_since.unwrap_or(now));
        for (index, flight) in self.flights.iter_mut().enumerate().filter(|(_, flight)| flight.fate != Fate::Kept) {
            if index < delivered || receipt.early.get() >> (index - delivered) & 1 != 0 {
                flight.fate = Fate::Kept;
                path.arrived();
                if flight.number == echo {
                    path.measure(now.saturating_sub(flight.sent_at));
                }
            } else if self.credit == 0 {
                // The receiver had no room, which says nothing against the path.
                flight.fate = Fate::Lost;
            } else if flight.fate == Fate::Sent && flight.number <= echo {
                flight.fate = Fate::Overtaken(now + path.reordering());
            }
        }
        self.first += delivered as u64;
        for Flight { body, .. } in self.flights.drain(..delivered) {
            body.pieces
                .iter()
                .filter(|piece| piece.is_last())
                .for_each(|piece| piece.of.delivered.store(true, Relaxed));
            retired.push(body);
        }
    }

    /// Gives up the packets that were overtaken long enough ago. `latest` is the last packet sent.
    pub fn expire(&mut self, now: Nanos, latest: u64, path: &mut Path) {
        for flight in &mut self.flights {
            if matches!(flight.fate, Fate::Overtaken(deadline) if deadline <= now) {
                flight.fate = Fate::Lost;
                path.lost(flight.number, latest);
            }
        }
    }
}
