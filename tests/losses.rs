//! Forwarded I/O loses nothing: not an error, not a write that has returned, not a byte of a name.

use crate::support::{Outcome, Yod, c};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::process::Signal;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use std::process::{self, Command, Stdio};
use std::{fs, iter};

/// The length of a record in the program's log.
const RECORD: usize = 300_007;

fn yod(action: &str) -> Yod {
    Yod::new("").arg(c("forwarded_losses")).arg(action)
}

/// The first `len` bytes that the program's `pattern` gives.
fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|offset| (offset % 251 + offset / 65521) as u8).collect()
}

fn last_number(job: &Outcome) -> usize {
    job.stdout.lines().last().and_then(|line| line.parse().ok()).unwrap_or_else(|| panic!("{job}"))
}

#[test]
fn a_full_or_read_only_disk_reaches_the_program_as_its_errno() {
    let yod = yod("fill");
    // The disks are in a namespace that lasts until its input is closed.
    let mount = "mkdir .disk .read-only && mount -t tmpfs -o size=1500k none .disk && mount -rt tmpfs none .read-only";
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-c", &format!("{mount} && echo mounted && exec cat")]);
    let mut holder = unshare.current_dir(yod.path(".")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    if BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some() {
        for name in ["disk", "read-only"] {
            symlink(format!("/proc/{}/cwd/.{name}", holder.id()), yod.path(name)).unwrap();
        }
        let job = yod.run();
        let written = last_number(job.assert_success());
        assert!(fs::read(job.path("disk/file")).unwrap() == pattern(written), "the file is not the {written} bytes");
    } else {
        crate::support::skip("this user may not mount a file system in a namespace");
    }
    holder.wait().unwrap();
}

#[test]
fn a_denied_write_reaches_the_program_as_its_errno() {
    let (yod, sealed) = (yod("deny"), memfd_create("sealed", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC).unwrap());
    fcntl_add_seals(&sealed, SealFlags::WRITE).unwrap();
    symlink(format!("/proc/{}/fd/{}", process::id(), sealed.as_raw_fd()), yod.path("sealed")).unwrap();
    yod.run().assert_success();
}

#[test]
fn a_writable_shared_mapping_works_or_is_refused() {
    yod("map").run().assert_success();
}

/// Checks that the log has all that the rank was told of, and that what it has beyond is right too.
fn assert_logged(job: &Outcome) {
    let log = fs::read(job.path("log")).unwrap();
    assert!(log.len() >= last_number(job), "the log has only {} bytes\n{job}", log.len());
    let expected = iter::repeat(pattern(RECORD)).flatten();
    assert!(expected.zip(log).all(|(expected, found)| expected == found), "the log is damaged");
}

#[test]
fn what_was_written_survives_a_crash() {
    let job = yod("log").arg("5").run();
    assert_eq!(last_number(job.assert_failure(132, &["SIGILL"])), 5 * RECORD);
    assert_logged(&job);
}

#[test]
fn what_was_written_survives_a_kill_of_the_rank_or_of_yod() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut running = yod("log").arg("10000").spawn();
        running.wait_for("\n", 5);
        running.signal(signal);
        let job = running.finish();
        assert_eq!(job.status, 128 + signal.as_raw(), "{job}");
        assert_logged(&job);
    }
}

#[test]
fn a_name_may_hold_any_bytes() {
    let bytes: Vec<u8> = (1..=u8::MAX).rev().filter(|&byte| byte != b'/').collect();
    let name = OsStr::from_bytes(&bytes);
    let yod = yod("name").arg(name);
    fs::create_dir(yod.path(name)).unwrap();
    let job = yod.run();
    assert_eq!(fs::read(job.assert_success().path(name).join(name)).unwrap(), b"named");
}
