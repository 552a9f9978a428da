//! The PMI-1 server of one host: a socket pair for each of its ranks.

mod protocol;

pub use protocol::{Need, Wording};

use crate::Event;
use crate::exchange::Question;
use protocol::Protocol;
use rustix::event::epoll;
use rustix::net::{RecvFlags, SendFlags};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use wire::{Rank, RankMap};

/// No request is longer: a key, a value and a few words.
const MAX_LINE: usize = 4096;

struct Connection {
    socket: UnixStream,
    /// The start of a line whose end has not come.
    unread: Vec<u8>,
}

/// The server's ends of the sockets, and what has been said on them.
pub struct Server {
    poller: OwnedFd,
    ranks: Range<u32>,
    connections: Vec<Connection>,
    protocol: Protocol,
}

impl Server {
    /// A server for `ranks` of the job called `name`, and each rank's end of its connection.
    pub fn new(name: &str, map: &RankMap, ranks: Range<u32>) -> io::Result<(Self, BTreeMap<Rank, OwnedFd>)> {
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let (mut connections, mut sockets) = (Vec::new(), BTreeMap::new());
        for rank in ranks.clone() {
            let (socket, theirs) = UnixStream::pair()?;
            epoll::add(&poller, &socket, epoll::EventData::new_u64(rank.into()), epoll::EventFlags::IN)?;
            connections.push(Connection { socket, unread: Vec::new() });
            sockets.insert(Rank(rank), theirs.into());
        }
        let protocol = Protocol::new(name.into(), map.clone(), ranks.len());
        Ok((Self { poller, ranks, connections, protocol }, sockets))
    }

    /// An epoll that reports each rank that there is something to [`read`](Self::read) from.
    pub fn poller(&self) -> &OwnedFd {
        &self.poller
    }

    /// What the rank's latest requests need.
    pub fn read(&mut self, rank: Rank) -> Vec<Need> {
        let connection = &mut self.connections[(rank.0 - self.ranks.start) as usize];
        let mut bytes = [0; MAX_LINE];
        match rustix::net::recv(&connection.socket, &mut bytes, RecvFlags::DONTWAIT) {
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => return Vec::new(),
            Ok((0, _)) | Err(_) => {
                self.hang_up(rank);
                return Vec::new();
            }
            Ok((length, _)) => connection.unread.extend(&bytes[..length]),
        }
        let whole = connection.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines: Vec<u8> = connection.unread.drain(..whole).collect();
        if connection.unread.len() > MAX_LINE {
            self.ignore(rank);
            return vec![nonsense(rank, "a line that is too long")];
        }
        let mut needs = Vec::new();
        for line in String::from_utf8_lossy(&lines).lines() {
            needs.extend(self.protocol.handle(rank, line).unwrap_or_else(|what| vec![nonsense(rank, &what)]));
            if let Some(Need::Ask(Question::Tell(Event::Failed(_)), _)) = needs.last() {
                self.ignore(rank);
                break;
            }
        }
        needs
    }

    /// Stores what the ranks of every host have put, and lets ours out of their barrier.
    pub fn leave_barrier(&mut self, puts: &[u8]) {
        let reply = self.protocol.leave_barrier(puts);
        self.ranks.clone().for_each(|rank| self.send(Rank(rank), reply.into()));
    }

    /// A client reads each reply before it asks again, so a socket that is full, like one that is closed, has none.
    pub fn send(&self, to: Rank, reply: String) {
        let line = reply + "\n";
        let sent = rustix::net::send(self.socket(to), line.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        if sent != Ok(line.len()) {
            self.hang_up(to);
        }
    }

    /// Reads no more of the rank. If it waits for an answer, it does so until it is killed, and so yod has the true cause
    /// before any failure of the rank's own.
    fn ignore(&self, rank: Rank) {
        // It may have been done before.
        let _ = epoll::delete(&self.poller, self.socket(rank));
    }

    fn hang_up(&self, rank: Rank) {
        self.ignore(rank);
        let _ = self.socket(rank).shutdown(std::net::Shutdown::Both);
    }

    fn socket(&self, rank: Rank) -> &UnixStream {
        &self.connections[(rank.0 - self.ranks.start) as usize].socket
    }
}

fn nonsense(rank: Rank, what: &str) -> Need {
    let descriptor = crate::PMI1_DESCRIPTOR;
    Need::tell(Event::Failed(format!("rank {rank} wrote {what} to descriptor {descriptor}, its PMI-1 socket")))
}
