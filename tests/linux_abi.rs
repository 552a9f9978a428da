//! Memory, threads, signals and processes, as a rank sees them. Each program also runs on Linux, which shows that it
//! expects only what Linux does.

use crate::support::{Yod, c, c_with};
use std::path::PathBuf;

crate::on_both_systems!(memory, threads, signals, processes, coordination, registers, bad_pointers_get_efault);

fn passes(options: &str, program: PathBuf) {
    assert_eq!(Yod::new(options).arg(program).run().assert_success().stdout, "ok\n");
}

fn memory(os: &str) {
    passes(&format!("-os {os} -smartmap off"), c("core_memory"));
}

fn threads(os: &str) {
    passes(&format!("-os {os} -d 2"), c("core_threads"));
}

fn signals(os: &str) {
    passes(&format!("-os {os} -d 2"), c("core_signals"));
}

fn processes(os: &str) {
    passes(&format!("-os {os}"), c("core_processes"));
}

fn coordination(os: &str) {
    passes(&format!("-os {os}"), c("core_coordination"));
}

fn registers(os: &str) {
    passes(&format!("-os {os} -d 2"), c("core_registers"));
}

fn bad_pointers_get_efault(os: &str) {
    passes(&format!("-os {os} -smartmap off"), c("core_pointers"));
}

#[test]
fn static_programs_run_with_small_pages() {
    passes("-small_pages", c_with("core_memory", &["-static"]));
    passes("-small_pages", c_with("core_signals", &["-static-pie"]));
}

#[test]
fn a_large_stack_leaves_room_for_threads() {
    passes("-mem 512M -stack 100M", c("core_threads"));
}

#[test]
fn random_calls_do_not_harm_the_node() {
    let job = Yod::new("-d 2 -mem 512M").arg(c("core_random")).arg("1").run();
    assert_eq!(job.assert_success().stdout, "ok\n");
}
