//! Pipes, FIFOs, terminals and sockets.

use crate::node::{LIMIT, Machine, Node, opened, send};
use rustix::event::PollFlags;
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::Errno;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use wire::Rank;
use wire::io::*;

fn inherit(machine: &Machine, fd: impl Into<OwnedFd>) -> Opened {
    machine.server.inherit(Rank(0), 1, fd.into());
    opened(machine.node(0).call(Call::Inherit(1)))
}

fn loopback(port: u16) -> Vec<u8> {
    [&(libc::AF_INET as u16).to_le_bytes()[..], &port.to_be_bytes(), &[127, 0, 0, 1], &[0; 8]].concat()
}

fn tcp(node: Node) -> Opened {
    opened(node.call(Call::Socket { family: libc::AF_INET as u32, kind: libc::SOCK_STREAM as u32, protocol: 0 }))
}

#[test]
fn a_full_pipe_refuses_and_then_says_that_it_has_room() {
    let machine = Machine::new();
    let node = machine.node(0);
    let (mut reader, writer) = io::pipe().unwrap();
    let pipe = inherit(&machine, writer.try_clone().unwrap());
    let mut written = 0;
    while let Ok(Answer::Number(count)) = node.stream(&pipe, send(&[7; 50_000])) {
        written += count as usize;
    }
    assert_eq!(node.belief(&pipe).0, PollFlags::empty());
    assert!(!fcntl_getfl(&writer).unwrap().contains(OFlags::NONBLOCK));

    reader.read_exact(&mut vec![0; written]).unwrap();
    node.await_events(&pipe, PollFlags::OUT);
    drop(reader);
    node.await_events(&pipe, PollFlags::ERR);
    assert_eq!(node.stream(&pipe, send(b"x")), Err(Errno::PIPE));
}

#[test]
fn a_pipe_gives_only_what_is_asked_for() {
    let machine = Machine::new();
    let node = machine.node(0);
    let (mut reader, mut writer) = io::pipe().unwrap();
    let pipe = inherit(&machine, reader.try_clone().unwrap());
    assert_eq!(node.stream(&pipe, StreamOp::Receive { len: 2 }), Err(Errno::AGAIN));
    writer.write_all(b"abcd").unwrap();
    node.await_events(&pipe, PollFlags::IN);
    assert_eq!(node.stream(&pipe, StreamOp::Receive { len: 2 }), Ok(Answer::Number(2)));
    assert_eq!(node.belief(&pipe), (PollFlags::IN, b"ab".to_vec()));

    reader.read_exact(&mut [0; 2]).unwrap();
    drop(writer);
    node.await_events(&pipe, PollFlags::HUP);
    assert_eq!(node.stream(&pipe, StreamOp::Receive { len: 2 }), Ok(Answer::Number(0)));
}

#[test]
fn releasing_a_rank_or_dropping_the_server_closes_its_pipes() {
    let machine = Machine::new();
    let readers = [0, 1].map(|rank| {
        let (reader, writer) = io::pipe().unwrap();
        machine.server.inherit(Rank(rank), 1, writer.into());
        opened(machine.node(rank).call(Call::Inherit(1)));
        reader
    });
    let hangs_up = |reader| {
        let mut polled = [rustix::event::PollFd::new(reader, PollFlags::HUP)];
        rustix::event::poll(&mut polled, Some(&LIMIT.try_into().unwrap())) == Ok(1)
    };
    machine.server.release(Rank(0));
    assert!(hangs_up(&readers[0]));
    drop(machine);
    assert!(hangs_up(&readers[1]));
}

#[test]
fn opening_a_fifo_waits_for_its_other_end() {
    let machine = Machine::new();
    let (a, b) = (machine.node(0), machine.node(1));
    for (name, first, second) in [("r", OFlags::RDONLY, OFlags::WRONLY), ("w", OFlags::WRONLY, OFlags::RDONLY)] {
        a.wait(a.send_path(name, PathOp::MakeFifo(Creation { mode: 0o600, umask: 0 }))).unwrap();
        let abandoned = a.send_open(name, first);
        a.send(Call::Cancel(abandoned));
        assert_eq!(a.wait(abandoned), Err(Errno::INTR));

        let waiting = a.send_open(name, first);
        b.open(name, second);
        assert!(matches!(opened(a.wait(waiting)).kind, Kind::Stream(Transport::Pipe, _)));
    }
}

#[test]
fn a_terminal_has_its_modes_and_gives_lines() {
    let machine = Machine::new();
    let node = machine.node(0);
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    unlockpt(&master).unwrap();
    let terminal = inherit(&machine, ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    let ioctl =
        |request: u64, input| node.file(&terminal, FileOp::Ioctl { request: request as u32, input: data(input) });
    assert!(matches!(ioctl(libc::TCGETS, &[]), Ok(Answer::Data(modes)) if modes.len() == 36));
    ioctl(libc::TIOCSWINSZ, &[24, 0, 80, 0, 0, 0, 0, 0]).unwrap();
    assert_eq!(rustix::termios::tcgetwinsize(&master).unwrap().ws_col, 80);
    assert_eq!(ioctl(libc::TIOCSWINSZ, &[24]), Err(Errno::INVAL));
    assert_eq!(ioctl(libc::TIOCGPTN, &[]), Err(Errno::NOTTY));

    rustix::io::write(&master, b"one\ntwo\n").unwrap();
    node.await_events(&terminal, PollFlags::IN);
    assert_eq!(node.stream(&terminal, StreamOp::Receive { len: 100 }), Ok(Answer::Number(4)));
}

#[test]
fn a_socket_sends_no_more_than_was_granted_and_keeps_the_order() {
    let machine = Machine::new();
    let node = machine.node(0);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (socket, address) = (tcp(node), loopback(listener.local_addr().unwrap().port()));
    let connect = || node.stream(&socket, StreamOp::Connect { address: data(&address), finish: false });
    assert_eq!(connect(), Err(Errno::INPROGRESS));
    node.await_events(&socket, PollFlags::OUT);
    assert_eq!(connect(), Ok(Answer::Done));

    let (mut peer, _) = listener.accept().unwrap();
    node.stream(&socket, StreamOp::Grant(4)).unwrap();
    peer.write_all(b"abcdefgh").unwrap();
    node.until(|node| (node.belief(&socket) == (PollFlags::IN | PollFlags::OUT, b"abcd".to_vec())).then_some(()));
    assert_eq!(node.stream(&socket, StreamOp::Receive { len: 100 }), Ok(Answer::Number(4)));
    assert_eq!(node.belief(&socket), (PollFlags::OUT, b"abcdefgh".to_vec()));
    drop(peer);
    node.await_events(&socket, PollFlags::RDHUP);
}

#[test]
fn every_interface_means_loopback() {
    let machine = Machine::new();
    let node = machine.node(0);
    let (socket, mut anywhere) = (tcp(node), loopback(0));
    anywhere[4..8].fill(0);
    node.stream(&socket, StreamOp::Bind(data(&anywhere))).unwrap();
    let Ok(Answer::Data(address)) = node.stream(&socket, StreamOp::Address { peer: false }) else { panic!() };
    assert_eq!(address[4..8], [127, 0, 0, 1]);
}

#[test]
fn a_listener_reports_and_accepts_connections() {
    let machine = Machine::new();
    let node = machine.node(0);
    let listener = tcp(node);
    node.stream(&listener, StreamOp::Bind(data(&loopback(0)))).unwrap();
    node.stream(&listener, StreamOp::Listen(1)).unwrap();
    assert_eq!(node.stream(&listener, StreamOp::Accept), Err(Errno::AGAIN));
    let Ok(Answer::Data(address)) = node.stream(&listener, StreamOp::Address { peer: false }) else { panic!() };

    let mut client = TcpStream::connect(("127.0.0.1", u16::from_be_bytes([address[2], address[3]]))).unwrap();
    node.await_events(&listener, PollFlags::IN);
    let connection = opened(node.stream(&listener, StreamOp::Accept));
    client.write_all(b"x").unwrap();
    node.await_events(&connection, PollFlags::IN);

    let (level, name) = (libc::SOL_SOCKET as u32, libc::SO_ATTACH_FILTER as u32);
    assert_eq!(
        node.stream(&connection, StreamOp::SetOption { level, name, value: data(&[0; 16]) }),
        Err(Errno::NOPROTOOPT)
    );
}
