//! An endpoint's use of Portals.
//!
//! Each endpoint has two portals. Packets are put into the buffers of the first, under flow control, so that a process
//! that is not polling refuses them and the kernel keeps nothing. The second lets the job's ranks get large messages,
//! and serves [`Remote`].

use super::Remote;
use crate::protocol::{Address, Event, Failure, Fetch, HEADER_BYTES, Outcome, Packet};
use portals_sys::*;
use slab::Slab;
use std::ffi::{c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU16, Ordering};
use std::{io, ptr, slice};

/// Fetching a message costs a round trip, in which about this much could have been sent.
pub const EAGER_LIMIT: usize = 32 << 10;

/// How many endpoints a process can open in its life. Their portals are the upper half of the table.
pub const MAX_ENDPOINTS: u16 = 16;
const FIRST_PORTAL: ptl_pt_index_t = 32;

const BUFFERS: usize = 8;
const BUFFER_BYTES: usize = 512 << 10;

/// The queue has this much room for arrivals, and as much again for the answers to what we start.
const QUEUE_EVENTS: usize = 4096;
const MAX_PUTS: usize = 768;
const MAX_GETS: usize = 128;

/// So that a flood of arrivals cannot keep a poll from returning.
const EVENTS_A_POLL: usize = 256;

fn packet_portal(endpoint: u16) -> ptl_pt_index_t {
    FIRST_PORTAL + 2 * ptl_pt_index_t::from(endpoint)
}

pub fn memory_portal(endpoint: u16) -> ptl_pt_index_t {
    packet_portal(endpoint) + 1
}

/// Calls a Portals function, and names it if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::transport::portals::check(stringify!($function), $function($($argument),*))
    };
}
pub(super) use call;

pub fn check(function: &str, status: c_int) -> io::Result<()> {
    if status == PTL_OK { Ok(()) } else { Err(io::Error::other(format!("{function} failed with status {status}"))) }
}

/// For calls that fail only if the interface has been closed or damaged under us. Going on would lose messages.
pub fn insist(result: io::Result<()>) {
    if let Err(error) = result {
        crate::complain(error);
        std::process::abort();
    }
}

/// The interface is never closed: see [`Portals::drop`].
pub struct Portals {
    address: Address,
    interface: ptl_handle_ni_t,
    queue: ptl_handle_eq_t,
    /// All our memory, as the source of puts and the destination of gets.
    memory: ptl_handle_md_t,
    /// All our memory, as the source of gets.
    exposed: ptl_handle_me_t,
    buffers: Vec<(Box<[MaybeUninit<u8>]>, ptl_handle_me_t)>,
    puts: Slab<Packet>,
    gets: Slab<Fetch>,
    disabled: bool,
}

impl Portals {
    /// Takes the process's next pair of portals. Unless it `receives`, every packet is refused.
    pub fn open(receives: bool) -> io::Result<Self> {
        static OPENED: AtomicU16 = AtomicU16::new(0);
        let next = |count| (count < MAX_ENDPOINTS).then_some(count + 1);
        let endpoint = OPENED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next);
        let endpoint = endpoint.map_err(|_| io::Error::other(format!("a process has at most {MAX_ENDPOINTS}")))?;
        let (mut interface, mut queue, mut memory, mut exposed, mut portal) = (0, 0, 0, 0, 0);
        let mut id = ptl_process_t { rank: 0 };
        // SAFETY: each pointer is to a local of the type that the call wants, and a logical interface's id is a rank.
        let rank = unsafe {
            call!(PtlInit())?;
            let kind = PTL_NI_MATCHING | PTL_NI_LOGICAL;
            call!(PtlNIInit(PTL_IFACE_DEFAULT, kind, PTL_PID_ANY, ptr::null(), ptr::null_mut(), &mut interface))?;
            call!(PtlGetId(interface, &mut id))?;
            call!(PtlEQAlloc(interface, QUEUE_EVENTS as ptl_size_t, &mut queue))?;
            call!(PtlMDBind(interface, &all_memory(queue), &mut memory))?;
            call!(PtlPTAlloc(interface, 0, PTL_EQ_NONE, memory_portal(endpoint), &mut portal))?;
            let readable = entry(ptr::null_mut(), PTL_SIZE_MAX, PTL_ME_OP_GET | PTL_ME_EVENT_COMM_DISABLE);
            call!(PtlMEAppend(interface, portal, &readable, PTL_PRIORITY_LIST, ptr::null_mut(), &mut exposed))?;
            call!(PtlPTAlloc(interface, PTL_PT_FLOWCTRL, queue, packet_portal(endpoint), &mut portal))?;
            id.rank
        };
        let count = if receives { BUFFERS } else { 0 };
        let buffers = (0..count).map(|_| (Box::new_uninit_slice(BUFFER_BYTES), PTL_INVALID_HANDLE)).collect();
        let (address, puts, gets) = (Address::new(rank, endpoint), Slab::new(), Slab::new());
        let mut portals = Self { address, interface, queue, memory, exposed, buffers, puts, gets, disabled: false };
        (0..count).try_for_each(|index| portals.append(index))?;
        Ok(portals)
    }

    /// The endpoint's name.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Lets the endpoint start RMA and atomics, and be their target.
    pub fn open_remote(&self) -> io::Result<Remote> {
        Remote::open(self.interface, self.address)
    }

    /// Whether [`Portals::put`] may be called.
    pub fn has_room(&self) -> bool {
        self.puts.len() < MAX_PUTS
    }

    /// Sends `packet`, and keeps it until a poll finds its acknowledgement.
    pub fn put(&mut self, packet: Packet) {
        let (start, length) =
            (packet.bytes.as_ptr().expose_provenance() as ptl_size_t, packet.bytes.len() as ptl_size_t);
        let (target, portal) = (ptl_process_t { rank: packet.to.rank() }, packet_portal(packet.to.endpoint()));
        let key = ptr::without_provenance_mut(self.puts.insert(packet));
        // SAFETY: the bytes stay where they are until the acknowledgement has come.
        insist(unsafe { call!(PtlPut(self.memory, start, length, PTL_ACK_REQ, target, portal, 0, 0, key, 0)) });
    }

    /// Starts `fetch`, or returns it if too many are under way.
    pub fn get(&mut self, fetch: Fetch) -> Option<Fetch> {
        if self.gets.len() >= MAX_GETS {
            return Some(fetch);
        }
        let (start, length, source) =
            (fetch.into.address() as ptl_size_t, fetch.into.len() as ptl_size_t, fetch.offer.address);
        let (target, portal) = (ptl_process_t { rank: fetch.from.rank() }, memory_portal(fetch.from.endpoint()));
        let key = ptr::without_provenance_mut(self.gets.insert(fetch));
        // SAFETY: the fetch holds its buffer until the reply has come.
        insist(unsafe { call!(PtlGet(self.memory, start, length, target, portal, 0, source, key)) });
        None
    }

    /// Gives `handle` what is in the queue. That takes no trap unless a buffer has filled.
    pub fn poll(&mut self, mut handle: impl FnMut(Event)) {
        for _ in 0..EVENTS_A_POLL {
            let Some(event) = next_event(self.queue) else { return self.enable() };
            let key = event.user_ptr.addr();
            match event.r#type {
                PTL_EVENT_PUT if event.ni_fail_type == PTL_NI_OK => {
                    // SAFETY: the packet lies in one of our buffers, which is used again only after its unlink event.
                    handle(Event::Arrived(unsafe {
                        slice::from_raw_parts(event.start.cast(), event.mlength as usize)
                    }));
                }
                PTL_EVENT_ACK => {
                    let outcome = match event.ni_fail_type {
                        PTL_NI_OK => Outcome::Arrived,
                        PTL_NI_PT_DISABLED | PTL_NI_DROPPED => Outcome::Refused,
                        _ => Outcome::Lost,
                    };
                    handle(Event::Answered(self.puts.remove(key), outcome));
                }
                PTL_EVENT_REPLY => handle(Event::Fetched(self.gets.remove(key), failure(&event))),
                PTL_EVENT_AUTO_UNLINK => insist(self.append(key)),
                PTL_EVENT_PT_DISABLED => self.disabled = true,
                _ => {}
            }
        }
    }

    /// Accepts packets again, now that the queue is empty and so every buffer is linked.
    fn enable(&mut self) {
        if std::mem::take(&mut self.disabled) {
            // SAFETY: the call takes no pointer.
            insist(unsafe { call!(PtlPTEnable(self.interface, packet_portal(self.address.endpoint()))) });
        }
    }

    fn append(&mut self, index: usize) -> io::Result<()> {
        let (bytes, handle) = &mut self.buffers[index];
        let options = PTL_ME_OP_PUT | PTL_ME_MANAGE_LOCAL | PTL_ME_NO_TRUNCATE | PTL_ME_MAY_ALIGN;
        let mut buffer = entry(bytes.as_mut_ptr().cast(), BUFFER_BYTES as ptl_size_t, options);
        buffer.min_free = (HEADER_BYTES + EAGER_LIMIT) as ptl_size_t;
        let (portal, key) = (packet_portal(self.address.endpoint()), ptr::without_provenance_mut(index));
        // SAFETY: the buffer is freed only once it has been unlinked.
        unsafe { call!(PtlMEAppend(self.interface, portal, &buffer, PTL_PRIORITY_LIST, key, handle)) }
    }
}

impl Drop for Portals {
    /// Leaves an entry that swallows packets. A peer cannot tell a portal that has gone from one that has not come, so
    /// it would send a message that nobody wanted again and again, and never finish closing.
    fn drop(&mut self) {
        let sink = entry(ptr::null_mut(), 0, PTL_ME_OP_PUT | PTL_ME_EVENT_COMM_DISABLE);
        let (portal, mut handle) = (packet_portal(self.address.endpoint()), PTL_INVALID_HANDLE);
        // SAFETY: the sink has no memory, and a buffer that Portals may still write to is never freed.
        unsafe {
            PtlMEAppend(self.interface, portal, &sink, PTL_PRIORITY_LIST, ptr::null_mut(), &mut handle);
            PtlMEUnlink(self.exposed);
            PtlMDRelease(self.memory);
            for (bytes, handle) in self.buffers.drain(..) {
                if PtlMEUnlink(handle) != PTL_OK {
                    Box::leak(bytes);
                }
            }
        }
        while next_event(self.queue).is_some() {}
        self.disabled = true;
        self.enable();
    }
}

/// Takes an event from `queue`, if it has one.
pub fn next_event(queue: ptl_handle_eq_t) -> Option<ptl_event_t> {
    let mut event = MaybeUninit::uninit();
    // SAFETY: the call fills the event if it succeeds.
    unsafe {
        let status = PtlEQGet(queue, event.as_mut_ptr());
        (status != PTL_EQ_EMPTY).then(|| {
            insist(check("PtlEQGet", status));
            event.assume_init()
        })
    }
}

/// How an operation on a peer's memory has failed, if it has.
pub fn failure(answer: &ptl_event_t) -> Option<Failure> {
    match answer.ni_fail_type {
        PTL_NI_OK => None,
        PTL_NI_SEGV => Some(Failure::BadBuffer),
        _ => Some(Failure::Unreachable),
    }
}

/// A descriptor whose offsets are addresses, and whose answers go to `queue`.
pub fn all_memory(queue: ptl_handle_eq_t) -> ptl_md_t {
    let options = PTL_MD_EVENT_SEND_DISABLE;
    ptl_md_t { start: ptr::null_mut(), length: PTL_SIZE_MAX, options, eq_handle: queue, ct_handle: PTL_CT_NONE }
}

/// An entry that matches bits of zero, from anyone in the job.
pub fn entry(start: *mut c_void, length: ptl_size_t, options: c_uint) -> ptl_me_t {
    ptl_me_t {
        start,
        length,
        ct_handle: PTL_CT_NONE,
        uid: PTL_UID_ANY,
        options: options | PTL_ME_EVENT_LINK_DISABLE,
        match_id: ptl_process_t { rank: PTL_RANK_ANY },
        match_bits: 0,
        ignore_bits: 0,
        min_free: 0,
    }
}
