//! Booting and halting, and the machine's directory.

use super::{hold, named_processes, signal_all};
use crate::support::processes::is_alive;
use crate::support::{Machine, wait_until};
use rustix::process::Signal;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread;

crate::on_both_systems!(a_killed_daemon_leaves_nothing_running_and_its_directory_usable);

fn a_killed_daemon_leaves_nothing_running_and_its_directory_usable(os: &str) {
    let words = format!("-os {os} -nodes 2x1 -mem 128M");
    let machine = Machine::boot(&words);
    let mut job = hold(&machine, "", 1);
    let mut processes = machine.node_processes();
    processes.extend(named_processes(&job.wait_for("ready", 1)).into_iter().filter(|_| os == "linux"));
    signal_all(&[machine.daemon()], Signal::KILL);
    job.finish().assert_failure(125, &["standing machine"]);
    wait_until("the nodes have gone", || !processes.iter().copied().any(is_alive));

    machine.assert_refuses("status", "no machine is up");
    machine.yod("-os linux -nodes 3x1 -sz 3 true").run().assert_success();
    machine.cnw(&format!("boot {words}"));
    assert_eq!(machine.states(), "free free");
}

#[test]
fn one_of_several_boots_wins_and_a_halt_makes_way_for_the_next() {
    let machine = Machine::absent();
    let boot = || machine.try_cnw("boot -os linux -nodes 1x1");
    let outcomes = thread::scope(|scope| [(); 4].map(|()| scope.spawn(boot)).map(|boot| boot.join().unwrap()));
    let refused = outcomes.iter().filter(|outcome| outcome.as_ref().is_err_and(|said| said.contains("already up")));
    assert!(outcomes.iter().any(Result::is_ok) && refused.count() == 3, "{outcomes:?}");

    for _ in 0..3 {
        signal_all(&[machine.daemon()], Signal::STOP);
        machine.cnw("halt");
        boot().unwrap();
    }
    let daemon = machine.daemon();
    fs::remove_dir_all(&machine.directory).unwrap();
    wait_until("the machine that nobody can reach has stopped", || !is_alive(daemon));
    machine.cnw("halt");
}

#[test]
fn ranks_on_linux_inherit_from_yod_and_the_machine_holds_nothing_of_its_booter() {
    let machine = Machine::absent();
    let shell = |script: &str| {
        let programs = [env!("CARGO_BIN_EXE_cnw"), env!("CARGO_BIN_EXE_yod")];
        let output = machine.command("bash").args(["-ec", script, "bash"]).args(programs).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    // The substitution ends only when nothing has its pipe open.
    let boot = r#"umask 0; ulimit -S -t 99; trap "" USR1; said=$(OLD=1 "$1" boot -os linux -nodes 1x1 2>&1 7>&1)"#;
    shell(boot);
    let seen = shell(
        r#"mkdir here; cd here; umask 027; ulimit -S -n 333; ulimit -S -c 0; ulimit -f 999999999; trap "" HUP
        show='echo "$NEW$OLD" $PWD $(umask) $(nice) $(ulimit -n -c -f -t) $(ulimit -H -f) $(trap -p HUP USR1)'
        NEW=2 nice -n 3 bash -c "$show"; NEW=2 nice -n 3 "$2" bash -c "$show""#,
    );
    let lines: Vec<_> = seen.lines().collect();
    assert!(lines.len() == 2 && lines[0] == lines[1] && lines[0].contains("here 0027"), "{seen}");
    assert!(machine.cnw("console 0").contains("job 1"));
}

#[test]
fn a_machine_of_another_version_is_named_and_can_be_halted() {
    let machine = Machine::boot("-os linux -nodes 1x1");
    let record = machine.directory.join("machine.json");
    let text = fs::read_to_string(&record).unwrap();
    fs::write(&record, text.replace(env!("CARGO_PKG_VERSION"), "0.0.7")).unwrap();
    machine.yod("true").run().assert_failure(125, &["version 0.0.7", env!("CARGO_PKG_VERSION"), "cnw halt"]);
    fs::write(&record, r#"{"format":2}"#).unwrap();
    machine.assert_refuses("status", "of an unknown version");
    machine.cnw("halt");
    machine.assert_refuses("status", "no machine is up");
}

#[test]
fn a_directory_that_others_can_write_is_not_used() {
    let machine = Machine::boot("-os linux -nodes 1x1");
    let set_mode = |mode| fs::set_permissions(&machine.directory, Permissions::from_mode(mode)).unwrap();
    set_mode(0o770);
    let (job, boot) = (machine.yod("true").run(), machine.try_cnw("boot -os linux -nodes 1x1"));
    set_mode(0o700);
    job.assert_failure(125, &["written by others"]);
    assert!(boot.unwrap_err().contains("written by others"));
}

#[test]
fn mistakes_are_named_and_boot_nothing() {
    let machine = Machine::absent();
    for (words, phrase) in [
        ("boot", "-nodes <SHAPE>"),
        ("boot -node 1x1", "'-nodes'"),
        ("boot -nodes 4", "COUNTxCORES"),
        ("boot -nodes 9999999x1", "at most 1024"),
        ("boot -nodes 1x999", "at most 255"),
        ("boot -nodes 1x1 -mem 60T", "this host has"),
        ("boot -nodes 1x1 -silence 0.1", "at least 2 seconds"),
        ("staus", "'status'"),
        ("up 0", "no machine is up"),
        ("events", "no machine has been booted"),
    ] {
        machine.assert_refuses(words, phrase);
    }
    assert!(!machine.directory.exists());
}

#[test]
fn the_doctor_finds_what_the_tests_need_and_misses_it_on_an_empty_path() {
    let machine = Machine::absent();
    let state = |findings: &str, what: &str| {
        findings.lines().find_map(|line| Some(line.strip_prefix(what)?.split_whitespace().next()?.to_owned())).unwrap()
    };
    let findings = machine.cnw("doctor");
    assert_eq!(["QEMU", "MPI", "PMIx"].map(|what| state(&findings, what)), ["ok"; 3], "{findings}");
    let bare = machine.command("env").args(["PATH=", env!("CARGO_BIN_EXE_cnw"), "doctor"]).output().unwrap();
    let findings = String::from_utf8(bare.stdout).unwrap();
    assert_eq!(["QEMU", "MPI", "oshcc", "Slurm"].map(|what| state(&findings, what)), ["lacking"; 4], "{findings}");
}
