//! `signalfd(2)`. The file holds only a mask: whoever reads it takes its own signals and its process's.

use super::ready::Blocking;
use super::{Events, File, OpenFlags, Readiness, Sink, Stat, Transfer, Watch, metadata};
use crate::signal::{Record, SignalSet};
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use zerocopy::IntoBytes;

const RECORD: usize = size_of::<Record>();

struct SignalFd(spin::Mutex<SignalSet>);

impl File for SignalFd {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(metadata::anonymous_stat(task, 0, 0))
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        if sink.len() < RECORD {
            return Err(Errno::INVAL);
        }
        let take = || {
            let mask = *self.0.lock();
            task.process.state.lock().take_signal(task, mask)
        };
        let arrived = task.process.state.lock().signalled.clone();
        let first = Blocking::for_stream(how)?.retry(task, &arrived, || take().ok_or(Errno::AGAIN))?;
        let mut len = 0;
        for info in [first].into_iter().chain(core::iter::from_fn(take)).take(sink.len() / RECORD) {
            sink.write(len, Record::from(info).as_bytes())?;
            len += RECORD;
        }
        Ok(len)
    }

    fn poll(&self, task: &Task, _: Events, watch: &mut Watch) -> Option<Readiness> {
        let mask = *self.0.lock();
        let mut state = task.process.state.lock();
        watch.queue(&state.signalled);
        let pending = (state.pending.set() | state.own(task).pending.set()) & mask;
        Some(Readiness { events: Events::IN.when(pending != SignalSet(0)), input_edge: state.signals, output_edge: 0 })
    }
}

/// `signalfd4(2)`.
pub fn signalfd4(task: &Task, fd: i32, mask: UserPtr<SignalSet>, size: usize, flags: u32) -> Result<i32, Errno> {
    let flags = OpenFlags::of_descriptor(flags)? | OpenFlags::RDWR;
    if size != size_of::<SignalSet>() {
        return Err(Errno::INVAL);
    }
    let mask = mask.read(task)? & !SignalSet::UNSTOPPABLE;
    if fd == -1 {
        return task.files().add(Arc::new(SignalFd(mask.into())), flags, *b"anon_inode:[signalfd]");
    }
    *task.files().get(fd)?.downcast::<SignalFd>().ok_or(Errno::INVAL)?.0.lock() = mask;
    task.process.state.lock().signalled.notify_all();
    Ok(fd)
}
