//! One job after another on the same nodes.

use super::hold;
use crate::support::{Machine, Mpi, c, mpi, wait_until};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::process::Signal;
use std::{env, fs, ptr};

crate::on_both_systems!(mixed_jobs_leave_the_nodes_as_they_were_after_boot);

/// How many kinds of job [`run`] has.
const KINDS: usize = 12;

/// Runs one job, and checks how it ends. The first two start MPI, which takes far longer than the rest.
fn run(machine: &Machine, os: &str, kind: usize) {
    let rank = |words: &str| machine.yod(words).arg(c("rank"));
    let (job, status) = match kind {
        0 => {
            let mut chatter = machine.yod("-sz 2 -SN").arg(mpi(Mpi::Open, "mpi_chatter")).spawn();
            chatter.wait_for("ready", 2);
            return chatter.signal(Signal::KILL);
        }
        1 => (machine.yod("-sz 2 -SN").arg(mpi(Mpi::Open, "mpi_chatter")).arg("abort"), 42),
        2 | 3 => (machine.yod("-sz 3").arg(c("traces")).args((os == "qk").then_some("/dev/shm")), 0),
        4 => (machine.yod("-sz 2 -SN -small_pages").arg(c("crashes")).arg("overflow"), 139),
        5 => (rank("-sz 2 -d 2").arg("litter"), 0),
        6 => (machine.yod("-list 1 sh -c").arg("cat | wc -c >count").input(vec![7; 200_000]), 0),
        7 => (machine.yod("-sz 4").arg(c("crashes")).arg("store"), 139),
        8 => (rank("-sz 4 -tlimit 0.05").arg("wait"), 124),
        9 => (rank("-sz 2 -SN -portals accelerated").args(["lines", "20"]).env("LONG", "x".repeat(100_000)), 0),
        10 => (machine.yod("-sz 3 ./broken").executable("broken", "#!/absent\n"), 127),
        _ => return hold(machine, "", 3).signal(Signal::KILL),
    };
    let outcome = job.run();
    assert_eq!(outcome.status, status, "{outcome}");
}

#[test]
fn a_node_keeps_programs_between_jobs_and_never_runs_one_that_has_changed() {
    let (machine, directory) = (Machine::boot("-nodes 1x2 -mem 256M"), tempfile::tempdir().unwrap());
    let program = directory.path().join("rank");
    fs::copy(c("rank"), &program).unwrap();
    let file = fs::File::options().read(true).write(true).open(&program).unwrap();
    let (len, at) = fs::read(&program).map(|it| (it.len(), it.windows(5).position(|it| it == b"unset"))).unwrap();
    // SAFETY: it is a new mapping of a file that nothing else changes.
    let bytes = unsafe { mmap(ptr::null_mut(), len, ProtFlags::WRITE, MapFlags::SHARED, &file, 0) }.unwrap();
    // A store to a page that is already dirty changes no timestamp.
    let run = |word: &[u8; 5]| {
        // SAFETY: the word lies within the mapping.
        unsafe { bytes.byte_add(at.unwrap()).cast::<[u8; 5]>().write_volatile(*word) };
        let job = machine.yod("-sz 2").arg(&program).args(["getenv", "ABSENT"]).run();
        assert!(job.assert_success().stdout_bytes == [word, &b"\n"[..]].concat().repeat(2), "{job}");
        job.report()["nodes"][0]["fetched_bytes"].as_u64().unwrap()
    };
    let first = run(b"first");
    for word in [b"first", b"first", b"other", b"other", b"third"] {
        assert!(run(word) < first / 10);
    }
}

#[test]
fn what_a_node_keeps_of_an_earlier_job_counts_as_free_in_dev_shm() {
    let machine = Machine::boot("-nodes 1x1 -mem 256M");
    let free = || {
        let job = machine.yod("stat -f -c %a /dev/shm").run();
        job.assert_success().stdout.trim().parse::<u64>().unwrap()
    };
    let before = free();
    machine.yod("").arg(c("ballast")).run().assert_success();
    let after = free();
    assert!(after.abs_diff(before) < before / 10, "{after} pages against {before}");
}

/// `SOAK_JOBS` sets how many jobs there are.
fn mixed_jobs_leave_the_nodes_as_they_were_after_boot(os: &str) {
    let jobs = env::var("SOAK_JOBS").map_or(KINDS, |jobs| jobs.parse().unwrap());
    let machine = Machine::boot(&format!("-os {os} -nodes 2x2 -mem 512M"));
    let free = machine.of_each_node("free_bytes");
    assert!(free.iter().all(|bytes| (480 << 20..=512 << 20).contains(&bytes.as_u64().unwrap())), "{free:?}");
    let processes = [machine.node_processes(), vec![machine.daemon()]].concat();
    let count =
        |what| Vec::from_iter(processes.iter().map(|pid| fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().count()));
    let descriptors = count("fd");

    for job in 0..jobs {
        let kind = if job % 100 < 2 { job % 100 } else { 2 + (job - 2) % (KINDS - 2) };
        run(&machine, os, kind);
        machine.wait_for_states("free free");
        assert_eq!(machine.of_each_node("free_bytes"), free, "after job {job}, of kind {kind}");
    }
    wait_until("no descriptor is left open", || count("fd").iter().zip(&descriptors).all(|(now, then)| now <= then));
}
