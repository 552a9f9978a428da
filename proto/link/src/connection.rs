//! The state of one peer: opening, finding losses, and parting.
//!
//! Each side gives the connection a number that it never uses again, and pairs that number with at most one of the
//! other side's. So a packet that names the pair is of this connection, and [`Kind::Unknown`] is true for ever.
//!
//! A timeout sends no data, only a probe. Its answer shows what is really lost, so a peer that was merely slow gets
//! nothing twice and the window stays as it was.

use crate::Channel;
use crate::endpoint::DATAGRAM_SIZES;
use crate::host::{Config, MICROSECOND, NEVER, Nanos};
use crate::inbound::Inbound;
use crate::outbound::{Allowance, Body, Departure, Outbound, Queue};
use crate::packet::{Header, Kind, PREFIX};
use crate::path::{ACK_DELAY, MAX_TIMEOUT, MAX_WINDOW, MIN_WINDOW, Path};
use alloc::{sync::Arc, vec::Vec};
use wire::Nid;

/// How long to leave a network interface that has no buffer.
const BUFFER_WAIT: Nanos = 200 * MICROSECOND;

/// One of something for each channel.
pub type PerChannel<T> = [T; Channel::ALL.len()];

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// We have asked for the connection.
    Calling,
    /// We have granted it, but the request may have been an old one.
    Answering,
    Open,
    /// It is about to leave the table.
    Ended,
}

/// Giving up a slot. One side offers when the other has all that it began, and sends no data until it has an answer.
/// The other accepts if the same is true of it, by forgetting the connection. If not, it declines, and offers in turn.
#[derive(Clone, Copy, PartialEq)]
enum Parting {
    No,
    Draining,
    Offered,
    Declined,
}

/// Why a connection has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// Nothing was under way. Queued messages need a new connection.
    Clean,
    /// The same, but the peer has no room for one just now.
    Busy,
    /// The peer is dead or restarted.
    Lost,
}

pub struct Connection {
    pub peer: Nid,
    /// The channel that it was opened for, which decides whether it may have a reserved slot.
    pub purpose: Channel,
    /// How many calls before this one were answered "busy".
    pub refusals: u32,
    /// When it last carried data.
    pub used_at: Nanos,
    /// Set while a packet is being delivered. What is sent meanwhile waits, to carry that packet's receipt.
    pub delivering: bool,
    pub outbound: PerChannel<Outbound>,
    pub inbound: PerChannel<Inbound>,
    local: u64,
    remote: u64,
    phase: Phase,
    path: Path,
    /// The longest datagram that the peer, and the way to it, will take.
    longest: usize,

    /// The numbers of the last packet sent and of the highest received.
    sent: u64,
    heard: u64,
    /// What `heard` was when the host last had the peer probed.
    heard_at_probe: u64,
    /// How many data packets the peer has said that we will get.
    promised: u64,
    /// When a packet must go, if only to carry receipts.
    ack_at: Nanos,
    /// Whether the next packet must ask for an answer.
    probe: bool,
    /// Nothing is sent before this.
    paused_until: Nanos,

    /// The start of the current wait for an answer.
    waiting_since: Nanos,
    /// The timeouts since the peer was last heard, and their sum.
    timeouts: u32,
    silence: Nanos,

    parting: Parting,
    offers: u32,
    declined: u32,
}

impl Connection {
    /// A connection that will call `peer`, unless it is given a call to [`answer`](Self::answer).
    pub fn new(peer: Nid, purpose: Channel, local: u64, queues: PerChannel<Queue>, now: Nanos) -> Connection {
        Connection {
            peer,
            purpose,
            refusals: 0,
            used_at: now,
            delivering: false,
            outbound: queues.map(Outbound::with_queue),
            inbound: Default::default(),
            local,
            remote: 0,
            phase: Phase::Calling,
            path: Path::new(),
            longest: usize::MAX,
            sent: 0,
            heard: 0,
            heard_at_probe: 0,
            promised: 0,
            ack_at: NEVER,
            probe: true,
            paused_until: 0,
            waiting_since: now,
            timeouts: 0,
            silence: 0,
            parting: Parting::No,
            offers: 0,
            declined: 0,
        }
    }

    /// Takes a `Hello`. If we already have another connection with the peer, then either the `Hello` is old or the peer
    /// has been restarted, and the answer to a probe will tell which.
    pub fn answer(&mut self, hello: &Header) {
        if self.phase == Phase::Calling {
            self.phase = Phase::Answering;
            self.pair(hello);
        }
        self.probe = true;
    }

    /// Takes the peer's terms from its `Hello` or `Welcome`.
    fn pair(&mut self, greeting: &Header) {
        self.remote = greeting.source.get();
        self.longest = (greeting.sequence.get() as usize).max(*DATAGRAM_SIZES.start());
    }

    fn max_datagram(&self, config: &Config) -> usize {
        self.longest.min(config.max_datagram)
    }

    /// Whether a packet other than a `Hello` is of this connection.
    pub fn owns(&self, header: &Header) -> bool {
        header.destination == self.local && (self.phase == Phase::Calling || header.source == self.remote)
    }

    /// Takes the header of a packet that it owns. Delivered packets go to `retired`.
    pub fn hear(&mut self, header: &Header, now: Nanos, retired: &mut Vec<Arc<Body>>) -> Result<(), End> {
        match (header.kind, self.phase) {
            (Kind::Busy, Phase::Calling) => return self.end(End::Busy),
            (Kind::Welcome, Phase::Calling) => self.pair(header),
            (Kind::Busy, _) | (_, Phase::Calling) => return Ok(()),
            (Kind::Unknown, Phase::Answering) => return self.end(End::Clean),
            (Kind::Unknown, _) if self.parting == Parting::Offered && !self.is_within_message() => {
                return self.end(End::Clean);
            }
            (Kind::Unknown, _) => return self.end(End::Lost),
            _ => {}
        }
        self.phase = Phase::Open;
        if header.urgent {
            self.ack_at = now;
        } else if header.kind == Kind::Data {
            self.ack_at = self.ack_at.min(now + ACK_DELAY);
        }
        // An overtaken or replayed header is out of date, and no sign of life.
        if header.number.get() <= self.heard {
            return Ok(());
        }
        (self.heard, self.promised) = (header.number.get(), header.promised.get());
        (self.waiting_since, self.timeouts, self.silence) = (now, 0, 0);
        for (outbound, receipt) in self.outbound.iter_mut().zip(&header.receipts) {
            outbound.settle(receipt, header.echo.get(), now, &mut self.path, retired);
        }
        if self.parting == Parting::Offered && header.declined == self.offers {
            self.parting = Parting::Declined;
        }
        if header.offers.get() > self.declined {
            if self.is_drained() {
                return self.end(End::Clean);
            }
            (self.declined, self.parting, self.ack_at) = (header.offers.get(), Parting::Draining, now);
        }
        Ok(())
    }

    /// Ends it. Nothing more is sent, so what was true when the end was decided stays true.
    pub fn end(&mut self, end: End) -> Result<(), End> {
        self.phase = Phase::Ended;
        Err(end)
    }

    /// Has the peer told at once what has arrived.
    pub fn acknowledge(&mut self) {
        self.ack_at = 0;
    }

    /// Has the peer asked for an answer, which nothing here waits for.
    pub fn probe(&mut self) {
        (self.probe, self.heard_at_probe) = (true, self.heard);
    }

    /// Whether the peer has been heard since [`probe`](Self::probe).
    pub fn has_answered(&self) -> bool {
        self.heard > self.heard_at_probe
    }

    /// Whether the peer has been heard since the last call. If not, it is asked for an answer.
    pub fn listen(&mut self) -> bool {
        let heard = self.has_answered();
        (self.probe, self.heard_at_probe) = (self.probe || !heard, self.heard);
        heard
    }

    /// Whether asking it to [`part`](Self::part) would soon free its slot.
    pub fn can_part(&self) -> bool {
        self.phase == Phase::Open && self.parting == Parting::No && !self.is_held()
    }

    pub fn part(&mut self) {
        self.parting = Parting::Draining;
    }

    fn is_drained(&self) -> bool {
        self.outbound.iter().all(Outbound::is_drained)
    }

    fn is_within_message(&self) -> bool {
        self.inbound.iter().any(Inbound::is_within_message)
    }

    /// Whether the peer has more for us. That includes its answer to any request that it has acknowledged, if it made
    /// the answer on delivery, so its death is noticed by whoever waits for one.
    fn is_owed(&self) -> bool {
        self.inbound.iter().map(Inbound::delivered).sum::<u64>() < self.promised
            && !self.inbound.iter().any(|inbound| inbound.held)
    }

    fn is_held(&self) -> bool {
        self.inbound.iter().any(|inbound| inbound.held) || self.outbound.iter().any(|out| out.held_since().is_some())
    }

    fn expects_answer(&self) -> bool {
        self.phase != Phase::Open
            || self.parting == Parting::Offered
            || self.outbound.iter().any(Outbound::expects_receipt)
    }

    /// How long to wait before a probe, if we wait for the peer at all.
    fn timeout(&self) -> Option<Nanos> {
        let first = if self.expects_answer() {
            self.path.timeout()
        } else if let Some(since) = self.outbound.iter().filter_map(Outbound::held_since).max() {
            // The packet that lets us go on may be lost. The longer the hold, the less a delay matters.
            self.path.timeout().max(self.waiting_since.saturating_sub(since) / 2)
        } else if self.parting == Parting::Declined || self.is_owed() {
            MAX_TIMEOUT
        } else {
            return None;
        };
        Some(first.saturating_mul(2u64.saturating_pow(self.timeouts)).min(MAX_TIMEOUT))
    }

    /// When [`expire`](Self::expire) or [`depart`](Self::depart) will next have something to do.
    pub fn deadline(&self) -> Nanos {
        if self.delivering || self.phase == Phase::Ended {
            return NEVER;
        }
        if self.paused_until != 0 {
            return self.paused_until;
        }
        let probe_at = self.timeout().map_or(NEVER, |timeout| self.waiting_since + timeout);
        self.outbound.iter().map(Outbound::deadline).fold(probe_at.min(self.ack_at), Nanos::min)
    }

    /// Acts on the timeouts that have passed.
    pub fn expire(&mut self, now: Nanos, patience: Nanos) -> Result<(), End> {
        for outbound in &mut self.outbound {
            outbound.expire(now, self.sent, &mut self.path);
        }
        if let Some(timeout) = self.timeout().filter(|timeout| self.waiting_since + timeout <= now) {
            // Only the planned wait counts, not the time that has passed: the whole machine may have been paused.
            self.silence += timeout;
            if self.silence >= patience {
                return self.end(if self.phase == Phase::Answering { End::Clean } else { End::Lost });
            }
            (self.waiting_since, self.timeouts, self.probe) = (now, self.timeouts + 1, true);
        }
        Ok(())
    }

    /// The next packet to send, if any.
    pub fn depart(&mut self, config: &Config, now: Nanos) -> Option<(Header, Option<Departure>)> {
        if self.delivering || self.phase == Phase::Ended || now < self.paused_until {
            return None;
        }
        self.paused_until = 0;
        let was_waiting = self.expects_answer();
        let data = self.next_data(config, now);
        if self.parting == Parting::Draining && self.is_drained() {
            (self.parting, self.offers, self.probe) = (Parting::Offered, self.offers + 1, true);
        }
        if data.is_none() && !self.probe && now < self.ack_at {
            return None;
        }
        if !was_waiting && self.expects_answer() {
            self.waiting_since = now;
        }
        self.sent += 1;
        let mut header = self.header(config);
        (self.ack_at, self.probe) = (NEVER, false);
        let Some((channel, departure)) = data else { return Some((header, None)) };
        (header.kind, header.channel, header.sequence) = (Kind::Data, channel as u8, departure.sequence.into());
        header.urgent |= departure.urgent;
        self.used_at = now;
        Some((header, Some(departure)))
    }

    fn next_data(&mut self, config: &Config, now: Nanos) -> Option<(Channel, Departure)> {
        if self.phase != Phase::Open || self.parting == Parting::Offered {
            return None;
        }
        // Draining may take for ever while a channel is held, and the system's messages cannot wait for it at all.
        let open_to_all = self.parting == Parting::No || self.is_held();
        let (window, room) = (self.path.window(), self.max_datagram(config) - PREFIX);
        Channel::ALL.into_iter().find_map(|channel| {
            let allowance = Allowance { window, room, begin: open_to_all || channel.is_system() };
            Some((channel, self.outbound[channel as usize].depart(allowance, self.sent + 1, now)?))
        })
    }

    fn header(&self, config: &Config) -> Header {
        let credit = (config.early_bytes / self.max_datagram(config)).clamp(MIN_WINDOW, MAX_WINDOW) as u8;
        Header {
            kind: match self.phase {
                Phase::Calling => Kind::Hello,
                Phase::Answering => Kind::Welcome,
                Phase::Open | Phase::Ended => Kind::Ack,
            },
            channel: self.purpose as u8,
            urgent: self.probe || self.phase != Phase::Open,
            from: config.nid.0.into(),
            to: self.peer.0.into(),
            source: self.local.into(),
            destination: self.remote.into(),
            number: self.sent.into(),
            echo: self.heard.into(),
            sequence: if self.phase == Phase::Open { 0 } else { self.max_datagram(config) as u64 }.into(),
            promised: self.outbound.iter().map(Outbound::promised).sum::<u64>().into(),
            offers: self.offers.into(),
            declined: self.declined.into(),
            receipts: self.inbound.each_ref().map(|inbound| inbound.receipt(credit)),
        }
    }

    /// The packet with `header` found no buffer.
    pub fn unsent(&mut self, header: &Header, now: Nanos) {
        if header.source == self.local {
            self.outbound[usize::from(header.channel)].unsent(header.number.get());
            self.probe |= header.urgent;
            (self.ack_at, self.paused_until) = (now, now + BUFFER_WAIT);
        }
    }
}
