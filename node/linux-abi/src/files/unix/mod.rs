//! Unix sockets between the processes of one node: streams, datagrams and sequenced packets.
//!
//! A socket holds its own [`Port`] and its peer's, and no port holds a socket but those that wait to be accepted. A
//! Unix socket cannot itself be passed with `SCM_RIGHTS`. So there is never a cycle to collect.

mod address;
mod options;
mod port;

pub use address::Names;
pub use port::Port;

use super::ready::{Blocking, transfer_all};
use super::{Description, Events, File, Readiness, Received, Sink, Socket, Source, Stat, Transfer, Watch, metadata};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use linux_raw_sys::general::S_IFSOCK;
use linux_raw_sys::net::{self as linux, MSG_DONTWAIT, MSG_OOB, MSG_PEEK, MSG_WAITALL, SOCK_DGRAM, SOCK_STREAM};
use options::Options;

/// The most connections that wait to be accepted.
const MAX_BACKLOG: u32 = 512;

/// A Unix socket.
pub struct UnixSocket {
    number: u64,
    port: Arc<Port>,
    state: spin::Mutex<State>,
    options: Options,
}

#[derive(Default, Clone)]
struct State {
    peer: Option<Arc<Port>>,
    listening: bool,
    done_sending: bool,
}

impl UnixSocket {
    /// A socket without a name or a peer.
    pub fn new(task: &Task, kind: u32, protocol: u32) -> Result<Arc<Self>, Errno> {
        match (kind, protocol) {
            (SOCK_STREAM | SOCK_DGRAM | linux::SOCK_SEQPACKET, 0 | linux::AF_UNIX) => {
                Ok(Self::around(Port::new(task, kind, task.process().pid()), None))
            }
            (_, 0 | linux::AF_UNIX) => Err(Errno::SOCKTNOSUPPORT),
            _ => Err(Errno::PROTONOSUPPORT),
        }
    }

    /// Two sockets that are each other's peers.
    pub fn pair(task: &Task, kind: u32, protocol: u32) -> Result<[Arc<Self>; 2], Errno> {
        let first = Self::new(task, kind, protocol)?;
        let second = Self::around(Port::new(task, kind, first.port.creator), Some(first.port.clone()));
        first.state.lock().peer = Some(second.port.clone());
        Ok([first, second])
    }

    fn around(port: Arc<Port>, peer: Option<Arc<Port>>) -> Arc<Self> {
        let state = spin::Mutex::new(State { peer, ..State::default() });
        Arc::new(Self { number: metadata::unique_number(), port, state, options: Options::default() })
    }

    fn is_datagram(&self) -> bool {
        self.port.kind == SOCK_DGRAM
    }

    fn peer(&self) -> Result<Arc<Port>, Errno> {
        self.state.lock().peer.clone().ok_or(Errno::NOTCONN)
    }

    fn find(&self, task: &Task, address: &[u8]) -> Result<Arc<Port>, Errno> {
        Some(address::find(task, address)?).filter(|port| port.kind == self.port.kind).ok_or(Errno::PROTOTYPE)
    }

    /// `sendmsg(2)`, passing `rights`.
    pub fn send_with(
        &self,
        task: &Task,
        source: &Source,
        to: Option<&[u8]>,
        flags: u32,
        mut rights: Vec<Arc<Description>>,
    ) -> Result<usize, Errno> {
        if flags & MSG_OOB != 0 || rights.iter().any(|right| right.downcast::<Self>().is_some()) {
            return Err(Errno::OPNOTSUPP);
        }
        let target = match to {
            Some(address) if self.is_datagram() => self.find(task, address)?,
            Some(_) => return Err(self.peer().map_or(Errno::OPNOTSUPP, |_| Errno::ISCONN)),
            None => self.peer()?,
        };
        if self.port.kind != SOCK_STREAM && source.len() > port::CAPACITY {
            return Err(Errno::MSGSIZE);
        }
        if self.state.lock().done_sending {
            return Err(Errno::PIPE);
        }
        let blocking = self.options.sending(task, flags & MSG_DONTWAIT != 0);
        let sent = transfer_all(source.len(), |done| {
            blocking
                .retry(task, &target.changed, || target.put(task, &self.port, source, done..source.len(), &mut rights))
        });
        if sent == Err(Errno::PIPE) && self.is_datagram() { Err(Errno::CONNREFUSED) } else { sent }
    }

    /// Joins the connections that wait at `listener`.
    fn try_connect(&self, task: &Task, listener: &Port) -> Result<(), Errno> {
        let mut state = self.state.lock();
        if state.listening || state.peer.is_some() {
            return Err(if state.listening { Errno::INVAL } else { Errno::ISCONN });
        }
        let mut inbox = listener.inbox();
        if inbox.connections.len() > inbox.backlog.filter(|_| !inbox.ended).ok_or(Errno::CONNREFUSED)? {
            return Err(Errno::AGAIN);
        }
        let port = Port::new(task, listener.kind, listener.creator);
        port.name.call_once(|| listener.address().into());
        state.peer = Some(port.clone());
        inbox.connections.push_back(Self::around(port, Some(self.port.clone())));
        inbox.note_input();
        Ok(())
    }
}

impl Socket for UnixSocket {
    fn bind(&self, task: &Task, address: &[u8]) -> Result<(), Errno> {
        if self.port.name.is_completed() {
            return Err(Errno::INVAL);
        }
        let name = address::bind(task, address, &self.port)?;
        self.port.name.call_once(|| name.into());
        Ok(())
    }

    fn listen(&self, _: &Task, backlog: i32) -> Result<(), Errno> {
        let mut state = self.state.lock();
        if self.is_datagram() {
            return Err(Errno::OPNOTSUPP);
        }
        if state.peer.is_some() || !self.port.name.is_completed() {
            return Err(Errno::INVAL);
        }
        state.listening = true;
        self.port.inbox().backlog = Some((backlog as u32).min(MAX_BACKLOG) as usize);
        self.port.changed.notify_all();
        Ok(())
    }

    fn accept(&self, task: &Task, nonblocking: bool) -> Result<(Arc<dyn File>, Vec<u8>), Errno> {
        if self.is_datagram() {
            return Err(Errno::OPNOTSUPP);
        }
        let socket = self.options.receiving(task, nonblocking).retry(task, &self.port.changed, || {
            let mut inbox = self.port.inbox();
            let open = inbox.backlog.is_some() && !inbox.ended;
            inbox.connections.pop_front().ok_or(if open { Errno::AGAIN } else { Errno::INVAL })
        })?;
        self.port.changed.notify_all();
        let peer = socket.peer_address(task)?;
        Ok((socket, peer))
    }

    fn connect(&self, task: &Task, address: &[u8], nonblocking: bool) -> Result<(), Errno> {
        if self.is_datagram() {
            let dissolves = address.starts_with(&(linux::AF_UNSPEC as u16).to_ne_bytes());
            let peer = if dissolves { None } else { Some(self.find(task, address)?) };
            self.state.lock().peer = peer;
        } else {
            let listener = self.find(task, address)?;
            self.options
                .sending(task, nonblocking)
                .retry(task, &listener.changed, || self.try_connect(task, &listener))?;
            listener.changed.notify_all();
        }
        self.port.changed.notify_all();
        Ok(())
    }

    fn shutdown(&self, _: &Task, how: u32) -> Result<(), Errno> {
        if how > linux::SHUT_RDWR {
            return Err(Errno::INVAL);
        }
        if how != linux::SHUT_WR {
            self.port.end();
        }
        if how != linux::SHUT_RD {
            self.state.lock().done_sending = true;
            self.peer().iter().filter(|_| !self.is_datagram()).for_each(|peer| peer.end());
            self.port.changed.notify_all();
        }
        Ok(())
    }

    fn local_address(&self, _: &Task) -> Result<Vec<u8>, Errno> {
        Ok(self.port.address())
    }

    fn peer_address(&self, _: &Task) -> Result<Vec<u8>, Errno> {
        Ok(self.peer()?.address())
    }

    fn option(&self, task: &Task, level: u32, name: u32, _: usize) -> Result<Vec<u8>, Errno> {
        options::get(self, task, level, name)
    }

    fn set_option(&self, _: &Task, level: u32, name: u32, value: &[u8]) -> Result<(), Errno> {
        self.options.set(level, name, value)
    }

    fn send(&self, task: &Task, source: &Source, to: Option<&[u8]>, flags: u32) -> Result<usize, Errno> {
        self.send_with(task, source, to, flags, Vec::new())
    }

    fn receive(&self, task: &Task, sink: &mut Sink, flags: u32) -> Result<Received, Errno> {
        if flags & MSG_OOB != 0 {
            return Err(Errno::OPNOTSUPP);
        }
        if !self.is_datagram() {
            self.peer()?;
        }
        let blocking = self.options.receiving(task, flags & MSG_DONTWAIT != 0);
        let len = sink.len();
        let mut take = |offset| blocking.retry(task, &self.port.changed, || self.port.take(sink, offset, flags));
        let mut received = take(0)?;
        let fills = self.port.kind == SOCK_STREAM && flags & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL;
        while fills && received.len < len && received.rights.is_empty() {
            match take(received.len) {
                Ok(more) if more.len > 0 => received = Received { len: received.len + more.len, ..more },
                _ => break,
            }
        }
        Ok(received)
    }
}

impl File for UnixSocket {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(metadata::anonymous_stat(task, self.number, S_IFSOCK))
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        let flags = message_flags(how)?;
        if sink.is_empty() { Ok(0) } else { Ok(self.receive(task, sink, flags)?.len) }
    }

    fn write(&self, task: &Task, source: &Source, how: Transfer) -> Result<usize, Errno> {
        self.send(task, source, None, message_flags(how)?)
    }

    fn ioctl(&self, task: &Task, request: u32, argument: u64) -> Result<usize, Errno> {
        let unread = self.port.inbox().unread(self.port.kind);
        metadata::report_unread(task, request, argument, unread as u64)
    }

    fn poll(&self, _: &Task, wanted: Events, watch: &mut Watch) -> Option<Readiness> {
        let State { peer, listening, done_sending } = self.state.lock().clone();
        watch.queue(&self.port.changed);
        let (mut room, mut refused, mut output_edge) = (!listening, done_sending, 0);
        if let Some(peer) = &peer {
            if wanted.contains(Events::OUT) {
                watch.queue(&peer.changed);
            }
            let inbox = peer.inbox();
            (room, output_edge) = (inbox.has_room() || inbox.ended, inbox.edges.output_edge);
            refused |= inbox.ended && !self.is_datagram();
        }
        let inbox = self.port.inbox();
        let unconnected = peer.is_none() && !listening && !self.is_datagram();
        let events = Events::IN.when(inbox.has_input())
            | (Events::IN | Events::RDHUP).when(inbox.ended)
            | Events::OUT.when(room)
            | Events::HUP.when(inbox.ended && refused || unconnected);
        Some(Readiness { events, input_edge: inbox.edges.input_edge, output_edge })
    }

    fn socket(&self) -> Option<&dyn Socket> {
        Some(self)
    }
}

impl Drop for UnixSocket {
    fn drop(&mut self) {
        self.port.close();
        self.peer().iter().filter(|_| !self.is_datagram()).for_each(|peer| peer.end());
    }
}

fn message_flags(how: Transfer) -> Result<u32, Errno> {
    Blocking::for_stream(how).map(|_| if how.nonblocking { MSG_DONTWAIT } else { 0 })
}
