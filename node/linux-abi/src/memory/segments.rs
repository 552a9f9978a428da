//! System V shared memory, from the job's pool.

use super::calls::pages;
use super::{Area, Frames, Object, Pages, page_of};
use crate::ipc::{self, MODE, PRIVATE, Permissions, REMOVE, STAT};
use crate::platform::Access;
use crate::process::Pid;
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use qk_abi::layout::PAGE;
use zerocopy::{Immutable, IntoBytes};

pub const CALLS: &[Call] = crate::calls![
    shmget[keeps] => shmget,
    shmat[keeps] => shmat,
    shmdt => shmdt,
    shmctl => shmctl,
];

/// The most segments that a node may have.
const MAX_SEGMENTS: usize = 1024;

/// What every attachment is called.
const NAME: &[u8] = b"/SYSV (deleted)";

// From <linux/shm.h>.
const DESTROYED: u32 = 0o1000;
const READ_ONLY: u32 = 0o10000;
const ROUND: u32 = 0o20000;
const REMAP: u32 = 0o40000;
const EXECUTE: u32 = 0o100000;
const LOCK: u32 = 11;
const UNLOCK: u32 = 12;

/// A job's segments, by id.
#[derive(Default)]
pub struct Segments {
    table: BTreeMap<u32, Segment>,
    next: u32,
}

struct Segment {
    key: i32,
    mode: u32,
    len: u64,
    creator: Pid,
    frames: Weak<Frames>,
    /// Keeps the frames while nothing is attached, until the segment is removed.
    kept: Option<Arc<Frames>>,
}

/// `struct shmid64_ds`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct Status {
    permissions: Permissions,
    len: u64,
    times: [u64; 3],
    creator_pid: u32,
    last_pid: u32,
    attachments: u64,
    unused: [u64; 2],
}

impl Segments {
    fn get(&mut self, id: u32) -> Result<(&mut Segment, Arc<Frames>), Errno> {
        let segment = self.table.get_mut(&id).ok_or(Errno::INVAL)?;
        let frames = segment.frames.upgrade().ok_or(Errno::INVAL)?;
        Ok((segment, frames))
    }
}

/// `shmget(2)`.
fn shmget(task: &Task, key: i32, len: u64, flags: u32) -> Result<u32, Errno> {
    let mut segments = task.job().segments.lock(task)?;
    let all = segments.table.iter().map(|(&id, segment)| (id, segment.key, segment.len));
    if let Some(id) = ipc::find(all, key, len, flags)? {
        return Ok(id);
    }
    segments.table.retain(|_, segment| segment.frames.strong_count() > 0);
    let id = segments.next;
    if segments.table.len() == MAX_SEGMENTS || id == i32::MAX as u32 {
        return Err(Errno::NOSPC);
    }
    let kept = Arc::new(task.job().pool().allocate(len).inspect_err(|_| task.rank().note_full_pool(len))?);
    let (creator, frames) = (task.process().pid(), Arc::downgrade(&kept));
    segments.table.insert(id, Segment { key, mode: flags & MODE, len, creator, frames, kept: Some(kept) });
    segments.next += 1;
    Ok(id)
}

/// `shmat(2)`.
fn shmat(task: &Task, id: u32, address: u64, flags: u32) -> Result<u64, Errno> {
    let (len, frames) = task.job().segments.lock(task)?.get(id).map(|(segment, frames)| (segment.len, frames))?;
    let mut access = Access::READ;
    access.set(Access::WRITE, flags & READ_ONLY == 0);
    access.set(Access::EXECUTE, flags & EXECUTE != 0);
    let memory = task.memory();
    let mut map = memory.lock(task)?;
    let range = if address == 0 {
        map.find(len.next_multiple_of(PAGE), 0)?
    } else {
        let range = pages(if flags & ROUND != 0 { page_of(address) } else { address }, len)?;
        range.filter(|range| flags & REMAP != 0 || map.is_free(range)).ok_or(Errno::INVAL)?
    };
    let object = Object::new(frames as Arc<dyn Pages>, Vec::from(NAME), access.contains(Access::WRITE));
    map.insert(task, range.clone(), Area::showing(object, 0, range.start, true, access))?;
    Ok(range.start)
}

/// `shmdt(2)`.
fn shmdt(task: &Task, address: u64) -> Result<(), Errno> {
    let memory = task.memory();
    let mut map = memory.lock(task)?;
    let view = map.area_at(address).and_then(|(_, area)| area.view);
    let view = view.filter(|view| *view.object.name == *NAME && view.offset_of(address) == 0).ok_or(Errno::INVAL)?;
    // `mprotect` and `munmap` may have cut the attachment into several areas.
    let mut at = address;
    while let Some((range, area)) = map.first_in(at..u64::MAX) {
        at = range.end;
        if area.view.as_ref() == Some(&view) {
            map.remove(task, range)?;
        }
    }
    Ok(())
}

/// `shmctl(2)`. An attachment that `fork` passed on counts once.
fn shmctl(task: &Task, id: u32, command: u32, status: UserPtr<Status>) -> Result<(), Errno> {
    let mut segments = task.job().segments.lock(task)?;
    let (segment, frames) = segments.get(id)?;
    match command {
        REMOVE => (segment.key, segment.kept, segment.mode) = (PRIVATE, None, segment.mode | DESTROYED),
        LOCK | UNLOCK => {}
        STAT => {
            let Segment { key, mode, len, creator, .. } = *segment;
            let attachments = Arc::strong_count(&frames) as u64 - 1 - u64::from(segment.kept.is_some());
            let (permissions, creator_pid) = (Permissions::new(task, key, mode), creator.0);
            let value = Status { permissions, len, creator_pid, attachments, ..Status::default() };
            status.write(task, &value)?;
        }
        _ => return Err(Errno::INVAL),
    }
    Ok(())
}
