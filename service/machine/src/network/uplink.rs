//! A switch's way to the nodes of other hosts: their addresses, and the link's datagrams as they are, over UDP.
//!
//! It narrows each connection that is opened through it to what the path carries. A datagram never changes an address
//! that is known, so a recording that is played from elsewhere diverts nothing.

use super::socket::{self, PREFIX};
use super::udp::Udp;
use link::Gate;
use link::frame::{self, Address};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::RwLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wire::Nid;
use wire::join::{self, Notice};

/// What takes a [notice](wire::join::Notice), unchecked, and its source. It runs on the network's thread.
pub type OnNotice = Box<dyn Fn(SocketAddr, &[u8]) + Send + Sync>;

/// How an uplink finds the hosts of other nodes.
pub enum Role {
    /// It asks this function. A node that the function does not know is where its first authentic datagram came from.
    Table(Box<dyn Fn(Nid) -> Option<SocketAddr> + Send + Sync>),
    /// It hears only the nodes that have been [placed](super::Network::place), which send here whatever they have no
    /// address for. It passes that on, and tells the sender the direct way.
    Hub(OnNotice),
}

/// Where a node is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// Its socket, or that of its host's uplink.
    pub address: SocketAddr,
    /// A real node's Ethernet address.
    pub mac: Option<[u8; 6]>,
    /// The number of a real node's boot, and else 0.
    pub boot: u64,
}

impl From<SocketAddr> for Place {
    fn from(address: SocketAddr) -> Place {
        Place { address, mac: None, boot: 0 }
    }
}

pub struct Uplink {
    pub udp: Udp,
    key: [u8; 16],
    gate: Gate,
    role: Role,
    pub places: RwLock<BTreeMap<Nid, Place>>,
    /// The number of the last route that was sent.
    serial: AtomicU64,
}

impl Uplink {
    pub fn new(socket: UdpSocket, key: [u8; 16], role: Role) -> io::Result<Uplink> {
        let (udp, gate) = (Udp::new(socket)?, Gate::new(&key));
        Ok(Uplink { udp, key, gate, role, places: RwLock::default(), serial: AtomicU64::new(0) })
    }

    /// Where to send what is for `nid`.
    pub fn place(&self, nid: Nid) -> Option<Place> {
        let placed = self.places.read().unwrap().get(&nid).copied();
        placed.or_else(|| match &self.role {
            Role::Table(table) => table(nid).map(Place::from),
            Role::Hub(_) => None,
        })
    }

    /// Sends the datagrams in `records`.
    pub fn send(&self, to: Nid, records: &[u8]) {
        if let Some(Place { address, .. }) = self.place(to) {
            let datagrams = socket::records(records).filter_map(|record| frame::datagram(&record[PREFIX..]));
            self.udp.send(address, datagrams.map(|datagram| self.narrow(datagram, address)));
        }
    }

    /// Reads once, without waiting, and returns as records what has come for the nodes that `is_here`.
    pub fn receive(&self, is_here: impl Fn(Nid) -> bool) -> Vec<u8> {
        let (mut records, mut redirected) = (Vec::new(), None);
        self.udp.receive(|source, datagram| {
            if join::is_notice(datagram) {
                if let Role::Hub(on_notice) = &self.role {
                    on_notice(source, datagram);
                }
                return;
            }
            let ends = Gate::ends(datagram).filter(|_| datagram.len() <= frame::MAX_DATAGRAM);
            let Some((from, to)) = ends.filter(|&(from, _)| self.hears(from, source, datagram)) else { return };
            let datagram = self.narrow(datagram, source);
            if is_here(to) {
                let frame = socket::add_record(&mut records, frame::HEADERS + datagram.len());
                frame::wrap(frame, Address::of(from), Address::of(to)).copy_from_slice(&datagram);
            } else if let Some(place) = self.relay(to, &datagram)
                && redirected.replace((from, to)) != Some((from, to))
            {
                self.redirect(from, to, place);
            }
        });
        records
    }

    fn narrow<'a>(&self, datagram: &'a [u8], peer: SocketAddr) -> Cow<'a, [u8]> {
        self.gate.narrow(datagram, || self.udp.longest(peer)).map_or(datagram.into(), |narrow| narrow.to_vec().into())
    }

    /// Whether to let in `datagram`. If it comes from where it should, its receiver's check is enough.
    fn hears(&self, from: Nid, source: SocketAddr, datagram: &[u8]) -> bool {
        let known = self.place(from).map(|place| place.address);
        if known == Some(source) {
            return true;
        }
        let is_heard = matches!(self.role, Role::Table(_)) && self.gate.is_authentic(datagram);
        if is_heard && known.is_none() {
            self.places.write().unwrap().entry(from).or_insert(source.into());
        }
        is_heard
    }

    /// Passes on a datagram from one host to another, and returns where to.
    fn relay(&self, to: Nid, datagram: &[u8]) -> Option<Place> {
        let relays = matches!(self.role, Role::Hub(_));
        let place = self.place(to).filter(|_| relays && self.gate.is_authentic(datagram))?;
        self.udp.send(place.address, [self.narrow(datagram, place.address)]);
        Some(place)
    }

    /// Tells `sender` where `nid` is.
    fn redirect(&self, sender: Nid, nid: Nid, Place { address, mac, .. }: Place) {
        if let Some(sender) = self.place(sender) {
            let route =
                Notice::Route { boot: sender.boot, serial: self.serial.fetch_add(1, Relaxed) + 1, nid, address, mac };
            self.udp.send(sender.address, [route.seal(&self.key)]);
        }
    }
}
