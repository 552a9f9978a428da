//! Files, streams and sockets of the host, used from qk nodes.

use crate::support::{Mpi, Outcome, Yod, c, mpi_with, repository};
use rustix::fs::{CWD, FlockOperation, Mode, flock, mkfifoat};
use rustix::process::Signal;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

const MIB: u64 = 1 << 20;

// On Linux nodes nothing is forwarded, which shows that these programs expect only what Linux does.
crate::on_both_systems!(files_behave_as_on_linux, sockets_behave_as_on_linux, ranks_share_files_and_locks);

fn files_behave_as_on_linux(os: &str) {
    let job = Yod::new(&format!("-os {os}")).arg(c("forwarded_files")).run();
    assert_eq!(job.assert_success().stdout, "ok\n");
    assert_eq!(fs::read(job.path("small")).unwrap(), b"zXcde");
}

fn sockets_behave_as_on_linux(os: &str) {
    let job = Yod::new(&format!("-os {os}")).arg(c("forwarded_sockets")).run();
    assert_eq!(job.assert_success().stdout, "ok\n");
}

fn ranks_share_files_and_locks(os: &str) {
    let job = Yod::new(&format!("-os {os} -sz 4 -VN2")).arg(c("forwarded_shared")).run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 4]);
    assert_eq!(fs::read_to_string(job.path("counter")).unwrap(), "200");
}

#[test]
fn ranks_that_are_blocked_on_the_host_can_be_killed() {
    let yod = Yod::new("-sz 3").arg(c("forwarded_limits")).arg("block");
    for name in ["lonely", "full"] {
        mkfifoat(CWD, yod.path(name), Mode::RWXU).unwrap();
    }
    let locked = File::create(yod.path("locked")).unwrap();
    flock(&locked, FlockOperation::LockExclusive).unwrap();
    let mut running = yod.spawn();
    running.wait_for("blocking", 3);
    // Two interrupts that are sent at once may arrive as one.
    let pid = running.pid();
    crate::support::wait_until("yod has ended", || {
        running.signal(Signal::INT);
        !crate::support::processes::is_alive(pid)
    });
    let job = running.finish();
    assert_ne!(job.status, 0, "{job}");
    assert_eq!(job.sorted_lines(), ["blocking"; 3], "{job}");
}

#[test]
fn a_node_fetches_a_program_once_for_all_its_ranks() {
    let fetched = |ranks: u32| {
        let job = Yod::new(&format!("-sz {ranks} /bin/true")).run();
        job.assert_success().report()["nodes"][0]["fetched_bytes"].as_u64().unwrap()
    };
    let for_one = fetched(1);
    assert!(for_one > MIB, "the C library alone is more than {for_one} bytes");
    assert_eq!(fetched(4), for_one);
}

fn with_data(options: &str, action: &str, size: u64) -> Outcome {
    let yod = Yod::new(options).arg(c("forwarded_limits")).arg(action);
    let data = File::create(yod.path("data")).unwrap();
    data.set_len(size).unwrap();
    for (mark, offset) in (1..).zip((0..size).step_by(4 * MIB as usize)) {
        data.write_all_at(&[mark], offset).unwrap();
    }
    yod.run()
}

#[test]
fn mapped_files_leave_the_pool_when_it_is_needed() {
    with_data("-mem 128M", "map", 48 * MIB).assert_success();
}

#[test]
fn small_reads_idle_polls_and_repeated_look_ups_take_few_requests() {
    let job = with_data("", "read", 8 * MIB);
    assert_eq!(job.assert_success().stdout, format!("{}\n", 8 * MIB));
    let calls = job.report()["ranks"][0]["forwarded_calls"].as_u64().unwrap();
    assert!(calls < 200, "2048 of each took {calls} requests");
}

#[test]
fn a_search_for_plug_ins_takes_few_requests() {
    let yod = Yod::new("").arg(c("forwarded_limits")).arg("search");
    let yod = (0..200).fold(yod, |yod, index| yod.file(&format!("{index}.so"), vec![0; index]));
    let directory = yod.path(".");
    let job = yod.env("PLUGINS", directory).run();
    assert_eq!(job.assert_success().stdout, "19900\n");
    let calls = job.report()["ranks"][0]["forwarded_calls"].as_u64().unwrap();
    assert!(calls < 150, "200 look-ups took {calls} requests");
}

#[test]
fn modules_are_found_and_read_again_without_a_request() {
    let job = Yod::new("/usr/bin/python3 -I").arg(repository().join("tests/programs/forwarded_imports.py")).run();
    assert!(job.assert_success().stdout.ends_with(" again=0\n") && !job.stdout.starts_with("first=0"), "{job}");
}

#[test]
fn a_rank_sees_its_changes_to_software_that_the_node_remembers() {
    Yod::new("").arg(c("forwarded_limits")).arg("change").run().assert_success();
}

#[test]
fn the_time_steps_of_lammps_need_no_request_and_no_page_fault() {
    let job = Yod::new("-sz 2").arg(mpi_with(Mpi::Open, "forwarded_steps", &["-l:liblammps.so.0"])).run();
    assert_eq!(job.assert_success().sorted_lines(), ["forwarded=0"; 2]);
    assert_eq!([0, 1].map(|rank| job.report()["ranks"][rank]["page_faults"].as_u64()), [Some(0); 2]);
}

#[test]
fn thousands_of_modules_do_not_fill_the_kernel_heap() {
    let heap_peak = |modules: usize| {
        let yod = Yod::new("sh -c").arg("cat \"$PWD\"/*.py");
        let job = (0..modules).fold(yod, |yod, index| yod.file(&format!("{index}.py"), "\n")).run();
        assert_eq!(job.assert_success().stdout.len(), modules);
        job.report()["nodes"][0]["kernel_heap_peak_bytes"].as_u64().unwrap()
    };
    let growth = heap_peak(3000) - heap_peak(1);
    assert!(growth < 2 * MIB, "they took {growth} bytes");
}
