//! Nodes that are processes of the host's Linux.

use crate::support::{Mpi, Yod, c, c_with, compile, mpi, processes, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::fs;
use std::path::Path;

fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

/// The processors that each rank may run on.
fn cpus_of_ranks(words: &str) -> Vec<Vec<usize>> {
    let job = Yod::new(&format!("-os linux {words}")).arg(c("rank")).arg("place").run();
    let cpus = |line: &str| line.split(' ').skip(2).map(|cpu| cpu.parse().unwrap()).collect();
    job.assert_success().stdout.lines().map(cpus).collect()
}

/// The ids that ranks printed when they were ready.
fn pids(output: &str) -> Vec<Pid> {
    output.lines().filter_map(|line| Pid::from_raw(line.strip_prefix("ready ")?.parse().ok()?)).collect()
}

#[test]
fn the_example_runs_with_both_mpis_on_one_node_and_on_several() {
    for library in Mpi::ALL {
        for (words, ranks) in [("-sz 2", 2), ("-sz 5 -VN2", 5), ("-sz 2 -smartmap off", 2)] {
            let job =
                Yod::new(&format!("-os linux {words}")).arg(compile(library.compiler(), "examples/pi.c", &[])).run();
            assert_eq!(job.assert_success().stdout.matches(&format!(" of {ranks} on ")).count(), ranks, "{job}");
            assert!(job.stdout.contains(": correct") && job.stderr.is_empty(), "{job}");
        }
    }
}

#[test]
fn ranks_of_all_nodes_get_processors_of_their_own() {
    let allowed = allowed_cpus();
    let ranks = allowed.len().min(4);
    let mut cpus = cpus_of_ranks(&format!("-sz {ranks} -SN")).concat();
    cpus.sort_unstable();
    assert!(cpus.len() == ranks && cpus.windows(2).all(|pair| pair[0] != pair[1]), "{cpus:?}");
    assert!(cpus.iter().all(|cpu| allowed.contains(cpu)), "{cpus:?}");
}

#[test]
fn the_pct_moves_to_a_processor_that_has_no_rank() {
    if allowed_cpus().len() < 2 {
        return eprintln!("this host has no processor to spare");
    }
    let mut running = Yod::new("-os linux -nodes 1x2").arg(c("rank")).arg("wait").spawn();
    let rank = sched_getaffinity(Some(pids(&running.wait_for("\n", 1))[0])).unwrap();
    let pct = processes::children(running.pid())[0];
    wait_until("the PCT has moved", || sched_getaffinity(Some(pct)).is_ok_and(|set| set.count() == 1 && set != rank));
}

#[test]
fn ranks_stay_within_the_set_that_yod_was_given() {
    let last = *allowed_cpus().last().unwrap();
    let mut only = CpuSet::new();
    only.set(last);
    // The set is this thread's, which no other test runs on.
    let confined = std::thread::spawn(move || {
        sched_setaffinity(None, &only).unwrap();
        [cpus_of_ranks("-sz all"), cpus_of_ranks("-sz 3")].concat()
    });
    assert_eq!(confined.join().unwrap(), [[last]; 4]);
}

#[test]
fn nothing_is_left_however_the_job_ends() {
    for signal in [None, Some(Signal::INT), Some(Signal::TERM), Some(Signal::KILL)] {
        let yod = Yod::new("-os linux -sz 2 -SN").arg(c("rank")).arg("litter").args(signal.map(|_| "wait"));
        let mut running = yod.spawn();
        let output = running.wait_for("ready", 4);
        signal.into_iter().for_each(|signal| running.signal(signal));
        assert_eq!(running.finish().status, signal.map_or(0, |signal| 128 + signal.as_raw()));

        let directories: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("directory ")).collect();
        assert_eq!((pids(&output).len(), directories.len()), (4, 4), "{output}");
        let is_clean = || {
            !pids(&output).into_iter().any(processes::is_alive) && !directories.iter().any(|at| Path::new(at).exists())
        };
        if signal == Some(Signal::KILL) {
            wait_until("the nodes have cleaned up", is_clean);
        }
        assert!(is_clean(), "after {signal:?}:\n{output}");
    }
}

#[test]
fn a_killed_mpi_job_leaves_no_shared_memory_file() {
    for library in Mpi::ALL {
        let mut running = Yod::new("-os linux -sz 4 -VN2").arg(mpi(library, "mpi_leave")).arg("never").spawn();
        let ranks = pids(&running.wait_for("\n", 4));
        let maps: String = ranks.iter().map(|rank| fs::read_to_string(format!("/proc/{rank}/maps")).unwrap()).collect();
        let shared = maps.lines().filter(|line| line.contains(" rw-s "));
        let files: Vec<_> = shared.filter_map(|line| Some(Path::new(&line[line.find('/')?..]))).collect();
        assert!(!files.is_empty());
        running.signal(Signal::KILL);
        wait_until("the files have gone", || !files.iter().any(|file| file.exists()));
    }
}

/// MPICH 5, which Debian lacks, names its shared memory after the job. This rank does the same.
#[test]
fn files_named_after_the_job_are_its_own_and_are_removed() {
    const ASK: &str = "echo cmd=get_my_kvsname >&3; head -n 1 <&3; exec sleep 600";
    let mut jobs = [(); 2].map(|()| Yod::new("-os linux sh -c").arg(ASK).spawn());
    let files = jobs.each_mut().map(|job| {
        let answer = job.wait_for("\n", 1);
        let [prefix, _] = pmi::shared_memory_prefixes(answer.trim_end().rsplit_once("kvsname=").unwrap().1);
        let file = format!("{}0", prefix.display());
        fs::File::create_new(&file).unwrap();
        file
    });
    for (job, file) in jobs.into_iter().zip(files) {
        assert!(Path::new(&file).exists());
        job.signal(Signal::KILL);
        wait_until("the file has gone", || !Path::new(&file).exists());
    }
    // This is what MPICH 5.0.2 was seen to make of that name.
    assert_eq!(pmi::shared_memory_prefixes("catamount")[0], Path::new("/dev/shm/mpich_shm_a3c53823_"));
}

#[test]
fn a_program_that_linux_cannot_execute_is_named_once() {
    let yod = Yod::new("-os linux -sz 2 app").executable("app", fs::read(c("rank")).unwrap());
    let _being_written = fs::File::options().append(true).open(yod.path("app")).unwrap();
    yod.run().assert_failure(126, &["cannot start its program: Text file busy"]);
}

#[test]
fn suspending_yod_suspends_the_ranks() {
    let mut running = Yod::new("-os linux").arg(c("rank")).arg("wait").spawn();
    let rank = pids(&running.wait_for("\n", 1))[0];
    running.signal(Signal::TSTP);
    wait_until("both have stopped", || processes::is_stopped(rank) && processes::is_stopped(running.pid()));
    running.signal(Signal::CONT);
    wait_until("the rank goes on", || !processes::is_stopped(rank));
    kill_process(rank, Signal::TERM).unwrap();
    running.finish().assert_failure(143, &["rank 0 (node 0) was killed by SIGTERM"]);
}

#[test]
fn a_rank_that_has_been_stopped_still_ends_on_a_signal_to_yod() {
    let mut running = Yod::new("-os linux").arg(c("rank")).arg("wait").spawn();
    let rank = pids(&running.wait_for("\n", 1))[0];
    kill_process(rank, Signal::STOP).unwrap();
    wait_until("the rank has stopped", || processes::is_stopped(rank));
    running.signal(Signal::TERM);
    running.finish().assert_failure(143, &["rank 0 (node 0) was killed by SIGTERM"]);
}

#[test]
fn libsmartmap_is_preloaded_after_the_users_libraries_unless_it_is_off() {
    let preloads = |words: &str| {
        let yod = Yod::new(&format!("-os linux -setenv LD_PRELOAD=libm.so.6 {words}"));
        yod.arg(c("rank")).args(["getenv", "LD_PRELOAD"]).run().assert_success().stdout.clone()
    };
    let both = preloads("");
    assert!(both.starts_with("libm.so.6:/") && both.ends_with("/libsmartmap.so\n"), "{both}");
    assert_eq!(preloads("-smartmap off"), "libm.so.6\n");
}

#[test]
fn what_a_static_program_goes_without_is_said() {
    let job = Yod::new("-os linux -v -sz 2").arg(c_with("rank", &["-static"])).arg("place").run();
    assert_eq!(job.assert_success().stderr.matches("not available: libsmartmap").count(), 1, "{job}");
    let report = job.report();
    assert!(report["ranks"][1]["smartmap"]["unavailable"][0].as_str().unwrap().contains("statically"), "{report:#}");
}
