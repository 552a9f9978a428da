//! yod where users run it: without root, away from the checkout, and in a shell that other software has set up.

use crate::support::{Mpi, Yod, compile};
use std::fs::{self, Permissions};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

const NOBODY: u32 = 65534;

fn example() -> PathBuf {
    compile(Mpi::Open.compiler(), "examples/pi.c", &[])
}

/// A directory that anyone may write, with copies of yod and the example.
fn installation(parent: &str) -> TempDir {
    let directory = tempfile::tempdir_in(parent).unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
    // By a child, since a file that this process had open for writing could not be run while another test forks.
    let mut copy = Command::new("cp");
    assert!(copy.arg(env!("CARGO_BIN_EXE_yod")).arg(example()).arg(directory.path()).status().unwrap().success());
    directory
}

/// Runs the copy of yod in `directory` with an all but empty environment, and not as root.
fn run_in(directory: &Path, words: &str) -> Output {
    let mut yod = Command::new("timeout");
    yod.args(["--kill-after=5", "180", "./yod"]).args(words.split(' ')).current_dir(directory);
    yod.env_clear().env("PATH", "/usr/bin:/bin").env("XDG_CACHE_HOME", directory).env("TMPDIR", directory);
    yod.env("YOD_CONFIG", "/dev/null").env("CNW_MACHINE", "/dev/null");
    if rustix::process::geteuid().is_root() {
        yod.uid(NOBODY).gid(NOBODY);
    }
    yod.output().unwrap()
}

#[test]
fn a_copy_of_yod_runs_mpi_without_root() {
    let directory = installation("/tmp");
    for os in ["qk", "linux"] {
        let output = run_in(directory.path(), &format!("-os {os} -sz 2 -SN pi"));
        let is_right = String::from_utf8_lossy(&output.stdout).contains(": correct\n");
        assert!(output.status.success() && is_right, "{output:?}");
    }
}

#[test]
fn a_directory_that_qk_nodes_cannot_see_is_refused() {
    let output = run_in(installation("/dev/shm").path(), "/bin/true");
    assert_eq!(output.status.code(), Some(125), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("their own /dev/shm"), "{output:?}");
}

#[test]
fn variables_left_by_other_software_do_no_harm() {
    let yod = Yod::new("-sz 2 -SN").env("FI_PROVIDER", "mlx").env("FI_PROVIDER_PATH", "/opt/absent");
    yod.env("TMPDIR", "/absent").arg(example()).run().assert_success();
}

#[test]
fn a_limit_on_files_that_leaves_no_room_for_the_kernel_is_explained() {
    let job = Yod::new("/bin/true").under("sh", &["-c", r#"ulimit -f 100 && exec "$@""#, "sh"]).run();
    job.assert_failure(125, &["File too large"]);
}

#[test]
fn the_user_may_choose_the_temporary_directory() {
    let job = Yod::new("-setenv TMPDIR=. sh -c").arg("echo kept > $TMPDIR/result").run();
    assert_eq!(fs::read(job.assert_success().path("result")).unwrap(), b"kept\n");
}
