//! The operations that only the host's sockets have.

use super::answer;
use super::file::HostFile;
use super::inbox::MAX_ADDRESS;
use super::stream::{Limit, Stream};
use crate::files::{Events, File, Received, Sink, Socket, Source};
use crate::time::Timeval;
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::net::{MSG_ERRQUEUE, SO_ERROR, SO_RCVTIMEO_OLD, SO_SNDTIMEO_OLD, SOL_SOCKET};
use wire::io::{Answer, Call, StreamOp, data};
use zerocopy::FromBytes;

impl Stream {
    fn address(&self, task: &Task, peer: bool) -> Result<Vec<u8>, Errno> {
        self.call(task, StreamOp::Address { peer }, |answer| answer::data(answer, MAX_ADDRESS).map(Vec::from))
    }

    fn try_accept(&self, task: &Task) -> Result<(Arc<HostFile>, Vec<u8>), Errno> {
        if self.listening.load(Relaxed) && !self.inbox.host_events().intersects(Events::IN | Events::ERR | Events::HUP)
        {
            return Err(Errno::AGAIN);
        }
        let client = &self.opening.client;
        let (rank, stamp) = (self.opening.rank, client.leases.stamp(task.platform()));
        let call = Call::Stream(self.opening.handle, StreamOp::Accept);
        let pending = client.start(task, call, move |client, answer| match answer {
            Answer::Accepted(opened, peer) if peer.len() <= MAX_ADDRESS => {
                Ok((HostFile::new(client, rank, opened, stamp), peer.to_vec()))
            }
            _ => Err(Errno::IO),
        });
        pending.wait(task)
    }
}

impl Socket for Stream {
    fn bind(&self, task: &Task, address: &[u8]) -> Result<(), Errno> {
        self.call(task, StreamOp::Bind(data(address)), answer::done)
    }

    fn listen(&self, task: &Task, backlog: i32) -> Result<(), Errno> {
        self.call(task, StreamOp::Listen(backlog), answer::done)?;
        self.listening.store(true, Relaxed);
        Ok(())
    }

    fn accept(&self, task: &Task, nonblocking: bool) -> Result<(Arc<dyn File>, Vec<u8>), Errno> {
        let limit = Limit::new(task, nonblocking, &self.receive_timeout);
        let (connection, peer) = loop {
            match self.try_accept(task) {
                Err(Errno::AGAIN) => self.await_events(task, Events::IN, limit)?,
                accepted => break accepted?,
            }
        };
        if let Some(stream) = connection.stream() {
            stream.receive_timeout.store(self.receive_timeout.load(Relaxed), Relaxed);
            stream.send_timeout.store(self.send_timeout.load(Relaxed), Relaxed);
        }
        Ok((connection, peer))
    }

    fn connect(&self, task: &Task, address: &[u8], nonblocking: bool) -> Result<(), Errno> {
        let limit = Limit::new(task, nonblocking, &self.send_timeout);
        // Connecting again gives the result of the attempt that is under way.
        loop {
            match self.call(task, StreamOp::Connect { address: data(address), finish: !nonblocking }, answer::done) {
                Err(unfinished @ (Errno::INPROGRESS | Errno::ALREADY)) => {
                    self.await_events(task, Events::OUT, limit)
                        .map_err(|errno| if errno == Errno::AGAIN { unfinished } else { errno })?
                }
                outcome => return outcome,
            }
        }
    }

    fn shutdown(&self, task: &Task, how: u32) -> Result<(), Errno> {
        self.call(task, StreamOp::Shutdown(how), answer::done)
    }

    fn local_address(&self, task: &Task) -> Result<Vec<u8>, Errno> {
        self.address(task, false)
    }

    fn peer_address(&self, task: &Task) -> Result<Vec<u8>, Errno> {
        self.address(task, true)
    }

    fn option(&self, task: &Task, level: u32, name: u32, capacity: usize) -> Result<Vec<u8>, Errno> {
        if (level, name) == (SOL_SOCKET, SO_ERROR)
            && let Some(errno) = self.inbox.take_error()
        {
            return Ok(errno.0.to_le_bytes().into_iter().take(capacity).collect());
        }
        let op = StreamOp::Option { level, name, len: capacity as u32 };
        self.call(task, op, move |answer| answer::data(answer, capacity).map(Vec::from))
    }

    fn set_option(&self, task: &Task, level: u32, name: u32, value: &[u8]) -> Result<(), Errno> {
        self.call(task, StreamOp::SetOption { level, name, value: data(value) }, answer::done)?;
        // The waiting is done here, so the timeouts are needed here. The host has checked them.
        let timeout = match (level, name) {
            (SOL_SOCKET, SO_RCVTIMEO_OLD) => &self.receive_timeout,
            (SOL_SOCKET, SO_SNDTIMEO_OLD) => &self.send_timeout,
            _ => return Ok(()),
        };
        let (time, _) = Timeval::read_from_prefix(value).map_err(|_| Errno::INVAL)?;
        // To Linux, a negative time is the shortest.
        timeout.store(time.nanoseconds().unwrap_or(1), Relaxed);
        Ok(())
    }

    fn send(&self, task: &Task, source: &Source, to: Option<&[u8]>, flags: u32) -> Result<usize, Errno> {
        self.put(task, source, to, flags)
    }

    fn receive(&self, task: &Task, sink: &mut Sink, flags: u32) -> Result<Received, Errno> {
        if flags & MSG_ERRQUEUE != 0 {
            return Err(Errno::OPNOTSUPP);
        }
        self.take(task, sink, flags)
    }
}
