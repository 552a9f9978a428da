//! What a node does with notices that are recorded, damaged, or meant for another.

use wire::Nid;
use wire::join::{Build, Identity, Member, Notice, Step, is_request, link_key};

const KEY: [u8; 16] = *b"a key for a test";
const LIFE: [u8; 16] = [1; 16];
const BOOT: u64 = 77;
const SECOND: u64 = 1_000_000_000;

fn node() -> Member {
    Member::new(KEY, Identity { mac: [2; 6], boot: BOOT, nid: None, build: Build::new("test"), cores: 1, memory: 1 })
}

fn admit(boot: u64) -> Notice {
    Notice::Admit { boot, nid: Nid(3), life: LIFE }
}

/// An admitted node, and its link's key.
fn admitted() -> (Member, [u8; 16]) {
    let (mut node, key) = (node(), link_key(&KEY, &LIFE));
    assert_eq!(node.receive(0, &admit(BOOT).seal(&KEY)), Some(Step::Admitted { nid: Nid(3), key }));
    (node, key)
}

#[test]
fn only_a_whole_admission_of_this_boot_under_this_key_counts() {
    let (mut node, good) = (node(), admit(BOOT).seal(&KEY));
    assert_eq!(node.receive(0, &admit(BOOT + 1).seal(&KEY)), None);
    assert_eq!(node.receive(0, &admit(BOOT).seal(&[0; 16])), None);
    for index in 0..good.len() {
        let mut damaged = good.clone();
        damaged[index] ^= 1;
        assert_eq!([node.receive(0, &damaged), node.receive(0, &good[..index])], [None, None]);
    }
    assert!(node.receive(0, &good).is_some());
    assert_eq!(node.receive(0, &good), None);
}

#[test]
fn a_probe_or_a_route_counts_once_and_only_in_its_own_life() {
    let (mut node, key) = admitted();
    let address = "10.0.0.9:1".parse().unwrap();
    for notice in [
        Notice::Probe { boot: BOOT, round: 9 },
        Notice::Route { boot: BOOT, serial: 9, nid: Nid(4), address, mac: None },
    ] {
        assert_eq!(node.receive(SECOND, &notice.seal(&link_key(&KEY, &[2; 16]))), None);
        assert!(node.receive(SECOND, &notice.seal(&key)).is_some());
        assert_eq!(node.receive(2 * SECOND, &notice.seal(&key)), None);
    }
    assert_eq!(node.deadline(), 6 * SECOND);
}

#[test]
fn a_node_that_is_not_probed_asks_and_boots_again_only_when_told() {
    let (mut node, _) = admitted();
    assert_eq!(node.tick(4 * SECOND), None);
    let reminder = node.tick(5 * SECOND).unwrap();
    assert!(is_request(&reminder));
    assert_eq!(Notice::open(&KEY, &reminder), Some(Notice::Remind { mac: [2; 6], boot: BOOT, life: LIFE }));
    let reset = |boot| Notice::Reset { boot, cause: "why".into() }.seal(&KEY);
    assert_eq!(node.receive(0, &Notice::Refuse { boot: BOOT, cause: "old".into() }.seal(&KEY)), None);
    assert_eq!(node.receive(0, &reset(BOOT - 1)), None);
    assert_eq!(node.receive(0, &reset(BOOT)), Some(Step::Reset("why".into())));
}

/// A node of any release must be able to call, and to be told why it may not join.
#[test]
fn the_notices_that_cross_releases_keep_their_layout() {
    let body = |notice: Vec<u8>| notice[24..].to_vec();
    let call = [&[0, 2, 2, 2, 2, 2, 2, 77, 0][..], b"test", &[0; 28], &[1, 1, 0]].concat();
    assert_eq!(body(node().tick(0).unwrap()), call);
    assert_eq!(body(Notice::Refuse { boot: BOOT, cause: "no".into() }.seal(&KEY)), b"\x01\x4d\x02no");
    assert_eq!(body(admitted().0.tick(u64::MAX / 2).unwrap()), [&[2; 7][..], &[77], &LIFE].concat());
    assert_eq!(body(Notice::Reset { boot: BOOT, cause: "go".into() }.seal(&KEY)), b"\x03\x4d\x02go");
}
