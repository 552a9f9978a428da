//! ARP, `ping`, and the way to the machine and to peers.

use crate::lan::*;
use core::net::{Ipv4Addr, SocketAddrV4};
use inet::{Mac, News, Obstacle, Routes};
use link::frame::Address;
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::*;
use wire::Nid;
use wire::join::{Notice, PORT};

/// The Ethernet address that the node would use for a peer at `ip`, after the machine has named it.
fn route(lan: &mut Lan, ip: Ipv4Addr, mac: Option<Mac>) -> Option<Mac> {
    let address = SocketAddrV4::new(ip, PORT).into();
    lan.news.clear();
    lan.notify(|serial| Notice::Route { boot: BOOT, serial, nid: Nid(9), address, mac });
    lan.news.pop().map(|news| match news {
        News::Route(Nid(9), Address { mac, ip: found, port: PORT }) if found == ip.octets() => mac,
        other => panic!("{other:?}"),
    })
}

#[test]
fn a_machine_on_another_subnet_is_reached_through_the_router() {
    let mut lan = Lan::new(FAR_MACHINE, None);
    lan.run(0);
    assert!(matches!(lan.news.last(), Some(News::Admitted(NID, _))));
    assert_eq!(lan.station.machine(), Some(Address { mac: mac(ROUTER), ip: FAR_MACHINE.octets(), port: PORT }));
}

#[test]
fn each_obstacle_is_named_and_none_is_final() {
    let mut lan = Lan::new(FAR_MACHINE, None);
    lan.options.remove(1);
    lan.run(5);
    assert_eq!(lan.station.obstacle(), Obstacle::NoRouter(FAR_MACHINE));

    let mut lan = Lan::new(MACHINE, None);
    let hosts = std::mem::take(&mut lan.hosts);
    lan.run(60);
    assert_eq!(lan.station.obstacle(), Obstacle::NoNeighbour(MACHINE));
    (lan.hosts, lan.machine_is_up) = (hosts, false);
    lan.run(60);
    assert_eq!(lan.station.obstacle(), Obstacle::NoAnswer(SocketAddrV4::new(MACHINE, PORT)));
    // Another host takes over the machine's address, without a word.
    (lan.hosts[0].1, lan.machine_is_up) = ([2, 9, 9, 9, 9, 9], true);
    lan.run(6);
    assert!(matches!(lan.news.last(), Some(News::Admitted(NID, _))));
}

#[test]
fn a_station_that_is_not_to_call_only_gets_an_address() {
    let mut lan = Lan::new(MACHINE, None);
    lan.station.call(false);
    lan.run(100);
    assert_eq!((lan.station.lease().is_some(), lan.sent.len()), (true, 2));
}

#[test]
fn it_answers_arp_and_ping_for_its_own_address_alone() {
    let (mut lan, other) = (Lan::joined(), Ipv4Addr::new(10, 1, 0, 51));
    for target in [other, NODE] {
        lan.deliver(arp(ArpOperation::Request, (SERVER, mac(SERVER)), target));
        lan.deliver([ping(target, b"hello"), vec![0; 13]].concat());
    }
    let [reply, echo] = &lan.sent[..] else { panic!("{:?}", lan.sent) };
    assert!([reply, echo].iter().all(|frame| frame[..6] == mac(SERVER)));
    let expected = ArpRepr::EthernetIpv4 {
        operation: ArpOperation::Reply,
        source_hardware_addr: EthernetAddress(mac(NODE)),
        source_protocol_addr: NODE,
        target_hardware_addr: EthernetAddress(mac(SERVER)),
        target_protocol_addr: SERVER,
    };
    assert_eq!(ArpRepr::parse(&ArpPacket::new_checked(&reply[14..]).unwrap()), Ok(expected));
    let packet = Ipv4Packet::new_checked(&echo[14..]).unwrap();
    assert_eq!((packet.src_addr(), packet.dst_addr()), (NODE, SERVER));
    let message = Icmpv4Packet::new_checked(packet.payload()).unwrap();
    let expected = Icmpv4Repr::EchoReply { ident: 3, seq_no: 4, data: b"hello" };
    assert_eq!(Icmpv4Repr::parse(&message, &ChecksumCapabilities::default()), Ok(expected));
}

#[test]
fn a_peer_is_reached_directly_on_the_subnet_and_through_the_router_beyond_it() {
    let (mut lan, near, far) = (Lan::joined(), Ipv4Addr::new(10, 1, 0, 60), Ipv4Addr::new(10, 2, 0, 60));
    assert_eq!(route(&mut lan, near, Some(mac(near))), Some(mac(near)));
    assert!(lan.sent.is_empty(), "what the machine names is not asked for");
    lan.hosts.push((near, mac(near)));
    assert_eq!([(); 2].map(|()| route(&mut lan, near, None)), [None, Some(mac(near))]);
    assert_eq!([(); 2].map(|()| route(&mut lan, far, Some(mac(far)))), [None, Some(mac(ROUTER))]);
}

#[test]
fn neither_strangers_nor_many_peers_push_the_machine_out_of_the_table() {
    let mut lan = Lan::joined();
    for ip in (4..200).map(|host| Ipv4Addr::new(10, 1, 0, host)) {
        lan.deliver(arp(ArpOperation::Reply, (ip, mac(ip)), NODE));
        route(&mut lan, ip, None);
    }
    assert_eq!(lan.station.machine().map(|machine| machine.mac), Some(mac(MACHINE)));
}

#[test]
fn the_routes_hold_a_nodes_peers_at_any_stride_and_no_more_than_a_fixed_number() {
    let held = |nids: &[Nid]| {
        let routes = Routes::default();
        nids.iter().for_each(|&nid| routes.insert(nid, Address::of(Nid(0))));
        nids.iter().for_each(|&nid| routes.insert(nid, Address::of(nid)));
        let found = Vec::from_iter(nids.iter().filter_map(|&nid| Some((nid, routes.get(nid)?))));
        assert!(found.iter().all(|&(nid, address)| address == Address::of(nid)));
        routes.clear();
        assert!(nids.iter().all(|&nid| routes.get(nid).is_none()));
        found.len()
    };
    for stride in (0..=12).map(|power| 1 << power).chain([3, 10, 100, 1000]) {
        assert_eq!(held(&Vec::from_iter((0..128).map(|index| Nid(index * stride)))), 128, "{stride}");
    }
    assert_eq!(held(&Vec::from_iter((0..100_000).map(Nid))), 512);
}
