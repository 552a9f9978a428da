//! Sending requests, and pairing replies with them.
//!
//! Each request leaves a closure that turns its reply into a value on the network's receive path. So a reply is dealt
//! with, in order, even if the thread that asked has been killed: a file is closed again, a block is still cached.

use super::budget::{Budget, Permit};
use super::{answer, cache::Cache, inbox::Inbox, leases::Leases, tree::Tree};
use crate::files::Source;
use crate::memory::Allocator;
use crate::platform::Platform;
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::collections::{BTreeMap, BTreeSet};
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

/// It is given the message, the outcome in that, and the age of the outcome in nanoseconds.
type Completion = Box<dyn FnOnce(&Arc<Client>, &Arc<Vec<u8>>, Result<Answer, Errno>, u64) + Send>;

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
    pub iod: Nid,
    /// The rank in whose name the node itself speaks.
    first: Rank,
    /// `None` if the node has nothing to share: one rank, and neither a parent nor a child.
    pub tree: Option<Tree>,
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
    age: AtomicU64,
    filled: WaitQueue,
}

impl<T> Pending<T> {
    /// The result, once. Only the end of the thread interrupts the wait.
    pub fn wait(&self, task: &Task) -> Result<T, Errno> {
        task.wait_killable(&self.slot.filled, None, || self.slot.result.lock().take())?
    }

    /// For how many nanoseconds the tree had kept the result when it came.
    pub fn age(&self) -> u64 {
        self.slot.age.load(Relaxed)
    }

    /// The result of a request that may wait for another process. A signal cancels it, unless it succeeds first.
    pub fn wait_or_cancel(&self, client: &Arc<Client>, task: &Task) -> Result<T, Errno> {
        task.wait_until(&self.slot.filled, None, || self.slot.result.lock().take()).unwrap_or_else(|_| {
            client.post(task.rank().id(), Call::Cancel(self.tag));
            self.wait(task).map_err(|errno| if errno == Errno::INTR { Errno::RESTART } else { errno })
        })
    }
}

impl Client {
    /// A client of the iod on node `iod`, for the ranks from `first`.
    pub fn new(
        platform: Arc<dyn Platform>,
        iod: Nid,
        first: Rank,
        tree: Option<Tree>,
        pool: Arc<Allocator>,
    ) -> Arc<Self> {
        Arc::new(Self {
            platform,
            leases: Leases::new(),
            cache: Cache::new(&pool),
            read_ahead: Budget::new((pool.total() / READ_AHEAD_SHARE) as usize),
            pool,
            kept_messages: Budget::new(KEPT_MESSAGES),
            socket_windows: Budget::new(SOCKET_WINDOWS),
            listings: Budget::new(LISTINGS),
            inboxes: spin::Mutex::default(),
            locked: spin::Mutex::default(),
            ended: AtomicBool::new(false),
            iod,
            first,
            tree,
            in_flight: Budget::new(IN_FLIGHT),
            next_tag: AtomicU64::new(0),
            completions: spin::Mutex::default(),
        })
    }

    /// Sends a request that needs no reply.
    pub fn post(self: &Arc<Self>, rank: Rank, call: Call) {
        let request = Request { rank, tag: None, call };
        self.send(&request.call, wire::encode(&request));
    }

    /// Sends `message`, which holds `call`, by the way that this takes.
    fn send(self: &Arc<Self>, call: &Call, message: Vec<u8>) {
        match &self.tree {
            Some(tree) => tree.send(self, call, message),
            None => self.platform.send(self.iod, message),
        }
    }

    /// Sends a request. `accept` runs on the receive path, so it must not wait, nor hold the client.
    pub fn start<T: Send + 'static>(
        self: &Arc<Self>,
        task: &Task,
        call: Call,
        accept: impl FnOnce(&Arc<Client>, Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Pending<T> {
        let (tag, request) = self.request(task, call);
        let pending = self.expect(task, tag, |client, _, answer| accept(client, answer));
        self.send(&request.call, wire::encode(&request));
        pending
    }

    /// As [`Client::start`], for a call that other nodes are likely to make too, and whose answer is the same for all.
    pub fn start_shared<T: Send + 'static>(
        self: &Arc<Self>,
        task: &Task,
        call: Call,
        accept: impl FnOnce(&Arc<Client>, Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Pending<T> {
        let Some(tree) = &self.tree else { return self.start(task, call, accept) };
        let (tag, request) = self.request(task, call);
        let pending = self.expect(task, tag, |client, _, answer| accept(client, answer));
        tree.share(self, tag, &request);
        pending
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
        let pending = self.expect(task, tag, move |client, message, answer| {
            let data = answer::data(answer, most)?;
            let start = data.as_ptr().addr() - message.as_ptr().addr();
            accept(client, Bulk { message: message.clone(), span: start..start + data.len() })
        });
        self.platform.send(self.iod, wire::encode(&request));
        pending
    }

    /// As [`Client::start`], for a call that ends in empty data, in place of which goes `span` of `source`.
    pub fn start_write<T: Send + 'static>(
        self: &Arc<Self>,
        task: &Task,
        call: Call,
        (source, span): (&Source, Range<usize>),
        accept: impl FnOnce(Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Result<Pending<T>, Errno> {
        let (tag, request) = self.request(task, call);
        let message = wire::encode_with_data(&request, span.len(), |room| source.read(span.start, room))?;
        let pending = self.expect(task, tag, |_, _, answer| accept(answer));
        self.send(&request.call, message);
        Ok(pending)
    }

    fn request<'a>(&self, task: &Task, call: Call<'a>) -> (Tag, Request<'a>) {
        let tag = Tag(self.next_tag.fetch_add(1, Relaxed));
        (tag, Request { rank: task.rank().id(), tag: Some(tag), call })
    }

    /// Prepares for the reply to a request that is about to be sent.
    fn expect<T: Send + 'static>(
        &self,
        task: &Task,
        tag: Tag,
        accept: impl FnOnce(&Arc<Client>, &Arc<Vec<u8>>, Answer) -> Result<T, Errno> + Send + 'static,
    ) -> Pending<T> {
        let slot = Arc::new(Slot { result: spin::Mutex::new(None), age: AtomicU64::new(0), filled: WaitQueue::new() });
        let pending = Pending { tag, slot: slot.clone() };
        let completion: Completion = Box::new(move |client, message, outcome, age| {
            let result = outcome.and_then(|answer| accept(client, message, answer));
            slot.age.store(age, Relaxed);
            *slot.result.lock() = Some(result);
            slot.filled.notify_all();
        });
        self.completions.lock().insert(tag, completion);
        task.rank().count_forwarded_call();
        pending
    }

    /// Sends a request, and waits for its result.
    pub fn call<T: Send + 'static>(
        self: &Arc<Self>,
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

    /// Takes a message from the network, and ignores what is neither from our iod nor from a neighbour in the tree.
    pub fn deliver(self: &Arc<Self>, from: Nid, message: Vec<u8>) {
        match self.tree.as_ref().zip(relay::Message::decode(&message)) {
            Some((tree, (relayed, data))) => tree.receive(self, from, relayed, data),
            None if from == self.iod => self.take_notice(message),
            None => {}
        }
    }

    /// Takes a message of iod's.
    pub fn take_notice(self: &Arc<Self>, message: Vec<u8>) {
        let message = Arc::new(message);
        match wire::decode(&message) {
            Ok(Notice::Reply(reply)) => self.complete(&message, reply, 0),
            Ok(Notice::Stream { handle, events, reply, arrival }) => {
                let inbox = self.inboxes.lock().get(&handle).cloned();
                if let Some(inbox) = inbox {
                    inbox.update(events, arrival.filter(|arrival| arrival.granted || reply.is_some()));
                }
                if let Some(reply) = reply {
                    self.complete(&message, reply, 0);
                }
            }
            Ok(Notice::Changed(file)) => self.leases.expire(file),
            Ok(Notice::NamesChanged) => self.leases.expire_names(),
            Ok(Notice::Confirm(round)) => self.post(self.first, Call::Confirm(round)),
            Err(_) => {}
        }
    }

    /// Takes a reply that is `age` nanoseconds old, and whose data is in `message`.
    pub fn complete(self: &Arc<Self>, message: &Arc<Vec<u8>>, Reply { tag, outcome }: Reply, age: u64) {
        let errno = |number| if (1..=MAX_ERRNO).contains(&number) { Errno(number.into()) } else { Errno::IO };
        let completion = self.completions.lock().remove(&tag);
        if let Some(completion) = completion {
            completion(self, message, outcome.map_err(|error| errno(error.0)), age);
        }
    }
}
