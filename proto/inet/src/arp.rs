//! Finding the Ethernet addresses of a few neighbours, and giving ours (RFC 826).
//!
//! The machine names the addresses of other nodes, so this is for the machine itself and for routers.

use crate::{BROADCAST, Mac, Out, SECOND};
use core::net::Ipv4Addr;
use link::Nanos;
use smoltcp::wire::{ArpOperation, ArpPacket, ArpRepr, EthernetAddress, EthernetFrame, EthernetProtocol, EthernetRepr};

const ENTRIES: usize = 16;
/// The least time between two questions for one address.
pub const RETRY: Nanos = SECOND / 2;
/// The shortest frame that Ethernet carries, without its checksum.
const FRAME: usize = 60;

#[derive(Clone, Copy)]
struct Entry {
    ip: Ipv4Addr,
    mac: Option<Mac>,
    asked_at: Nanos,
}

/// Only what we have asked for is kept, so no stranger can push it out.
pub struct Neighbours {
    mac: Mac,
    /// The one that was last wanted comes first.
    entries: [Option<Entry>; ENTRIES],
}

impl Neighbours {
    pub fn new(mac: Mac) -> Neighbours {
        Neighbours { mac, entries: [None; ENTRIES] }
    }

    fn place(&self, ip: Ipv4Addr) -> Option<usize> {
        self.entries.iter().position(|entry| entry.is_some_and(|entry| entry.ip == ip))
    }

    /// What is known of `ip`.
    pub fn get(&self, ip: Ipv4Addr) -> Option<Mac> {
        self.entries[self.place(ip)?]?.mac
    }

    /// Notes that `ip` is in use, so that it is the last to be pushed out.
    pub fn touch(&mut self, ip: Ipv4Addr) {
        if let Some(place) = self.place(ip) {
            self.entries[..=place].rotate_right(1);
        }
    }

    /// Asks for `ip`, unless that has just been done. What is known stays until an answer says otherwise.
    pub fn ask(&mut self, now: Nanos, own: Ipv4Addr, ip: Ipv4Addr, out: Out) {
        let place = self.place(ip);
        self.entries[..=place.unwrap_or(ENTRIES - 1)].rotate_right(1);
        let known = self.entries[0].filter(|_| place.is_some());
        if known.is_none_or(|entry| entry.asked_at + RETRY <= now) {
            self.entries[0] = Some(Entry { ip, mac: known.and_then(|entry| entry.mac), asked_at: now });
            self.send(ArpOperation::Request, own, ([0; 6], ip), out);
        }
    }

    /// Takes what follows the Ethernet header of an ARP frame.
    pub fn receive(&mut self, own: Ipv4Addr, packet: &[u8], out: Out) -> Option<()> {
        let ArpRepr::EthernetIpv4 {
            operation, source_hardware_addr, source_protocol_addr, target_protocol_addr, ..
        } = ArpRepr::parse(&ArpPacket::new_checked(packet).ok()?).ok()?
        else {
            return None;
        };
        let mac = source_hardware_addr.is_unicast().then_some(source_hardware_addr.0)?;
        if let Some(entry) = self.entries.iter_mut().flatten().find(|entry| entry.ip == source_protocol_addr) {
            entry.mac = Some(mac);
        }
        if operation == ArpOperation::Request && target_protocol_addr == own {
            self.send(ArpOperation::Reply, own, (mac, source_protocol_addr), out);
        }
        Some(())
    }

    fn send(&self, operation: ArpOperation, own: Ipv4Addr, (mac, ip): (Mac, Ipv4Addr), out: Out) {
        let mut frame = EthernetFrame::new_unchecked([0; FRAME]);
        let src_addr = EthernetAddress(self.mac);
        let dst_addr = EthernetAddress(if operation == ArpOperation::Request { BROADCAST } else { mac });
        EthernetRepr { src_addr, dst_addr, ethertype: EthernetProtocol::Arp }.emit(&mut frame);
        let packet = ArpRepr::EthernetIpv4 {
            operation,
            source_hardware_addr: src_addr,
            source_protocol_addr: own,
            target_hardware_addr: EthernetAddress(mac),
            target_protocol_addr: ip,
        };
        packet.emit(&mut ArpPacket::new_unchecked(frame.payload_mut()));
        out(&frame.into_inner());
    }
}
