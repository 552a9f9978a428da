//! The PMI-1 server: one thread, and a socket pair for each rank.

mod protocol;
mod smartmap;

use crate::{Event, Handler};
use protocol::Protocol;
use rustix::event::epoll;
use rustix::net::{RecvFlags, SendFlags};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use wire::{Rank, RankMap};

/// No request is longer: a key, a value and a few words.
const MAX_LINE: usize = 4096;

/// What epoll reports for the socket whose closing ends the thread. For any other it reports the rank.
const STOP: u64 = u64::MAX;

/// The server of one job.
pub struct Server {
    sockets: Mutex<Vec<Option<OwnedFd>>>,
    size: u32,
    /// What `libsmartmap` has said.
    pub smartmap: Arc<smartmap::Roll>,
    running: Option<(UnixStream, JoinHandle<()>)>,
}

impl Server {
    /// Makes the sockets and starts the thread.
    pub fn start(name: &str, map: &RankMap, on_event: Handler) -> io::Result<Self> {
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let watched_pair = |data| -> io::Result<_> {
            let (ours, theirs) = UnixStream::pair()?;
            epoll::add(&poller, &ours, epoll::EventData::new_u64(data), epoll::EventFlags::IN)?;
            Ok((ours, theirs))
        };
        let (stopped, stop) = watched_pair(STOP)?;
        let (mut connections, mut sockets) = (Vec::new(), Vec::new());
        for rank in 0..map.size() {
            let (socket, theirs) = watched_pair(rank.into())?;
            connections.push(Connection { socket, unread: Vec::new() });
            sockets.push(Some(theirs.into()));
        }
        let service = Service {
            poller,
            _stopped: stopped,
            connections,
            protocol: Protocol::new(name.into(), map.clone()),
            on_event,
        };
        let smartmap = service.protocol.smartmap.clone();
        let thread = thread::Builder::new().name("pmi1".into()).spawn(|| service.run())?;
        Ok(Self { sockets: Mutex::new(sockets), size: map.size(), smartmap, running: Some((stop, thread)) })
    }

    /// How many ranks it serves.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Gives away the rank's end of its connection.
    pub fn take_socket(&self, rank: Rank) -> Option<OwnedFd> {
        self.sockets.lock().unwrap_or_else(PoisonError::into_inner).get_mut(rank.0 as usize)?.take()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            // Closing would not be enough while a child that is about to exec holds a copy.
            let _ = stop.shutdown(std::net::Shutdown::Both);
            let _ = thread.join();
        }
    }
}

struct Connection {
    socket: UnixStream,
    /// The start of a line whose end has not come.
    unread: Vec<u8>,
}

struct Service {
    poller: OwnedFd,
    _stopped: UnixStream,
    connections: Vec<Connection>,
    protocol: Protocol,
    on_event: Handler,
}

impl Service {
    fn run(mut self) {
        let mut space = [MaybeUninit::uninit(); 64];
        loop {
            let ready = match rustix::io::retry_on_intr(|| {
                epoll::wait(&self.poller, &mut space, None).map(|(ready, _)| ready.to_vec())
            }) {
                Ok(ready) => ready,
                Err(error) => return (self.on_event)(Event::Failed(format!("the PMI server cannot wait: {error}"))),
            };
            for event in ready {
                match event.data.u64() {
                    STOP => return,
                    rank => self.read(Rank(rank as u32)),
                }
            }
        }
    }

    fn read(&mut self, rank: Rank) {
        let connection = &mut self.connections[rank.0 as usize];
        let mut bytes = [0; MAX_LINE];
        match rustix::net::recv(&connection.socket, &mut bytes, RecvFlags::DONTWAIT) {
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => return,
            Ok((0, _)) | Err(_) => return self.hang_up(rank),
            Ok((length, _)) => connection.unread.extend(&bytes[..length]),
        }
        let whole = connection.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines: Vec<u8> = connection.unread.drain(..whole).collect();
        if connection.unread.len() > MAX_LINE {
            return self.refuse(rank, "a line that is too long");
        }
        for line in String::from_utf8_lossy(&lines).lines() {
            match self.protocol.handle(rank, line) {
                Ok(answer) => {
                    let is_last = matches!(answer.event, Some(Event::Failed(_)));
                    answer.event.into_iter().for_each(&*self.on_event);
                    if is_last {
                        // The rest of the request is ignored, and the rank waits for an answer until it is killed.
                        let _ = epoll::delete(&self.poller, &self.connections[rank.0 as usize].socket);
                        return;
                    }
                    answer.replies.into_iter().for_each(|(to, reply)| self.send(to, reply));
                }
                Err(what) => return self.refuse(rank, &what),
            }
        }
    }

    /// A client reads each reply before it asks again, so a socket that is full, like one that is closed, has none.
    fn send(&self, to: Rank, reply: String) {
        let (socket, line) = (&self.connections[to.0 as usize].socket, reply + "\n");
        if rustix::net::send(socket, line.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL) != Ok(line.len()) {
            self.hang_up(to);
        }
    }

    fn refuse(&self, rank: Rank, what: &str) {
        let descriptor = crate::PMI1_DESCRIPTOR;
        (self.on_event)(Event::Failed(format!(
            "rank {rank} wrote {what} to descriptor {descriptor}, its PMI-1 socket"
        )));
        self.hang_up(rank);
    }

    fn hang_up(&self, rank: Rank) {
        let socket = &self.connections[rank.0 as usize].socket;
        // Either may have been done before.
        let _ = epoll::delete(&self.poller, socket);
        let _ = socket.shutdown(std::net::Shutdown::Both);
    }
}
