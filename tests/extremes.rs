//! Programs, arguments and heaps at their limits, and loads that are interrupted.

use crate::support::{Yod, c, c_with, ending_rounds, processes, wait_until};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Signal, kill_process};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

crate::often_on_both_systems!(
    empty_and_huge_arguments_arrive,
    every_rank_can_have_the_whole_heap_that_was_asked,
    a_rank_can_signal_another,
    an_interrupt_ends_a_load_that_hangs,
);

const GIB: u64 = 1 << 30;

/// Where [`with_padding`] puts its segment.
const PADDING_ADDRESS: u64 = 4 * GIB;

/// Makes `./padded`: a program with one more segment, of `len` bytes, whose last is 42. The file is sparse.
fn with_padding(yod: Yod, len: u64) -> Yod {
    const PT_LOAD: u64 = 1;
    const PT_NOTE: u8 = 4;
    const READABLE: u64 = 4 << 32;
    let mut program = fs::read(c_with("extremes", &["-no-pie"])).unwrap();
    let offset = (program.len() as u64).next_multiple_of(4096);
    // The table of segments follows the file's header, and its notes follow its loads.
    let note = program[64..].chunks_mut(56).find(|header| header.starts_with(&[PT_NOTE, 0, 0, 0])).unwrap();
    let load = [PT_LOAD | READABLE, offset, PADDING_ADDRESS, PADDING_ADDRESS, len, len, 4096];
    note.copy_from_slice(&load.map(u64::to_le_bytes).concat());
    let yod = yod.executable("padded", program);
    File::options().write(true).open(yod.path("padded")).unwrap().write_all_at(&[42], offset + len - 1).unwrap();
    yod.args(["./padded", "byte"]).arg((PADDING_ADDRESS + len - 1).to_string())
}

fn empty_and_huge_arguments_arrive(os: &str) {
    let longest = "x".repeat((128 << 10) - 1);
    let yod =
        Yod::new(&format!("-os {os} -sz 2 -SN")).arg(c("extremes")).args(["lengths", "", &longest, "", &longest, ""]);
    assert_eq!(yod.run().assert_success().sorted_lines(), ["0 131071 0 131071 0"; 2]);
}

/// The size in MiB of the largest block that each rank gets.
fn shares(words: &str) -> Vec<u32> {
    let job = Yod::new(words).arg(c("extremes")).args(["share", "300"]).run();
    job.assert_success().stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn every_rank_can_have_the_whole_heap_that_was_asked(os: &str) {
    let found = shares(&format!("-os {os} -sz 3 -VN2 -heap 32M"));
    assert!(
        found.len() == 3 && found.iter().all(|&share| share == found[0] && (32..=40).contains(&share)),
        "{found:?}"
    );
}

fn a_rank_can_signal_another(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 2")).arg(c("extremes")).arg("signal").run();
    assert_eq!(job.assert_success().stdout, "signalled\n");
}

fn an_interrupt_ends_a_load_that_hangs(os: &str) {
    // The dynamic loader waits for ever to open this library.
    let yod = Yod::new(&format!("-os {os} -setenv LD_PRELOAD=./stalled.so true"));
    mkfifoat(CWD, yod.path("stalled.so"), Mode::RWXU).unwrap();
    let running = yod.spawn();
    wait_until("the node and the loader have started", || processes::children(running.pid()).len() == 2);
    let children = processes::children(running.pid());
    running.signal(Signal::INT);
    running.finish().assert_failure(130, &["SIGINT"]);
    wait_until("both have gone", || !children.iter().copied().any(processes::is_alive));
}

#[test]
fn by_default_a_nodes_ranks_have_equal_heaps_which_take_most_of_it() {
    let found = shares("-sz 3 -mem 256M -stack 2M");
    assert!(found.len() == 3 && found.iter().all(|&share| share == found[0] && share >= 48), "{found:?}");
}

#[test]
fn a_program_of_a_gibibyte_runs() {
    assert_eq!(with_padding(Yod::new("-os linux -sz 2"), GIB).run().assert_success().stdout, "42\n42\n");
    // An emulated node takes long to fetch that much, so it usually gets a program that is as large for its size.
    let (words, len) = if ending_rounds().is_some() { ("-sz 2", GIB) } else { ("-sz 2 -mem 192M", 64 << 20) };
    assert_eq!(with_padding(Yod::new(words), len).run().assert_success().stdout, "42\n42\n");
}

#[test]
fn a_long_load_shows_progress_on_a_terminal_and_an_interrupt_ends_it() {
    // Lost frames make the load long on any host.
    let yod = with_padding(Yod::new("").env("YOD_LINK_FAULTS", "drop=5"), GIB);
    let mut running = yod.under(c("terminal"), &["foreground"]).spawn();
    running.wait_for("yod: loading padded: ", 2);
    kill_process(processes::children(running.pid())[0], Signal::INT).unwrap();
    let job = running.finish();
    assert!(job.status == 130 && job.stdout.contains("  \ryod: rank 0 (node 0) was killed by SIGINT"), "{job}");
}
