//! What a process does with each signal.

use super::{Signal, SignalSet};
use linux_raw_sys::general::SA_NOCLDWAIT;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const DEFAULT: u64 = 0;
const IGNORE: u64 = 1;

/// The signals that by default stop a process.
pub(super) const STOPPING: SignalSet = SignalSet::of(&[Signal::STOP, Signal::TSTP, Signal::TTIN, Signal::TTOU]);

/// Those that by default do nothing.
const HARMLESS: SignalSet = SignalSet::of(&[Signal::CHLD, Signal::CONT, Signal::URG, Signal::WINCH]);

/// The kernel's `struct sigaction`.
#[derive(Debug, Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: SignalSet,
}

impl Action {
    pub fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }
}

/// What a signal does when it is delivered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Nothing,
    End,
    Stop,
    Handler,
}

/// An action for each signal.
#[derive(Clone)]
pub(crate) struct Actions([Action; Signal::COUNT]);

impl Default for Actions {
    fn default() -> Self {
        Self([Action::default(); Signal::COUNT])
    }
}

impl Actions {
    pub fn get(&self, signal: Signal) -> Action {
        self.0[signal.index()]
    }

    pub fn set(&mut self, signal: Signal, action: Action) {
        self.0[signal.index()] = action;
    }

    pub fn reset(&mut self, signal: Signal) {
        self.0[signal.index()].handler = DEFAULT;
    }

    pub fn effect(&self, signal: Signal) -> Effect {
        match self.get(signal).handler {
            IGNORE => Effect::Nothing,
            DEFAULT if HARMLESS.contains(signal) => Effect::Nothing,
            DEFAULT if STOPPING.contains(signal) => Effect::Stop,
            DEFAULT => Effect::End,
            _ => Effect::Handler,
        }
    }

    /// For a new program: only what was ignored stays so.
    pub fn forget_handlers(&mut self) {
        for action in &mut self.0 {
            *action = Action { handler: if action.handler == IGNORE { IGNORE } else { DEFAULT }, ..Action::default() };
        }
    }

    /// Whether children that end are reaped at once.
    pub fn disowns_children(&self) -> bool {
        let action = self.get(Signal::CHLD);
        action.handler == IGNORE || action.has(SA_NOCLDWAIT)
    }
}
