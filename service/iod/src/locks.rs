//! Record locks and `flock(2)`.
//!
//! A POSIX lock belongs to a process, and all of iod is one. So each process of a node gets an opening of its own of
//! the file, and its locks are that opening's (`F_OFD_SETLK`). The host's kernel then keeps ranks apart, from each
//! other and from every other user of the file. It detects no deadlock among such locks.

use crate::handles::{Open, proc_path};
use crate::{lock, sys};
use rustix::fs::{self, FlockOperation, Mode, OFlags};
use rustix::io::{self, Errno};
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, atomic::Ordering};
use wire::io::{Lock, LockKind, LockOwner};
use wire::{Nid, Rank};

/// The processes that have locked a file, by node and process id.
pub type Holders = HashMap<(Nid, u32), Holder>;

/// The opening that holds one process's locks.
pub struct Holder {
    rank: Rank,
    fd: Arc<OwnedFd>,
}

/// The removal of all of an opening's record locks.
const EVERYTHING: Lock = Lock { owner: LockOwner::Opening, kind: LockKind::Unlock, range: 0..=Lock::END };

/// Sets or removes a lock for `node`, or fails with `EAGAIN`.
pub fn set(node: Nid, open: &Open, wanted: &Lock) -> io::Result<()> {
    if wanted.kind != LockKind::Unlock {
        if open.closed.load(Ordering::Relaxed) {
            return Err(Errno::BADF);
        }
        open.locked.store(true, Ordering::Relaxed);
    }
    match wanted.owner {
        LockOwner::Flock => fs::flock(
            &open.fd,
            match wanted.kind {
                LockKind::Unlock => FlockOperation::NonBlockingUnlock,
                LockKind::Shared => FlockOperation::NonBlockingLockShared,
                LockKind::Exclusive => FlockOperation::NonBlockingLockExclusive,
            },
        ),
        LockOwner::Opening => sys::set_lock(&open.fd, wanted),
        LockOwner::Process(pid) if wanted.kind == LockKind::Unlock => {
            let mut holders = lock(&open.inode.holders);
            let Some(holder) = holders.get(&(node, pid)) else { return Ok(()) };
            sys::set_lock(&holder.fd, wanted)?;
            if wanted.range == EVERYTHING.range {
                holders.remove(&(node, pid));
            }
            Ok(())
        }
        LockOwner::Process(pid) => {
            let forbidden = if wanted.kind == LockKind::Shared { OFlags::WRONLY } else { OFlags::RDONLY };
            if *lock(&open.flags) & OFlags::ACCMODE == forbidden {
                return Err(Errno::BADF);
            }
            sys::set_lock(&*holder(open, pid)?, wanted)
        }
    }
}

/// A lock that is in the way of `wanted`. Its owner is named if it is a process of this job or a plain one of the host.
pub fn conflict(open: &Open, wanted: &Lock) -> io::Result<Option<Lock>> {
    let own = match wanted.owner {
        LockOwner::Process(pid) => Some(holder(open, pid)?),
        LockOwner::Opening => None,
        LockOwner::Flock => return Err(Errno::INVAL),
    };
    let Some(mut found) = sys::get_lock(own.as_deref().unwrap_or(&open.fd), wanted)? else { return Ok(None) };
    if found.owner == LockOwner::Opening {
        // The kernel does not say which opening has the lock, but that is the only one which cannot see it.
        let sees_it =
            |holder: &Holder| sys::get_lock(&holder.fd, wanted).is_ok_and(|seen| seen.as_ref() == Some(&found));
        let holders = lock(&open.inode.holders);
        if let Some((&(_, pid), _)) = holders.iter().find(|(_, holder)| !sees_it(holder)) {
            found.owner = LockOwner::Process(pid);
        }
    }
    Ok(Some(found))
}

/// Removes the locks of an opening that is being closed and, if its rank has `ended`, those of the rank's processes.
/// Closing would do as much, but only once no worker has the descriptor in hand.
pub fn abandon(open: &Open, ended: bool) {
    let _ = fs::flock(&open.fd, FlockOperation::NonBlockingUnlock);
    let _ = sys::set_lock(&open.fd, &EVERYTHING);
    if ended {
        lock(&open.inode.holders).retain(|_, holder| holder.rank != open.owner.rank);
    }
}

/// The opening that holds the locks of process `pid`.
fn holder(open: &Open, pid: u32) -> io::Result<Arc<OwnedFd>> {
    let mut holders = lock(&open.inode.holders);
    if let Some(holder) = holders.get(&(open.owner.node, pid)) {
        return Ok(holder.fd.clone());
    }
    // The process may go on to lock through a descriptor with another access mode, so this one allows all that it can.
    // If the file's permissions now allow nothing, the rank's own opening must do.
    let reopen = |access| {
        fs::open(proc_path(&open.fd), access | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY, Mode::empty())
    };
    let access = *lock(&open.flags) & OFlags::ACCMODE;
    let fd = match reopen(OFlags::RDWR).or_else(|_| reopen(access)) {
        Err(Errno::MFILE | Errno::NFILE) => return Err(Errno::NOLCK),
        other => Arc::new(other.or_else(|_| io::fcntl_dupfd_cloexec(&open.fd, 0))?),
    };
    holders.insert((open.owner.node, pid), Holder { rank: open.owner.rank, fd: fd.clone() });
    Ok(fd)
}
