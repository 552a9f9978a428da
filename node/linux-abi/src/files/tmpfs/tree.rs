//! The names of the memory file system.

use super::{Body, Inode};
use crate::files::metadata;
use crate::{Task, errno::Errno};
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use core::ops::Bound::Excluded;
use linux_raw_sys::general::{RENAME_EXCHANGE, RENAME_NOREPLACE, X_OK};

/// The most names that a job can have on a node.
pub const MAX_NAMES: usize = 4096;

/// The most entries that are listed at a time.
const BATCH: usize = 64;

/// A name in a directory.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    /// The directory.
    pub directory: &'a Arc<Inode>,
    /// The name.
    pub name: &'a [u8],
}

/// A directory's number, and a name in it.
type Key = (u64, Vec<u8>);

impl Name<'_> {
    fn key(self) -> Key {
        (self.directory.number(), self.name.to_vec())
    }
}

/// Every entry of every directory. One flat map makes a rename atomic, and a deep tree safe to drop.
#[derive(Default)]
pub struct Tree(spin::Mutex<Entries>);

#[derive(Default)]
struct Entries {
    files: BTreeMap<Key, Arc<Inode>>,
    /// The number of each directory's parent.
    parents: BTreeMap<u64, u64>,
}

impl Tree {
    /// A directory that is in no other.
    pub fn new_root(&self, job: &wire::job::Job, permissions: u32) -> Arc<Inode> {
        let root = Inode::new(job, Body::Directory, permissions);
        root.count_links(2);
        root
    }

    /// Makes the directories of the tidy relative `path`, below the empty `root`.
    pub fn make_path(&self, root: &Arc<Inode>, job: &wire::job::Job, path: &[u8]) {
        path.split(|&byte| byte == b'/').fold(root.clone(), |directory, name| {
            let child = Inode::new(job, Body::Directory, 0o700);
            self.0.lock().attach(Name { directory: &directory, name }, &child);
            child
        });
    }

    /// How many more names there is room for.
    pub fn room(&self) -> usize {
        MAX_NAMES.saturating_sub(self.0.lock().files.len())
    }

    /// The file that `directory` has under `name`.
    pub fn find(&self, task: &Task, directory: &Arc<Inode>, name: &[u8]) -> Result<Option<Arc<Inode>>, Errno> {
        metadata::check_access(task, &directory.stat(), X_OK)?;
        Ok(self.0.lock().files.get(&Name { directory, name }.key()).cloned())
    }

    /// Some of the entries of `directory` that sort after `after`, but for the first `skip`.
    pub fn entries(&self, directory: &Inode, after: &[u8], skip: usize) -> Vec<(Vec<u8>, Arc<Inode>)> {
        let entries = self.0.lock();
        let batch = entries.after(directory, after).skip(skip).take(BATCH);
        batch.map(|((_, name), inode)| (name.clone(), inode.clone())).collect()
    }

    /// Gives `inode` the name `at`. A directory must have none yet.
    pub fn insert(&self, task: &Task, at: Name, inode: &Arc<Inode>) -> Result<(), Errno> {
        let mut entries = self.0.lock();
        if entries.files.contains_key(&at.key()) {
            return Err(Errno::EXIST);
        }
        if !at.directory.is_linked() {
            return Err(Errno::NOENT);
        }
        if entries.files.len() >= MAX_NAMES {
            return Err(Errno::NOSPC);
        }
        entries.attach(at, inode);
        at.directory.touch(task);
        Ok(())
    }

    /// `rmdir(2)` if `directory`, and else `unlink(2)`.
    pub fn remove(&self, task: &Task, at: Name, directory: bool) -> Result<(), Errno> {
        let mut entries = self.0.lock();
        let inode = entries.files.get(&at.key()).ok_or(Errno::NOENT)?.clone();
        entries.check_removable(&inode, directory)?;
        entries.detach(at, &inode);
        at.directory.touch(task);
        Ok(())
    }

    /// `renameat2(2)`.
    pub fn rename(&self, task: &Task, from: Name, to: Name, flags: u32) -> Result<(), Errno> {
        let mut entries = self.0.lock();
        let moved = entries.files.get(&from.key()).filter(|_| to.directory.is_linked()).ok_or(Errno::NOENT)?.clone();
        let replaced = entries.files.get(&to.key()).cloned();
        match (flags, &replaced) {
            _ if entries.contains(&moved, to.directory) => return Err(Errno::INVAL),
            (RENAME_NOREPLACE, Some(_)) => return Err(Errno::EXIST),
            (RENAME_EXCHANGE, None) => return Err(Errno::NOENT),
            (0 | RENAME_EXCHANGE, Some(replaced)) if Arc::ptr_eq(replaced, &moved) => return Ok(()),
            (0, Some(replaced)) => entries.check_removable(replaced, moved.is_directory())?,
            (RENAME_EXCHANGE, Some(replaced)) if !entries.contains(replaced, from.directory) => {}
            (0 | RENAME_NOREPLACE, None) => {}
            _ => return Err(Errno::INVAL),
        }
        entries.detach(from, &moved);
        if let Some(replaced) = replaced {
            entries.detach(to, &replaced);
            if flags == RENAME_EXCHANGE {
                entries.attach(from, &replaced);
            }
        }
        entries.attach(to, &moved);
        from.directory.touch(task);
        to.directory.touch(task);
        Ok(())
    }
}

impl Entries {
    fn after(&self, directory: &Inode, name: &[u8]) -> impl Iterator<Item = (&Key, &Arc<Inode>)> {
        let number = directory.number();
        self.files.range((Excluded((number, name.to_vec())), Excluded((number + 1, Vec::new()))))
    }

    /// Whether `directory` is `ancestor`, or somewhere below it.
    fn contains(&self, ancestor: &Inode, directory: &Inode) -> bool {
        let mut line = core::iter::successors(Some(directory.number()), |number| self.parents.get(number).copied());
        line.any(|number| number == ancestor.number())
    }

    fn check_removable(&self, inode: &Inode, as_directory: bool) -> Result<(), Errno> {
        match (inode.is_directory(), as_directory) {
            (true, false) => Err(Errno::ISDIR),
            (false, true) => Err(Errno::NOTDIR),
            (true, true) if self.after(inode, b"").next().is_some() => Err(Errno::NOTEMPTY),
            _ => Ok(()),
        }
    }

    fn attach(&mut self, at: Name, inode: &Arc<Inode>) {
        self.files.insert(at.key(), inode.clone());
        if inode.is_directory() {
            self.parents.insert(inode.number(), at.directory.number());
        }
        count_links(at, inode, 1);
    }

    fn detach(&mut self, at: Name, inode: &Inode) {
        self.files.remove(&at.key());
        self.parents.remove(&inode.number());
        count_links(at, inode, -1);
    }
}

/// A directory's `.` and `..` come and go with its name.
fn count_links(at: Name, inode: &Inode, sign: i32) {
    inode.count_links(sign);
    if inode.is_directory() {
        inode.count_links(sign);
        at.directory.count_links(sign);
    }
}
