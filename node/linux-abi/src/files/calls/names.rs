//! Calls that open, make, remove and move names, and those on the working directory.

use super::{Path, check_flags, find};
use crate::files::namespace::Place;
use crate::files::open::{creation, open};
use crate::files::table::WorkingDirectory;
use crate::files::tmpfs::{Body, Opening};
use crate::files::{At, Creation, FileSystem, OpenFlags, node::Handle, pipe::Pipe};
use crate::user::UserSlice;
use crate::{Task, errno::Errno};
use linux_raw_sys::general::{self as linux, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};

/// `openat(2)`.
pub fn openat(task: &Task, directory: i32, path: Path, flags: u32, mode: u32) -> Result<i32, Errno> {
    let flags = OpenFlags::from_bits_truncate(flags);
    let description = open(task, directory, &path.read_path(task)?, flags, mode)?;
    task.files().insert(description, 0, flags.contains(OpenFlags::CLOEXEC))
}

/// `mkdirat(2)`.
pub fn mkdirat(task: &Task, directory: i32, path: Path, mode: u32) -> Result<(), Errno> {
    match find(task, directory, path, AT_SYMLINK_NOFOLLOW)? {
        Place::Host(path) => task.job().remote().make_directory(task, path.at(), creation(task, mode)),
        Place::Node(spot) => spot.create(task, Body::Directory, creation(task, mode)).map(drop),
        Place::Open(_) => Err(Errno::EXIST),
    }
}

/// `mknodat(2)`, for FIFOs and regular files.
pub fn mknodat(task: &Task, directory: i32, path: Path, mode: u32) -> Result<(), Errno> {
    match mode & linux::S_IFMT {
        0 | linux::S_IFREG => {
            open(task, directory, &path.read_path(task)?, OpenFlags::CREAT | OpenFlags::EXCL, mode).map(drop)
        }
        linux::S_IFIFO => match find(task, directory, path, AT_SYMLINK_NOFOLLOW)? {
            Place::Host(path) => task.job().remote().make_fifo(task, path.at(), creation(task, mode)),
            Place::Node(spot) => spot.create(task, Body::Fifo(Pipe::new(task)), creation(task, mode)).map(drop),
            Place::Open(_) => Err(Errno::EXIST),
        },
        _ => Err(Errno::PERM),
    }
}

/// `symlinkat(2)`.
pub fn symlinkat(task: &Task, target: Path, directory: i32, path: Path) -> Result<(), Errno> {
    let target = Some(target.read_path(task)?).filter(|target| !target.is_empty()).ok_or(Errno::NOENT)?;
    match find(task, directory, path, AT_SYMLINK_NOFOLLOW)? {
        Place::Host(path) => task.job().remote().symlink(task, &target, path.at()),
        Place::Node(spot) => spot.create(task, Body::Link(target.into()), Creation { mode: 0o777, umask: 0 }).map(drop),
        Place::Open(_) => Err(Errno::EXIST),
    }
}

/// `readlinkat(2)`.
pub fn readlinkat(task: &Task, directory: i32, path: Path, address: u64, capacity: i32) -> Result<usize, Errno> {
    if capacity <= 0 {
        return Err(Errno::INVAL);
    }
    let flags = AT_SYMLINK_NOFOLLOW | if directory == AT_FDCWD { 0 } else { AT_EMPTY_PATH };
    let mut target = match find(task, directory, path, flags)? {
        Place::Host(path) => task.job().remote().read_link(task, path.at())?,
        Place::Node(spot) => spot.node()?.target(task)?,
        Place::Open(description) => description.downcast::<Handle>().ok_or(Errno::NOENT)?.node().target(task)?,
    };
    target.truncate(capacity as usize);
    UserSlice::new(address, target.len()).write(task, &target)?;
    Ok(target.len())
}

/// `linkat(2)`.
pub fn linkat(
    task: &Task,
    from_directory: i32,
    from: Path,
    to_directory: i32,
    to: Path,
    flags: u32,
) -> Result<(), Errno> {
    check_flags(flags, linux::AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)?;
    let follow = flags & linux::AT_SYMLINK_FOLLOW != 0;
    let from = find(task, from_directory, from, flags & AT_EMPTY_PATH | if follow { 0 } else { AT_SYMLINK_NOFOLLOW })?;
    match (from, find(task, to_directory, to, AT_SYMLINK_NOFOLLOW)?) {
        (Place::Host(from), Place::Host(to)) => task.job().remote().link(task, from.at(), to.at(), follow),
        (Place::Node(from), Place::Node(to)) => match from.node()?.inode().ok_or(Errno::XDEV)? {
            inode if inode.is_directory() => Err(Errno::PERM),
            inode => to.link(task, inode),
        },
        (Place::Open(from), Place::Node(to)) => to.link(task, from.downcast::<Opening>().ok_or(Errno::XDEV)?.inode()),
        (Place::Open(from), Place::Host(to)) if from.downcast::<Opening>().is_none() => {
            task.job().remote().link(task, At { directory: Some(&**from.file()), path: b"" }, to.at(), true)
        }
        _ => Err(Errno::XDEV),
    }
}

/// `unlinkat(2)`.
pub fn unlinkat(task: &Task, directory: i32, path: Path, flags: u32) -> Result<(), Errno> {
    check_flags(flags, linux::AT_REMOVEDIR)?;
    match find(task, directory, path, AT_SYMLINK_NOFOLLOW)? {
        Place::Host(path) => task.job().remote().remove(task, path.at(), flags != 0),
        Place::Node(spot) if spot.node()?.is_directory() && flags == 0 => Err(Errno::ISDIR),
        Place::Node(spot) => task.job().namespace().tree.remove(task, spot.name(task)?, flags != 0),
        Place::Open(_) => Err(Errno::PERM),
    }
}

/// `renameat2(2)`.
pub fn renameat2(
    task: &Task,
    from_directory: i32,
    from: Path,
    to_directory: i32,
    to: Path,
    flags: u32,
) -> Result<(), Errno> {
    let from = find(task, from_directory, from, AT_SYMLINK_NOFOLLOW)?;
    match (from, find(task, to_directory, to, AT_SYMLINK_NOFOLLOW)?) {
        (Place::Host(from), Place::Host(to)) => task.job().remote().rename(task, from.at(), to.at(), flags),
        (Place::Node(from), Place::Node(to)) if !from.node()?.is_directory() && to.wants_directory => {
            Err(Errno::NOTDIR)
        }
        (Place::Node(from), Place::Node(to)) => {
            task.job().namespace().tree.rename(task, from.name(task)?, to.name(task)?, flags)
        }
        _ => Err(Errno::XDEV),
    }
}

/// `getcwd(2)`. Unlike the libc function, it returns the length, terminator included.
pub fn getcwd(task: &Task, buffer: UserSlice) -> Result<usize, Errno> {
    let directory = task.files().directory();
    let mut path = directory.host.map_or_else(|| directory.path.to_vec(), |host| host.path(task));
    // This is how the host names a directory that has been removed.
    if path.ends_with(b" (deleted)") && *path != *directory.path {
        return Err(Errno::NOENT);
    }
    path.push(0);
    buffer.prefix(path.len()).ok_or(Errno::RANGE)?.write(task, &path)?;
    Ok(path.len())
}

/// `chdir(2)`.
pub fn chdir(task: &Task, path: Path) -> Result<(), Errno> {
    enter(task, AT_FDCWD, &path.read_path(task)?)
}

/// `fchdir(2)`.
pub fn fchdir(task: &Task, fd: i32) -> Result<(), Errno> {
    task.files().get_any(fd)?;
    enter(task, fd, b".")
}

fn enter(task: &Task, from: i32, path: &[u8]) -> Result<(), Errno> {
    let directory = open(task, from, path, OpenFlags::PATH | OpenFlags::DIRECTORY, 0)?;
    let path = directory.path(task);
    // Only a directory that may be searched has a `.`.
    let place = crate::files::namespace::resolve(task, AT_FDCWD, &[&path[..], b"/."].concat(), 0)?;
    super::attributes::check_access(task, &place, linux::X_OK, true)?;
    let host = matches!(place, Place::Host(_)).then_some(directory);
    task.files().set_directory(WorkingDirectory { path: path.into(), host });
    Ok(())
}

/// `umask(2)`.
pub fn umask(task: &Task, mask: u32) -> u32 {
    task.files().replace_umask(mask)
}
