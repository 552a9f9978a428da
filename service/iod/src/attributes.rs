//! Files' attributes, between the host's forms and the wire's.

use rustix::fs::{self, Gid, Timespec, Timestamps, Uid};
use rustix::io;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};
use wire::io::{NewTime, Stat, StatFs, Status, Timestamp};

/// Timestamps advance with the kernel's tick, which is at most 10 ms.
const TICK_MARGIN: Duration = Duration::from_millis(20);

/// On some file systems, Lustre among them, they advance once a second.
const SECOND_MARGIN: Duration = Duration::from_secs(2);

/// `stat`, for a node.
pub fn status(stat: fs::Stat) -> Status {
    let time = |seconds, nanoseconds| Timestamp { seconds, nanoseconds: nanoseconds as u32 };
    let stat = Stat {
        device: stat.st_dev,
        inode: stat.st_ino,
        mode: stat.st_mode,
        links: stat.st_nlink as u32,
        uid: stat.st_uid,
        gid: stat.st_gid,
        special: stat.st_rdev,
        size: stat.st_size as u64,
        block_size: stat.st_blksize as u32,
        blocks: stat.st_blocks as u64,
        accessed: time(stat.st_atime, stat.st_atime_nsec),
        modified: time(stat.st_mtime, stat.st_mtime_nsec),
        changed: time(stat.st_ctime, stat.st_ctime_nsec),
    };
    let changed = Duration::new(stat.changed.seconds.max(0) as u64, stat.changed.nanoseconds);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let margin = if stat.changed.nanoseconds == 0 { SECOND_MARGIN } else { TICK_MARGIN };
    Status { stat, settled: now.abs_diff(changed) > margin }
}

/// `fstatfs(2)`.
pub fn file_system(fd: impl AsFd) -> io::Result<StatFs> {
    let system = fs::fstatfs(&fd)?;
    Ok(StatFs {
        kind: system.f_type as u64,
        block_size: system.f_bsize as u64,
        blocks: system.f_blocks,
        free_blocks: system.f_bfree,
        available_blocks: system.f_bavail,
        files: system.f_files,
        free_files: system.f_ffree,
        id: fs::fstatvfs(&fd)?.f_fsid,
        name_max: system.f_namelen as u64,
        fragment_size: system.f_frsize as u64,
        flags: system.f_flags as u64,
        spare: [0; 4],
    })
}

/// The argument of `utimensat(2)`.
pub fn timestamps(accessed: NewTime, modified: NewTime) -> Timestamps {
    let timespec = |time| match time {
        NewTime::Keep => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
        NewTime::Now => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
        NewTime::At(time) => Timespec { tv_sec: time.seconds, tv_nsec: time.nanoseconds.into() },
    };
    Timestamps { last_access: timespec(accessed), last_modification: timespec(modified) }
}

/// The arguments of `chown(2)`, to which -1 means no change.
pub fn owner(user: Option<u32>, group: Option<u32>) -> (Option<Uid>, Option<Gid>) {
    let given = |id: &u32| *id != u32::MAX;
    (user.filter(given).map(Uid::from_raw), group.filter(given).map(Gid::from_raw))
}
