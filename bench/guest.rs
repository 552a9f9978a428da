//! The peer for qk nodes: Debian's cloud kernel in the same QEMU, with all its files in memory.

use crate::measure::{command, compile, output, scratch, source};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// The kernel's image, and the modules of its network device.
const KERNEL_FILES: &str = "./boot/* */virtio* */*failover.ko*";

const KERNEL_OPTIONS: &str = "console=ttyS0 quiet panic=-1";

/// Linux at its quickest: without hardening that QK lacks too, and trusting the emulated time-stamp counter.
const TUNING: &str = "mitigations=off init_on_alloc=0 tsc=reliable";

/// What a Linux guest boots.
pub struct Guest {
    kernel: PathBuf,
    initramfs: PathBuf,
}

impl Guest {
    /// A guest that runs the static `program`, or none, and turns itself off.
    pub fn new(program: Option<&Path>) -> Self {
        let name = format!("guest-{}", program.and_then(Path::file_name).unwrap_or_default().display());
        Self::pack(&name, |root| {
            compile("cc", "bench/programs/init.c", &["-static"], &format!("{name}/init"));
            if let Some(program) = program {
                copy(program, &root.join("program"));
            }
        })
    }

    /// A guest for [`Guest::start`], which has the host's `files` at the same paths.
    pub fn with_files(name: &str, files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self::pack(&format!("guest-{name}"), |root| {
            copy(Path::new(&source("bench/programs/init.sh")), &root.join("init"));
            let busybox = unpack("busybox-static", "*bin/busybox");
            copy(&find(&busybox, "busybox")[0], &root.join("bin/busybox"));
            let kernel = kernel_package();
            let release = find(&kernel, "vmlinuz-*")[0].to_str().unwrap().split_once("vmlinuz-").unwrap().1.to_owned();
            for module in find(&kernel, "*.ko*") {
                copy(&module, &root.join("lib/modules").join(&release).join(module.file_name().unwrap()));
            }
            files.into_iter().for_each(|file| copy(&file, &root.join(file.strip_prefix("/").unwrap())));
        })
    }

    /// A guest with the files that `fill` puts in a directory.
    fn pack(name: &str, fill: impl FnOnce(&Path)) -> Self {
        let root = scratch().join(name);
        fs::create_dir_all(&root).unwrap();
        fill(&root);
        let initramfs = root.with_extension("cpio");
        let archive = "find . | cpio --create --format newc > \"$0\"";
        output(command("sh", "-c").arg(archive).arg(&initramfs).current_dir(&root));
        fs::remove_dir_all(root).unwrap();
        Self { kernel: find(&kernel_package(), "vmlinuz-*").remove(0), initramfs }
    }

    /// The command that boots it on `cores` cores, with more options for QEMU. Its output is the console's.
    pub fn boot(&self, cores: u32, options: &str) -> Command {
        let machine = "-M q35 -cpu max,-erms -m 1G -nodefaults -no-user-config -display none -no-reboot -serial stdio";
        let mut qemu = command("qemu-system-x86_64", &format!("{machine} -smp {cores} {options}"));
        qemu.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(&self.initramfs);
        qemu.args(["-append", KERNEL_OPTIONS]);
        qemu
    }

    /// Boots it, emulated, and waits for its shell. A network device needs its link's socket, and its address.
    pub fn start(&self, cores: u32, device: Option<(OwnedFd, &str)>) -> Shell {
        let mut options = String::from("-accel tcg,thread=multi");
        if let Some((socket, mac)) = &device {
            fcntl_setfd(socket, FdFlags::empty()).unwrap();
            options += &format!(" -netdev stream,id=n,server=off,addr.type=fd,addr.str={}", socket.as_raw_fd());
            options += &format!(" -device virtio-net-pci,netdev=n,romfile=,mac={mac}");
        }
        let mut qemu = self.boot(cores, &options);
        qemu.args(["-append", &format!("{KERNEL_OPTIONS} {TUNING}")]);
        let mut qemu = qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (qemu.stdin.take().unwrap(), BufReader::new(qemu.stdout.take().unwrap()));
        let mut shell = Shell { qemu, input, output };
        shell.finish();
        shell
    }
}

/// A running guest, which is idle between commands. Dropping it ends it.
pub struct Shell {
    qemu: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Shell {
    /// Runs a line that must succeed, and returns its output.
    pub fn run(&mut self, line: &str) -> String {
        self.begin(line);
        self.finish()
    }

    /// Starts a line.
    pub fn begin(&mut self, line: &str) {
        writeln!(self.input, "{line}").unwrap();
    }

    /// The output up to the end of a line that holds `text`.
    pub fn wait_for(&mut self, text: &str) -> String {
        let mut seen = String::new();
        while !seen.contains(text) {
            assert!(self.output.read_line(&mut seen).unwrap() > 0, "the Linux guest has ended:\n{seen}");
        }
        seen
    }

    /// Waits for the line that was begun, which must succeed, and returns its output.
    pub fn finish(&mut self) -> String {
        let seen = self.wait_for("\nstatus=");
        assert!(seen.trim_end().ends_with("\nstatus=0"), "a command failed in the Linux guest:\n{seen}");
        seen
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        if std::thread::panicking() || writeln!(self.input, "poweroff -f").is_err() {
            _ = kill_process(Pid::from_child(&self.qemu), Signal::TERM);
        }
        _ = self.qemu.wait();
    }
}

/// Runs `command` on the host, and returns the libraries that its processes loaded.
pub fn libraries(command: &mut Command) -> Vec<PathBuf> {
    let logs = tempfile::tempdir().unwrap();
    output(command.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", logs.path().join("loader")));
    let log: String = find(logs.path(), "*").iter().map(|log| fs::read_to_string(log).unwrap()).collect();
    let named = log.lines().filter_map(|line| line.split_once("trying file=").or(line.split_once("calling init: ")));
    let paths = named.map(|(_, path)| path).chain(["/lib64/ld-linux-x86-64.so.2", "/etc/ld.so.cache"]);
    let mut paths: Vec<PathBuf> = paths.map(PathBuf::from).filter(|path| path.is_file()).collect();
    paths.sort();
    paths.dedup();
    paths
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::copy(from, to).unwrap_or_else(|error| panic!("cannot copy {from:?}: {error}"));
}

/// The files under `directory` whose names match `pattern`.
fn find(directory: &Path, pattern: &str) -> Vec<PathBuf> {
    let found = output(command("find", "").arg(directory).args(["-type", "f", "-name", pattern]));
    found.lines().map(PathBuf::from).collect()
}

fn kernel_package() -> PathBuf {
    let dependencies = output(&mut command("apt-cache", "depends linux-image-cloud-amd64"));
    let package = dependencies.split_whitespace().skip(1).find(|word| word.starts_with("linux-image-"));
    unpack(package.expect("the Linux guest needs Debian's linux-image-cloud-amd64"), KERNEL_FILES)
}

/// The directory with those files of `package` that match `patterns`. It is fetched the first time, and not installed.
fn unpack(package: &str, patterns: &str) -> PathBuf {
    let directory = scratch().join(package);
    if !directory.exists() {
        let draft = tempfile::tempdir_in(scratch()).unwrap();
        let unpack = r#"apt-get download "$0" && dpkg-deb --fsys-tarfile *.deb | tar x --wildcards "$@" && rm *.deb"#;
        output(command("sh", "-c").args([unpack, package]).args(patterns.split(' ')).current_dir(&draft));
        fs::rename(draft.keep(), &directory).unwrap();
    }
    directory
}
