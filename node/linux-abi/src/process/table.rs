//! The node's processes, by id.

use super::{Pid, Process};
use crate::Job;
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};

/// Ids start here, and wrap at Linux's own largest `pid_max`.
const LOWEST: u32 = 300;
const LIMIT: u32 = 1 << 22;

/// How far apart nodes start counting. Programs name files after their ids, and nodes share `/tmp`.
const NODE_STRIDE: u32 = 1000;

/// Every process and thread id in use, with the process that it belongs to.
pub(crate) struct Table {
    ids: BTreeMap<Pid, Arc<Process>>,
    next: u32,
}

impl Table {
    /// The table of the job's node number `node`.
    pub fn new(node: u32) -> Self {
        Self { ids: BTreeMap::new(), next: LOWEST + node.wrapping_mul(NODE_STRIDE) % (LIMIT - LOWEST) }
    }

    /// An id that is not in use. There is one, since each rank's threads and processes are bounded.
    pub fn unused_id(&mut self) -> Pid {
        loop {
            let id = Pid(self.next);
            self.next = if self.next + 1 == LIMIT { LOWEST } else { self.next + 1 };
            if !self.ids.contains_key(&id) {
                return id;
            }
        }
    }

    pub fn insert(&mut self, id: Pid, process: Arc<Process>) {
        self.ids.insert(id, process);
    }

    pub fn remove(&mut self, id: Pid) {
        self.ids.remove(&id);
    }

    pub fn get(&self, id: Pid) -> Option<&Arc<Process>> {
        self.ids.get(&id)
    }

    pub fn processes(&self) -> impl Iterator<Item = &Arc<Process>> {
        self.ids.iter().filter(|(id, process)| **id == process.pid).map(|(_, process)| process)
    }
}

impl Job {
    /// The process `id`, or the process of the thread `id`.
    pub fn process(&self, id: Pid) -> Option<Arc<Process>> {
        self.table.lock().get(id).cloned()
    }

    /// Every process on the node, lowest id first.
    pub fn processes(&self) -> Vec<Arc<Process>> {
        self.table.lock().processes().cloned().collect()
    }
}
