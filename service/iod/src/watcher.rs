//! The thread that watches streams, and that retries the requests which wait.

use crate::{dispatch::Service, streams, sys};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use wire::io::Handle;

/// How often waiting requests are retried. What a rank does retries them at once; this is for other processes' doings.
const RETRY_PERIOD: Duration = Duration::from_millis(10);

/// Stands for the wake-up descriptor. No handle gets so far.
const WAKE_UP: u64 = u64::MAX;

/// The most events taken at a time.
const BATCH: usize = 64;

/// What other threads need of the watcher.
pub struct Watcher {
    epoll: OwnedFd,
    wake_up: OwnedFd,
    stopping: AtomicBool,
}

impl Watcher {
    /// A watcher of nothing.
    pub fn new() -> io::Result<Self> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let wake_up = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        epoll::add(&epoll, &wake_up, EventData::new_u64(WAKE_UP), EventFlags::IN | EventFlags::ET)?;
        Ok(Self { epoll, wake_up, stopping: AtomicBool::new(false) })
    }

    /// Watches `fd` for every event. It fails with `EPERM` for a file that is always ready.
    pub fn watch(&self, fd: &OwnedFd, handle: Handle) -> io::Result<()> {
        let events = EventFlags::IN | EventFlags::PRI | EventFlags::OUT | EventFlags::RDHUP | EventFlags::ET;
        epoll::add(&self.epoll, fd, EventData::new_u64(handle.0), events)
    }

    /// Stops watching `fd`. Closing it would not, while another process has a copy.
    pub fn forget(&self, fd: &OwnedFd) {
        let _ = epoll::delete(&self.epoll, fd);
    }

    /// Makes the thread look at the waiting requests.
    pub fn wake(&self) {
        let _ = io::write(&self.wake_up, &1u64.to_ne_bytes());
    }

    /// Makes the thread return.
    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Release);
        self.wake();
    }
}

/// The thread's body.
pub fn run(service: &Arc<Service>) {
    sys::block_signals();
    let mut events = Vec::with_capacity(BATCH);
    let mut next_retry: Option<Instant> = None;
    while !service.watcher.stopping.load(Ordering::Acquire) {
        if next_retry.take_if(|next| *next <= Instant::now()).is_some() {
            service.retry();
        }
        if next_retry.is_none() && service.waits.any_parked() {
            next_retry = Some(Instant::now() + RETRY_PERIOD);
        }
        let timeout =
            next_retry.and_then(|next| Timespec::try_from(next.saturating_duration_since(Instant::now())).ok());
        // It fails only when the process is stopped and continued.
        let _ = epoll::wait(&service.watcher.epoll, spare_capacity(&mut events), timeout.as_ref());
        for open in events.drain(..).filter_map(|event| service.handles.find(Handle(event.data.u64()))) {
            streams::look(service, &open);
        }
    }
}
