//! The host's processors, and which of them to use.

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::collections::BTreeMap;
use std::{fs, io};

/// A hardware thread. They sort so that neighbours share the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Thread {
    package: u32,
    /// The lowest thread of its core.
    core: u32,
    cpu: u32,
}

/// The processors that this process may run on.
#[derive(Debug)]
pub struct Topology(Vec<Thread>);

impl Topology {
    /// Reads the process's CPU set. Where `/sys` does not say otherwise, each processor is a core.
    pub fn read() -> io::Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let thread = |cpu: u32| {
            let first_number = |file| {
                let text = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}")).ok()?;
                text.split([',', '-', '\n']).next()?.parse().ok()
            };
            let package = first_number("physical_package_id").unwrap_or(0);
            Thread { package, core: first_number("thread_siblings_list").unwrap_or(cpu), cpu }
        };
        Ok(Self((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).map(|cpu| thread(cpu as u32)).collect()))
    }

    /// Chooses `count` processors, neighbours next to each other, or `None` if there are too few.
    ///
    /// No core gives a second thread until each has given one.
    pub fn choose(&self, count: usize) -> Option<Vec<u32>> {
        self.choose_among(count, |_| true)
    }

    /// The same, of those that `is_free` says so of. It is asked of one after another until there are enough.
    pub fn choose_among(&self, count: usize, mut is_free: impl FnMut(u32) -> bool) -> Option<Vec<u32>> {
        let mut taken = BTreeMap::new();
        let turn = |&thread: &Thread| (*taken.entry(thread.core).and_modify(|turn| *turn += 1).or_insert(0), thread);
        let mut threads: Vec<(u32, Thread)> = self.0.iter().map(turn).collect();
        threads.sort_unstable();
        let free = threads.into_iter().map(|(_, thread)| thread).filter(|thread| is_free(thread.cpu));
        let mut chosen: Vec<_> = free.take(count).collect();
        chosen.sort_unstable();
        (chosen.len() == count).then(|| chosen.iter().map(|thread| thread.cpu).collect())
    }
}

/// The NUMA node that all of `cpus` are on, if there is one and the host has others.
pub(crate) fn numa_node(cpus: &[u32]) -> Option<u32> {
    let online = fs::read_to_string("/sys/devices/system/node/online").ok()?;
    online.contains([',', '-']).then_some(())?;
    let node_of = |cpu: &u32| {
        let mut entries = fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).ok()?;
        entries.find_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok())
    };
    let first = node_of(cpus.first()?)?;
    cpus.iter().all(|cpu| node_of(cpu) == Some(first)).then_some(first)
}

/// The PCT's stay on processors that have no rank. Dropping it lets the PCT run where it could before.
#[derive(Debug)]
pub(crate) struct Aside(CpuSet);

impl Aside {
    /// Moves the PCT to `spare`, unless there are none.
    pub fn step(spare: &[u32]) -> Option<Self> {
        let before = sched_getaffinity(None).ok().filter(|_| !spare.is_empty())?;
        let mut set = CpuSet::new();
        spare.iter().for_each(|&cpu| set.set(cpu as usize));
        confine_threads(&set);
        Some(Self(before))
    }
}

impl Drop for Aside {
    fn drop(&mut self) {
        confine_threads(&self.0);
    }
}

fn confine_threads(set: &CpuSet) {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    for thread in threads.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)) {
        _ = sched_setaffinity(Some(thread), set);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_cores_come_first_however_threads_are_numbered() {
        let host =
            |core: fn(u32) -> u32| Topology((0..6).map(|cpu| Thread { package: 0, core: core(cpu), cpu }).collect());
        let (adjacent, apart) = (host(|cpu| cpu & !1), host(|cpu| cpu % 3));
        assert_eq!(adjacent.choose(3), Some(vec![0, 2, 4]));
        assert_eq!(apart.choose(3), Some(vec![0, 1, 2]));
        assert_eq!(apart.choose(6), Some(vec![0, 3, 1, 4, 2, 5]));
        assert_eq!(apart.choose(7), None);
    }
}
