//! A stand-in for two nodes, with rank 0 on node 0 and rank 1 on node 1.

use iod::{Config, Server};
use rustix::{event::PollFlags, fs::OFlags, io::Errno};
use std::cell::{Cell, RefCell};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use tempfile::TempDir;
use wire::io::*;
use wire::{Nid, Rank, RankMap, Run};

pub const LIMIT: Duration = Duration::from_secs(30);

pub type Outcome = Result<Answer<'static>, Errno>;

pub struct Machine {
    pub server: Server,
    pub directory: TempDir,
    incoming: Receiver<(Nid, Vec<u8>)>,
    /// Every notice so far, in order.
    log: RefCell<Vec<(Nid, Notice<'static>)>>,
    next_tag: Cell<u64>,
    /// Whether the nodes confirm notices unbidden.
    pub confirms: Cell<bool>,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    machine: &'a Machine,
    id: u32,
}

impl Machine {
    pub fn new() -> Self {
        let map = RankMap::try_from(vec![Run { first: Nid(0), nodes: 2, ranks_a_node: 1, program: 0 }]).unwrap();
        let (sender, incoming) = mpsc::channel();
        let server = Server::start(Config { map }, move |to, bytes| drop(sender.send((to, bytes)))).unwrap();
        let (directory, (log, next_tag)) = (TempDir::new().unwrap(), Default::default());
        Self { server, directory, incoming, log, next_tag, confirms: Cell::new(true) }
    }

    pub fn node(&self, id: u32) -> Node<'_> {
        Node { machine: self, id }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

impl Node<'_> {
    pub fn send(self, call: Call) -> Tag {
        self.send_as(Rank(self.id), call)
    }

    pub fn send_as(self, rank: Rank, call: Call) -> Tag {
        let tag = Tag(self.machine.next_tag.replace(self.machine.next_tag.get() + 1));
        self.machine.server.deliver(Nid(self.id), wire::encode(&Request { rank, tag: Some(tag), call }));
        tag
    }

    /// This node's notices so far.
    pub fn notices(self) -> Vec<Notice<'static>> {
        let log = self.machine.log.borrow();
        log.iter().filter(|(to, _)| to.0 == self.id).map(|(_, notice)| notice.clone()).collect()
    }

    /// Takes in notices until `done` gives something.
    #[track_caller]
    pub fn until<T>(self, done: impl Fn(Self) -> Option<T>) -> T {
        loop {
            if let Some(value) = done(self) {
                return value;
            }
            let (to, bytes) = self.machine.incoming.recv_timeout(LIMIT).expect("iod has fallen silent");
            let notice = wire::decode(bytes.leak()).unwrap();
            if let Notice::Confirm(round) = notice
                && self.machine.confirms.get()
            {
                self.machine.node(to.0).send(Call::Confirm(round));
            }
            self.machine.log.borrow_mut().push((to, notice));
        }
    }

    /// The reply to `tag`, if it has been taken in.
    pub fn reply(self, tag: Tag) -> Option<Outcome> {
        self.machine.log.borrow().iter().rev().find_map(|(to, notice)| match notice {
            Notice::Reply(reply) | Notice::Stream { reply: Some(reply), .. } if to.0 == self.id && reply.tag == tag => {
                Some(reply.outcome.clone().map_err(|errno| Errno::from_raw_os_error(errno.0.into())))
            }
            _ => None,
        })
    }

    #[track_caller]
    pub fn wait(self, tag: Tag) -> Outcome {
        self.until(|node| node.reply(tag))
    }

    #[track_caller]
    pub fn call(self, call: Call) -> Outcome {
        self.wait(self.send(call))
    }

    #[track_caller]
    pub fn file(self, file: &Opened, op: FileOp) -> Outcome {
        self.call(Call::File(file.handle, op))
    }

    #[track_caller]
    pub fn stream(self, stream: &Opened, op: StreamOp) -> Outcome {
        self.call(Call::Stream(stream.handle, op))
    }

    /// Sends `op` for a name in the machine's directory.
    pub fn send_path(self, name: &str, op: PathOp) -> Tag {
        let path = self.machine.path(name);
        self.send(Call::Path(Location { directory: None, path: data(path.as_os_str().as_bytes()) }, op))
    }

    pub fn send_open(self, name: &str, flags: OFlags) -> Tag {
        self.send_path(name, PathOp::Open { flags: flags.bits(), creation: Creation { mode: 0o666, umask: 0o022 } })
    }

    #[track_caller]
    pub fn open(self, name: &str, flags: OFlags) -> Opened {
        opened(self.wait(self.send_open(name, flags)))
    }

    /// What a node would believe of `stream`: its events, and all that has arrived.
    pub fn belief(self, stream: &Opened) -> (PollFlags, Vec<u8>) {
        let Kind::Stream(_, mut last) = stream.kind else { panic!("{stream:?} is no stream") };
        let mut arrived = Vec::new();
        for notice in self.notices() {
            if let Notice::Stream { handle, events, arrival, .. } = notice
                && handle == stream.handle
            {
                last = events;
                arrived.extend(arrival.iter().flat_map(|arrival| arrival.data.iter()));
            }
        }
        (PollFlags::from_bits_retain(last), arrived)
    }

    #[track_caller]
    pub fn await_events(self, stream: &Opened, events: PollFlags) {
        self.until(|node| node.belief(stream).0.contains(events).then_some(()));
    }
}

#[track_caller]
pub fn opened(outcome: Outcome) -> Opened {
    match outcome {
        Ok(Answer::Opened(opened) | Answer::Accepted(opened, _)) => opened,
        other => panic!("nothing was opened: {other:?}"),
    }
}

pub fn write_at(offset: u64, bytes: &[u8]) -> FileOp<'_> {
    FileOp::Write { offset: Some(offset), append: false, data: data(bytes) }
}

pub fn read_at(offset: u64, len: u32) -> FileOp<'static> {
    FileOp::Read { offset: Some(offset), len, lease: false }
}

pub fn send(bytes: &[u8]) -> StreamOp<'_> {
    StreamOp::Send { flags: 0, to: None, data: data(bytes) }
}
