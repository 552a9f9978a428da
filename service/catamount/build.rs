//! Builds what yod carries to the nodes: QK, the PCT and the libraries that ranks load.
//!
//! They need other compiler flags than yod does, so a nested Cargo builds them in target directories of their own. The
//! results go to `$OUT_DIR/node`.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "x86_64-unknown-linux-gnu";

/// Leaves the files empty, for a build that only checks yod's own code.
const SKIP: &str = "CATAMOUNT_SKIP_NODE";

/// The programs without a C library: package, linker script and file.
const IMAGES: [(&str, &str, &str); 2] =
    [("qk", "node/qk/qk.ld", "qk.elf"), ("pct-qk", "node/pct-qk/pct.ld", "pct.elf")];

/// Fixed addresses in the lowest or highest 2 GB suit both images. Interrupts use other stacks, so a red zone is safe.
const IMAGE_FLAGS: [&str; 2] = ["-Crelocation-model=static", "-Ccode-model=kernel"];

/// The libraries, each after those that it needs: package, file, and whether it links to Portals.
const LIBRARIES: [(&str, &str, bool); 4] = [
    ("portals", "libportals.so", false),
    ("fabric", "libcatamount-fi.so", true),
    ("shmem", "libshmem.so", true),
    ("smartmap", "libsmartmap.so", false),
];

struct Build {
    workspace: PathBuf,
    /// Where the nested builds keep their work.
    cache: PathBuf,
    output: PathBuf,
    profile: &'static str,
}

fn main() {
    let variable = |name| PathBuf::from(env::var_os(name).expect("Cargo sets this variable"));
    let out_dir = variable("OUT_DIR");
    let build = Build {
        workspace: variable("CARGO_MANIFEST_DIR").join("../.."),
        // Beside `OUT_DIR`, whose name changes with each way of building yod, so that they all share the work.
        cache: out_dir.ancestors().nth(2).unwrap_or(&out_dir).join("catamount-node"),
        output: out_dir.join("node"),
        profile: if variable("PROFILE") == Path::new("release") { "node" } else { "node-dev" },
    };
    println!("cargo::rerun-if-env-changed={SKIP}");
    for source in ["node", "lib", "proto", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", build.workspace.join(source).display());
    }
    fs::create_dir_all(&build.output).expect("OUT_DIR is writable");

    if env::var_os(SKIP).is_some() {
        for file in IMAGES.map(|image| image.2).into_iter().chain(LIBRARIES.map(|library| library.1)) {
            fs::write(build.output.join(file), []).expect("OUT_DIR is writable");
        }
    } else {
        IMAGES.into_iter().for_each(|(package, script, file)| build.image(package, script, file));
        LIBRARIES.into_iter().for_each(|(package, file, needs_portals)| build.library(package, file, needs_portals));
    }

    let mut hash = DefaultHasher::new();
    for (_, file, _) in LIBRARIES {
        hash.write(&fs::read(build.output.join(file)).expect("the library has just been built"));
    }
    let mut table = String::new();
    for (name, path) in children(&build.workspace.join("lib")).flat_map(|library| files(&library.join("include"))) {
        hash.write(&fs::read(&path).expect("a header is readable"));
        table += &format!("({name:?}, include_bytes!({path:?})),\n");
    }
    fs::write(out_dir.join("headers.rs"), format!("[{table}]")).expect("OUT_DIR is writable");
    println!("cargo::rustc-env=CATAMOUNT_LIBRARIES_HASH={:016x}", hash.finish());
    for (_, _, file) in IMAGES {
        hash.write(&fs::read(build.output.join(file)).expect("the image has just been built"));
    }
    println!("cargo::rustc-env=CATAMOUNT_BUILD={:08x}", hash.finish() as u32);
}

impl Build {
    /// Builds `package` as a static library, and links that by `script`.
    fn image(&self, package: &str, script: &str, file: &str) {
        let (mut cargo, built) = self.cargo(package, "staticlib", &IMAGE_FLAGS);
        run(cargo.args(["--features", "image"]));
        run(Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()))
            .args(["-nostdlib", "-static", "-no-pie", "-Wl,--gc-sections,--build-id=none,-z,max-page-size=4096"])
            .args(["-Wl,--strip-debug,--undefined=pvh_entry,-z,noexecstack", "-T"])
            .arg(self.workspace.join(script))
            .arg(built.join(format!("lib{}.a", package.replace('-', "_"))))
            .arg("-o")
            .arg(self.output.join(file)));
    }

    /// Builds `package` as the shared library `file`, which finds the others beside itself.
    fn library(&self, package: &str, file: &str, needs_portals: bool) {
        let (mut cargo, built) = self.cargo(package, "cdylib", &[]);
        cargo.args(["--", &format!("-Clink-arg=-Wl,-soname,{file}")]);
        if needs_portals {
            // A search path costs every rank some twenty look-ups, so the other libraries go without.
            cargo.arg("-Clink-arg=-Wl,-rpath,$ORIGIN");
            cargo.arg("-L").arg(&built).arg("-ldylib=portals");
        }
        run(&mut cargo);
        fs::copy(built.join(format!("lib{package}.so")), self.output.join(file)).expect("Cargo has built the library");
    }

    /// The command that builds `package` as a `kind` of crate with `flags`, and the directory that it builds into.
    fn cargo(&self, package: &str, kind: &str, flags: &[&str]) -> (Command, PathBuf) {
        let target_directory = self.cache.join(kind);
        let mut cargo = Command::new(env::var_os("CARGO").expect("Cargo sets this variable"));
        cargo
            .current_dir(&self.workspace)
            .args(["rustc", "--lib", "--package", package, "--crate-type", kind])
            .args(["--profile", self.profile, "--target", TARGET, "--target-dir"])
            .arg(&target_directory)
            // The user's flags are for yod: `target-cpu=native` would put AVX in ring 0.
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .env_remove("CARGO_BUILD_BUILD_DIR");
        (cargo, target_directory.join(TARGET).join(self.profile))
    }
}

/// What is in `directory`, in order. It may be absent.
fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    entries.map(|entry| entry.expect("the checkout is readable").path()).collect::<BTreeSet<_>>().into_iter()
}

/// Each file below `directory`, with its path from there.
fn files(directory: &Path) -> Vec<(PathBuf, PathBuf)> {
    let below = |path: PathBuf| {
        let name = PathBuf::from(path.file_name().expect("an entry has a name"));
        match path.is_dir() {
            true => files(&path).into_iter().map(|(rest, file)| (name.join(rest), file)).collect(),
            false => vec![(name, path)],
        }
    };
    children(directory).flat_map(below).collect()
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    assert!(status.success(), "{command:?} failed");
}
