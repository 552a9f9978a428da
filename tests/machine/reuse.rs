//! One job after another on the same nodes.

use super::hold;
use crate::support::{Machine, Mpi, c, mpi, wait_until};
use rustix::process::Signal;
use std::{env, fs};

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
