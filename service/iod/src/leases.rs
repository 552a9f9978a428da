//! Ending what nodes keep of files and names, before the rank that changed them is answered.
//!
//! That rank may at once tell another, whose message takes a different way from iod's notice and may overtake it. So
//! every node but its own must first confirm that it has heard.

use crate::dispatch::Service;
use crate::handles::Owner;
use crate::lock;
use std::collections::{HashMap, HashSet};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use wire::Nid;
use wire::io::{FileId, Notice};

/// The longest wait for a confirmation. A node that is silent for so long is about to end the job.
pub const PATIENCE: Duration = Duration::from_nanos(relay::LIFETIME);

/// The nodes that may be keeping something, each with whether a notice that it has changed is on its way there.
#[derive(Default)]
pub struct Leases(HashMap<Nid, bool>);

impl Leases {
    /// Promises to tell `node` of the next change.
    pub fn grant(&mut self, node: Nid) {
        self.0.insert(node, false);
    }

    /// Ends them, since a rank on `writer` has changed `file`, or else a name. It waits, so only a worker may call it.
    pub fn end(&mut self, service: &Service, writer: Nid, file: Option<FileId>) {
        let is_in_tree = self.0.remove(&Owner::TREE.node).is_some();
        for (&node, is_told) in &mut self.0 {
            if !std::mem::replace(is_told, true) {
                service.tell(node, &file.map_or(Notice::NamesChanged, Notice::Changed));
            }
        }
        if is_in_tree {
            service.tree.revoke(service, file);
        }
        // The writer's reply follows its notice. It stays, since another writer's reply would not.
        let others = self.0.extract_if(|&node, _| node != writer).map(|(node, _)| node);
        service.confirmations.gather(service, others.collect());
    }
}

/// The confirmations that workers are waiting for.
#[derive(Default)]
pub struct Confirmations {
    rounds: Mutex<Rounds>,
    changed: Condvar,
}

#[derive(Default)]
struct Rounds {
    last: u64,
    /// The nodes that have yet to confirm each round that is under way.
    awaited: HashMap<u64, HashSet<Nid>>,
}

impl Confirmations {
    /// Waits until each of `nodes` has taken all that it has been sent, or has no rank left to believe anything.
    fn gather(&self, service: &Service, mut nodes: HashSet<Nid>) {
        nodes.retain(|&node| service.has_ranks(node));
        if nodes.is_empty() {
            return;
        }
        let mut rounds = lock(&self.rounds);
        rounds.last += 1;
        let round = rounds.last;
        rounds.awaited.insert(round, nodes.clone());
        drop(rounds);
        nodes.into_iter().for_each(|node| service.tell(node, &Notice::Confirm(round)));
        let waits = |rounds: &mut Rounds| {
            rounds.awaited.get(&round).is_some_and(|nodes| nodes.iter().any(|&node| service.has_ranks(node)))
        };
        let waited = self.changed.wait_timeout_while(lock(&self.rounds), PATIENCE, waits);
        waited.unwrap_or_else(PoisonError::into_inner).0.awaited.remove(&round);
    }

    /// Takes a [`Call::Confirm`](wire::io::Call::Confirm).
    pub fn take(&self, node: Nid, round: u64) {
        if lock(&self.rounds).awaited.get_mut(&round).is_some_and(|nodes| nodes.remove(&node)) {
            self.changed.notify_all();
        }
    }

    /// Notes that a rank has ended, and so perhaps its node.
    pub fn note_end(&self) {
        if !lock(&self.rounds).awaited.is_empty() {
            self.changed.notify_all();
        }
    }

    /// Ends all waiting.
    pub fn stop(&self) {
        lock(&self.rounds).awaited.clear();
        self.changed.notify_all();
    }
}
