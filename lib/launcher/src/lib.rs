//! A rank's line to yod: PMI-1 requests, and a few of our own, for the libraries that ranks load.
//!
//! Each library has its own copy of this crate, and MPICH uses the same socket. So requests belong in calls that start
//! or end a library, which a program does not make from two threads at once.

mod socket;

use socket::Socket;
use std::ffi::CStr;
use std::fmt::Display;
use std::sync::{Mutex, OnceLock, PoisonError};
use wire::runtime::{self, Step};
use wire::{Rank, RankMap};

static SOCKET: OnceLock<Option<Socket>> = OnceLock::new();

/// Notes which socket it is. Call this or [`keep`] at load, before the program can close it and use the number again.
pub fn remember() {
    SOCKET.get_or_init(Socket::inherited);
}

/// As [`remember`], for a library that outlives `MPI_Finalize`, in which MPICH closes the descriptor.
pub fn keep() {
    SOCKET.get_or_init(|| Socket::inherited()?.copy());
}

fn socket() -> Option<Socket> {
    SOCKET.get_or_init(Socket::inherited).filter(|socket| socket.is_open())
}

/// Whether yod started this process, and can still be reached.
pub fn is_present() -> bool {
    socket().is_some()
}

/// What yod said to a request that it granted.
#[derive(Debug)]
pub struct Reply(String);

impl Reply {
    /// The value of the word `name=value`.
    pub fn field(&self, name: &str) -> Option<&str> {
        runtime::field(&self.0, name)
    }
}

/// Sends `cmd=` and `request`, which is one line. `None` if yod refuses or cannot be reached.
pub fn ask(request: impl Display) -> Option<Reply> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let reply = Reply(socket()?.exchange(format!("cmd={request}\n").as_bytes())?);
    (reply.field("rc") == Some("0")).then_some(reply)
}

/// Waits until every rank has called. If one exits instead, yod ends the job.
pub fn barrier() -> Option<()> {
    ask("barrier_in").map(drop)
}

/// Tells yod of a step that bears on how the job ends.
pub fn tell(step: Step) -> Option<()> {
    ask(format_args!("step step={step}")).map(drop)
}

/// Stores `value`, which is one line, under `key`, which is one word. This host's ranks can get it at once, and
/// all others after the next [`barrier`].
pub fn put(key: &str, value: &str) -> Option<()> {
    ask(format_args!("put key={key} value={value}")).map(drop)
}

/// What is stored under `key`. It does not wait for a put.
pub fn get(key: &str) -> Option<String> {
    Some(ask(format_args!("get key={key}"))?.0.split_once(" value=")?.1.to_owned())
}

/// Whether this process's node runs QK, and not Linux.
pub fn is_on_qk() -> bool {
    // SAFETY: all zeros is a valid `utsname`, whose fields stay C strings.
    unsafe {
        let mut name: libc::utsname = std::mem::zeroed();
        libc::uname(&mut name);
        CStr::from_ptr(name.release.as_ptr()).to_string_lossy().contains("catamount")
    }
}

/// This process's rank.
pub fn rank() -> Option<Rank> {
    std::env::var("PMI_RANK").ok()?.parse().ok().map(Rank)
}

/// Which rank runs where.
pub fn map() -> Option<RankMap> {
    static MAP: OnceLock<Option<RankMap>> = OnceLock::new();
    MAP.get_or_init(|| runtime::parse_map(ask("get_map")?.field("runs")?)).clone()
}
