//! Gives the library the symbol version that `src/heap/remap.rs` needs, if the linker can add one to rustc's list of
//! exports. LLD can, whether it is rustup's or the system's; GNU ld cannot.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| env::var(name).expect("Cargo sets this variable");
    let out_dir = PathBuf::from(variable("OUT_DIR"));
    let (script, probe) = (out_dir.join("versions.map"), out_dir.join("probe.rs"));
    fs::write(&script, "GLIBC_2.2.5 {};\n").and_then(|()| fs::write(&probe, "")).expect("OUT_DIR is writable");
    let versions = format!("-Wl,--version-script={}", script.display());
    let links = |arguments: &&[&str]| {
        Command::new(variable("RUSTC"))
            .args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()))
            .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
            .args(arguments.iter().map(|argument| format!("-Clink-arg={argument}")))
            .args(["--crate-type=cdylib", "--out-dir"])
            .args([&out_dir, &probe])
            .output()
            .is_ok_and(|output| output.status.success())
    };
    let choices: [&[&str]; 2] = [&[&versions], &[&versions, "-fuse-ld=lld"]];
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(symbol_versions)");
    if let Some(arguments) = choices.into_iter().find(links) {
        println!("cargo::rustc-cfg=symbol_versions");
        arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg={argument}"));
    } else {
        println!("cargo::warning=without LLD, libsmartmap cannot see a program remap its heap: see docs/limits.md");
    }
}
