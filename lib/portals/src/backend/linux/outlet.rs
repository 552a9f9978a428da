//! The sending side of a rank's socket. It spends as few system calls and copies on the link's packets as it can.
//!
//! A datagram holds one or more packets, each after its length in two bytes, the lower first. Long runs of payload are
//! not copied into it: the kernel gathers them from the program's buffer.

use super::guarded;
use crate::lock;
use engine::{Parcel, Region};
use link::faults::Saboteur;
use link::{Full, Message, Nanos, PeerLost};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg_addr, sendto};
use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::slice;
use std::sync::{Arc, Mutex};
use wire::hosted::Addresses;
use wire::{Nid, Rank};

/// The bytes of a datagram that come before each packet.
pub const PREFIX: usize = size_of::<u16>();

/// A shorter run is quicker to copy than to gather.
const SHORTEST_LOAN: u64 = 2 << 10;

/// The packets in `datagram`, as far as they are whole.
pub fn packets(mut datagram: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = datagram.split_first_chunk()?;
        datagram = rest;
        datagram.split_off(..u16::from_le_bytes(*len).into())
    })
}

/// A run of the program's memory that stands for bytes of the datagram under construction.
struct Loan {
    /// The address of those bytes.
    hole: usize,
    run: Region,
}

type Loans = Arc<Mutex<Vec<Loan>>>;

/// A parcel as the link holds it.
pub struct Lender {
    parcel: Box<dyn Parcel>,
    loans: Option<Loans>,
}

impl Message for Lender {
    fn header(&self) -> &[u8] {
        self.parcel.header()
    }

    fn payload_len(&self) -> u64 {
        self.parcel.payload_len()
    }

    fn read(&self, mut offset: u64, mut into: &mut [u8]) {
        while let Some(loans) = &self.loans
            && let Some(run) = self.parcel.place(offset).map(|run| run.part(0, into.len() as u64))
            && run.length >= SHORTEST_LOAN
            && guarded::check(run, false).is_ok()
        {
            lock(loans).push(Loan { hole: into.as_ptr() as usize, run });
            (offset, into) = (offset + run.length, &mut into[run.length as usize..]);
        }
        if !into.is_empty() {
            self.parcel.read(offset, into);
        }
    }

    fn done(&self, outcome: Result<(), PeerLost>) {
        self.parcel.done(outcome);
    }

    fn is_awaited(&self) -> bool {
        self.parcel.is_awaited()
    }
}

pub struct Outlet {
    socket: BorrowedFd<'static>,
    addresses: Addresses,
    /// The first `len` bytes are a datagram for `to` that has not gone yet.
    datagram: Box<[u8]>,
    len: usize,
    to: Rank,
    /// `None` if the link has to see the bytes that it sends.
    loans: Option<Loans>,
    saboteur: Option<Saboteur>,
}

impl Outlet {
    pub fn new(socket: BorrowedFd<'static>, addresses: Addresses, saboteur: Option<Saboteur>) -> Self {
        let datagram = vec![0; addresses.max_datagram()].into();
        let loans = (saboteur.is_none() && !addresses.can_damage()).then(Loans::default);
        Self { socket, addresses, datagram, len: 0, to: Rank(0), loans, saboteur }
    }

    /// Whether a payload may be damaged, so that the link must check it.
    pub fn is_unsafe_for_data(&self) -> bool {
        self.loans.is_none()
    }

    /// Makes `parcel` a message for the link.
    pub fn message(&self, parcel: Box<dyn Parcel>) -> Lender {
        Lender { loans: self.loans.as_ref().filter(|_| parcel.payload_len() >= SHORTEST_LOAN).cloned(), parcel }
    }

    /// The rank for which packets wait, and their length.
    pub fn waiting(&self) -> Option<(Rank, usize)> {
        (self.len > 0).then_some((self.to, self.len))
    }

    /// Has `fill` write a packet of `len` bytes. It may wait for [`flush`](Self::flush).
    pub fn add(&mut self, to: Rank, len: usize, now: Nanos, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        if self.to != to || self.len + PREFIX + len > self.datagram.len() {
            self.flush(now);
        }
        let (prefix, packet) = self.datagram[self.len..][..PREFIX + len].split_at_mut(PREFIX);
        prefix.copy_from_slice(&(len as u16).to_le_bytes());
        fill(packet);
        (self.to, self.len) = (to, self.len + PREFIX + len);
        // The link keeps a message, and so its buffer, only until we return.
        let Some(mut loans) = self.loans.as_deref().map(lock).filter(|loans| !loans.is_empty()) else { return Ok(()) };
        let sent = self.gather(&loans);
        loans.clear();
        self.len = 0;
        if matches!(sent, Err(Errno::AGAIN | Errno::NOBUFS)) { Err(Full) } else { Ok(()) }
    }

    fn gather(&self, loans: &[Loan]) -> Result<usize, Errno> {
        let (mut parts, mut from) = (Vec::with_capacity(2 * loans.len() + 1), 0);
        for Loan { hole, run } in loans {
            let hole = hole - self.datagram.as_ptr() as usize;
            // SAFETY: The run has just been found readable, and only the kernel reads it.
            let lent = unsafe { slice::from_raw_parts(run.start as *const u8, run.length as usize) };
            parts.extend([&self.datagram[from..hole], lent].map(IoSlice::new));
            from = hole + lent.len();
        }
        parts.push(IoSlice::new(&self.datagram[from..self.len]));
        let (address, mut control) = (self.addresses.of(self.to), SendAncillaryBuffer::default());
        sendmsg_addr(self.socket, &address, &parts, &mut control, SendFlags::DONTWAIT)
    }

    /// Sends the packets that wait. What the kernel refuses is as good as lost, and the link makes up for it.
    pub fn flush(&mut self, now: Nanos) {
        let send = |to, datagram: &[u8]| _ = sendto(self.socket, datagram, SendFlags::DONTWAIT, &self.addresses.of(to));
        let datagram = Some(&self.datagram[..std::mem::take(&mut self.len)]).filter(|datagram| !datagram.is_empty());
        let Some(saboteur) = &mut self.saboteur else {
            return datagram.into_iter().for_each(|bytes| send(self.to, bytes));
        };
        for passing in datagram.into_iter().flat_map(|bytes| saboteur.pass(Nid(self.to.0), bytes, now)) {
            send(self.to, &passing);
        }
        saboteur.release(now).into_iter().for_each(|(to, late)| send(Rank(to.0), &late));
    }

    /// When a datagram that is being delayed on purpose needs a [`flush`](Self::flush).
    pub fn deadline(&self) -> Option<Nanos> {
        self.saboteur.as_ref()?.deadline()
    }
}
