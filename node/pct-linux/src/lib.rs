//! The PCT's main on Linux: an unprivileged process that joins the `pct` crate's policy to Linux's calls.
//!
//! It is a library, so that the launcher can run it by executing itself again. The caller lends it a network. It takes
//! over the process's signals and children, and leaves nothing of a job behind when it returns.

mod children;
mod cleanup;
pub mod handover;
mod heap;
mod portals;
mod ranks;
mod spawn;
pub mod topology;

pub use cleanup::remove_scratch;

use handover::Settings;
use nix::sys::signal::Signal::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use pct::{Event, Kernel, Pct};
use ranks::Ranks;
use rustix::process::{self, Signal};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::{io, iter, thread};
use wire::control::{Message, NodeInfo};
use wire::ending::NodeReport;
use wire::job::Job;
use wire::{Nid, NodeRanks};

enum Input {
    Event(Box<Event>),
    Signal(nix::sys::signal::Signal),
}

/// How the network tells the PCT what happens.
#[derive(Debug)]
pub struct Inbox(mpsc::Sender<Input>);

impl Inbox {
    /// Passes on `event`, without waiting.
    pub fn send(&self, event: Event) {
        _ = self.0.send(Input::Event(Box::new(event)));
    }
}

/// Serves as a node until `SIGTERM` comes, or the service side is lost. `SIGTSTP` pauses the ranks until `SIGCONT`.
///
/// `handover` is the PCT's end of a [`handover::Sender`]. `connect` joins the network, and returns what sends on it.
/// The process must have only one thread so far.
pub fn serve<S: Fn(Nid, &Message)>(
    handover: OwnedFd,
    connect: impl FnOnce(&Settings, Inbox) -> io::Result<S>,
) -> io::Result<()> {
    // This takes the number of the ranks' PMI-1 socket if it is free, so that nothing that a new rank needs has it.
    let placeholder = File::open("/dev/null")?;
    let signals = SIGCHLD | SIGTERM | SIGINT | SIGHUP | SIGTSTP | SIGCONT;
    signals.thread_block()?;
    process::set_child_subreaper(Some(process::getpid()))?;

    let handover = handover::Receiver(handover);
    let settings = handover.settings()?;
    // Linux takes tens of milliseconds to enlarge a descriptor table that threads share, so have it done now.
    let descriptors = heap::LOWEST_DESCRIPTOR + (handover::DESCRIPTORS as u32 * settings.cores) as i32;
    _ = rustix::io::fcntl_dupfd_cloexec(&placeholder, descriptors);
    let mut ranks = Ranks::new(settings.clone());
    let (sender, inputs) = mpsc::channel();
    let send = connect(&settings, Inbox(sender.clone()))?;
    let mut caught = iter::from_fn(move || signals.wait().ok()).map(Input::Signal);
    thread::Builder::new().name("signals".into()).spawn(move || caught.try_for_each(|input| sender.send(input)))?;
    ranks.given = iter::from_fn(|| handover.rank().transpose()).collect::<io::Result<_>>()?;

    send(Nid::SERVICE, &Message::Ready(NodeInfo { cores: settings.cores, free_bytes: settings.memory }));
    let (mut pct, mut linux) = (Pct::new(settings.nid), Linux { nid: settings.nid, ranks, send });
    for input in inputs {
        match input {
            Input::Event(event) if matches!(*event, Event::Lost(Nid::SERVICE)) => break,
            Input::Event(event) => pct.handle(*event, &mut linux),
            Input::Signal(SIGTERM | SIGINT | SIGHUP) => break,
            Input::Signal(SIGTSTP) => linux.ranks.signal(Signal::STOP),
            Input::Signal(SIGCONT) => linux.ranks.signal(Signal::CONT),
            Input::Signal(_) => {}
        }
        while let Some(end) = linux.ranks.next_end() {
            pct.handle(Event::RankEnded(end), &mut linux);
        }
    }
    Ok(())
}

/// Linux, as the policy sees it.
struct Linux<S> {
    nid: Nid,
    ranks: Ranks,
    send: S,
}

impl<S: Fn(Nid, &Message)> Kernel for Linux<S> {
    fn send(&mut self, to: Nid, message: &Message) {
        (self.send)(to, message);
    }

    fn start(&mut self, job: &Job, ranks: NodeRanks) -> Result<(), String> {
        self.ranks.start(job, ranks)
    }

    fn signal(&mut self, signal: u8) {
        if let Some(signal) = Signal::from_named_raw(signal.into()) {
            self.ranks.signal(signal);
        }
    }

    fn finish(&mut self) -> NodeReport {
        self.ranks.finish();
        NodeReport { nid: self.nid, traffic: self.ranks.traffic(), ..NodeReport::default() }
    }
}
