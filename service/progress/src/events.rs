//! What a job's [`Progress`](crate::Progress) is told, and what it asks for.

use std::ops::Range;
use wire::control::Message;
use wire::runtime::Step;
use wire::{Nid, Rank};

/// Something that has happened.
#[derive(Debug)]
pub enum Event {
    /// A node has sent a control message.
    Message(Nid, Message),
    /// A node has stopped answering.
    Lost(Nid),
    /// A node is of no more use, for this reason.
    Down(Nid, String),
    /// The answer to [`Action::Listen`].
    Heard(Nid, Option<bool>),
    /// A standing machine has taken the nodes back. The job is to end with this status and message.
    Evicted(u8, String),
    /// A rank has started MPI.
    Initialised(Rank),
    /// A rank has finished with MPI.
    Finalised(Rank),
    /// A rank has called `MPI_Abort` with this code.
    Aborted(Rank, i32),
    /// A rank has taken a step outside MPI.
    Step(Rank, Step),
    /// MPI cannot start or go on, for this reason.
    MpiFailed(String),
    /// yod has got a signal that it passes on.
    Signal(u8),
    /// The user has typed Ctrl-Z.
    Suspend,
    /// yod goes on after [`Action::Suspend`].
    Resumed,
    /// The ranks' output cannot be written, for this `errno`.
    OutputFailed(i32),
    /// All output has been written, as [`Action::Drain`] asked.
    Drained,
    /// Nothing has, but time has passed.
    Tick,
}

/// Something for the driver to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Send a control message.
    Send(Nid, Message),
    /// Do as [`pct::Kernel::hears`] does, and give [`Event::Heard`].
    Listen(Nid),
    /// Drop the connection to a node that is taken for dead.
    Forget(Nid),
    /// Close what these ranks, which have ended, held on the service side.
    Release(Range<u32>),
    /// Hold the nodes and yod still until the user lets them go on, and then give [`Event::Resumed`].
    Suspend,
    /// Stop the nodes, write out what is left of the ranks' output, and then give [`Event::Drained`].
    Drain,
}

/// The actions that have yet to be handed over.
#[derive(Debug, Default)]
pub(crate) struct Actions(pub Vec<Action>);

impl pct::Peers for Actions {
    fn send(&mut self, to: Nid, message: &Message) {
        self.0.push(Action::Send(to, message.clone()));
    }

    fn forget(&mut self, nid: Nid) {
        self.0.push(Action::Forget(nid));
    }
}
