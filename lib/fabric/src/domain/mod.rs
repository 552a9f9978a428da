//! A domain: endpoints, and the queues, counters and address vectors that are bound to them, under one lock.

mod courier;
mod idle;

pub use idle::pause;

use crate::protocol::{self, Address, Completion, Debt, Direction};
use crate::transport::{Network, Remote};
use courier::Courier;
use slab::Slab;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Where one direction of an endpoint reports.
#[derive(Default)]
pub struct Side {
    pub queue: Option<usize>,
    pub counter: Option<usize>,
    /// Success is reported only for operations that ask for it.
    pub selective: bool,
    /// For the calls that take no flags.
    pub default_flags: u64,
}

/// An endpoint and its bindings.
pub struct Endpoint {
    pub core: protocol::Endpoint<Network>,
    /// If it has RMA or atomics.
    pub remote: Option<Remote>,
    pub address: Address,
    pub sending: Side,
    pub receiving: Side,
    /// The counters of RMA and atomics: of those that bring data back, and of the others.
    pub read_counter: Option<usize>,
    pub write_counter: Option<usize>,
    pub vector: Option<usize>,
    /// Whether receives heed their source address.
    pub directed: bool,
    pub minimum_multi_receive: usize,
}

impl Endpoint {
    /// The counters that are bound to it.
    pub fn counters(&self) -> impl Iterator<Item = usize> {
        [self.sending.counter, self.receiving.counter, self.read_counter, self.write_counter].into_iter().flatten()
    }

    fn report(&self, completion: Completion, queues: &mut Slab<VecDeque<Completion>>, counters: &mut Slab<Counter>) {
        let (queue, counter) = match completion.direction {
            Direction::Send => (self.sending.queue, self.sending.counter),
            Direction::Receive => (self.receiving.queue, self.receiving.counter),
            Direction::Access { reads: true, .. } => (self.sending.queue, self.read_counter),
            Direction::Access { reads: false, .. } => (self.sending.queue, self.write_counter),
        };
        let failed = completion.failure.is_some();
        if let Some(counter) = counter.map(|index| &mut counters[index]) {
            let count = if failed { &mut counter.failures } else { &mut counter.successes };
            *count = count.wrapping_add(1);
        }
        if let Some(queue) = queue
            && (failed || completion.request.reported || completion.releases_buffer)
        {
            queues[queue].push_back(completion);
        }
    }

    fn is_idle(&self) -> bool {
        self.core.debt() == Debt::Nothing && self.remote.as_ref().is_none_or(Remote::is_idle)
    }
}

/// How many operations have succeeded and failed.
#[derive(Default, Clone, Copy)]
pub struct Counter {
    pub successes: u64,
    pub failures: u64,
}

/// How the application's numbers for its peers become addresses.
pub enum Vector {
    /// They are the addresses, so nothing is kept.
    Map,
    /// They count the addresses in the order of insertion.
    Table(Vec<Option<Address>>),
}

impl Vector {
    /// Returns the address's number. In a table, a name that is no address uses one up too.
    pub fn insert(&mut self, address: Option<Address>) -> Option<u64> {
        match self {
            Vector::Map => Some(address?.0),
            Vector::Table(addresses) => {
                addresses.push(address);
                address.map(|_| addresses.len() as u64 - 1)
            }
        }
    }

    /// Forgets an address. Its number is not used again.
    pub fn remove(&mut self, number: u64) {
        if let Vector::Table(addresses) = self {
            addresses.get_mut(number as usize).map(Option::take);
        }
    }

    /// The address that `number` stands for, if any.
    pub fn resolve(&self, number: u64) -> Option<Address> {
        match self {
            Vector::Map => Some(Address(number)).filter(|&address| Network::could_have(address)),
            Vector::Table(addresses) => *addresses.get(number as usize)?,
        }
    }
}

/// Everything in a domain.
#[derive(Default)]
pub struct State {
    pub endpoints: Slab<Endpoint>,
    pub queues: Slab<VecDeque<Completion>>,
    pub counters: Slab<Counter>,
    pub vectors: Slab<Vector>,
    /// Whether the application has polled since the courier last looked.
    attended: bool,
    /// Whether the courier sleeps until it is woken.
    courier_off_duty: bool,
}

impl State {
    /// Both sides of every endpoint.
    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        self.endpoints.iter().flat_map(|(_, endpoint)| [&endpoint.sending, &endpoint.receiving])
    }

    /// Moves every endpoint on, for the application. Returns whether it should [`pause`] after unlocking.
    pub fn poll(&mut self) -> bool {
        self.attended = true;
        idle::should_pause(self.progress())
    }

    fn progress(&mut self) -> bool {
        let mut busy = false;
        for (_, endpoint) in &mut self.endpoints {
            busy |= endpoint.core.progress();
            while let Some(completion) = endpoint.remote.as_mut().and_then(Remote::next_completion) {
                endpoint.report(completion, &mut self.queues, &mut self.counters);
                busy = true;
            }
        }
        self.publish();
        busy
    }

    /// Moves completions to their queues and counters.
    fn publish(&mut self) {
        for (_, endpoint) in &mut self.endpoints {
            while let Some(completion) = endpoint.core.next_completion() {
                endpoint.report(completion, &mut self.queues, &mut self.counters);
            }
        }
    }

    fn backlog(&self) -> usize {
        self.endpoints.iter().map(|(_, endpoint)| endpoint.core.backlog()).sum()
    }

    fn debt(&self) -> Debt {
        self.endpoints.iter().map(|(_, endpoint)| endpoint.core.debt()).max().unwrap_or(Debt::Nothing)
    }
}

/// What a domain's objects share.
pub struct Domain {
    state: Arc<Mutex<State>>,
    courier: Courier,
}

impl Domain {
    /// An empty domain, with its courier.
    pub fn open() -> io::Result<Self> {
        let state = Arc::default();
        Ok(Self { courier: Courier::start(Arc::clone(&state))?, state })
    }

    /// Runs `operation` under the lock, and sees to whatever it has completed or left undone.
    pub fn with<T>(&self, operation: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = operation(&mut state);
        state.publish();
        if state.courier_off_duty && state.debt() != Debt::Nothing {
            state.courier_off_duty = false;
            drop(state);
            self.courier.wake();
        }
        result
    }

    /// Closes an endpoint, once its peers have everything that it has sent.
    pub fn close_endpoint(&self, index: usize) {
        while self.with(|state| {
            state.poll();
            !state.endpoints[index].is_idle()
        }) {
            pause();
        }
        self.with(|state| state.endpoints.remove(index));
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
