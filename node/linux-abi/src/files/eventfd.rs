//! `eventfd(2)`.

use super::ready::Blocking;
use super::{Events, File, OpenFlags, Readiness, Sink, Source, Stat, Transfer, Watch, metadata};
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use linux_raw_sys::general::EFD_SEMAPHORE;

/// The size of the counter, and of every read and write.
const WORD: usize = size_of::<u64>();

/// The most that the counter holds.
const MAX_COUNT: u64 = u64::MAX - 1;

struct EventFd {
    /// The counter, and its edges.
    state: spin::Mutex<(u64, Readiness)>,
    semaphore: bool,
    changed: Arc<WaitQueue>,
}

impl File for EventFd {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(metadata::anonymous_stat(task, 0, 0))
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        if sink.len() < WORD {
            return Err(Errno::INVAL);
        }
        Blocking::for_stream(how)?.retry(task, &self.changed, || {
            let (count, edges) = &mut *self.state.lock();
            if *count == 0 {
                return Err(Errno::AGAIN);
            }
            let taken = if self.semaphore { 1 } else { *count };
            sink.write(0, &taken.to_ne_bytes())?;
            *count -= taken;
            edges.output_edge = edges.output_edge.wrapping_add(1);
            Ok(())
        })?;
        self.changed.notify_all();
        Ok(WORD)
    }

    fn write(&self, task: &Task, source: &Source, how: Transfer) -> Result<usize, Errno> {
        if source.len() < WORD {
            return Err(Errno::INVAL);
        }
        let mut bytes = [0; WORD];
        source.read(0, &mut bytes)?;
        let added = Some(u64::from_ne_bytes(bytes)).filter(|&added| added <= MAX_COUNT).ok_or(Errno::INVAL)?;
        Blocking::for_stream(how)?.retry(task, &self.changed, || {
            let (count, edges) = &mut *self.state.lock();
            *count = count.checked_add(added).filter(|&sum| sum <= MAX_COUNT).ok_or(Errno::AGAIN)?;
            edges.input_edge = edges.input_edge.wrapping_add(1);
            Ok(())
        })?;
        self.changed.notify_all();
        Ok(WORD)
    }

    fn poll(&self, _: &Task, _: Events, watch: &mut Watch) -> Option<Readiness> {
        watch.queue(&self.changed);
        let (count, edges) = *self.state.lock();
        Some(Readiness { events: Events::IN.when(count > 0) | Events::OUT.when(count < MAX_COUNT), ..edges })
    }
}

/// `eventfd2(2)`.
pub fn eventfd2(task: &Task, count: u32, flags: u32) -> Result<i32, Errno> {
    let state = spin::Mutex::new((count.into(), Readiness::default()));
    let file = EventFd { state, semaphore: flags & EFD_SEMAPHORE != 0, changed: Arc::default() };
    let flags = OpenFlags::of_descriptor(flags & !EFD_SEMAPHORE)? | OpenFlags::RDWR;
    task.files().add(Arc::new(file), flags, *b"anon_inode:[eventfd]")
}
