//! A file of the memory file system, apart from its names.

use super::Opening;
use super::contents::Contents;
use super::locker::SharedLocks;
use crate::files::metadata::{self, PERMISSIONS, Volume};
use crate::files::{Change, Creation, File, NewTime, OpenFlags, Stat, pipe::Pipe, unix::Port};
use crate::{Task, errno::Errno};
use alloc::sync::{Arc, Weak};
use alloc::{boxed::Box, vec::Vec};
use linux_raw_sys::general::{S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG, S_IFSOCK};

/// The unit of `st_blocks`.
const SECTOR: u64 = 512;

/// What kind of file an inode is.
pub enum Body {
    /// A regular file.
    Regular(spin::Mutex<Contents>),
    /// A directory. Its entries are in the [`Tree`](super::Tree).
    Directory,
    /// A symbolic link to this path.
    Link(Box<[u8]>),
    /// A named pipe.
    Fifo(Arc<Pipe>),
    /// The name of a Unix socket.
    Socket(Weak<Port>),
}

impl Body {
    /// An empty regular file.
    pub fn regular(task: &Task) -> Self {
        Self::memfd(task, false)
    }

    /// An empty regular file, which can be sealed if `sealable`.
    pub fn memfd(task: &Task, sealable: bool) -> Self {
        Self::Regular(spin::Mutex::new(Contents::new(task.job().pool().clone(), sealable)))
    }

    fn kind(&self) -> u32 {
        match self {
            Self::Regular(_) => S_IFREG,
            Self::Directory => S_IFDIR,
            Self::Link(_) => S_IFLNK,
            Self::Fifo(_) => S_IFIFO,
            Self::Socket(_) => S_IFSOCK,
        }
    }
}

/// A file. It lives while it has a name, is open or is mapped.
pub struct Inode {
    number: u64,
    body: Body,
    /// All but the size.
    attributes: spin::Mutex<Stat>,
    pub(super) locks: SharedLocks,
}

impl Inode {
    /// A file that has no name yet, dated at the launch of `job`.
    pub(super) fn new(job: &wire::job::Job, body: Body, permissions: u32) -> Arc<Self> {
        let number = metadata::unique_number();
        let stat = Stat { links: 0, ..metadata::new_stat(job, Volume::Memory, number, body.kind() | permissions) };
        Arc::new(Self { number, body, attributes: spin::Mutex::new(stat), locks: SharedLocks::default() })
    }

    /// A new file that has no name yet.
    pub fn create(task: &Task, body: Body, creation: Creation) -> Arc<Self> {
        let inode = Self::new(task.job().description(), body, creation.mode & !creation.umask & PERMISSIONS);
        inode.update(task, |stat| (stat.accessed, stat.modified) = (stat.changed, stat.changed));
        inode
    }

    /// Its number.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// What kind of file it is.
    pub fn body(&self) -> &Body {
        &self.body
    }

    /// Its type: one of the `S_IF*` values.
    pub fn kind(&self) -> u32 {
        self.body.kind()
    }

    /// Whether it is a directory.
    pub fn is_directory(&self) -> bool {
        matches!(self.body, Body::Directory)
    }

    /// Its data.
    pub fn contents(&self) -> Result<spin::MutexGuard<'_, Contents>, Errno> {
        match &self.body {
            Body::Regular(contents) => Ok(contents.lock()),
            Body::Directory => Err(Errno::ISDIR),
            _ => Err(Errno::INVAL),
        }
    }

    /// `readlink(2)`.
    pub fn target(&self) -> Result<Vec<u8>, Errno> {
        if let Body::Link(target) = &self.body { Ok(target.to_vec()) } else { Err(Errno::INVAL) }
    }

    /// `stat(2)`.
    pub fn stat(&self) -> Stat {
        let (size, footprint) = match &self.body {
            Body::Link(target) => (target.len() as u64, 0),
            _ => self.contents().map_or((0, 0), |contents| (contents.size(), contents.footprint())),
        };
        Stat { size, blocks: footprint / SECTOR, ..*self.attributes.lock() }
    }

    /// Opens it, unless it is a directory. The caller has checked the permissions.
    pub fn open(self: &Arc<Self>, task: &Task, flags: OpenFlags) -> Result<Arc<dyn File>, Errno> {
        match &self.body {
            Body::Regular(_) if flags.contains(OpenFlags::TRUNC) => self.change(task, Change::Size(0))?,
            Body::Regular(_) => {}
            Body::Fifo(pipe) => return pipe.open_named(task, flags),
            _ => return Err(Errno::NXIO),
        }
        Ok(Arc::new(Opening::new(self)))
    }

    /// Changes its attributes. Every file is the user's, unless that is root, so only a new owner needs a right.
    pub fn change(&self, task: &Task, change: Change) -> Result<(), Errno> {
        match change {
            Change::Mode(mode) => self.update(task, |stat| stat.mode = self.kind() | mode & PERMISSIONS),
            Change::Owner(uid, gid) => {
                let user = task.job().description().user.uid;
                let keeps = uid.is_none_or(|uid| uid == user) && gid.is_none_or(|gid| metadata::is_in_group(task, gid));
                if user != 0 && !keeps {
                    return Err(Errno::PERM);
                }
                self.update(task, |stat| (stat.uid, stat.gid) = (uid.unwrap_or(stat.uid), gid.unwrap_or(stat.gid)));
            }
            Change::Times(accessed, modified) => self.update(task, |stat| {
                for (time, new) in [(&mut stat.accessed, accessed), (&mut stat.modified, modified)] {
                    match new {
                        NewTime::Keep => {}
                        NewTime::Now => *time = stat.changed,
                        NewTime::At(new) => *time = new,
                    }
                }
            }),
            Change::Size(size) => {
                self.contents()?.resize(size)?;
                self.touch(task);
            }
        }
        Ok(())
    }

    /// Notes that its data has changed.
    pub(super) fn touch(&self, task: &Task) {
        self.update(task, |stat| stat.modified = stat.changed);
    }

    /// Adds to its count of links.
    pub(super) fn count_links(&self, more: i32) {
        let mut stat = self.attributes.lock();
        stat.links = stat.links.saturating_add_signed(more);
    }

    /// Whether it has a name.
    pub fn is_linked(&self) -> bool {
        self.attributes.lock().links > 0
    }

    /// Applies `change` to attributes whose time of change is the present.
    fn update(&self, task: &Task, change: impl FnOnce(&mut Stat)) {
        let mut stat = self.attributes.lock();
        stat.changed = metadata::now(task);
        change(&mut stat);
    }
}
