//! The servers of one host, for the ranks that run there.

use crate::exchange::{Exchange, Peer, Place};
use crate::service::{Input, Mailbox, Outlets, Running, Service};
use crate::smartmap::Roll;
use crate::tuning::Reach;
use crate::{Error, Job, PMI1_DESCRIPTOR, pmi1, pmix, tuning};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, PoisonError};
use wire::job::{Value, Variable};
use wire::{Nid, Rank};

/// Both servers, for the part of a job that is on this host. Dropping it ends them at once.
pub struct Host {
    _pmix: Option<pmix::Server>,
    service: Running,
    sockets: Mutex<BTreeMap<Rank, OwnedFd>>,
    environment: Vec<Variable>,
    defaults: Vec<Variable>,
}

impl Host {
    /// Starts the servers for the ranks of node `nid`, in the agent of its host. The paths in `job` are this host's, and
    /// `interface` is the one by which the other hosts reach it.
    ///
    /// They call `send` on a thread of their own, for the node's neighbours in [`wire::tree`]. What it is given must reach
    /// that peer's `deliver` once and in order, and is at most a quarter of [`wire::MAX_MESSAGE`] and a byte.
    pub fn start(
        job: &Job,
        nid: Nid,
        interface: Option<String>,
        send: impl Fn(Peer, Vec<u8>) + Send + 'static,
    ) -> Result<Self, Error> {
        let absent = || Error::while_trying_to("find this host's ranks")(io::ErrorKind::NotFound.into());
        let place = Place::Host(job.map.node(nid).ok_or_else(absent)?.index);
        let reach = if job.map.node_count() == 1 { Reach::OneHost } else { Reach::Hosts { interface } };
        let outlets = Outlets { send: Box::new(send), on_event: Box::new(drop) };
        Self::at(place, job, &reach, Arc::new(Roll::new(0)), outlets)
    }

    pub(crate) fn at(place: Place, job: &Job, reach: &Reach, roll: Arc<Roll>, outlets: Outlets) -> Result<Self, Error> {
        let exchange = Exchange::new(&job.map, place, roll);
        let ranks = exchange.ranks();
        tuning::prepare(job, &ranks).map_err(Error::while_trying_to("make a directory"))?;
        let (mailbox, inputs) = Mailbox::new().map_err(Error::while_trying_to("make an eventfd"))?;
        let pmix = (!ranks.is_empty()).then(|| pmix::Server::start(job, ranks.clone(), mailbox.clone()));
        let pmix = pmix.transpose().map_err(Error::while_trying_to("listen on loopback"))?;
        let (pmi1, sockets) =
            pmi1::Server::new(&job.name, &job.map, ranks).map_err(Error::while_trying_to("make a socket a rank"))?;
        let store = pmix.as_ref().and_then(pmix::Server::store);
        let service = Service { exchange, pmi1, pmix: store, mailbox, inputs, outlets };
        let service = service.start().map_err(Error::while_trying_to("start a thread"))?;
        let (environment, defaults) = match &pmix {
            Some(pmix) => ([pmi1_environment(job), pmix.environment()].concat(), tuning::defaults(job, reach)),
            None => Default::default(),
        };
        Ok(Self { _pmix: pmix, service, sockets: Mutex::new(sockets), environment, defaults })
    }

    /// The variables that lead this host's ranks to the servers and tell them their places. They replace any that the
    /// user set.
    pub fn environment(&self) -> Vec<Variable> {
        self.environment.clone()
    }

    /// The variables that choose their MPI's transports and keep its start short. A value that the user set wins.
    pub fn defaults(&self) -> Vec<Variable> {
        self.defaults.clone()
    }

    /// The rank's end of its PMI-1 connection, or `None` if it has been taken or the rank is not here.
    pub fn pmi1_socket(&self, rank: Rank) -> Option<OwnedFd> {
        self.sockets.lock().unwrap_or_else(PoisonError::into_inner).remove(&rank)
    }

    /// Takes in what `from` has sent. It never waits.
    pub fn deliver(&self, from: Peer, bytes: Vec<u8>) {
        self.service.mailbox.post(Input::Receive(from, bytes));
    }
}

fn pmi1_environment(job: &Job) -> Vec<Variable> {
    vec![
        Variable::text("PMI_FD", PMI1_DESCRIPTOR.to_string()),
        Variable::new("PMI_RANK", Value::Rank),
        Variable::text("PMI_SIZE", job.map.size().to_string()),
        // The names that MPICH's launcher gives these. Job scripts and our provider read them.
        Variable::new("MPI_LOCALRANKID", Value::LocalRank),
        Variable::new("MPI_LOCALNRANKS", Value::LocalSize),
    ]
}
