//! Pipes, with and without a name.

use super::queue::ByteQueue;
use super::ready::{Blocking, transfer_all};
use super::{Events, File, OpenFlags, Readiness, Sink, Source, Stat, Transfer, Watch, metadata};
use crate::user::UserPtr;
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::{format, sync::Arc, vec};
use linux_raw_sys::general::S_IFIFO;

/// A write of at most this many bytes is never split.
const ATOMIC: usize = linux_raw_sys::general::PIPE_BUF as usize;

/// What a pipe holds at first, as on Linux.
const DEFAULT_CAPACITY: usize = 64 << 10;

/// The most that `F_SETPIPE_SZ` grants, as on Linux.
const MAX_CAPACITY: usize = 1 << 20;

/// What the ends of a pipe share.
pub struct Pipe {
    number: u64,
    state: spin::Mutex<State>,
    changed: Arc<WaitQueue>,
}

struct State {
    bytes: ByteQueue,
    capacity: usize,
    readers: Openings,
    writers: Openings,
    edges: Readiness,
}

/// Those who have one end open.
#[derive(Default, Clone, Copy)]
struct Openings {
    now: usize,
    ever: u64,
}

impl State {
    fn room(&self) -> usize {
        self.capacity - self.bytes.len()
    }

    /// How many of `wanted` bytes a read gets now.
    fn available(&self, wanted: usize) -> Result<usize, Errno> {
        match self.bytes.len().min(wanted) {
            0 if wanted > 0 && self.writers.now > 0 => Err(Errno::AGAIN),
            len => Ok(len),
        }
    }

    /// Removes `len` bytes, or all if another reader has left fewer.
    fn consume(&mut self, len: usize) {
        if len > 0 && self.room() < ATOMIC {
            self.edges.output_edge = self.edges.output_edge.wrapping_add(1);
        }
        self.bytes.consume(len.min(self.bytes.len()));
    }

    fn ends(&mut self, flags: OpenFlags) -> impl Iterator<Item = &mut Openings> {
        [flags.readable().then_some(&mut self.readers), flags.writable().then_some(&mut self.writers)]
            .into_iter()
            .flatten()
    }
}

impl Pipe {
    /// A pipe that nobody has open.
    pub fn new(task: &Task) -> Arc<Self> {
        let state = State {
            bytes: ByteQueue::new(task),
            capacity: DEFAULT_CAPACITY,
            readers: Openings::default(),
            writers: Openings::default(),
            edges: Readiness::default(),
        };
        Arc::new(Self { number: metadata::unique_number(), state: spin::Mutex::new(state), changed: Arc::default() })
    }

    fn open(self: &Arc<Self>, flags: OpenFlags) -> Arc<End> {
        let mut state = self.state.lock();
        let past_writers = state.writers.ever - state.writers.now as u64;
        let past_readers = state.readers.ever - state.readers.now as u64;
        state.ends(flags).for_each(|end| *end = Openings { now: end.now + 1, ever: end.ever + 1 });
        self.changed.notify_all();
        Arc::new(End { pipe: self.clone(), flags, past_readers, past_writers })
    }

    /// Opens a FIFO, which waits for its other end.
    pub fn open_named(self: &Arc<Self>, task: &Task, flags: OpenFlags) -> Result<Arc<dyn File>, Errno> {
        let nonblocking = flags.contains(OpenFlags::NONBLOCK);
        if nonblocking && !flags.readable() && self.state.lock().readers.now == 0 {
            return Err(Errno::NXIO);
        }
        let end = self.open(flags);
        let met = || {
            let state = self.state.lock();
            (nonblocking || state.readers.ever > end.past_readers && state.writers.ever > end.past_writers)
                .then_some(())
        };
        task.wait_until(&self.changed, None, met)?;
        Ok(end)
    }
}

/// One opening of a pipe.
pub struct End {
    pipe: Arc<Pipe>,
    flags: OpenFlags,
    /// How many had come and gone before this was opened.
    past_readers: u64,
    past_writers: u64,
}

impl End {
    /// `F_GETPIPE_SZ`.
    pub fn capacity(&self) -> usize {
        self.pipe.state.lock().capacity
    }

    /// `F_SETPIPE_SZ`.
    pub fn set_capacity(&self, wanted: usize) -> Result<usize, Errno> {
        if wanted > MAX_CAPACITY {
            return Err(Errno::PERM);
        }
        let capacity = wanted.max(ATOMIC).next_power_of_two();
        let mut state = self.pipe.state.lock();
        if capacity < state.bytes.len() {
            return Err(Errno::BUSY);
        }
        state.capacity = capacity;
        self.pipe.changed.notify_all();
        Ok(capacity)
    }

    /// How many bytes could be written, once that is a page or the pipe is broken.
    pub fn wait_for_room(&self, task: &Task, how: Transfer) -> Result<usize, Errno> {
        Blocking::for_stream(how)?.retry(task, &self.pipe.changed, || match &*self.pipe.state.lock() {
            state if state.readers.now == 0 => Ok(ATOMIC),
            state => Some(state.room()).filter(|&room| room >= ATOMIC).ok_or(Errno::AGAIN),
        })
    }

    /// Offers up to `len` bytes to `take`, and removes only as many as it took, so that a failure loses none.
    pub fn pass_on(
        &self,
        task: &Task,
        len: usize,
        how: Transfer,
        take: impl FnOnce(&[u8]) -> Result<usize, Errno>,
    ) -> Result<usize, Errno> {
        let peek = || {
            let state = self.pipe.state.lock();
            let mut bytes = vec![0; state.available(len)?];
            let len = bytes.len();
            state.bytes.peek(&mut Sink::kernel(&mut bytes[..]), 0..len).map(|()| bytes)
        };
        let taken = take(&Blocking::for_stream(how)?.retry(task, &self.pipe.changed, peek)?)?;
        self.pipe.state.lock().consume(taken);
        self.pipe.changed.notify_all();
        Ok(taken)
    }

    fn try_read(&self, sink: &mut Sink) -> Result<usize, Errno> {
        let mut state = self.pipe.state.lock();
        let len = state.available(sink.len())?;
        state.bytes.peek(sink, 0..len)?;
        state.consume(len);
        drop(state);
        self.pipe.changed.notify_all();
        Ok(len)
    }

    fn try_write(&self, source: &Source, done: usize) -> Result<usize, Errno> {
        let mut state = self.pipe.state.lock();
        if state.readers.now == 0 {
            return Err(Errno::PIPE);
        }
        let len = state.room().min(source.len() - done);
        if len < ATOMIC.min(source.len() - done) {
            return Err(Errno::AGAIN);
        }
        state.bytes.push(source, done..done + len)?;
        state.edges.input_edge = state.edges.input_edge.wrapping_add(1);
        drop(state);
        self.pipe.changed.notify_all();
        Ok(len)
    }
}

impl File for End {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(metadata::anonymous_stat(task, self.pipe.number, S_IFIFO))
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        Blocking::for_stream(how)?.retry(task, &self.pipe.changed, || self.try_read(sink))
    }

    fn write(&self, task: &Task, source: &Source, how: Transfer) -> Result<usize, Errno> {
        let blocking = Blocking::for_stream(how)?;
        if source.is_empty() {
            return Ok(0);
        }
        transfer_all(source.len(), |done| blocking.retry(task, &self.pipe.changed, || self.try_write(source, done)))
    }

    fn reopen(&self, _: &Task, flags: OpenFlags) -> Result<Option<Arc<dyn File>>, Errno> {
        Ok(Some(self.pipe.open(flags)))
    }

    fn ioctl(&self, task: &Task, request: u32, argument: u64) -> Result<usize, Errno> {
        let unread = self.pipe.state.lock().bytes.len();
        metadata::report_unread(task, request, argument, unread as u64)
    }

    fn poll(&self, _: &Task, _: Events, watch: &mut Watch) -> Option<Readiness> {
        watch.queue(&self.pipe.changed);
        let state = self.pipe.state.lock();
        let hung_up = state.writers.now == 0 && state.writers.ever > self.past_writers;
        let reading = Events::IN.when(state.bytes.len() > 0) | Events::HUP.when(hung_up);
        let writing = Events::OUT.when(state.room() >= ATOMIC) | Events::ERR.when(state.readers.now == 0);
        Some(Readiness {
            events: reading.when(self.flags.readable()) | writing.when(self.flags.writable()),
            ..state.edges
        })
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut state = self.pipe.state.lock();
        state.ends(self.flags).for_each(|end| end.now -= 1);
        if state.readers.now + state.writers.now == 0 {
            let unread = state.bytes.len();
            state.bytes.consume(unread);
        }
        drop(state);
        self.pipe.changed.notify_all();
    }
}

/// `pipe2(2)`.
pub fn pipe2(task: &Task, fds: UserPtr<[i32; 2]>, flags: u32) -> Result<(), Errno> {
    let flags = OpenFlags::of_descriptor(flags)?;
    let pipe = Pipe::new(task);
    let name = format!("pipe:[{}]", pipe.number);
    let ends = [flags, flags | OpenFlags::WRONLY].map(|flags| (pipe.open(flags) as Arc<dyn File>, flags, name.clone()));
    task.files().add_pair(task, ends, fds)
}
