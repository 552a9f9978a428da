//! `epoll(7)`. A wait looks at every file of the set, each of which knows its state without asking anyone.

use super::poll::{MILLISECOND, read_mask};
use super::ready::wait_for_any;
use super::{Description, Events, File, OpenFlags, Readiness, Stat, Watch, metadata};
use crate::time::Timespec;
use crate::user::{UserPtr, UserSlice};
use crate::wait::WaitQueue;
use crate::{Task, errno::Errno};
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use linux_raw_sys::general::{EPOLL_CLOEXEC, EPOLL_CTL_ADD, EPOLL_CTL_DEL, EPOLL_CTL_MOD, EPOLLET, EPOLLONESHOT};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most files in one set.
const MAX_INTERESTS: usize = super::MAX_DESCRIPTORS as usize;

/// `struct epoll_event`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub struct Event {
    events: u32,
    data: u64,
}

/// A file of a set. It leaves when its last descriptor is closed.
struct Interest {
    fd: i32,
    description: Weak<Description>,
    /// `None` once a one-shot event has been reported.
    wanted: Option<Event>,
    /// How the file was when it was last looked at.
    seen: Readiness,
}

impl Interest {
    /// What there is to report, and how the file is.
    fn look(&self, task: &Task, watch: &mut Watch) -> (Option<Event>, Readiness) {
        let (Some(wanted), Some(description)) = (self.wanted, self.description.upgrade()) else {
            return (None, self.seen);
        };
        let now = description.poll(task, Events::from_bits_truncate(wanted.events), watch);
        let news = (now.events - self.seen.events)
            | Events::IN.when(now.input_edge != self.seen.input_edge).with_synonyms()
            | Events::OUT.when(now.output_edge != self.seen.output_edge).with_synonyms();
        let due = now.events.intersects(if wanted.events & EPOLLET == 0 { Events::all() } else { news });
        (due.then_some(Event { events: now.events.bits(), data: wanted.data }), now)
    }
}

/// A set may be in another or hold others, but not both. That rules out loops, and bounds the depth of a poll.
#[derive(PartialEq, Eq, Clone, Copy)]
enum Nesting {
    Inner,
    Outer,
}

#[derive(Default)]
struct Epoll {
    interests: spin::Mutex<Vec<Interest>>,
    nesting: spin::Once<Nesting>,
    changed: Arc<WaitQueue>,
}

impl Epoll {
    fn nest(&self, nesting: Nesting) -> Result<(), Errno> {
        if *self.nesting.call_once(|| nesting) == nesting { Ok(()) } else { Err(Errno::LOOP) }
    }

    /// Stores at most `capacity` events, and returns how many.
    fn collect(&self, task: &Task, to: UserPtr<Event>, capacity: usize, watch: &mut Watch) -> Result<usize, Errno> {
        watch.queue(&self.changed);
        let mut interests = self.interests.lock();
        let (mut count, mut examined) = (0, 0);
        for interest in interests.iter_mut() {
            let (event, now) = interest.look(task, watch);
            if let Some(event) = event {
                if let Err(errno) = to.at(count).write(task, &event) {
                    return if count == 0 { Err(errno) } else { Ok(count) };
                }
                count += 1;
                interest.wanted.take_if(|wanted| wanted.events & EPOLLONESHOT != 0);
            }
            interest.seen = now;
            examined += 1;
            if count == capacity {
                break;
            }
        }
        // Those that found no room come first next time, so none starves.
        interests.rotate_left(examined);
        Ok(count)
    }
}

impl File for Epoll {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(metadata::anonymous_stat(task, 0, 0))
    }

    fn poll(&self, task: &Task, _: Events, watch: &mut Watch) -> Option<Readiness> {
        watch.queue(&self.changed);
        let mut all = Readiness::default();
        for interest in self.interests.lock().iter() {
            let (event, now) = interest.look(task, watch);
            all.events |= Events::IN.when(event.is_some());
            all.input_edge = all.input_edge.wrapping_add(now.input_edge).wrapping_add(now.output_edge);
        }
        Some(all)
    }
}

/// `epoll_create(2)`.
pub fn create(task: &Task, size: i32) -> Result<i32, Errno> {
    if size > 0 { create1(task, 0) } else { Err(Errno::INVAL) }
}

/// `epoll_create1(2)`.
pub fn create1(task: &Task, flags: u32) -> Result<i32, Errno> {
    if flags & !EPOLL_CLOEXEC != 0 {
        return Err(Errno::INVAL);
    }
    let flags = OpenFlags::of_descriptor(flags)? | OpenFlags::RDWR;
    task.files().add(Arc::new(Epoll::default()), flags, *b"anon_inode:[eventpoll]")
}

/// `epoll_ctl(2)`.
pub fn control(task: &Task, set: i32, operation: u32, fd: i32, event: UserPtr<Event>) -> Result<(), Errno> {
    let wanted = if operation == EPOLL_CTL_DEL { None } else { Some(event.read(task)?) };
    let (set, target) = (task.files().get(set)?, task.files().get(fd)?);
    target.file().poll(task, Events::empty(), &mut Watch::default()).ok_or(Errno::PERM)?;
    let epoll = set.downcast::<Epoll>().filter(|_| !Arc::ptr_eq(&set, &target)).ok_or(Errno::INVAL)?;
    if let Some(inner) = target.downcast::<Epoll>().filter(|_| operation == EPOLL_CTL_ADD) {
        epoll.nest(Nesting::Outer)?;
        inner.nest(Nesting::Inner)?;
    }
    let new = Interest { fd, description: Arc::downgrade(&target), wanted, seen: Readiness::default() };
    let mut interests = epoll.interests.lock();
    interests.retain(|interest| interest.description.strong_count() > 0);
    let index = interests.iter().position(|old| old.fd == fd && old.description.ptr_eq(&new.description));
    match (operation, index) {
        (EPOLL_CTL_ADD, None) if interests.len() >= MAX_INTERESTS => return Err(Errno::NOSPC),
        (EPOLL_CTL_ADD, None) if task.platform().heap_is_low() => return Err(Errno::NOMEM),
        (EPOLL_CTL_ADD, None) => interests.push(new),
        (EPOLL_CTL_ADD, Some(_)) => return Err(Errno::EXIST),
        (EPOLL_CTL_MOD, Some(index)) => interests[index] = new,
        (EPOLL_CTL_DEL, Some(index)) => drop(interests.remove(index)),
        (EPOLL_CTL_MOD | EPOLL_CTL_DEL, None) => return Err(Errno::NOENT),
        _ => return Err(Errno::INVAL),
    }
    drop(interests);
    epoll.changed.notify_all();
    Ok(())
}

/// `epoll_wait(2)`.
pub fn wait(task: &Task, set: i32, events: UserPtr<Event>, capacity: i32, timeout: i32) -> Result<usize, Errno> {
    pwait(task, set, events, capacity, timeout, UserSlice::default())
}

/// `epoll_pwait(2)`.
pub fn pwait(
    task: &Task,
    set: i32,
    events: UserPtr<Event>,
    capacity: i32,
    timeout: i32,
    mask: UserSlice,
) -> Result<usize, Errno> {
    let timeout = u64::try_from(timeout).ok().map(|timeout| timeout * MILLISECOND);
    wait_masked(task, set, events, capacity, timeout, mask)
}

/// `epoll_pwait2(2)`.
pub fn pwait2(
    task: &Task,
    set: i32,
    events: UserPtr<Event>,
    capacity: i32,
    timeout: UserPtr<Timespec>,
    mask: UserSlice,
) -> Result<usize, Errno> {
    let timeout = timeout.read_optional(task)?.map(Timespec::nanoseconds).transpose()?;
    wait_masked(task, set, events, capacity, timeout, mask)
}

fn wait_masked(
    task: &Task,
    set: i32,
    events: UserPtr<Event>,
    capacity: i32,
    timeout: Option<u64>,
    mask: UserSlice,
) -> Result<usize, Errno> {
    let set = task.files().get(set)?;
    let epoll = set.downcast::<Epoll>().filter(|_| capacity > 0).ok_or(Errno::INVAL)?;
    let collect = |watch: &mut Watch| epoll.collect(task, events, capacity as usize, watch);
    task.with_signal_mask(read_mask(task, mask)?, || wait_for_any(task, timeout, collect))
}
