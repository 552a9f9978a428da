//! Compiling the test programs, and running yod on them.
//!
//! ```text
//! let job = Yod::new("-sz 4 -VN2").arg(mpi(Mpi::Open, "ring")).arg("100").run();
//! job.assert_success();
//! assert_eq!(job.sorted_lines(), ["ok"; 4]);
//! assert_eq!(job.report()["ranks"][3]["nid"], 1);
//! ```

mod compile;
pub mod kit;
mod machine;
pub mod namespace;
mod outcome;
pub mod pc;
pub mod processes;
mod reference;
pub mod slurm;
mod yod;

pub use compile::{Mpi, c, c_with, compile, mpi, mpi_with, repository, wheel};
pub use machine::Machine;
pub use outcome::Outcome;
pub use reference::{on_host, under_mpirun};
pub use yod::{Running, Yod};

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Says why the running test checks nothing. The harness would hide what `eprintln!` writes.
pub fn skip(why: &str) {
    let notice = format!("SKIPPED {}: {why}\n", thread::current().name().unwrap_or("a test"));
    io::stderr().write_all(notice.as_bytes()).unwrap();
}

/// The names in `directory`, in order. It may be absent.
pub fn names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// Waits for something that gives no event, such as the end of a process that is not our child.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Makes each of these functions, which take a value for `-os`, a test on each system.
#[macro_export]
macro_rules! on_both_systems {
    ($($test:ident),+ $(,)?) => {
        mod qk {
            $(#[test] fn $test() { super::$test("qk") })+
        }
        mod linux {
            $(#[test] fn $test() { super::$test("linux") })+
        }
    };
}

/// The count in `ENDING_ROUNDS`, which also asks for the tests' slow forms.
pub fn ending_rounds() -> Option<u32> {
    std::env::var("ENDING_ROUNDS").ok().map(|count| count.parse().expect("ENDING_ROUNDS is a count"))
}

/// As [`on_both_systems`], for tests of what may go wrong only now and then. Each runs [`ending_rounds`] times.
#[macro_export]
macro_rules! often_on_both_systems {
    ($($test:ident),+ $(,)?) => {
        mod qk {
            $(#[test] fn $test() { (0..$crate::support::ending_rounds().unwrap_or(1)).for_each(|_| super::$test("qk")) })+
        }
        mod linux {
            $(#[test] fn $test() { (0..$crate::support::ending_rounds().unwrap_or(2)).for_each(|_| super::$test("linux")) })+
        }
    };
}
