//! The sending side of a rank's socket. Long runs of payload are not copied into a datagram: the kernel gathers them
//! from the program's buffer.

use super::guarded;
use super::lanes::Lanes;
use crate::lock;
use engine::{Parcel, Region};
use link::faults::Saboteur;
use link::{Full, Message, Nanos, PeerLost};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg, sendmsg_addr, sendto};
use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::slice;
use std::sync::{Arc, Mutex};
use std::vec::Drain;
use wire::hosted::Addresses;
use wire::{Nid, Rank};

/// A shorter run is quicker to copy than to gather.
const SHORTEST_LOAN: u64 = 2 << 10;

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

struct Sockets {
    own: BorrowedFd<'static>,
    lanes: Lanes,
    addresses: Addresses,
}

impl Sockets {
    fn send(&mut self, Nid(to): Nid, datagram: &[u8]) -> Result<usize, Errno> {
        match self.lanes.to(Rank(to), &self.addresses) {
            Some(lane) => send(lane, datagram, SendFlags::DONTWAIT),
            None => sendto(self.own, datagram, SendFlags::DONTWAIT, &self.addresses.of(Rank(to))),
        }
    }

    fn gather(&mut self, Nid(to): Nid, datagram: &[u8], loans: Drain<'_, Loan>) -> Result<usize, Errno> {
        let (mut parts, mut from) = (Vec::with_capacity(2 * loans.len() + 1), 0);
        for Loan { hole, run } in loans {
            let hole = hole - datagram.as_ptr() as usize;
            // SAFETY: The run has just been found readable, and only the kernel reads it.
            let lent = unsafe { slice::from_raw_parts(run.start as *const u8, run.length as usize) };
            parts.extend([&datagram[from..hole], lent].map(IoSlice::new));
            from = hole + lent.len();
        }
        parts.push(IoSlice::new(&datagram[from..]));
        let control = &mut SendAncillaryBuffer::default();
        match self.lanes.to(Rank(to), &self.addresses) {
            Some(lane) => sendmsg(lane, &parts, control, SendFlags::DONTWAIT),
            None => sendmsg_addr(self.own, &self.addresses.of(Rank(to)), &parts, control, SendFlags::DONTWAIT),
        }
    }
}

pub struct Outlet {
    sockets: Sockets,
    datagram: Box<[u8]>,
    /// `None` if the link has to see the bytes that it sends.
    loans: Option<Loans>,
    saboteur: Option<Saboteur>,
}

impl Outlet {
    /// For `rank`, whose socket is `own`.
    pub fn new(rank: Rank, own: BorrowedFd<'static>, addresses: Addresses, saboteur: Option<Saboteur>) -> Self {
        let datagram = vec![0; addresses.max_datagram()].into();
        let loans = (saboteur.is_none() && !addresses.can_damage()).then(Loans::default);
        Self { sockets: Sockets { own, lanes: Lanes::new(addresses.of(rank)), addresses }, datagram, loans, saboteur }
    }

    /// Whether a payload may be damaged, so that the link must check it.
    pub fn is_unsafe_for_data(&self) -> bool {
        self.loans.is_none()
    }

    /// Makes `parcel` a message for the link.
    pub fn message(&self, parcel: Box<dyn Parcel>) -> Lender {
        Lender { loans: self.loans.as_ref().filter(|_| parcel.payload_len() >= SHORTEST_LOAN).cloned(), parcel }
    }

    /// Has `fill` write a datagram of `len` bytes, and sends it. If the kernel refuses it for any other cause than a
    /// lack of buffers, it is as good as lost, and the link makes up for that.
    pub fn send(&mut self, to: Nid, len: usize, now: Nanos, fill: impl FnOnce(&mut [u8])) -> Result<(), Full> {
        fill(&mut self.datagram[..len]);
        if let Some(saboteur) = &mut self.saboteur {
            let passing = saboteur.pass(to, &self.datagram[..len], now);
            passing.iter().for_each(|datagram| _ = self.sockets.send(to, datagram));
            return Ok(());
        }
        let sent = match self.loans.as_deref().filter(|_| len as u64 > SHORTEST_LOAN).map(lock) {
            Some(mut loans) if !loans.is_empty() => self.sockets.gather(to, &self.datagram[..len], loans.drain(..)),
            _ => self.sockets.send(to, &self.datagram[..len]),
        };
        if matches!(sent, Err(Errno::AGAIN | Errno::NOBUFS)) { Err(Full) } else { Ok(()) }
    }

    /// Sends the datagrams that have been delayed on purpose for long enough.
    pub fn release(&mut self, now: Nanos) {
        let due = self.saboteur.as_mut().map(|saboteur| saboteur.release(now));
        due.into_iter().flatten().for_each(|(to, datagram)| _ = self.sockets.send(to, &datagram));
    }

    /// When [`release`](Self::release) will next have one.
    pub fn deadline(&self) -> Option<Nanos> {
        self.saboteur.as_ref()?.deadline()
    }
}
