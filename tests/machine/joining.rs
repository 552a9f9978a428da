//! How a machine takes in real nodes, and what it does about them. The nodes are stand-ins, so none of it needs root.

use super::stand_in::{Caller, StandIn, address, identity, key};
use crate::support::{Machine, wait_until};
use machine::network::Channel;
use rustix::process::{Signal, kill_process};
use serde_json::Value;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use wire::Nid;
use wire::join::{Build, Identity, Step};

const LISTEN: &str = "-listen 127.0.0.1:0";

fn join(machine: &Machine, number: u16) -> StandIn {
    Caller::new(machine, identity(number)).join()
}

/// The texts of the log's entries of this kind.
fn logged(machine: &Machine, kind: &str) -> Vec<String> {
    let entries = machine.cnw("events -json");
    let entries = entries.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    entries.filter(|entry| entry["kind"] == kind).map(|entry| entry["text"].as_str().unwrap().into()).collect()
}

#[test]
fn a_node_keeps_its_id_through_its_own_boots_and_the_machines() {
    let machine = Machine::boot(LISTEN);
    assert!(machine.cnw("status").starts_with("0 nodes, qk: 0 free, 0 busy, 0 down; real nodes join at 127.0.0.1:"));
    machine.yod("true").run().assert_failure(125, &["free: none"]);
    let [first, second] = [7, 8].map(|number| join(&machine, number));
    machine.wait_for_states("free free");
    assert_eq!(machine.of_each_node("mac"), ["02:00:00:00:00:07", "02:00:00:00:00:08"]);
    assert_eq!(machine.of_each_node("address")[1], second.caller.socket.local_addr().unwrap().to_string());
    assert_eq!(machine.yod("-dry-run -sz 5 true").run().sorted_lines()[4], "rank 4 nid 1 cores 0 program true");

    drop(first);
    let first = join(&machine, 7);
    assert_eq!(first.nid, Nid(0));
    machine.wait_for_states("free free");
    assert_eq!(logged(&machine, "node_down"), ["node 0 is down: it has booted again"]);

    machine.cnw("halt");
    second.assert_reset("halted");
    machine.cnw(&format!("boot {LISTEN} -nodes 1x1 -mem 64M"));
    assert_eq!(machine.states(), "down down free");
    let nodes = [9, 8].map(|number| join(&machine, number));
    assert_eq!(nodes.each_ref().map(|node| node.nid), [Nid(3), Nid(1)]);
    machine.wait_for_states("down free free free");
    assert_eq!(machine.of_each_node("cause")[0], "it has not joined");
    machine.yod("-list 2 true").run().assert_success();
}

#[test]
fn a_node_may_ask_for_an_id_that_no_running_node_has() {
    let machine = Machine::boot(&format!("{LISTEN} -nodes 1x1 -mem 64M"));
    let asking = |number, nid| Caller::new(&machine, Identity { nid: Some(Nid(nid)), ..identity(number) });
    let _old = asking(1, 70).join();
    asking(2, 70).assert_refused("which 02:00:00:00:00:01 is");
    asking(2, 0).assert_refused("the machine's own host");
    asking(2, 16_384).assert_refused("a machine's last is 16383");
    let _renumbered = asking(1, 66).join();
    machine.wait_for_states("free free");
    assert_eq!(machine.of_each_node("nid"), [0, 66]);
    assert!(machine.cnw("status").contains("\n   0  .\n  64    .\n"));
    machine.assert_refuses("down 65", "there is no node 65");
}

#[test]
fn a_wrong_key_or_version_is_refused_and_logged_once() {
    let machine = Machine::boot(LISTEN);
    let mut stranger = Caller::at(address(&machine), [7; 16], identity(1));
    (0..50).for_each(|_| stranger.tick());
    stranger.send(b"not a notice at all".to_vec());
    for _ in 0..3 {
        let old = Identity { build: Build::new("0.0.1+old"), ..identity(2) };
        Caller::new(&machine, old).assert_refused("its image is of version 0.0.1+old");
    }
    let [key, version] = &logged(&machine, "node_refused")[..] else { panic!("{}", machine.cnw("events")) };
    assert!(key.starts_with("a node at 127.0.0.1 was refused: it has another key"), "{key}");
    assert!(version.contains("(02:00:00:00:00:02) was refused: its image is of version 0.0.1+old"), "{version}");
    stranger.socket.set_nonblocking(true).unwrap();
    assert!(stranger.socket.recv(&mut [0]).is_err(), "a stranger gets no answer");
    assert_eq!(machine.states(), "");
}

#[test]
fn a_recording_of_a_join_has_no_effect_in_this_life_of_the_daemon_or_the_next() {
    let machine = Machine::boot(LISTEN);
    let place = address(&machine);
    let StandIn { caller: Caller { socket, recording, .. }, network, .. } = join(&machine, 1);
    drop(network);
    let mut node = join(&machine, 1);
    machine.wait_for_states("free");
    // The machine takes datagrams in turn, so it has seen the recording once it has refused a later caller.
    let replay = || {
        recording.iter().for_each(|datagram| _ = socket.send_to(datagram, place).unwrap());
        Caller::new(&machine, Identity { build: Build::default(), ..identity(2) }).assert_refused("version");
    };
    replay();
    assert_eq!((machine.states(), logged(&machine, "node_down").len()), ("free".into(), 1));

    wait_until("the node's id is stored", || machine.state().join("nodes").exists());
    kill_process(machine.daemon(), Signal::KILL).unwrap();
    wait_until("the machine boots again", || machine.try_cnw(&format!("boot -listen {place}")).is_ok());
    replay();
    assert_eq!(machine.of_each_node("cause"), ["it has not joined"]);
    node.caller.tick();
    node.assert_reset("the machine has been booted again");
}

#[test]
fn a_node_is_taken_out_let_in_and_given_up() {
    let machine = Machine::boot(&format!("{LISTEN} -silence 3"));
    let [node, mut bystander] = [1, 2].map(|number| join(&machine, number));
    machine.wait_for_states("free free");
    machine.cnw("down 0");
    node.assert_reset("cnw down");
    let mut caller = Caller::new(&machine, identity(1));
    caller.assert_refused("cnw up lets it in");
    let node = std::thread::scope(|scope| {
        scope.spawn(|| machine.cnw("up 0"));
        caller.enter()
    });
    assert_eq!(machine.states(), "free free");

    drop(node);
    machine.wait_for_states("down free");
    assert_eq!(machine.of_each_node("cause")[0], "it was silent for 3 seconds");
    bystander.print("last words\nQK pan");
    bystander.print("ic: out of luck\n");
    machine.wait_for_states("down down");
    assert_eq!(machine.of_each_node("cause")[1], "its kernel panicked: out of luck");
    assert_eq!(machine.cnw("console 1"), "last words\nQK panic: out of luck\n");
}

#[test]
fn a_first_message_between_nodes_goes_through_the_machine_which_tells_the_direct_way() {
    let machine = Machine::boot(LISTEN);
    let [first, second] = [1, 2].map(|number| join(&machine, number));
    first.network.place(second.nid, address(&machine));
    second.network.place(first.nid, address(&machine));
    first.network.sender().send(second.nid, Channel::Io, vec![1; 100_000]);
    assert!(second.letter() == (first.nid, vec![1; 100_000]));
    for (node, peer, number) in [(&first, &second, 2), (&second, &first, 1)] {
        let (address, mac) = (peer.caller.socket.local_addr().unwrap(), Some(identity(number).mac));
        assert_eq!(node.step(), Step::Route { nid: peer.nid, address, mac });
    }
}

/// `JOINING_NODES` asks for more. Each takes a thread and five descriptors.
#[test]
fn more_nodes_join_and_are_watched_than_a_link_usually_has_room_for() {
    let count = std::env::var("JOINING_NODES").map_or(link::Config::PEERS + 2, |count| count.parse().unwrap());
    let machine = Machine::boot(&format!("{LISTEN} -silence 5"));
    let (place, key) = (address(&machine), key(&machine));
    let mut nodes = Vec::from_iter((0..count as u16).map(|number| Caller::at(place, key, identity(number)).join()));
    machine.wait_for_states(&vec!["free"; count].join(" "));
    nodes.pop();
    machine.wait_for_states(&(vec!["free"; count - 1].join(" ") + " down"));
}

#[test]
fn the_key_is_private_and_a_machine_that_cannot_listen_says_why() {
    let machine = Machine::boot(LISTEN);
    let (file, first) = (machine.state().join("key"), key(&machine));
    assert_eq!(
        [&machine.state(), &file].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o700, 0o600]
    );

    let other = Machine::absent();
    other.assert_refuses(&format!("boot -listen {}", address(&machine)), "Address already in use");
    other.assert_refuses("boot -listen 0.0.0.0", "the one address");
    other.assert_refuses("boot -listen login", "an IPv4 address");
    other.assert_refuses(&format!("boot {LISTEN} -os linux"), "real nodes run qk");
    std::os::unix::fs::symlink(machine.state(), other.root.path().join("shared")).unwrap();
    fs::remove_dir_all(other.state())
        .and_then(|()| fs::rename(other.root.path().join("shared"), other.state()))
        .unwrap();
    other.assert_refuses(&format!("boot {LISTEN}"), "another machine already listens");

    machine.cnw("halt");
    fs::write(machine.state().join("nodes"), "# mine\n3 02:00:00:00:00:01\n3 02:00:00:00:00:02\n").unwrap();
    machine.assert_refuses(&format!("boot {LISTEN}"), "line 3 repeats a nid");
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    machine.assert_refuses(&format!("boot {LISTEN}"), "others have access to it");
    assert_eq!(key(&machine), first);
}
