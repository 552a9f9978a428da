//! The simulated network and its virtual time, and each station's link and mailboxes.
//!
//! A datagram waits for its sender's processor and wire, crosses the switch, and waits for its receiver's wire and
//! processor. The switch itself has no limit.

use crate::calendar::{Calendar, Event};
use crate::parcel::{self, Datagram, Parcel};
use crate::{BITS_A_SECOND, BYTE_COST, DATAGRAM_COST, FRAMING, LATENCY, Payloads, Setup, memory};
use engine::Mailbox;
use link::{Channel, Config, Fragment, Full, Host, Link, Nanos};
use oorandom::Rand64;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::Duration;
use wire::Nid;

const NEVER: Nanos = Nanos::MAX;

/// What a station's link has for it.
pub enum Arrival {
    /// A whole letter, and the ballast that came with it.
    Letter {
        from: Nid,
        channel: Channel,
        bytes: Vec<u8>,
        ballast: u64,
    },
    Lost(Nid),
}

pub struct Network {
    pub calendar: RefCell<Calendar>,
    /// Where datagrams are written, and where they are read.
    rooms: [RefCell<Box<[u8]>>; 2],
    /// For the station whose turn it is.
    arrivals: RefCell<VecDeque<Arrival>>,
    random: RefCell<Rand64>,
    loss: f64,
    config: Config,
    pub sent: Cell<u64>,
    pub dropped: Cell<u64>,
}

impl Network {
    pub fn new(setup: &Setup) -> Self {
        let mut random = Rand64::new(setup.seed.into());
        let key = (u128::from(random.rand_u64()) << u64::BITS | u128::from(random.rand_u64())).to_le_bytes();
        let usual = Config::new(Nid(0), key, 0, setup.datagram);
        Self {
            calendar: RefCell::default(),
            rooms: [(); 2].map(|()| RefCell::new(vec![0; setup.datagram].into())),
            arrivals: RefCell::default(),
            random: RefCell::new(random),
            loss: setup.loss,
            // No rank sends anything, and empty slots for that would be most of the simulation's memory.
            config: Config { peers: usual.reserved + 1, authenticates: setup.payloads == Payloads::Real, ..usual },
            sent: Cell::new(0),
            dropped: Cell::new(0),
        }
    }
}

/// A station's end of the network.
pub struct Port {
    nid: Nid,
    link: Link,
    mailboxes: [RefCell<Mailbox>; 2],
    /// The station's clock, which is when its processor has done all that it has begun.
    now: Cell<Nanos>,
    /// When each of its two wires is free.
    sending_until: Cell<Nanos>,
    receiving_until: Cell<Nanos>,
    /// When the link wants its tick, and when the station's timer will end.
    tick_at: Cell<Nanos>,
    timer_at: Cell<Nanos>,
}

impl Port {
    /// That of station `nid`, whose mailboxes each have room for so many of the longest `letters`.
    pub fn new(network: &Network, nid: Nid, letters: usize) -> Self {
        let nonce = network.random.borrow_mut().rand_u64();
        Self {
            nid,
            link: Link::new(Config { nid, nonce, ..network.config }),
            mailboxes: [(); 2].map(|()| RefCell::new(Mailbox::new(letters))),
            now: Cell::new(0),
            sending_until: Cell::new(0),
            receiving_until: Cell::new(0),
            tick_at: Cell::new(NEVER),
            timer_at: Cell::new(NEVER),
        }
    }
}

/// A port in use.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub port: &'a Port,
    pub network: &'a Network,
}

impl Line<'_> {
    pub fn time(self) -> Duration {
        Duration::from_nanos(self.now())
    }

    pub fn send(self, to: Nid, channel: Channel, bytes: Vec<u8>, ballast: u64) {
        self.port.link.send(&self, to, channel, Parcel::new(ballast, bytes));
    }

    pub fn hears(self, peer: Nid) -> Option<bool> {
        self.port.link.hears(&self, peer)
    }

    pub fn forget(self, peer: Nid) {
        self.port.link.forget(&self, peer);
        self.port.mailboxes.iter().for_each(|mailbox| mailbox.borrow_mut().peer_lost(peer));
    }

    pub fn forget_peers(self) {
        self.port.link.forget_all_but(&self, Nid::SERVICE);
    }

    /// Gives the link `event`, and `take` all that comes of it.
    pub fn serve(self, event: &Event<'_>, mut take: impl FnMut(&Arrival)) {
        let Port { link, mailboxes, receiving_until, tick_at, timer_at, .. } = self.port;
        if let Some(datagram) = event.datagram {
            receiving_until.set(event.time.max(receiving_until.get() + wire_time(datagram.len())));
            self.work(receiving_until.get(), processor_time(datagram.len()));
            link.receive(&self, datagram.unfold(&mut self.network.rooms[1].borrow_mut()));
        } else if timer_at.get() == event.time {
            timer_at.set(NEVER);
            self.work(event.time, 0);
            if tick_at.get() <= self.now() {
                tick_at.set(NEVER);
                link.tick(&self);
            }
        }
        let next = || self.network.arrivals.borrow_mut().pop_front();
        while let Some(arrival) = next() {
            take(&arrival);
            if let Arrival::Letter { ballast, .. } = arrival {
                memory::charge(-(ballast as isize));
            }
        }
        for (channel, mailbox) in Channel::ALL.into_iter().zip(mailboxes) {
            if mailbox.borrow_mut().reopens() {
                link.resume(&self, channel);
            }
        }
    }

    /// Sets the station's timer for `deadline`, or for the link's if that is sooner.
    pub fn sleep(self, deadline: Option<Duration>) {
        let time = deadline.map_or(NEVER, |deadline| deadline.as_nanos() as Nanos).min(self.port.tick_at.get());
        let time = time.max(self.now());
        if time < self.port.timer_at.get() {
            self.port.timer_at.set(time);
            self.network.calendar.borrow_mut().add(Event { station: self.port.nid, time, datagram: None });
        }
    }

    /// Keeps the processor busy for `time`, from `start` or from when it is free.
    fn work(self, start: Nanos, time: Nanos) {
        self.port.now.set(self.now().max(start) + time);
    }

    fn arrive(self, arrival: Arrival) {
        memory::apart(|| self.network.arrivals.borrow_mut().push_back(arrival));
    }
}

impl Host for Line<'_> {
    fn now(&self) -> Nanos {
        self.port.now.get()
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        let Self { port, network } = *self;
        let mut room = network.rooms[0].borrow_mut();
        let datagram = Some(Datagram::write(&mut room[..len], fill));
        self.work(0, processor_time(len));
        port.sending_until.set(port.sending_until.get().max(self.now()) + wire_time(len));
        network.sent.update(|sent| sent + 1);
        if network.random.borrow_mut().rand_float() < network.loss {
            network.dropped.update(|dropped| dropped + 1);
        } else {
            network.calendar.borrow_mut().add(Event {
                station: to,
                time: port.sending_until.get() + LATENCY,
                datagram,
            });
        }
        Ok(())
    }

    fn deliver(&self, piece: Fragment<'_>) -> Result<(), Full> {
        let mut mailbox = self.port.mailboxes[piece.channel as usize].borrow_mut();
        let (ballast, of_letter) = parcel::unpack(piece);
        of_letter.into_iter().try_for_each(|piece| mailbox.accept(piece))?;
        // A mailbox sets room aside for a whole letter when its first piece comes.
        if piece.offset == 0 {
            memory::charge(ballast as isize);
        }
        if let Some((from, bytes)) = mailbox.take() {
            self.arrive(Arrival::Letter { from, channel: piece.channel, bytes, ballast });
        }
        Ok(())
    }

    fn lost(&self, peer: Nid) {
        self.port.mailboxes.iter().for_each(|mailbox| mailbox.borrow_mut().peer_lost(peer));
        self.arrive(Arrival::Lost(peer));
    }

    fn wake_at(&self, deadline: Nanos) {
        self.port.tick_at.update(|at| at.min(deadline));
    }
}

fn wire_time(len: usize) -> Nanos {
    ((len + FRAMING) as u64 * 8 * 1_000_000_000).div_ceil(BITS_A_SECOND)
}

fn processor_time(len: usize) -> Nanos {
    DATAGRAM_COST + BYTE_COST * len as u64
}
