//! The host that cnw runs on, as the report describes it.

use crate::Context;
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::Serialize;
use std::collections::HashSet;
use std::fs;

#[derive(Debug, Serialize)]
pub struct Host {
    pub name: String,
    pub kernel: String,
    pub processor: Option<String>,
    pub is_virtual: bool,
    /// Those that cnw may use, counting each hardware thread.
    pub cores: u32,
    /// The same, counting the threads of a core as one.
    pub whole_cores: u32,
    pub memory_bytes: u64,
    pub transparent_huge_pages: Option<String>,
    /// The load average of the minute before the run.
    pub load: Option<f64>,
}

impl Host {
    pub fn describe(context: &Context) -> Self {
        let system = rustix::system::uname();
        let read = |path: &str| fs::read_to_string(path).ok();
        let processors = read("/proc/cpuinfo").unwrap_or_default();
        let field = |name| Some(processors.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim());
        let chosen = |setting: String| Some(setting.split(['[', ']']).nth(1)?.into());
        Self {
            name: system.nodename().to_string_lossy().into(),
            kernel: format!("{} {}", system.sysname().to_string_lossy(), system.release().to_string_lossy()),
            processor: field("model name").map(Into::into),
            is_virtual: field("flags").is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor")),
            cores: context.cores,
            whole_cores: whole_cores().unwrap_or(u32::MAX).clamp(1, context.cores),
            memory_bytes: context.memory,
            transparent_huge_pages: read("/sys/kernel/mm/transparent_hugepage/enabled").and_then(chosen),
            load: read("/proc/loadavg").and_then(|text| text.split(' ').next()?.parse().ok()),
        }
    }
}

fn whole_cores() -> Option<u32> {
    let allowed = sched_getaffinity(None).ok()?;
    let siblings = |cpu| fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")).ok();
    let cores: Option<HashSet<_>> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).map(siblings).collect();
    Some(cores?.len() as u32)
}
