//! Completion queues. They grow as needed, so they never overflow.

use super::{DomainObject, Errno, Object, closable, copy_text, unsupported};
use crate::abi::*;
use crate::domain::pause;
use crate::protocol::{Completion, Direction, Failure};
use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

/// The words of an entry of the longest format. Each other format is a start of it.
const ENTRY_WORDS: usize = 6;

/// A queue's index in its domain, and its format.
pub struct Queue {
    pub index: usize,
    entry_words: usize,
}

/// A `fid_cq` of ours.
pub type QueueObject = Object<fid_cq, Queue>;

static BASE: fi_ops = closable(close);
static OPERATIONS: fi_ops_cq = fi_ops_cq {
    size: size_of::<fi_ops_cq>(),
    read,
    readfrom,
    readerr,
    sread: unsupported,
    sreadfrom: unsupported,
    signal: unsupported,
    strerror,
};

/// `fi_cq_open`. A queue cannot be waited for.
pub unsafe extern "C" fn open(
    domain: *mut fid,
    wanted: *mut fi_cq_attr,
    out: *mut *mut fid_cq,
    context: Context,
) -> c_int {
    // SAFETY: the module's contract.
    let (domain, wanted) = unsafe { (DomainObject::of(domain).domain.clone(), &*wanted) };
    let entry_words = match wanted.format {
        _ if wanted.wait_obj != FI_WAIT_NONE => return -libc::ENOSYS,
        FI_CQ_FORMAT_UNSPEC | FI_CQ_FORMAT_CONTEXT => 1,
        FI_CQ_FORMAT_MSG => 3,
        FI_CQ_FORMAT_DATA => 5,
        FI_CQ_FORMAT_TAGGED => ENTRY_WORDS,
        _ => return -libc::EINVAL,
    };
    let detail = Queue { index: domain.with(|state| state.queues.insert(VecDeque::new())), entry_words };
    let head = fid_cq { fid: fid { fclass: FI_CLASS_CQ, context, ops: &BASE }, ops: &OPERATIONS };
    // SAFETY: the module's contract.
    unsafe { Object { head, domain, detail }.hand_over(out) }
}

unsafe extern "C" fn close(fid: *mut fid) -> c_int {
    let release = |queue: &QueueObject| {
        queue.domain.with(|state| {
            if state.sides().any(|side| side.queue == Some(queue.detail.index)) {
                return Err(libc::EBUSY);
            }
            state.queues.remove(queue.detail.index);
            Ok(())
        })
    };
    // SAFETY: the module's contract.
    unsafe { QueueObject::close(fid, release) }
}

/// A `fi_cq_tagged_entry`.
fn entry(completion: &Completion) -> [u64; ENTRY_WORDS] {
    let Completion { direction, request, tag, data, address, length, releases_buffer, .. } = *completion;
    let message = tag.map_or(FI_MSG, |_| FI_TAGGED);
    let operation = match direction {
        Direction::Send => message | FI_SEND,
        Direction::Receive => message | FI_RECV,
        Direction::Access { reads, atomic } => {
            (if atomic { FI_ATOMIC } else { FI_RMA }) | if reads { FI_READ } else { FI_WRITE }
        }
    };
    let flags = operation | data.map_or(0, |_| FI_REMOTE_CQ_DATA) | if releases_buffer { FI_MULTI_RECV } else { 0 };
    [request.context as u64, flags, length as u64, address as u64, data.unwrap_or(0), tag.unwrap_or(0)]
}

fn errno(failure: Failure) -> Errno {
    match failure {
        Failure::Truncated { .. } => FI_ETRUNC,
        Failure::Cancelled => libc::ECANCELED,
        Failure::NoMessage => libc::ENOMSG,
        Failure::Unreachable => libc::EHOSTUNREACH,
        Failure::BadBuffer => libc::EFAULT,
    }
}

unsafe extern "C" fn read(fid: *mut fid, out: *mut u64, room: usize) -> isize {
    // SAFETY: the module's contract.
    let Object { domain, detail: Queue { index, entry_words }, .. } = unsafe { QueueObject::of(fid) };
    let (result, should_pause) = domain.with(|state| {
        let should_pause = state.poll();
        let queue = &mut state.queues[*index];
        let count = queue.iter().take(room).take_while(|completion| completion.failure.is_none()).count();
        for (place, completion) in queue.drain(..count).enumerate() {
            // SAFETY: the module's contract: there is room for that many entries of the queue's format.
            unsafe {
                ptr::copy_nonoverlapping(entry(&completion).as_ptr(), out.add(place * entry_words), *entry_words)
            };
        }
        match queue.front() {
            _ if count > 0 => (count as isize, false),
            Some(Completion { failure: Some(_), .. }) => (-FI_EAVAIL as isize, should_pause),
            Some(_) => (0, false),
            None => (-libc::EAGAIN as isize, should_pause),
        }
    });
    if should_pause {
        pause();
    }
    result
}

/// We do not offer `FI_SOURCE`, so no source is known.
unsafe extern "C" fn readfrom(fid: *mut fid, out: *mut u64, room: usize, sources: *mut u64) -> isize {
    // SAFETY: the module's contract.
    unsafe {
        let count = read(fid, out, room);
        (0..count).for_each(|index| sources.offset(index).write(FI_ADDR_NOTAVAIL));
        count
    }
}

unsafe extern "C" fn readerr(fid: *mut fid, out: *mut fi_cq_err_entry, _: u64) -> isize {
    // SAFETY: the module's contract.
    let queue = unsafe { QueueObject::of(fid) };
    let failed = queue.domain.with(|state| {
        let queue = &mut state.queues[queue.detail.index];
        queue.front()?.failure.and_then(|failure| Some((failure, queue.pop_front()?)))
    });
    let Some((failure, completion)) = failed else { return -libc::EAGAIN as isize };
    let [_, flags, _, _, data, tag] = entry(&completion);
    let error = fi_cq_err_entry {
        op_context: completion.request.context,
        flags,
        len: completion.length,
        buf: completion.address,
        data,
        tag,
        olen: if let Failure::Truncated { lost } = failure { lost } else { 0 },
        err: errno(failure),
        prov_errno: errno(failure),
        err_data: ptr::null_mut(),
        err_data_size: 0,
    };
    // SAFETY: the module's contract.
    unsafe { out.write(error) };
    1
}

unsafe extern "C" fn strerror(
    _: *mut fid,
    errno: c_int,
    _: *const c_void,
    out: *mut c_char,
    room: usize,
) -> *const c_char {
    let text: &CStr = match errno {
        FI_ETRUNC => c"the message is longer than its buffer",
        libc::ECANCELED => c"the receive was cancelled",
        libc::ENOMSG => c"no such message has come",
        libc::EHOSTUNREACH => c"the peer has ended, or its node is lost",
        libc::EFAULT => c"the sender's or the receiver's buffer is not mapped",
        _ => c"not an error of this provider",
    };
    if !out.is_null() {
        // SAFETY: the module's contract.
        unsafe { copy_text(text.to_bytes(), out, room) };
    }
    text.as_ptr()
}
