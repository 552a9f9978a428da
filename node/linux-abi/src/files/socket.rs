//! What a socket can do beyond a [`File`].

use super::{Description, File, Sink, Source};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};

/// What comes with received data.
#[derive(Default)]
pub struct Received {
    /// What the call returns: the bytes stored or, with `MSG_TRUNC`, a datagram's whole length.
    pub len: usize,
    /// The sender's address, or nothing.
    pub from: Vec<u8>,
    /// `msg_flags`.
    pub flags: u32,
    /// What the sender passed with `SCM_RIGHTS`.
    pub rights: Vec<Arc<Description>>,
}

/// Socket operations, each as its system call. An address is the bytes of a `struct sockaddr`, at most 128. `flags`
/// are the `MSG_*` flags, and have `MSG_DONTWAIT` if the socket is non-blocking.
pub trait Socket {
    /// `bind(2)`.
    fn bind(&self, task: &Task, address: &[u8]) -> Result<(), Errno>;
    /// `listen(2)`.
    fn listen(&self, task: &Task, backlog: i32) -> Result<(), Errno>;
    /// `accept(2)`: the new socket, and its peer's address.
    fn accept(&self, task: &Task, nonblocking: bool) -> Result<(Arc<dyn File>, Vec<u8>), Errno>;
    /// `connect(2)`.
    fn connect(&self, task: &Task, address: &[u8], nonblocking: bool) -> Result<(), Errno>;
    /// `shutdown(2)`.
    fn shutdown(&self, task: &Task, how: u32) -> Result<(), Errno>;
    /// `getsockname(2)`.
    fn local_address(&self, task: &Task) -> Result<Vec<u8>, Errno>;
    /// `getpeername(2)`.
    fn peer_address(&self, task: &Task) -> Result<Vec<u8>, Errno>;
    /// `getsockopt(2)`, into a buffer of `capacity` bytes, at most a page.
    fn option(&self, task: &Task, level: u32, name: u32, capacity: usize) -> Result<Vec<u8>, Errno>;
    /// `setsockopt(2)`, with at most a page.
    fn set_option(&self, task: &Task, level: u32, name: u32, value: &[u8]) -> Result<(), Errno>;
    /// `sendto(2)`. The caller turns `EPIPE` into `SIGPIPE`.
    fn send(&self, task: &Task, source: &Source, to: Option<&[u8]>, flags: u32) -> Result<usize, Errno>;
    /// `recvfrom(2)`.
    fn receive(&self, task: &Task, sink: &mut Sink, flags: u32) -> Result<Received, Errno>;
}
