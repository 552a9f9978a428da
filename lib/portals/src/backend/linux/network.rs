//! Messages to and from the ranks of other nodes: the link, on the rank's UDP socket.

use super::node_file::{self, Refusal};
use super::office::Office;
use super::outlet::Outlet;
use super::rapport::Rapport;
use link::faults::{LinkFaults, Saboteur};
use link::{Channel, Config, Fragment, Full, Link, Message, Nanos, PeerLost};
use rustix::fs::FileType;
use rustix::net::{self, RecvFlags, sockopt};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wire::ending::Traffic;
use wire::hosted::{Key, Setup};
use wire::{Nid, Rank};

/// The most peers that have a connection at a time.
const PEERS: u32 = 1024;

/// What to ask for the socket's buffer. The host may grant less.
const SOCKET_BUFFER: usize = 4 << 20;

/// The most that one peer may have under way. More would only push the payload out of the caches.
const WINDOW: usize = 1 << 20;

/// A program's polls look at the link's timers only once in this many, since that takes reading the clock.
const POLLS_A_LOOK: u32 = 8;

const NEVER: Nanos = Nanos::MAX;

/// Who is moving messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Mover {
    /// A thread that has given a command.
    Command,
    /// A thread that polls, and that a helper will cover for if it does not come back.
    Poll,
    /// A thread that is to leave nothing waiting.
    Other,
}

/// The last message to a peer. Once it has arrived, so has all before it, and the peer knows what we have of its own.
struct Goodbye {
    _under_way: Arc<()>,
}

impl Message for Goodbye {
    fn header(&self) -> &[u8] {
        &[]
    }

    fn payload_len(&self) -> u64 {
        0
    }

    fn read(&self, _offset: u64, _into: &mut [u8]) {}

    fn done(&self, _outcome: Result<(), PeerLost>) {}
}

/// Goodbyes that have been sent.
pub struct Farewell(Vec<(Nid, Arc<()>)>);

/// This rank's end of the network.
pub struct Network {
    link: Link,
    key: Key,
    socket: BorrowedFd<'static>,
    inlet: Box<[u8]>,
    shared: Shared,
    rapport: Rapport,
    polls: u32,
}

/// What the link's calls change.
struct Shared {
    epoch: Instant,
    /// The time, as read when the current piece of work began.
    now: Cell<Nanos>,
    tick_at: Cell<Nanos>,
    outlet: RefCell<Outlet>,
    /// The peers for which the link has been told to wait.
    postponed: RefCell<Vec<Nid>>,
    /// Whether any has been sent data meanwhile, which somebody must be waiting for.
    has_data: Cell<bool>,
    /// How many datagrams have gone.
    sent: Cell<u64>,
    /// The peers that we have had dealings with since either side's last goodbye.
    partners: RefCell<BTreeSet<Nid>>,
}

impl Shared {
    fn read_clock(&self) -> Nanos {
        self.now.set(self.epoch.elapsed().as_nanos() as Nanos);
        self.now.get()
    }
}

impl Network {
    /// Opens it for `rank`, which is local rank `local`. `nonce` is a random number.
    pub fn open(setup: &Setup, rank: Rank, local: u32, nonce: u64) -> Result<Self, Refusal> {
        let (network, descriptors) = setup.network.as_ref()?;
        let (addresses, number) = (network.addresses.clone(), descriptors[local as usize]);
        let is_ours = |socket: &OwnedFd| net::getsockname(socket).is_ok_and(|name| name == addresses.of(rank).into());
        let socket = node_file::inherited(number, FileType::Socket).filter(is_ours);
        let socket: &'static OwnedFd = Box::leak(Box::new(socket.ok_or_else(|| node_file::closed(number))?));
        sockopt::set_socket_recv_buffer_size(socket, SOCKET_BUFFER)?;

        let faults: LinkFaults = network.faults.parse()?;
        let inlet: Box<[u8]> = vec![0; addresses.max_datagram()].into();
        let outlet = Outlet::new(rank, socket.as_fd(), addresses, Saboteur::new(faults.varied(rank.0.into()), 0));
        let link = Link::new(Config {
            peers: setup.map.size().min(PEERS) as usize,
            reserved: 0,
            // The kernel counts its own overhead against the buffer.
            early_bytes: WINDOW.min(sockopt::socket_recv_buffer_size(socket)? / 2),
            patience: NEVER,
            checks_data: outlet.is_unsafe_for_data(),
            ..Config::new(Nid(rank.0), setup.key.0, nonce, inlet.len())
        });
        let shared = Shared {
            epoch: Instant::now(),
            now: Cell::new(0),
            tick_at: Cell::new(NEVER),
            outlet: RefCell::new(outlet),
            postponed: RefCell::default(),
            has_data: Cell::new(false),
            sent: Cell::new(0),
            partners: RefCell::default(),
        };
        let (socket, rapport) = (socket.as_fd(), Rapport::default());
        Ok(Self { link, key: setup.key, socket, inlet, shared, rapport, polls: 0 })
    }

    pub fn socket(&self) -> BorrowedFd<'static> {
        self.socket
    }

    fn host<'a>(&'a self, office: &'a Office) -> Host<'a> {
        Host { shared: &self.shared, office, postpones: true }
    }

    /// Takes in one datagram, and does what is due. Returns whether there was one.
    pub fn receive(&mut self, office: &Office, mover: Mover) -> bool {
        if mover == Mover::Poll && self.rapport.spares_poll() {
            return false;
        }
        let received = net::recv(self.socket, &mut self.inlet[..], RecvFlags::DONTWAIT);
        self.polls = (self.polls + 1) % POLLS_A_LOOK;
        if received.is_err() && mover == Mover::Poll && self.polls > 0 && !self.rapport.is_holding() {
            return false;
        }
        let (now, host) = (self.shared.read_clock(), self.host(office));
        if let Ok((len, _)) = received {
            let datagram = &self.inlet[..len];
            match self.key.deceased(datagram) {
                Some(Rank(peer)) => {
                    self.link.forget(&host, Nid(peer));
                    link::Host::lost(&host, Nid(peer));
                }
                None => self.link.receive(&host, datagram),
            }
        }
        if self.shared.tick_at.get() <= now {
            self.shared.tick_at.set(NEVER);
            self.link.tick(&host);
        }
        self.shared.outlet.borrow_mut().release(now);
        received.is_ok()
    }

    /// Gives the link what the engine has left for other nodes, and returns whether there was any.
    #[inline]
    pub fn send(&mut self, office: &Office, mover: Mover) -> bool {
        let mut moved = false;
        while let Some((Rank(to), parcel)) = office.far.take() {
            if mover == Mover::Command && !moved {
                self.rapport.program_sent(Nid(to), self.shared.read_clock());
            }
            self.shared.partners.get_mut().insert(Nid(to));
            *self.shared.has_data.get_mut() |= parcel.payload_len() > 0;
            let message = self.shared.outlet.get_mut().message(parcel);
            self.link.send(&self.host(office), Nid(to), Channel::Application, message);
            moved = true;
        }
        moved
    }

    /// Has the link send what it has been given, unless that is only an acknowledgement, and can wait for the
    /// program's answer.
    #[inline]
    pub fn flush(&mut self, office: &Office, mover: Mover) {
        let only_peer = match self.shared.postponed.get_mut()[..] {
            [] => return,
            [peer] if !self.shared.has_data.get() => Some(peer),
            _ => None,
        };
        let (now, sent) = (self.shared.now.get(), self.shared.sent.get());
        let acknowledged = only_peer.filter(|_| mover == Mover::Poll);
        if only_peer.is_some() && mover != Mover::Other && self.rapport.goes_on_holding(now)
            || acknowledged.is_some_and(|peer| self.rapport.begins_to_hold(peer, now))
        {
            return;
        }
        self.shared.has_data.set(false);
        let host = Host { postpones: false, ..self.host(office) };
        self.shared.postponed.borrow_mut().drain(..).for_each(|peer| self.link.push(&host, peer));
        self.rapport.let_go(now, self.shared.sent.get() > sent);
        if let Some(peer) = acknowledged {
            self.rapport.acknowledged(peer, self.shared.read_clock());
        }
    }

    /// When there will next be something to do, if nothing arrives.
    pub fn deadline(&self) -> Option<Instant> {
        let at = self.shared.tick_at.get().min(self.shared.outlet.borrow().deadline().unwrap_or(NEVER));
        (at != NEVER).then(|| self.shared.epoch + Duration::from_nanos(at))
    }

    /// Says goodbye to every partner. Without that, a peer might take an operation that we had done for a failed one.
    pub fn bid_farewell(&mut self, office: &Office) -> Farewell {
        let goodbyes: Vec<_> = self.shared.partners.get_mut().iter().map(|&peer| (peer, Arc::new(()))).collect();
        self.shared.read_clock();
        for (peer, under_way) in &goodbyes {
            self.link.send(&self.host(office), *peer, Channel::Application, Goodbye { _under_way: under_way.clone() });
        }
        Farewell(goodbyes)
    }

    /// Whether each partner has had our goodbye, or needs none as it has sent its own or ended.
    pub fn has_parted(&mut self, Farewell(goodbyes): &mut Farewell) -> bool {
        let partners = self.shared.partners.get_mut();
        goodbyes.retain(|(peer, under_way)| {
            if Arc::strong_count(under_way) == 1 {
                partners.remove(peer);
            }
            partners.contains(peer)
        });
        goodbyes.is_empty()
    }

    /// The link's counts since the last call.
    pub fn take_traffic(&self) -> Traffic {
        self.link.take_traffic()
    }
}

/// The link's surroundings.
struct Host<'a> {
    shared: &'a Shared,
    office: &'a Office,
    postpones: bool,
}

impl link::Host for Host<'_> {
    fn now(&self) -> Nanos {
        self.shared.now.get()
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        self.shared.sent.update(|sent| sent + 1);
        self.shared.outlet.borrow_mut().send(to, len, self.now(), fill)
    }

    /// So an answer carries the link's receipt, and the messages of a bundle share packets.
    fn postpones(&self, peer: Nid) -> bool {
        if self.postpones {
            let mut postponed = self.shared.postponed.borrow_mut();
            if postponed.last() != Some(&peer) {
                postponed.push(peer);
            }
        }
        self.postpones
    }

    fn deliver(&self, fragment: Fragment<'_>) -> Result<(), Full> {
        if fragment.header.is_empty() {
            self.shared.partners.borrow_mut().remove(&fragment.from);
        } else {
            self.shared.partners.borrow_mut().insert(fragment.from);
            self.office.node.receive(&fragment);
        }
        Ok(())
    }

    fn lost(&self, peer: Nid) {
        self.shared.partners.borrow_mut().remove(&peer);
        self.office.node.node_lost(peer);
    }

    fn wake_at(&self, deadline: Nanos) {
        self.shared.tick_at.set(self.shared.tick_at.get().min(deadline));
    }
}
