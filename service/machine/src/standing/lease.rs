//! A job's hold on nodes of a standing machine.

use super::client::{Client, unexpected};
use super::line;
use super::protocol::{Grant, Reply, Request};
use super::{Error, Eviction};
use crate::network::{self, Port, Sender};
use crate::{Event, Handover, Listener, Partition};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;
use wire::{JobId, Nid};

/// How long to wait for the daemon's answer. What was asked is still done later, so nothing is lost by going on.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// The nodes that a job wants, and what `cnw status` is to show of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    /// The nodes.
    pub nids: Vec<Nid>,
    /// How many ranks it has.
    pub ranks: u32,
    /// What they run.
    pub command: String,
}

/// Nodes that the machine has granted, and that are not yet in use. It has started no thread.
#[derive(Debug)]
pub struct Allocation {
    client: Client,
    grant: Grant,
    nids: Vec<Nid>,
    hold: Hold,
}

/// The connection that a job's nodes were claimed on. Dropping it gives them back, as a yod that is killed cannot.
#[derive(Debug)]
struct Hold(UnixStream);

impl Drop for Hold {
    fn drop(&mut self) {
        _ = line::send(&self.0, &Request::Release, &[]);
    }
}

impl Client {
    /// Asks for the nodes of `claim`. If one of them is no longer free, the connection is given back.
    pub fn claim(mut self, claim: Claim) -> Result<Result<Allocation, Self>, Error> {
        let nids = claim.nids.clone();
        match self.ask(&Request::Claim(claim))? {
            Reply::Granted(grant) => {
                Ok(Ok(Allocation { hold: Hold(self.socket.try_clone()?), client: self, grant, nids }))
            }
            Reply::Taken => Ok(Err(self)),
            _ => Err(unexpected()),
        }
    }
}

impl Allocation {
    /// Joins the machine's network.
    pub fn join(self, on_event: impl Fn(Event) + Send + Sync + 'static) -> Result<Lease, Error> {
        let Self { mut client, grant, nids, hold } = self;
        let mut descriptors = client.reader.take_descriptors().into_iter();
        let (listener, socket): (Listener, _) = (Arc::new(on_event), descriptors.next().ok_or_else(unexpected)?);
        let on_traffic = Arc::clone(&listener);
        let port = Port::start(grant.launcher, grant.key, socket, move |event| {
            // The daemon closes the port when it takes the nodes back, and gives the reason on the connection.
            if event != network::Event::Lost(Nid::SERVICE) {
                on_traffic(Event::Network(event));
            }
        })?;
        let (mut sockets, network) = (nids.iter().copied().zip(descriptors), port.sender());
        if grant.lends {
            sockets.try_for_each(|(nid, socket)| port.borrow(nid, socket))?;
        }
        let handovers = sockets.map(|(nid, socket)| (nid, Handover::from(socket))).collect();

        client.socket.set_read_timeout(None)?;
        let (answer, answers) = mpsc::channel();
        thread::Builder::new().name("machine".into()).spawn(move || {
            loop {
                match client.reply() {
                    Ok(Reply::Evicted(eviction)) => listener(Event::Evicted(eviction)),
                    Ok(Reply::Recalled) => network.give_back(),
                    Ok(reply) => _ = answer.send(reply),
                    Err(_) => return listener(Event::Evicted(Eviction::Vanished)),
                }
            }
        })?;
        Ok(Lease { grant, nids, port, handovers, hold, answers, overdue: Cell::new(0) })
    }
}

/// A job's nodes. The machine takes them back when this process ends in any way.
pub struct Lease {
    grant: Grant,
    nids: Vec<Nid>,
    port: Port,
    handovers: BTreeMap<Nid, Handover>,
    hold: Hold,
    answers: Receiver<Reply>,
    /// How many answers were given up on, and may still come.
    overdue: Cell<usize>,
}

impl Lease {
    fn ask(&self, request: &Request) -> Option<Reply> {
        line::send(&self.hold.0, request, &[]).ok()?;
        self.overdue.update(|overdue| overdue + 1);
        loop {
            let reply = self.answers.recv_timeout(ANSWER_LIMIT).ok()?;
            self.overdue.update(|overdue| overdue - 1);
            if self.overdue.get() == 0 {
                return Some(reply);
            }
        }
    }
}

impl Partition for Lease {
    fn job(&self) -> JobId {
        self.grant.job
    }

    fn launcher(&self) -> Nid {
        self.grant.launcher
    }

    fn is_crowded(&self) -> bool {
        self.grant.crowded
    }

    fn is_remote(&self) -> bool {
        self.grant.remote
    }

    fn is_watched(&self) -> bool {
        true
    }

    fn needs_muster(&self) -> bool {
        true
    }

    fn sender(&self) -> Sender {
        self.port.sender()
    }

    fn handover(&self, nid: Nid) -> Option<&Handover> {
        self.handovers.get(&nid)
    }

    fn consoles(&self) -> Vec<(Nid, Vec<String>)> {
        let console = |&nid| match self.ask(&Request::Console(nid))? {
            Reply::Console(lines) => Some((nid, lines)),
            _ => None,
        };
        self.nids.iter().map_while(console).collect()
    }

    fn pause(&self) {
        self.ask(&Request::Pause(true));
    }

    fn resume(&self) {
        self.ask(&Request::Pause(false));
    }

    fn stop(&self) {
        self.sender().give_back();
        self.ask(&Request::Release);
    }
}
