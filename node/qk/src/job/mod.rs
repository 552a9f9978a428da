//! A job's part of the node, and the kernel as linux-abi sees it.

mod rank_cpu;
mod smartmap;
mod space;

pub use space::Space;

use crate::clock::{self, Instant, NODE_PAGE};
use crate::memory::{self, Grant, shelf};
use crate::{cpu, net, pct, portals, random, sched};
use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use link::Channel;
use linux_abi::platform::{self, Body, Exhausted, Node, Platform};
use qk_abi::pct::{Extent, Grants, Phys};
use spin::Mutex;
use wire::ending::{NodeReport, RankEnd};
use wire::{Core, Cores, Nid, NodeRanks};

/// The job that the node is running.
static RUNNING: Mutex<Option<Running>> = Mutex::new(None);

struct Running {
    job: Arc<Job>,
    abi: Arc<linux_abi::Job>,
}

/// What a job has on this node.
pub struct Job {
    this: Weak<Job>,
    node: Node,
    /// Its ranks here.
    pub ranks: NodeRanks,
    /// Each local rank's cores.
    pub cores: Vec<Cores>,
    grant: Arc<Grant>,
    slots: smartmap::Slots,
    /// Its Portals state.
    pub portals: portals::Job,
}

fn abi() -> Option<Arc<linux_abi::Job>> {
    RUNNING.lock().as_ref().map(|running| running.abi.clone())
}

/// Starts the ranks that `description` has on node `nid`.
pub fn start(nid: Nid, description: wire::job::Job, grants: &Grants) -> Result<(), &'static str> {
    let ranks = description.map.node(nid).filter(|ranks| ranks.count as usize == grants.ranks.len());
    let ranks = ranks.ok_or("the PCT's grants are not for the node's ranks")?;
    let cores: Vec<Cores> = grants.ranks.iter().map(|rank| rank.cores).collect();
    let present = Cores { first: Core(0), count: cpu::all().len() as u32 };
    if !cores.iter().flat_map(|cores| cores.iter()).chain([grants.system_core]).all(|core| present.contains(core)) {
        return Err("the PCT granted cores that the node does not have");
    }
    let mappable = grants.ranks.iter().flat_map(|rank| &rank.memory).chain(&grants.pool).copied().collect();
    shelf::take(|frames| !grants.pool.iter().any(|extent| extent.contains(frames)));
    let grant = Arc::new(Grant::for_job(mappable, grants.system.clone(), description.resources.small_pages)?);

    clock::set_unix_time(description.unix_time);
    sched::set_system_core(grants.system_core);
    // The PCT's calls between jobs are no rank's.
    cpu::all().iter().for_each(|core| core.traps.store(0, Relaxed));
    let system_is_apart = !cores.iter().any(|cores| cores.contains(grants.system_core));
    let lookout = sched::crowd::start_job(description.crowded);
    let job = Arc::new_cyclic(|this| Job {
        this: this.clone(),
        node: Node {
            nid,
            cores: present.count,
            memory: memory::node().total,
            tsc_hz: clock::tsc_hz(),
            topology: crate::boot::topology(),
        },
        ranks,
        cores,
        grant,
        slots: smartmap::Slots::new(ranks.count),
        portals: portals::Job::new(&description, ranks, system_is_apart, lookout),
    });
    let leftovers = shelf::take(|_| true);
    // The ranks send requests at once, and the lock keeps the answers waiting until there is a job to take them.
    let mut running = RUNNING.lock();
    *running = Some(Running { abi: linux_abi::Job::start(job.clone(), description, grants, &leftovers), job });
    Ok(())
}

/// Whether there is a job.
pub fn is_running() -> bool {
    RUNNING.lock().is_some()
}

/// Sends a signal to every rank.
pub fn signal(signal: u8) {
    abi().inspect(|abi| abi.signal(signal));
}

/// Hands an I/O message to the job, if there is one. It never waits.
pub fn deliver(from: Nid, message: Vec<u8>) {
    abi().inspect(|abi| abi.deliver(from, message));
}

/// Tells the job, if there is one, that a node has stopped answering.
pub fn peer_lost(nid: Nid) {
    abi().inspect(|abi| abi.remote().lost(nid));
}

/// Lets go of the job. Its memory is free again once its last thread has left its core.
pub fn revoke() -> Option<NodeReport> {
    let Running { job, abi } = RUNNING.lock().take()?;
    shelf::put(abi.remote().leave(shelf::RECORDS));
    let memory = memory::node();
    let mut traffic = net::take_traffic();
    job.portals.end(&mut traffic);
    Some(NodeReport {
        nid: job.node.nid,
        os_memory: memory.total - memory.grantable.iter().map(|extent| extent.len).sum::<u64>(),
        kernel_heap_peak: memory::HEAP.take_peak() as u64,
        fetched_bytes: abi.fetched_bytes(),
        traffic,
    })
}

impl Job {
    fn handle(&self) -> Arc<Self> {
        self.this.upgrade().expect("a job is borrowed through a handle")
    }

    fn check_core(&self, core: Core) -> Core {
        assert!(self.cores.iter().any(|cores| cores.contains(core)), "core {core} is not the job's");
        core
    }
}

impl Platform for Job {
    fn now(&self) -> Instant {
        clock::now()
    }

    fn unix_origin(&self) -> u64 {
        NODE_PAGE.0.unix_origin.load(Relaxed)
    }

    fn random(&self, bytes: &mut [u8]) {
        random::fill(bytes);
    }

    fn node(&self) -> &Node {
        &self.node
    }

    fn heap_is_low(&self) -> bool {
        memory::heap_is_low()
    }

    fn spawn(&self, core: Core, body: Body) -> Result<Arc<dyn platform::Thread>, Exhausted> {
        let job = self.handle();
        Ok(sched::spawn(&self.grant, self.check_core(core), Box::new(move || rank_cpu::serve(job, body)))?)
    }

    fn current(&self) -> Arc<dyn platform::Thread> {
        sched::current()
    }

    fn park(&self, deadline: Option<Instant>) {
        sched::park(deadline);
    }

    fn yield_now(&self) {
        sched::yield_now();
    }

    fn new_space(&self, local: u32) -> Result<Arc<dyn platform::Space>, Exhausted> {
        assert!(local < self.ranks.count);
        Ok(Arc::new(Space::new(self.handle(), local)?))
    }

    fn read_frames(&self, from: Phys, bytes: &mut [u8]) {
        self.grant.frames(Extent { start: from, len: bytes.len() as u64 }).read(bytes);
    }

    fn write_frames(&self, to: Phys, bytes: &[u8]) {
        self.grant.frames(Extent { start: to, len: bytes.len() as u64 }).write(bytes);
    }

    fn copy_frames(&self, from: Extent, to: Phys) {
        self.grant.frames(from).copy_to(self.grant.frames(Extent { start: to, len: from.len }));
    }

    fn zero_frames(&self, extent: Extent) {
        self.grant.frames(extent).zero();
    }

    fn send(&self, to: Nid, message: Vec<u8>) {
        net::send_system(to, Channel::Io, message);
    }

    fn rank_ended(&self, mut end: RankEnd) {
        let local = end.rank.0 - self.ranks.first.0;
        self.portals.rank_ended(local);
        let cores = self.cores[local as usize].iter();
        let take = |counter: fn(&cpu::PerCore) -> &AtomicU64| {
            cores.clone().map(|core| counter(cpu::get(core)).swap(0, Relaxed)).sum()
        };
        end.usage.interrupts = take(|core| &core.interrupts);
        end.usage.traps = take(|core| &core.traps);
        end.usage.page_faults = take(|core| &core.page_faults);
        end.usage.cores = cores.map(|core| core.0).collect();
        pct::rank_ended(end);
    }
}
