//! Feeding the job's state machine with what happens, and doing what it says.

use super::error::status;
use super::meter::Reading;
use super::report::Served;
use super::streams::Streams;
use machine::network::Channel;
use machine::standing::Eviction;
use machine::{Partition, network};
use nix::sys::signal::{Signal, raise};
use progress::{Action, Event, Progress, Record};
use std::io::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};
use wire::Rank;

/// Slurm signals a batch script and its steps at once. A signal that comes both ways within this time is one.
const ECHO: Duration = Duration::from_secs(2);

enum Input {
    Event(Event),
    Drained { mid_line: bool },
}

/// How the other threads tell the driver what happens.
#[derive(Clone)]
pub struct Inbox {
    sender: Sender<Input>,
    /// Forwarded calls go straight to iod, once there is one.
    iod: Arc<OnceLock<iod::Server>>,
    /// How many nodes are known to be ready.
    ready: Arc<AtomicU32>,
    /// The last signal that may yet have an echo, whether it came through the agents, and when.
    last_signal: Arc<Mutex<Option<(u8, bool, Instant)>>>,
}

impl Inbox {
    /// Passes on a signal that yod got.
    pub fn signal(&self, signal: Signal) {
        if signal == Signal::SIGTSTP { self.event(Event::Suspend) } else { self.signal_once(signal as u8, false) }
    }

    /// Passes on a signal that the agents got.
    pub fn signal_from_slurm(&self, signal: u8) {
        self.signal_once(signal, true);
    }

    fn signal_once(&self, signal: u8, through_agents: bool) {
        let mut last = self.last_signal.lock().unwrap();
        let is_echo = |(same, way, at): (_, _, Instant)| same == signal && way != through_agents && at.elapsed() < ECHO;
        if !last.take().is_some_and(is_echo) {
            *last = Some((signal, through_agents, Instant::now()));
            self.event(Event::Signal(signal));
        }
    }

    /// Passes on what happened to the machine.
    pub fn machine(&self, event: machine::Event) {
        use {machine::Event::*, network::Event::*};
        let evicted = |status, message: &str| self.event(Event::Evicted(status, message.into()));
        match event {
            Network(Message { from, channel: Channel::Control, bytes }) => self.event(match wire::decode(&bytes) {
                Ok(message) => Event::Message(from, message),
                Err(error) => Event::Down(from, error.to_string()),
            }),
            Network(Message { from, bytes, .. }) => _ = self.iod.get().map(|iod| iod.deliver(from, bytes)),
            Network(Lost(nid)) => self.event(Event::Lost(nid)),
            Down { nid, cause } | Evicted(Eviction::Down(nid, cause)) => self.event(Event::Down(nid, cause)),
            Evicted(Eviction::Killed) => {
                evicted(status::signaled(Signal::SIGKILL as u8), "the job was ended by cnw kill")
            }
            Evicted(Eviction::Halted) => evicted(status::LAUNCHER, "the standing machine was halted"),
            Evicted(Eviction::Vanished) => evicted(status::LAUNCHER, "the standing machine's daemon has gone"),
        }
    }

    /// What passes on all that the ranks' MPI does, but for advice if yod is to be `quiet`.
    pub fn for_mpi(&self, quiet: bool) -> impl Fn(pmi::Event) + Send + use<> {
        let inbox = self.clone();
        move |event| match event {
            pmi::Event::Advice(_) if quiet => {}
            event => inbox.mpi(event),
        }
    }

    fn mpi(&self, event: pmi::Event) {
        self.event(match event {
            pmi::Event::Initialised(rank) => Event::Initialised(rank),
            pmi::Event::Finalised(rank) => Event::Finalised(rank),
            pmi::Event::Aborted { rank, code, .. } => Event::Aborted(rank, code),
            pmi::Event::Step(rank, step) => Event::Step(rank, step),
            pmi::Event::Failed(cause) => Event::MpiFailed(cause),
            pmi::Event::Complained(text) => return drop(io::stderr().write_all(text.as_bytes())),
            pmi::Event::Advice(advice) => return super::say(format_args!("note: {advice}")),
        });
    }

    /// Passes on `event`.
    pub fn event(&self, event: Event) {
        self.send(Input::Event(event));
    }

    /// How far the load has come.
    pub fn reading(&self) -> Reading {
        Reading { ready: self.ready.load(Relaxed), fetched: self.iod.get().map_or(0, iod::Server::fetched_bytes) }
    }

    fn send(&self, input: Input) {
        // Once the driver has gone, nothing that happens matters.
        _ = self.sender.send(input);
    }
}

/// The loop that runs one job.
pub struct Driver {
    inbox: Inbox,
    inputs: Receiver<Input>,
    started: Instant,
}

/// How a job ended.
pub struct End {
    /// What happened.
    pub record: Record,
    /// Whether all output was written. If not, standard error may be stalled.
    pub drained: bool,
    /// Whether the ranks left a line of standard error unfinished.
    pub mid_line: bool,
}

impl Driver {
    /// A driver whose clock starts now. Events wait in it until [`Driver::run`].
    pub fn new() -> Self {
        let (sender, inputs) = mpsc::channel();
        Self {
            inbox: Inbox { sender, iod: Arc::default(), ready: Arc::default(), last_signal: Arc::default() },
            inputs,
            started: Instant::now(),
        }
    }

    /// Its inbox.
    pub fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Has `server` serve the nodes' forwarded calls.
    pub fn serve_io(&self, server: iod::Server) {
        self.inbox.iod.get_or_init(|| server);
    }

    /// What its iod has done, if it has one.
    pub fn served(&self) -> Option<Served> {
        self.inbox.iod.get().map(|iod| Served { messages: iod.messages(), fetched_bytes: iod.fetched_bytes() })
    }

    /// The time on its clock.
    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Runs the job to its end.
    pub fn run(&self, mut progress: Progress, machine: &dyn Partition, streams: Streams) -> End {
        let (network, mut streams, mut drained) = (machine.sender(), Some(streams), None);
        while !progress.is_done() {
            let wait = progress.deadline().map_or(Duration::MAX, |deadline| deadline.saturating_sub(self.now()));
            let event = match self.inputs.recv_timeout(wait) {
                Ok(Input::Event(event)) => event,
                Ok(Input::Drained { mid_line }) => {
                    drained = Some(mid_line);
                    Event::Drained
                }
                Err(_) => Event::Tick,
            };
            for action in progress.handle(event, self.now()) {
                match action {
                    Action::Send(to, message) => network.send(to, Channel::Control, wire::encode(&message)),
                    Action::Listen(nid) => self.inbox.event(Event::Heard(nid, network.hears(nid))),
                    Action::Forget(nid) => network.forget(nid),
                    Action::Release(ranks) => {
                        machine.release(ranks.clone());
                        self.inbox.iod.get().inspect(|iod| ranks.for_each(|rank| iod.release(Rank(rank))));
                    }
                    Action::Suspend => {
                        machine.pause();
                        _ = raise(Signal::SIGSTOP);
                        machine.resume();
                        self.inbox.event(Event::Resumed);
                    }
                    Action::Drain => {
                        machine.stop();
                        progress.stopped(self.now());
                        streams.take().into_iter().for_each(|streams| self.drain(streams));
                    }
                }
            }
            self.inbox.ready.store(progress.ready_nodes(), Relaxed);
        }
        End { record: progress.into_record(), drained: drained.is_some(), mid_line: drained == Some(true) }
    }

    /// Drains on another thread, so that a signal is still heard if nobody reads the output.
    fn drain(&self, streams: Streams) {
        let inbox = self.inbox();
        thread::spawn(move || inbox.send(Input::Drained { mid_line: streams.drain() }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wire::{Nid, VERSION};

    #[test]
    fn a_node_of_another_version_is_down_and_both_versions_are_named() {
        let (driver, bytes) = (Driver::new(), vec![VERSION + 1, 0]);
        let message = network::Event::Message { from: Nid(3), channel: Channel::Control, bytes };
        driver.inbox().machine(machine::Event::Network(message));
        let Ok(Input::Event(Event::Down(Nid(3), cause))) = driver.inputs.try_recv() else { panic!("it is not down") };
        assert!([VERSION, VERSION + 1].iter().all(|version| cause.contains(&format!("version {version}"))), "{cause}");
    }
}
