//! A Slurm cluster on a private [`Network`]: Debian's `slurmctld` on `login`, and a `slurmd` on each host. It needs root.
//!
//! ```text
//! let Some(cluster) = Cluster::start(&[("ash", 2), ("birch", 1)]) else { return };
//! let job = cluster.salloc("-N2 -n3", Yod::new("-os linux hostname")).run();
//! assert_eq!(job.sorted_lines(), ["ash", "ash", "birch"]);
//! ```

use super::namespace::{Namespace, Network};
use super::{Yod, c_with, wait_until};
use std::fs::{self, File};
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

/// Where the cluster keeps its files, on every host.
const DIRECTORY: &str = "/run/slurm";

/// The value of `SLURM_CONF`.
pub const CONFIGURATION: &str = "/run/slurm/slurm.conf";

/// The controller's clock is ahead by this file's length.
const CLOCK_AHEAD: &str = "/run/slurm/ahead";

/// Each host's memory in MiB, unless its line says otherwise.
pub const MEMORY: u32 = 4096;

/// Nobody else can reach the network, so nothing is authenticated. Nor is any of the machine's cgroups touched.
const SETTINGS: &str = "
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/none
JobCompType=jobcomp/filetxt
JobCompLoc=/run/slurm/completed
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmctldDebug=error
SlurmdDebug=error
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
MessageTimeout=30
StateSaveLocation=/run/slurm/state
SlurmctldPidFile=/run/slurm/login.pid
SlurmctldLogFile=/run/slurm/login.log
SlurmdSpoolDir=/run/slurm/%n
SlurmdPidFile=/run/slurm/%n.pid
SlurmdLogFile=/run/slurm/%n.log
PartitionName=all Nodes=ALL Default=YES State=UP
";

/// A cluster whose hosts are all idle. It is also its network, and so its `login` host, which runs no job.
pub struct Cluster {
    hosts: Vec<Namespace>,
    network: Network,
    _daemons: Vec<Daemon>,
}

/// A child to wait for, once the end of its host has killed it.
struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Deref for Cluster {
    type Target = Network;

    fn deref(&self) -> &Network {
        &self.network
    }
}

impl Cluster {
    /// A cluster of `hosts`, each a name and its CPUs, or `None` after saying that the test is skipped.
    ///
    /// A name may be followed by more words for its line in `slurm.conf`, as in `"ash RealMemory=512"`. Slurm believes
    /// them, whatever the machine has.
    pub fn start(hosts: &[(&str, u32)]) -> Option<Self> {
        Self::with(hosts, "")
    }

    /// As [`Cluster::start`], with more lines for `slurm.conf`. `SelectTypeParameters=CR_CPU_Memory` makes memory something
    /// to allocate. `TaskPlugin=task/affinity` gives steps CPU sets, but needs hosts with no more CPUs than the machine.
    pub fn with(hosts: &[(&str, u32)], settings: &str) -> Option<Self> {
        let network = Network::new()?;
        let mut text = format!("NodeName=DEFAULT RealMemory={MEMORY}\n");
        text.extend(hosts.iter().map(|(words, cpus)| format!("NodeName={words} CPUs={cpus}\n")));
        let directory = network.path(DIRECTORY);
        fs::create_dir(&directory).unwrap();
        fs::write(network.path(CONFIGURATION), text + SETTINGS + settings + "\n").unwrap();
        fs::write(directory.join("cgroup.conf"), "CgroupPlugin=cgroup/v1\n").unwrap();

        let start = |host: &Namespace, program: &str| {
            let errors = File::create(directory.join(format!("{}.errors", host.name()))).unwrap();
            let mut command = host.command(Path::new("/usr/sbin").join(program));
            command
                .arg("-D")
                .env_clear()
                .env("SLURM_CONF", CONFIGURATION)
                .env("PATH", "/usr/bin:/bin")
                .current_dir("/");
            if program == "slurmctld" {
                command.env("LD_PRELOAD", c_with("clock_ahead", &["-shared", "-fPIC"])).env("CLOCK_AHEAD", CLOCK_AHEAD);
            }
            let daemon = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors).spawn();
            Daemon(
                daemon
                    .unwrap_or_else(|error| panic!("cannot run {program} ({error}); `scripts/setup test` installs it")),
            )
        };
        let hosts: Vec<_> = hosts.iter().map(|(words, _)| network.add_host(words.split(' ').next().unwrap())).collect();
        let mut cluster = Self { _daemons: vec![start(&network, "slurmctld")], hosts, network };
        // Whoever finds the controller deaf waits a second before trying again.
        wait_until("slurmctld listens", || !cluster.run("ss", &["-Hltn"]).is_empty());
        cluster._daemons.extend(cluster.hosts.iter().map(|host| start(host, "slurmd")));
        cluster.wait_until_idle();
        Some(cluster)
    }

    /// The host called `name`.
    #[track_caller]
    pub fn host(&self, name: &str) -> &Namespace {
        self.hosts.iter().find(|host| host.name() == name).unwrap()
    }

    /// Every host but `login`.
    pub fn hosts(&self) -> &[Namespace] {
        &self.hosts
    }

    /// A command that runs on `login`, and finds this cluster even if the tests themselves run in another's job.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        self.admit(&mut command);
        command
    }

    /// Runs one of Slurm's commands, such as `scancel 1`, which must succeed, and returns its output.
    #[track_caller]
    pub fn slurm(&self, words: &str) -> String {
        let output = self.command("timeout").arg("60").args(words.split_whitespace()).output().unwrap();
        assert!(output.status.success(), "{words}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Has `yod` run on `login`, under `salloc` with these options. The cluster's jobs are numbered from 1.
    pub fn salloc(&self, options: &str, yod: Yod) -> Yod {
        let words: Vec<_> = ["--quiet"].into_iter().chain(options.split_whitespace()).collect();
        yod.under("salloc", &words).with(|command| self.admit(command))
    }

    /// Has `yod` run as a batch job with these options, and so on the first of its hosts. Its status is the job's, and
    /// its output comes when the job has ended.
    pub fn sbatch(&self, options: &str, yod: Yod) -> Yod {
        const SUBMIT: &str = r#"
            id=$(printf '#!/bin/sh\nexec "$@"\n' | sbatch --parsable -o ../out -e ../errors $0 /dev/stdin "$@") || exit
            while [ "$(squeue --noheader --jobs "$id")" ]; do sleep 0.1; done
            cat ../out
            cat ../errors >&2
            IFS=: read -r status signal < <(scontrol show job "$id" | grep -oP '\bExitCode=\K\S+')
            exit $((signal ? 128 + signal : status))
        "#;
        yod.under("bash", &["-c", SUBMIT, options]).with(|command| self.admit(command))
    }

    /// What `scontrol` shows of job `id` as `field`, such as `JobState` or `ExitCode`.
    #[track_caller]
    pub fn job(&self, id: u32, field: &str) -> String {
        let text = self.slurm(&format!("scontrol --details show job {id}"));
        let value = text.split_whitespace().find_map(|word| word.strip_prefix(field)?.strip_prefix('='));
        value.unwrap_or_else(|| panic!("no {field} in {text}")).to_owned()
    }

    /// Puts the controller's clock ahead, since time limits are whole minutes and it looks at them only twice in each.
    pub fn skip(&self, seconds: u64) {
        File::create(self.path(CLOCK_AHEAD)).unwrap().set_len(seconds).unwrap();
    }

    /// Waits until Slurm has nothing left of any job.
    #[track_caller]
    pub fn wait_until_idle(&self) {
        wait_until("every host is idle", || self.slurm("sinfo --noheader --format=%t") == "idle\n");
    }

    fn admit(&self, command: &mut Command) {
        for (name, _) in std::env::vars_os() {
            if ["SLURM", "SALLOC_", "SBATCH_", "SRUN_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        self.enter(command.env("SLURM_CONF", CONFIGURATION));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            for name in self.hosts.iter().map(Namespace::name).chain([self.name()]) {
                let log = fs::read_to_string(self.path(format!("{DIRECTORY}/{name}.errors"))).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                eprintln!("--- Slurm on {name}\n{}", lines[lines.len().saturating_sub(10)..].join("\n"));
            }
        }
    }
}
