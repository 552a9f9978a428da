//! Jobs on the hosts of a Slurm allocation. They need root, to make the hosts, and are skipped without it.
//!
//! Slurm takes seconds to grant each allocation after the first, so one test runs many jobs in one.

mod endings;
mod mistakes;

use crate::support::slurm::Cluster;
use crate::support::{Outcome, Yod, c, names, skip, wait_until};
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

/// Five is the fewest of which one, `birch`, is under another in the tree.
pub const UNEVEN: [(&str, u32); 5] = [("ash", 2), ("birch", 1), ("cedar", 1), ("elm", 1), ("fir", 1)];

/// An allocation that `salloc` holds on the login host, until this is dropped.
pub struct Held<'a> {
    cluster: &'a Cluster,
    salloc: Child,
    variables: Vec<(String, String)>,
}

impl<'a> Held<'a> {
    pub fn new(cluster: &'a Cluster, options: &str) -> Self {
        let mut salloc = cluster.command("salloc");
        salloc.args(["--quiet", "--immediate=60"]).args(options.split(' '));
        salloc.args(["sh", "-c", "env | grep ^SLURM; echo; exec cat"]);
        let mut salloc = salloc.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(salloc.stdout.take().unwrap()).lines().map(Result::unwrap);
        let variables: Vec<_> =
            lines.map_while(|line| line.split_once('=').map(|(a, b)| (a.into(), b.into()))).collect();
        assert!(!variables.is_empty(), "salloc {options} failed");
        Self { cluster, salloc, variables }
    }

    /// Has `yod` run in that shell. Its variables win over the allocation's.
    pub fn admit(&self, yod: Yod) -> Yod {
        let yod = yod.with(|command| {
            let own: Vec<_> =
                command.get_envs().filter(|(_, value)| value.is_some()).map(|it| it.0.to_owned()).collect();
            command.envs(self.variables.iter().filter(|(name, _)| !own.iter().any(|own| own == &**name)).cloned());
        });
        yod.inside(self.cluster)
    }

    fn yod(&self, words: &str) -> Yod {
        self.admit(Yod::new(words))
    }

    /// yod with these options, whose ranks run `script`.
    fn script(&self, options: &str, script: &str) -> Yod {
        self.yod(options).args(["sh", "-c", script])
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        _ = self.salloc.wait();
    }
}

/// Waits until no host has a process but Slurm's own, or a file of a job's.
#[track_caller]
fn assert_nothing_is_left(cluster: &Cluster) {
    for host in cluster.hosts() {
        let is_slurms = |name: &str| name.starts_with("slurm") || name == "sleep";
        wait_until(&format!("{} has no process of the job's", host.name()), || {
            host.processes().iter().all(|(_, name)| is_slurms(name))
        });
        let files = names(&host.path("/dev/shm"));
        assert!(files.is_empty(), "{} has {files:?}", host.name());
    }
    wait_until("srun has gone", || cluster.processes().iter().all(|(_, name)| name != "srun"));
}

crate::on_both_systems!(jobs_run_across_uneven_hosts);

fn jobs_run_across_uneven_hosts(os: &str) {
    let Some(cluster) = Cluster::start(&UNEVEN) else { return };
    let held = Held::new(&cluster, "--nodes=5 --exclusive");
    each_rank_sees_its_own_hosts_files(&held, os);
    lines_never_mix(&held, os);
    rank_0_takes_no_more_input_than_it_reads(&held, os);
    a_slow_reader_holds_the_ranks_back(&held, os);
    if os == "linux" {
        options_place_ranks_as_on_one_host(&held);
        rank_0_may_enlarge_its_pipe(&held);
    }
    assert_nothing_is_left(&cluster);
}

/// Only its own host's agent could serve a node these.
fn each_rank_sees_its_own_hosts_files(held: &Held, os: &str) {
    for host in held.cluster.hosts() {
        fs::write(host.path("/run/local/name"), format!("{}\n", host.name())).unwrap();
    }
    let script = "read name < /run/local/name && : > $TMPDIR/$PMI_RANK && echo $PMI_RANK >> /run/local/ranks &&
                  echo $PMI_SIZE $YOD_NID $name $SLURMD_NODENAME $SLURM_JOB_ID $GREETING $PMIX_STALE";
    let yod = held.script(&format!("-os {os} -label -setenv GREETING=hi"), script).env("PMIX_STALE", "stale");
    // srun would take each of these for an option.
    let job = yod.env("SLURM_LABELIO", "1").env("SLURM_STDINMODE", "none").env("SRUN_CPUS_PER_TASK", "9").run();
    let places = [(0, "ash"), (0, "ash"), (1, "birch"), (2, "cedar"), (3, "elm"), (4, "fir")];
    let line = |(rank, (nid, host))| format!("{rank}: 6 {nid} {host} {host} 1 hi");
    assert_eq!(job.assert_success().sorted_lines(), Vec::from_iter(places.into_iter().enumerate().map(line)));
    assert_eq!(job.stderr, "");
    assert_eq!(fs::read_to_string(held.cluster.host("fir").path("/run/local/ranks")).unwrap(), "5\n");

    let report = job.report();
    for (node, (host, cores)) in report["nodes"].as_array().unwrap().iter().zip(UNEVEN) {
        assert_eq!((node["host"].as_str(), node["cores"].as_u64()), (Some(host), Some(cores.into())));
    }
    assert_eq!((&report["ranks"][5]["ending"]["status"], &report["iod"]), (&0.into(), &().into()));
}

fn lines_never_mix(held: &Held, os: &str) {
    let yod = held.yod(&format!("-os {os} -label")).arg(c("rank")).args(["lines", "100"]);
    let job = yod.env("YOD_LINK_FAULTS", "drop=2,dup=2,reorder=5,seed=7").run();
    job.assert_success();
    for (rank, letter) in ('a'..='f').enumerate() {
        let line = format!("{rank}: {}", String::from(letter).repeat(200));
        let count = |text: &str, line: &str| text.lines().filter(|&found| found == line).count();
        assert_eq!([count(&job.stdout, &line), count(&job.stderr, &line)], [100, 100], "{job}");
        assert_eq!(count(&job.stdout, &format!("{rank}: last")), 1, "{job}");
    }
    assert_eq!([job.stdout.lines().count(), job.stderr.lines().count()], [606, 600]);
}

/// Two jobs and then the script read one input, from a pipe or a file.
fn rank_0_takes_no_more_input_than_it_reads(held: &Held, os: &str) {
    let input: Vec<_> = (0..300_000u32).map(|at| (at.wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    let script = if os == "qk" { r#""$@" && cat"# } else { r#""$@" && cat > rest && ("$@" && cat) < rest"# };
    let yod = Yod::new(&format!("-os {os} -sz 2 -SN head -c 100000")).under("sh", &["-c", script, "sh"]);
    let job = held.admit(yod).input(input.clone()).run();
    assert!(job.assert_success().stdout_bytes == input);
}

fn rank_0_may_enlarge_its_pipe(held: &Held) {
    let script = "import fcntl, os; fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 20); \
                  print(sum(map(len, iter(lambda: os.read(0, 8), b''))))";
    let job = held.yod("-os linux -sz 1 /usr/bin/python3 -ISc").arg(script).input(vec![0; 300_000]).run();
    assert_eq!(job.assert_success().stdout, "300000\n");
}

fn a_slow_reader_holds_the_ranks_back(held: &Held, os: &str) {
    let (mut reader, writer) = io::pipe().unwrap();
    let hosts = if os == "qk" { "-sz 2 -SN" } else { "" };
    let running = held.yod(&format!("-os {os} {hosts} cat /dev/zero")).stdout(writer).spawn();
    let mut peaks_after = |mebibytes: u64| {
        for _ in 0..mebibytes * 16 {
            reader.read_exact(&mut [0; 64 << 10]).unwrap();
            thread::sleep(Duration::from_millis(1));
        }
        let agent = held.cluster.host("ash").processes().into_iter().find(|(_, name)| name == "yod").unwrap().0;
        [running.pid(), agent].map(|pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
            line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
        })
    };
    let (early, late) = (peaks_after(if os == "qk" { 4 } else { 16 }), peaks_after(16));
    assert!(late.iter().zip(early).all(|(&late, early)| late < early + 16), "from {early:?} MiB to {late:?} MiB");
    drop(reader);
    running.finish().assert_failure(141, &["output was closed"]);
}

fn options_place_ranks_as_on_one_host(held: &Held) {
    for (options, expected) in [("-sz 3", "ash ash birch"), ("-list 4,1 -SN", "fir birch"), ("-d 2", "ash")] {
        let job = held.yod(&format!("-os linux -label {options} hostname")).run();
        let expected = expected.split(' ').enumerate().map(|(rank, host)| format!("{rank}: {host}"));
        assert_eq!(job.assert_success().sorted_lines(), Vec::from_iter(expected), "{options}");
    }
    let job = held.yod("-os linux -label -F load").file("load", "-list 3 hostname\n-sz 2 echo two\n").run();
    assert_eq!(job.assert_success().sorted_lines(), ["0: elm", "1: two", "2: two"]);
    let job = held.yod("-dry-run -sz 3 app").run();
    let lines = ["rank 0 nid 0 cores 0", "rank 1 nid 0 cores 1", "rank 2 nid 1 cores 0"];
    assert_eq!(job.assert_success().sorted_lines(), lines.map(|line| format!("{line} program app")));
    held.yod("-sz 7 true").run().assert_failure(125, &["does not fit", "hold 6 ranks", "Slurm's job 1"]);
}

#[test]
fn the_allocations_processors_memory_and_tasks_are_honoured() {
    if thread::available_parallelism().unwrap().get() < 2 {
        return skip("it needs two processors");
    }
    let settings = "TaskPlugin=task/affinity\nSelectTypeParameters=CR_CPU_Memory";
    let Some(cluster) = Cluster::with(&[("ash", 2), ("birch", 2)], settings) else { return };
    let cores = |job: &Outcome| job.assert_success().report()["ranks"][0]["cores"].clone();

    // Two allocations share a host, and a job in either stays on that one's processor.
    let [one, other] = [(); 2].map(|()| Held::new(&cluster, "--nodelist=ash --ntasks=1 --mem=300M"));
    let [first, second] = [&one, &other].map(|held| held.yod("-os linux").arg(c("rank")).arg("place").run());
    assert_ne!(cores(&first), cores(&second));
    assert_ne!(first.stdout, second.stdout);
    assert_eq!(first.report()["nodes"][0]["memory_bytes"], 224 << 20);
    assert_eq!(one.yod("-os qk true").run().assert_success().report()["nodes"][0]["memory_bytes"], 224 << 20);
    one.yod("-mem 1G true").run().assert_failure(125, &["host ash", "-mem asks for 1 GiB", "has 300 MiB"]);

    // Two jobs in one allocation keep off each other's.
    let held = Held::new(&cluster, "--nodelist=birch --ntasks=1 --cpus-per-task=2 --mem=300M");
    let job = held.script("-os linux", "echo $PMI_SIZE $OMP_NUM_THREADS").run();
    assert_eq!(job.assert_success().stdout, "1 2\n");
    let mut running = held.script("-os linux -d 1", "echo ready; until [ -e done ]; do sleep 0.05; done").spawn();
    running.wait_for("ready", 1);
    let later = held.yod("-os linux -d 1 true").run();
    fs::write(running.path("done"), "").unwrap();
    let both = [cores(&running.finish()), cores(&later)];
    assert!(both[0] != both[1] && both.iter().all(|cores| cores.as_array().unwrap().len() == 1), "{both:?}");
}
