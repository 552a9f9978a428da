//! QK against a Linux guest. Everything here is emulated.

use crate::guest::Guest;
use crate::launchers::yod;
use crate::measure::{Target::AtMost, compile, median, number_after, output, scratch, seconds, show};
use std::{cell::RefCell, fs, process::Command};

/// Runs them all.
pub fn run() {
    println!("All emulated. Counts are instructions, under QEMU's -icount.");
    costs();
    boot();
    footprint();
    crowding();
}

fn costs() {
    let probe = compile("cc", "bench/programs/oscost.c", &["-static"], "oscost");
    let ours = output(yod("-sz 1").arg(&probe).env("YOD_ACCEL", "icount"));
    let linux = output(&mut Guest::new(Some(&probe)).boot(1, "-accel tcg,thread=single -icount shift=0"));
    let both = |label| (number_after(&ours, label), number_after(&linux, label));
    for (name, label, most) in
        [("Lost to interruptions", "lost=", 2.0), ("Mapping and touching 64 MiB", "touch64m=", 1.0)]
    {
        let (ours, linux) = both(label);
        show(&format!("{name}, % of Linux's"), 100.0 * ours / linux, AtMost(most), &format!("{ours} against {linux}"));
    }
    let (ours, linux) = both("syscall=");
    show("A null system call", ours, AtMost(150.0), &format!("Linux: {linux}"));
}

/// yod with the space-separated `words`, on emulated nodes.
pub fn emulated(words: &str) -> Command {
    let mut yod = yod("-report");
    yod.arg(scratch().join("report.json")).args(words.split_whitespace()).env("YOD_ACCEL", "tcg");
    yod
}

/// Runs a job from [`emulated`], and returns its output and its report.
pub fn report(job: &mut Command) -> (String, serde_json::Value) {
    (output(job), serde_json::from_slice(&fs::read(scratch().join("report.json")).unwrap()).unwrap())
}

fn times<const N: usize>(commands: [Command; N]) -> [f64; N] {
    median(5, commands.map(RefCell::new), |command| seconds(&mut command.borrow_mut()))
}

fn boot() {
    let guest = Guest::new(None);
    let [ours, one, four] =
        times([emulated("-sz 1 /bin/true"), guest.boot(1, "-accel tcg"), guest.boot(4, "-accel tcg")]);
    let detail = format!("{ours:.3} s against {one:.2} s on one core, {four:.2} s on four");
    show("yod /bin/true, over Linux's quicker boot", ours / one.min(four), AtMost(0.2), &detail);
}

fn footprint() {
    let (_, report) = report(&mut emulated("-sz 4 /bin/true"));
    let kept = report["nodes"][0]["os_memory_bytes"].as_f64().unwrap() / f64::from(1 << 20);
    show("MiB that no job can have, on four cores", kept, AtMost(16.0), "");
}

fn crowding() {
    compile("mpicc.openmpi", "examples/pi.c", &["-lm"], "pi");
    let [one_node, two_nodes, eight] = times(["-sz 2 pi", "-sz 2 -SN pi", "-sz 8 -VN4 pi"].map(emulated));
    let detail = format!("{eight:.2} s against {one_node:.2} s on one node, {two_nodes:.2} s on two");
    show("The example on 8 ranks and 2 nodes, over 2 ranks", eight / one_node.min(two_nodes), AtMost(10.0), &detail);
}
