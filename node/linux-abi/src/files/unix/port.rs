//! The receiving side of a Unix socket, which is all that its peers hold.

use super::UnixSocket;
use crate::files::queue::ByteQueue;
use crate::files::{Description, Readiness, Received, Sink, Source};
use crate::process::Pid;
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::{collections::VecDeque, sync::Arc, vec::Vec};
use core::ops::Range;
use linux_raw_sys::net::{MSG_PEEK, MSG_TRUNC, SOCK_STREAM};

/// The most bytes that wait in a socket, and so the longest datagram. It is Linux's default.
pub const CAPACITY: usize = 208 << 10;

/// The most datagrams, or sets of descriptors, that wait in a socket.
const MAX_RECORDS: usize = 256;

/// Where a socket's input waits.
pub struct Port {
    /// The socket's type.
    pub(super) kind: u32,
    /// The process that made the socket.
    pub(super) creator: Pid,
    /// The socket's address, once it has one.
    pub(super) name: spin::Once<Arc<[u8]>>,
    /// Notified when the inbox changes.
    pub(super) changed: Arc<WaitQueue>,
    inbox: spin::Mutex<Inbox>,
}

pub(super) struct Inbox {
    bytes: ByteQueue,
    /// They divide up `bytes`.
    records: VecDeque<Record>,
    /// Nothing more can be sent here, because one side has shut down or closed.
    pub ended: bool,
    /// The socket is closed.
    pub closed: bool,
    /// For a listener, how many connections may wait.
    pub backlog: Option<usize>,
    pub connections: VecDeque<Arc<UnixSocket>>,
    pub edges: Readiness,
}

/// A datagram, or a run of a stream.
struct Record {
    len: usize,
    from: Option<Arc<[u8]>>,
    rights: Vec<Arc<Description>>,
}

impl Inbox {
    /// What `FIONREAD` gives.
    pub fn unread(&self, kind: u32) -> usize {
        if kind == SOCK_STREAM { self.bytes.len() } else { self.records.front().map_or(0, |record| record.len) }
    }

    pub fn has_input(&self) -> bool {
        !self.records.is_empty() || !self.connections.is_empty()
    }

    /// Whether poll is to say that there is room. As on Linux that takes plenty, so that a write does not wait.
    pub fn has_room(&self) -> bool {
        self.bytes.len() <= CAPACITY / 4 && self.records.len() < MAX_RECORDS
    }

    pub fn note_input(&mut self) {
        self.edges.input_edge = self.edges.input_edge.wrapping_add(1);
    }
}

impl Port {
    pub(super) fn new(task: &Task, kind: u32, creator: Pid) -> Arc<Self> {
        let inbox = Inbox {
            bytes: ByteQueue::new(task),
            records: VecDeque::new(),
            ended: false,
            closed: false,
            backlog: None,
            connections: VecDeque::new(),
            edges: Readiness::default(),
        };
        Arc::new(Self {
            kind,
            creator,
            name: spin::Once::new(),
            changed: Arc::default(),
            inbox: spin::Mutex::new(inbox),
        })
    }

    pub(super) fn inbox(&self) -> spin::MutexGuard<'_, Inbox> {
        self.inbox.lock()
    }

    /// The socket's address.
    pub(super) fn address(&self) -> Vec<u8> {
        self.name.get().map_or(super::address::UNNAMED, |name| name).to_vec()
    }

    /// Adds `span` of `source`, from `sender`: all of a datagram, or what fits of a stream. It takes `rights` with them.
    pub(super) fn put(
        &self,
        task: &Task,
        sender: &Port,
        source: &Source,
        span: Range<usize>,
        rights: &mut Vec<Arc<Description>>,
    ) -> Result<usize, Errno> {
        let mut inbox = self.inbox();
        if inbox.ended {
            return Err(Errno::PIPE);
        }
        let (stream, room) = (self.kind == SOCK_STREAM, CAPACITY - inbox.bytes.len());
        let len = if stream { span.len().min(room) } else { span.len() };
        if stream && span.is_empty() {
            return Ok(0);
        }
        if len > room || room == 0 || inbox.records.len() >= MAX_RECORDS {
            return Err(Errno::AGAIN);
        }
        let joins = stream && rights.is_empty() && inbox.records.back().is_some_and(|last| last.rights.is_empty());
        if !joins && task.platform().heap_is_low() {
            return Err(Errno::NOBUFS);
        }
        inbox.bytes.push(source, span.start..span.start + len)?;
        match inbox.records.back_mut().filter(|_| joins) {
            Some(last) => last.len += len,
            None => inbox.records.push_back(Record {
                len,
                from: sender.name.get().cloned(),
                rights: core::mem::take(rights),
            }),
        }
        inbox.note_input();
        drop(inbox);
        self.changed.notify_all();
        Ok(len)
    }

    /// Takes a datagram, or some of a stream, into `sink` from `offset`. `flags` are `recv`'s.
    pub(super) fn take(&self, sink: &mut Sink, offset: usize, flags: u32) -> Result<Received, Errno> {
        let mut inbox = self.inbox();
        let was_full = !inbox.has_room();
        let Inbox { bytes, records, ended, edges, .. } = &mut *inbox;
        let Some(record) = records.front_mut() else {
            return if *ended { Ok(Received::default()) } else { Err(Errno::AGAIN) };
        };
        let stored = record.len.min(sink.len() - offset);
        bytes.peek(sink, offset..offset + stored)?;
        let taken = if self.kind == SOCK_STREAM { stored } else { record.len };
        let received = Received {
            len: if flags & MSG_TRUNC != 0 { taken } else { stored },
            from: record.from.as_deref().unwrap_or_default().to_vec(),
            flags: if stored < taken { MSG_TRUNC } else { 0 },
            rights: record.rights.clone(),
        };
        if flags & MSG_PEEK == 0 {
            bytes.consume(taken);
            record.len -= taken;
            record.rights.clear();
            if record.len == 0 {
                records.pop_front();
            }
            edges.output_edge = edges.output_edge.wrapping_add(was_full.into());
            drop(inbox);
            self.changed.notify_all();
        }
        Ok(received)
    }

    /// Refuses more input.
    pub(super) fn end(&self) {
        self.inbox().ended = true;
        self.changed.notify_all();
    }

    /// Refuses more input, and drops what waits.
    pub(super) fn close(&self) {
        let mut inbox = self.inbox();
        let unread = inbox.bytes.len();
        inbox.bytes.consume(unread);
        (inbox.closed, inbox.backlog) = (true, None);
        inbox.ended = true;
        // Dropping these closes other files, which must find this lock free.
        let waiting = (core::mem::take(&mut inbox.records), core::mem::take(&mut inbox.connections));
        drop(inbox);
        drop(waiting);
        self.changed.notify_all();
    }
}
