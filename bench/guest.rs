//! The peer for qk nodes: Debian's cloud kernel in the same QEMU, with one process.

use crate::measure::{command, compile, output, scratch};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A Linux guest that runs one program, or none, and turns itself off.
pub struct Guest {
    kernel: PathBuf,
    initramfs: PathBuf,
}

impl Guest {
    /// A guest for the static `program`.
    pub fn new(program: Option<&Path>) -> Self {
        let name = format!("guest-{}", program.and_then(Path::file_name).unwrap_or_default().display());
        let root = scratch().join(&name);
        fs::create_dir_all(&root).unwrap();
        compile("cc", "bench/programs/init.c", &["-static"], &format!("{name}/init"));
        if let Some(program) = program {
            fs::copy(program, root.join("program")).unwrap();
        }
        let initramfs = root.with_extension("cpio");
        output(
            command("sh", "-c").args(["ls | cpio --create --format newc > \"$0\""]).arg(&initramfs).current_dir(root),
        );
        Self { kernel: kernel(), initramfs }
    }

    /// The command that boots it on `cores` cores, with more options for QEMU. Its output is the console's.
    pub fn boot(&self, cores: u32, options: &str) -> Command {
        let machine = "-M q35 -cpu max,-erms -m 1G -nodefaults -no-user-config -display none -no-reboot -serial stdio";
        let mut qemu = command("qemu-system-x86_64", &format!("{machine} -smp {cores} {options}"));
        qemu.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(&self.initramfs);
        qemu.args(["-append", "console=ttyS0 quiet panic=-1"]);
        qemu
    }
}

/// Unpacks the kernel's package without installing it, the first time.
fn kernel() -> PathBuf {
    let directory = scratch().join("linux");
    if !directory.join("boot").exists() {
        let dependencies = output(&mut command("apt-cache", "depends linux-image-cloud-amd64"));
        let package = dependencies.split_whitespace().skip(1).find(|word| word.starts_with("linux-image-"));
        let package = package.expect("the Linux guest needs Debian's linux-image-cloud-amd64");
        let unpack =
            "apt-get download \"$0\" && dpkg-deb --fsys-tarfile \"$0\"_*.deb | tar x ./boot && rm \"$0\"_*.deb";
        fs::create_dir_all(&directory).unwrap();
        output(command("sh", "-c").args([unpack, package]).current_dir(&directory));
    }
    let mut files = fs::read_dir(directory.join("boot")).unwrap().map(|entry| entry.unwrap().path());
    files.find(|file| file.to_string_lossy().contains("vmlinuz")).expect("the package holds a kernel")
}
