//! Calls on descriptors themselves: closing, duplicating, flags and locks.

use crate::files::tmpfs::{Body, Inode, Opening};
use crate::files::{Creation, Description, Lock, LockKind, LockOwner, OpenFlags, Seek, pipe};
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use linux_raw_sys::{general as linux, ioctl};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `close_range`'s flag that only marks the descriptors.
const CLOSE_RANGE_CLOEXEC: u32 = 1 << 2;

/// The longest name of a `memfd_create` file, with its terminator.
const MEMFD_NAME: usize = 250;

/// `close(2)`.
pub fn close(task: &Task, fd: i32) -> Result<(), Errno> {
    let description = task.files().close(fd)?;
    // The descriptor is gone whatever happens, so the call must not start again.
    description.file().flush(task).map_err(|errno| if errno == Errno::RESTART { Errno::INTR } else { errno })
}

/// `close_range(2)`, but for `CLOSE_RANGE_UNSHARE`.
pub fn close_range(task: &Task, first: u32, last: u32, flags: u32) -> Result<(), Errno> {
    match flags {
        0 if first <= last => task.files().close_range(first..=last),
        CLOSE_RANGE_CLOEXEC if first <= last => {
            for fd in first..=last.min(task.files().table_len() as u32) {
                _ = task.files().set_close_on_exec(fd as i32, true);
            }
        }
        _ => return Err(Errno::INVAL),
    }
    Ok(())
}

/// `dup(2)`.
pub fn dup(task: &Task, fd: i32) -> Result<i32, Errno> {
    task.files().insert(task.files().get_any(fd)?, 0, false)
}

/// `dup2(2)`.
pub fn dup2(task: &Task, old: i32, new: i32) -> Result<i32, Errno> {
    if old == new { task.files().get_any(old).map(|_| new) } else { dup3(task, old, new, 0) }
}

/// `dup3(2)`.
pub fn dup3(task: &Task, old: i32, new: i32, flags: u32) -> Result<i32, Errno> {
    if old == new || flags & !linux::O_CLOEXEC != 0 {
        return Err(Errno::INVAL);
    }
    task.files().insert_at(new, task.files().get_any(old)?, flags != 0).map(|()| new)
}

/// `fcntl(2)`.
pub fn fcntl(task: &Task, fd: i32, command: u32, argument: u64) -> Result<usize, Errno> {
    let files = task.files();
    let description = files.get_any(fd)?;
    let value = argument as u32;
    let pipe = || description.downcast::<pipe::End>().ok_or(Errno::BADF);
    let contents = || description.downcast::<Opening>().ok_or(Errno::INVAL)?.inode().contents();
    match command {
        linux::F_DUPFD | linux::F_DUPFD_CLOEXEC if task.platform().heap_is_low() => Err(Errno::NOMEM),
        linux::F_DUPFD | linux::F_DUPFD_CLOEXEC if value < files.limit() => {
            files.insert(description, value, command == linux::F_DUPFD_CLOEXEC).map(|fd| fd as usize)
        }
        linux::F_GETFD => files.closes_on_exec(fd).map(usize::from),
        linux::F_SETFD => files.set_close_on_exec(fd, value & linux::FD_CLOEXEC != 0).map(|()| 0),
        linux::F_GETFL => Ok(description.flags().bits() as usize),
        _ if description.flags().contains(OpenFlags::PATH) => Err(Errno::BADF),
        linux::F_SETFL if value & linux::FASYNC == 0 => {
            let settable = OpenFlags::APPEND | OpenFlags::NONBLOCK | OpenFlags::DIRECT | OpenFlags::NOATIME;
            description.set_flags(settable, OpenFlags::from_bits_retain(value));
            Ok(0)
        }
        linux::F_GETLK | linux::F_SETLK | linux::F_SETLKW => {
            let owner = files.lock_owner(task.process().pid());
            record_lock(task, &description, owner, command, UserPtr::new(argument)).map(|()| 0)
        }
        linux::F_OFD_GETLK | linux::F_OFD_SETLK | linux::F_OFD_SETLKW => {
            let command = command - linux::F_OFD_GETLK + linux::F_GETLK;
            record_lock(task, &description, LockOwner::Opening, command, UserPtr::new(argument)).map(|()| 0)
        }
        linux::F_GETPIPE_SZ => Ok(pipe()?.capacity()),
        linux::F_SETPIPE_SZ => pipe()?.set_capacity(value as usize),
        linux::F_GET_SEALS => Ok(contents()?.seals() as usize),
        linux::F_ADD_SEALS if !description.flags().writable() => Err(Errno::PERM),
        linux::F_ADD_SEALS => contents()?.seal(value).map(|()| 0),
        _ => Err(Errno::INVAL),
    }
}

/// `struct flock`.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Flock {
    kind: u16,
    whence: u16,
    padding: u32,
    start: i64,
    len: i64,
    pid: i32,
    tail: u32,
}

/// `F_GETLK`, `F_SETLK` or `F_SETLKW`, for `owner`.
fn record_lock(
    task: &Task,
    description: &Description,
    owner: LockOwner,
    command: u32,
    at: UserPtr<Flock>,
) -> Result<(), Errno> {
    let request = at.read(task)?;
    let (file, flags) = (description.file(), description.flags());
    let (kind, allowed) = match request.kind.into() {
        _ if owner == LockOwner::Opening && request.pid != 0 => return Err(Errno::INVAL),
        linux::F_RDLCK => (LockKind::Shared, flags.readable()),
        linux::F_WRLCK => (LockKind::Exclusive, flags.writable()),
        linux::F_UNLCK if command != linux::F_GETLK => (LockKind::Unlock, true),
        _ => return Err(Errno::INVAL),
    };
    let base = match request.whence.into() {
        linux::SEEK_SET => 0,
        linux::SEEK_CUR => file.seek(task, Seek::Current(0))?,
        linux::SEEK_END => file.stat(task)?.size,
        _ => return Err(Errno::INVAL),
    };
    let lock = Lock { owner, kind, range: locked_range(base, request.start, request.len)? };
    if command != linux::F_GETLK {
        return if allowed { file.lock(task, lock, command == linux::F_SETLKW) } else { Err(Errno::BADF) };
    }
    let answer = match file.conflict(task, lock)? {
        None => Flock { kind: linux::F_UNLCK as u16, ..request },
        Some(Lock { owner, kind, range }) => Flock {
            kind: if kind == LockKind::Shared { linux::F_RDLCK } else { linux::F_WRLCK } as u16,
            start: *range.start() as i64,
            len: if *range.end() >= Lock::END { 0 } else { (range.end() + 1).saturating_sub(*range.start()) as i64 },
            pid: if let LockOwner::Process(pid) = owner { pid as i32 } else { -1 },
            ..Flock::default()
        },
    };
    at.write(task, &answer)
}

/// The bytes that a `struct flock` means: `len` after `start`, or before it, or if 0 all that follow.
fn locked_range(base: u64, start: i64, len: i64) -> Result<core::ops::RangeInclusive<u64>, Errno> {
    let start = start.checked_add_unsigned(base).ok_or(Errno::OVERFLOW)?;
    let (first, last) = match len {
        _ if start < 0 => return Err(Errno::INVAL),
        0 => (start, i64::MAX),
        1.. => (start, start.checked_add(len - 1).ok_or(Errno::OVERFLOW)?),
        _ => (start + len, start - 1),
    };
    if first < 0 { Err(Errno::INVAL) } else { Ok(first as u64..=last as u64) }
}

/// `flock(2)`.
pub fn flock(task: &Task, fd: i32, operation: u32) -> Result<(), Errno> {
    let kind = match operation & !linux::LOCK_NB {
        linux::LOCK_SH => LockKind::Shared,
        linux::LOCK_EX => LockKind::Exclusive,
        linux::LOCK_UN => LockKind::Unlock,
        _ => return Err(Errno::INVAL),
    };
    let lock = Lock { owner: LockOwner::Flock, kind, range: 0..=Lock::END };
    task.files().get(fd)?.file().lock(task, lock, operation & linux::LOCK_NB == 0)
}

/// `ioctl(2)`.
pub fn ioctl(task: &Task, fd: i32, request: u32, argument: u64) -> Result<usize, Errno> {
    let description = task.files().get(fd)?;
    match request {
        ioctl::FIOCLEX | ioctl::FIONCLEX => task.files().set_close_on_exec(fd, request == ioctl::FIOCLEX).map(|()| 0),
        ioctl::FIONBIO => {
            let on = UserPtr::<i32>::new(argument).read(task)? != 0;
            description.set_flags(OpenFlags::NONBLOCK, if on { OpenFlags::NONBLOCK } else { OpenFlags::empty() });
            Ok(0)
        }
        _ => description.file().ioctl(task, request, argument),
    }
}

/// `memfd_create(2)`. Any large file gets large pages, so `MFD_HUGETLB` changes nothing.
pub fn memfd_create(task: &Task, name: UserPtr<u8>, flags: u32) -> Result<i32, Errno> {
    let page_size = if flags & linux::MFD_HUGETLB != 0 { linux::MFD_HUGE_2MB } else { 0 };
    if flags & !(linux::MFD_CLOEXEC | linux::MFD_ALLOW_SEALING | linux::MFD_HUGETLB | page_size) != 0 {
        return Err(Errno::INVAL);
    }
    let name =
        name.read_string(task, MEMFD_NAME).map_err(|errno| if errno == Errno::FAULT { errno } else { Errno::INVAL })?;
    let body = Body::memfd(task, flags & linux::MFD_ALLOW_SEALING != 0);
    let mut open = OpenFlags::RDWR | OpenFlags::LARGEFILE;
    open.set(OpenFlags::CLOEXEC, flags & linux::MFD_CLOEXEC != 0);
    let file = Inode::create(task, body, Creation { mode: 0o777, umask: 0 }).open(task, open)?;
    task.files().add(file, open, [b"/memfd:", &name[..], b" (deleted)"].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_covers_what_its_length_says() {
        assert_eq!(locked_range(10, 5, 3), Ok(15..=17));
        assert_eq!(locked_range(10, 0, -4), Ok(6..=9));
        assert_eq!(locked_range(10, -10, 0), Ok(0..=Lock::END));
        assert_eq!(locked_range(0, i64::MAX, 1), Ok(Lock::END..=Lock::END));
    }

    #[test]
    fn a_lock_outside_any_file_is_refused() {
        assert_eq!(locked_range(0, -1, 5), Err(Errno::INVAL));
        assert_eq!(locked_range(0, 3, i64::MIN), Err(Errno::INVAL));
        assert_eq!(locked_range(0, 2, i64::MAX), Err(Errno::OVERFLOW));
        assert_eq!(locked_range(1, i64::MAX, 0), Err(Errno::OVERFLOW));
    }
}
