//! Answering clients, at once or when what they asked for has come about.

use super::Daemon;
use super::clients::Peer;
use crate::standing::protocol::{Reply, Request};
use crate::standing::roster::State;
use crate::standing::status::FORMAT;
use crate::standing::{Eviction, Status};
use wire::{JobId, Nid};

/// Why a node is down after `cnw down`.
pub(super) const TAKEN_OUT: &str = "it was taken out with cnw down";

/// What a client waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaited {
    /// Every node of this host is ready.
    Boot,
    /// The node is ready.
    Up(Nid),
    /// The node's process has gone.
    Stop(Nid),
    /// Nothing is left of the job.
    End(JobId),
}

impl Daemon<'_> {
    pub(super) fn serve(&mut self, peer: Peer, request: Request) {
        let awaited = match request {
            Request::Console(nid) | Request::Down(nid) | Request::Up(nid) if self.roster.state(nid).is_none() => {
                return peer.send(&Reply::Refused(self.status().lacks(nid)));
            }
            Request::Kill(job) if !self.jobs.contains_key(&job) => {
                return peer.send(&Reply::Refused(format!("there is no job {job}; cnw status lists the jobs")));
            }
            Request::Status => return peer.send(&Reply::Status(self.status())),
            Request::Console(nid) => return peer.send(&Reply::Console(self.console(nid))),
            Request::Claim(claim) => return self.grant(peer, claim),
            Request::Pause(paused) => {
                self.job_of(&peer).into_iter().for_each(|job| self.pause(job, paused));
                return peer.send(&Reply::Done);
            }
            Request::Down(nid) => {
                self.mark_down(nid, TAKEN_OUT.into());
                self.hold(nid, true);
                Awaited::Stop(nid)
            }
            Request::Up(nid) => {
                if let Some(State::Down { .. }) = self.roster.state(nid) {
                    self.roster.set(nid, State::Booting);
                }
                self.hold(nid, false);
                Awaited::Up(nid)
            }
            Request::Kill(job) => {
                self.evict(job, Eviction::Killed);
                Awaited::End(job)
            }
            Request::Release => {
                let Some(job) = self.job_of(&peer) else { return peer.send(&Reply::Done) };
                self.release(job);
                Awaited::End(job)
            }
        };
        self.waiting.push((peer, awaited));
    }

    /// Answers the clients whose wait is over. A boot that has failed halts the machine.
    pub(super) fn answer_waiting(&mut self) {
        for (peer, awaited) in std::mem::take(&mut self.waiting) {
            let Some(reply) = self.outcome(awaited) else {
                self.waiting.push((peer, awaited));
                continue;
            };
            if let (Awaited::Boot, Reply::Refused(_)) = (awaited, &reply) {
                self.halting = Some("a node did not boot");
            }
            peer.send(&reply);
        }
    }

    fn outcome(&self, awaited: Awaited) -> Option<Reply> {
        let booted = |nid| match self.roster.state(nid) {
            None => Some(Reply::Refused(format!("node {nid} has joined under another id"))),
            Some(State::Booting) => None,
            Some(State::Down { cause }) => Some(Reply::Refused(format!("node {nid} did not boot: {cause}"))),
            Some(_) => Some(Reply::Done),
        };
        match awaited {
            Awaited::Boot => {
                let mut outcomes = self.slots.keys().map(|&nid| booted(nid));
                outcomes.find(|outcome| !matches!(outcome, Some(Reply::Done))).unwrap_or(Some(Reply::Done))
            }
            Awaited::Up(nid) => booted(nid),
            Awaited::Stop(nid) => {
                self.slots.get(&nid).is_none_or(|slot| slot.stopping.is_none()).then_some(Reply::Done)
            }
            Awaited::End(job) => (!self.jobs.contains_key(&job)).then_some(Reply::Done),
        }
    }

    fn status(&self) -> Status {
        let mut nodes = self.roster.status();
        for node in &mut nodes {
            let real = self.real.nodes.get(&node.nid);
            node.pid = self.slots.get(&node.nid).and_then(|slot| Some(slot.pid()?.as_raw_pid().unsigned_abs()));
            node.mac = real.map(|real| real.mac.to_string());
            node.address = real.and_then(|real| Some(real.admission.as_ref()?.address));
        }
        Status {
            format: FORMAT,
            version: self.version.release.clone(),
            pid: std::process::id(),
            os: self.os,
            accel: self.cabinet.system.accel().map(|accel| accel.name().into()),
            crowded: self.cabinet.crowded,
            silence_seconds: self.silence.as_secs_f64(),
            listen: self.real.door.as_ref().map(|door| door.address.into()),
            nodes,
            jobs: self.job_status(),
        }
    }
}
