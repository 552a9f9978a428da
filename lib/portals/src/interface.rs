//! The library's side of the process's four interfaces.

use crate::backend::{self, Channel};
use crate::map::Map;
use crate::queue::Queue;
use crate::{Result, Status, lock};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Acquire, Ordering::Relaxed};
use engine::{ANY, Class, Command, Flavor, Handle, limits};
use portals_sys::{PTL_INVALID_HANDLE, PTL_PID_IN_USE, PTL_PID_MAX};
use qk_abi::portals::{CounterCell, Identity};
use std::sync::{Mutex, OnceLock};

static INTERFACES: [Interface; Flavor::ALL.len()] = [const { Interface::new() }; Flavor::ALL.len()];

/// Tells an interface's handle from those of the ones that were closed before it.
static OPENINGS: AtomicU32 = AtomicU32::new(0);

/// The interface that `handle` claims to belong to.
pub fn of(handle: Handle) -> &'static Interface {
    &INTERFACES[handle.flavor() as usize]
}

/// Opens the interface of `flavor` as process `pid`, with room for so many unexpected `headers`, or counts one more
/// user of it. Returns its handle, and the room that it has.
pub fn open(flavor: Flavor, pid: u32, headers: u32) -> Result<(Handle, u32)> {
    if pid != ANY && pid >= PTL_PID_MAX {
        return Err(Status::INVALID);
    }
    let mut slot = lock(&INTERFACES[flavor as usize].open);
    let mut open = match slot.take() {
        Some(open) => open,
        None => {
            let (mut channel, identity) = backend::current().open(flavor)?;
            if headers < limits::HEADERS {
                channel.execute(Command::LimitHeaders(headers))?;
            }
            let handle = Handle::new(Class::Interface, flavor, 0, OPENINGS.fetch_add(1, Relaxed));
            Open { handle, identity, channel, headers, users: 0, bundle: None }
        }
    };
    let result = if pid == ANY || pid == open.identity.pid {
        Ok((open.handle, open.headers))
    } else {
        Err(Status(PTL_PID_IN_USE))
    };
    open.users += usize::from(result.is_ok());
    *slot = (open.users > 0).then_some(open);
    result
}

/// Closes every interface, however many users it has.
pub fn close_all() {
    for interface in &INTERFACES {
        interface.close(&mut lock(&interface.open));
    }
}

/// Wakes every thread that sleeps on a queue or a counter, and lets none sleep again.
pub fn abort_all() {
    for interface in &INTERFACES {
        // Nobody sleeps on one that is not open.
        let _ = interface.with(|open| open.channel.execute(Command::Abort));
    }
}

/// The thread whose requests are being collected, and how deeply its bundles nest.
#[derive(Clone, Copy)]
struct Bundle {
    thread: libc::pthread_t,
    depth: usize,
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: It has no preconditions.
    unsafe { libc::pthread_self() }
}

/// An interface that is open.
pub struct Open {
    pub handle: Handle,
    pub identity: Identity,
    pub channel: Box<dyn Channel>,
    headers: u32,
    users: usize,
    bundle: Option<Bundle>,
}

impl Open {
    /// Starts to collect the calling thread's requests. While another thread does, it changes nothing.
    pub fn start_bundle(&mut self) {
        let bundle = self.bundle.get_or_insert(Bundle { thread: this_thread(), depth: 0 });
        bundle.depth += usize::from(bundle.thread == this_thread());
    }

    /// Ends a bundle. The end of the outermost starts its operations, and fails if any was refused.
    pub fn end_bundle(&mut self) -> Result<()> {
        let Some(bundle) = self.bundle.as_mut().filter(|bundle| bundle.thread == this_thread()) else { return Ok(()) };
        bundle.depth -= 1;
        if bundle.depth > 0 {
            return Ok(());
        }
        self.bundle = None;
        self.channel.flush()?;
        self.channel.take_refusal()
    }
}

/// An interface. Each queue has a lock of its own, so polling never waits for a command.
pub struct Interface {
    /// Taken before any queue's lock.
    open: Mutex<Option<Open>>,
    /// At the index of its handle.
    queues: [Mutex<Option<(Handle, Queue)>>; limits::QUEUES as usize],
    /// Each counter's cell, at the index of its handle. They are never freed, so reading one takes no lock.
    cells: OnceLock<Box<[CounterCell]>>,
    /// The program's map, unless that is the job's own.
    map: Mutex<Option<Map>>,
    has_map: AtomicBool,
    /// Whether a command may have been deferred and not yet flushed.
    deferring: AtomicBool,
}

impl Interface {
    const fn new() -> Self {
        let queues = [const { Mutex::new(None) }; limits::QUEUES as usize];
        Self {
            open: Mutex::new(None),
            queues,
            cells: OnceLock::new(),
            map: Mutex::new(None),
            has_map: AtomicBool::new(false),
            deferring: AtomicBool::new(false),
        }
    }

    /// Runs `work` if the interface is open.
    pub fn with<T>(&self, work: impl FnOnce(&mut Open) -> Result<T>) -> Result<T> {
        work(lock(&self.open).as_mut().ok_or(Status::INVALID)?)
    }

    /// Runs `work` if `ni` is the interface's handle.
    pub fn named<T>(&self, ni: Handle, work: impl FnOnce(&mut Open) -> Result<T>) -> Result<T> {
        self.with(|open| if open.handle == ni { work(open) } else { Err(Status::INVALID) })
    }

    /// Counts one user fewer, and closes the interface after the last.
    pub fn release(&self, ni: Handle) -> Result<()> {
        let mut slot = lock(&self.open);
        let open = slot.as_mut().filter(|open| open.handle == ni).ok_or(Status::INVALID)?;
        open.users -= 1;
        if open.users == 0 {
            self.close(&mut slot);
        }
        Ok(())
    }

    /// Carries out `command`. If `may_defer`, and the calling thread is in a bundle, that can be later.
    pub fn start(&self, command: Command, may_defer: bool) -> Result<()> {
        self.with(|open| {
            if may_defer && open.bundle.is_some_and(|bundle| bundle.thread == this_thread()) {
                self.deferring.store(true, Relaxed);
                open.channel.defer(command)
            } else {
                open.channel.execute(command).map(drop)
            }
        })
    }

    /// Starts whatever has been deferred, because a thread is looking for events that may depend on it.
    pub fn flush(&self) -> Result<()> {
        if !self.deferring.load(Relaxed) {
            return Ok(());
        }
        self.with(|open| {
            self.deferring.store(false, Relaxed);
            open.channel.flush()
        })
    }

    pub fn alloc_queue(&self, ni: Handle, count: u64) -> Result<Handle> {
        self.named(ni, |open| {
            let queue = Queue::new(count)?;
            let handle = Handle(open.channel.execute(Command::AllocQueue { address: queue.address(), count })?);
            *lock(&self.queues[handle.index() as usize]) = Some((handle, queue));
            Ok(handle)
        })
    }

    pub fn free_queue(&self, handle: Handle) -> Result<()> {
        self.with(|open| {
            open.channel.execute(Command::FreeQueue(handle))?;
            *lock(&self.queues[handle.index() as usize]) = None;
            Ok(())
        })
    }

    /// Runs `work` on the queue that `handle` names.
    #[inline]
    pub fn queue<T>(&self, handle: Handle, work: impl FnOnce(&mut Queue) -> T) -> Result<T> {
        match &mut *lock(self.queues.get(handle.index() as usize).ok_or(Status::INVALID)?) {
            Some((current, queue)) if *current == handle => Ok(work(queue)),
            _ => Err(Status::INVALID),
        }
    }

    pub fn alloc_counter(&self, ni: Handle) -> Result<Handle> {
        self.named(ni, |open| {
            let cells = self.cells.get_or_init(|| (0..limits::COUNTERS).map(|_| CounterCell::default()).collect());
            let handle = Handle(open.channel.execute(Command::AllocCounter(cells.as_ptr() as u64))?);
            cells[handle.index() as usize].owner.store(handle.0, Relaxed);
            Ok(handle)
        })
    }

    pub fn free_counter(&self, handle: Handle) -> Result<()> {
        self.with(|open| {
            open.channel.execute(Command::FreeCounter(handle))?;
            self.cell(handle).map(|cell| cell.owner.store(PTL_INVALID_HANDLE, Relaxed))
        })
    }

    /// The cell of the counter that `handle` names.
    #[inline]
    pub fn cell(&self, handle: Handle) -> Result<&CounterCell> {
        let cell = self.cells.get().and_then(|cells| cells.get(handle.index() as usize));
        cell.filter(|cell| handle.is(Class::Counter) && cell.owner.load(Relaxed) == handle.0).ok_or(Status::INVALID)
    }

    /// What a thread that is about to sleep has seen of a queue or a counter.
    pub fn seen(&self, handle: Handle) -> Result<u64> {
        self.cell(handle).map(|cell| cell.changes.load(Acquire)).or_else(|_| self.queue(handle, |queue| queue.taken()))
    }

    pub fn set_map(&self, map: Option<Map>) {
        let mut slot = lock(&self.map);
        self.has_map.store(map.is_some(), Relaxed);
        *slot = map;
    }

    /// Runs `work` on the program's map, if it has given one that differs from the job's.
    #[inline]
    pub fn mapped<T>(&self, work: impl FnOnce(&Map) -> T) -> Option<T> {
        if self.has_map.load(Relaxed) { lock(&self.map).as_ref().map(work) } else { None }
    }

    fn close(&self, open: &mut Option<Open>) {
        // The engine lets go of the rings first.
        *open = None;
        self.queues.iter().for_each(|queue| *lock(queue) = None);
        self.cells.get().into_iter().flatten().for_each(|cell| cell.owner.store(PTL_INVALID_HANDLE, Relaxed));
        self.set_map(None);
    }
}
