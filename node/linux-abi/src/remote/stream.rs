//! Reading and writing the host's pipes, terminals and sockets.
//!
//! iod never waits for a peer. A thread that must, waits here for a notice that the stream is ready, where a signal
//! can interrupt it with nothing under way.

use super::budget::Permit;
use super::client::PIECE;
use super::inbox::{Datagram, Inbox};
use super::ioctl;
use super::{answer, opening::Opening};
use crate::files::{Events, Received, Sink, Source};
use crate::platform::Instant;
use crate::wait::WaitError;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use linux_raw_sys::net::{MSG_DONTWAIT, MSG_OOB, MSG_PEEK, MSG_WAITALL};
use wire::io::{Answer, Call, StreamOp, Transport, data};

/// The bytes that a stream socket receives before they are asked for, so that a reply costs its reader no request.
const WINDOW: usize = 8 << 10;

/// The capacity of a pipe, and the longest datagram.
const PIPE_PIECE: usize = 64 << 10;

/// The events with which any operation returns at once.
const BROKEN: Events = Events::ERR.union(Events::HUP);

/// A pipe, terminal or socket.
pub struct Stream {
    pub opening: Arc<Opening>,
    pub transport: Transport,
    pub inbox: Arc<Inbox>,
    pub listening: AtomicBool,
    /// `SO_RCVTIMEO` in nanoseconds, or 0.
    pub receive_timeout: AtomicU64,
    /// `SO_SNDTIMEO` likewise.
    pub send_timeout: AtomicU64,
    window: spin::Mutex<Option<Permit>>,
}

/// How long a call may wait for a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Never,
    Until(Instant),
    Forever,
}

impl Limit {
    /// The limit for a call that starts now, on a socket with this timeout.
    pub fn new(task: &Task, nonblocking: bool, timeout: &AtomicU64) -> Self {
        match timeout.load(Relaxed) {
            _ if nonblocking => Self::Never,
            0 => Self::Forever,
            nanoseconds => Self::Until(task.deadline_in(nanoseconds)),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.opening.client.inboxes.lock().remove(&self.opening.handle);
    }
}

impl Stream {
    /// A stream for which `events` hold.
    pub fn new(opening: Arc<Opening>, transport: Transport, events: u16) -> Self {
        let inbox = Inbox::new(transport, events);
        opening.client.inboxes.lock().insert(opening.handle, inbox.clone());
        let (listening, receive_timeout, send_timeout, window) = Default::default();
        Self { opening, transport, inbox, listening, receive_timeout, send_timeout, window }
    }

    /// Does `op`, and waits for its result, which comes at once.
    pub fn call<T: Send + 'static>(
        &self,
        task: &Task,
        op: StreamOp,
        accept: impl FnOnce(Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Result<T, Errno> {
        self.opening.client.call(task, Call::Stream(self.opening.handle, op), accept)
    }

    /// Waits until one of `wanted` holds, or the stream is broken. `EAGAIN` if `limit` does not allow that.
    pub fn await_events(&self, task: &Task, wanted: Events, limit: Limit) -> Result<(), Errno> {
        let (deadline, interrupted) = match limit {
            Limit::Never => return Err(Errno::AGAIN),
            Limit::Until(deadline) => (Some(deadline), Errno::INTR),
            Limit::Forever => (None, Errno::RESTART),
        };
        // An error that no call clears would otherwise keep the caller trying for ever, deaf to signals.
        if task.is_interrupted() {
            return Err(interrupted);
        }
        let ready = || self.inbox.readiness().events.intersects(wanted | BROKEN).then_some(());
        task.wait_until(&self.inbox.queue, deadline, ready).map_err(|error| match error {
            WaitError::TimedOut => Errno::AGAIN,
            WaitError::Interrupted => interrupted,
        })
    }

    /// Whether a transfer that needs `wanted` might do anything but fail with `EAGAIN`. Other processes use a pipe
    /// too, so only the host knows; and on a listening socket the events mean something else.
    fn is_worth_asking(&self, wanted: Events) -> bool {
        self.transport == Transport::Pipe
            || self.listening.load(Relaxed)
            || self.inbox.host_events().intersects(wanted | BROKEN)
    }

    /// `read(2)`.
    pub fn read(&self, task: &Task, sink: &mut Sink, nonblocking: bool) -> Result<usize, Errno> {
        if sink.is_empty() {
            return Ok(0);
        }
        Ok(self.take(task, sink, if nonblocking { MSG_DONTWAIT } else { 0 })?.len)
    }

    /// `write(2)`.
    pub fn write(&self, task: &Task, source: &Source, nonblocking: bool) -> Result<usize, Errno> {
        if source.is_empty() && self.transport == Transport::Pipe {
            return Ok(0);
        }
        self.put(task, source, None, if nonblocking { MSG_DONTWAIT } else { 0 })
    }

    /// `FIONREAD`.
    pub fn unread(&self, task: &Task) -> Result<u64, Errno> {
        let here = self.inbox.unread() as u64;
        if here > 0 && (self.transport == Transport::Datagrams || !self.inbox.host_events().contains(Events::IN)) {
            return Ok(here);
        }
        // Data may move here meanwhile. It must not count twice, nor leave a readable stream with nothing.
        Ok((here + ioctl::unread(task, &self.opening)?).max(self.inbox.unread() as u64))
    }

    /// `recvfrom(2)`.
    pub fn take(&self, task: &Task, sink: &mut Sink, flags: u32) -> Result<Received, Errno> {
        let limit = Limit::new(task, flags & MSG_DONTWAIT != 0, &self.receive_timeout);
        if flags & MSG_OOB != 0 {
            return self.look(task, sink, flags).map(|received| Received { flags: MSG_OOB, ..received });
        }
        if self.transport == Transport::Datagrams {
            return self.take_datagram(task, sink, flags, limit);
        }
        let mut done = 0;
        let outcome = self.take_bytes(task, sink, flags, limit, &mut done);
        self.renew_grant();
        match outcome {
            Err(errno) if done == 0 => return Err(errno),
            Ok(()) | Err(Errno::AGAIN | Errno::RESTART | Errno::INTR | Errno::FAULT) => {}
            Err(errno) => self.inbox.defer(errno),
        }
        Ok(Received { len: done, ..Received::default() })
    }

    fn take_bytes(
        &self,
        task: &Task,
        sink: &mut Sink,
        flags: u32,
        limit: Limit,
        done: &mut usize,
    ) -> Result<(), Errno> {
        let peek = flags & MSG_PEEK != 0;
        let mut last_word = None;
        loop {
            *done = match peek {
                true => self.inbox.take_bytes(sink, 0, true)?,
                false => *done + self.inbox.take_bytes(sink, *done, false)?,
            };
            // A terminal gives a line at a time, and what is peeked at stays on the heap.
            if *done == sink.len() || *done > 0 && self.transport == Transport::Pipe || peek && *done >= PIPE_PIECE {
                return last_word.unwrap_or(Ok(()));
            }
            // The end or an error waits a turn, for the data that was on its way here when the host met it.
            if let Some(outcome) = last_word.or_else(|| self.inbox.take_error().map(Err)) {
                return outcome;
            }
            if self.is_worth_asking(Events::IN) {
                let least = if self.window.lock().is_some() { WINDOW } else { 0 };
                match self.ask(task, (sink.len() - *done).max(least)) {
                    Err(Errno::AGAIN) => {}
                    Ok(1..) => continue,
                    ended => {
                        last_word = Some(ended.map(drop));
                        continue;
                    }
                }
            }
            if *done > 0 && (peek || flags & MSG_WAITALL == 0) {
                return Ok(());
            }
            self.renew_grant();
            if self.inbox.unread() == 0 {
                self.await_events(task, Events::IN, limit)?;
            }
        }
    }

    fn take_datagram(&self, task: &Task, sink: &mut Sink, flags: u32, limit: Limit) -> Result<Received, Errno> {
        loop {
            if let Some(datagram) = self.inbox.take_datagram(flags & MSG_PEEK != 0) {
                return datagram.store(sink, flags);
            }
            if self.is_worth_asking(Events::IN) {
                let asked = match flags & MSG_PEEK {
                    0 => self.ask(task, sink.len()).map(|_| None),
                    _ => self.look(task, sink, flags).map(Some),
                };
                match asked {
                    Ok(Some(seen)) => return Ok(seen),
                    Ok(None) => continue,
                    Err(Errno::AGAIN) => {}
                    Err(errno) => return Err(errno),
                }
            }
            self.await_events(task, Events::IN, limit)?;
        }
    }

    /// Has iod move up to `len` bytes, or a datagram, into the inbox. Returns how many.
    fn ask(&self, task: &Task, len: usize) -> Result<u64, Errno> {
        let len = len.min(self.piece());
        let permit = self.opening.client.reserve(task, len)?;
        self.call(task, StreamOp::Receive { len: len as u32 }, move |answer| {
            drop(permit);
            answer::number(answer, u32::MAX.into())
        })
    }

    /// Receives with `MSG_PEEK` or `MSG_OOB`, past the inbox.
    fn look(&self, task: &Task, sink: &mut Sink, flags: u32) -> Result<Received, Errno> {
        let len = sink.len().min(PIPE_PIECE);
        let permit = self.opening.client.reserve(task, len)?;
        let (seen, _permit) =
            self.call(task, StreamOp::Look { len: len as u32, flags }, move |answer| match answer {
                Answer::Seen(arrival) if arrival.data.len() <= len => Ok((Datagram::new(arrival), permit)),
                _ => Err(Errno::IO),
            })?;
        seen.store(sink, flags)
    }

    /// `sendto(2)`.
    pub fn put(&self, task: &Task, source: &Source, to: Option<&[u8]>, flags: u32) -> Result<usize, Errno> {
        if self.transport == Transport::Datagrams && source.len() > self.piece() {
            return Err(Errno::MSGSIZE);
        }
        // Whoever sends is likely to want the reply.
        self.renew_grant();
        let limit = Limit::new(task, flags & MSG_DONTWAIT != 0, &self.send_timeout);
        let mut done = 0;
        let outcome = loop {
            let len = self.piece().min(source.len() - done);
            let sent = match self.is_worth_asking(Events::OUT) {
                true => self.put_piece(task, source, done, len, to, flags),
                false => Err(Errno::AGAIN),
            };
            done += sent.unwrap_or(0);
            let next = match sent {
                Ok(_) if done == source.len() => break Ok(()),
                Ok(count) if count == len => Ok(()),
                Ok(_) | Err(Errno::AGAIN) => {
                    self.inbox.note_full();
                    self.await_events(task, Events::OUT, limit)
                }
                Err(errno) => Err(errno),
            };
            if next.is_err() {
                break next;
            }
        };
        if done > 0 { Ok(done) } else { outcome.map(|()| 0) }
    }

    fn put_piece(
        &self,
        task: &Task,
        source: &Source,
        start: usize,
        len: usize,
        to: Option<&[u8]>,
        flags: u32,
    ) -> Result<usize, Errno> {
        let client = &self.opening.client;
        let permit = client.reserve(task, len)?;
        let call = Call::Stream(self.opening.handle, StreamOp::Send { flags, to: to.map(data), data: data(&[]) });
        let pending = client.start_write(task, call, (source, start..start + len), move |answer| {
            drop(permit);
            answer::number(answer, len as u64)
        })?;
        Ok(pending.wait(task)? as usize)
    }

    fn piece(&self) -> usize {
        if self.transport == Transport::Bytes { PIECE } else { PIPE_PIECE }
    }

    /// Keeps a stream socket's window open, if the node has room for one more.
    fn renew_grant(&self) {
        if self.transport != Transport::Bytes {
            return;
        }
        let Opening { client, handle, rank, .. } = &*self.opening;
        let mut window = self.window.lock();
        *window = window.take().or_else(|| client.socket_windows.try_take(WINDOW));
        let grant = window.as_ref().and_then(|_| self.inbox.renew_grant(WINDOW));
        drop(window);
        if let Some(bytes) = grant {
            client.post(*rank, Call::Stream(*handle, StreamOp::Grant(bytes as u32)));
        }
    }
}
