//! A PC in QEMU's `q35`, with firmware, four cores in two NUMA nodes, and a serial console.
//!
//! ```text
//! serve_dhcp(&network, &[]);
//! let mut console = Pc::new(Firmware::Uefi, Medium::Disk(&image)).plug(&network, "e1000e", 1).start();
//! console.await_line("net: joined");
//! ```

use super::namespace::{BRIDGE, Network};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// Far longer than any line takes to come, even on a busy host; and than any PC is needed, in seconds.
const PATIENCE: Duration = Duration::from_secs(240);
const LIFE: &str = "900";

const OVMF: &str = "/usr/share/ovmf/OVMF.fd";

/// What a PC starts with.
#[derive(Clone, Copy, PartialEq)]
pub enum Firmware {
    /// SeaBIOS.
    Bios,
    /// OVMF.
    Uefi,
}

/// What it boots from.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium<'a> {
    /// This image, as a disk.
    Disk(&'a Path),
    /// This image, as a CD.
    Cd(&'a Path),
    /// The interface that it is plugged in with.
    Network,
    /// The kernel and the module in this directory, with this command line and no loader.
    Kernel(&'a Path, &'a str),
}

/// A PC that has yet to be switched on.
pub struct Pc {
    command: Command,
    boots_by_network: bool,
    /// The value of `-smp`, and the MiB of each NUMA node.
    shape: (&'static str, u32),
}

impl Pc {
    /// One with no network.
    pub fn new(firmware: Firmware, medium: Medium) -> Self {
        let mut command = Command::new("timeout");
        command.args([LIFE, "qemu-system-x86_64", "-M", "q35", "-accel", "tcg,thread=multi", "-cpu", "max,-erms"]);
        command.args(["-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio"]);
        if firmware == Firmware::Uefi {
            command.args(["-bios", OVMF]);
        }
        if let Medium::Disk(image) | Medium::Cd(image) = medium {
            let device = if medium == Medium::Cd(image) { "ide-cd" } else { "virtio-blk-pci" };
            let file = image.to_str().unwrap().replace(',', ",,");
            command.args(["-drive", &format!("id=boot,if=none,format=raw,readonly=on,file={file}")]);
            command.args(["-device", &format!("{device},drive=boot,bootindex=0")]);
        }
        if let Medium::Kernel(files, line) = medium {
            command.arg("-kernel").arg(files.join("qk.elf")).arg("-initrd").arg(files.join("module"));
            command.args(["-append", line]);
        }
        Self { command, boots_by_network: medium == Medium::Network, shape: ("4,sockets=2,cores=2", 256) }
    }

    /// Gives it the cores that `-smp` names, in two sockets, and `mebibytes` of memory for each.
    pub fn shape(self, smp: &'static str, mebibytes: u32) -> Self {
        Self { shape: (smp, mebibytes), ..self }
    }

    /// Gives it an interface of QEMU's `model`, with the address 52:54:00:77:00:`number`, on a tap called `pcNUMBER`.
    /// It then runs on the network's first host.
    pub fn plug(mut self, network: &Network, model: &str, number: u8) -> Self {
        if !network.path(format!("/sys/class/net/pc{number}")).exists() {
            network.tap(&format!("pc{number}"));
        }
        network.enter(&mut self.command);
        let boot = if self.boots_by_network { "bootindex=0" } else { "romfile=" };
        self.args(&["-netdev", &format!("tap,id=net,ifname=pc{number},script=no,downscript=no")])
            .args(&["-device", &format!("{model},netdev=net,mac=52:54:00:77:00:{number:02x},{boot}")])
    }

    /// Adds to QEMU's arguments.
    pub fn args(mut self, words: &[&str]) -> Self {
        self.command.args(words);
        self
    }

    /// Switches it on.
    pub fn start(self) -> Console {
        let Self { mut command, shape: (smp, mebibytes), .. } = self;
        command.args(["-smp", smp, "-m", &format!("{}M", 2 * mebibytes)]);
        for node in 0..2 {
            command.args(["-object", &format!("memory-backend-ram,id=ram{node},size={mebibytes}M")]);
            command.args(["-numa", &format!("node,nodeid={node},memdev=ram{node}")]);
            command.args(["-numa", &format!("cpu,node-id={node},socket-id={node}")]);
        }
        command.args(["-numa", "dist,src=0,dst=1,val=21"]);
        let (output, input) = std::io::pipe().unwrap();
        let qemu = command.stdin(Stdio::null()).stdout(input.try_clone().unwrap()).stderr(input).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(output), mpsc::channel());
        let line = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end().replace('\x1b', "^");
        thread::spawn(move || output.split(b'\n').map_while(Result::ok).try_for_each(|bytes| sender.send(line(bytes))));
        Console { qemu, lines, seen: String::new() }
    }
}

/// A running PC's serial console, and what QEMU itself says. Dropping it switches the PC off.
pub struct Console {
    qemu: Child,
    lines: Receiver<String>,
    /// All that has been read.
    pub seen: String,
}

impl Console {
    /// Reads on to the next line that has `phrase`, and returns that from the phrase on. Any other panic fails.
    #[track_caller]
    pub fn await_line(&mut self, phrase: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let line = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let Ok(line) = line else { panic!("the console never said {phrase:?}, only:\n{}", self.seen) };
            self.seen += &format!("{line}\n");
            if let Some(start) = line.find(phrase) {
                return line[start..].to_owned();
            }
            assert!(!line.contains(qk_abi::boot::PANIC_PREFIX), "no {phrase:?} on the console:\n{}", self.seen);
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // `timeout` passes it on.
        _ = kill_process(Pid::from_child(&self.qemu), Signal::TERM);
        _ = self.qemu.wait();
    }
}

/// Starts dnsmasq on the network's bridge, with these `options` too. It ends with the network.
pub fn serve_dhcp(network: &Network, options: &[&str]) {
    let interface = format!("--interface={BRIDGE}");
    let alone = ["--conf-file=/dev/null", "--port=0", "--pid-file=", "--log-facility=/run/dnsmasq.log"];
    let leases = [&interface, "--bind-interfaces", "--dhcp-range=10.77.2.1,10.77.2.250", "--no-ping", "--leasefile-ro"];
    network.run("dnsmasq", &[&alone[..], &leases, options].concat());
}
