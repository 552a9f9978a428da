//! OpenSHMEM's usual name for the launcher. It runs the yod that was installed with it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// As yod's own, when it cannot start a job.
const FAILED: u8 = 125;

fn main() -> ExitCode {
    let yod = std::env::current_exe().map_or_else(|_| "yod".into(), |own| own.with_file_name("yod"));
    let error = Command::new(&yod).args(std::env::args_os().skip(1)).exec();
    eprintln!("oshrun: cannot run {}: {error}", yod.display());
    FAILED.into()
}
