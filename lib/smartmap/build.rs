//! Gives the library the symbol version that `src/heap/remap.rs` needs, if the linker can add one to rustc's list of
//! exports. LLD, which rustup's toolchains use, can; GNU ld cannot.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| env::var(name).expect("Cargo sets this variable");
    let out_dir = PathBuf::from(variable("OUT_DIR"));
    let (script, probe) = (out_dir.join("versions.map"), out_dir.join("probe.rs"));
    fs::write(&script, "GLIBC_2.2.5 {};\n").and_then(|()| fs::write(&probe, "")).expect("OUT_DIR is writable");
    let argument = format!("-Wl,--version-script={}", script.display());
    let linked = Command::new(variable("RUSTC"))
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(["--crate-type=cdylib", &format!("-Clink-arg={argument}"), "--out-dir"])
        .args([&out_dir, &probe])
        .output();
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(symbol_versions)");
    if linked.is_ok_and(|output| output.status.success()) {
        println!("cargo::rustc-cfg=symbol_versions");
        println!("cargo::rustc-link-arg={argument}");
    } else {
        println!("cargo::warning=without LLD, libsmartmap cannot see a program remap its heap: see docs/limits.md");
    }
}
