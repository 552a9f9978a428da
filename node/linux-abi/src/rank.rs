//! What the processes of one rank share.

use crate::errno::Errno;
use crate::memory::Allocator;
use crate::platform::{Instant, Platform};
use crate::process::cores::Load;
use crate::syscall::Sysno;
use alloc::{format, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::RankGrant;
use wire::ending::{Ending, RankEnd, Usage};
use wire::job::Resources;
use wire::{Cores, NodeRanks};

/// The most processes that a rank may have, counting those that wait to be reaped.
pub(crate) const MAX_PROCESSES: usize = 128;

/// The most threads that a rank may have, in all its processes.
pub(crate) const MAX_THREADS: usize = 1024;

/// One of the job's ranks on this node.
pub struct Rank {
    id: wire::Rank,
    local: u32,
    cores: Cores,
    memory: Arc<Allocator>,
    started: Instant,
    forwarded_calls: AtomicU64,
    pub(crate) load: Load,
    /// It may be taken while the process table is held, and nothing may be taken under it.
    pub(crate) life: spin::Mutex<Life>,
}

/// How far a rank is from its end, and what will be said about it then.
#[derive(Default)]
pub(crate) struct Life {
    /// How its first process ended. From then on it gets no new ones.
    pub ending: Option<Ending>,
    pub processes: usize,
    pub threads: usize,
    /// Of the threads that have ended.
    pub cpu_time: u64,
    unimplemented: Option<u64>,
    refused_bytes: Option<u64>,
    /// Whether those were asked of its own share, rather than of the pool.
    refused_from_share: bool,
    pub findings: crate::postmortem::Findings,
    /// With `-strace`, its standard error as it was at its start.
    pub trace_output: Option<Arc<crate::files::Description>>,
}

impl Rank {
    pub(crate) fn new(platform: &Arc<dyn Platform>, node: NodeRanks, id: wire::Rank, grant: &RankGrant) -> Self {
        Self {
            id,
            local: id.0 - node.first.0,
            cores: grant.cores,
            memory: Allocator::new(platform.clone(), &grant.memory),
            started: platform.now(),
            forwarded_calls: AtomicU64::new(0),
            load: Load::new(grant.cores),
            life: spin::Mutex::default(),
        }
    }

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

    /// How many requests it has sent to iod.
    pub fn forwarded_calls(&self) -> u64 {
        self.forwarded_calls.load(Relaxed)
    }

    /// Notes that it could not have `bytes` of memory, and gives the error for that.
    pub(crate) fn refuse(&self, bytes: u64) -> Errno {
        let mut life = self.life.lock();
        (life.refused_bytes, life.refused_from_share) = (Some(bytes), true);
        Errno::NOMEM
    }

    /// Notes that it could not have `bytes` of the job's pool.
    pub(crate) fn note_full_pool(&self, bytes: u64) {
        let mut life = self.life.lock();
        (life.refused_bytes, life.refused_from_share) = (Some(bytes), false);
    }

    /// Notes that it needed the system call `number`, or a part of it, that is not implemented, and gives the error.
    pub(crate) fn lacks(&self, number: u64) -> Errno {
        self.life.lock().unimplemented = Some(number);
        Errno::NOSYS
    }

    /// What the PCT is told once it has no process left.
    pub(crate) fn end(&self, ending: Ending, now: Instant, resources: Resources) -> RankEnd {
        let mut life = self.life.lock();
        let remains = core::mem::take(&mut life.findings.remains).into();
        let name =
            |number: u64| Sysno::new(number as usize).map_or(format!("number {number}"), |call| call.name().into());
        let usage = Usage {
            cores: Vec::new(),
            elapsed: now.0.saturating_sub(self.started.0),
            cpu_time: life.cpu_time,
            peak_memory: self.memory.usage().peak,
            page_size: if resources.small_pages { PAGE } else { LARGE_PAGE },
            forwarded_calls: self.forwarded_calls.load(Relaxed),
            reached_heap_limit: life.refused_from_share && resources.heap.is_some(),
            ..Usage::default()
        };
        let (unimplemented, refused_bytes) = (life.unimplemented.map(name), life.refused_bytes);
        RankEnd { rank: self.id, ending, usage, unimplemented, refused_bytes, remains }
    }
}
