//! Processes and their threads.

use crate::files::Files;

/// The id of a process or thread. No two on the node have the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(pub u32);

/// A process of a rank.
pub struct Process {
    pid: Pid,
    pub(crate) files: Files,
}

impl Process {
    /// Its id.
    pub fn pid(&self) -> Pid {
        self.pid
    }
}
