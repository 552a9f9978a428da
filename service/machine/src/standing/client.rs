//! Asking things of a standing machine.

use super::line::{self, Reader};
use super::protocol::{Reply, Request};
use super::{Directory, Error, Status, Version};
use crate::process::STOP_LIMIT;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::sockopt::socket_peercred;
use rustix::process::{Signal, kill_process};
use std::io::{self, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;
use wire::{JobId, Nid};

/// How long the daemon may take over what needs no node. It may have been paused, with its whole machine.
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

/// A connection to a standing machine.
#[derive(Debug)]
pub struct Client {
    pub(super) socket: UnixStream,
    pub(super) reader: Reader,
}

impl Client {
    /// Connects to the machine in the directory at `path`, if one is up there. It must be of version `own`.
    pub fn connect(path: &Path, own: &Version) -> Result<Option<Self>, Error> {
        let Some((directory, socket)) = Directory::connect(path)? else { return Ok(None) };
        directory.check_version(own)?;
        Ok(Some(Self::new(socket)))
    }

    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket, reader: Reader::default() }
    }

    /// The machine's nodes and jobs.
    pub fn status(&mut self) -> Result<Status, Error> {
        if let Reply::Status(status) = self.ask(&Request::Status)? { Ok(status) } else { Err(unexpected()) }
    }

    /// The last lines of a node's console.
    pub fn console(&mut self, nid: Nid) -> Result<Vec<String>, Error> {
        if let Reply::Console(lines) = self.ask(&Request::Console(nid))? { Ok(lines) } else { Err(unexpected()) }
    }

    /// Takes a node out, and returns when it has stopped. Its job ends.
    pub fn down(&mut self, nid: Nid) -> Result<(), Error> {
        self.ask(&Request::Down(nid)).map(drop)
    }

    /// Boots a node that is down, and returns when it is ready.
    pub fn up(&mut self, nid: Nid) -> Result<(), Error> {
        self.ask(&Request::Up(nid)).map(drop)
    }

    /// Ends a job, and returns when it has no node left.
    pub fn kill(&mut self, job: JobId) -> Result<(), Error> {
        self.ask(&Request::Kill(job)).map(drop)
    }

    pub(super) fn ask(&mut self, request: &Request) -> Result<Reply, Error> {
        // The daemon puts its own limits on what waits for nodes.
        let waits_for_nodes = matches!(request, Request::Down(_) | Request::Up(_) | Request::Kill(_));
        self.socket.set_read_timeout((!waits_for_nodes).then_some(ANSWER_LIMIT))?;
        line::send(&self.socket, request, &[]).map_err(|_| Error::Stopped)?;
        self.reply()
    }

    pub(super) fn reply(&mut self) -> Result<Reply, Error> {
        match self.reader.receive(&self.socket) {
            Ok(Some(Reply::Refused(cause))) => Err(Error::Refused(cause)),
            Ok(reply) => reply.ok_or(Error::Stopped),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Error::Silent),
            Err(error) => Err(error.into()),
        }
    }
}

pub(super) fn unexpected() -> Error {
    io::Error::other("the standing machine answered another question").into()
}

/// Stops the machine in the directory at `path`, waits until it is gone, and says whether there was one.
///
/// It takes only signals, so it works on a machine of any version, and on one that has been stopped or hangs.
pub fn halt(path: &Path) -> Result<bool, Error> {
    let Some((_, socket)) = Directory::connect(path)? else { return Ok(false) };
    let daemon = socket_peercred(&socket).map_err(io::Error::from)?.pid;
    let limit = Timespec::try_from(2 * STOP_LIMIT).map_err(io::Error::other)?;
    for signal in [Signal::TERM, Signal::KILL] {
        // It may have ended by itself just now.
        _ = kill_process(daemon, signal).and_then(|()| kill_process(daemon, Signal::CONT));
        // The daemon closes this connection last of all, by exiting.
        let closed = retry_on_intr(|| poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&limit)));
        if closed.map_err(io::Error::from)? > 0 {
            return Ok(true);
        }
    }
    Err(Error::Silent)
}
