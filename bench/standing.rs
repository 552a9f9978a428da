//! What a standing machine saves a job, what it costs its forwarded I/O, and how soon it notices a death.

use crate::launchers::yod;
use crate::measure::{Target, command, median, number_after, output, scratch, seconds, show};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};
use tempfile::TempDir;

/// Long enough for the nodes to have scrubbed what a small job used.
const SCRUBBING: Duration = Duration::from_millis(400);

/// A machine that is halted when it is dropped.
struct Machine(TempDir);

impl Machine {
    fn boot(words: &str) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        machine.cnw(&format!("boot {words}"));
        machine
    }

    fn cnw(&self, words: &str) -> String {
        output(&mut self.reach(command(env!("CARGO_BIN_EXE_cnw"), words)))
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.cnw("status -json")).unwrap()
    }

    fn reach(&self, mut command: Command) -> Command {
        command.env("CNW_MACHINE", self.0.path());
        command
    }

    /// yod with `words`, on this machine or else on nodes of its own.
    fn yod(&self, standing: bool, words: &str) -> Command {
        if standing { self.reach(yod(words)) } else { yod(words) }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        _ = self.reach(command(env!("CARGO_BIN_EXE_cnw"), "halt")).status();
    }
}

pub fn run() {
    launches_and_files();
    deaths("qk");
    deaths("linux");
}

fn launches_and_files() {
    let label = if machine::host::has_kvm() { "" } else { ", emulated" };
    let nodes = "-nodes 4x4 -mem 512M";
    let machine = Machine::boot(nodes);
    // A job on the machine comes straight after one like it, and so waits for the scrubbing that it causes itself.
    let launch = |&(standing, ranks): &(bool, &str)| {
        let job = || seconds(&mut machine.yod(standing, &format!("{nodes} {ranks} /bin/true")));
        thread::sleep(SCRUBBING);
        if standing {
            job();
        }
        job()
    };
    let cases = [(false, "-sz 16"), (true, "-sz 16"), (true, "-sz 4"), (true, "-sz 4 -SN")];
    let [booted, sixteen, packed, spread] = median(11, cases, launch);
    for (name, other, most) in [
        ("standing / booted", booted, 0.5),
        ("/ 4 ranks on one node", packed, 1.5),
        ("/ 4 ranks on four nodes", spread, 1.5),
    ] {
        let detail = format!("{:.1} ms / {:.1} ms{label}", sixteen * 1e3, other * 1e3);
        show(&format!("/bin/true on 16 ranks, {name}"), sixteen / other, Target::AtMost(most), &detail);
    }

    // dd times itself, so the boot is left out.
    for (name, operands) in [("writes of 1 MiB", "bs=1M count=64"), ("writes of 64 bytes", "bs=64 count=4000")] {
        let [standing, alone] = median(5, [true, false], |&standing| {
            let mut dd = machine.yod(standing, &format!("{nodes} dd if=/dev/zero of=written {operands}"));
            let said = String::from_utf8(dd.env("LC_ALL", "C").output().unwrap().stderr).unwrap();
            number_after(&said, "copied,")
        });
        let detail = format!("{standing:.3} s / {alone:.3} s{label}");
        show(&format!("time for forwarded {name}, standing / alone"), standing / alone, Target::AtMost(1.1), &detail);
    }
    fs::remove_file(scratch().join("written")).unwrap();
}

/// The seconds from a `SIGKILL`, to the yod or the node of a running job, until `cnw status` shows its effect.
fn deaths(os: &str) {
    let machine = Machine::boot(&format!("-os {os} -nodes 1x2 -mem 256M"));
    let cases = [("/jobs/0/pid", "free"), ("/nodes/0/pid", "down")];
    let [yod, node] = median(5, cases, |&(victim, state)| {
        let mut job = machine.yod(true, "-q -sz 2 sh -c");
        let mut job = job.arg("sleep 99 & echo; wait").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        assert_eq!(BufReader::new(job.stdout.as_mut().unwrap()).lines().take(2).count(), 2);
        let victim = machine.status().pointer(victim).and_then(Value::as_i64).unwrap();
        let start = Instant::now();
        kill_process(Pid::from_raw(victim as i32).unwrap(), Signal::KILL).unwrap();
        while machine.status()["nodes"][0]["state"] != state {
            assert!(start.elapsed() < Duration::from_secs(90), "the node never became {state}");
        }
        let elapsed = start.elapsed().as_secs_f64();
        job.wait().unwrap();
        machine.cnw("up 0");
        elapsed
    });
    show(&format!("seconds until a killed yod's {os} node is free"), yod, Target::AtMost(2.0), "");
    show(&format!("seconds until a killed {os} node is down"), node, Target::AtMost(1.0), "");
}
