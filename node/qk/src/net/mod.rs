//! The network: the link between the NIC below, and the PCT, linux-abi and Portals above.
//!
//! Any core sends, straight to the NIC. Arrivals and timeouts are dealt with in [`poll`].

mod nic;
mod ring;
mod virtio;

use crate::boot::Hardware;
use crate::clock::{self, Instant};
use crate::{job, pct, portals, random, sched};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use engine::{Letter, Mailbox};
use link::frame::{self, Address};
use link::{Channel, Config, Fragment, Full, Host, Link, Message, Nanos};
use nic::Nic;
use qk_abi::boot::{CommandLine, Settings};
use spin::{Mutex, Once};
use virtio::VirtioNet;
use wire::{Nid, ending::Traffic};

/// The most frames that one [`poll`] takes, so that a flood cannot keep the core from all else.
const BUDGET: usize = 64;

/// Room in each mailbox, in letters of the greatest length. Whole letters leave at once.
const LETTERS: usize = 1;

static NETWORK: Once<Network<VirtioNet>> = Once::new();

struct Network<N> {
    nic: N,
    address: Address,
    link: Link,
    /// Held while polling, since the link takes arrivals from one core at a time.
    turn: Mutex<()>,
    control: Mutex<Mailbox>,
    io: Mutex<Mailbox>,
    /// Whether control messages are held back until the PCT catches up.
    pct_behind: AtomicBool,
    /// When the link wants its next tick.
    tick_at: AtomicU64,
}

/// Starts the first network device, and returns the node's id.
pub fn init(settings: &Settings, _: &CommandLine, hardware: &Hardware) -> Nid {
    let nid = settings.local.expect("only a local node knows its id").nid;
    let device =
        hardware.virtio.iter().find(|device| VirtioNet::drives(device)).expect("the node has no network device");
    let nic = VirtioNet::start(device);
    let mut nonce = [0; size_of::<u64>()];
    random::fill(&mut nonce);
    let config = Config::new(nid, settings.key, u64::from_ne_bytes(nonce), nic.max_frame() - frame::HEADERS);
    portals::init(nid, (config.peers - config.reserved) as u32);
    NETWORK.call_once(|| Network {
        nic,
        address: Address::of(nid),
        link: Link::new(config),
        turn: Mutex::new(()),
        control: Mutex::new(Mailbox::new(LETTERS)),
        io: Mutex::new(Mailbox::new(LETTERS)),
        pct_behind: AtomicBool::new(false),
        tick_at: AtomicU64::new(Nanos::MAX),
    });
    sched::route_nic(device.interrupt);
    nid
}

/// Sends `message` after those before it on `channel`. It never waits.
pub fn send(to: Nid, channel: Channel, message: impl Message + 'static) {
    let network = NETWORK.wait();
    network.link.send(network, to, channel, message);
}

/// Sends `bytes`, at most [`wire::MAX_MESSAGE`] of them, to a node's mailbox. It never waits.
pub fn send_system(to: Nid, channel: Channel, bytes: Vec<u8>) {
    send(to, channel, Letter::new(bytes).expect("a system message is too long"));
}

/// The traffic since the last call, but for that within the node.
pub fn take_traffic() -> Traffic {
    NETWORK.wait().link.take_traffic()
}

/// As [`Link::hears`].
pub fn hears(peer: Nid) -> Option<bool> {
    let network = NETWORK.wait();
    network.link.hears(network, peer)
}

/// Drops the connection to `peer`, which is taken for dead, and the letters that it had begun.
pub fn forget(peer: Nid) {
    let network = NETWORK.wait();
    let _turn = network.turn.lock();
    network.link.forget(network, peer);
    network.lost(peer);
}

/// Drops the connections to all but the service side, and the letters that they had begun.
pub fn forget_peers() {
    let network = NETWORK.wait();
    let _turn = network.turn.lock();
    network.link.forget_all_but(network, Nid::SERVICE);
    // Between jobs the service side sends only letters of one piece.
    for mailbox in [&network.control, &network.io] {
        *mailbox.lock() = Mailbox::new(LETTERS);
    }
    network.link.resume(network, Channel::Control);
}

/// Lowers the NIC's interrupt line. A [`poll`] must follow.
pub fn acknowledge() {
    NETWORK.wait().nic.acknowledge();
}

/// Whether a frame has arrived. Until the next [`poll`], none raises an interrupt.
pub fn peek() -> bool {
    NETWORK.wait().nic.peek()
}

/// Delivers what has arrived and does what is due. It asks the scheduler for the next call that it needs.
pub fn poll() {
    NETWORK.wait().poll();
}

impl<N: Nic> Network<N> {
    fn poll(&self) {
        let _turn = self.turn.lock();
        let drained = self.nic.receive(BUDGET, |frame| {
            if let Some(datagram) = frame::datagram(frame) {
                self.link.receive(self, datagram);
            }
        });
        if self.pct_behind.load(SeqCst) && pct::has_room() {
            self.pct_behind.store(false, SeqCst);
            self.link.resume(self, Channel::Control);
        }
        if self.tick_at.load(SeqCst) <= self.now() {
            self.tick_at.store(Nanos::MAX, SeqCst);
            self.link.tick(self);
        }
        let next = if drained { self.tick_at.load(SeqCst) } else { self.now() };
        if next != Nanos::MAX {
            sched::poll_net_at(Instant(next));
        }
    }

    /// Runs `action` on a channel's mailbox, and lets the link go on if that has made room.
    fn with_mailbox<T>(&self, channel: Channel, action: impl FnOnce(&mut Mailbox) -> T) -> T {
        let mut mailbox = if channel == Channel::Control { &self.control } else { &self.io }.lock();
        let result = action(&mut mailbox);
        if mailbox.reopens() {
            self.link.resume(self, channel);
        }
        result
    }

    /// Adds `piece` to its letter, and gives that to `reader` if it is now whole.
    fn post(&self, piece: Fragment<'_>, reader: fn(Nid, Vec<u8>)) -> Result<(), Full> {
        let letter = self.with_mailbox(piece.channel, |mailbox| mailbox.accept(piece).map(|()| mailbox.take()))?;
        if let Some((from, bytes)) = letter {
            reader(from, bytes);
        }
        Ok(())
    }
}

impl<N: Nic> Host for Network<N> {
    fn now(&self) -> Nanos {
        clock::now().0
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        self.nic.transmit(frame::HEADERS + len, |frame| fill(frame::wrap(frame, self.address, Address::of(to))))
    }

    fn deliver(&self, piece: Fragment<'_>) -> Result<(), Full> {
        match piece.channel {
            Channel::Control if !pct::has_room() => {
                self.pct_behind.store(true, SeqCst);
                Err(Full)
            }
            Channel::Control => self.post(piece, |from, bytes| pct::deliver(from, &bytes)),
            Channel::Io => self.post(piece, job::deliver),
            Channel::Application => {
                portals::receive(piece);
                Ok(())
            }
        }
    }

    fn lost(&self, peer: Nid) {
        for channel in [Channel::Control, Channel::Io] {
            self.with_mailbox(channel, |mailbox| mailbox.peer_lost(peer));
        }
        portals::peer_lost(peer);
        job::peer_lost(peer);
        pct::peer_lost(peer);
    }

    fn wake_at(&self, deadline: Nanos) {
        self.tick_at.fetch_min(deadline, SeqCst);
        sched::poll_net_at(Instant(deadline));
    }
}
