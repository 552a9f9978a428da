//! What a program does under Linux and its own MPI's launcher, for a job's results to be compared with.

use super::Outcome;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs a program of the host's in `directory`, and gives what it printed.
#[track_caller]
pub fn on_host(directory: &Path, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", "180"]).args(words).current_dir(directory).env_remove("LD_LIBRARY_PATH");
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}

/// Runs two ranks under Open MPI's `mpirun` in `directory`, and gives what they printed.
#[track_caller]
pub fn under_mpirun(directory: &Path, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    const MPIRUN: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 2 \
                          --mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 1";
    let words: Vec<_> = words.into_iter().collect();
    on_host(directory, MPIRUN.split(' ').map(OsStr::new).chain(words.iter().map(AsRef::as_ref)))
}

impl Outcome {
    /// Checks that the job left these files, which are not empty, with the bytes that they have in `directory`.
    #[track_caller]
    pub fn assert_same_files(&self, directory: &Path, names: &[&str]) {
        for name in names {
            let read = |path| fs::read(&path).unwrap_or_else(|error| panic!("{path:?}: {error}\n{self}"));
            let [ours, theirs] = [self.path(name), directory.join(name)].map(read);
            assert!(!ours.is_empty() && ours == theirs, "{name} differs from Linux's\n{self}");
        }
    }
}
