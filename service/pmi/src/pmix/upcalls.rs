//! The calls that libpmix makes about a job's ranks, on its own thread. None of them waits.

use super::abi::{Done, Info, Modex, Module, NOT_FOUND, NOT_SUPPORTED, OPERATION_SUCCEEDED, Proc, SUCCESS, Status};
use super::abi::{EVERY_RANK, Supplied};
use crate::Event;
use crate::exchange::{Answer, Meeting, Question};
use crate::service::{Input, Mailbox, Sequel};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{ptr, slice};
use wire::{Bytes, Rank};

/// Each job's mailbox, by the name of its namespace.
pub fn mailboxes() -> MutexGuard<'static, BTreeMap<Vec<u8>, Mailbox>> {
    static MAILBOXES: Mutex<BTreeMap<Vec<u8>, Mailbox>> = Mutex::new(BTreeMap::new());
    MAILBOXES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub static MODULE: Module =
    Module { connected, finalized, abort, fence, fetch, names: [0; 3], spawn, unserved: [0; 8], log, later: [0; 46] };

/// libpmix has let the rank go on already. Its first fence waits for this event.
extern "C" fn connected(client: &Proc, _: *mut c_void, _: Done, _: *mut c_void) -> Status {
    tell(client, Event::Initialised(Rank(client.rank)), None);
    OPERATION_SUCCEEDED
}

unsafe extern "C" fn finalized(client: &Proc, _: *mut c_void, done: Done, argument: *mut c_void) -> Status {
    // SAFETY: they are libpmix's.
    tell(client, Event::Finalised(Rank(client.rank)), unsafe { completion(done, argument) })
}

/// Whichever ranks the caller names, the whole job ends.
unsafe extern "C" fn abort(
    client: &Proc,
    _: *mut c_void,
    code: c_int,
    text: *const c_char,
    _: *mut Proc,
    _: usize,
    done: Done,
    argument: *mut c_void,
) -> Status {
    // SAFETY: libpmix passes a string or null.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }.to_string_lossy();
    // Open MPI 4's way of saying nothing.
    let text = if text == "N/A" { String::new() } else { text.trim().to_owned() };
    // SAFETY: they are libpmix's.
    tell(client, Event::Aborted { rank: Rank(client.rank), code, text }, unsafe { completion(done, argument) })
}

/// This host's members have all come. What the hosts bring, one after another, is what libpmix wants back.
unsafe extern "C" fn fence(
    members: *const Proc,
    count: usize,
    _: *const Info,
    _: usize,
    data: *const u8,
    len: usize,
    done: Modex,
    argument: *mut c_void,
) -> Status {
    // SAFETY: libpmix passes arrays of these lengths, and its own callback.
    let (members, data, sequel) = unsafe { (items(members, count), items(data, len), delivery(done, argument)) };
    let Some(first) = members.first().filter(|first| members.iter().all(|it| it.namespace() == first.namespace()))
    else {
        return NOT_SUPPORTED;
    };
    let meeting = match members.iter().any(|member| member.rank == EVERY_RANK) {
        true => Meeting::Fence,
        false => Meeting::FenceOf(members.iter().map(|member| Rank(member.rank)).collect()),
    };
    // A rank waits only two seconds for `finalized`. So while yod is stopped, ranks must stay in the fence before that.
    post(first, Input::Ask(Question::Ping, None));
    post(first, Input::Meet(meeting, data.to_vec(), sequel))
}

/// A rank wants the data of one on another host, which no fence has brought.
unsafe extern "C" fn fetch(of: &Proc, _: *const Info, _: usize, done: Modex, argument: *mut c_void) -> Status {
    if of.rank > wire::RankMap::MAX_RANKS {
        return NOT_FOUND;
    }
    // SAFETY: they are libpmix's.
    post(of, Input::Fetch(Rank(of.rank), unsafe { delivery(done, argument) }))
}

/// It never answers: the rank waits until the job has been ended, and so adds no vaguer message of its own.
extern "C" fn spawn(
    client: &Proc,
    _: *const Info,
    _: usize,
    _: *const c_void,
    _: usize,
    _: *const c_void,
    _: *mut c_void,
) -> Status {
    tell(client, Event::refused_spawn(Rank(client.rank)), None)
}

/// Open MPI 5 leaves all its warnings and errors to its launcher to print.
unsafe extern "C" fn log(
    client: &Proc,
    entries: *const Info,
    count: usize,
    _: *const Info,
    _: usize,
    done: Done,
    argument: *mut c_void,
) {
    // SAFETY: libpmix passes that many entries of its own making, and its callback.
    let (text, sequel) = unsafe {
        let texts = items(entries, count).iter().filter_map(|entry| entry.text(c"pmix.log.stderr"));
        (texts.map(CStr::to_string_lossy).collect(), completion(done, argument))
    };
    tell(client, Event::Complained(text), sequel);
}

/// The callback and argument for `PMIx_server_dmodex_request` that lead to `sequel`.
pub fn when_supplied(sequel: Sequel) -> (Supplied, *mut c_void) {
    unsafe extern "C" fn supplied(status: Status, data: *const u8, len: usize, sequel: *mut c_void) {
        // SAFETY: this is the box made below, which comes back once, and libpmix passes that many bytes.
        let (sequel, data) = unsafe { (Box::<Sequel>::from_raw(sequel.cast()), items(data, len)) };
        sequel((status == SUCCESS).then(|| Bytes::from(data)));
    }
    (supplied, Box::into_raw(Box::new(sequel)).cast())
}

/// Calls `done` when the answer comes.
///
/// # Safety
/// They are a callback of libpmix's and its argument, which nothing else will call.
unsafe fn completion(done: Done, argument: *mut c_void) -> Option<Sequel> {
    let (done, argument) = (done?, argument.expose_provenance());
    // SAFETY: libpmix allows this on any thread, and it happens once.
    Some(Box::new(move |_| unsafe { done(SUCCESS, ptr::with_exposed_provenance_mut(argument)) }))
}

/// As [`completion`], for a callback that takes the answer.
unsafe fn delivery(done: Modex, argument: *mut c_void) -> Sequel {
    unsafe extern "C" fn release(data: *mut c_void) {
        // SAFETY: this is the box made below, which libpmix has finished with.
        drop(unsafe { Box::<Bytes>::from_raw(data.cast()) });
    }
    let argument = argument.expose_provenance();
    Box::new(move |answer: Answer| {
        let (status, data) = (if answer.is_some() { SUCCESS } else { NOT_FOUND }, answer.unwrap_or_default());
        let (start, len) = (if data.is_empty() { ptr::null() } else { data.as_ptr() }, data.len());
        let (argument, data) = (ptr::with_exposed_provenance_mut(argument), Box::into_raw(Box::new(data)));
        // SAFETY: libpmix allows this on any thread, it happens once, and the bytes stay until they are released.
        unsafe { done(status, start, len, argument, release, data.cast()) };
    })
}

/// # Safety
/// `start` is null, or else the first of `count` items that outlive the result.
unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller says so.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

fn tell(client: &Proc, event: Event, sequel: Option<Sequel>) -> Status {
    post(client, Input::Ask(Question::Tell(event), sequel))
}

/// Gives `input` to the server of the job that `member` belongs to, if there is one.
fn post(member: &Proc, input: Input) -> Status {
    mailboxes().get(member.namespace()).map(|mailbox| mailbox.post(input)).map_or(NOT_FOUND, |()| SUCCESS)
}
