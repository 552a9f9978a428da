//! One Ethernet interface's address, and the frames that keep it on its network.

use crate::arp::Neighbours;
use crate::{Mac, NEVER, Out, dhcp};
use core::net::Ipv4Addr;
use link::Nanos;
use qk_abi::boot::Ip;
use smoltcp::wire::{
    DHCP_CLIENT_PORT, EthernetAddress, EthernetFrame, EthernetProtocol, Icmpv4Message, Icmpv4Packet, IpProtocol,
    Ipv4Packet, UdpPacket,
};

const TIME_TO_LIVE: u8 = 64;

/// What an interface has been given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lease {
    /// Its address, its subnet and its router.
    pub ip: Ip,
    /// The longest IP packet that the DHCP server says the network carries.
    pub mtu: Option<u16>,
}

enum Source {
    Fixed(Ip),
    Dhcp(dhcp::Client),
}

pub struct Interface {
    pub mac: Mac,
    pub neighbours: Neighbours,
    source: Source,
}

impl Interface {
    /// An interface with a `fixed` address, or else one that asks DHCP for one.
    pub fn new(mac: Mac, fixed: Option<Ip>, seed: u64) -> Interface {
        let source = fixed.map_or_else(|| Source::Dhcp(dhcp::Client::new(mac, seed)), Source::Fixed);
        Interface { mac, neighbours: Neighbours::new(mac), source }
    }

    pub fn lease(&self) -> Option<Lease> {
        match &self.source {
            &Source::Fixed(ip) => Some(Lease { ip, mtu: None }),
            Source::Dhcp(client) => client.lease(),
        }
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.source, Source::Fixed(_))
    }

    pub fn deadline(&self) -> Nanos {
        if let Source::Dhcp(client) = &self.source { client.deadline() } else { NEVER }
    }

    pub fn tick(&mut self, now: Nanos, out: Out) {
        if let Source::Dhcp(client) = &mut self.source {
            client.tick(now, out);
        }
    }

    /// Takes any frame. It returns `None` for one that it has no use for.
    pub fn receive(&mut self, now: Nanos, bytes: &[u8], out: Out) -> Option<()> {
        let frame = EthernetFrame::new_checked(bytes).ok()?;
        let is_ours = frame.dst_addr().0 == self.mac || frame.dst_addr().is_broadcast();
        let hop = (is_ours && frame.src_addr().is_unicast()).then_some(frame.src_addr().0)?;
        let own = self.lease().map(|lease| lease.ip.address);
        let packet = match frame.ethertype() {
            EthernetProtocol::Arp => return self.neighbours.receive(own?, frame.payload(), out),
            EthernetProtocol::Ipv4 => Ipv4Packet::new_checked(frame.payload()).ok().filter(is_whole)?,
            _ => return None,
        };
        match (packet.next_header(), &mut self.source) {
            // An offer is addressed to what it offers, so the address says nothing.
            (IpProtocol::Udp, Source::Dhcp(client)) => {
                let datagram = UdpPacket::new_checked(packet.payload()).ok()?;
                let is_wanted = datagram.dst_port() == DHCP_CLIENT_PORT
                    && datagram.verify_checksum(&packet.src_addr().into(), &packet.dst_addr().into());
                client.receive(now, hop, is_wanted.then(|| datagram.payload())?, out)
            }
            (IpProtocol::Icmp, _) if Some(packet.dst_addr()) == own && Ip::is_host(packet.src_addr()) => {
                let message = Icmpv4Packet::new_checked(packet.payload()).ok()?;
                let len = EthernetFrame::<&[u8]>::buffer_len(packet.total_len().into());
                (message.msg_type() == Icmpv4Message::EchoRequest && message.verify_checksum())
                    .then(|| self.echo(&bytes[..len], hop, [packet.dst_addr(), packet.src_addr()], out))
            }
            _ => None,
        }
    }

    /// Answers a `ping` (RFC 792) with its own frame, turned round.
    fn echo(&self, request: &[u8], hop: Mac, [from, to]: [Ipv4Addr; 2], out: Out) {
        let mut frame = EthernetFrame::new_unchecked(request.to_vec());
        frame.set_src_addr(EthernetAddress(self.mac));
        frame.set_dst_addr(EthernetAddress(hop));
        let mut packet = Ipv4Packet::new_unchecked(frame.payload_mut());
        packet.set_src_addr(from);
        packet.set_dst_addr(to);
        packet.set_hop_limit(TIME_TO_LIVE);
        packet.fill_checksum();
        let mut message = Icmpv4Packet::new_unchecked(packet.payload_mut());
        message.set_msg_type(Icmpv4Message::EchoReply);
        message.fill_checksum();
        out(&frame.into_inner());
    }
}

/// Whether `packet` is undamaged and no fragment.
fn is_whole(packet: &Ipv4Packet<&[u8]>) -> bool {
    packet.version() == 4
        && usize::from(packet.header_len()) >= smoltcp::wire::IPV4_HEADER_LEN
        && packet.verify_checksum()
        && !packet.more_frags()
        && packet.frag_offset() == 0
}
