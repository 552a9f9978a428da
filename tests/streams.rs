//! The ranks' standard streams.

use crate::support::{Yod, c};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use std::fs::{self, File};
use std::io::{self, Read};
use std::thread;
use std::time::Duration;

crate::often_on_both_systems!(
    lines_never_mix_and_the_last_needs_no_newline,
    binary_input_reaches_a_slow_rank_0_alone,
    a_closed_reader_ends_the_job,
    a_stalled_reader_cannot_keep_yod_from_ending,
    a_slow_reader_holds_the_job_back,
    a_terminal_shows_through,
    a_rank_that_asks_the_terminal_is_refused_rather_than_left_waiting,
    a_background_job_runs_on_and_reads_once_it_is_brought_forward,
);

fn lines_never_mix_and_the_last_needs_no_newline(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 3 -VN2 -label")).arg(c("rank")).args(["lines", "100"]).run();
    job.assert_success();
    for (rank, letter) in ["a", "b", "c"].into_iter().enumerate() {
        let line = format!("{rank}: {}", letter.repeat(200));
        let count = |text: &str, line: &str| text.lines().filter(|&found| found == line).count();
        assert_eq!([count(&job.stdout, &line), count(&job.stderr, &line)], [100, 100], "{job}");
        assert_eq!(count(&job.stdout, &format!("{rank}: last")), 1, "{job}");
    }
    assert_eq!([job.stdout.lines().count(), job.stderr.lines().count()], [303, 300]);
}

fn binary_input_reaches_a_slow_rank_0_alone(os: &str) {
    let input: Vec<_> = (0..3u32 << 20).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    let job = Yod::new(&format!("-os {os} -sz 2")).arg(c("rank")).arg("dawdle").input(input.clone()).run();
    assert!(job.assert_success().stdout_bytes == input);
}

fn a_closed_reader_ends_the_job(os: &str) {
    let (mut reader, writer) = io::pipe().unwrap();
    let running = Yod::new(&format!("-os {os} -sz 2 yes")).stdout(writer).spawn();
    reader.read_exact(&mut [0; 2]).unwrap();
    drop(reader);
    running.finish().assert_failure(141, &["output was closed"]);
}

fn a_stalled_reader_cannot_keep_yod_from_ending(os: &str) {
    let (mut reader, writer) = io::pipe().unwrap();
    let running = Yod::new(&format!("-os {os} yes")).stdout(writer).spawn();
    reader.read_exact(&mut [0; 2]).unwrap();
    running.signal(Signal::TERM);
    running.finish().assert_failure(143, &["SIGTERM"]);
}

fn a_slow_reader_holds_the_job_back(os: &str) {
    let (mut reader, writer) = io::pipe().unwrap();
    // One endless line from each rank.
    let running = Yod::new(&format!("-os {os} -sz 2 cat /dev/zero")).stdout(writer).spawn();
    let mut peak_kib_after = |mebibytes: u32| {
        for _ in 0..mebibytes * 16 {
            reader.read_exact(&mut [0; 64 << 10]).unwrap();
            thread::sleep(Duration::from_millis(1));
        }
        let status = fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let (early, late) = (peak_kib_after(4), peak_kib_after(16));
    assert!(late < early + (6 << 10) && late < 128 << 10, "yod grew from {early} KiB to {late} KiB");
}

fn a_background_job_runs_on_and_reads_once_it_is_brought_forward(os: &str) {
    let yod = Yod::new(&format!("-os {os} -q sh -c")).arg("echo forward; read line; echo got $line");
    let job = yod.under(c("terminal"), &["background"]).input("typed\n").run();
    assert!(job.assert_success().stdout.ends_with("forward\r\ngot typed\r\n"), "{job}");
}

fn a_rank_that_asks_the_terminal_is_refused_rather_than_left_waiting(os: &str) {
    let yod = Yod::new(&format!("-os {os} -q sh -c")).arg("cat /dev/tty || { read line; echo got $line; }");
    let job = yod.under(c("terminal"), &["foreground"]).input("typed\n").run();
    assert!(job.assert_success().stdout.contains("got typed\r\n"), "{job}");
}

fn a_terminal_shows_through(os: &str) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    Yod::new(&format!("-os {os}")).arg(c("rank")).arg("terminal").stdout(terminal).run().assert_success();
    let mut shown = [0; 12];
    File::from(screen).read_exact(&mut shown).unwrap();
    assert_eq!(&shown, b"terminal 1\r\n");
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    let job = Yod::new("-os linux echo lost").stdout(File::create("/dev/full").unwrap()).run();
    job.assert_failure(125, &["No space left on device"]);
}
