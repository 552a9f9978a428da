//! Real nodes, from `cnw image` to an MPI job: PCs in QEMU with OVMF, on a bridge with a DHCP server. It needs root.
//!
//! A boot takes long, so one test does all that needs one. `machine/joining.rs` has the rest, with stand-ins.

use crate::support::kit::portals_program;
use crate::support::namespace::{BRIDGE, Network};
use crate::support::pc::{Console, Firmware, Medium, Pc, serve_dhcp};
use crate::support::{Machine, Mpi, Yod, c, mpi, wait_until};
use serde_json::json;
use std::path::PathBuf;

/// Long enough for a node that a busy host leaves waiting.
const SILENCE: u32 = 10;

fn image(machine: &Machine, words: &str) -> PathBuf {
    machine.cnw(&format!("image node.img {words}"));
    machine.root.path().join("node.img")
}

/// The PCs have more cores than the host, which yod cannot know.
fn yod(machine: &Machine, words: &str) -> Yod {
    machine.yod(words).env("YOD_CROWDED", "on").env("OMPI_MCA_mpi_yield_when_idle", "1")
}

/// Waits until the PC has joined, and returns its id.
#[track_caller]
fn joined(console: &mut Console) -> usize {
    let line = console.await_line("net: joined");
    line.split_once("as node ").unwrap().1.split(',').next().unwrap().parse().unwrap()
}

#[test]
fn two_pcs_boot_join_and_run_mpi_and_their_failures_are_named() {
    let Some(network) = Network::new() else { return };
    serve_dhcp(&network, &[]);
    let machine = Machine::listen(&network, &format!("-nodes 1x1 -mem 128M -silence {SILENCE}"));

    let disk = image(&machine, "");
    let [mut virtio, mut intel] = [("virtio-net-pci", 1), ("e1000e", 2)]
        .map(|(nic, number)| Pc::new(Firmware::Uefi, Medium::Disk(&disk)).plug(&network, nic, number).start());
    let [virtio_nid, intel_nid] = [&mut virtio, &mut intel].map(joined);
    machine.wait_for_states("free free free");
    assert_eq!(machine.of_each_node("cores"), [1, 4, 4]);
    assert_eq!(machine.of_each_node("mac")[intel_nid], "52:54:00:77:00:02");
    let free = machine.of_each_node("free_bytes");

    mpi_runs_between_the_pcs_and_not_through_the_machine(&machine, &network);
    a_job_spans_the_pcs_and_a_local_node(&machine);
    ranks_have_the_memory_of_their_own_numa_node(&machine);
    machine.wait_for_states("free free free");
    assert_eq!(machine.of_each_node("free_bytes"), free);
    let console = machine.cnw(&format!("console {intel_nid}"));
    assert!(console.contains("under UEFI") && console.contains("NUMA node 1: cores 2-3"), "{console}");

    // While the machine finds out that one has died, a PC with another machine's key boots in its place.
    let mut job = yod(&machine, "-list 1,2 -sz 2 -SN").arg(c("rank")).arg("wait").spawn();
    job.wait_for("ready", 2);
    drop(intel);
    let other = Machine::absent();
    let foreign = image(&other, &format!("-machine {}", network.address()));
    let stranger =
        Pc::new(Firmware::Bios, Medium::Disk(&foreign)).shape("2,sockets=2", 48).plug(&network, "e1000e", 3).start();
    job.finish().assert_failure(125, &[&format!("node {intel_nid} failed: it was silent for {SILENCE} seconds")]);
    a_wrong_key_is_refused(&machine, stranger);

    machine.cnw(&format!("down {virtio_nid}"));
    virtio.await_line("net: booting again: it was taken out with cnw down");
    virtio.await_line("cnw up lets it in");
    machine.cnw(&format!("up {virtio_nid}"));
    assert_eq!(joined(&mut virtio), virtio_nid);
    assert_eq!(yod(&machine, &format!("-list {virtio_nid} hostname")).run().stdout, format!("nid0000{virtio_nid}\n"));
    machine.cnw("halt");
    virtio.await_line("net: booting again: the machine was halted");
}

fn mpi_runs_between_the_pcs_and_not_through_the_machine(machine: &Machine, network: &Network) {
    let job = yod(machine, "-list 1,2 -sz 4 -VN2").arg(mpi(Mpi::Open, "mpi_messages")).run();
    assert_eq!((job.status, &*job.stdout, &*job.stderr), (0, "ok\n", ""), "{job}");
    let report = job.report();
    // Each rank has a NUMA node to itself.
    let cores = Vec::from_iter(report["ranks"].as_array().unwrap().iter().map(|rank| rank["cores"].clone()));
    assert_eq!(cores, [json!([0]), json!([2]), json!([0]), json!([2])]);

    let at_machine = network.run("cat", &[&format!("/sys/class/net/{BRIDGE}/statistics/rx_bytes")]);
    for node in report["nodes"].as_array().unwrap() {
        let sent = node["portals"]["sent"]["bytes"].as_u64().unwrap();
        assert!(sent > 8 << 20 && at_machine.trim().parse::<u64>().unwrap() < sent / 2, "{at_machine} {report}");
    }
}

/// The local node's usual datagrams would not fit the bridge. The program ends only if over 5,000 messages are sent.
fn a_job_spans_the_pcs_and_a_local_node(machine: &Machine) {
    let job = yod(machine, "-list 1,0,2 -sz 3 -SN").arg(portals_program("portals_flood")).arg("2600").run();
    assert_eq!(job.assert_success().sorted_lines(), ["ok"; 3]);
}

fn ranks_have_the_memory_of_their_own_numa_node(machine: &Machine) {
    let job = yod(machine, "-list 1 -sz 4").arg(c("numa")).run();
    assert_eq!(job.assert_success().sorted_lines(), ["NUMA node 0", "NUMA node 0", "NUMA node 1", "NUMA node 1"]);
    assert_eq!(yod(machine, "-list 2 hwloc-calc --number-of numanode all").run().assert_success().stdout, "2\n");
}

fn a_wrong_key_is_refused(machine: &Machine, mut stranger: Console) {
    stranger.await_line("no answer from the machine");
    wait_until("the refusal is logged", || machine.cnw("events").contains("was refused: it has another key"));
    assert_eq!(machine.cnw("events").matches("was refused").count(), 1);
    assert_eq!(machine.of_each_node("nid"), [0, 1, 2]);
}
