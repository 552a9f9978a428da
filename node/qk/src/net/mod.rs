//! The network: the link between the NIC below, and the PCT, linux-abi and Portals above.
//!
//! Any core sends, straight to the NIC. Arrivals and timeouts are dealt with in [`poll`].

mod nic;
mod search;
mod uplink;

pub use nic::Line;

use crate::boot::Hardware;
use crate::clock::{self, Instant};
use crate::{job, pct, portals, random, sched};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use engine::{Letter, Mailbox};
use link::frame::{self, Address};
use link::{Channel, Config, Fragment, Full, Host, Link, Message, Nanos};
use nic::{Adapter, Card, Nic, Plan};
use qk_abi::boot::{CommandLine, Settings};
use search::Joined;
use spin::{Mutex, Once};
use uplink::Uplink;
use wire::{Nid, ending::Traffic};

/// The most frames that one [`poll`] takes, so that a flood cannot keep the core from all else.
const BUDGET: usize = 64;

/// Room in each mailbox, in letters of the greatest length. Whole letters leave at once.
const LETTERS: usize = 1;

static NETWORK: Once<Network> = Once::new();

struct Network {
    nic: Card,
    address: Address,
    /// A real node's. On a local node's switch, addresses follow from ids and all frames are the link's.
    uplink: Option<Uplink>,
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

/// Starts the network, and returns the node's id. A real node first has to join its machine, however long that takes.
pub fn init(settings: &Settings, command_line: &CommandLine, hardware: &Hardware) -> Nid {
    let (nid, line, network) = match settings.local {
        Some(local) => {
            let adapter = hardware.virtio.iter().find_map(Adapter::on_mmio).expect("the node has no network device");
            let card = adapter.start(Plan::full(frame::MAX_FRAME));
            let card = card.unwrap_or_else(|fault| panic!("the network device cannot be used: {fault}"));
            let config = Config::new(local.nid, settings.key, nonce(), frame::MAX_DATAGRAM);
            (local.nid, adapter.line, Network::new(card, Address::of(local.nid), None, config))
        }
        None => {
            let Joined { card, line, station, mtu, nid, key } = search::join(settings, command_line, hardware);
            let max_frame = frame::ETHERNET_HEADER + usize::from(mtu);
            let address = station.address().expect("it was admitted with this address");
            let uplink = Uplink::new(station, max_frame);
            uplink.show_console(&card);
            // What came before the interrupt had a handler is taken then.
            sched::poll_net_at(clock::now());
            let config = Config::new(nid, key, nonce(), max_frame - frame::HEADERS);
            (nid, line, Network::new(card, address, Some(uplink), config))
        }
    };
    NETWORK.call_once(|| network);
    sched::route_nic(line);
    nid
}

fn nonce() -> u64 {
    let mut bytes = [0; size_of::<u64>()];
    random::fill(&mut bytes);
    u64::from_ne_bytes(bytes)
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
    network.uplink.iter().for_each(Uplink::forget_peers);
    // Between jobs the service side sends only letters of one piece.
    for mailbox in [&network.control, &network.io] {
        *mailbox.lock() = Mailbox::new(LETTERS);
    }
    network.link.resume(network, Channel::Control);
}

/// Shows a real node's machine the last words of its console, if it can. It may never return.
pub fn show_console() {
    if let Some(Network { nic, uplink: Some(uplink), .. }) = NETWORK.get() {
        uplink.show_console(nic);
    }
}

/// Takes the NIC's interrupt. A [`poll`] must follow.
pub fn acknowledge() {
    NETWORK.wait().nic.acknowledge();
}

/// Whether a frame has arrived. Until the next [`poll`], none raises an interrupt.
pub fn peek() -> bool {
    NETWORK.wait().nic.peek()
}

/// Delivers what has arrived and does what is due. It asks the scheduler for the next call that it needs, and
/// the next frame raises an interrupt if the core `takes_interrupts`.
pub fn poll(takes_interrupts: bool) {
    NETWORK.wait().poll(takes_interrupts);
}

impl Network {
    fn new(nic: Card, address: Address, uplink: Option<Uplink>, config: Config) -> Network {
        portals::init(config.nid, (config.peers - config.reserved) as u32);
        Network {
            nic,
            address,
            uplink,
            link: Link::new(config),
            turn: Mutex::new(()),
            control: Mutex::new(Mailbox::new(LETTERS)),
            io: Mutex::new(Mailbox::new(LETTERS)),
            pct_behind: AtomicBool::new(false),
            tick_at: AtomicU64::new(Nanos::MAX),
        }
    }

    fn poll(&self, takes_interrupts: bool) {
        let _turn = self.turn.lock();
        let drained =
            self.nic.receive(BUDGET, takes_interrupts, |frame| match (frame::datagram(frame), &self.uplink) {
                (Some(datagram), None) => self.link.receive(self, datagram),
                (Some(datagram), _) if !wire::join::is_notice(datagram) => self.link.receive(self, datagram),
                (_, Some(uplink)) => uplink.receive(&self.nic, frame),
                (None, None) => {}
            });
        if self.pct_behind.load(SeqCst) && pct::has_room() {
            self.pct_behind.store(false, SeqCst);
            self.link.resume(self, Channel::Control);
        }
        if self.tick_at.load(SeqCst) <= self.now() {
            self.tick_at.store(Nanos::MAX, SeqCst);
            self.link.tick(self);
        }
        let upkeep_at = self.uplink.as_ref().map_or(Nanos::MAX, |uplink| uplink.tick(&self.nic, self.now()));
        let next = if drained { self.tick_at.load(SeqCst).min(upkeep_at) } else { self.now() };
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

impl Host for Network {
    fn now(&self) -> Nanos {
        clock::now().0
    }

    fn transmit(&self, to: Nid, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        let to = self.uplink.as_ref().map_or_else(|| Address::of(to), |uplink| uplink.route(to));
        self.nic.transmit(frame::HEADERS + len, |frame| fill(frame::wrap(frame, self.address, to)))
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
