//! Opening a path, wherever it is served.

use super::hosts::{self, Hosts};
use super::namespace::{Place, resolve};
use super::table::WorkingDirectory;
use super::{Creation, Description, FileSystem, OpenFlags, metadata};
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use linux_raw_sys::general::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, R_OK, S_IFDIR, S_IFREG, X_OK};

/// How to make a file that `task` asks to have `mode`.
pub fn creation(task: &Task, mode: u32) -> Creation {
    Creation { mode: mode & metadata::PERMISSIONS, umask: task.files().umask() }
}

/// `openat(2)`, without the descriptor.
pub fn open(task: &Task, directory: i32, path: &[u8], flags: OpenFlags, mode: u32) -> Result<Arc<Description>, Errno> {
    let flags = if flags.contains(OpenFlags::PATH) {
        flags & (OpenFlags::PATH | OpenFlags::DIRECTORY | OpenFlags::NOFOLLOW | OpenFlags::CLOEXEC)
    } else {
        flags | OpenFlags::LARGEFILE
    };
    if flags.contains(OpenFlags::CREAT | OpenFlags::DIRECTORY)
        || flags.contains(OpenFlags::TMPFILE) && !flags.writable()
    {
        return Err(Errno::INVAL);
    }
    let stops = flags.contains(OpenFlags::NOFOLLOW) || flags.contains(OpenFlags::CREAT | OpenFlags::EXCL);
    loop {
        let place = resolve(task, directory, path, if stops { AT_SYMLINK_NOFOLLOW } else { 0 })?;
        if let Some(description) = open_place(task, &place, flags, creation(task, mode))? {
            return Ok(description);
        }
    }
}

/// `None` if the path must be looked up again.
fn open_place(
    task: &Task,
    place: &Place,
    flags: OpenFlags,
    creation: Creation,
) -> Result<Option<Arc<Description>>, Errno> {
    Ok(match place {
        Place::Host(path) => {
            let (mut file, name) = (task.job().remote().open(task, path.at(), flags, creation)?, path.name());
            if name == hosts::PATH && flags.access() == R_OK {
                file = Arc::new(Hosts::new(task, file));
            }
            Some(Description::new(file, flags, name))
        }
        Place::Node(spot) => {
            spot.open(task, flags, creation)?.map(|file| Description::new(file, flags, &spot.path[..]))
        }
        Place::Open(old) => {
            if flags.contains(OpenFlags::DIRECTORY) && old.stat(task)?.kind() != S_IFDIR {
                return Err(Errno::NOTDIR);
            }
            let file = match old.file().reopen(task, flags)? {
                Some(file) => file,
                None if flags.access() & !old.flags().access() == 0 => old.file().clone(),
                None => return Err(Errno::ACCESS),
            };
            Some(Description::new(file, flags, old.name()))
        }
    })
}

/// Holds on to the directory that a rank starts in, if it is the host's. If that fails its name must do.
pub fn open_working_directory(task: &Task) {
    if let Ok(place @ Place::Host(_)) = resolve(task, AT_FDCWD, b".", 0)
        && let Ok(host) = open_place(task, &place, OpenFlags::PATH | OpenFlags::DIRECTORY, Creation::default())
    {
        task.files().set_directory(WorkingDirectory { host, ..task.files().directory() });
    }
}

/// Opens a program for `execveat(2)`, whose arguments these are.
pub fn open_program(task: &Task, directory: i32, path: &[u8], flags: u32) -> Result<Arc<Description>, Errno> {
    if flags & !(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0 {
        return Err(Errno::INVAL);
    }
    // Without `O_NONBLOCK`, a FIFO would make this wait.
    let mut how = OpenFlags::NONBLOCK;
    how.set(OpenFlags::NOFOLLOW, flags & AT_SYMLINK_NOFOLLOW != 0);
    let place = resolve(task, directory, path, flags)?;
    let program = open_place(task, &place, how, Creation::default())?.ok_or(Errno::NOENT)?;
    let stat = program.stat(task)?;
    if stat.kind() != S_IFREG {
        return Err(Errno::ACCESS);
    }
    // The mode is not the last word on the host, which may have an access list.
    metadata::check_access(task, &stat, X_OK).or_else(|denied| match place {
        Place::Host(path) => task.job().remote().access(task, path.at(), X_OK, true),
        _ => Err(denied),
    })?;
    Ok(program)
}
