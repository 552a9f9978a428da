//! Keeps `dlclose` from unloading the library, whose handlers of `exit` and of faults cannot be taken back.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
}
