//! The ways to start two ranks on this host's cores.

use crate::measure::command;
use std::ffi::OsStr;
use std::process::Command;

/// yod with the space-separated `words`.
pub fn yod(words: &str) -> Command {
    command(env!("CARGO_BIN_EXE_yod"), words)
}

/// An MPI library, named as the suffix of Debian's commands.
pub type Mpi = &'static str;

/// Open MPI.
pub const OPEN_MPI: Mpi = "openmpi";
/// MPICH.
pub const MPICH: Mpi = "mpich";

/// A launcher.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    /// `yod -os linux`.
    Yod,
    /// The MPI's own, binding ranks to cores.
    Own,
    /// The same, with glibc's `malloc` asking for large pages.
    Tuned,
}

impl Launcher {
    /// The command that runs `program`, which was built with `mpi`, as two ranks.
    pub fn start(self, mpi: Mpi, program: impl AsRef<OsStr>) -> Command {
        let mut start = match (self, mpi) {
            (Self::Yod, _) => yod("-os linux -sz 2"),
            (_, OPEN_MPI) => command("mpirun.openmpi", "--allow-run-as-root --bind-to core -n 2"),
            _ => command("mpiexec.mpich", "-bind-to core -n 2"),
        };
        if self == Self::Tuned {
            start.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        }
        start.arg(program).env("OMP_NUM_THREADS", "1");
        start
    }
}
