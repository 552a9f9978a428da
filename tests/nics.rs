//! A real node's network: its NICs, wherever on PCI they are, and how it finds its machine. The PCs start at the kernel.

use crate::support::namespace::Network;
use crate::support::pc::{Firmware, Medium, Pc, serve_dhcp};
use crate::support::{Machine, kit::portals_program, wait_until};
use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;

/// A machine that listens on `network`, with what its nodes boot.
fn listening(network: &Network) -> Machine {
    let machine = Machine::listen(network, "");
    machine.cnw("image -netboot files");
    machine
}

/// A small PC whose command line has `words` too.
fn pc(network: &Network, machine: &Machine, words: &str) -> Pc {
    let line = format!("machine={}:{} {words}", network.address(), wire::join::PORT);
    let files = machine.root.path().join("files/catamount");
    Pc::new(Firmware::Bios, Medium::Kernel(&files, &line)).shape("2,sockets=2", 128)
}

#[test]
fn both_nics_carry_jumbo_frames_from_behind_bridges_straight_to_each_other_despite_loss() {
    let Some(network) = Network::new() else { return };
    let machine = listening(&network);
    serve_dhcp(&network, &["--dhcp-option=option:mtu,9000"]);
    let express = pc(&network, &machine, "nid=0")
        .args(&["-device", "rtl8139,romfile=", "-device", "virtio-net-pci,romfile="])
        .args(&["-device", "pcie-root-port,id=express,chassis=1"])
        .plug(&network, "e1000e,bus=express", 1);
    // QEMU's older board has no configuration space in memory.
    let older = pc(&network, &machine, "nid=1 ip=10.77.3.2/16 mtu=9000")
        .args(&["-M", "pc", "-device", "pci-bridge,id=bridge,chassis_nr=1"])
        .plug(&network, "virtio-net-pci,bus=bridge,addr=3", 2);
    for tap in ["pc1", "pc2"] {
        network.ip(&["link", "set", tap, "mtu", "9000"]);
        // A switch's port with room for a few frames.
        network
            .run("tc", &["qdisc", "add", "dev", tap, "root", "tbf", "rate", "200mbit", "burst", "20k", "limit", "40k"]);
    }
    let [mut express, mut older] = [express, older].map(Pc::start);
    express.await_line("(10ec:8139) is not used: QK has no driver for it");
    express.await_line("as node 0, through e1000e 0000:01:00.0 with MTU 9000");
    older.await_line("has 10.77.3.2/16");
    older.await_line("as node 1, through virtio-net 0000:01:03.0 with MTU 9000");
    machine.wait_for_states("free free");

    let job = |mode| machine.yod(&format!("-sz 2 -SN -portals {mode}")).arg(portals_program("portals")).run();
    let reports = ["accelerated", "generic"].map(|mode| {
        let job = job(mode);
        assert_eq!(job.assert_success().sorted_lines(), ["ok"; 2]);
        job.report()
    });
    let nodes = || reports.iter().flat_map(|report| report["nodes"].as_array().unwrap());
    let total = |field| nodes().map(|node| node.pointer(field).unwrap().as_u64().unwrap()).sum::<u64>();
    let count =
        |file| fs::read_to_string(network.path(format!("/sys/class/net/{file}"))).unwrap().trim().parse::<u64>();
    let (sent, through_machine) = (total("/portals/sent/bytes"), count("br0/statistics/rx_bytes").unwrap());
    assert!(total("/portals/retransmitted_packets") > 0 && through_machine < sent / 4, "{through_machine} of {sent}");
    // Frames of 1,500 bytes alone could not have carried it.
    let frames = count("pc1/statistics/rx_packets").unwrap() + count("pc2/statistics/rx_packets").unwrap();
    assert!(frames < sent / 1500, "{frames} frames for {sent} bytes");
}

#[test]
fn a_node_says_what_is_in_the_way_and_tries_its_next_nic() {
    let Some(network) = Network::new() else { return };
    let machine = listening(&network);
    let mut without_dhcp = pc(&network, &machine, "").plug(&network, "e1000e", 1).start();
    let elsewhere = ["-netdev", "hubport,id=elsewhere,hubid=0", "-device", "e1000e,netdev=elsewhere,romfile="];
    let mut with_two = pc(&network, &machine, "ip=10.77.3.2/16").args(&elsewhere).plug(&network, "e1000e", 2).start();
    with_two.await_line("e1000e 0000:00:01.0: nothing on this network has the address 10.77.0.1");
    with_two.await_line("as node 0, through e1000e 0000:00:02.0 with MTU 1500");
    without_dhcp.await_line("no answer from a DHCP server");
}

#[test]
fn a_node_goes_on_after_an_nmi_without_a_cause() {
    let Some(network) = Network::new() else { return };
    let machine = listening(&network);
    let monitor = machine.root.path().join("monitor");
    let _pc = pc(&network, &machine, "ip=10.77.3.2/16")
        .args(&["-monitor", &format!("unix:{},server=on,wait=off", monitor.display())])
        .plug(&network, "e1000e", 1)
        .start();
    machine.wait_for_states("free");
    let mut monitor = UnixStream::connect(monitor).unwrap();
    monitor.write_all(b"nmi\n").unwrap();
    wait_until("the console counts it after a job", || {
        machine.yod("true").run().assert_success();
        machine.cnw("console 0").contains("non-maskable interrupts without a cause")
    });
}
