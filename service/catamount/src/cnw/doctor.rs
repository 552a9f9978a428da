//! What this host offers, and how to get what it lacks.

use super::show;
use crate::image;
use crate::units::{count, size};
use crate::yod::error::plain;
use machine::standing::Client;
use machine::{Accel, Qemu, host};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The first QEMU with the `stream` network back end.
const LEAST_QEMU: (u32, u32) = (7, 2);

/// The first Linux that makes large pages of shared memory on request.
const LEAST_LINUX: (u32, u32) = (6, 1);

/// The compilers that tell of an MPI library.
const MPI_COMPILERS: [&str; 4] = ["mpicc", "mpicc.openmpi", "mpicc.mpich", "mpiicx"];

/// What the host has; or what it lacks, and what to do.
type Finding = Result<String, String>;

/// A table of the findings. The standing machine is looked for at `path`.
pub fn examine(path: &Path) -> String {
    let findings = [
        ("Host", Ok(format!("{}, {} available", count(host::cores(), "core"), size(host::available_memory())))),
        ("QEMU", qemu()),
        ("KVM", kvm()),
        ("Large pages", large_pages()),
        ("MPI", mpi()),
        ("PMIx", pmix()),
        ("oshcc", oshcc()),
        ("Slurm", slurm()),
        ("Libraries", image::unpack_libraries().map(|directory| format!("in {}", directory.display())).map_err(plain)),
        ("Images", grub()),
        ("Machine", standing_machine(path)),
    ];
    let row = |(name, finding): (&str, Finding)| match finding {
        Ok(text) => [name.into(), "ok".into(), text],
        Err(text) => [name.into(), "lacking".into(), text],
    };
    show::table(["WHAT", "STATE", "DETAIL"], findings.map(row))
}

fn qemu() -> Finding {
    let qemu = Qemu::find(image::QK, Accel::Tcg).map_err(plain)?;
    let path = qemu.program().display();
    let said = Command::new(qemu.program()).arg("-version").stdin(Stdio::null()).output();
    let said = String::from_utf8_lossy(&said.map_err(|error| format!("{path}: {}", plain(error)))?.stdout).into_owned();
    match said.split_whitespace().find_map(version) {
        Some(found @ (major, minor)) if found >= LEAST_QEMU => Ok(format!("{major}.{minor}, at {path}")),
        _ => Err(format!("qk nodes need QEMU {}.{} or later, which {path} is not", LEAST_QEMU.0, LEAST_QEMU.1)),
    }
}

fn kvm() -> Finding {
    let cure = match () {
        () if host::has_kvm() => return Ok("qk nodes run on the processor itself".into()),
        () if !host::has_virtualisation() => "enable VT-x or AMD-V in the firmware, or nested virtualisation",
        () if Path::new("/dev/kvm").exists() => "join the group that owns /dev/kvm",
        () => "load kvm_intel or kvm_amd, or give the container /dev/kvm",
    };
    Err(format!("qk nodes are emulated and slow; {cure}, or use -os linux"))
}

fn large_pages() -> Finding {
    const SETTING: &str = "/sys/kernel/mm/transparent_hugepage/enabled";
    let Ok(setting) = fs::read_to_string(SETTING) else {
        return Err("Linux nodes get 4 KB pages; they need a kernel with transparent huge pages".into());
    };
    if setting.contains("[never]") {
        return Err(format!("Linux nodes get 4 KB pages for private memory; as root, write madvise to {SETTING}"));
    }
    match version(&rustix::system::uname().release().to_string_lossy()) {
        Some(found) if found < LEAST_LINUX => {
            Err(format!("the shared heap gets 4 KB pages before Linux {}.{}", LEAST_LINUX.0, LEAST_LINUX.1))
        }
        _ => Ok("transparent huge pages are on".into()),
    }
}

fn mpi() -> Finding {
    let found: Vec<PathBuf> = MPI_COMPILERS.into_iter().filter_map(find).collect();
    if found.is_empty() {
        return Err("no mpicc is on PATH; install an MPI (Debian: libopenmpi-dev or libmpich-dev)".into());
    }
    Ok(Vec::from_iter(found.iter().map(|path| path.display().to_string())).join(", "))
}

/// Open MPI has a command of that name too.
fn oshcc() -> Finding {
    let ours = std::env::current_exe().map_err(plain)?.with_file_name("oshcc");
    let is_ours = |path: &PathBuf| path.canonicalize().is_ok_and(|path| path == ours);
    match ["oshcc", "oshcc.catamount"].into_iter().filter_map(find).find(is_ours) {
        Some(path) => Ok(format!("ours is {}", path.display())),
        None => Err(format!("the first on PATH is not {}; put its directory first", ours.display())),
    }
}

fn slurm() -> Finding {
    let srun = find("srun").ok_or("no srun is on PATH, so jobs stay on this host (Debian: slurm-client)")?;
    Ok(format!("in an allocation, jobs reach other hosts through {}", srun.display()))
}

fn find(program: &str) -> Option<PathBuf> {
    host::on_path(Path::new(program)).into_iter().find(|path| host::is_executable(path))
}

fn pmix() -> Finding {
    let cure = "Open MPI cannot start without it; install it (Debian: libpmix-dev), or set YOD_LIBPMIX";
    pmi::check_pmix().map(|()| "its server starts".into()).map_err(|cause| format!("{cause}; {cure}"))
}

fn grub() -> Finding {
    super::image::Tools::for_image().map(|tools| format!("for real nodes, with {}", tools.program().display()))
}

fn standing_machine(path: &Path) -> Finding {
    let Some(mut machine) = Client::connect(path, &crate::version()).map_err(plain)? else {
        return Ok(format!("none is up in {}, so yod boots nodes for each job", path.display()));
    };
    let nodes = count(machine.status().map_err(plain)?.nodes.len() as u64, "node");
    Ok(format!("one of {nodes} is up in {}", path.display()))
}

/// The first two numbers of a word such as `7.2.19`.
fn version(word: &str) -> Option<(u32, u32)> {
    let mut numbers = word.split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
