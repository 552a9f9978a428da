//! Compiling programs against our own libraries.

use super::compile;
use std::path::PathBuf;

/// The program made from `tests/programs/NAME.c`, which may use Portals, PMI-1 and the cnos calls.
pub fn portals_program(name: &str) -> PathBuf {
    oshcc(&format!("tests/programs/{name}.c"), &[])
}

/// Compiles `source`, a path within the checkout, with our `oshcc`.
pub fn oshcc(source: &str, flags: &[&str]) -> PathBuf {
    compile(env!("CARGO_BIN_EXE_oshcc"), source, flags)
}
