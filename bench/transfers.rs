//! Portals and forwarded I/O on qk nodes, against TCP between two Linux guests. Everything here is emulated.
//!
//! The guests have the same QEMU and the same switch as the nodes, and the longest frames that Linux allows.

use crate::guest::{Guest, Shell};
use crate::kernel::emulated;
use crate::measure::{Target::*, compile, medians, number_after, output, scratch, show, source};
use link::frame::Address;
use machine::network::{LinkFaults, Network};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use wire::Nid;

const MTU: u16 = u16::MAX;

/// What the program for files prints. Writing a new file also times the host's search for memory to cache it in.
const FILE_RATES: [&str; 4] = ["new=", "write=", "read=", "pages="];

/// Two Linux guests on a switch.
struct Peers {
    shells: [Shell; 2],
    program: PathBuf,
    _switch: Network,
}

impl Peers {
    fn start() -> Self {
        let program = compile("cc", "bench/programs/transfer_tcp.c", &["-static"], "transfer_tcp");
        let guest = Guest::with_files("tcp", [program.clone()]);
        let switch = Network::start([0; 16], LinkFaults::default(), |_| {}).unwrap();
        let shells = [(0, 1), (1, 0)].map(|(own, other)| {
            let mut shell = guest.start(1, Some((switch.attach(Nid(own)).unwrap(), &mac(own))));
            shell.run(&format!("modprobe virtio_pci && modprobe virtio_net && ip link set eth0 mtu {MTU} up"));
            // The switch has no broadcast.
            shell.run(&format!("ip address add {}/8 dev eth0 && arp -s {} {}", ip(own), ip(other), mac(other)));
            shell
        });
        Self { shells, program, _switch: switch }
    }

    fn run(&mut self) -> String {
        let [sender, receiver] = &mut self.shells;
        receiver.begin(&format!("'{}'", self.program.display()));
        receiver.wait_for("listening");
        let figures = sender.run(&format!("'{}' {}", self.program.display(), ip(1)));
        receiver.finish();
        figures
    }
}

fn mac(nid: u32) -> String {
    Address::of(Nid(nid)).mac.map(|byte| format!("{byte:02x}")).join(":")
}

fn ip(nid: u32) -> Ipv4Addr {
    Address::of(Nid(nid)).ip.into()
}

#[derive(Clone, Copy)]
enum Case {
    Tcp,
    Portals,
    Files,
}

/// Runs them all.
pub fn run() {
    println!("All emulated.");
    let (headers, libraries) = (source("lib/portals/include"), concat!(env!("OUT_DIR"), "/node"));
    let flags = ["-I", &headers, "-L", libraries, "-lportals", "-Xlinker", "-rpath", "-Xlinker", libraries];
    let portals = compile("cc", "bench/programs/transfer_portals.c", &flags, "transfer_portals");
    let files = compile("cc", "bench/programs/transfer_files.c", &[], "transfer_files");
    let mut peers = Peers::start();
    let figures = medians(7, &[Case::Tcp, Case::Portals, Case::Files], |case| {
        let directory = tempfile::tempdir_in(scratch()).unwrap();
        let (text, labels): (_, &[_]) = match case {
            Case::Tcp => (peers.run(), &["round_trip=", "rate="]),
            Case::Portals => (output(emulated("-sz 2 -SN -portals generic").arg(&portals)), &["round_trip=", "rate="]),
            Case::Files => (output(emulated("").arg(&files).current_dir(&directory)), &FILE_RATES),
        };
        labels.iter().map(|label| number_after(&text, label)).collect()
    });
    let [tcp_trip, tcp, trip, puts, new, writes, reads, pages] = figures.concat().try_into().unwrap();

    let detail = format!("{trip:.0} µs against {tcp_trip:.0} µs");
    show("Portals' round trip, over TCP's", trip / tcp_trip, AtMost(1.0), &detail);
    for (name, ours, theirs, least) in [
        ("Portals' bandwidth, over TCP's", puts, tcp, 1.0),
        ("Forwarded writes of 1 MiB to a new file, over TCP", new, tcp, 0.7),
        ("Forwarded writes of 1 MiB in place, over TCP", writes, tcp, 0.7),
        ("Forwarded reads of 1 MiB, over TCP", reads, tcp, 0.7),
        ("Forwarded reads of 4 KiB, over those of 1 MiB", pages, reads, 0.5),
    ] {
        show(name, ours / theirs, AtLeast(least), &format!("{ours:.0} MB/s against {theirs:.0} MB/s"));
    }
}
