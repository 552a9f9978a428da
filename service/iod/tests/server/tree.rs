//! iod as the root of a tree.

use crate::node::LIMIT;
use iod::{Config, Server};
use relay::{Event, Message, Relay, Ticket};
use rustix::{fs::OFlags, io::Errno};
use std::collections::VecDeque;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::{fs, io};
use wire::io::*;
use wire::{Nid, Rank, RankMap, Run};

/// Node 0, whose child is node 1.
struct Top {
    relay: Relay,
    host: Host,
    incoming: Receiver<Vec<u8>>,
}

struct Host {
    server: Server,
    events: VecDeque<Event>,
}

impl relay::Host for Host {
    type Data = ();

    fn now(&self) -> u64 {
        0
    }

    fn cached(&mut self, _: &Block) -> Option<()> {
        None
    }

    fn keep(&mut self, _: &Block, (): &()) {}

    fn send(&mut self, _: Nid, message: Message, _: Option<()>) {
        self.server.deliver(Nid(0), message.encode(0));
    }

    fn tell(&mut self, event: Event) {
        self.events.push_back(event);
    }
}

impl Top {
    fn new() -> Self {
        let map = RankMap::try_from(vec![Run { first: Nid(0), nodes: 5, ranks_a_node: 2, program: 0 }]).unwrap();
        let (relay, (sender, incoming)) = (Relay::new(&map, Nid(0), Nid::SERVICE).unwrap(), mpsc::channel());
        let server = Server::start(Config { map }, move |_, bytes| drop(sender.send(bytes))).unwrap();
        Self { relay, host: Host { server, events: VecDeque::new() }, incoming }
    }

    /// The next event. Nothing but the relay's messages may come before it.
    fn next(&mut self) -> Event {
        while self.host.events.is_empty() {
            let bytes = self.incoming.recv_timeout(LIMIT).unwrap();
            self.relay.receive(Nid::SERVICE, Message::decode(&bytes).unwrap().0, None, &mut self.host);
        }
        self.host.events.pop_front().unwrap()
    }

    /// What `call` opens, unless iod declines it.
    fn open(&mut self, call: Call) -> Option<Opened> {
        self.relay.ask(Ticket(0), wire::encode(&call), &mut self.host);
        let Event::Answered(_, answer) = self.next() else { panic!("no answer") };
        match wire::decode::<Result<Answer, ErrorNumber>>(&answer?.bytes).unwrap() {
            Ok(Answer::Opened(opened)) => Some(opened),
            other => panic!("{other:?}"),
        }
    }

    fn look_up(&mut self, path: &Path) -> Option<Opened> {
        let op = PathOp::Open { flags: OFlags::RDONLY.bits(), creation: Creation::default() };
        self.open(Call::LookUp(data(path.as_os_str().as_bytes()), op))
    }

    /// Passes on a write to the standard output of rank 2, on node 1.
    fn write(&mut self, bytes: &[u8]) -> Result<u64, ErrorNumber> {
        let (handle, op) = (Handle::inherited(Rank(2), 1), StreamOp::Send { flags: 0, to: None, data: data(bytes) });
        let letter = wire::encode(&Request { rank: Rank(2), tag: Some(Tag(0)), call: Call::Stream(handle, op) });
        let batch = [&1u32.to_le_bytes()[..], &(letter.len() as u32).to_le_bytes(), &letter].concat();
        self.host.server.deliver(Nid(0), Message::Letters(batch.into()).encode(0));
        loop {
            let bytes = self.incoming.recv_timeout(LIMIT).unwrap();
            let (Message::Letters(batch), _) = Message::decode(&bytes).unwrap() else { continue };
            self.host.server.deliver(Nid(0), Message::Taken.encode(0));
            for (_, letter) in relay::letters(&batch) {
                if let Notice::Stream { reply: Some(reply), .. } = wire::decode(letter).unwrap() {
                    return reply.outcome.map(|answer| if let Answer::Number(count) = answer { count } else { 0 });
                }
            }
        }
    }
}

#[test]
fn a_write_over_the_tree_is_done_when_it_is_answered_and_has_its_own_error() {
    let mut top = Top::new();
    let (mut reader, writer) = io::pipe().unwrap();
    top.host.server.inherit(Rank(2), 1, writer.into());
    assert!(matches!(top.open(Call::Inherit(1)).unwrap().kind, Kind::Stream(Transport::Pipe, _)));
    assert_eq!(top.open(Call::Inherit(2)), None);

    assert_eq!(top.write(b"text"), Ok(4));
    let mut text = [0; 4];
    reader.read_exact(&mut text).unwrap();
    assert_eq!(&text, b"text");
    let errno = |errno: Errno| Err(ErrorNumber(errno.raw_os_error() as u16));
    assert!((0..64).any(|_| top.write(&[0; 64 << 10]) == errno(Errno::AGAIN)));
    drop(reader);
    assert_eq!(top.write(b"text"), errno(Errno::PIPE));
}

#[test]
fn a_file_is_opened_once_for_all_and_its_removal_is_answered_only_when_the_tree_has_heard() {
    let (mut top, directory) = (Top::new(), tempfile::tempdir().unwrap());
    let [path, kept, fifo] = ["libgone.so", "libkept.so", "libfifo.so"].map(|name| directory.path().join(name));
    [&path, &kept].into_iter().for_each(|path| fs::write(path, "text").unwrap());
    rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, rustix::fs::Mode::RWXU).unwrap();
    assert_eq!(top.look_up(&fifo), None);
    let handle = top.look_up(&kept).unwrap().handle;
    assert!(handle.is_shared());

    let at = Location { directory: None, path: data(path.as_os_str().as_bytes()) };
    let call = Call::Path(at, PathOp::Remove { directory: false });
    top.host.server.deliver(Nid(4), wire::encode(&Request { rank: Rank(8), tag: Some(Tag(0)), call }));
    let forget = top.incoming.recv_timeout(LIMIT).unwrap();
    assert!(top.incoming.try_recv().is_err());
    top.relay.receive(Nid::SERVICE, Message::decode(&forget).unwrap().0, None, &mut top.host);
    assert_eq!(top.next(), Event::Forget(None));
    let reply = top.incoming.recv_timeout(LIMIT).unwrap();
    assert_eq!(wire::decode(&reply), Ok(Notice::Reply(Reply { tag: Tag(0), outcome: Ok(Answer::Done) })));
    assert_eq!(top.look_up(&kept).unwrap().handle, handle);
}
