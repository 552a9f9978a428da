//! The things that have a path on the node.

use super::generated::{Generator, Listing};
use super::tmpfs::{self, Inode};
use super::{Change, Description, Entry, File, Lock, Seek, Sink, Stat, StatFs, Transfer};
use super::{device::Device, metadata, metadata::Volume, path, tmpfs::Locker};
use crate::wait::Mutex;
use crate::{Task, errno::Errno};
use alloc::{borrow::Cow, boxed::Box, sync::Arc, vec::Vec};
use linux_raw_sys::general::{DT_DIR, PROC_SUPER_MAGIC, S_IFDIR, S_IFLNK, S_IFREG, SYSFS_MAGIC};

/// A file that the node serves.
#[derive(Clone)]
pub enum Node {
    /// One of the memory file system's.
    Memory(Arc<Inode>),
    /// A device.
    Device(Device),
    /// A directory whose entries are made when they are wanted.
    Directory(fn(&Task, u32) -> Result<Listing, Errno>, u32),
    /// A file whose text is made when it is read.
    Text(Generator),
    /// A symbolic link whose target is made when it is followed.
    Link(Generator),
    /// A link that leads to an open file, whether or not that has a name.
    Descriptor(Arc<Description>),
}

impl Node {
    /// Its inode, if it is in the memory file system.
    pub fn inode(&self) -> Option<&Arc<Inode>> {
        if let Node::Memory(inode) = self { Some(inode) } else { None }
    }

    /// Its type: one of the `S_IF*` values.
    pub fn kind(&self) -> u32 {
        match self {
            Node::Memory(inode) => inode.kind(),
            Node::Device(device) => device.status().kind(),
            Node::Directory(..) => S_IFDIR,
            Node::Text(_) => S_IFREG,
            Node::Link(_) | Node::Descriptor(_) => S_IFLNK,
        }
    }

    /// Whether it is a directory.
    pub fn is_directory(&self) -> bool {
        self.kind() == S_IFDIR
    }

    /// Whether it is a symbolic link.
    pub fn is_link(&self) -> bool {
        self.kind() == S_IFLNK
    }

    /// `lstat(2)`, for the node at `path`.
    pub fn stat(&self, task: &Task, path: &[u8]) -> Stat {
        let permissions = match self {
            Node::Memory(inode) => return inode.stat(),
            Node::Device(device) => return device.status(),
            Node::Directory(..) => 0o555,
            Node::Text(_) => 0o444,
            Node::Link(_) | Node::Descriptor(_) => 0o777,
        };
        metadata::new_stat(task.job().description(), Volume::Generated, path::hash(path), self.kind() | permissions)
    }

    /// `statfs(2)`, for the node at `path`.
    pub fn stat_fs(&self, task: &Task, path: &[u8]) -> StatFs {
        match self {
            Node::Memory(_) | Node::Device(_) => tmpfs::stat_fs(task),
            _ => metadata::new_stat_fs(if path.starts_with(b"/sys") { SYSFS_MAGIC } else { PROC_SUPER_MAGIC }),
        }
    }

    /// Changes its attributes.
    pub fn change(&self, task: &Task, change: Change) -> Result<(), Errno> {
        self.inode().ok_or(Errno::PERM)?.change(task, change)
    }

    /// `readlink(2)`.
    pub fn target(&self, task: &Task) -> Result<Vec<u8>, Errno> {
        match self {
            Node::Memory(inode) => inode.target(),
            Node::Link(generator) => generator.generate(task),
            Node::Descriptor(description) => Ok(description.path(task)),
            _ => Err(Errno::INVAL),
        }
    }

    /// Its entry `name`.
    pub fn child(&self, task: &Task, name: &[u8]) -> Result<Option<Node>, Errno> {
        match self {
            Node::Memory(inode) => Ok(task.job().namespace().tree.find(task, inode, name)?.map(Node::Memory)),
            Node::Directory(list, key) => {
                Ok(list(task, *key)?.into_iter().find(|(entry, _)| entry.as_bytes() == name).map(|(_, node)| node))
            }
            _ => Err(Errno::NOTDIR),
        }
    }
}

/// Where the listing of a directory has got to.
#[derive(Default)]
struct Cursor {
    /// How many entries have been given, `.` and `..` first.
    index: u64,
    /// The last of them. In the memory file system, the listing goes on after it, whatever was removed meanwhile.
    last: Option<Vec<u8>>,
}

/// An open directory, or any node that was opened with `O_PATH`.
pub struct Handle {
    node: Node,
    path: Box<[u8]>,
    cursor: Mutex<Cursor>,
    locker: Option<Locker>,
}

impl Handle {
    /// Opens `node`, which is at `path`.
    pub fn new(node: Node, path: &[u8]) -> Self {
        Self { locker: node.inode().map(Locker::new), node, path: path.into(), cursor: Mutex::default() }
    }

    /// What it refers to.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Some of the entries from `cursor`, which is past `.` and `..`.
    fn entries(&self, task: &Task, cursor: &Cursor) -> Result<Vec<(Vec<u8>, Node)>, Errno> {
        let given = cursor.index as usize - 2;
        match &self.node {
            Node::Memory(inode) => {
                let (after, skip) = cursor.last.as_ref().map_or((&[][..], given), |last| (last, 0));
                let entries = task.job().namespace().tree.entries(inode, after, skip);
                Ok(entries.into_iter().map(|(name, inode)| (name, Node::Memory(inode))).collect())
            }
            Node::Directory(list, key) => {
                let named = |(name, node): (Cow<str>, Node)| (name.into_owned().into_bytes(), node);
                Ok(list(task, *key)?.into_iter().skip(given).map(named).collect())
            }
            _ => Err(Errno::NOTDIR),
        }
    }
}

impl File for Handle {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        Ok(self.node.stat(task, &self.path))
    }

    fn stat_fs(&self, task: &Task) -> Result<StatFs, Errno> {
        Ok(self.node.stat_fs(task, &self.path))
    }

    fn read(&self, _: &Task, _: &mut Sink, _: Transfer) -> Result<usize, Errno> {
        Err(Errno::ISDIR)
    }

    fn seek(&self, task: &Task, to: Seek) -> Result<u64, Errno> {
        let mut cursor = self.cursor.lock(task)?;
        let index = metadata::seek(cursor.index, 0, to)?;
        if index != cursor.index {
            *cursor = Cursor { index, last: None };
        }
        Ok(index)
    }

    fn list(&self, task: &Task, accept: &mut dyn FnMut(Entry) -> bool) -> Result<(), Errno> {
        let mut cursor = self.cursor.lock(task)?;
        let inode = self.node.stat(task, &self.path).inode;
        for name in [&b"."[..], b".."].into_iter().skip(cursor.index as usize) {
            if !accept(Entry { inode, next: cursor.index + 1, kind: DT_DIR as u8, name }) {
                return Ok(());
            }
            cursor.index += 1;
        }
        for (name, node) in self.entries(task, &cursor)? {
            let stat = node.stat(task, &path::join(&self.path, &name));
            let kind = metadata::entry_kind(stat.mode);
            if !accept(Entry { inode: stat.inode, next: cursor.index + 1, kind, name: &name }) {
                break;
            }
            *cursor = Cursor { index: cursor.index + 1, last: Some(name) };
        }
        Ok(())
    }

    fn change(&self, task: &Task, change: Change) -> Result<(), Errno> {
        self.node.change(task, change)
    }

    fn sync(&self, _: &Task, _: bool) -> Result<(), Errno> {
        Ok(())
    }

    fn lock(&self, task: &Task, lock: Lock, wait: bool) -> Result<(), Errno> {
        self.locker.as_ref().ok_or(Errno::NOLCK)?.lock(task, &lock, wait)
    }
}
