//! Keeping true the answers that nodes remember ([`Call::LookUp`](wire::io::Call::LookUp)).
//!
//! Any name may lie on the path to any other, so every change to one ends every lease. That costs a notice only for
//! the nodes that have looked something up since the last.

use crate::{dispatch::Service, leases::Leases, lock};
use std::collections::HashSet;
use std::sync::Mutex;
use wire::Nid;
use wire::io::FileId;

/// The leases on names.
#[derive(Default)]
pub struct Names(Mutex<State>);

#[derive(Default)]
struct State {
    leases: Leases,
    /// The files whose attributes they were told.
    files: HashSet<FileId>,
}

impl Names {
    /// Promises to tell `node` of the next change. Call it before looking.
    pub fn lease(&self, node: Nid) {
        lock(&self.0).leases.grant(node);
    }

    /// Extends the leases to the attributes of `file`. It gives false if they were not yet covered, in which case what
    /// was read before may already be old.
    pub fn cover(&self, file: FileId) -> bool {
        !lock(&self.0).files.insert(file)
    }

    /// Ends the leases, because a rank on `writer` has changed `file`, or else a name. Call it before the reply.
    pub fn changed(&self, service: &Service, writer: Nid, file: Option<FileId>) {
        let mut state = lock(&self.0);
        if file.is_none_or(|file| state.files.contains(&file)) {
            state.leases.end(service, writer, None);
        }
    }
}
