//! Requests that may have to wait for another process, and that a node can cancel.

use crate::{dispatch::Job, lock};
use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use wire::{Nid, io::Tag};

/// The requests.
#[derive(Default)]
pub struct Waits(Mutex<State>);

#[derive(Default)]
struct State {
    /// Every one that is unanswered, and whether it has been cancelled.
    cancelled: HashMap<(Nid, Tag), bool>,
    /// Those that no worker has, oldest first.
    parked: VecDeque<((Nid, Tag), Job)>,
}

impl Waits {
    /// Notes a request as it arrives, so that a cancellation finds it wherever it is.
    pub fn expect(&self, node: Nid, tag: Tag) {
        lock(&self.0).cancelled.insert((node, tag), false);
    }

    /// Forgets a request that is being answered.
    pub fn finish(&self, node: Nid, tag: Tag) {
        lock(&self.0).cancelled.remove(&(node, tag));
    }

    /// Keeps `job` for another try. It gives false if the request has been cancelled.
    pub fn park(&self, node: Nid, tag: Tag, job: Job) -> bool {
        let mut state = lock(&self.0);
        let wanted = state.cancelled.get(&(node, tag)) == Some(&false);
        if wanted {
            state.parked.push_back(((node, tag), job));
        }
        wanted
    }

    /// Cancels a request. It gives true if the caller must answer it, and false if a worker will or has.
    pub fn cancel(&self, node: Nid, tag: Tag) -> bool {
        let mut state = lock(&self.0);
        let Some(index) = state.parked.iter().position(|(key, _)| *key == (node, tag)) else {
            state.cancelled.entry((node, tag)).and_modify(|cancelled| *cancelled = true);
            return false;
        };
        state.cancelled.remove(&(node, tag));
        state.parked.remove(index).is_some()
    }

    /// Whether any request is parked.
    pub fn any_parked(&self) -> bool {
        !lock(&self.0).parked.is_empty()
    }

    /// Takes the parked requests, for another try.
    pub fn take_parked(&self) -> Vec<Job> {
        lock(&self.0).parked.drain(..).map(|(_, job)| job).collect()
    }

    /// Drops them all.
    pub fn clear(&self) {
        *lock(&self.0) = State::default();
    }
}
