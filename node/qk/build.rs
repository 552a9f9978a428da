//! Compiles the vDSO, which QK embeds.

use std::{env, path::PathBuf};

fn main() {
    println!("cargo::rerun-if-changed=vdso");
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("vdso.so");
    let status = std::process::Command::new(cc::Build::new().get_compiler().path())
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-fPIC", "-fno-stack-protector", "-shared", "-nostdlib", "-s"])
        .arg("-Wl,-T,vdso/vdso.ld,-soname,linux-vdso.so.1,--hash-style=both,--eh-frame-hdr,--no-undefined")
        .arg("-Wl,--build-id=none,-z,max-page-size=4096")
        .arg(format!("-DNODE_PAGE={:#x}UL", qk_abi::layout::NODE_PAGE))
        .args(["vdso/vdso.c", "-o"])
        .arg(output)
        .status()
        .expect("building needs a C compiler");
    assert!(status.success(), "the vDSO did not compile");
}
