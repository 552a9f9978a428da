//! Messages that the link holds. It reads their data from the process's own buffer, as it sends each piece.
//!
//! That buffer can be unmapped, or its process end, after the header has gone. So data is followed by one byte that
//! says whether all of it could be read, and a receiver never takes filler for data.

use super::job::Port;
use super::{Job, Network, Parcel, Process};
use crate::window::Credit;
use crate::{Delivery, Failure, Handle, Header, Memory, Region};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering};
use link::{Message, PeerLost};
use spin::Mutex;

/// The byte that follows good data.
pub const INTACT: u8 = 1;

/// The length of the payload that carries `data` bytes.
pub fn payload_len(data: u64) -> u64 {
    if data == 0 { 0 } else { data.saturating_add(1) }
}

pub enum Payload<P> {
    None,
    Copied { bytes: Box<[u8]>, intact: bool },
    InPlace { process: Arc<P>, memory: Memory, intact: AtomicBool },
}

impl<P: Process> Payload<P> {
    pub fn in_place(process: Arc<P>, memory: Memory) -> Self {
        Self::InPlace { process, memory, intact: AtomicBool::new(true) }
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::None => 0,
            Self::Copied { bytes, .. } => bytes.len() as u64,
            Self::InPlace { memory, .. } => memory.length(),
        }
    }

    fn is_intact(&self) -> bool {
        match self {
            Self::None => true,
            Self::Copied { intact, .. } => *intact,
            Self::InPlace { intact, .. } => intact.load(Ordering::Acquire),
        }
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        match self {
            Self::None => {}
            Self::Copied { bytes, .. } => into.copy_from_slice(&bytes[offset as usize..][..into.len()]),
            Self::InPlace { process, memory, intact } => {
                if memory.read(&**process, offset, into).is_err() {
                    into.fill(0);
                    intact.store(false, Ordering::Release);
                }
            }
        }
    }
}

/// What remains to be done when a message has arrived, or never will.
pub enum Sequel<P, N> {
    /// Tell the initiator.
    Request { job: Arc<Job<P, N>>, port: Port<P>, operation: Handle },
    /// Let go of the entry that a get has read.
    Reply { job: Arc<Job<P, N>>, port: Port<P>, delivery: Delivery, _debt: Credit },
}

/// A request, or a long reply.
pub struct Outgoing<P, N> {
    header: Header,
    payload: Payload<P>,
    sequel: Mutex<Option<Sequel<P, N>>>,
    /// See [`Message::is_awaited`].
    awaited: bool,
}

impl<P, N> Outgoing<P, N> {
    pub fn new(header: Header, payload: Payload<P>, sequel: Sequel<P, N>, awaited: bool) -> Self {
        Self { header, payload, sequel: Mutex::new(Some(sequel)), awaited }
    }
}

impl<P: Process, N: Network> Message for Outgoing<P, N> {
    fn header(&self) -> &[u8] {
        self.header.bytes()
    }

    fn payload_len(&self) -> u64 {
        payload_len(self.payload.len())
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        let (data, trailer) =
            into.split_at_mut(self.payload.len().saturating_sub(offset).min(into.len() as u64) as usize);
        if !data.is_empty() {
            self.payload.read(offset, data);
        }
        trailer.fill(if self.payload.is_intact() { INTACT } else { !INTACT });
    }

    fn done(&self, outcome: Result<(), PeerLost>) {
        let failure = match outcome {
            Err(PeerLost) => Failure::Undeliverable,
            Ok(()) if self.payload.is_intact() => Failure::None,
            Ok(()) => Failure::Segv,
        };
        let sequel = self.sequel.lock().take();
        match sequel {
            Some(Sequel::Request { job, port, operation }) => {
                job.resume(&port, |interface| match outcome {
                    Ok(()) => interface.sent(operation, failure),
                    Err(PeerLost) => interface.undelivered(operation, job.sending_to_the_lost()),
                });
                job.wake_stalled();
                job.fire();
            }
            Some(Sequel::Reply { job, port, delivery, .. }) => {
                job.resume(&port, |interface| interface.finish(delivery, failure));
                job.fire();
            }
            None => {}
        }
    }

    fn is_awaited(&self) -> bool {
        self.awaited
    }
}

impl<P: Process, N: Network> Parcel for Outgoing<P, N> {
    fn place(&self, offset: u64) -> Option<Region> {
        match &self.payload {
            Payload::InPlace { memory, .. } if offset < memory.length() => Some(memory.run(offset)),
            _ => None,
        }
    }
}

/// A response that needs nothing more of any process.
pub struct Answer {
    header: Header,
    payload: Vec<u8>,
    _debt: Credit,
}

impl Answer {
    pub fn new(header: Header, data: &[u8], _debt: Credit) -> Self {
        Self { header, payload: if data.is_empty() { Vec::new() } else { [data, &[INTACT]].concat() }, _debt }
    }
}

impl Parcel for Answer {}

impl Message for Answer {
    fn header(&self) -> &[u8] {
        self.header.bytes()
    }

    fn payload_len(&self) -> u64 {
        self.payload.len() as u64
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        into.copy_from_slice(&self.payload[offset as usize..][..into.len()]);
    }

    fn done(&self, _outcome: Result<(), PeerLost>) {}

    fn is_awaited(&self) -> bool {
        false
    }
}
