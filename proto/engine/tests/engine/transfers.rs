//! Puts and gets from end to end. Rank 1 shares rank 0's node, and rank 2 is on the other.

use crate::machine::{FLAVOR, MEMORY, Machine, join};
use crate::{acked_put, check, entry, get, put};
use engine::EventKind::{Ack, AutoUnlink, Get, PortalDisabled, Put, Reply, Send};
use engine::Failure::{None as Fine, Segv, Undeliverable};
use engine::{EntryOptions as Options, *};
use proptest::prelude::*;
use std::sync::atomic::Ordering::Relaxed;

const BOTH: Options = Options::PUT.union(Options::GET);

fn running() -> (Machine, [crate::machine::Member; 4]) {
    Machine::running(1000, PortalOptions::empty())
}

#[test]
fn exactly_the_bytes_that_fit_are_moved() {
    check(
        600,
        (0..3u32, any::<bool>(), 0..200u64, 0..200u64, 0..60u64),
        |(rank, is_get, length, room, remote_offset)| {
            let (machine, ranks) = running();
            let (initiator, target) = (&ranks[0], &ranks[rank as usize]);
            target.append(entry(1000, room, BOTH));
            let moved = length.min(room.saturating_sub(remote_offset));
            let (local, remote) = ((initiator, 100), (target, 1000 + remote_offset as usize));
            let ((source, from), (sink, to)) = if is_get { (remote, local) } else { (local, remote) };
            let mut expected = sink.process.bytes(0..MEMORY as usize);
            expected.splice(to..to + moved as usize, source.process.bytes(from..from + moved as usize));

            let transfer = Transfer { remote_offset, ..initiator.with(rank, 100, length) };
            initiator.execute(if is_get { get(transfer) } else { acked_put(transfer) }).unwrap();
            machine.settle();
            assert_eq!(sink.process.bytes(0..MEMORY as usize), expected);
            let events = [target.events(), initiator.events()].concat();
            match is_get {
                true => assert_eq!(events, [(Get, Fine, moved), (Reply, Fine, moved)]),
                false => assert_eq!(events, [(Put, Fine, moved), (Send, Fine, length), (Ack, Fine, moved)]),
            }
            assert_eq!(
                (initiator.job.close(initiator.pid, FLAVOR), ranks[3].job.close(Pid(0), FLAVOR)),
                (Ok(()), Ok(()))
            );
        },
    );
}

#[test]
fn a_flood_loses_neither_messages_nor_events() {
    let (machine, ranks) = Machine::running(10, PortalOptions::FLOW_CONTROL);
    ranks[0].append(entry(0, 8, Options::PUT));
    let (mut next, mut received) = ([0; 4], [const { Vec::new() }; 4]);
    while next[1..] != [100; 3] {
        for rank in (1..4).cycle().take(30) {
            if next[rank] < 100 {
                ranks[rank].execute(acked_put(Transfer { data: next[rank], ..ranks[rank].with(0, 0, 8) })).unwrap();
                machine.settle();
                next[rank] += u64::from(ranks[rank].events()[1].1 == Fine);
            }
        }
        let events = ranks[0].process.take_events();
        let puts = events.iter().take_while(|event| event.kind == Put);
        puts.for_each(|event| received[event.initiator.major as usize].push(event.data));
        assert!(next[1..] == [100; 3] || (events.len(), events[10].kind) == (11, PortalDisabled));
        ranks[0].execute(Command::EnablePortal(0)).unwrap();
    }
    assert!(received[1..].iter().all(|data| data.iter().copied().eq(0..100)));
}

#[test]
fn a_target_that_is_not_there_yet_can_be_tried_again_and_one_that_has_ended_cannot() {
    let machine = Machine::new();
    let sender = join(&machine.start(0), 0, 10, PortalOptions::empty());
    let attempt = || {
        sender.execute(acked_put(sender.with(2, 0, 100))).unwrap();
        machine.settle();
        sender.events()[1].1
    };
    assert_eq!(attempt(), Failure::PortalDisabled);
    let job = machine.start(1);
    assert_eq!(attempt(), Failure::PortalDisabled);
    let target = join(&job, 2, 10, PortalOptions::empty());
    assert_eq!(attempt(), Failure::Dropped);
    target.append(entry(0, 100, Options::PUT));
    assert_eq!(attempt(), Fine);
    job.rank_ended(target.pid);
    assert_eq!(attempt(), Undeliverable);
    machine.nodes[1].end_job();
    assert_eq!(attempt(), Undeliverable);
}

#[test]
fn unmapped_memory_is_reported_at_either_end() {
    for rank in [1, 2] {
        let (machine, ranks) = running();
        let (initiator, target) = (&ranks[0], &ranks[rank as usize]);
        target.append(entry(MEMORY - 4, u64::MAX, BOTH));
        let run = |command| {
            initiator.execute(command).unwrap();
            machine.settle();
            [target.events(), initiator.events()].concat().iter().map(|event| (event.0, event.1)).collect::<Vec<_>>()
        };
        assert_eq!(run(acked_put(initiator.with(rank, MEMORY, 1))), [(Send, Segv), (Ack, Segv)]);
        assert_eq!(run(get(initiator.with(rank, MEMORY, 1))), [(Reply, Segv)]);
        for length in [5, 500] {
            assert_eq!(run(acked_put(initiator.with(rank, 0, length))), [(Put, Segv), (Send, Fine), (Ack, Segv)]);
            assert_eq!(run(get(initiator.with(rank, 0, length))), [(Get, Segv), (Reply, Segv)]);
        }
    }
}

#[test]
fn a_buffer_that_vanishes_on_the_way_is_not_taken_for_data() {
    let (machine, ranks) = running();
    ranks[2].append(entry(0, 500, BOTH));
    ranks[0].execute(put(ranks[0].with(2, 0, 500))).unwrap();
    ranks[0].process.memory.lock().unwrap().truncate(300);
    machine.settle();
    assert_eq!([ranks[0].events(), ranks[2].events()], [[(Send, Segv, 500)], [(Put, Undeliverable, 500)]]);
}

#[test]
fn volatile_puts_and_short_gets_read_their_data_at_once() {
    let (machine, ranks) = running();
    ranks[2].append(entry(0, 8, BOTH));
    let (mine, theirs) = (ranks[0].process.bytes(0..8), ranks[2].process.bytes(0..8));
    let descriptor = ranks[0].bind(DescriptorOptions::VOLATILE);
    ranks[0].execute(get(ranks[0].with(2, 8, 8))).unwrap();
    ranks[0].execute(put(Transfer { descriptor, ..ranks[0].with(2, 0, 8) })).unwrap();
    ranks[0].process.write(0, &[0xff; 8]).unwrap();
    while machine.step(0) {}
    machine.settle();
    assert_eq!((ranks[2].process.bytes(0..8), ranks[0].process.bytes(8..16)), (mine, theirs));
}

#[test]
fn an_acknowledgement_that_overtakes_the_links_own_still_comes_after_the_send_event() {
    let (machine, ranks) = running();
    ranks[2].append(entry(0, 8, BOTH));
    ranks[0].execute(acked_put(ranks[0].with(2, 0, 8))).unwrap();
    let put = machine.wires[0].pop().unwrap();
    machine.carry(0, &*put, 0..1);
    machine.settle();
    put.done(Ok(()));
    assert_eq!(ranks[0].events(), [(Send, Fine, 8), (Ack, Fine, 8)]);
}

#[test]
fn a_lost_node_fails_operations_at_every_stage() {
    let (machine, ranks) = running();
    let (initiator, target) = (&ranks[0], &ranks[2]);
    target.append(entry(0, 500, BOTH | Options::USE_ONCE));
    target.append(entry(0, 500, BOTH));
    let transfer = initiator.with(2, 0, 500);
    [get, acked_put, put, acked_put].into_iter().for_each(|command| {
        initiator.execute(command(transfer)).unwrap();
    });
    // The get's reply and the second put have half arrived, the first put awaits its answer, and the third is queued.
    assert!(machine.step(0) && machine.step(0));
    for from in [0, 1] {
        let message = machine.wires[from].pop().unwrap();
        machine.carry(from, &*message, 0..2);
        message.done(Err(link::PeerLost));
    }
    assert_eq!(initiator.job.close(initiator.pid, FLAVOR), Err(Error::Busy));
    machine.cut();

    let failed = |kind, length| (kind, Undeliverable, length);
    let expected =
        [(Send, Fine, 500), failed(Send, 500), failed(Send, 500), failed(Ack, 0), failed(Reply, 0), failed(Ack, 0)];
    assert_eq!(initiator.events(), expected);
    assert_eq!(target.events(), [(Put, Fine, 500), failed(Get, 500), (AutoUnlink, Fine, 0), failed(Put, 500)]);
    assert_eq!((initiator.job.close(initiator.pid, FLAVOR), target.job.close(target.pid, FLAVOR)), (Ok(()), Ok(())));
}

#[test]
fn a_rank_waits_for_room_in_its_nodes_window_and_is_woken() {
    let (machine, ranks) = running();
    for _ in 0..limits::WINDOW {
        ranks[0].execute(get(ranks[0].with(2, 0, 0))).unwrap();
    }
    let get = get(ranks[1].with(3, 0, 0));
    assert_eq!(ranks[1].execute(get), Err(Error::Busy));
    let wakes = ranks[1].process.wakes.load(Relaxed);
    assert!(machine.step(0) && machine.step(1));
    assert!(ranks[1].process.wakes.load(Relaxed) > wakes);
    assert_eq!(ranks[1].execute(get), Ok(0));
}

#[test]
fn when_memory_is_short_tables_stop_growing_and_messages_go_singly() {
    let (machine, ranks) = running();
    ranks[0].process.memory_is_low.store(true, Relaxed);
    assert_eq!(ranks[0].execute(Command::Now(Action::Append(List::Priority, entry(0, 0, BOTH)))), Err(Error::NoSpace));
    let put = put(ranks[0].with(2, 0, 8));
    assert_eq!([ranks[0].execute(put), ranks[0].execute(put)], [Ok(0), Err(Error::Busy)]);
    machine.settle();
    assert_eq!(ranks[0].execute(put), Ok(0));
}

#[test]
fn a_process_gets_nothing_that_was_meant_for_the_one_before_it() {
    let (machine, ranks) = running();
    ranks[2].append(entry(0, 500, BOTH));
    ranks[0].append(entry(0, 500, BOTH));
    ranks[0].execute(get(ranks[0].with(2, 0, 8))).unwrap();
    ranks[2].execute(put(ranks[2].with(0, 0, 500))).unwrap();
    let put = machine.wires[1].pop().unwrap();
    machine.carry(1, &*put, 0..1);

    ranks[0].job.abandon(Pid(0));
    let heir = join(&ranks[0].job, 0, 10, PortalOptions::empty());
    heir.execute(get(heir.with(2, 0, 16))).unwrap();
    machine.carry(1, &*put, 1..u64::MAX);
    machine.settle();
    assert_eq!(heir.events(), [(Reply, Fine, 16)]);
}
