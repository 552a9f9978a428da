//! The PCT's main on Linux: an unprivileged process that joins the `pct` crate's policy to Linux's calls.
//!
//! It is a library, so that the launcher can run it by executing itself again. The caller lends it a network. It takes
//! over the process's signals and children, and leaves nothing of a job behind when it returns.

mod children;
mod cleanup;
pub mod echoes;
pub mod handover;
mod heap;
mod heritage;
mod leftovers;
mod portals;
mod postmortem;
mod ptrace;
mod ranks;
mod spawn;
mod tenant;
pub mod topology;
mod tracer;
mod whereabouts;
mod witness;

pub use children::{kill_orphans, kill_strays};
pub use cleanup::{remove_files, remove_scratch};
pub use heritage::Heritage;

use echoes::{Echoes, STOP_IN_STEP};
use handover::Settings;
use nix::sys::signal::Signal::{SIGCHLD, SIGCONT, SIGTSTP};
use pct::{Event, Kernel, Pct, Peers};
use ranks::Ranks;
use rustix::process::{self, Signal};
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, iter, thread};
use tenant::{Door, Tenant};
use wire::control::{Message, NodeInfo};
use wire::ending::NodeReport;
use wire::job::Job;
use wire::{JobId, Nid, NodeRanks};

enum Input {
    Event(Box<Event>),
    Signal(nix::sys::signal::Signal),
    Tenant(JobId, Tenant),
}

/// The network, as the PCT uses it.
pub trait Network {
    /// As [`Peers::send`].
    fn send(&self, to: Nid, message: &Message);
    /// As [`Kernel::hears`].
    fn hears(&self, nid: Nid) -> Option<bool>;
    /// As [`Peers::forget`].
    fn forget(&self, nid: Nid);
    /// As [`Kernel::forget_peers`].
    fn forget_peers(&self);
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
/// Within a Slurm step, [`STOP_IN_STEP`] takes the place of `SIGTERM`.
///
/// `handover` is the PCT's end of a [`handover::Sender`]. `connect` joins the network.
/// The process must have only one thread so far.
pub fn serve<N: Network>(handover: OwnedFd, connect: impl FnOnce(&Settings, Inbox) -> io::Result<N>) -> io::Result<()> {
    // This takes the number of the ranks' PMI-1 socket if it is free, so that nothing that a new rank needs has it.
    let placeholder = File::open("/dev/null")?;
    let signals = SIGCHLD | SIGTSTP | SIGCONT | STOP_IN_STEP | echoes::passed_on();
    signals.thread_block()?;
    process::set_child_subreaper(Some(process::getpid()))?;
    leave_terminal();

    let handover = handover::Receiver(handover);
    let settings = handover.settings()?;
    // Linux takes tens of milliseconds to enlarge a descriptor table that threads share, so have it done now.
    let descriptors = heap::LOWEST_DESCRIPTOR + (handover::DESCRIPTORS as u32 * settings.cores) as i32;
    _ = rustix::io::fcntl_dupfd_cloexec(&placeholder, descriptors);
    let mut ranks = Ranks::new(settings.clone());
    let (sender, inputs) = mpsc::channel();
    let network = connect(&settings, Inbox(sender.clone()))?;
    if settings.standing {
        let sender = sender.clone();
        thread::Builder::new().name("jobs".into()).spawn(move || receive_tenants(&handover, &sender))?;
    } else {
        ranks.tenant = Tenant::receive(&handover)?;
    }
    let mut caught = iter::from_fn(move || signals.wait().ok()).map(Input::Signal);
    let pass_on = move || caught.all(|input| sender.send(input).is_ok());
    thread::Builder::new().name("signals".into()).spawn(pass_on)?;

    let info = NodeInfo { cores: settings.cores, free_bytes: settings.memory };
    network.send(Nid::SERVICE, &Message::Ready(info));
    let (mut pct, mut linux) = (
        Pct::new(settings.nid),
        Linux { nid: settings.nid, info, ranks, network, started: Instant::now(), echoes: Echoes::default() },
    );
    let mut door = Door::default();
    while !pct.is_orphaned() {
        let wait = pct.deadline().map_or(Duration::MAX, |deadline| deadline.saturating_sub(linux.now()));
        let input = match inputs.recv_timeout(wait) {
            Ok(input) => input,
            Err(RecvTimeoutError::Timeout) => Input::Event(Box::new(Event::Tick)),
            Err(RecvTimeoutError::Disconnected) => break,
        };
        match input {
            Input::Event(event) if matches!(*event, Event::Lost(Nid::SERVICE)) => break,
            Input::Event(event) => door.screen(*event).into_iter().for_each(|event| pct.handle(event, &mut linux)),
            Input::Tenant(job, tenant) => door.knock(job, tenant),
            Input::Signal(SIGTSTP) => linux.ranks.signal(Signal::STOP),
            Input::Signal(SIGCONT) => linux.ranks.signal(Signal::CONT),
            Input::Signal(SIGCHLD) => {}
            Input::Signal(signal) if settings.in_step && signal != STOP_IN_STEP => linux.echoes.expect(signal),
            Input::Signal(_) => break,
        }
        if let Some((assignment, tenant)) = door.open() {
            linux.ranks.tenant = tenant;
            pct.handle(assignment, &mut linux);
        }
        while let Some(end) = linux.ranks.next_end() {
            pct.handle(Event::RankEnded(end), &mut linux);
        }
    }
    Ok(())
}

/// Ranks are never in the foreground, so one that read `/dev/tty` would be stopped for good. Now it cannot open that.
///
/// A new session would do the same, but Linux schedules each session apart, and `nice` would lose its effect.
fn leave_terminal() {
    if let Ok(terminal) = File::open("/dev/tty") {
        // SAFETY: the request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
}

/// Reads each job's socket on a thread of its own, since a yod that is stopped may never finish.
fn receive_tenants(machine: &handover::Receiver, inputs: &mpsc::Sender<Input>) {
    while let Ok((job, socket)) = machine.job() {
        let inputs = inputs.clone();
        thread::spawn(move || match Tenant::receive(&socket) {
            Ok(tenant) => _ = inputs.send(Input::Tenant(job, tenant)),
            Err(error) => eprintln!("job {job} did not arrive: {error}"),
        });
    }
}

/// Linux, as the policy sees it.
struct Linux<N> {
    nid: Nid,
    /// What the node offers when it holds nothing.
    info: NodeInfo,
    ranks: Ranks,
    network: N,
    started: Instant,
    echoes: Echoes,
}

impl<N: Network> Peers for Linux<N> {
    fn send(&mut self, to: Nid, message: &Message) {
        self.network.send(to, message);
    }

    fn forget(&mut self, nid: Nid) {
        self.network.forget(nid);
    }
}

impl<N: Network> Kernel for Linux<N> {
    fn now(&mut self) -> Duration {
        self.started.elapsed()
    }

    fn hears(&mut self, nid: Nid) -> Option<bool> {
        self.network.hears(nid)
    }

    fn start(&mut self, job: &Job, ranks: NodeRanks) -> Result<(), String> {
        self.ranks.start(job, ranks)
    }

    fn signal(&mut self, signal: u8) {
        if signal == wire::remains::LOCATE {
            self.ranks.locate();
        } else if let Some(signal) = Signal::from_named_raw(signal.into()).filter(|_| !self.echoes.is_echo(signal)) {
            self.ranks.signal(signal);
            // A rank that has been stopped would otherwise never act on a request to end.
            if [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM].contains(&signal) {
                self.ranks.signal(Signal::CONT);
            }
        }
    }

    fn finish(&mut self) -> NodeReport {
        self.ranks.finish();
        NodeReport { nid: self.nid, traffic: self.ranks.traffic(), ..NodeReport::default() }
    }

    fn forget_peers(&mut self) {
        self.network.forget_peers();
    }

    fn reclaim(&mut self) -> Result<NodeInfo, String> {
        self.forget_peers();
        self.ranks.vacate();
        Ok(NodeInfo { free_bytes: self.info.free_bytes.saturating_sub(leftovers::bytes()), ..self.info })
    }

    fn log(&mut self, line: &str) {
        eprintln!("{line}");
    }
}
