//! What a job has on a Linux node that the link cannot carry, and its arrival at a standing machine's node.

use crate::cleanup;
use crate::handover::{Descriptors, Receiver, Terms};
use pct::Event;
use std::collections::BTreeMap;
use std::{io, iter};
use wire::control::Message;
use wire::{JobId, Rank};

/// A job's terms and descriptors. Dropping it removes the job's files.
#[derive(Debug, Default)]
pub(crate) struct Tenant {
    pub terms: Terms,
    /// The descriptors of the ranks that have not started.
    pub given: BTreeMap<Rank, Descriptors>,
}

impl Tenant {
    /// Reads all that yod sends.
    pub fn receive(from: &Receiver) -> io::Result<Self> {
        let mut tenant = Self { terms: from.terms()?, given: BTreeMap::new() };
        tenant.given = iter::from_fn(|| from.rank().transpose()).collect::<io::Result<_>>()?;
        Ok(tenant)
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        // Other nodes share these. The last to get here does so when no rank is left to write more.
        self.terms.scratch.iter().for_each(|directory| cleanup::remove_scratch(directory));
        self.terms.litter.iter().for_each(|prefix| cleanup::remove_files(prefix));
    }
}

/// Where a job's assignment, which comes by the link, meets its tenant, which comes by a socket. Either may be first.
#[derive(Debug, Default)]
pub(crate) struct Door {
    assignment: Option<(JobId, Event)>,
    tenant: Option<(JobId, Tenant)>,
    /// The last job that was released. A machine's job ids only rise.
    released: JobId,
}

impl Door {
    /// Returns `event`, unless it is an assignment, which waits for [`Door::open`].
    pub fn screen(&mut self, event: Event) -> Option<Event> {
        match event {
            Event::Message { message: Message::Assign { job, .. }, .. } => {
                self.assignment = Some((job, event));
                None
            }
            Event::Message { message: Message::Release(job), .. } => {
                (self.assignment, self.tenant, self.released) = (None, None, job);
                Some(event)
            }
            _ => Some(event),
        }
    }

    /// Takes the tenant of `job`. One that comes too late is dropped.
    pub fn knock(&mut self, job: JobId, tenant: Tenant) {
        if job > self.released {
            self.tenant = Some((job, tenant));
        }
    }

    /// The assignment and its tenant, once both have come.
    pub fn open(&mut self) -> Option<(Event, Tenant)> {
        let (assigned, _) = self.assignment.as_ref()?;
        let (_, tenant) = self.tenant.take_if(|(job, _)| job == assigned)?;
        self.assignment.take().map(|(_, event)| (event, tenant))
    }
}
