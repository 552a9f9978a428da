//! `cnw bench`: short runs, and what it does when something is wrong. No test looks at how fast anything was.

use crate::support::slurm::Cluster;
use crate::support::{Machine, names, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const MPIRUN: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none \
                      --mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 1";

/// `cnw bench` with these space-separated words, for as short a time as it can.
fn bench(machine: &Machine, words: &str) -> Command {
    let mut command = machine.command(env!("CARGO_BIN_EXE_cnw"));
    command.args(["bench", "-out", "out", "-time", "0.1"]).args(words.split_whitespace());
    command
}

/// A run that has ended.
struct Run {
    stdout: String,
    stderr: String,
    out: PathBuf,
}

impl Run {
    /// Runs `command`, which must end with `status` and leave no temporary file.
    #[track_caller]
    fn of(command: &mut Command, status: i32) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}{stderr}");
        let out = command.get_current_dir().unwrap().join("out");
        assert!(names(&out).iter().all(|name| !name.starts_with('.')), "{:?}", names(&out));
        Self { stdout, stderr, out }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.out.join(name)).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.read("results.json")).unwrap()
    }

    /// These fields of each object in one of the JSON's lists, with spaces between.
    fn list(&self, list: &str, fields: &[&str]) -> Vec<String> {
        let line =
            |item: &Value| Vec::from_iter(fields.iter().map(|&it| item[it].to_string().replace('"', ""))).join(" ");
        self.json()[list].as_array().unwrap().iter().map(line).collect()
    }
}

fn script(machine: &Machine, name: &str, text: &str) {
    let path = machine.root.path().join(name);
    fs::write(&path, format!("#!/bin/sh\n{text}\n")).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn figure<'a>(case: &'a Value, measure: &str) -> &'a Value {
    case["figures"].as_array().unwrap().iter().find(|figure| figure["measure"] == measure).unwrap()
}

#[test]
fn linux_nodes_are_compared_with_a_launcher() {
    let machine = Machine::absent();
    let launcher = format!("{MPIRUN} -x 'NOTE=<script>$(touch made)&'");
    let run = Run::of(bench(&machine, "-os linux -sz 2 -launcher").arg(launcher), 0);
    let cases = run.list("cases", &["benchmark", "subject", "variant", "ranks", "ranks_a_node"]);
    assert_eq!(
        cases.join("; "),
        "noise linux default 2 2; noise launcher default 2 2; \
         memory linux default 2 2; memory linux small_pages 2 2; memory launcher default 2 2; \
         network linux default 2 2; network launcher default 2 2; \
         network linux between 2 1; network linux generic 2 1; network linux accelerated 2 1; \
         io linux default 2 2; io launcher default 2 2; \
         launch linux bare 2 2; launch launcher bare 2 2; launch linux default 2 2; launch launcher default 2 2"
    );
    let json = run.json();
    assert_eq!((&json["format"], &json["problems"]), (&1.into(), &Value::Array(vec![])));
    let counts = json["cases"].as_array().unwrap().iter().map(|case| case["figures"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(counts), [4, 4, 5, 5, 5, 69, 69, 69, 69, 69, 7, 7, 1, 1, 1, 1]);
    assert_eq!(json["cases"][3]["page_size"], 4096);
    assert_eq!(json["cases"][0]["traces"][0]["cores"].as_array().unwrap().len(), 2);
    assert_eq!(json["cases"][0]["projections"][0]["points"][10]["nodes"], 100_000);

    let [ours, theirs] = [14, 15].map(|case| figure(&json["cases"][case], "launch_mpi")["median"].as_f64().unwrap());
    let gain = json["gains"].as_array().unwrap().iter().find(|gain| gain["measure"] == "launch_mpi").unwrap();
    assert!((gain["median"].as_f64().unwrap() * ours / theirs - 1.0).abs() < 1e-9, "{gain}");

    assert!(run.stderr.contains("network between nodes, round 1") && !run.stderr.contains('\x1b'), "{}", run.stderr);
    assert!(run.stdout.contains("Gain on Linux") && run.stdout.contains("Projected loss"), "{}", run.stdout);
    let page = run.read("report.html");
    assert!(page.contains("&lt;script&gt;$(touch made)&amp;") && !machine.root.path().join("made").exists());
    for outside in ["<script", "<link", "<img", "src=", "url(", "href=\"h", "NaN"] {
        assert!(!page.contains(outside), "{outside}");
    }
    assert_eq!(names(&run.out.join("plots")).len(), page.matches("<svg").count());
    for plot in ["gain-linux", "gain-linux-pages", "gain-linux-accelerated", "noise-projection-1ms", "network-alltoall"]
    {
        assert!(page.contains(&run.read(&format!("plots/{plot}.svg"))), "{plot}");
    }
}

#[test]
fn a_standing_machine_of_emulated_nodes_is_marked_and_not_compared() {
    let machine = Machine::absent();
    let mut boot = machine.command(env!("CARGO_BIN_EXE_cnw"));
    assert!(boot.args(["boot", "-nodes", "1x2", "-mem", "256M"]).env("YOD_ACCEL", "tcg").status().unwrap().success());
    let run =
        Run::of(bench(&machine, "noise memory network io -sz 2 -launcher").arg(MPIRUN).env_remove("YOD_ACCEL"), 0);
    assert_eq!(run.json()["site"], "standing");
    let cases = run.list("cases", &["subject", "emulated"]);
    assert!(cases.len() == 9 && cases.iter().all(|case| ["qk true", "launcher false"].contains(&&**case)), "{cases:?}");
    assert_eq!(run.list("gains", &["over", "emulated"]), ["small_pages true"; 5]);
    assert_eq!(run.list("problems", &["kind", "what"]), ["skipped network between nodes"]);
    assert!(run.stdout.contains("e: emulated"), "{}", run.stdout);
    for name in names(&run.out.join("plots")).iter().filter(|name| !name.ends_with("-launcher.svg")) {
        assert!(run.read(&format!("plots/{name}")).contains("(emulated"), "{name}");
    }
}

#[test]
fn an_allocations_hosts_are_the_nodes() {
    let Some(cluster) = Cluster::start(&[("ash", 1), ("birch", 1)]) else { return };
    let place = Machine::absent();
    let mut salloc = cluster.command("timeout");
    salloc.args(["120", "salloc", "--quiet", "-N2", env!("CARGO_BIN_EXE_cnw")]).env("YOD_CONFIG", "/dev/null");
    salloc.args("bench noise io -os linux -out out -time 0.1 -launcher".split(' '));
    salloc.arg(MPIRUN.replace("self,vader", "self,tcp") + " --map-by ppr:{ppn}:node");
    let run = Run::of(salloc.current_dir(place.root.path()), 0);
    assert_eq!(run.json()["site"], "slurm");
    assert_eq!(
        run.list("cases", &["benchmark", "subject", "variant", "ranks"]).join("; "),
        "noise linux default 1; noise launcher default 1; io linux default 2; io launcher default 2"
    );
}

#[test]
fn the_users_program_runs_in_each_mode_with_its_words_intact() {
    let machine = Machine::absent();
    script(&machine, "mine", r#"echo "$YOD_NID $1|$2" >>runs"#);
    let run = Run::of(bench(&machine, "cores -os linux -rounds 2 -- ./mine -steps").arg("<b> $x"), 0);
    let runs = fs::read_to_string(machine.root.path().join("runs")).unwrap();
    let on_node = |nid| runs.lines().filter(|&line| line == format!("{nid} -steps|<b> $x")).count();
    assert_eq!([0, 1, 2, 3].map(on_node), [2 * (1 + 2 + 4), 2 * (1 + 2), 2, 2], "{runs}");
    assert_eq!(
        run.list("cases", &["variant", "ranks", "ranks_a_node", "rounds"]),
        ["sn 4 1 2", "vn2 4 2 2", "vn4 4 4 2"]
    );
    let json = run.json();
    let second = |case: usize, measure| figure(&json["cases"][case], measure)["samples"][1].as_f64().unwrap();
    let cores = 4.0 * second(0, "program_time") / second(2, "program_time");
    assert!((second(2, "effective_cores") / cores - 1.0).abs() < 1e-9);
    assert_eq!(json["cases"][2]["oversubscribed"], json["host"]["cores"].as_u64() < Some(4));
    assert!(!run.read("report.html").contains("<b> $x"));
}

#[test]
fn a_wrong_result_fails_the_run_and_loses_nothing_else() {
    let machine = Machine::absent();
    let faulty = "#include <mpi.h>\n\
        int MPI_Reduce(const void *out, void *in, int n, MPI_Datatype type, MPI_Op op, int root, MPI_Comm all) {\n\
            return PMPI_Reduce(out, in, n == 64 ? 63 : n, type, op, root, all);\n}\n";
    fs::write(machine.root.path().join("faulty.c"), faulty).unwrap();
    script(&machine, "compiler", r#"exec mpicc.openmpi "$@" faulty.c"#);
    let run = Run::of(&mut bench(&machine, "network launch -os linux -sz 2 -mpicc ./compiler"), 1);
    assert_eq!(run.list("problems", &["kind"]), ["wrong"; 4]);
    assert!(run.stderr.contains("reduce of 512 bytes gave -1 for element 63"), "{}", run.stderr);
    assert_eq!(run.list("cases", &["benchmark"]), ["launch"; 2]);
    assert!(run.stdout.contains("gave a wrong result") && run.read("report.html").contains("gave a wrong result"));
}

#[test]
fn a_launcher_that_hangs_or_has_another_mpi_fails_alone() {
    let machine = Machine::absent();
    // It starts one process whatever it is asked for, which is what another MPI's launcher comes to.
    script(&machine, "single", r#"shift 2; exec "$@""#);
    let run = Run::of(&mut bench(&machine, "launch -os linux -sz 2 -mpicc mpicc.mpich -launcher ./single"), 1);
    assert!(run.stderr.contains("size is 1, not 2") && run.stderr.contains("-mpicc"), "{}", run.stderr);
    assert_eq!(run.list("cases", &["subject", "variant"]), ["linux bare", "launcher bare", "linux default"]);

    script(&machine, "stuck", "echo waiting for resources >&2; sleep 100");
    let mut stuck = bench(&machine, "cores -os linux -sz 1 -tlimit 3 -launcher ./stuck -- /bin/true");
    let run = Run::of(&mut stuck, 1);
    assert!(run.stderr.contains("stuck failed: it was stopped after 3 s"), "{}", run.stderr);
    assert!(run.stderr.contains("waiting for resources"), "{}", run.stderr);
    assert_eq!(run.list("cases", &["subject", "variant"]), ["linux sn"]);
}

#[test]
fn the_files_of_a_failed_run_spoil_no_other() {
    let machine = Machine::absent();
    script(&machine, "littering", r#"[ "$3" = /bin/true ] || { touch "$7/own.0.0"; exit 1; }"#);
    let run = Run::of(&mut bench(&machine, "io -os linux -sz 1 -rounds 2 -mpicc mpicc.mpich -launcher ./littering"), 1);
    assert_eq!(run.list("cases", &["subject", "rounds"]), ["linux 2"]);
}

#[test]
fn what_needs_no_mpi_or_qemu_runs_without_them() {
    let machine = Machine::absent();
    let bin = machine.root.path().join("bin");
    fs::create_dir(&bin).unwrap();
    for tool in ["timeout", "cc", "as", "ld"] {
        symlink(Path::new("/usr/bin").join(tool), bin.join(tool)).unwrap();
    }
    let run = Run::of(bench(&machine, "").env("PATH", &bin), 0);
    let cases = run.list("cases", &["benchmark", "subject"]);
    assert_eq!(cases, ["noise linux", "memory linux", "memory linux", "io linux", "launch linux"]);
    assert!(run.stderr.contains("install QEMU") && run.stderr.contains("no mpicc is on PATH"), "{}", run.stderr);
    // What was asked for by name must run.
    let run = Run::of(bench(&machine, "network -os linux").env("PATH", &bin), 1);
    assert_eq!(run.list("problems", &["kind", "what"]).last().unwrap(), "failed network");
}

#[test]
fn an_interrupt_ends_the_job_and_keeps_the_finished_rounds() {
    let machine = Machine::absent();
    script(
        &machine,
        "mine",
        "if [ -e ran ]; then echo $$ >waiting.new; mv waiting.new waiting; exec sleep 100; fi; touch ran",
    );
    let mut command = bench(&machine, "-os linux -sz 1 -rounds 5 -- ./mine");
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let waiting = machine.root.path().join("waiting");
    wait_until("the second round has begun", || waiting.exists());
    // `timeout` would pass a signal on twice, and the second means not to wait for yod.
    let cnw = fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).unwrap();
    kill_process(Pid::from_raw(cnw.trim().parse().unwrap()).unwrap(), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(!Path::new("/proc").join(fs::read_to_string(waiting).unwrap().trim()).exists());
    let run = Run { stdout: String::new(), stderr: String::new(), out: machine.root.path().join("out") };
    assert_eq!(names(&run.out), ["plots", "report.html", "results.json"]);
    assert_eq!((run.json()["interrupted"].as_bool(), run.list("cases", &["rounds"])), (Some(true), vec!["1".into()]));
}

#[test]
fn only_its_own_files_are_replaced() {
    let machine = Machine::absent();
    let again = |status| Run::of(&mut bench(&machine, "-os linux -sz 1 -- /bin/true"), status);
    let out = again(0).out;
    fs::copy(out.join("plots/cores-job_time.svg"), out.join("plots/kept.svg")).unwrap();
    fs::write(out.join("plots/cores-job_time.svg"), "mine").unwrap();
    let run = again(0);
    assert!(run.read("plots/cores-job_time.svg") == "mine" && run.read("plots/kept.svg").starts_with("<svg"));
    for name in ["report.html", "results.json"] {
        fs::write(out.join(name), "mine").unwrap();
        let run = again(1);
        assert!(run.stderr.contains("was not written by cnw bench") && run.read(name) == "mine", "{}", run.stderr);
        fs::remove_file(out.join(name)).unwrap();
    }
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let machine = Machine::absent();
    for (words, status, phrase) in [
        ("nois", 2, "'noise'"),
        ("cores", 2, "cores needs a program"),
        ("noise -- ./a.out", 2, "only cores takes a program"),
        ("-rounds 0", 2, "-rounds"),
        ("-os windows", 2, "qk"),
        ("-launcher 'mpirun", 2, "not closed"),
        ("-launcher no-such-launcher", 1, "\"no-such-launcher\" was not found"),
        ("-mpicc no-such-compiler", 1, "\"no-such-compiler\" was not found"),
        ("io -dir absent", 1, "cannot write in \"absent\": No such file"),
    ] {
        let run = Run::of(&mut bench(&machine, words), status);
        assert!(run.stderr.starts_with("cnw: ") && run.stderr.contains(phrase), "{words}: {}", run.stderr);
        assert!(run.stdout.is_empty() && names(&run.out).is_empty(), "{words}");
    }
    assert!(machine.cnw("bench -help").contains("cnw bench cores -out results -- ./a.out"));
}
