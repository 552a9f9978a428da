//! Ethernet, IPv4 and UDP around a datagram.

use wire::Nid;
use wire::join::PORT;
use zerocopy::network_endian::U16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The bytes of a frame that come before its datagram.
pub const HEADERS: usize = size_of::<Headers>();

/// Those of them that do not count towards a network's MTU.
pub const ETHERNET_HEADER: usize = core::mem::offset_of!(Headers, ip);

/// The longest datagram between virtual nodes, where a frame costs far more than its bytes: 32 KiB of payload and the
/// link's own headers.
pub const MAX_DATAGRAM: usize = (32 << 10) + crate::packet::MAX_OVERHEAD;

/// The longest frame between virtual nodes.
pub const MAX_FRAME: usize = HEADERS + MAX_DATAGRAM;

const ETHERTYPE_IPV4: u16 = 0x0800;
/// Version 4, and a header of five words.
const IPV4_PLAIN: u8 = 0x45;
const DONT_FRAGMENT: u16 = 0x4000;
const TIME_TO_LIVE: u8 = 64;
const PROTOCOL_UDP: u8 = 17;
/// 10.0.0.1, the address of node 0.
const FIRST_IP: u32 = 0x0a00_0001;
/// A locally administered unicast prefix. The IP address follows it.
const MAC_PREFIX: [u8; 2] = [0x02, 0xca];

/// Where a node is on the network.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    /// Its Ethernet address.
    pub mac: [u8; 6],
    /// Its IPv4 address.
    pub ip: [u8; 4],
    /// Its UDP port.
    pub port: u16,
}

impl Address {
    /// The address of `nid` on a network that is ours alone, and so needs neither ARP nor DHCP.
    pub fn of(nid: Nid) -> Address {
        let ip = FIRST_IP.wrapping_add(nid.0).to_be_bytes();
        Address { mac: [MAC_PREFIX[0], MAC_PREFIX[1], ip[0], ip[1], ip[2], ip[3]], ip, port: PORT }
    }
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Headers {
    destination: [u8; 6],
    source: [u8; 6],
    ethertype: U16,
    ip: Ipv4,
    udp: Udp,
}

/// RFC 791, section 3.1.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Ipv4 {
    version_and_length: u8,
    service: u8,
    total_length: U16,
    identification: U16,
    fragment: U16,
    time_to_live: u8,
    protocol: u8,
    checksum: U16,
    source: [u8; 4],
    destination: [u8; 4],
}

/// RFC 768.
#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct Udp {
    source: U16,
    destination: U16,
    length: U16,
    checksum: U16,
}

impl Ipv4 {
    /// RFC 1071. It is zero for a header that holds its own checksum.
    fn sum(&self) -> u16 {
        let (words, _) = self.as_bytes().as_chunks();
        let sum: u32 = words.iter().map(|&word| u32::from(u16::from_be_bytes(word))).sum();
        let folded = (sum & 0xffff) + (sum >> 16);
        !((folded + (folded >> 16)) as u16)
    }
}

/// Writes the headers of `frame`, which is [`HEADERS`] longer than its datagram, and returns the room for the datagram.
pub fn wrap(frame: &mut [u8], from: Address, to: Address) -> &mut [u8] {
    let (headers, datagram) = frame.split_at_mut(HEADERS);
    let udp_length = (size_of::<Udp>() + datagram.len()) as u16;
    let mut ip = Ipv4 {
        version_and_length: IPV4_PLAIN,
        service: 0,
        total_length: (size_of::<Ipv4>() as u16 + udp_length).into(),
        identification: U16::ZERO,
        fragment: DONT_FRAGMENT.into(),
        time_to_live: TIME_TO_LIVE,
        protocol: PROTOCOL_UDP,
        checksum: U16::ZERO,
        source: from.ip,
        destination: to.ip,
    };
    ip.checksum = ip.sum().into();
    // UDP's checksum is optional, and the link has a far stronger one.
    let udp =
        Udp { source: from.port.into(), destination: to.port.into(), length: udp_length.into(), checksum: U16::ZERO };
    let ethertype = ETHERTYPE_IPV4.into();
    headers.copy_from_slice(Headers { destination: to.mac, source: from.mac, ethertype, ip, udp }.as_bytes());
    datagram
}

/// The datagram in `frame`, if it is one for a link.
pub fn datagram(frame: &[u8]) -> Option<&[u8]> {
    let (Headers { ethertype, ip, udp, .. }, rest) = Headers::ref_from_prefix(frame).ok()?;
    let ours = *ethertype == ETHERTYPE_IPV4
        && ip.version_and_length == IPV4_PLAIN
        && ip.fragment & !DONT_FRAGMENT == 0
        && ip.protocol == PROTOCOL_UDP
        && ip.sum() == 0
        && udp.destination == PORT;
    rest.get(..usize::from(udp.length.get()).checked_sub(size_of::<Udp>())?).filter(|_| ours)
}

/// The node that `frame` is for, if its Ethernet address came from [`Address::of`].
pub fn destination(frame: &[u8]) -> Option<Nid> {
    let ip = frame.strip_prefix(&MAC_PREFIX)?.first_chunk()?;
    Some(Nid(u32::from_be_bytes(*ip).wrapping_sub(FIRST_IP)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_gives_back_its_datagram_and_destination() {
        let mut frame = [0; HEADERS + 9];
        wrap(&mut frame[..HEADERS + 5], Address::of(Nid(3)), Address::of(Nid::SERVICE)).copy_from_slice(b"hello");
        assert_eq!(datagram(&frame), Some(&b"hello"[..]), "padding is not part of it");
        assert_eq!(destination(&frame), Some(Nid::SERVICE));
        assert_eq!(datagram(&frame[..HEADERS + 4]), None);
        frame[30] ^= 1;
        assert_eq!(datagram(&frame), None);
    }

    #[test]
    fn the_checksum_is_the_internets() {
        let header = *b"\x45\x00\x00\x73\x00\x00\x40\x00\x40\x11\x00\x00\xc0\xa8\x00\x01\xc0\xa8\x00\xc7";
        assert_eq!(Ipv4::ref_from_bytes(&header).unwrap().sum(), 0xb861);
    }
}
