//! Sending requests, and pairing replies with them.
//!
//! Each request leaves a closure that turns its reply into a value on the network's receive path. So a reply is dealt
//! with, in order, even if the thread that asked has been killed: a file is closed again, a block is still cached.

use super::budget::{Budget, Permit};
use super::{answer, cache::Cache, inbox::Inbox, leases::Leases};
use crate::files::Source;
use crate::memory::Allocator;
use crate::platform::Platform;
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::ops::{Deref, Range};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wire::io::{Answer, Call, FileId, Handle, Notice, Reply, Request, Tag};
use wire::{Nid, Rank};

/// The data in one message of a large transfer.
pub const PIECE: usize = 128 << 10;

/// How many pieces one call may have under way. Less than the whole budget, so a stalled disk leaves room for others.
pub const DEPTH: usize = 4;

/// The data that a node may have under way, all of which passes through the kernel's heap.
const IN_FLIGHT: usize = 1 << 20;

/// A transfer up to this size never waits for room. A thread has only one such at a time.
const SMALL: usize = 4 << 10;

/// The heap for what sockets receive before it is asked for.
const SOCKET_WINDOWS: usize = 256 << 10;

/// The heap for the entries of directories of software.
const LISTINGS: usize = 256 << 10;

/// The heap for what has been read ahead. More than this is copied to the pool.
const KEPT_MESSAGES: usize = DEPTH * PIECE;

/// Reading ahead may take one part in this many of the pool.
const READ_AHEAD_SHARE: u64 = 8;

/// The highest of Linux's error numbers that a program may see.
const MAX_ERRNO: u16 = 511;

type Completion = Box<dyn FnOnce(&Arc<Client>, &Arc<Vec<u8>>, Result<Answer, Errno>) + Send>;

/// The data of a reply, left in its message.
pub struct Bulk {
    message: Arc<Vec<u8>>,
    span: Range<usize>,
}

impl Deref for Bulk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.message[self.span.clone()]
    }
}

/// What the files of a job share. Nothing in it refers to a file, so it ends with the job.
pub struct Client {
    pub platform: Arc<dyn Platform>,
    pub pool: Arc<Allocator>,
    pub leases: Leases,
    pub cache: Arc<Cache>,
    pub read_ahead: Arc<Budget>,
    pub kept_messages: Arc<Budget>,
    pub socket_windows: Arc<Budget>,
    pub listings: Arc<Budget>,
    pub inboxes: spin::Mutex<BTreeMap<Handle, Arc<Inbox>>>,
    /// The files on which each process may hold record locks.
    pub locked: spin::Mutex<BTreeSet<(FileId, u32)>>,
    /// Set when the job is over, and iod with it.
    pub ended: AtomicBool,
    iod: Nid,
    in_flight: Arc<Budget>,
    next_tag: AtomicU64,
    completions: spin::Mutex<BTreeMap<Tag, Completion>>,
}

/// A request whose reply will become a `T`. Dropping it abandons the result, not the request.
pub struct Pending<T> {
    tag: Tag,
    slot: Arc<Slot<T>>,
}

struct Slot<T> {
    result: spin::Mutex<Option<Result<T, Errno>>>,
    filled: WaitQueue,
}

impl<T> Pending<T> {
    /// The result, once. Only the end of the thread interrupts the wait.
    pub fn wait(&self, task: &Task) -> Result<T, Errno> {
        task.wait_killable(&self.slot.filled, None, || self.slot.result.lock().take())?
    }

    /// The result of a request that may wait for another process. A signal cancels it, unless it succeeds first.
    pub fn wait_or_cancel(self, client: &Client, task: &Task) -> Result<T, Errno> {
        task.wait_until(&self.slot.filled, None, || self.slot.result.lock().take()).unwrap_or_else(|_| {
            client.post(task.rank().id(), Call::Cancel(self.tag));
            self.wait(task).map_err(|errno| if errno == Errno::INTR { Errno::RESTART } else { errno })
        })
    }
}

impl Client {
    /// A client of the iod on node `iod`.
    pub fn new(platform: Arc<dyn Platform>, iod: Nid, pool: Arc<Allocator>) -> Arc<Self> {
        Arc::new(Self {
            platform,
            leases: Leases::new(),
            cache: Cache::new(&pool),
            read_ahead: Budget::new((pool.usage().total / READ_AHEAD_SHARE) as usize),
            pool,
            kept_messages: Budget::new(KEPT_MESSAGES),
            socket_windows: Budget::new(SOCKET_WINDOWS),
            listings: Budget::new(LISTINGS),
            inboxes: spin::Mutex::default(),
            locked: spin::Mutex::default(),
            ended: AtomicBool::new(false),
            iod,
            in_flight: Budget::new(IN_FLIGHT),
            next_tag: AtomicU64::new(0),
            completions: spin::Mutex::default(),
        })
    }

    /// Sends a request that needs no reply.
    pub fn post(&self, rank: Rank, call: Call) {
        self.platform.send(self.iod, wire::encode(&Request { rank, tag: None, call }));
    }

    /// Sends a request. `accept` runs on the receive path, so it must not wait, nor hold the client.
    pub fn start<T: Send + 'static>(
        &self,
        task: &Task,
        call: Call,
        accept: impl FnOnce(&Arc<Client>, Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Pending<T> {
        let (tag, request) = self.request(task, call);
        self.submit(task, tag, wire::encode(&request), |client, _, answer| accept(client, answer))
    }

    /// As [`Client::start`], for a call whose answer is at most `most` bytes of data.
    pub fn start_read<T: Send + 'static>(
        &self,
        task: &Task,
        call: Call,
        most: usize,
        accept: impl FnOnce(&Arc<Client>, Bulk) -> Result<T, Errno> + Send + 'static,
    ) -> Pending<T> {
        let (tag, request) = self.request(task, call);
        self.submit(task, tag, wire::encode(&request), move |client, message, answer| {
            let data = answer::data(answer, most)?;
            let start = data.as_ptr().addr() - message.as_ptr().addr();
            accept(client, Bulk { message: message.clone(), span: start..start + data.len() })
        })
    }

    /// As [`Client::start`], for a call that ends in empty data, in place of which goes `span` of `source`.
    pub fn start_write<T: Send + 'static>(
        &self,
        task: &Task,
        call: Call,
        (source, span): (&Source, Range<usize>),
        accept: impl FnOnce(Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Result<Pending<T>, Errno> {
        let (tag, request) = self.request(task, call);
        let message = wire::encode_with_data(&request, span.len(), |room| source.read(span.start, room))?;
        Ok(self.submit(task, tag, message, |_, _, answer| accept(answer)))
    }

    fn request<'a>(&self, task: &Task, call: Call<'a>) -> (Tag, Request<'a>) {
        let tag = Tag(self.next_tag.fetch_add(1, Relaxed));
        (tag, Request { rank: task.rank().id(), tag: Some(tag), call })
    }

    fn submit<T: Send + 'static>(
        &self,
        task: &Task,
        tag: Tag,
        message: Vec<u8>,
        accept: impl FnOnce(&Arc<Client>, &Arc<Vec<u8>>, Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Pending<T> {
        let slot = Arc::new(Slot { result: spin::Mutex::new(None), filled: WaitQueue::new() });
        let pending = Pending { tag, slot: slot.clone() };
        let completion: Completion = Box::new(move |client, message, outcome| {
            let result = outcome.and_then(|answer| accept(client, message, answer));
            *slot.result.lock() = Some(result);
            slot.filled.notify_all();
        });
        self.completions.lock().insert(tag, completion);
        task.rank().count_forwarded_call();
        self.platform.send(self.iod, message);
        pending
    }

    /// Sends a request, and waits for its result.
    pub fn call<T: Send + 'static>(
        &self,
        task: &Task,
        call: Call,
        accept: impl FnOnce(Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Result<T, Errno> {
        self.start(task, call, |_, answer| accept(answer)).wait(task)
    }

    /// Waits for room to have `bytes` under way.
    pub fn reserve(&self, task: &Task, bytes: usize) -> Result<Permit, Errno> {
        self.in_flight.take(task, if bytes <= SMALL { 0 } else { bytes })
    }

    /// Room to have `bytes` under way, if there is some.
    pub fn try_reserve(&self, bytes: usize) -> Option<Permit> {
        self.in_flight.try_take(bytes)
    }

    /// Moves `len` bytes as `plan` says. `start` sends for a span, and `finish` takes its result and says how many
    /// bytes were moved. It stops at the first span that falls short, and an error counts only if it comes first.
    pub fn pipeline<T>(
        &self,
        task: &Task,
        len: usize,
        plan: Plan,
        mut start: impl FnMut(Range<usize>, Permit) -> Result<Pending<T>, Errno>,
        mut finish: impl FnMut(usize, T) -> Result<usize, Errno>,
    ) -> Result<usize, Errno> {
        let mut under_way = VecDeque::new();
        let (mut sent, mut done, mut failure) = (0, 0, None);
        loop {
            while sent < len && under_way.len() < plan.depth && failure.is_none() {
                let span = sent..len.min(sent + plan.piece);
                let permit = match under_way.is_empty() {
                    true => self.reserve(task, span.len()),
                    false => match self.try_reserve(span.len()) {
                        Some(permit) => Ok(permit),
                        None => break,
                    },
                };
                match permit.and_then(|permit| start(span.clone(), permit)) {
                    Ok(pending) => under_way.push_back((span.len(), pending)),
                    Err(errno) => failure = Some(errno),
                }
                sent = span.end;
            }
            let Some((wanted, pending)) = under_way.pop_front() else { break };
            let moved = pending.wait(task).and_then(|result| finish(done, result));
            done += moved.unwrap_or(0);
            if moved != Ok(wanted) {
                failure = moved.err();
                // Nothing of a call may happen after it has returned.
                under_way.iter().for_each(|(_, pending)| drop(pending.wait(task)));
                break;
            }
        }
        failure.filter(|_| done == 0).map_or(Ok(done), Err)
    }

    /// Takes a message from the network, and ignores what is not a notice from our iod.
    pub fn deliver(self: &Arc<Self>, from: Nid, message: Vec<u8>) {
        if from != self.iod {
            return;
        }
        let message = Arc::new(message);
        match wire::decode(&message) {
            Ok(Notice::Reply(reply)) => self.complete(&message, reply),
            Ok(Notice::Stream { handle, events, reply, arrival }) => {
                let inbox = self.inboxes.lock().get(&handle).cloned();
                if let Some(inbox) = inbox {
                    inbox.update(events, arrival.filter(|arrival| arrival.granted || reply.is_some()));
                }
                if let Some(reply) = reply {
                    self.complete(&message, reply);
                }
            }
            Ok(Notice::Changed(file)) => self.leases.expire(file),
            Ok(Notice::NamesChanged) => self.leases.expire_names(),
            Err(_) => {}
        }
    }

    fn complete(self: &Arc<Self>, message: &Arc<Vec<u8>>, Reply { tag, outcome }: Reply) {
        let errno = |number| if (1..=MAX_ERRNO).contains(&number) { Errno(number.into()) } else { Errno::IO };
        let completion = self.completions.lock().remove(&tag);
        if let Some(completion) = completion {
            completion(self, message, outcome.map_err(|error| errno(error.0)));
        }
    }
}

/// How a transfer is cut up.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    /// The bytes in a message.
    pub piece: usize,
    /// How many messages may be under way.
    pub depth: usize,
}
