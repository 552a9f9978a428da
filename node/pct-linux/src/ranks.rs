//! A node's ranks, as Linux processes.

use crate::handover::Settings;
use crate::heap::{self, SharedHeap};
use crate::portals::Portals;
use crate::postmortem::Scene;
use crate::spawn::{self, Leader};
use crate::tenant::Tenant;
use crate::topology::Aside;
use crate::tracer::Purpose;
use crate::{children, whereabouts, witness};
use rustix::process::{Pid, Signal, kill_process_group};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};
use wire::ending::{Ending, RankEnd, Traffic, Usage};
use wire::job::Job;
use wire::remains::{Remains, Trace, WITNESS_VARIABLE};
use wire::smartmap::{self, WITHOUT_PROCESS_VM};
use wire::{NodeRanks, Rank};

/// The ranks of a node. Dropping it leaves no process and no directory of theirs.
#[derive(Debug)]
pub(crate) struct Ranks {
    settings: Settings,
    pub tenant: Tenant,
    running: HashMap<Pid, Running>,
    heap: Option<SharedHeap>,
    portals: Option<Portals>,
    aside: Option<Aside>,
}

#[derive(Debug)]
struct Running {
    leader: Leader,
    rank: Rank,
    local: u32,
    cpus: Vec<u32>,
    started: Instant,
    scene: Scene,
    whereabouts: Option<Trace>,
}

impl Ranks {
    pub fn new(settings: Settings) -> Self {
        Self { settings, tenant: Tenant::default(), running: HashMap::new(), heap: None, portals: None, aside: None }
    }

    /// As [`pct::Kernel::start`].
    pub fn start(&mut self, job: &Job, node: NodeRanks) -> Result<(), String> {
        let (settings, each) = (&self.settings, job.resources);
        let needed = u64::from(node.count) * u64::from(each.cores);
        if needed > settings.cores.into() {
            return Err(pct::grants::Misfit::Cores { needed, present: settings.cores }.to_string());
        }
        let stack = spawn::stack_limit(each.stack)
            .map_err(|hard| format!("-stack is more than the {} KiB that ulimit -H -s allows", hard >> 10))?;
        let prepare = |rank| Some((rank, spawn::command(job, node, rank)?, self.tenant.given.remove(&rank)?));
        let prepared: Option<Vec<_>> = node.ranks().map(prepare).collect();
        let prepared = prepared.ok_or("a rank has no program, or no standard streams")?;

        let create = || SharedHeap::create(node.count, settings.memory, each, settings.crowded);
        self.heap = self.tenant.terms.smartmap.then(create).flatten();
        self.portals = Portals::create(job, node, settings);
        let mut fallbacks = if heap::allows_process_vm() { vec![] } else { WITHOUT_PROCESS_VM.to_vec() };
        fallbacks.retain(|(name, _)| job.environment.iter().all(|variable| variable.name != name.as_bytes()));

        let program = prepared.first().map(|(_, command, _)| command.get_program().as_ref());
        let is_static = self.tenant.terms.smartmap && program.is_some_and(witness::is_static);

        for (local, (rank, mut command, descriptors)) in (0..).zip(prepared) {
            command.envs(fallbacks.iter().copied());
            Portals::introduce(self.portals.as_ref(), local, &mut command);
            match &self.heap {
                Some(heap) => command.env(smartmap::VARIABLE, heap.launch(local).to_string()),
                None => command.env_remove(smartmap::VARIABLE),
            };
            let cpus = settings.cpus.iter().flatten().skip((local * each.cores) as usize).take(each.cores as usize);
            let (cpus, started) = (cpus.copied().collect::<Vec<_>>(), Instant::now());
            let scene = Scene::new(job, rank);
            command.env(WITNESS_VARIABLE, &scene.testimony);
            let output = job.debugging.strace.then(|| descriptors[2].try_clone().ok()).flatten().map(File::from);
            let traced = Purpose { rank, output, testimony: is_static.then(|| scene.testimony.clone()) };
            match Leader::start(command, descriptors, traced, &cpus, stack, job, &self.tenant.terms.heritage) {
                Ok(leader) => {
                    let running = Running { leader, rank, local, cpus, started, scene, whereabouts: None };
                    self.running.insert(running.leader.pid, running);
                }
                Err(error) => {
                    self.finish();
                    return Err(format!("it cannot make a process for rank {rank}: {error}"));
                }
            }
        }
        self.aside = settings.cpus.as_ref().and_then(|cpus| Aside::step(cpus.get(needed as usize..)?));
        Ok(())
    }

    /// Finds where each rank is, for the report of its end. Ranks do not survive that.
    pub fn locate(&mut self) {
        let leaders: Vec<_> = self.running.keys().copied().collect();
        let found = self.running.values_mut().zip(whereabouts::find(&leaders));
        found.for_each(|(running, trace)| running.whereabouts = trace);
    }

    /// Sends `signal` to every rank, and to the processes that it started, so that it passes through a wrapper script.
    pub fn signal(&self, signal: Signal) {
        self.running.keys().for_each(|&group| _ = kill_process_group(group, signal));
    }

    /// A rank that has ended since the last call. The processes that it started are killed.
    pub fn next_end(&mut self) -> Option<RankEnd> {
        loop {
            let child = children::next_ended()?;
            match self.running.remove(&child) {
                Some(running) => return Some(self.reap(child, running)),
                None => _ = children::reap(child),
            }
        }
    }

    /// Takes back all that the job had.
    pub fn finish(&mut self) {
        self.signal(Signal::KILL);
        self.running.clear();
        children::kill_all();
        self.heap = None;
        self.aside = None;
    }

    /// What the ranks have sent and received through Portals.
    pub fn traffic(&self) -> Traffic {
        self.portals.as_ref().map(Portals::traffic).unwrap_or_default()
    }

    /// Drops what is kept of a job until all of its nodes have finished.
    pub fn vacate(&mut self) {
        (self.tenant, self.portals) = Default::default();
    }

    fn reap(&mut self, child: Pid, running: Running) -> RankEnd {
        _ = kill_process_group(child, Signal::KILL);
        let (status, used) = children::reap(child);
        self.portals.iter_mut().for_each(|portals| portals.rank_ended(running.local));
        let ending = match (running.leader.failure(), status.signal()) {
            (Some(error), _) => {
                Ending::NotLoaded { errno: error.raw_os_error().unwrap_or(0), cause: error.to_string() }
            }
            (None, Some(signal)) => Ending::Signaled { signal: signal as u8 },
            (None, None) => Ending::Exited(status.code().unwrap_or_default() as u8),
        };
        let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let heap = match &self.heap {
            Some(heap) => heap.report(running.local),
            None => self.tenant.terms.smartmap.then_some(heap::NO_FILE),
        };
        let usage = Usage {
            cores: running.cpus,
            elapsed: running.started.elapsed().as_nanos() as u64,
            cpu_time: (time(used.ru_utime) + time(used.ru_stime)).as_nanos() as u64,
            peak_memory: (used.ru_maxrss as u64) << 10,
            page_size: heap.map_or(0, |heap| heap.page_size).max(rustix::param::page_size() as u64),
            page_faults: (used.ru_minflt + used.ru_majflt) as u64,
            heap,
            ..Usage::default()
        };
        let refused_bytes = heap.and_then(|heap| heap.refused_bytes);
        let remains = Remains { whereabouts: running.whereabouts, ..running.scene.examine(child, status) }.into();
        RankEnd { rank: running.rank, ending, usage, unimplemented: None, refused_bytes, remains }
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.finish();
    }
}
