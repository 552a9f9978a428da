//! The paths and sockets that the node does not serve itself.

use super::{Change, Creation, File, OpenFlags, Stat, StatFs};
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec::Vec};

/// A path, as the `*at` calls take it. It is not empty, and may hold `..` and symbolic links.
#[derive(Clone, Copy)]
pub struct At<'a> {
    /// Where `path` starts: a file that the same [`FileSystem`] opened. `None` if, and only if, `path` is absolute.
    pub directory: Option<&'a dyn File>,
    /// The path.
    pub path: &'a [u8],
}

/// Operations on paths, each as its system call. `follow` is about a symbolic link that comes last.
pub trait FileSystem: Send + Sync {
    /// `openat(2)`.
    fn open(&self, task: &Task, at: At, flags: OpenFlags, creation: Creation) -> Result<Arc<dyn File>, Errno>;
    /// `fstatat(2)`.
    fn stat(&self, task: &Task, at: At, follow: bool) -> Result<Stat, Errno>;
    /// `statfs(2)`.
    fn stat_fs(&self, task: &Task, at: At) -> Result<StatFs, Errno>;
    /// `faccessat2(2)`.
    fn access(&self, task: &Task, at: At, mode: u32, follow: bool) -> Result<(), Errno>;
    /// `readlinkat(2)`.
    fn read_link(&self, task: &Task, at: At) -> Result<Vec<u8>, Errno>;
    /// `mkdirat(2)`.
    fn make_directory(&self, task: &Task, at: At, creation: Creation) -> Result<(), Errno>;
    /// `mkfifoat(3)`.
    fn make_fifo(&self, task: &Task, at: At, creation: Creation) -> Result<(), Errno>;
    /// `symlinkat(2)`.
    fn symlink(&self, task: &Task, target: &[u8], at: At) -> Result<(), Errno>;
    /// `linkat(2)`. Here `from` may have an empty path, which stands for its `directory`, a file of any kind.
    fn link(&self, task: &Task, from: At, to: At, follow: bool) -> Result<(), Errno>;
    /// `unlinkat(2)`, with `AT_REMOVEDIR` if `directory`.
    fn remove(&self, task: &Task, at: At, directory: bool) -> Result<(), Errno>;
    /// `renameat2(2)`.
    fn rename(&self, task: &Task, from: At, to: At, flags: u32) -> Result<(), Errno>;
    /// `fchmodat(2)`, `fchownat(2)`, `utimensat(2)` and `truncate(2)`.
    fn change(&self, task: &Task, at: At, change: Change, follow: bool) -> Result<(), Errno>;
    /// `socket(2)`, for every family but `AF_UNIX`. `kind` is free of flags.
    fn socket(&self, task: &Task, family: u32, kind: u32, protocol: u32) -> Result<Arc<dyn File>, Errno>;
}
