//! A standing machine in a directory of its own, and cnw to tend it.

use super::namespace::Namespace;
use super::{Yod, wait_until};
use rustix::process::Pid;
use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// Far more seconds than any of cnw's commands needs, even on a busy host.
const LIMIT: &str = "120";

/// A place for a machine. Dropping it halts the machine, if one is up there.
pub struct Machine {
    /// The value of `CNW_MACHINE`, which is longer than a socket's address can be.
    pub directory: PathBuf,
    /// A directory for the test's own files.
    pub root: TempDir,
}

impl Machine {
    /// A place with no machine yet.
    pub fn absent() -> Self {
        let root = tempfile::Builder::new().prefix("cnw-test-").tempdir().unwrap();
        Self { directory: root.path().join("a long name ".repeat(12)).join("machine"), root }
    }

    /// A machine booted with these space-separated words.
    #[track_caller]
    pub fn boot(words: &str) -> Self {
        let machine = Self::absent();
        assert_eq!(machine.cnw(&format!("boot {words}")), "");
        machine
    }

    /// A machine on `host` that real nodes can join, booted with these words too.
    #[track_caller]
    pub fn listen(host: &Namespace, words: &str) -> Self {
        let machine = Self::absent();
        let mut cnw = machine.command(env!("CARGO_BIN_EXE_cnw"));
        host.enter(cnw.args(["boot", "-listen", &host.address().to_string()]).args(words.split_whitespace()));
        let output = cnw.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        machine
    }

    /// The value of `CNW_STATE`.
    pub fn state(&self) -> PathBuf {
        self.root.path().join("state")
    }

    /// `program` under a time limit, in an environment that leads to this machine.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args([LIMIT, program]).env("CNW_MACHINE", &self.directory).env("YOD_CONFIG", "/dev/null");
        command.env("CNW_STATE", self.state()).env_remove("SLURM_JOB_ID");
        command.env_remove("LD_LIBRARY_PATH").env_remove("YOD_OS").current_dir(self.root.path()).stdin(Stdio::null());
        command
    }

    /// Runs cnw with these words. Returns its output, or if it fails what it said.
    pub fn try_cnw(&self, words: &str) -> Result<String, String> {
        let output = self.command(env!("CARGO_BIN_EXE_cnw")).args(words.split_whitespace()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    /// The output of cnw with these words, which must succeed.
    #[track_caller]
    pub fn cnw(&self, words: &str) -> String {
        match self.try_cnw(words) {
            Ok(output) => output,
            Err(said) => panic!("cnw {words}: {said}"),
        }
    }

    /// Checks that cnw fails with these words, and says `phrase`.
    #[track_caller]
    pub fn assert_refuses(&self, words: &str, phrase: &str) {
        let outcome = self.try_cnw(words);
        assert!(outcome.as_ref().is_err_and(|said| said.starts_with("cnw: ") && said.contains(phrase)), "{outcome:?}");
    }

    /// As [`Yod::new`], on this machine.
    pub fn yod(&self, words: &str) -> Yod {
        Yod::new(words).env("CNW_MACHINE", &self.directory)
    }

    /// What `cnw status -json` gives.
    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.cnw("status -json")).unwrap()
    }

    /// One field of each node.
    #[track_caller]
    pub fn of_each_node(&self, field: &str) -> Vec<Value> {
        self.status()["nodes"].as_array().unwrap().iter().map(|node| node[field].clone()).collect()
    }

    /// The nodes' states, with spaces between.
    #[track_caller]
    pub fn states(&self) -> String {
        Vec::from_iter(self.of_each_node("state").iter().map(|state| state.as_str().unwrap())).join(" ")
    }

    /// Waits until [`Machine::states`] are these.
    #[track_caller]
    pub fn wait_for_states(&self, states: &str) {
        wait_until(&format!("the nodes are {states}"), || self.states() == states);
    }

    /// The daemon's process.
    pub fn daemon(&self) -> Pid {
        pid(&self.status()["pid"]).unwrap()
    }

    /// The process of each node that has one.
    pub fn node_processes(&self) -> Vec<Pid> {
        self.of_each_node("pid").iter().filter_map(pid).collect()
    }
}

fn pid(number: &Value) -> Option<Pid> {
    Pid::from_raw(number.as_i64()? as i32)
}

impl Drop for Machine {
    fn drop(&mut self) {
        _ = self.try_cnw("halt");
    }
}
