//! What is known of where a rank was when it crashed, or when the time limit passed.
//!
//! A node has no symbols and unwinds nothing. It picks from the stack the few words that unwinding can need, and yod,
//! which has the files, does the rest.

use crate::Bytes;
use alloc::{string::String, vec::Vec};
use core::{ops::Range, time::Duration};
use serde::{Deserialize, Serialize};

/// In place of a signal's number: the ranks are about to be killed, and are to say where they were.
pub const LOCATE: u8 = 0x80;

/// The signals that count as a crash, and leave a core file: QUIT, ILL, TRAP, ABRT, BUS, FPE and SEGV.
pub const CRASHES: [u8; 7] = [3, 4, 5, 6, 7, 8, 11];

/// How much of a stack is looked through.
pub const STACK_DEPTH: u64 = 256 << 10;

/// On a Linux node, the variable that names the file in which `libsmartmap` leaves a rank's [`Testimony`]. The path ends
/// with a dot and the rank. Without those it names a file that the job's ranks lock, to take turns at leaving a core.
pub const WITNESS_VARIABLE: &str = "CATAMOUNT_WITNESS";

/// How long a rank that another has beaten to the core file holds back, so that the other is the one reported.
pub const DEFERENCE: Duration = Duration::from_millis(200);

/// Passed to `getppid`, it tells `-strace` that the thread's further calls are `libsmartmap`'s, which is testifying.
pub const TESTIFYING: u64 = u64::from_le_bytes(*b"testify!");

/// What a rank left behind.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remains {
    /// The last crash of one of its processes.
    pub crash: Option<Crash>,
    /// Where it was at [`LOCATE`].
    pub whereabouts: Option<Trace>,
    /// What became of its core file, if it was to leave one.
    pub core: Option<CoreFile>,
}

/// A process's end by one of [`CRASHES`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crash {
    /// Linux's number for the signal.
    pub signal: u8,
    /// Whether the process was one that the rank started, as a wrapper script starts the true program.
    pub of_child: bool,
    /// If the processor refused an instruction: the address that it touched, or its own if it touched none.
    pub address: Option<u64>,
    /// Whose stack had run out, if one had.
    pub overflow: Option<Stack>,
    /// Where the thread was.
    pub trace: Trace,
}

/// One of a process's stacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stack {
    /// That of the first thread.
    First,
    /// That of another.
    Other,
}

/// The registers that unwinding starts from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// `rip`.
    pub pc: u64,
    /// `rsp`.
    pub sp: u64,
    /// `rbp`, or 0 if that is not known.
    pub bp: u64,
}

/// Enough of a thread to list the calls that it is in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// Its registers.
    pub position: Position,
    /// The words of its stack that could be return addresses or frame pointers, by their distance above `sp`.
    pub words: Vec<(u32, u64)>,
    /// The mappings that `pc` and those words point into.
    pub code: Vec<Code>,
}

/// An executable mapping of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    /// Its addresses.
    pub range: Range<u64>,
    /// Where it starts in the file.
    pub offset: u64,
    /// The file's path.
    pub path: Bytes,
}

/// What became of a core file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum CoreFile {
    /// It is at this path.
    Written(Bytes),
    /// It is at this path, and lacks its end for this reason.
    Truncated(Bytes, String),
    /// Linux wrote it, as this `core_pattern` says.
    ByPattern(String),
    /// There is none, for this reason.
    Failed(String),
}

/// What a crashing process on a Linux node says of itself. In the file, [`Testimony::stack_len`] bytes of its stack
/// follow, and then its `/proc/self/maps`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Testimony {
    /// The process.
    pub pid: i32,
    /// Whether the thread is its first.
    pub is_first_thread: bool,
    /// As [`Crash::signal`].
    pub signal: u8,
    /// As [`Crash::address`].
    pub address: Option<u64>,
    /// The thread's registers.
    pub position: Position,
    /// The first readable address of the stack.
    pub stack_start: u64,
    /// How many bytes from there were copied.
    pub stack_len: u64,
}

impl Testimony {
    /// Its room at the start of the file.
    pub const BYTES: usize = 128;

    /// Encodes it without allocating.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        postcard::to_slice(&self, &mut bytes).expect("its longest form has room");
        bytes
    }

    /// The testimony that `file` starts with, and the rest of the file.
    pub fn split(file: &[u8]) -> Option<(Self, &[u8])> {
        let (bytes, rest) = file.split_at_checked(Self::BYTES)?;
        Some((postcard::from_bytes(bytes).ok()?, rest))
    }
}
