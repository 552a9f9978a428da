//! RMA and atomics. Each is one Portals operation, so its target makes no call.
//!
//! An endpoint that allows them exposes all of its process's memory to the job, by address. So there is nothing to
//! register, and no key to check.

use super::portals::{self, call, insist, memory_portal, next_event};
use crate::buffer::Buffer;
use crate::protocol::{Address, Completion, Direction, Request};
use portals_sys::*;
use slab::Slab;
use std::{io, mem, ptr};

/// Tells our entry from the one that large messages are fetched through.
const MATCH_BITS: ptl_match_bits_t = 1;

const MAX_UNDER_WAY: usize = 512;

/// An operation that fails may have two events.
const QUEUE_EVENTS: usize = 2 * MAX_UNDER_WAY;

/// What is done to the other process's memory.
#[derive(Debug, Clone, Copy)]
pub enum Action<'a> {
    Read,
    Write,
    /// Each element is combined with one of the source.
    Combine(ptl_op_t, ptl_datatype_t),
    /// Each element is replaced by one of the source, if it compares well with this operand.
    Swap(ptl_op_t, ptl_datatype_t, &'a [u8]),
}

/// An operation on another process's memory.
pub struct Access<'a> {
    pub to: Address,
    pub address: u64,
    pub length: usize,
    pub action: Action<'a>,
    /// The pieces of what is written. None stands for zeros.
    pub source: &'a [Buffer],
    /// Whether the source must be free when the call returns.
    pub injected: bool,
    /// The pieces that get what the memory held, if that is wanted.
    pub results: Option<&'a mut [Buffer]>,
    pub request: Request,
}

/// Why an access was not started.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Too many are under way.
    Busy,
    /// Portals found fault with it: there is no such rank, or it is too long.
    Invalid,
}

/// An access that is under way.
struct Pending {
    direction: Direction,
    request: Request,
    /// The source, if that could not be sent from where it was.
    _gathered: Vec<u8>,
    /// The results, if they could not go straight to their place, and their pieces.
    staged: Vec<u8>,
    scattered: Vec<Buffer>,
}

/// An endpoint's one-sided half.
pub struct Remote {
    queue: ptl_handle_eq_t,
    memory: ptl_handle_md_t,
    exposed: ptl_handle_me_t,
    pending: Slab<Pending>,
}

impl Remote {
    /// For the endpoint `address` of `interface`.
    pub(super) fn open(interface: ptl_handle_ni_t, address: Address) -> io::Result<Self> {
        let (mut queue, mut memory, mut exposed) = (0, 0, 0);
        let options = PTL_ME_OP_PUT | PTL_ME_OP_GET | PTL_ME_EVENT_COMM_DISABLE;
        let entry = ptl_me_t { match_bits: MATCH_BITS, ..portals::entry(ptr::null_mut(), PTL_SIZE_MAX, options) };
        let portal = memory_portal(address.endpoint());
        // SAFETY: each pointer is to a local of the type that the call wants.
        unsafe {
            call!(PtlEQAlloc(interface, QUEUE_EVENTS as ptl_size_t, &mut queue))?;
            call!(PtlMDBind(interface, &portals::all_memory(queue), &mut memory))?;
            call!(PtlMEAppend(interface, portal, &entry, PTL_PRIORITY_LIST, ptr::null_mut(), &mut exposed))?;
        }
        Ok(Self { queue, memory, exposed, pending: Slab::new() })
    }

    /// Whether no access is under way.
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// Starts `access`, which completes once its target's memory shows it.
    pub fn start(&mut self, access: Access) -> Result<(), Refusal> {
        if self.pending.len() >= MAX_UNDER_WAY {
            return Err(Refusal::Busy);
        }
        let Access { to, address, length, action, source, injected, results, request } = access;
        let (reads, atomic) = (results.is_some(), !matches!(action, Action::Read | Action::Write));
        let (mut gathered, mut staged, mut scattered) = (Vec::new(), Vec::new(), Vec::new());
        let from = match (action, source) {
            (Action::Read, _) => 0,
            (_, [whole]) if !injected => whole.address(),
            _ => {
                source.iter().for_each(|part| gathered.extend_from_slice(part.bytes()));
                gathered.resize(length, 0);
                gathered.as_ptr().expose_provenance()
            }
        };
        let into = match (action, results) {
            (Action::Write | Action::Combine(..), None) => 0,
            (_, Some([whole])) => whole.address(),
            (_, parts) => {
                scattered.extend(parts.into_iter().flatten().map(|part| mem::replace(part, Buffer::EMPTY)));
                staged.resize(length, 0);
                staged.as_mut_ptr().expose_provenance()
            }
        };

        let entry = self.pending.vacant_entry();
        let (memory, user) = (self.memory, ptr::without_provenance_mut(entry.key()));
        let [from, into, length] = [from, into, length].map(|number| number as ptl_size_t);
        let (rank, portal, bits) = (ptl_process_t { rank: to.rank() }, memory_portal(to.endpoint()), MATCH_BITS);
        // SAFETY: the application's buffers and ours stay where they are until the answer has come, and an operand is
        // a whole element.
        let status = unsafe {
            match action {
                Action::Read => PtlGet(memory, into, length, rank, portal, bits, address, user),
                Action::Write => PtlPut(memory, from, length, PTL_ACK_REQ, rank, portal, bits, address, user, 0),
                Action::Combine(op, datatype) if reads => PtlFetchAtomic(
                    memory, into, memory, from, length, rank, portal, bits, address, user, 0, op, datatype,
                ),
                Action::Combine(op, datatype) => {
                    PtlAtomic(memory, from, length, PTL_ACK_REQ, rank, portal, bits, address, user, 0, op, datatype)
                }
                Action::Swap(op, datatype, operand) => {
                    let operand = if operand.is_empty() { ptr::null() } else { operand.as_ptr().cast() };
                    PtlSwap(
                        memory, into, memory, from, length, rank, portal, bits, address, user, 0, operand, op, datatype,
                    )
                }
            }
        };
        if status != PTL_OK {
            return Err(Refusal::Invalid);
        }
        let direction = Direction::Access { reads, atomic };
        entry.insert(Pending { direction, request, _gathered: gathered, staged, scattered });
        Ok(())
    }

    /// An access that has ended, if there is one.
    pub fn next_completion(&mut self) -> Option<Completion> {
        while !self.is_idle() {
            let event = next_event(self.queue)?;
            if !matches!(event.r#type, PTL_EVENT_ACK | PTL_EVENT_REPLY) {
                continue;
            }
            let Pending { direction, request, staged, scattered, .. } = self.pending.remove(event.user_ptr.addr());
            let failure = portals::failure(&event);
            let mut rest = &staged[..];
            for mut part in scattered.into_iter().filter(|_| failure.is_none()) {
                part.fill(rest);
                rest = &rest[part.len().min(rest.len())..];
            }
            return Some(Completion { failure, ..Completion::new(direction, request, None, None) });
        }
        None
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        // SAFETY: the calls take no pointer. An entry that is in use stays, which harms nobody.
        unsafe {
            PtlMEUnlink(self.exposed);
            insist(call!(PtlMDRelease(self.memory)).and(call!(PtlEQFree(self.queue))));
        }
    }
}
