//! The switch and its endpoints, over real sockets.

use super::socket::{MAX_BACKLOG, PREFIX, add_record};
use super::*;
use link::frame::{self, Address};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

const KEY: [u8; 16] = *b"a key for a test";
const LIMIT: Duration = Duration::from_secs(60);

struct Events(Receiver<Event>);

impl Events {
    fn new() -> (impl Fn(Event) + Send + Sync, Events) {
        let (sender, receiver) = mpsc::channel();
        (move |event| _ = sender.send(event), Events(receiver))
    }

    fn next(&self) -> Event {
        self.0.recv_timeout(LIMIT).expect("an event")
    }
}

fn network(faults: &str) -> (Network, Events) {
    let (on_event, events) = Events::new();
    (Network::start(KEY, faults.parse().unwrap(), on_event).unwrap(), events)
}

fn node(network: &Network, nid: u32) -> (Port, Events) {
    let (on_event, events) = Events::new();
    (Port::start(Nid(nid), KEY, network.attach(Nid(nid)).unwrap(), on_event).unwrap(), events)
}

fn bare_node(network: &Network, nid: u32) -> UnixStream {
    let socket = UnixStream::from(network.attach(Nid(nid)).unwrap());
    socket.set_read_timeout(Some(LIMIT)).unwrap();
    socket.set_write_timeout(Some(LIMIT)).unwrap();
    socket
}

fn blank_record(len: usize) -> Vec<u8> {
    let mut record = Vec::new();
    add_record(&mut record, len);
    record
}

fn record(to: u32, len: usize, filler: u8) -> Vec<u8> {
    let mut record = blank_record(frame::HEADERS + len);
    frame::wrap(&mut record[PREFIX..], Address::of(Nid(0)), Address::of(Nid(to))).fill(filler);
    record
}

fn read_record(socket: &mut UnixStream) -> Vec<u8> {
    let mut prefix = [0; PREFIX];
    socket.read_exact(&mut prefix).unwrap();
    let mut record = blank_record(u32::from_be_bytes(prefix) as usize);
    socket.read_exact(&mut record[PREFIX..]).unwrap();
    record
}

#[test]
fn messages_arrive_whole_and_in_order_despite_faults() {
    let (network, at_service) = network("drop=5,dup=2,reorder=10,corrupt=1,seed=7");
    let [(first, at_first), (second, at_second)] = [0, 1].map(|nid| node(&network, nid));
    let routes = [
        (Nid::SERVICE, network.sender(), Nid(0), at_first),
        (Nid(0), first.sender(), Nid(1), at_second),
        (Nid(1), second.sender(), Nid::SERVICE, at_service),
    ];
    let lengths = [0, 1, 1000, 32 << 10, 100_000, wire::MAX_MESSAGE].repeat(10);
    let message = |index: usize| (0..lengths[index]).map(|at| (at % 251 + index) as u8).collect::<Vec<_>>();
    for (_, sender, to, _) in &routes {
        (0..lengths.len()).for_each(|index| sender.send(*to, Channel::Io, message(index)));
    }
    for (from, _, _, events) in &routes {
        for index in 0..lengths.len() {
            let expected = Event::Message { from: *from, channel: Channel::Io, bytes: message(index) };
            assert!(events.next() == expected, "message {index} from {from}");
        }
    }
}

#[test]
fn threads_that_send_at_once_each_keep_their_order() {
    const THREADS: usize = 4;
    const EACH: u32 = 2000;
    let (network, _) = network("drop=1,reorder=5");
    let (_port, at_node) = node(&network, 0);
    thread::scope(|scope| {
        for id in 0..THREADS as u32 {
            let sender = network.sender();
            let message = move |count: u32| [id, count].map(u32::to_le_bytes).concat();
            scope.spawn(move || (0..EACH).for_each(|count| sender.send(Nid(0), Channel::Io, message(count))));
        }
    });
    let mut next = [0; THREADS];
    while next != [EACH; THREADS] {
        let Event::Message { bytes, .. } = at_node.next() else { panic!("the service side is lost") };
        let [id, count] = [0, 1].map(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
        assert_eq!(count, next[id as usize]);
        next[id as usize] += 1;
    }
}

#[test]
fn a_node_that_closes_is_lost_and_its_successor_starts_afresh() {
    let (network, at_service) = network("");
    let socket = network.attach(Nid(4)).unwrap();
    assert_eq!(network.attach(Nid(4)).unwrap_err().to_string(), "node 4 is already on the network");
    network.sender().send(Nid(4), Channel::Control, b"before".to_vec());
    drop(socket);
    assert_eq!(at_service.next(), Event::Lost(Nid(4)));
    network.sender().send(Nid(4), Channel::Control, b"between".to_vec());

    let (_port, at_node) = node(&network, 4);
    network.sender().send(Nid(4), Channel::Control, b"after".to_vec());
    let after = Event::Message { from: Nid::SERVICE, channel: Channel::Control, bytes: b"after".to_vec() };
    assert_eq!(at_node.next(), after);
    drop(network);
    assert_eq!(at_node.next(), Event::Lost(Nid::SERVICE));
}

#[test]
fn a_node_that_does_not_read_loses_whole_frames_and_delays_nobody() {
    let (network, _) = network("");
    let [mut sender, mut slow, mut other] = [0, 1, 2].map(|nid| bare_node(&network, nid));
    let (flood, marker) = (record(1, 30_000, 1), record(2, 1, 2));
    let count = 4 * MAX_BACKLOG / flood.len();
    (0..count).for_each(|_| sender.write_all(&flood).unwrap());
    sender.write_all(&marker).unwrap();
    assert_eq!(read_record(&mut other), marker);

    // Once there is room again, a last frame marks the end of what was kept.
    let (surely_kept, last) = (MAX_BACKLOG * 7 / 8 / flood.len(), record(1, 1, 3));
    (0..surely_kept).for_each(|_| assert!(read_record(&mut slow) == flood));
    sender.write_all(&last).unwrap();
    let rest: Vec<_> = std::iter::repeat_with(|| read_record(&mut slow)).take_while(|found| *found != last).collect();
    assert!(rest.iter().all(|found| *found == flood));
    assert!(surely_kept + rest.len() < count / 2);
}

#[test]
fn stray_frames_are_dropped_and_broken_framing_closes_the_port() {
    let (network, at_service) = network("");
    let [mut sender, mut receiver] = [0, 1].map(|nid| bare_node(&network, nid));
    let good = record(1, 100, 1);
    let frames = [blank_record(60), record(9, 100, 1), record(Nid::SERVICE.0, 500, 1), good.clone()].concat();
    frames.chunks(7).for_each(|chunk| sender.write_all(chunk).unwrap());
    assert_eq!(read_record(&mut receiver), good);
    sender.write_all(&u32::MAX.to_be_bytes()).unwrap();
    assert_eq!(at_service.next(), Event::Lost(Nid(0)));
}

/// A socket on loopback, and its address.
fn udp() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(LIMIT)).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// A host whose endpoint is `nid`, and which sends all that is not its own to `other`, if it knows that.
fn host(nid: u32, faults: &str, socket: UdpSocket, other: Option<SocketAddr>) -> (Network, Events) {
    let (on_event, events) = Events::new();
    let network = Network::start_as(Nid(nid), KEY, faults.parse().unwrap(), on_event).unwrap();
    network.uplink(socket, Role::Table(Box::new(move |_| other))).unwrap();
    (network, events)
}

#[test]
fn nodes_of_two_hosts_talk_despite_faults_once_one_has_been_heard() {
    let ((near_socket, near_address), (far_socket, far_address)) = (udp(), udp());
    let (near, at_near) = host(100, "drop=5,dup=2,reorder=10,corrupt=1", near_socket, None);
    let (far, _) = host(0x8000_0007, "drop=5", far_socket, Some(near_address));
    let (port, at_node) = node(&far, 7);
    assert_eq!(near.address_of(Nid(7)), None);
    let message =
        |from, len: usize| Event::Message { from: Nid(from), channel: Channel::Io, bytes: vec![len as u8; len] };
    for len in [0, 1, 1400, 100_000, wire::MAX_MESSAGE] {
        port.sender().send(Nid(100), Channel::Io, vec![len as u8; len]);
        assert!(at_near.next() == message(7, len));
        near.sender().send(Nid(7), Channel::Io, vec![len as u8; len]);
        assert!(at_node.next() == message(100, len));
    }
    assert_eq!(near.address_of(Nid(7)), Some(far_address));
}

#[test]
fn an_address_is_learned_only_from_an_authentic_datagram_and_only_once() {
    let [(near_socket, near), (far_socket, _), (first, first_address), (second, _)] = [(); 4].map(|()| udp());
    let (network, _) = host(100, "", near_socket, None);
    let (far, _) = host(7, "", far_socket, Some(first_address));
    far.sender().send(Nid(100), Channel::Control, vec![]);
    let mut hello = vec![0; 1000];
    let len = first.recv(&mut hello).unwrap();
    hello.truncate(len);
    drop(far);

    let mut damaged = hello.clone();
    damaged[0] ^= 1;
    for (socket, datagram) in [(&second, &damaged), (&second, &vec![]), (&first, &hello), (&second, &hello)] {
        socket.send_to(datagram, near).unwrap();
    }
    // Each of the two greetings is answered, and the first sender gets both answers.
    for _ in 0..2 {
        while first.recv_from(&mut hello).unwrap().1 != near {}
    }
    assert_eq!(network.address_of(Nid(7)), Some(first_address));
}

#[test]
fn a_lent_port_needs_no_lender_and_works_again_once_it_is_recalled() {
    let (network, at_service) = network("");
    let (on_event, at_lent) = Events::new();
    let lent = Port::start(Nid(0), KEY, network.attach_to_lend(Nid(0)).unwrap(), on_event).unwrap();
    let (borrower, at_borrower) = node(&network, 1);
    assert!(network.lend(&[Nid(0), Nid(1)]).is_none());
    let lend = || borrower.borrow(Nid(0), network.lend(&[Nid(0)]).unwrap().pop().unwrap()).unwrap();
    let check = |from: Nid, sender: Sender, to: Nid, events: &Events| {
        let bytes = vec![7; wire::MAX_MESSAGE];
        sender.send(to, Channel::Io, bytes.clone());
        assert!(events.next() == Event::Message { from, channel: Channel::Io, bytes });
    };

    lend();
    check(Nid(0), lent.sender(), Nid::SERVICE, &at_service);
    borrower.sender().give_back();
    network.recall(&[Nid(0)]);
    check(Nid(0), lent.sender(), Nid(1), &at_borrower);

    lend();
    drop(network);
    assert_eq!(at_borrower.next(), Event::Lost(Nid::SERVICE));
    check(Nid(1), borrower.sender(), Nid(0), &at_lent);
    check(Nid(0), lent.sender(), Nid(1), &at_borrower);
}
