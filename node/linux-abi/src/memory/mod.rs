//! Memory. Nothing is paged in on demand: whatever a process can reach has its frames already.

mod allocator;
mod area;
pub(crate) mod calls;
mod frames;
mod map;
pub(crate) mod peer;
pub(crate) mod policy;
pub(crate) mod segments;
#[cfg(test)]
mod tests;

pub use allocator::{Allocator, Reclaim, Usage};
pub use area::Mapping;
pub(crate) use area::{Area, Object};
pub use frames::{Frames, Pages};
pub(crate) use map::{Map, Verdict};

use crate::platform::{Platform, Space};
use crate::wait::{Mutex, MutexGuard, Patience};
use crate::{Rank, Task, errno::Errno};
use alloc::sync::Arc;
use qk_abi::layout::PAGE;

/// An address space: a process's own, or after `vfork` its parent's.
pub(crate) struct Memory {
    space: Arc<dyn Space>,
    map: Mutex<Map>,
}

impl Memory {
    /// An address space with nothing in it.
    pub fn new(platform: &dyn Platform, rank: &Rank) -> Result<Arc<Self>, Errno> {
        let space = platform.new_space(rank.local())?;
        Ok(Arc::new(Self { map: Mutex::new(Map::new(space.clone(), rank.memory().clone())), space }))
    }

    /// Its page tables.
    pub fn space(&self) -> &Arc<dyn Space> {
        &self.space
    }

    /// Its mappings.
    pub fn lock(&self, task: &Task) -> Result<MutexGuard<'_, Map>, Errno> {
        self.map.lock(task)
    }

    /// Its mappings, for a thread that has been killed and still needs them.
    pub fn lock_regardless(&self, task: &Task) -> MutexGuard<'_, Map> {
        self.map.lock_with(task, Patience::Uninterruptible).expect("nothing interrupts the wait")
    }
}

/// The start of the page that holds `address`.
pub(crate) fn page_of(address: u64) -> u64 {
    address - address % PAGE
}
