//! The programs that measure. cnw carries their sources, since they must be built with the user's own MPI.

use crate::catalog::Benchmark;
use crate::job::Jobs;
use crate::launcher::{Launcher, find};
use crate::process::plain;
use crate::results::command_line;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

const HEADER: &str = include_str!("../programs/bench.h");

/// In the order of [`Benchmark::BUILT_IN`].
const SOURCES: [&str; 5] = [
    include_str!("../programs/noise.c"),
    include_str!("../programs/memory.c"),
    include_str!("../programs/network.c"),
    include_str!("../programs/io.c"),
    include_str!("../programs/launch.c"),
];

/// Nothing is tuned to this host's processor, which may not be the nodes'. Nor may STREAM's Copy become `memcpy`.
const FLAGS: [&str; 3] = ["-std=gnu11", "-O3", "-fno-builtin"];

/// The compilers that are tried if the launcher points to none.
const MPI_COMPILERS: [&str; 4] = ["mpicc", "mpicc.openmpi", "mpicc.mpich", "mpiicx"];
const PLAIN_COMPILERS: [&str; 3] = ["cc", "gcc", "clang"];

const LIMIT: Duration = Duration::from_secs(120);

pub const NO_MPI: &str =
    "no mpicc is on PATH; install an MPI (Debian: libopenmpi-dev), or name its compiler with -mpicc";

/// What builds the programs.
pub struct Compiler {
    path: PathBuf,
    /// Without MPI, each program is a job of one rank.
    pub has_mpi: bool,
}

impl Compiler {
    /// The one that the user named, or the launcher's, or any.
    pub fn find(jobs: &Jobs<'_>) -> Result<Option<Self>, String> {
        let named = |path| find(path).ok_or_else(|| format!("the compiler {path:?} was not found"));
        let mpi = jobs.request.mpicc.as_ref().map(named).transpose()?;
        let mpi = mpi.or_else(|| jobs.request.launcher.as_ref().and_then(Launcher::compiler));
        let mpi = mpi.or_else(|| MPI_COMPILERS.into_iter().find_map(find)).map(|path| Self { path, has_mpi: true });
        Ok(mpi.or_else(|| PLAIN_COMPILERS.into_iter().find_map(find).map(|path| Self { path, has_mpi: false })))
    }

    fn flags(&self) -> impl Iterator<Item = &'static str> {
        FLAGS.into_iter().chain(self.has_mpi.then_some("-DWITH_MPI"))
    }

    pub fn describe(&self) -> String {
        format!("{} {}", command_line([&self.path]), Vec::from_iter(self.flags()).join(" "))
    }

    /// Builds one of [`Benchmark::BUILT_IN`] in the scratch directory, under its name.
    pub fn build(&self, benchmark: Benchmark, jobs: &Jobs<'_>) -> Result<(), String> {
        let program = jobs.scratch.join(benchmark.name());
        let source = program.with_extension("c");
        for (path, text) in [(&jobs.scratch.join("bench.h"), HEADER), (&source, SOURCES[benchmark as usize])] {
            fs::write(path, text).map_err(|error| format!("cannot write {path:?}: {}", plain(&error)))?;
        }
        let mut command = Command::new(&self.path);
        command.args(self.flags()).arg("-o").args([program, source]);
        let built = jobs.runner.run(command, LIMIT, false)?.succeeded();
        built.map(drop).map_err(|cause| format!("{:?} did not compile it: {cause}", self.path))
    }
}
