//! What the processes of one rank share.

use crate::memory::Allocator;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wire::Cores;

/// One of the job's ranks on this node.
pub struct Rank {
    id: wire::Rank,
    local: u32,
    cores: Cores,
    memory: Arc<Allocator>,
    forwarded_calls: AtomicU64,
}

impl Rank {
    /// Its place in the job.
    pub fn id(&self) -> wire::Rank {
        self.id
    }

    /// Its place on the node.
    pub fn local(&self) -> u32 {
        self.local
    }

    /// Its cores.
    pub fn cores(&self) -> Cores {
        self.cores
    }

    /// Its share of memory.
    pub fn memory(&self) -> &Arc<Allocator> {
        &self.memory
    }

    /// Counts a request to iod, for the report.
    pub fn count_forwarded_call(&self) {
        self.forwarded_calls.fetch_add(1, Relaxed);
    }
}
