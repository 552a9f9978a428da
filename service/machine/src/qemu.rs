//! qk nodes, as QEMU `microvm` guests.

use crate::process::Launch;
use crate::{Error, Node, host};
use qk_abi::boot::{Local, Module, Settings};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Signal;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

const PROGRAM: &str = "qemu-system-x86_64";

/// QEMU and KVM both run the local APIC's timer at this rate.
const APIC_TIMER_HZ: u64 = 1_000_000_000;

/// What runs a guest's instructions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Accel {
    /// The processor.
    Kvm,
    /// QEMU's emulator, with a thread for each core.
    Tcg,
    /// The emulator with one thread, and a clock that counts instructions.
    Icount,
}

impl Accel {
    /// The fastest that this host has.
    pub fn best() -> Self {
        if host::has_kvm() { Self::Kvm } else { Self::Tcg }
    }

    /// The name that [`FromStr`] takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kvm => "kvm",
            Self::Tcg => "tcg",
            Self::Icount => "icount",
        }
    }

    /// Emulated `rep movsb` is slow, so the emulator does not advertise it as fast.
    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Kvm => &["-accel", "kvm", "-cpu", "host"],
            Self::Tcg => &["-accel", "tcg,thread=multi", "-cpu", "max,-erms"],
            Self::Icount => &["-accel", "tcg,thread=single", "-cpu", "max,-erms", "-icount", "shift=0"],
        }
    }
}

impl FromStr for Accel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Kvm, Self::Tcg, Self::Icount];
        all.into_iter().find(|accel| accel.name() == text).ok_or("it must be kvm, tcg or icount")
    }
}

/// What a qk node boots.
#[derive(Debug, Clone, Copy)]
pub struct Image {
    /// QK, an ELF file with a PVH entry.
    pub kernel: &'static [u8],
    /// The PCT, a static ELF program.
    pub pct: &'static [u8],
}

/// A QEMU that this host has, and what it is to boot.
#[derive(Debug)]
pub struct Qemu {
    program: PathBuf,
    pub(crate) accel: Accel,
    kernel: OwnedFd,
    pct: &'static [u8],
}

impl Qemu {
    /// Finds QEMU on `PATH`.
    pub fn find(image: Image, accel: Accel) -> Result<Self, Error> {
        let program = host::on_path(Path::new(PROGRAM)).into_iter().find(|path| host::is_executable(path));
        let program = std::path::absolute(program.ok_or(Error::NoQemu(PROGRAM))?)?;
        if accel == Accel::Kvm && !host::has_kvm() {
            return Err(Error::NoKvm);
        }
        Ok(Self { program, accel, kernel: in_memory("qk", image.kernel)?, pct: image.pct })
    }

    /// Its path.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// The guest for `node`, with its network on `socket`.
    pub(crate) fn launch(&self, node: Node, key: [u8; 16], crowded: bool, socket: OwnedFd) -> io::Result<Launch> {
        let local = Local {
            nid: node.nid,
            seed: host::random()?,
            apic_timer_hz: APIC_TIMER_HZ,
            memory_is_zero: true,
            crowded: crowded || (self.accel == Accel::Icount && node.cores > 1),
        };
        let settings = Settings { key, build: Default::default(), local: Some(local) };
        // The key is in the module, so neither a command line nor a named file shows it.
        let module = in_memory("module", &wire::encode(&Module { settings, pct: self.pct }))?;
        let kernel = self.kernel.try_clone()?;
        let path = |fd: &OwnedFd| format!("/proc/self/fd/{}", fd.as_raw_fd());

        let mut command = Command::new(&self.program);
        command.args(["-name", &node.nid.hostname(), "-M", "microvm,acpi=on,pit=off,pic=off,rtc=off,isa-serial=on"]);
        command.args(self.accel.arguments());
        command.args(["-smp", &node.cores.to_string(), "-m", &format!("{}M", node.memory >> 20)]);
        command.args(["-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio"]);
        command.args(["-kernel", &path(&kernel), "-initrd", &path(&module)]);
        command.args(["-netdev", &format!("stream,id=n,server=off,addr.type=fd,addr.str={}", socket.as_raw_fd())]);
        command.args(["-global", "virtio-mmio.force-legacy=false", "-device", "virtio-net-device,netdev=n"]);
        let inherited = vec![kernel, module, socket];
        Ok(Launch { name: "QEMU", command, inherited, stop: Signal::KILL, pause: Signal::STOP })
    }
}

fn in_memory(name: &str, contents: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
    file.write_all(contents)?;
    Ok(file.into())
}
