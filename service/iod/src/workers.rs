//! The threads that may wait for a disk.

use crate::{lock, sys};
use std::collections::{HashMap, VecDeque, hash_map::Entry};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use wire::io::{FileId, Handle};

/// The most workers. They are started as they are needed.
const MAX_WORKERS: usize = 64;

type Work = Box<dyn FnOnce() + Send>;

/// Names a series of jobs that are done one after another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Order {
    /// The pieces of a large write must not overtake each other, or a reader would see holes.
    Writes(Handle),
    /// Closing and unlocking get no reply, so the next request for a lock must come after them.
    Locks(FileId),
}

/// The pool.
#[derive(Default)]
pub struct Workers(Arc<Pool>);

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    work_ready: Condvar,
}

#[derive(Default)]
struct State {
    ready: VecDeque<(Option<Order>, Work)>,
    /// For each series that has a job ready or running, the jobs after it.
    series: HashMap<Order, VecDeque<Work>>,
    started: usize,
    idle: usize,
    stopped: bool,
}

impl Workers {
    /// Has `work` done, after the earlier jobs of the same `order`.
    pub fn run(&self, order: Option<Order>, work: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0.state);
        if state.stopped {
            return;
        }
        match order.map(|order| state.series.entry(order)) {
            Some(Entry::Occupied(series)) => return series.into_mut().push_back(Box::new(work)),
            Some(Entry::Vacant(series)) => drop(series.insert(VecDeque::new())),
            None => {}
        }
        state.ready.push_back((order, Box::new(work)));
        if state.ready.len() > state.idle && state.started < MAX_WORKERS {
            let pool = self.0.clone();
            // Without a new thread, the job waits for one of the others.
            state.started += usize::from(thread::Builder::new().name("iod".into()).spawn(move || pool.work()).is_ok());
        }
        drop(state);
        self.0.work_ready.notify_one();
    }

    /// Drops the jobs that have not begun. Each worker ends when its own does; nobody waits for that.
    pub fn stop(&self) {
        let mut state = lock(&self.0.state);
        state.stopped = true;
        let dropped = (std::mem::take(&mut state.ready), std::mem::take(&mut state.series));
        drop(state);
        self.0.work_ready.notify_all();
        drop(dropped);
    }
}

impl Pool {
    fn work(&self) {
        sys::block_signals();
        let mut state = lock(&self.state);
        while !state.stopped {
            let Some((order, work)) = state.ready.pop_front() else {
                state.idle += 1;
                state = self.work_ready.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.idle -= 1;
                continue;
            };
            drop(state);
            work();
            state = lock(&self.state);
            if let Some(order) = order {
                match state.series.get_mut(&order).and_then(VecDeque::pop_front) {
                    Some(next) => state.ready.push_back((Some(order), next)),
                    None => drop(state.series.remove(&order)),
                }
            }
        }
    }
}
