//! Compiling C programs, once a run of the tests, with warnings as errors.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::{Arc, Mutex, OnceLock};

/// An MPI library that Debian ships.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mpi {
    /// Open MPI.
    Open,
    /// MPICH.
    Mpich,
}

impl Mpi {
    /// Both of them.
    pub const ALL: [Mpi; 2] = [Mpi::Open, Mpi::Mpich];

    /// Its C compiler.
    pub fn compiler(self) -> &'static str {
        match self {
            Mpi::Open => "mpicc.openmpi",
            Mpi::Mpich => "mpicc.mpich",
        }
    }
}

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// Where `scripts/setup` has put the MPI from PyPI's wheel `name`. If it could not, says that the test is skipped.
pub fn wheel(name: &str) -> Option<PathBuf> {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("wheels").join(name);
    if !directory.exists() {
        super::skip(&format!("scripts/setup could not install {name}"));
        return None;
    }
    Some(directory)
}

/// The program made from `tests/programs/NAME.c`.
pub fn c(name: &str) -> PathBuf {
    c_with(name, &[])
}

/// As [`c`], with more words at the end of the compiler's command.
pub fn c_with(name: &str, flags: &[&str]) -> PathBuf {
    compile("cc", &format!("tests/programs/{name}.c"), flags)
}

/// The MPI program made from `tests/programs/NAME.c`.
pub fn mpi(library: Mpi, name: &str) -> PathBuf {
    mpi_with(library, name, &[])
}

/// As [`mpi`], with more words at the end of the compiler's command.
pub fn mpi_with(library: Mpi, name: &str, flags: &[&str]) -> PathBuf {
    compile(library.compiler(), &format!("tests/programs/{name}.c"), flags)
}

/// Compiles `source`, a path within the checkout. The result has the source's name, without its extension.
pub fn compile(compiler: &str, source: &str, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<u64, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());

    let mut hasher = DefaultHasher::new();
    (compiler, source, flags).hash(&mut hasher);
    let key = hasher.finish();
    let once = Arc::clone(BUILT.lock().unwrap().entry(key).or_default());
    once.get_or_init(|| build(compiler, &repository().join(source), flags, key)).clone()
}

fn build(compiler: &str, source: &Path, flags: &[&str], key: u64) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs/{key:016x}"));
    fs::create_dir_all(&directory).unwrap();
    // Another run of the tests may be executing the last build, so replace it in one step.
    let draft = directory.join(format!("draft.{}", process::id()));
    let output = Command::new(compiler)
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
        .args([&draft, source])
        .args(flags)
        .arg("-lm")
        .output()
        .unwrap_or_else(|error| panic!("cannot run {compiler}: {error}"));
    assert!(output.status.success(), "{compiler} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    let program = directory.join(source.file_stem().unwrap());
    fs::rename(draft, &program).unwrap();
    program
}
