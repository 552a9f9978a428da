//! Switches on two hosts, over a network whose MTU is Ethernet's. It needs root.

use crate::support::namespace::{self, Namespace};
use machine::network::{Channel, Event, LinkFaults, Network, Port, Role};
use std::net::{SocketAddr, UdpSocket};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use wire::Nid;

const KEY: [u8; 16] = *b"a key for a test";
const PORT: u16 = 4000;
const MESSAGE: usize = 128 << 10;

/// A switch on `host` with the node `nid`, and what that node receives.
fn node(host: &Namespace, nid: Nid, other: &Namespace) -> (Network, Port, Receiver<Event>) {
    let other = SocketAddr::from((other.address(), PORT));
    host.within(|| {
        let (network, (event, events)) = (Network::start(KEY, LinkFaults::default(), drop).unwrap(), mpsc::channel());
        let socket = UdpSocket::bind((host.address(), PORT)).unwrap();
        network.uplink(socket, Role::Table(Box::new(move |_| Some(other)))).unwrap();
        let port = Port::start(nid, KEY, network.attach(nid).unwrap(), move |it| _ = event.send(it)).unwrap();
        (network, port, events)
    })
}

/// `UPLINK_MIB` says how much to send, for whoever reads the rates that this prints.
#[test]
fn datagrams_fit_the_narrower_end_of_a_path_and_are_never_fragmented() {
    let Some(network) = namespace::Network::new() else { return };
    let hosts = ["ash", "birch"].map(|name| network.add_host(name));
    let count = std::env::var("UPLINK_MIB").map_or(2, |mib| mib.parse::<usize>().unwrap()) * (1 << 20) / MESSAGE;
    for mtus in [[1500, 1500], [9000, 9000], [9000, 1500], [1500, 9000]] {
        for (host, mtu) in hosts.iter().zip(mtus) {
            network.set_mtu(host, mtu);
        }
        let (_near, sender, _) = node(&hosts[0], Nid(0), &hosts[1]);
        let (_far, _receiver, events) = node(&hosts[1], Nid(1), &hosts[0]);
        let start = Instant::now();
        (0..count).for_each(|index| sender.sender().send(Nid(1), Channel::Io, vec![index as u8; MESSAGE]));
        for index in 0..count {
            let expected = Event::Message { from: Nid(0), channel: Channel::Io, bytes: vec![index as u8; MESSAGE] };
            assert!(events.recv_timeout(Duration::from_secs(60)).unwrap() == expected, "message {index} at {mtus:?}");
        }
        println!("MTUs {mtus:?}: {:.0} MB/s", (count * MESSAGE) as f64 / start.elapsed().as_secs_f64() / 1e6);
    }
    assert_eq!(hosts.each_ref().map(|host| host.ip_counter("FragCreates")), [0, 0]);
}
