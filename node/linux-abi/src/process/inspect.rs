//! What `/proc` says about a process.

use super::{CoreSet, Pid, Process};
use crate::memory::{Map, Mapping};
use crate::{Task, errno::Errno};
use alloc::{vec, vec::Vec};
use core::ops::Range;

/// The most bytes of a command line or environment that are shown.
const MAX_SHOWN: u64 = 128 << 10;

/// A thread at one moment.
#[derive(Debug, Clone)]
pub struct ThreadInfo {
    /// Its id.
    pub tid: Pid,
    /// Its name.
    pub name: Vec<u8>,
    /// Where it may run.
    pub affinity: CoreSet,
    /// Nanoseconds that it has run.
    pub cpu_time: u64,
}

impl Process {
    /// Its threads, oldest first. A process that has ended has none.
    pub fn threads(&self) -> Vec<ThreadInfo> {
        let describe = |member: &super::Member| ThreadInfo {
            tid: member.thread.tid(),
            name: member.name.as_bytes().into(),
            affinity: member.affinity,
            cpu_time: member.cpu_time(),
        };
        self.state.lock().members.iter().map(describe).collect()
    }

    /// The name of its oldest thread.
    pub fn name(&self) -> Vec<u8> {
        self.state.lock().members.first().map_or(Vec::new(), |member| member.name.as_bytes().into())
    }

    /// The path of the ELF file that it runs.
    pub fn executable(&self) -> Vec<u8> {
        self.state.lock().executable.clone()
    }

    /// Its mappings, lowest first.
    pub fn mappings(&self, task: &Task) -> Result<Vec<Mapping>, Errno> {
        self.memory().map_or(Ok(Vec::new()), |memory| Ok(memory.lock(task)?.mappings()))
    }

    /// Its arguments, each with its terminator.
    pub fn command_line(&self, task: &Task) -> Result<Vec<u8>, Errno> {
        self.strings(task, |map| map.arguments.clone())
    }

    /// The environment that it started with, each variable with its terminator.
    pub fn environment(&self, task: &Task) -> Result<Vec<u8>, Errno> {
        self.strings(task, |map| map.environment.clone())
    }

    fn strings(&self, task: &Task, which: fn(&Map) -> Range<u64>) -> Result<Vec<u8>, Errno> {
        let Some(memory) = self.memory() else { return Ok(Vec::new()) };
        let range = which(&*memory.lock(task)?);
        let mut bytes = vec![0; MAX_SHOWN.min(range.end - range.start) as usize];
        memory.space().read(range.start, &mut bytes)?;
        Ok(bytes)
    }
}
