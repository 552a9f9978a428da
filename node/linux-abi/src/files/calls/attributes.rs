//! Calls that report and change a file's attributes.

use super::{Path, check_flags, find, io::unsigned};
use crate::files::namespace::Place;
use crate::files::{Change, FileSystem, NewTime, Stat, StatFs, Timestamp, metadata};
use crate::time::{SECOND, Timespec, Timeval};
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use linux_raw_sys::general::{self as linux, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use zerocopy::{Immutable, IntoBytes};

/// The flags that say how a path is looked up.
const LOOKUP: u32 = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW;

/// `struct stat`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub struct UserStat {
    device: u64,
    inode: u64,
    links: u64,
    mode: u32,
    uid: u32,
    gid: u32,
    padding: u32,
    special: u64,
    size: u64,
    block_size: u64,
    blocks: u64,
    /// Of access, modification and change.
    times: [Timespec; 3],
    unused: [u64; 3],
}

/// `struct statx`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct Statx {
    mask: u32,
    block_size: u32,
    attributes: u64,
    links: u32,
    uid: u32,
    gid: u32,
    /// Sixteen bits, and as many of padding.
    mode: u32,
    inode: u64,
    size: u64,
    blocks: u64,
    known_attributes: u64,
    /// Of access, birth, change and modification.
    times: [Timespec; 4],
    special: [u32; 2],
    device: [u32; 2],
    unused: [u64; 14],
}

fn timespec(time: Timestamp) -> Timespec {
    Timespec { seconds: time.seconds, fraction: time.nanoseconds.into() }
}

/// The major and minor numbers in a `dev_t`, as `makedev(3)` packs them.
fn split_device(device: u64) -> [u32; 2] {
    [(device >> 8 & 0xfff | device >> 32 & !0xfff) as u32, (device & 0xff | device >> 12 & 0xffff_ff00) as u32]
}

impl From<Stat> for UserStat {
    fn from(stat: Stat) -> Self {
        let Stat { device, inode, mode, uid, gid, special, size, blocks, .. } = stat;
        let (links, block_size) = (stat.links.into(), stat.block_size.into());
        let times = [stat.accessed, stat.modified, stat.changed].map(timespec);
        Self {
            device,
            inode,
            links,
            mode,
            uid,
            gid,
            padding: 0,
            special,
            size,
            block_size,
            blocks,
            times,
            unused: [0; 3],
        }
    }
}

impl From<Stat> for Statx {
    fn from(stat: Stat) -> Self {
        let Stat { inode, mode, links, uid, gid, size, block_size, blocks, .. } = stat;
        let (special, device) = (split_device(stat.special), split_device(stat.device));
        let times = [stat.accessed, Timestamp::default(), stat.changed, stat.modified].map(timespec);
        let mask = linux::STATX_BASIC_STATS;
        Self { mask, block_size, links, uid, gid, mode, inode, size, blocks, times, special, device, ..Self::default() }
    }
}

fn stat_at(task: &Task, directory: i32, path: Path, flags: u32) -> Result<Stat, Errno> {
    check_flags(flags, LOOKUP | linux::AT_NO_AUTOMOUNT | linux::AT_STATX_SYNC_TYPE)?;
    match find(task, directory, path, flags)? {
        Place::Host(path) => task.job().remote().stat(task, path.at(), flags & AT_SYMLINK_NOFOLLOW == 0),
        Place::Node(spot) => spot.stat(task),
        Place::Open(description) => description.stat(task),
    }
}

/// `fstatat(2)`.
pub fn fstatat(task: &Task, directory: i32, path: Path, stat: UserPtr<UserStat>, flags: u32) -> Result<(), Errno> {
    stat.write(task, &stat_at(task, directory, path, flags)?.into())
}

/// `fstat(2)`.
pub fn fstat(task: &Task, fd: i32, stat: UserPtr<UserStat>) -> Result<(), Errno> {
    stat.write(task, &task.files().get_any(fd)?.stat(task)?.into())
}

/// `statx(2)`. It gives what `stat` does, whatever is asked.
pub fn statx(
    task: &Task,
    directory: i32,
    path: Path,
    flags: u32,
    mask: u32,
    stat: UserPtr<Statx>,
) -> Result<(), Errno> {
    check_flags(mask, !linux::STATX__RESERVED)?;
    stat.write(task, &stat_at(task, directory, path, flags)?.into())
}

/// `statfs(2)`.
pub fn statfs(task: &Task, path: Path, to: UserPtr<StatFs>) -> Result<(), Errno> {
    let stat = match find(task, AT_FDCWD, path, 0)? {
        Place::Host(path) => task.job().remote().stat_fs(task, path.at())?,
        Place::Node(spot) => spot.node()?.stat_fs(task, &spot.path),
        Place::Open(description) => description.file().stat_fs(task)?,
    };
    to.write(task, &stat)
}

/// `fstatfs(2)`.
pub fn fstatfs(task: &Task, fd: i32, to: UserPtr<StatFs>) -> Result<(), Errno> {
    to.write(task, &task.files().get_any(fd)?.file().stat_fs(task)?)
}

/// Whether the user has the permissions `mode` on `place`.
pub fn check_access(task: &Task, place: &Place, mode: u32, follow: bool) -> Result<(), Errno> {
    match place {
        Place::Host(path) => task.job().remote().access(task, path.at(), mode, follow),
        Place::Node(spot) => metadata::check_access(task, &spot.stat(task)?, mode),
        Place::Open(description) => metadata::check_access(task, &description.stat(task)?, mode),
    }
}

/// `faccessat2(2)`. A rank's real and effective ids are the same.
pub fn faccessat2(task: &Task, directory: i32, path: Path, mode: u32, flags: u32) -> Result<(), Errno> {
    check_flags(mode, linux::R_OK | linux::W_OK | linux::X_OK)?;
    check_flags(flags, LOOKUP | linux::AT_EACCESS)?;
    check_access(task, &find(task, directory, path, flags)?, mode, flags & AT_SYMLINK_NOFOLLOW == 0)
}

fn change_at(task: &Task, directory: i32, path: Path, flags: u32, change: Change) -> Result<(), Errno> {
    check_flags(flags, LOOKUP)?;
    match find(task, directory, path, flags)? {
        Place::Host(path) => task.job().remote().change(task, path.at(), change, flags & AT_SYMLINK_NOFOLLOW == 0),
        Place::Node(spot) => {
            if let Change::Size(_) = change {
                metadata::check_access(task, &spot.stat(task)?, linux::W_OK)?;
            }
            spot.node()?.change(task, change)
        }
        Place::Open(description) => description.file().change(task, change),
    }
}

/// `fchmodat(2)`.
pub fn fchmodat(task: &Task, directory: i32, path: Path, mode: u32) -> Result<(), Errno> {
    change_at(task, directory, path, 0, Change::Mode(mode & metadata::PERMISSIONS))
}

/// `fchmod(2)`.
pub fn fchmod(task: &Task, fd: i32, mode: u32) -> Result<(), Errno> {
    task.files().get(fd)?.file().change(task, Change::Mode(mode & metadata::PERMISSIONS))
}

/// An id of -1 stays as it is.
fn new_owner(uid: u32, gid: u32) -> Change {
    Change::Owner((uid != u32::MAX).then_some(uid), (gid != u32::MAX).then_some(gid))
}

/// `fchownat(2)`.
pub fn fchownat(task: &Task, directory: i32, path: Path, uid: u32, gid: u32, flags: u32) -> Result<(), Errno> {
    change_at(task, directory, path, flags, new_owner(uid, gid))
}

/// `fchown(2)`.
pub fn fchown(task: &Task, fd: i32, uid: u32, gid: u32) -> Result<(), Errno> {
    task.files().get(fd)?.file().change(task, new_owner(uid, gid))
}

/// `truncate(2)`.
pub fn truncate(task: &Task, path: Path, size: i64) -> Result<(), Errno> {
    change_at(task, AT_FDCWD, path, 0, Change::Size(unsigned(size)?))
}

/// `ftruncate(2)`.
pub fn ftruncate(task: &Task, fd: i32, size: i64) -> Result<(), Errno> {
    let description = task.files().get(fd)?;
    if !description.flags().writable() {
        return Err(Errno::INVAL);
    }
    description.file().change(task, Change::Size(unsigned(size)?))
}

fn new_time(seconds: i64, nanoseconds: i64) -> Result<NewTime, Errno> {
    let nanoseconds = u32::try_from(nanoseconds).ok().filter(|&part| u64::from(part) < SECOND).ok_or(Errno::INVAL)?;
    Ok(NewTime::At(Timestamp { seconds, nanoseconds }))
}

/// Sets the times of access and modification, or with none sets both to the present. A null path means `directory`.
fn set_times(
    task: &Task,
    directory: i32,
    path: Path,
    flags: u32,
    times: Option<[Result<NewTime, Errno>; 2]>,
) -> Result<(), Errno> {
    let [accessed, modified] = times.unwrap_or([Ok(NewTime::Now); 2]);
    let change = Change::Times(accessed?, modified?);
    if path.non_null().is_none() && directory != AT_FDCWD {
        return task.files().get(directory)?.file().change(task, change);
    }
    change_at(task, directory, path, flags, change)
}

/// `utimensat(2)`.
pub fn utimensat(
    task: &Task,
    directory: i32,
    path: Path,
    times: UserPtr<[Timespec; 2]>,
    flags: u32,
) -> Result<(), Errno> {
    let convert = |time: Timespec| match u32::try_from(time.fraction) {
        Ok(linux::UTIME_NOW) => Ok(NewTime::Now),
        Ok(linux::UTIME_OMIT) => Ok(NewTime::Keep),
        _ => new_time(time.seconds, time.fraction),
    };
    set_times(task, directory, path, flags, times.read_optional(task)?.map(|times| times.map(convert)))
}

/// `futimesat(2)`.
pub fn futimesat(task: &Task, directory: i32, path: Path, times: UserPtr<[Timeval; 2]>) -> Result<(), Errno> {
    let convert = |time: Timeval| new_time(time.seconds, time.fraction.saturating_mul(1000));
    set_times(task, directory, path, 0, times.read_optional(task)?.map(|times| times.map(convert)))
}

/// `utime(2)`.
pub fn utime(task: &Task, path: Path, times: UserPtr<[i64; 2]>) -> Result<(), Errno> {
    set_times(
        task,
        AT_FDCWD,
        path,
        0,
        times.read_optional(task)?.map(|times| times.map(|seconds| new_time(seconds, 0))),
    )
}

/// Every call on extended attributes. No file has any, as on many of Linux's file systems.
pub fn extended(_: &Task) -> Result<(), Errno> {
    Err(Errno::OPNOTSUPP)
}

const _: () =
    assert!(size_of::<UserStat>() == size_of::<linux::stat>() && size_of::<Statx>() == size_of::<linux::statx>());
