//! Getting an address, keeping it, and losing it.

use crate::lan::*;
use core::net::Ipv4Addr;
use inet::{Lease, News, Obstacle};
use qk_abi::boot::Ip;
use smoltcp::wire::DhcpMessageType::{Ack, Discover, Nak, Request};
use wire::join::Notice;

const IP: Ip = Ip { address: NODE, prefix: 24, router: Some(ROUTER) };

#[test]
fn a_lease_gives_the_address_the_subnet_the_first_router_and_the_mtu() {
    let mut lan = Lan::new(MACHINE, None);
    lan.options.push((26, 9000u16.to_be_bytes().into()));
    lan.run(0);
    assert_eq!(lan.station.lease(), Some(Lease { ip: IP, mtu: Some(9000) }));
    assert_eq!(Vec::from_iter(lan.asked.iter().map(|asked| asked.kind)), [Discover, Request]);
}

#[test]
fn a_fixed_address_needs_no_server() {
    let mut lan = Lan::new(MACHINE, Some(IP));
    lan.run(0);
    assert!(lan.asked.is_empty() && matches!(lan.news.last(), Some(News::Admitted(NID, _))));

    let mut lan = Lan::new(MACHINE, Some(IP));
    lan.station.call(false);
    lan.deliver(ping(NODE, b"hello"));
    assert!(lan.sent.is_empty(), "another of the node's interfaces may be using the address");
}

#[test]
fn without_a_server_it_asks_ever_less_often_but_never_stops() {
    let mut lan = Lan::new(MACHINE, None);
    lan.verdict = None;
    lan.run(3600);
    assert_eq!(lan.station.obstacle(), Obstacle::NoLease);
    let waits = Vec::from_iter(lan.asked.windows(2).map(|pair| (pair[1].at - pair[0].at) / SECOND));
    assert!(waits[..3] == [1, 2, 4] && waits[3..].iter().all(|wait| (8..10).contains(wait)), "{waits:?}");
    lan.verdict = Some(Ack);
    lan.run(10);
    assert!(lan.station.lease().is_some());
}

#[test]
fn an_offer_that_is_refused_or_never_confirmed_is_given_up_without_haste() {
    for verdict in [Nak, smoltcp::wire::DhcpMessageType::Offer] {
        let mut lan = Lan::new(MACHINE, None);
        lan.verdict = Some(verdict);
        lan.run(60);
        let discoveries = lan.asked.iter().filter(|asked| asked.kind == Discover).count();
        assert!(lan.station.lease().is_none() && (3..=61).contains(&discoveries), "{discoveries}");
    }
}

#[test]
fn a_node_whose_machine_is_well_ticks_only_to_renew_its_lease() {
    let mut lan = Lan::joined();
    let start = lan.now;
    for _ in 0..1200 {
        lan.run(1);
        lan.notify(|round| Notice::Probe { boot: BOOT, round });
    }
    let renewal = |seconds| Asked { at: start + seconds * SECOND, kind: Request, to: SERVER };
    assert_eq!((lan.ticks, &lan.asked[..]), (2, &[renewal(500), renewal(1000)][..]));
    assert_eq!(lan.sent.len(), 1200 + 2, "it sends nothing but answers and renewals");
}

#[test]
fn a_lease_without_end_is_never_renewed() {
    let mut lan = Lan::new(MACHINE, None);
    lan.options[2].1 = vec![0xff; 4];
    lan.station.call(false);
    lan.run(0);
    assert_eq!((lan.station.lease().is_some(), lan.station.deadline()), (true, u64::MAX));
}

#[test]
fn a_silent_server_is_asked_and_then_any_other_until_the_lease_ends() {
    let mut lan = Lan::joined();
    let start = lan.now;
    lan.verdict = None;
    lan.run(2000);
    assert_eq!(lan.now, start + 1000 * SECOND);
    assert_eq!(lan.news, [News::Reset("the DHCP lease of 10.1.0.50 has ended".into())]);
    let (last, requests) = lan.asked.split_last().unwrap();
    assert!(last.kind == Discover && requests.len() > 6, "{requests:?}");
    for Asked { at, kind, to } in requests {
        assert_eq!((*kind, *to), (Request, if *at < start + 875 * SECOND { SERVER } else { Ipv4Addr::BROADCAST }));
    }
}

#[test]
fn a_node_boots_again_if_its_renewal_is_refused_or_brings_another_address() {
    for (verdict, offer) in [(Nak, NODE), (Ack, Ipv4Addr::new(10, 1, 0, 51))] {
        let mut lan = Lan::joined();
        (lan.verdict, lan.offer) = (Some(verdict), offer);
        lan.run(501);
        assert!(matches!(lan.news[..], [News::Reset(_)]), "{:?}", lan.news);
    }
}

#[test]
fn a_server_cannot_give_an_absurd_address_or_have_the_node_ask_without_pause() {
    for offer in [Ipv4Addr::UNSPECIFIED, Ipv4Addr::BROADCAST, Ipv4Addr::LOCALHOST, Ipv4Addr::new(224, 0, 0, 1)] {
        let mut lan = Lan::new(MACHINE, None);
        lan.offer = offer;
        lan.run(5);
        assert_eq!(lan.station.lease(), None);
    }
    let mut lan = Lan::new(MACHINE, None);
    lan.options = [51, 58, 59].map(|option| (option, vec![0; 4])).into();
    lan.run(100);
    assert!(lan.station.lease().is_some() && lan.asked.len() <= 22, "{}", lan.asked.len());
}
