//! Particular situations.

use crate::world::{DATAGRAM, Faults, LATENCY, MILLISECOND, SECOND, World};
use link::Channel::{Application, Control, Io};
use link::PeerLost;

/// A pair that has exchanged a message.
fn connected() -> World {
    let mut world = World::pair();
    world.send(0, 1, Application, 1);
    world.finish();
    world
}

#[test]
fn requests_and_answers_carry_each_others_receipts() {
    let mut world = connected();
    let before = world.datagrams();
    for turn in 0..100 {
        world.send(turn % 2, 1 - turn % 2, Io, 10);
        world.run_for(LATENCY);
    }
    world.finish();
    assert_eq!(world.datagrams() - before, 100 + 1);
    let traffic = world.nodes[1].link.take_traffic();
    assert_eq!((traffic.system.messages, traffic.system.bytes, traffic.received.messages), (100, 1000, 1));
}

#[test]
fn small_messages_that_must_wait_share_packets() {
    let mut world = connected();
    (0..1000).for_each(|_| drop(world.send(0, 1, Application, 8)));
    world.finish();
    assert!(world.datagrams() < 300, "{} datagrams", world.datagrams());
}

#[test]
fn a_held_channel_stops_no_other_and_kills_nobody() {
    let mut world = connected();
    world.allow(1, Io, 3);
    let output = world.send(0, 1, Io, 100 * DATAGRAM as u64);
    world.run_for(600 * SECOND);
    assert!(world.datagrams() < 2 * 700, "a long hold costs a probe and its answer each second");

    let start = world.now();
    let others = [Control, Application].map(|channel| world.send(0, 1, channel, 10));
    world.run_for(LATENCY);
    assert!(others.iter().all(|message| message.arrived.get() == Some(&(start + LATENCY))));
    assert_eq!(output.outcome.get(), None);
    world.allow(1, Io, usize::MAX);
    world.finish();
}

#[test]
fn control_finds_a_slot_when_applications_hold_all_that_they_can() {
    let mut world = World::new(0, 8, Faults::default(), |config| (config.peers, config.reserved) = (3, 1));
    world.allow(0, Application, 0);
    (1..7).for_each(|from| drop(world.send(from, 0, Application, 10)));
    world.run_for(100 * SECOND);
    let kill = world.send(7, 0, Control, 10);
    world.run_for(3 * LATENCY);
    assert!(kill.arrived.get().is_some());
    world.allow(0, Application, usize::MAX);
    world.finish();
}

#[test]
fn a_peer_that_never_stops_sending_still_gives_up_its_slot() {
    let mut world = World::new(0, 3, Faults::default(), |config| (config.peers, config.reserved) = (1, 0));
    (0..2000).for_each(|_| drop(world.send(1, 0, Application, 4 * DATAGRAM as u64)));
    world.run_for(MILLISECOND);
    let (last, latecomer) = (world.send(1, 0, Application, 1), world.send(2, 0, Application, 1));
    world.finish();
    assert!(latecomer.arrived.get() < last.arrived.get());
}

#[test]
fn a_stalled_peer_gets_nothing_twice() {
    let mut world = connected();
    world.nodes[1].asleep_until = world.now() + 5 * SECOND;
    world.send(0, 1, Application, 100 * DATAGRAM as u64);
    world.finish();
    assert_eq!(world.nodes[0].link.take_traffic().retransmitted, 0);
}

#[test]
fn a_paused_machine_loses_nobody() {
    let mut world = connected();
    world.send(0, 1, Control, 10);
    let end = world.now() + 3600 * SECOND;
    (world.nodes[0].asleep_until, world.nodes[1].asleep_until) = (end, end + SECOND);
    world.finish();
}

#[test]
fn a_stream_keeps_its_pace_on_a_bad_network() {
    let time = |faults| {
        let mut world = World::new(7, 2, faults, |_| {});
        let message = world.send(0, 1, Application, 3000 * DATAGRAM as u64);
        world.finish();
        *message.arrived.get().unwrap()
    };
    let (good, bad) = (time(Faults::default()), time(Faults { drop: 5, dup: 2, reorder: 10, corrupt: 1, unsent: 0 }));
    assert!(bad < 5 * good, "{bad} ns of virtual time against {good}");
}

#[test]
fn a_silent_peer_is_lost_by_whoever_waits_for_it() {
    let mut world = connected();
    let message = world.send(0, 1, Io, 1000 * DATAGRAM as u64);
    world.run_for(5 * LATENCY);
    world.nodes.iter_mut().for_each(|node| node.cut_off = true);
    world.settle();
    assert_eq!(message.outcome.get(), Some(&Err(PeerLost)));
    assert_eq!([world.nodes[0].lost.take(), world.nodes[1].lost.take()], [[1], [0]]);
}

#[test]
fn a_peer_that_dies_between_two_messages_is_missed() {
    let mut world = connected();
    (0..100).for_each(|_| drop(world.send(0, 1, Application, DATAGRAM as u64 / 2)));
    world.run_for(3 * LATENCY);
    world.nodes[0].cut_off = true;
    world.settle();
    assert_eq!(world.nodes[1].lost.take(), [0]);
}

#[test]
fn messages_to_a_forgotten_peer_fail_at_once() {
    let mut world = World::new(0, 3, Faults::default(), |config| (config.peers, config.reserved) = (1, 0));
    let messages = [1, 2].map(|to| world.send(0, to, Io, 10));
    [2, 1].into_iter().for_each(|peer| world.forget(0, peer));
    assert!(messages.iter().all(|message| message.outcome.get() == Some(&Err(PeerLost))));
    world.settle();
    assert!(world.nodes.iter().all(|node| node.lost.borrow().is_empty()));
}

#[test]
fn a_restarted_peer_is_lost_once_and_then_heard() {
    let mut world = connected();
    world.restart(1);
    world.send(1, 0, Control, 10);
    world.settle();
    assert_eq!(world.nodes[0].lost.take(), [1]);
    world.finish();
}

#[test]
fn a_recording_has_no_effect_in_this_life_or_the_next() {
    let mut world = connected();
    (0..4).for_each(|turn| drop(world.send(turn % 2, 1 - turn % 2, Control, 1000)));
    world.finish();
    let recording = world.medium.borrow().log.clone();
    for _life in 0..2 {
        // The model fails on any delivery, since it expects none.
        recording.iter().for_each(|(to, datagram)| world.inject(*to, datagram));
        world.finish();
        (0..2).for_each(|node| world.restart(node));
    }
}

#[test]
fn a_packet_that_is_changed_or_misdirected_is_rejected() {
    for channel in [Control, Io, Application] {
        let mut world = connected();
        world.send(0, 1, channel, 50);
        let (_, datagram) = world.medium.borrow().log.last().unwrap().clone();
        for index in 0..datagram.len() {
            let mut changed = datagram.clone();
            changed[index] ^= 1;
            world.inject(1, &changed);
            world.inject(1, &datagram[..index]);
        }
        world.inject(0, &datagram);
        let rejected = [0, 1].map(|node| world.nodes[node].link.take_traffic().rejected);
        assert_eq!(rejected, [1, 2 * datagram.len() as u64]);
        world.finish();
    }
}

#[test]
fn a_node_with_another_key_is_not_heard() {
    let mut world = World::new(0, 2, Faults::default(), |config| config.key[0] = config.nid.0 as u8);
    let message = world.send(0, 1, Control, 10);
    world.settle();
    assert_eq!((message.outcome.get(), message.arrived.get()), (Some(&Err(PeerLost)), None));
    assert_eq!(world.nodes[1].link.take_traffic().rejected, world.datagrams() as u64);
}

#[test]
fn a_connection_keeps_to_the_shorter_datagrams_of_its_two_ends_whoever_calls() {
    for caller in 0..2 {
        let mut world =
            World::new(0, 2, Faults::default(), |config| config.max_datagram += config.nid.0 as usize * 9000);
        for from in [caller, 1 - caller] {
            world.send(from, 1 - from, Application, 50_000);
            world.finish();
        }
        assert_eq!(world.medium.borrow().log.iter().map(|(_, datagram)| datagram.len()).max(), Some(DATAGRAM));
    }
}

#[test]
fn an_idle_peer_is_heard_in_every_other_round_and_a_dead_one_never_even_from_a_recording() {
    assert_eq!(World::pair().hears(0, 1), None);
    let mut world = connected();
    let round = |world: &mut World| {
        let heard = world.hears(0, 1).unwrap();
        world.settle();
        heard
    };
    assert_eq!([(); 5].map(|()| round(&mut world)), [true, false, true, false, true]);

    world.nodes[1].cut_off = true;
    let recording = world.medium.borrow().log.clone();
    for _ in 0..3 {
        recording.iter().filter(|(to, _)| *to == 0).for_each(|(_, datagram)| world.inject(0, datagram));
        assert!(!round(&mut world));
    }
}
