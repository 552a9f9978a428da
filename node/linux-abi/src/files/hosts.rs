//! `/etc/hosts`, with the names of the job's nodes in front of the host's own lines. Programs look up what
//! `gethostname` gave them or a peer, and no name server knows those names.

use super::{File, Seek, Sink, Stat, StatFs, Transfer, metadata};
use crate::wait::Mutex;
use crate::{Task, errno::Errno};
use alloc::{format, string::String, sync::Arc};

/// Where it is.
pub const PATH: &[u8] = b"/etc/hosts";

/// The most peers that are named, so that the text does not grow with the machine.
const MAX_PEERS: usize = 1024;

/// An opening, for reading.
pub struct Hosts {
    nodes: String,
    rest: Arc<dyn File>,
    position: Mutex<u64>,
}

impl Hosts {
    /// `rest` is the host's file. The nodes of a host have its sockets, so they meet on its loopback interface. Those
    /// of other hosts are not named, since a call to one would reach the wrong host.
    pub fn new(task: &Task, rest: Arc<dyn File>) -> Self {
        let own = task.platform().node().nid;
        let peers = task.job().description().map.nodes().map(|node| node.nid).filter(|&nid| nid != own);
        let nodes = [own].into_iter().chain(peers.take(if task.job().interface().is_some() { 0 } else { MAX_PEERS }));
        let nodes = nodes.map(|nid| format!("127.0.0.1 {}\n", nid.hostname())).collect();
        Self { nodes, rest, position: Mutex::default() }
    }
}

impl File for Hosts {
    fn stat(&self, task: &Task) -> Result<Stat, Errno> {
        self.rest.stat(task).map(|stat| Stat { size: stat.size + self.nodes.len() as u64, ..stat })
    }

    fn stat_fs(&self, task: &Task) -> Result<StatFs, Errno> {
        self.rest.stat_fs(task)
    }

    fn read(&self, task: &Task, sink: &mut Sink, how: Transfer) -> Result<usize, Errno> {
        let mut position = self.position.lock(task)?;
        let offset = how.offset.unwrap_or(*position);
        let len = match offset.checked_sub(self.nodes.len() as u64) {
            Some(offset) => self.rest.read(task, sink, Transfer { offset: Some(offset), ..how })?,
            None => {
                let text = &self.nodes.as_bytes()[offset as usize..];
                let len = text.len().min(sink.len());
                sink.write(0, &text[..len]).map(|()| len)?
            }
        };
        if how.offset.is_none() {
            *position += len as u64;
        }
        Ok(len)
    }

    fn seek(&self, task: &Task, to: Seek) -> Result<u64, Errno> {
        let mut position = self.position.lock(task)?;
        *position = metadata::seek(*position, self.stat(task)?.size, to)?;
        Ok(*position)
    }
}
