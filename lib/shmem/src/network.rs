//! Reaching PEs whose memory cannot be seen, through Portals.
//!
//! The library has the non-matching logical interface's two highest portals, one for each region. MPI's provider uses
//! the matching interface. A target does nothing: it has no queue, and each operation is answered to its initiator.
//! Our Portals keeps one initiator's operations on one target in order, and its atomics are the processor's own.

use crate::Pe;
use crate::atomic::{Change, Width};
use crate::fault::fatal;
use crate::memory::{Memory, Place, Region};
use portals_sys::*;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

/// Each operation under way has room for its answer in the queue.
const MOST_UNDER_WAY: usize = 512;

/// A PE that cannot be reached has usually failed. This leaves yod time to end the job with that as the cause.
const BLAME_DELAY: Duration = Duration::from_secs(3);

/// Calls a Portals function that must succeed.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), $function($($argument),*))
    };
}

fn check(function: &str, status: c_int) {
    if status != PTL_OK {
        fatal!("cannot reach the other PEs: {function} failed with status {status}");
    }
}

/// A count of operations that have not been answered.
#[derive(Default)]
pub struct Pending(AtomicUsize);

impl Pending {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.load(Acquire) == 0
    }
}

/// What an operation keeps until it is answered.
struct Ticket {
    pending: *const Pending,
    pe: Pe,
    /// A copy of what it sends, or nothing if it sends from the caller's buffer.
    bytes: Box<[u8]>,
}

/// The open interface. It is never closed.
///
/// Whoever starts an operation promises that its `pending`, and any buffer that is not copied, outlast it.
pub struct Network {
    queue: ptl_handle_eq_t,
    /// All of this process's memory.
    everything: ptl_handle_md_t,
    last_portal: ptl_pt_index_t,
    under_way: Pending,
}

impl Network {
    /// Lets the job's PEs reach `memory`.
    pub fn open(memory: &Memory) -> Self {
        let (mut interface, mut queue, mut everything, mut limits) = (0, 0, 0, ptl_ni_limits_t::default());
        // SAFETY: each pointer is to a local of the type that the call wants, and symmetric memory is never unmapped.
        unsafe {
            call!(PtlInit());
            let kind = PTL_NI_NO_MATCHING | PTL_NI_LOGICAL;
            call!(PtlNIInit(PTL_IFACE_DEFAULT, kind, PTL_PID_ANY, ptr::null(), &mut limits, &mut interface));
            call!(PtlEQAlloc(interface, 2 * MOST_UNDER_WAY as ptl_size_t, &mut queue));
            let descriptor = ptl_md_t {
                start: ptr::null_mut(),
                length: PTL_SIZE_MAX,
                options: PTL_MD_EVENT_SEND_DISABLE,
                eq_handle: queue,
                ct_handle: PTL_CT_NONE,
            };
            call!(PtlMDBind(interface, &descriptor, &mut everything));
            let last_portal = limits.max_pt_index as ptl_pt_index_t;
            let network = Self { queue, everything, last_portal, under_way: Pending::new() };
            for region in [Region::Heap, Region::Globals] {
                let (extent, mut portal, mut handle) = (memory.extent(region), 0, 0);
                let entry = ptl_le_t {
                    start: extent.start as *mut _,
                    length: extent.len() as ptl_size_t,
                    ct_handle: PTL_CT_NONE,
                    uid: PTL_UID_ANY,
                    options: PTL_LE_OP_PUT | PTL_LE_OP_GET | PTL_LE_EVENT_COMM_DISABLE | PTL_LE_EVENT_LINK_DISABLE,
                };
                call!(PtlPTAlloc(interface, 0, PTL_EQ_NONE, network.portal(region), &mut portal));
                call!(PtlLEAppend(interface, portal, &entry, PTL_PRIORITY_LIST, ptr::null_mut(), &mut handle));
            }
            network
        }
    }

    fn portal(&self, region: Region) -> ptl_pt_index_t {
        self.last_portal - region as ptl_pt_index_t
    }

    /// The operations of every thread and context.
    pub fn under_way(&self) -> &Pending {
        &self.under_way
    }

    /// Takes a place for one more operation, if there is one.
    pub fn admit(&self) -> Option<Admission<'_>> {
        let count =
            self.under_way.0.fetch_update(Relaxed, Relaxed, |count| (count < MOST_UNDER_WAY).then_some(count + 1));
        count.ok().map(|_| Admission(self))
    }

    /// Takes in the answers that have come, and says whether there were any. On Linux this also serves other PEs.
    pub fn progress(&self) -> bool {
        let mut has_moved = false;
        // SAFETY: the call is given room for an event.
        while self.take(|event| unsafe { PtlEQGet(self.queue, event) }) {
            has_moved = true;
        }
        has_moved
    }

    /// Sleeps until an answer comes, or for a millisecond, but wakes to serve other PEs.
    pub fn doze(&self) {
        // SAFETY: the call is given one queue, and room for an event and its queue's index.
        self.take(|event| unsafe { PtlEQPoll(&self.queue, 1, 1, event, &mut 0) });
    }

    /// Takes in the answer that `get` finds, if it finds one.
    fn take(&self, get: impl FnOnce(*mut ptl_event_t) -> c_int) -> bool {
        let mut event = MaybeUninit::uninit();
        match get(event.as_mut_ptr()) {
            PTL_EQ_EMPTY => return false,
            status => check("a look at the event queue", status),
        }
        // SAFETY: the call has filled the event. Each operation has one event, which has its ticket.
        unsafe {
            let event = event.assume_init_ref();
            let ticket = Box::from_raw(event.user_ptr.cast::<Ticket>());
            if event.ni_fail_type != PTL_NI_OK {
                failed(ticket.pe, event.ni_fail_type);
            }
            (*ticket.pending).0.fetch_sub(1, Release);
        }
        self.under_way.0.fetch_sub(1, Release);
        true
    }
}

fn failed(pe: Pe, failure: ptl_ni_fail_t) -> ! {
    if failure == PTL_NI_SEGV {
        fatal!("a transfer to or from {pe} was given a buffer that is not mapped");
    }
    std::thread::sleep(BLAME_DELAY);
    fatal!("{pe} cannot be reached (Portals failure {failure})")
}

/// The right to start one operation.
pub struct Admission<'a>(&'a Network);

/// The arguments that Portals' operations have in common.
struct Request {
    memory: ptl_handle_md_t,
    target: ptl_process_t,
    portal: ptl_pt_index_t,
    offset: ptl_size_t,
    /// The address of the ticket's bytes.
    copy: ptl_size_t,
    ticket: *mut std::ffi::c_void,
}

impl Admission<'_> {
    fn request(self, pending: &Pending, pe: Pe, place: Place, bytes: &[u8]) -> Request {
        pending.0.fetch_add(1, Relaxed);
        let mut ticket = Box::new(Ticket { pending, pe, bytes: bytes.into() });
        Request {
            memory: self.0.everything,
            target: ptl_process_t { rank: pe.0 },
            portal: self.0.portal(place.region),
            offset: place.offset as ptl_size_t,
            copy: ticket.bytes.as_mut_ptr() as ptl_size_t,
            ticket: Box::into_raw(ticket).cast(),
        }
    }

    /// Starts a put of `bytes`, or if `is_copied`, of a copy of them.
    pub unsafe fn put(self, pending: &Pending, pe: Pe, to: Place, bytes: *const [u8], is_copied: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            let Request { memory, target, portal, offset, copy, ticket } =
                self.request(pending, pe, to, if is_copied { &*bytes } else { &[] });
            let (from, len) = (if is_copied { copy } else { bytes.addr() as ptl_size_t }, bytes.len() as ptl_size_t);
            call!(PtlPut(memory, from, len, PTL_ACK_REQ, target, portal, 0, offset, ticket, 0));
        }
    }

    /// Starts a get into `bytes`.
    pub unsafe fn get(self, pending: &Pending, pe: Pe, from: Place, bytes: *mut [u8]) {
        let Request { memory, target, portal, offset, ticket, .. } = self.request(pending, pe, from, &[]);
        let (to, len) = (bytes.addr() as ptl_size_t, bytes.len() as ptl_size_t);
        // SAFETY: the caller's promise.
        unsafe { call!(PtlGet(memory, to, len, target, portal, 0, offset, ticket)) };
    }

    /// Starts an atomic operation. The word's former value goes to `former`, unless that is null.
    pub unsafe fn atomic(self, pending: &Pending, pe: Pe, at: Place, width: Width, change: Change, former: *mut u8) {
        let (operation, value, expected) = match change {
            Change::Nothing => (PTL_BOR, 0, 0),
            Change::Add(value) => (PTL_SUM, value, 0),
            Change::And(value) => (PTL_BAND, value, 0),
            Change::Or(value) => (PTL_BOR, value, 0),
            Change::Xor(value) => (PTL_BXOR, value, 0),
            Change::Set(value) => (PTL_SWAP, value, 0),
            Change::Replace { expected, value } => (PTL_CSWAP, value, expected),
        };
        // The second word takes a former value that nobody wants.
        let words = [value.to_le_bytes(); 2];
        let Request { memory, target, portal, offset, copy, ticket } =
            self.request(pending, pe, at, words.as_flattened());
        let (len, kind) = (width as ptl_size_t, if width == Width::Four { PTL_UINT32_T } else { PTL_UINT64_T });
        let to = if former.is_null() { copy + size_of::<u64>() as ptl_size_t } else { former as ptl_size_t };
        let operand = (&raw const expected).cast();
        // SAFETY: the caller's promise. The operand is read before the call returns.
        unsafe {
            if matches!(operation, PTL_SWAP | PTL_CSWAP) {
                call!(PtlSwap(
                    memory, to, memory, copy, len, target, portal, 0, offset, ticket, 0, operand, operation, kind
                ));
            } else if former.is_null() {
                call!(PtlAtomic(memory, copy, len, PTL_ACK_REQ, target, portal, 0, offset, ticket, 0, operation, kind));
            } else {
                call!(PtlFetchAtomic(
                    memory, to, memory, copy, len, target, portal, 0, offset, ticket, 0, operation, kind
                ));
            }
        }
    }
}
