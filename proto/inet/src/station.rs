//! An interface that has an address, or is finding one, and its dealings with the machine.

use crate::interface::{Interface, Lease};
use crate::{Mac, NEVER, Out, arp};
use alloc::{string::String, vec};
use core::fmt;
use core::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use link::Nanos;
use link::frame::{self, Address};
use qk_abi::boot::Ip;
use wire::Nid;
use wire::join::{self, Identity, Member, Step};

/// What the node must act on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum News {
    /// It has joined, and its link is to use this id and key.
    Admitted(Nid, [u8; 16]),
    /// The machine will not have it, for a reason that it has not given before.
    Refused(String),
    /// It has answered the machine.
    Answered,
    /// Frames for this peer go there from now on.
    Route(Nid, Address),
    /// It is no longer part of the machine, for this reason, and must boot again.
    Reset(String),
}

/// What stands between a node and its machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// It has no address.
    NoLease,
    /// The machine, at this address, is on another subnet, and there is no router.
    NoRouter(Ipv4Addr),
    /// The machine or the router, at this address, has not answered ARP.
    NoNeighbour(Ipv4Addr),
    /// Nothing, as far as the node can tell.
    NoAnswer(SocketAddrV4),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLease => write!(f, "no answer from a DHCP server; start one, or give an address with ip="),
            Self::NoRouter(machine) => {
                write!(f, "the machine at {machine} is on another subnet, and there is no router")
            }
            Self::NoNeighbour(ip) => write!(f, "nothing on this network has the address {ip}"),
            Self::NoAnswer(machine) => write!(
                f,
                "no answer from the machine at {machine}: it is not up, a firewall is in the way, or this image has \
                 another machine's key"
            ),
        }
    }
}

/// All of a node's traffic on one interface, but for the link's.
pub struct Station {
    interface: Interface,
    machine: SocketAddrV4,
    member: Member,
    is_calling: bool,
    /// The address under which the node was admitted.
    admitted_as: Option<Ipv4Addr>,
    /// When to ask again for the machine's Ethernet address, while that is not known.
    ask_at: Nanos,
}

impl Station {
    /// A station that finds an address, unless it has a `fixed` one, and does no more until it is told to call.
    pub fn new(key: [u8; 16], identity: Identity, machine: SocketAddrV4, fixed: Option<Ip>) -> Station {
        let interface = Interface::new(identity.mac, fixed, identity.boot);
        Station {
            interface,
            machine,
            member: Member::new(key, identity),
            is_calling: false,
            admitted_as: None,
            ask_at: 0,
        }
    }

    /// Says whether to call the machine. A node calls on one interface at a time, since each would count as a node.
    pub fn call(&mut self, is_calling: bool) {
        self.is_calling = is_calling;
    }

    /// Its address, if it has one.
    pub fn lease(&self) -> Option<Lease> {
        self.interface.lease()
    }

    /// Where its frames are from.
    pub fn address(&self) -> Option<Address> {
        Some(Address { mac: self.interface.mac, ip: self.lease()?.ip.address.octets(), port: join::PORT })
    }

    /// Where frames for the machine go.
    pub fn machine(&self) -> Option<Address> {
        let mac = self.interface.neighbours.get(self.next_hop()?)?;
        Some(Address { mac, ip: self.machine.ip().octets(), port: self.machine.port() })
    }

    fn next_hop(&self) -> Option<Ipv4Addr> {
        self.lease()?.ip.next_hop(*self.machine.ip())
    }

    /// Why it has not been admitted, if it has not been refused.
    pub fn obstacle(&self) -> Obstacle {
        match (self.lease(), self.next_hop(), self.machine()) {
            (None, ..) => Obstacle::NoLease,
            (_, None, _) => Obstacle::NoRouter(*self.machine.ip()),
            (_, Some(hop), None) => Obstacle::NoNeighbour(hop),
            _ => Obstacle::NoAnswer(self.machine),
        }
    }

    /// When [`tick`](Self::tick) is next due. Any call that changes the station may move it.
    pub fn deadline(&self) -> Nanos {
        self.interface.deadline().min(self.call_at())
    }

    fn call_at(&self) -> Nanos {
        match self.obstacle() {
            Obstacle::NoNeighbour(_) if self.is_calling => self.ask_at,
            Obstacle::NoAnswer(_) if self.is_calling => self.member.deadline(),
            _ => NEVER,
        }
    }

    /// Does what is due.
    pub fn tick(&mut self, now: Nanos, out: Out) -> Option<News> {
        self.interface.tick(now, out);
        if self.call_at() <= now
            && let (Some(lease), Some(hop)) = (self.lease(), self.next_hop())
        {
            // The machine is silent, perhaps because its Ethernet address has changed.
            self.interface.neighbours.ask(now, lease.ip.address, hop, out);
            self.ask_at = now + arp::RETRY;
            if let Some(notice) = self.machine().and_then(|_| self.member.tick(now)) {
                self.tell(&notice, out);
            }
        }
        self.check_address()
    }

    /// Takes any frame.
    pub fn receive(&mut self, now: Nanos, frame: &[u8], out: Out) -> Option<News> {
        // All of a node's interfaces have the same fixed address, so only one may answer for it.
        if self.interface.is_fixed() && !self.is_calling {
            return None;
        }
        let Some(datagram) = frame::datagram(frame) else {
            self.interface.receive(now, frame, out)?;
            return self.check_address();
        };
        let own = self.lease().filter(|_| self.is_calling && self.machine().is_some())?.ip;
        match self.member.receive(now, datagram)? {
            Step::Send(notice) => {
                self.tell(&notice, out);
                Some(News::Answered)
            }
            Step::Admitted { nid, key } => {
                self.admitted_as = Some(own.address);
                Some(News::Admitted(nid, key))
            }
            Step::Refused(cause) => Some(News::Refused(cause)),
            Step::Route { nid, address: SocketAddr::V4(peer), mac } => {
                let mac = self.mac_for(now, own, *peer.ip(), mac, out)?;
                Some(News::Route(nid, Address { mac, ip: peer.ip().octets(), port: peer.port() }))
            }
            Step::Route { .. } => None,
            Step::Reset(cause) => Some(News::Reset(cause)),
        }
    }

    /// The Ethernet address for frames to `peer`, whose own may be `named`. If that has to be asked for, the machine
    /// goes on passing them on, and names the route again.
    fn mac_for(&mut self, now: Nanos, own: Ip, peer: Ipv4Addr, named: Option<Mac>, out: Out) -> Option<Mac> {
        let (hop, to_machine) = (own.next_hop(peer)?, self.next_hop()?);
        let neighbours = &mut self.interface.neighbours;
        let mac = named.filter(|_| hop == peer).or(neighbours.get(hop));
        if mac.is_none() {
            neighbours.touch(to_machine);
            neighbours.ask(now, own.address, hop, out);
        }
        mac
    }

    /// Peers know a node by its address, so it cannot go on without the one that it joined with.
    fn check_address(&self) -> Option<News> {
        let joined = self.admitted_as?;
        let is_kept = self.lease().is_some_and(|lease| lease.ip.address == joined);
        (!is_kept).then(|| News::Reset(alloc::format!("the DHCP lease of {joined} has ended")))
    }

    /// Tells the machine that the console has shown `text`, which is at most [`join::MAX_TEXT`] bytes.
    pub fn show(&mut self, text: &[u8], out: Out) {
        if let Some(notice) = self.member.console(text) {
            self.tell(&notice, out);
        }
    }

    fn tell(&self, notice: &[u8], out: Out) {
        if let (Some(from), Some(to)) = (self.address(), self.machine()) {
            let mut frame = vec![0; frame::HEADERS + notice.len()];
            frame::wrap(&mut frame, from, to).copy_from_slice(notice);
            out(&frame);
        }
    }
}
