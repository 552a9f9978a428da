//! What the node's own files have in common: numbers, times, permissions and positions.

use super::{Seek, Stat, StatFs, Timestamp};
use crate::time::SECOND;
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use linux_raw_sys::general::{NAME_MAX, S_IFDIR, S_IFMT, X_OK};
use qk_abi::layout::PAGE;

/// The bits of a mode that are not the file's type.
pub const PERMISSIONS: u32 = 0o7777;

/// The node's file systems, as `st_dev`. Linux keeps major number 240 for local use, so no host file has these.
#[derive(Clone, Copy)]
pub enum Volume {
    Memory = 240 << 8,
    Generated,
    Devices,
    /// Pipes, sockets and the like.
    Anonymous,
}

/// A number that nothing else on the node has had.
pub fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

fn timestamp(unix_time: u64) -> Timestamp {
    Timestamp { seconds: (unix_time / SECOND) as i64, nanoseconds: (unix_time % SECOND) as u32 }
}

/// The time of day.
pub fn now(task: &Task) -> Timestamp {
    timestamp(task.unix_time())
}

/// The attributes of an empty file that the job's user has had since the launch.
pub fn new_stat(job: &wire::job::Job, volume: Volume, inode: u64, mode: u32) -> Stat {
    let time = timestamp(job.unix_time);
    Stat {
        device: volume as u64,
        inode,
        mode,
        links: 1,
        uid: job.user.uid,
        gid: job.user.gid,
        block_size: PAGE as u32,
        accessed: time,
        modified: time,
        changed: time,
        ..Stat::default()
    }
}

/// The attributes of a file that is in no directory. `kind` is an `S_IF*` value, or 0.
pub fn anonymous_stat(task: &Task, inode: u64, kind: u32) -> Stat {
    new_stat(task.job().description(), Volume::Anonymous, inode, kind | 0o600)
}

/// A file system of the type `magic` that has no room.
pub fn new_stat_fs(magic: u32) -> StatFs {
    /// `ST_VALID`: the flags are known, so glibc need not read the table of mounts.
    const VALID: u64 = 0x20;
    let (kind, name_max) = (magic.into(), NAME_MAX.into());
    StatFs { kind, block_size: PAGE, fragment_size: PAGE, name_max, flags: VALID, ..StatFs::default() }
}

/// The `DT_*` value for a file of this mode.
pub fn entry_kind(mode: u32) -> u8 {
    ((mode & S_IFMT) >> S_IFMT.trailing_zeros()) as u8
}

/// Whether the job's user is in the group `gid`.
pub fn is_in_group(task: &Task, gid: u32) -> bool {
    let user = &task.job().description().user;
    user.gid == gid || user.groups.contains(&gid)
}

/// `access(2)`, for a file with these attributes.
pub fn check_access(task: &Task, stat: &Stat, wanted: u32) -> Result<(), Errno> {
    let allowed = match task.job().description().user.uid {
        0 if stat.kind() == S_IFDIR || stat.mode & 0o111 != 0 => !0,
        0 => !X_OK,
        uid if uid == stat.uid => stat.mode >> 6,
        _ if is_in_group(task, stat.gid) => stat.mode >> 3,
        _ => stat.mode,
    };
    if wanted & !allowed == 0 { Ok(()) } else { Err(Errno::ACCESS) }
}

/// Where `lseek(2)` goes from `position`, in a file of `size` bytes that admits to no holes.
pub fn seek(position: u64, size: u64, to: Seek) -> Result<u64, Errno> {
    let (base, distance) = match to {
        Seek::Start(distance) => (0, distance),
        Seek::Current(distance) => (position, distance),
        Seek::End(distance) => (size, distance),
        Seek::Data(offset) | Seek::Hole(offset) if offset as u64 >= size => return Err(Errno::NXIO),
        Seek::Data(offset) => (0, offset),
        Seek::Hole(_) => (size, 0),
    };
    base.checked_add_signed(distance).filter(|&position| position <= i64::MAX as u64).ok_or(Errno::INVAL)
}

/// `ioctl(2)`, for a file that knows only `FIONREAD` and has `unread` bytes.
pub fn report_unread(task: &Task, request: u32, argument: u64, unread: u64) -> Result<usize, Errno> {
    if request != linux_raw_sys::ioctl::FIONREAD {
        return Err(Errno::NOTTY);
    }
    UserPtr::new(argument).write(task, &i32::try_from(unread).unwrap_or(i32::MAX)).map(|()| 0)
}
