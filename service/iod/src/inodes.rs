//! What all the openings of one file have in common.

use crate::{dispatch::Service, leases::Leases, lock, locks::Holders};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use wire::Nid;
use wire::io::FileId;

/// A file that some rank has open.
pub struct Inode {
    pub id: FileId,
    /// The nodes that keep some of its data or attributes.
    leases: Mutex<Leases>,
    pub holders: Mutex<Holders>,
}

impl Inode {
    /// Promises to tell `node` of the next change. Call it before reading what the node will keep.
    pub fn lease(&self, node: Nid) {
        lock(&self.leases).grant(node);
    }

    /// Ends the leases. Call it after a rank on `writer` has made a change, and before the reply.
    pub fn changed(&self, service: &Service, writer: Nid) {
        service.names.changed(service, writer, Some(self.id));
        // The lock is held throughout, so that a second writer's reply cannot overtake these notices.
        lock(&self.leases).end(service, writer, Some(self.id));
    }
}

/// The files that are open.
#[derive(Default)]
pub struct Inodes(Mutex<HashMap<FileId, Weak<Inode>>>);

impl Inodes {
    /// The one [`Inode`] for `id`.
    pub fn get(&self, id: FileId) -> Arc<Inode> {
        let mut inodes = lock(&self.0);
        if let Some(inode) = inodes.get(&id).and_then(Weak::upgrade) {
            return inode;
        }
        if inodes.len() == inodes.capacity() {
            inodes.retain(|_, inode| inode.strong_count() > 0);
            // Room for as many again spreads the cost of this sweep over the insertions before the next.
            let live = inodes.len();
            inodes.reserve(live);
        }
        let inode = Arc::new(Inode { id, leases: Mutex::default(), holders: Mutex::default() });
        inodes.insert(id, Arc::downgrade(&inode));
        inode
    }
}
