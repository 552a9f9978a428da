//! The daemon's connections, each read by a thread of its own.

use super::Input;
use crate::standing::line::{self, Reader};
use crate::standing::protocol::Reply;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use std::net::Shutdown;
use std::os::fd::BorrowedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;
use std::{io, thread};

/// A client that lets its socket stay full for this long is dropped, so that it cannot hold up the machine.
const WRITE_LIMIT: Duration = Duration::from_millis(500);

/// How long to wait when the host has no descriptor for a connection.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A client of the daemon.
#[derive(Debug, Clone)]
pub(super) struct Peer {
    socket: Arc<UnixStream>,
    pub pid: u32,
}

impl PartialEq for Peer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.socket, &other.socket)
    }
}

impl Peer {
    /// Whether it has closed the connection. Its thread may not have said so yet.
    pub fn has_gone(&self) -> bool {
        poll(&mut [PollFd::new(&self.socket, PollFlags::empty())], Some(&Timespec::default())) == Ok(1)
    }

    pub fn send(&self, reply: &Reply) {
        self.send_with(reply, &[]);
    }

    /// If it cannot be sent, the connection is closed, and the daemon hears of that as of any other.
    pub fn send_with(&self, reply: &Reply, descriptors: &[BorrowedFd]) {
        if line::send(&self.socket, reply, descriptors).is_err() {
            _ = self.socket.shutdown(Shutdown::Both);
        }
    }
}

/// Tells `inbox` first of `booter`, which waits for the boot, and then of all that comes to `listener`.
pub(super) fn listen(listener: UnixListener, booter: UnixStream, inbox: Sender<Input>) -> io::Result<()> {
    let booter = admit(booter)?;
    _ = inbox.send(Input::Booter(booter.clone()));
    follow(booter, inbox.clone())?;
    let accept = move || {
        for socket in listener.incoming() {
            if socket.and_then(|socket| follow(admit(socket)?, inbox.clone())).is_err() {
                thread::sleep(ACCEPT_RETRY);
            }
        }
    };
    thread::Builder::new().name("listener".into()).spawn(accept).map(drop)
}

/// A client gets the machine's key, so it must be the machine's owner.
fn admit(socket: UnixStream) -> io::Result<Peer> {
    let credentials = socket_peercred(&socket)?;
    if credentials.uid != geteuid() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    socket.set_write_timeout(Some(WRITE_LIMIT))?;
    Ok(Peer { socket: Arc::new(socket), pid: credentials.pid.as_raw_pid().unsigned_abs() })
}

fn follow(peer: Peer, inbox: Sender<Input>) -> io::Result<()> {
    let read = move || {
        let mut reader = Reader::default();
        while let Ok(Some(request)) = reader.receive(&peer.socket) {
            _ = inbox.send(Input::Request(peer.clone(), request));
        }
        _ = inbox.send(Input::Closed(peer));
    };
    thread::Builder::new().name("client".into()).spawn(read).map(drop)
}
