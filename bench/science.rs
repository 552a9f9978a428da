//! Whole programs on a qk node, against Open MPI's own launcher in a Linux guest. Both are emulated, so sizes are small.

use crate::applications::{write_hpcc_input, write_melt};
use crate::guest::{Guest, libraries};
use crate::kernel::{emulated, report};
use crate::measure::{Target::AtMost, command, compile, median, number_after, output, scratch, show, source};
use std::fs;
use std::path::PathBuf;

const MPIRUN: &str = "/usr/bin/mpirun.openmpi";

/// Compares the time that two ranks of `program` take between MPI's start and its end. It reads the file `input`, and
/// the shell's line `check` must succeed after it.
fn compare(name: &str, program: &str, arguments: &str, input: &str, check: &str) {
    let stopwatch = compile("mpicc.openmpi", "bench/programs/stopwatch.c", &["-shared", "-fPIC"], "stopwatch.so");
    let preload = "LD_PRELOAD=./stopwatch.so";
    let placement = "--allow-run-as-root --mca plm isolated --bind-to core --oversubscribe -n 2";
    let options = format!("{placement} -x OMP_NUM_THREADS=1 -x {preload} {program} {arguments}");
    let check_here = || output(command("sh", "-c").arg(check));

    let mut files = libraries(&mut command(MPIRUN, &options));
    check_here();
    files.retain(|file| file.is_absolute());
    files.extend([MPIRUN, program, "/etc/openmpi/openmpi-mca-params.conf"].map(PathBuf::from));
    files.extend([stopwatch, scratch().join(input)]);
    let mut linux = Guest::with_files("science", files).start(2, None);
    let in_linux = format!("cd '{}' && {MPIRUN} {options} && {check}", scratch().display());

    let [ours, theirs] = median(9, [true, false], |&on_qk| {
        let text = if on_qk {
            output(&mut emulated(&format!("-sz 2 -setenv {preload} {program} {arguments}"))) + &check_here()
        } else {
            linux.run(&in_linux)
        };
        number_after(&text, "seconds=")
    });
    let detail = format!("{ours:.3} s against {theirs:.3} s, emulated");
    show(&format!("{name} after start-up, over Linux's"), ours / theirs, AtMost(1.03), &detail);
}

/// HPCC with N=500.
pub fn hpcc() {
    write_hpcc_input(500);
    _ = fs::remove_file(scratch().join("hpccoutf.txt"));
    compare("HPCC", "/usr/bin/hpcc", "", "hpccinf.txt", "grep -qx Success=1 hpccoutf.txt && rm hpccoutf.txt");
}

/// A Lennard-Jones melt of 4,000 atoms.
pub fn lammps() {
    write_melt(10, 100);
    let check = "grep -q 'for 100 steps with 4000 atoms' log.lammps && rm log.lammps";
    compare("LAMMPS", "/usr/bin/lmp", "-in melt.in -screen none", "melt.in", check);
}

/// What programs ask of the service side. These are counts, so emulation does not change them.
pub fn requests() {
    let steps = compile("mpicc.openmpi", "tests/programs/forwarded_steps.c", &["-l:liblammps.so.0"], "steps");
    let (text, job) = report(emulated("-sz 2").arg(steps));
    let calls = text.lines().map(|line| number_after(line, "forwarded=")).sum();
    show("Forwarded calls during LAMMPS's time steps", calls, AtMost(0.0), "");
    let faults = job["ranks"].as_array().unwrap().iter().map(|rank| rank["page_faults"].as_f64().unwrap()).sum();
    show("Page faults in that whole job", faults, AtMost(0.0), "");

    let python = ["/usr/bin/python3", "-c", "import numpy; from mpi4py import MPI"];
    for (name, words) in [("LAMMPS", &["lmp", "-in", "/dev/null", "-log", "none"][..]), ("NumPy and mpi4py", &python)] {
        let [(one, one_in_all), (four, four_in_all)] = [1, 4].map(|ranks| {
            let (_, job) = report(emulated(&format!("-sz {ranks}")).args(words));
            let megabytes = |path| job.pointer(path).unwrap().as_f64().unwrap() / 1e6;
            (megabytes("/nodes/0/fetched_bytes"), megabytes("/nodes/0/portals/system/bytes"))
        });
        let detail =
            format!("{four_in_all:.1} MB against {one_in_all:.1} MB; cached, {four:.1} MB against {one:.1} MB");
        show(&format!("Bytes to start 4 ranks of {name}, over 1"), four_in_all / one_in_all, AtMost(1.1), &detail);
    }

    let text = output(emulated("/usr/bin/python3 -I").arg(source("tests/programs/forwarded_imports.py")));
    let detail = format!("{} the first time", number_after(&text, "first="));
    show("Forwarded calls to find modules and libraries again", number_after(&text, "again="), AtMost(0.0), &detail);
}
