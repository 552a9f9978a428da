//! Starting nodes, hearing from them, and marking them down.

use super::{Daemon, Input};
use crate::cabinet::Started;
use crate::process::STOP_LIMIT;
use crate::standing::events::{Entry, Kind};
use crate::standing::roster::State;
use crate::standing::{Eviction, Os};
use crate::{Error, Event, Node};
use rustix::process::Pid;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Instant;
use wire::control::Message;
use wire::{JobId, Nid};

/// How much of its console is logged with a node that goes down.
const LOGGED_LINES: usize = 10;

/// A node's process, over all its boots.
#[derive(Default)]
pub(super) struct Slot {
    pub running: Option<Started>,
    /// The process that has been told to end and has not yet, and the job that it had.
    pub stopping: Option<(Pid, Option<JobId>)>,
    boots: u32,
    /// The console of the last process.
    last_words: Vec<String>,
}

impl Slot {
    pub fn console(&self) -> Vec<String> {
        self.running.as_ref().map_or_else(|| self.last_words.clone(), |node| node.process.console())
    }

    pub fn pid(&self) -> Option<Pid> {
        self.running.as_ref().map(|node| node.process.pid())
    }
}

impl Daemon<'_> {
    /// The last lines of a node's console.
    pub(super) fn console(&self, nid: Nid) -> Vec<String> {
        match self.real.nodes.get(&nid) {
            Some(node) => node.console.0.tail.lines().map(String::from).collect(),
            None => self.slots.get(&nid).map(Slot::console).unwrap_or_default(),
        }
    }

    fn slot(&mut self, nid: Nid) -> &mut Slot {
        self.slots.get_mut(&nid).expect("each node of this host has a slot")
    }

    /// Starts the process of each node that is to boot, once its last has gone.
    pub(super) fn start_nodes(&mut self) {
        let empty = self.slots.iter().filter(|(_, slot)| slot.running.is_none() && slot.stopping.is_none());
        let due = empty.filter_map(|(&nid, _)| self.roster.node(nid)).filter(|(_, state)| **state == State::Booting);
        for node @ Node { nid, .. } in due.map(|(node, _)| node).collect::<Vec<_>>() {
            self.slot(nid).boots += 1;
            let (inbox, boot) = (self.inbox.clone(), self.slot(nid).boots);
            let listener = move |event| {
                if let Event::Down { cause, .. } = event {
                    _ = inbox.send(Input::Failed(nid, boot, cause));
                }
            };
            match self.cabinet.start(node, true, Arc::new(listener)) {
                Ok(started) => self.slot(nid).running = Some(started),
                // The switch has yet to see the old port close. That is an input, after which this is tried again.
                Err(Error::Host(error)) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => self.mark_down(nid, error.to_string()),
            }
        }
    }

    /// Takes a control message from a node.
    pub(super) fn hear(&mut self, nid: Nid, message: Message) {
        let real = self.real.nodes.get(&nid).and_then(|node| Some((node.mac, node.admission.as_ref()?.address)));
        let is_running = real.is_some() || self.slots.get(&nid).is_some_and(|slot| slot.running.is_some());
        match (self.roster.state(nid).filter(|_| is_running), message) {
            // So its memory is measured in the same way after its boot as after a job.
            (Some(State::Booting), Message::Ready(_)) => self.tell(nid, &Message::Release(JobId(0))),
            (Some(state @ (State::Booting | State::Leaving(_))), Message::Idle(info)) => {
                if *state == State::Booting {
                    let place = real.map(|(mac, address)| format!(" at {} ({mac})", address.ip())).unwrap_or_default();
                    let text = format!("node {nid} is up{place}");
                    self.log.add(&Entry { nid: Some(nid), ..Entry::new(Kind::NodeUp, text) });
                }
                self.roster.set(nid, State::Free { bytes: info.free_bytes });
            }
            (Some(State::Booting | State::Leaving(_)), Message::Refused { cause, .. }) => self.mark_down(nid, cause),
            _ => {}
        }
    }

    /// Takes the news that a node's process has ended, or its kernel has panicked.
    pub(super) fn failed(&mut self, nid: Nid, boot: u32, cause: String) {
        if self.slots.get(&nid).is_some_and(|slot| slot.running.is_some() && slot.boots == boot) {
            self.mark_down(nid, cause);
        }
    }

    /// Takes a node out, ends its job, and stops its process or has it boot again.
    pub(super) fn mark_down(&mut self, nid: Nid, cause: String) {
        let job = match self.roster.state(nid) {
            None | Some(State::Down { .. }) => return,
            Some(state) => state.job(),
        };
        let console = self.console(nid);
        let logged = console[console.len().saturating_sub(LOGGED_LINES)..].to_vec();
        let entry = Entry::new(Kind::NodeDown, format!("node {nid} is down: {cause}"));
        self.log.add(&Entry { nid: Some(nid), job, console: logged, ..entry });
        if let Some(job) = job {
            self.evict(job, Eviction::Down(nid, cause.clone()));
        }
        self.dismiss(nid, &cause);
        self.roster.set(nid, State::Down { cause });
        if let Some(slot) = self.slots.get_mut(&nid) {
            slot.last_words = console;
            self.stop_node(nid, job);
        }
    }

    /// A PCT cleans up before it ends, so it is waited for on another thread.
    fn stop_node(&mut self, nid: Nid, job: Option<JobId>) {
        let Some(node) = self.slot(nid).running.take() else { return };
        self.slot(nid).stopping = Some((node.process.pid(), job));
        let inbox = self.inbox.clone();
        thread::spawn(move || {
            node.stop();
            node.process.wait(Instant::now() + STOP_LIMIT);
            drop(node);
            _ = inbox.send(Input::Stopped(nid));
        });
    }

    /// Takes the news that a node's process has gone. If it was a PCT that was killed, it may have left processes.
    pub(super) fn stopped(&mut self, nid: Nid) {
        self.slot(nid).stopping = None;
        if self.os == Os::Linux {
            let processes = self.slots.values().filter_map(|slot| slot.pid().or(slot.stopping.map(|(pid, _)| pid)));
            pct_linux::kill_orphans(&Vec::from_iter(processes));
        }
    }

    /// Stops every node, and waits until those of this host are gone.
    pub(super) fn stop_nodes(&mut self, inputs: &Receiver<Input>) {
        for nid in Vec::from_iter(self.real.nodes.keys().copied()) {
            self.dismiss(nid, "the machine was halted");
        }
        for nid in Vec::from_iter(self.slots.keys().copied()) {
            self.stop_node(nid, None);
        }
        while self.slots.values().any(|slot| slot.stopping.is_some()) {
            if let Ok(Input::Stopped(nid)) = inputs.recv() {
                self.stopped(nid);
            }
        }
    }
}
