//! What a standing machine saves a job, and what it costs its forwarded I/O.

use crate::launchers::yod;
use crate::measure::{Target, command, median, output, scratch, seconds, show};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// A machine that is halted when it is dropped.
struct Machine(TempDir);

impl Machine {
    fn boot(words: &str) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        output(&mut machine.reach(command(env!("CARGO_BIN_EXE_cnw"), &format!("boot {words}"))));
        machine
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
    let label = if machine::host::has_kvm() { "" } else { ", emulated" };
    let nodes = "-nodes 4x4 -mem 512M";
    let machine = Machine::boot(nodes);
    // Jobs follow each other at once, so the scrubbing of a job's memory is paid for by the next of its kind.
    let launch = |&(standing, ranks): &(bool, &str)| {
        let job = || seconds(&mut machine.yod(standing, &format!("{nodes} {ranks} /bin/true")));
        if standing {
            job();
        }
        job()
    };
    let cases = [(false, "-sz 16"), (true, "-sz 16"), (true, "-sz 4"), (true, "-sz 4 -SN")];
    let [booted, sixteen, packed, spread] = median(15, cases, launch);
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
            crate::measure::number_after(&said, "copied,")
        });
        let detail = format!("{standing:.3} s / {alone:.3} s{label}");
        show(&format!("time for forwarded {name}, standing / alone"), standing / alone, Target::AtMost(1.1), &detail);
    }
    fs::remove_file(scratch().join("written")).unwrap();
}
