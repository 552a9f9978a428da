//! What iod has said of a stream: its readiness, and the data that has left it but that no thread has read.

use crate::errno::Errno;
use crate::files::{Events, Readiness, Received, Sink, Watch};
use crate::wait::WaitQueue;
use alloc::{collections::VecDeque, sync::Arc, vec::Vec};
use linux_raw_sys::net::MSG_TRUNC;
use wire::io::{Arrival, Transport};

/// The longest socket address.
pub const MAX_ADDRESS: usize = 128;

/// The state of a stream, which the receive path updates.
pub struct Inbox {
    /// Notified at every update.
    pub queue: Arc<WaitQueue>,
    transport: Transport,
    state: spin::Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What holds on the host.
    host: Readiness,
    bytes: VecDeque<u8>,
    datagrams: VecDeque<Datagram>,
    /// The bytes that iod may still send unasked.
    granted: usize,
    /// An error that the host has given up, and that comes after the data.
    error: Option<Errno>,
}

/// One datagram, or as much of it as was asked for.
#[derive(Clone)]
pub struct Datagram {
    data: Vec<u8>,
    whole: usize,
    from: Vec<u8>,
}

impl Datagram {
    /// A copy of `arrival`.
    pub fn new(arrival: Arrival) -> Self {
        let from = arrival.from.iter().copied().take(MAX_ADDRESS).collect();
        Self { data: arrival.data.to_vec(), whole: arrival.whole as usize, from }
    }

    /// Stores it in `sink`, as `recvfrom(2)` does with `flags`.
    pub fn store(self, sink: &mut Sink, flags: u32) -> Result<Received, Errno> {
        let stored = self.data.len().min(sink.len());
        sink.write(0, &self.data[..stored])?;
        Ok(Received {
            len: if flags & MSG_TRUNC != 0 { self.whole } else { stored },
            from: self.from,
            flags: if self.whole > stored { MSG_TRUNC } else { 0 },
            ..Received::default()
        })
    }
}

impl Inbox {
    /// An empty inbox, of a stream for which `events` hold.
    pub fn new(transport: Transport, events: u16) -> Arc<Self> {
        let inbox = Self { queue: Arc::default(), transport, state: spin::Mutex::default() };
        inbox.update(events, None);
        Arc::new(inbox)
    }

    /// Takes a notice.
    pub fn update(&self, events: u16, arrival: Option<Arrival>) {
        let events = Events::from_bits_truncate(events.into());
        let mut state = self.state.lock();
        let gained = events - state.host.events;
        state.host.events = events;
        // While the host has input it does not report more, so every word of it counts as an edge.
        if arrival.is_some() || events.contains(Events::IN) || !(gained - Events::OUT).is_empty() {
            state.host.input_edge = state.host.input_edge.wrapping_add(1);
        }
        if gained.contains(Events::OUT) {
            state.host.output_edge = state.host.output_edge.wrapping_add(1);
        }
        match arrival {
            Some(arrival) if arrival.granted => {
                let data = &arrival.data[..arrival.data.len().min(state.granted)];
                state.granted -= data.len();
                state.bytes.extend(data);
            }
            Some(arrival) if self.transport == Transport::Datagrams => {
                state.datagrams.push_back(Datagram::new(arrival))
            }
            Some(arrival) => state.bytes.extend(&arrival.data[..]),
            None => {}
        }
        drop(state);
        self.queue.notify_all();
    }

    /// Notes that a write has fallen short. iod may have found room again by the time that it looked, and an
    /// edge-triggered poller must hear of that.
    pub fn note_full(&self) {
        let mut state = self.state.lock();
        state.host.output_edge = state.host.output_edge.wrapping_add(1);
        drop(state);
        self.queue.notify_all();
    }

    /// The events that hold on the host.
    pub fn host_events(&self) -> Events {
        self.state.lock().host.events
    }

    /// What holds for a program.
    pub fn readiness(&self) -> Readiness {
        let state = self.state.lock();
        let mut readiness = state.host;
        if !state.bytes.is_empty() || !state.datagrams.is_empty() {
            readiness.events |= Events::IN;
        }
        if state.error.is_some() {
            readiness.events |= Events::ERR;
        }
        readiness
    }

    /// As [`File::poll`](crate::files::File::poll).
    pub fn poll(&self, watch: &mut Watch) -> Readiness {
        watch.queue(&self.queue);
        self.readiness()
    }

    /// The bytes that are here, or those of the first datagram.
    pub fn unread(&self) -> usize {
        let state = self.state.lock();
        state.datagrams.front().map_or(state.bytes.len(), |datagram| datagram.whole)
    }

    /// Stores bytes in `sink` from `at`, and returns how many. They stay here with `peek`, or if storing them fails.
    pub fn take_bytes(&self, sink: &mut Sink, at: usize, peek: bool) -> Result<usize, Errno> {
        let bytes = &mut self.state.lock().bytes;
        let len = bytes.len().min(sink.len() - at);
        let (front, back) = bytes.as_slices();
        let split = len.min(front.len());
        sink.write(at, &front[..split])?;
        sink.write(at + split, &back[..len - split])?;
        if !peek {
            bytes.drain(..len);
            if bytes.capacity() > 2 * bytes.len() {
                bytes.shrink_to_fit();
            }
        }
        Ok(len)
    }

    /// The first datagram, which stays here with `peek`.
    pub fn take_datagram(&self, peek: bool) -> Option<Datagram> {
        let datagrams = &mut self.state.lock().datagrams;
        if peek { datagrams.front().cloned() } else { datagrams.pop_front() }
    }

    /// Keeps `errno` for after the data.
    pub fn defer(&self, errno: Errno) {
        self.state.lock().error = Some(errno);
    }

    /// The error that was kept.
    pub fn take_error(&self) -> Option<Errno> {
        self.state.lock().error.take()
    }

    /// How much more iod is to be granted, so that it can fill `window`. It waits until half is free, and until the
    /// host has no backlog, which a plain request fetches faster.
    pub fn renew_grant(&self, window: usize) -> Option<usize> {
        let mut state = self.state.lock();
        let free = window.saturating_sub(state.granted + state.bytes.len());
        (free >= window / 2 && !state.host.events.contains(Events::IN)).then(|| {
            state.granted += free;
            free
        })
    }
}
