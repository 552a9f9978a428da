//! Puts the teams' collectives in place of a stock MPI's, whose ABI is recognised at run time.
//!
//! The rule that keeps this from hanging: all ranks of a communicator either do a call here or all leave it to MPI. So
//! that choice rests only on what they have agreed at set-up, and on what MPI requires to be equal among them, such as
//! a message's length in bytes. An argument that is invalid is left to MPI by the rank that has it, to be reported.

mod abi;
mod all_to_all;
mod buffer;
mod communicator;
mod datatype;
mod exports;
mod finalize;
mod gathers;
mod library;
mod matched;
mod output;
mod persistent;
mod reductions;
mod registry;
mod session;

pub use session::Session;

use crate::team::Truncated;
use std::ffi::c_int;

/// Why a collective did not succeed here.
#[derive(Debug)]
enum Failure {
    /// It is left to MPI. Nothing has been done.
    Declined,
    /// A call to MPI returned this code, having raised the error itself.
    Mpi(c_int),
    /// A message was longer than its buffer.
    Truncated,
    /// There was no memory for a copy, or no way to make one.
    NoCopy,
}

impl From<Truncated> for Failure {
    fn from(_: Truncated) -> Self {
        Self::Truncated
    }
}

type Outcome<T = ()> = Result<T, Failure>;

/// Turns what an MPI function returns into an [`Outcome`].
fn check(code: c_int) -> Outcome {
    if code == 0 { Ok(()) } else { Err(Failure::Mpi(code)) }
}

/// `number` as MPI's `int`, or else the call is left to MPI. Every rank must have the same number.
fn int(number: usize) -> Outcome<c_int> {
    c_int::try_from(number).map_err(|_| Failure::Declined)
}
