//! Signal numbers, and sets of them.

use crate::errno::Errno;
use core::ops::{BitAnd, BitOr, Not};
use linux_raw_sys::general as linux;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A signal's number, from 1 to 64.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signal(u8);

macro_rules! signals {
    ($($name:ident = $linux:ident,)*) => {
        impl Signal {
            $(
                #[doc = concat!("`", stringify!($linux), "`.")]
                pub const $name: Signal = Signal(linux::$linux as u8);
            )*
        }
    };
}

signals! {
    ILL = SIGILL, TRAP = SIGTRAP, BUS = SIGBUS, FPE = SIGFPE, KILL = SIGKILL, SEGV = SIGSEGV, PIPE = SIGPIPE,
    ALRM = SIGALRM, CHLD = SIGCHLD, CONT = SIGCONT, STOP = SIGSTOP, TSTP = SIGTSTP, TTIN = SIGTTIN, TTOU = SIGTTOU,
    URG = SIGURG, VTALRM = SIGVTALRM, PROF = SIGPROF, XFSZ = SIGXFSZ, WINCH = SIGWINCH,
}

impl Signal {
    /// How many signals there are.
    pub const COUNT: usize = linux::_NSIG as usize;

    /// The signal `number`, or `EINVAL`.
    pub fn new(number: u32) -> Result<Self, Errno> {
        if (1..=linux::_NSIG).contains(&number) { Ok(Self(number as u8)) } else { Err(Errno::INVAL) }
    }

    /// Its number.
    pub fn number(self) -> u8 {
        self.0
    }

    /// Its place in a table of all signals.
    pub const fn index(self) -> usize {
        self.0 as usize - 1
    }

    /// Whether it may be pending more than once.
    pub fn is_realtime(self) -> bool {
        u32::from(self.0) >= linux::SIGRTMIN
    }
}

/// The kernel's `sigset_t`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// What a program can neither block, ignore nor handle.
    pub const UNSTOPPABLE: Self = Self::of(&[Signal::KILL, Signal::STOP]);

    /// The set of `signals`.
    pub const fn of(signals: &[Signal]) -> Self {
        match signals {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << first.index() | Self::of(rest).0),
        }
    }

    /// Whether `signal` is in it.
    pub fn contains(self, signal: Signal) -> bool {
        self.0 & 1 << signal.index() != 0
    }

    /// Its lowest signal.
    pub fn first(self) -> Option<Signal> {
        Signal::new(self.0.trailing_zeros() + 1).ok()
    }
}

impl From<Signal> for SignalSet {
    fn from(signal: Signal) -> Self {
        Self::of(&[signal])
    }
}

impl BitOr for SignalSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for SignalSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for SignalSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}
