//! The memory file system, which holds `/dev/shm`, the scratch directory and `memfd_create`'s files. Data is in frames
//! of the job's pool; only names and attributes are on the kernel's heap.
//!
//! Locks are taken in this order: the [`Tree`], an opening's position, a file's contents, its attributes.

mod contents;
mod inode;
mod locker;
mod locks;
mod opening;
mod tree;

pub use inode::{Body, Inode};
pub use locker::Locker;
pub use opening::Opening;
pub use tree::{Name, Tree};

use super::{StatFs, metadata};
use crate::Task;
use linux_raw_sys::general::TMPFS_MAGIC;
use qk_abi::layout::PAGE;

/// `statfs(2)`.
pub fn stat_fs(task: &Task) -> StatFs {
    let pool = task.job().pool().usage();
    StatFs {
        blocks: pool.total / PAGE,
        free_blocks: pool.free() / PAGE,
        available_blocks: pool.free() / PAGE,
        files: tree::MAX_NAMES as u64,
        free_files: task.job().namespace().tree.room() as u64,
        ..metadata::new_stat_fs(TMPFS_MAGIC)
    }
}
