//! Frames on a stream socket, as QEMU's `-netdev stream` has them. A *record* is a frame after its length, which
//! takes four bytes, the highest first.
//!
//! QEMU writes each record in one call, so the socket may also be one of packets, each of which is whole records.
//! Several processes can then use the same end, and any of them may die without breaking the framing.

use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, SocketType};
use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd};

/// The bytes of a record that come before its frame.
pub const PREFIX: usize = size_of::<u32>();
/// QEMU stops receiving for good after a frame of any other length.
const FRAME_LENGTHS: RangeInclusive<usize> = 14..=69_632;
/// What QEMU reads at a time. It would lose the rest of a longer packet.
const MAX_PACKET: usize = 69_632;
const READ_BUFFER: usize = 256 << 10;
/// A link's whole window, so that a stream seldom finds the socket full.
const SOCKET_BUFFER: usize = 1 << 20;
/// The most that waits for a node that is slow to read. Frames beyond it are dropped, as by any switch.
pub const MAX_BACKLOG: usize = 4 << 20;

/// Asks for a large send buffer. The host may grant less.
pub fn enlarge(socket: impl AsFd) -> io::Result<()> {
    Ok(net::sockopt::set_socket_send_buffer_size(socket, SOCKET_BUFFER)?)
}

/// Adds a record to `records`, and returns the room for its frame of `len` bytes.
pub fn add_record(records: &mut Vec<u8>, len: usize) -> &mut [u8] {
    let start = records.len() + PREFIX;
    records.reserve(PREFIX + len);
    records.extend((len as u32).to_be_bytes());
    records.resize(start + len, 0);
    &mut records[start..]
}

/// The length of the frame whose record `bytes` start with.
fn frame_len(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|&prefix| u32::from_be_bytes(prefix) as usize)
}

/// The records that `bytes` start with, as far as they are whole and of a proper length.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = frame_len(bytes).filter(|len| FRAME_LENGTHS.contains(len))?;
        bytes.split_off(..PREFIX + len)
    })
}

/// The other end is closed, or does not keep to the framing.
pub struct Closed;

/// What has been read from a socket and is not yet a whole record.
pub struct Reader {
    buffer: Vec<u8>,
    len: usize,
}

impl Reader {
    pub fn new() -> Reader {
        Reader { buffer: vec![0; READ_BUFFER], len: 0 }
    }

    /// Reads once, without waiting, and gives `take` the records that are now whole.
    pub fn read(&mut self, socket: BorrowedFd<'_>, take: impl FnOnce(&[u8])) -> Result<(), Closed> {
        match net::recv(socket, &mut self.buffer[self.len..], RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Ok((0, _)) | Err(_) => return Err(Closed),
            Ok((count, _)) => self.len += count,
        }
        let whole = records(&self.buffer[..self.len]).map(<[u8]>::len).sum();
        take(&self.buffer[..whole]);
        self.buffer.copy_within(whole..self.len, 0);
        self.len -= whole;
        match frame_len(&self.buffer[..self.len]) {
            Some(len) if !FRAME_LENGTHS.contains(&len) => Err(Closed),
            _ => Ok(()),
        }
    }
}

/// What a socket would not take yet.
pub struct Backlog {
    bytes: VecDeque<u8>,
    pub is_of_packets: bool,
}

impl Backlog {
    pub fn new(socket: impl AsFd) -> io::Result<Backlog> {
        Ok(Backlog {
            bytes: VecDeque::new(),
            is_of_packets: net::sockopt::socket_type(socket)? == SocketType::SEQPACKET,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Writes whole `records`, keeps them for later, or drops them all.
    pub fn write(&mut self, socket: BorrowedFd<'_>, records: &[u8]) {
        if self.bytes.is_empty() {
            let count = if self.is_of_packets { send_packets(socket, records) } else { send(socket, records) };
            self.bytes.extend(&records[count..]);
        } else if self.bytes.len() + records.len() <= MAX_BACKLOG {
            self.bytes.extend(records);
        }
    }

    /// Writes some more, now that the socket has room.
    pub fn flush(&mut self, socket: BorrowedFd<'_>) {
        let count = match self.is_of_packets {
            true => send_packets(socket, self.bytes.make_contiguous()),
            false => send(socket, self.bytes.as_slices().0),
        };
        self.bytes.drain(..count);
    }
}

/// As [`send`], in packets of whole records.
fn send_packets(socket: BorrowedFd<'_>, bytes: &[u8]) -> usize {
    let mut done = 0;
    loop {
        let ends = records(&bytes[done..]).scan(0, |end, record| {
            *end += record.len();
            Some(*end)
        });
        let fitting = ends.enumerate().take_while(|&(index, end)| index == 0 || end <= MAX_PACKET);
        match fitting.last().map_or(0, |(_, len)| send(socket, &bytes[done..][..len])) {
            0 => return done,
            count => done += count,
        }
    }
}

/// Returns how many bytes are dealt with. That a socket is closed is for its reader to find, after the last frames.
fn send(socket: BorrowedFd<'_>, bytes: &[u8]) -> usize {
    match net::send(socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
        Ok(count) => count,
        Err(Errno::PIPE | Errno::CONNRESET) => bytes.len(),
        Err(_) => 0,
    }
}
