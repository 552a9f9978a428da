//! The rest of the network: a DHCP server, a machine and a router, which answer at once.

use core::net::{Ipv4Addr, SocketAddrV4};
use inet::{Mac, News, Station};
use link::Nanos;
use link::frame::{self, Address};
use qk_abi::boot::Ip;
use smoltcp::wire::*;
use std::collections::VecDeque;
use wire::Nid;
use wire::join::{self, Identity, Notice};

pub const SECOND: Nanos = 1_000_000_000;
pub const KEY: [u8; 16] = *b"a key for a test";
pub const LIFE: join::Life = [7; 16];
pub const BOOT: u64 = 0x1234_5678_9abc;
pub const NID: Nid = Nid(5);

pub const NODE: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 50);
pub const SERVER: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 2);
pub const MACHINE: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 3);
pub const ROUTER: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 254);
pub const FAR_MACHINE: Ipv4Addr = Ipv4Addr::new(10, 9, 0, 3);

/// The Ethernet address of the host that has `ip`.
pub fn mac(ip: Ipv4Addr) -> Mac {
    let [a, b, c, d] = ip.octets();
    [2, 0, a, b, c, d]
}

/// A DHCP message from the node.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Asked {
    pub at: Nanos,
    pub kind: DhcpMessageType,
    pub to: Ipv4Addr,
}

pub struct Lan {
    pub station: Station,
    pub now: Nanos,
    machine: Ipv4Addr,
    /// What the DHCP server answers a request with, if it is up; the address that it gives; and its options.
    pub verdict: Option<DhcpMessageType>,
    pub offer: Ipv4Addr,
    pub options: Vec<(u8, Vec<u8>)>,
    /// Who answers ARP, and with what.
    pub hosts: Vec<(Ipv4Addr, Mac)>,
    pub machine_is_up: bool,
    /// What the node has done.
    pub sent: Vec<Vec<u8>>,
    pub asked: Vec<Asked>,
    pub news: Vec<News>,
    pub ticks: usize,
    /// What it has been given, and has yet to be.
    pub received: Vec<Vec<u8>>,
    queue: VecDeque<Vec<u8>>,
    serial: u64,
}

impl Lan {
    /// A node that calls `machine`, where leases last 1,000 seconds.
    pub fn new(machine: Ipv4Addr, fixed: Option<Ip>) -> Lan {
        let identity = Identity { mac: mac(NODE), boot: BOOT, nid: None, build: <_>::default(), cores: 1, memory: 1 };
        let mut station = Station::new(KEY, identity, SocketAddrV4::new(machine, join::PORT), fixed);
        station.call(true);
        let routers = [ROUTER.octets(), [10, 1, 0, 253]].concat();
        Lan {
            station,
            now: 2 * SECOND,
            machine,
            verdict: Some(DhcpMessageType::Ack),
            offer: NODE,
            options: vec![(1, vec![255, 255, 255, 0]), (3, routers), (51, 1000u32.to_be_bytes().into())],
            hosts: [MACHINE, ROUTER].map(|ip| (ip, mac(ip))).into(),
            machine_is_up: true,
            sent: vec![],
            asked: vec![],
            news: vec![],
            ticks: 0,
            received: vec![],
            queue: VecDeque::new(),
            serial: 0,
        }
    }

    /// A node that has joined [`MACHINE`].
    pub fn joined() -> Lan {
        let mut lan = Lan::new(MACHINE, None);
        lan.run(0);
        assert_eq!(lan.news.last(), Some(&News::Admitted(NID, join::link_key(&KEY, &LIFE))));
        lan.forget();
        lan
    }

    pub fn forget(&mut self) {
        (self.sent, self.asked, self.news, self.ticks) = (vec![], vec![], vec![], 0);
    }

    /// Lets `seconds` pass, or less if the node is to boot again.
    pub fn run(&mut self, seconds: u64) {
        let end = self.now + seconds * SECOND;
        while self.station.deadline() <= end {
            self.now = self.now.max(self.station.deadline());
            self.ticks += 1;
            let now = self.now;
            self.act(|station, out| station.tick(now, out));
            assert!(self.station.deadline() > now, "a tick left something due");
            self.drain();
            if matches!(self.news.last(), Some(News::Reset(_))) {
                return;
            }
        }
        self.now = end;
    }

    /// Gives the node a frame, and then the answers to whatever that makes it send.
    pub fn deliver(&mut self, frame: Vec<u8>) {
        self.queue.push_back(frame);
        self.drain();
    }

    fn drain(&mut self) {
        while let Some(frame) = self.queue.pop_front() {
            let now = self.now;
            self.act(|station, out| station.receive(now, &frame, out));
            self.received.push(frame);
        }
    }

    fn act(&mut self, action: impl FnOnce(&mut Station, inet::Out) -> Option<News>) {
        let mut frames = vec![];
        self.news.extend(action(&mut self.station, &mut |frame| frames.push(frame.to_vec())));
        for frame in frames {
            let answer = self.answer(&frame);
            self.queue.extend(answer);
            self.sent.push(frame);
        }
    }

    /// Has the machine send the admitted node what `notice` makes of a rising number.
    pub fn notify(&mut self, notice: impl FnOnce(u64) -> Notice) {
        self.serial += 1;
        self.deliver(udp(self.machine, join::PORT, &notice(self.serial).seal(&join::link_key(&KEY, &LIFE))));
    }

    fn answer(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let frame = EthernetFrame::new_checked(bytes).unwrap();
        assert_eq!(frame.src_addr().0, mac(NODE));
        if frame.ethertype() == EthernetProtocol::Arp {
            let packet = ArpPacket::new_checked(frame.payload()).unwrap();
            let &(ip, mac) = self.hosts.iter().find(|host| host.0.octets() == packet.target_protocol_addr())?;
            return (packet.operation() == ArpOperation::Request).then(|| arp(ArpOperation::Reply, (ip, mac), NODE));
        }
        let packet = Ipv4Packet::new_checked(frame.payload()).unwrap();
        assert!(packet.verify_checksum());
        let datagram = (packet.next_header() == IpProtocol::Udp).then(|| UdpPacket::new_checked(packet.payload()))?;
        let datagram = datagram.unwrap();
        if datagram.dst_port() == DHCP_SERVER_PORT {
            return self.serve(packet.dst_addr(), datagram.payload());
        }
        let hop = if self.machine == MACHINE { MACHINE } else { ROUTER };
        let arrives = packet.dst_addr() == self.machine && self.hosts.contains(&(hop, frame.dst_addr().0));
        let answer = match Notice::open(&KEY, datagram.payload()).filter(|_| arrives && self.machine_is_up)? {
            Notice::Call { challenge: None, .. } => Notice::Challenge { boot: BOOT, challenge: 1 },
            Notice::Call { .. } => Notice::Admit { boot: BOOT, nid: NID, life: LIFE },
            _ => return None,
        };
        Some(udp(self.machine, join::PORT, &answer.seal(&KEY)))
    }

    fn serve(&mut self, to: Ipv4Addr, bytes: &[u8]) -> Option<Vec<u8>> {
        let packet = DhcpPacket::new_checked(bytes).unwrap();
        let request = DhcpRepr::parse(&packet).unwrap();
        self.asked.push(Asked { at: self.now, kind: request.message_type, to });
        let is_discovery = request.message_type == DhcpMessageType::Discover;
        // A request names either an offer and its server, or the address that it renews (RFC 2131, table 4).
        let names_offer = request.requested_ip.is_some() && request.server_identifier.is_some();
        assert!(is_discovery || names_offer == request.client_ip.is_unspecified());
        let options: Vec<_> = self.options.iter().map(|(kind, data)| DhcpOption { kind: *kind, data }).collect();
        let reply = DhcpRepr {
            message_type: self.verdict.map(|verdict| if is_discovery { DhcpMessageType::Offer } else { verdict })?,
            your_ip: self.offer,
            server_identifier: Some(SERVER),
            requested_ip: None,
            parameter_request_list: None,
            additional_options: &options,
            ..request
        };
        let mut bytes = vec![0; reply.buffer_len()];
        reply.emit(&mut DhcpPacket::new_unchecked(&mut bytes[..])).unwrap();
        Some(udp(SERVER, DHCP_CLIENT_PORT, &bytes))
    }
}

/// A datagram for the node's `port`.
pub fn udp(from: Ipv4Addr, port: u16, datagram: &[u8]) -> Vec<u8> {
    let [from, to] = [from, NODE].map(|ip| Address { mac: mac(ip), ip: ip.octets(), port });
    let mut frame = vec![0; frame::HEADERS + datagram.len()];
    frame::wrap(&mut frame, from, to).copy_from_slice(datagram);
    frame
}

/// A broadcast about `target`.
pub fn arp(operation: ArpOperation, (ip, mac): (Ipv4Addr, Mac), target: Ipv4Addr) -> Vec<u8> {
    let start = [0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, u16::from(operation) as u8];
    [&[0xff; 6][..], &mac, &start, &mac, &ip.octets(), &[0; 6], &target.octets()].concat()
}

/// An echo request from [`SERVER`].
pub fn ping(to: Ipv4Addr, data: &[u8]) -> Vec<u8> {
    let checksums = smoltcp::phy::ChecksumCapabilities::default();
    let message = Icmpv4Repr::EchoRequest { ident: 3, seq_no: 4, data };
    let (next_header, payload_len) = (IpProtocol::Icmp, message.buffer_len());
    let header = Ipv4Repr { src_addr: SERVER, dst_addr: to, next_header, payload_len, hop_limit: 1 };
    let mut packet = Ipv4Packet::new_unchecked(vec![0; header.buffer_len() + payload_len]);
    header.emit(&mut packet, &checksums);
    message.emit(&mut Icmpv4Packet::new_unchecked(packet.payload_mut()), &checksums);
    [&mac(NODE)[..], &mac(SERVER), &[0x08, 0], &packet.into_inner()].concat()
}
