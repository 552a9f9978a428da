//! Counting events and triggered operations. Rank 1 shares rank 0's node, and rank 2 is on the other.

use crate::machine::{FLAVOR, MEMORY, Machine, Member};
use crate::{entry, get, put, request};
use engine::{DescriptorOptions as Own, EntryOptions as Options, *};

const ALL: Region = Region { start: 0, length: MEMORY };
const ONE: Count = Count { success: 1, failure: 0 };
const COUNTED: Options = Options::PUT.union(Options::GET).union(Options::COUNT_COMM).union(Options::NO_COMM_EVENT);

fn running() -> (Machine, [Member; 4]) {
    Machine::running(10_000, PortalOptions::empty())
}

fn when(member: &Member, counter: Handle, threshold: u64, action: Action) -> Result<u64, Error> {
    member.execute(Command::When(Trigger { counter, threshold }, action))
}

fn add(member: &Member, counter: Handle, more: Count) {
    member.execute(Command::Now(Action::Add(counter, more))).unwrap();
}

/// A put of nothing, which carries `data`.
fn signal(from: &Member, to: u32, data: u64) -> Action {
    Action::Transfer(Verb::Put(Ack::Counted), Transfer { data, ..from.with(to, 0, 0) })
}

fn signals(member: &Member) -> Vec<u64> {
    member.process.take_events().iter().filter(|event| event.kind == EventKind::Put).map(|event| event.data).collect()
}

#[test]
fn operations_or_their_bytes_are_counted_as_the_options_say() {
    let bytes = Own::COUNT_BYTES;
    let cases = [
        (Verb::Put(Ack::None), Own::COUNT_SEND | Own::COUNT_ACK, 1, 1),
        (Verb::Put(Ack::Full), Own::COUNT_SEND | Own::COUNT_ACK | bytes, 100 + 60, 2),
        (Verb::Put(Ack::Counted), Own::COUNT_ACK | bytes, 60, 1),
        (Verb::Put(Ack::Completed), Own::COUNT_ACK | bytes, 1, 1),
        (Verb::Put(Ack::Full), Own::COUNT_REPLY | Own::NO_SUCCESS_EVENT, 0, 0),
        (Verb::Get, Own::COUNT_REPLY | Own::COUNT_SEND | bytes, 60, 1),
    ];
    for rank in [1, 2] {
        for (verb, options, count, events) in cases {
            let (machine, ranks) = running();
            let (initiator, target) = (&ranks[0], &ranks[rank as usize]);
            let (own, theirs) = (initiator.counter(), target.counter());
            target.append(Entry { counter: theirs, ..entry(0, 60, COUNTED | Options::COUNT_BYTES) });
            let transfer =
                Transfer { descriptor: initiator.bind_to(ALL, own, options), ..initiator.with(rank, 0, 100) };
            initiator.execute(request(verb, transfer)).unwrap();
            machine.settle();
            assert_eq!((initiator.count(own), target.count(theirs)), ((count, 0), (60, 0)), "{verb:?} {options:?}");
            assert_eq!(initiator.events().len(), events);
        }
    }
}

#[test]
fn a_lost_node_counts_failures_and_they_trigger_too() {
    let (machine, ranks) = running();
    let (counter, alarm) = (ranks[0].counter(), ranks[0].counter());
    let descriptor = ranks[0].bind_to(ALL, counter, Own::COUNT_ACK | Own::COUNT_REPLY | Own::COUNT_BYTES);
    let transfer = Transfer { descriptor, ..ranks[0].with(2, 0, 100) };
    when(&ranks[0], counter, 2, Action::Add(alarm, ONE)).unwrap();
    ranks[0].execute(get(transfer)).unwrap();
    ranks[0].execute(request(Verb::Put(Ack::Completed), transfer)).unwrap();
    assert!(machine.step(0));
    machine.cut();
    assert_eq!((ranks[0].count(counter), ranks[0].count(alarm)), ((0, 2), (1, 0)));
}

#[test]
fn triggered_operations_start_by_threshold_and_then_by_age() {
    for rank in [1, 2] {
        let (machine, ranks) = running();
        let (initiator, target, counter) = (&ranks[0], &ranks[rank as usize], ranks[0].counter());
        target.append(entry(0, 0, Options::PUT));
        for (data, threshold) in [(4, 3), (2, 2), (0, 0), (3, 2), (1, 1), (5, 9)] {
            when(initiator, counter, threshold, signal(initiator, rank, data)).unwrap();
        }
        initiator.execute(Command::Release(initiator.descriptor)).unwrap();
        machine.settle();
        assert_eq!(signals(target), [0]);
        add(initiator, counter, Count { success: 3, failure: 0 });
        machine.settle();
        assert_eq!(signals(target), [1, 2, 3, 4]);
        initiator.execute(Command::Cancel(counter)).unwrap();
        add(initiator, counter, Count { success: 100, failure: 0 });
        machine.settle();
        assert_eq!(signals(target), []);
    }
}

#[test]
fn more_than_a_window_of_them_go_in_order_with_no_help_and_hold_up_closing() {
    let (machine, ranks) = running();
    let (counter, all) = (ranks[0].counter(), u64::from(limits::TRIGGERED));
    ranks[2].append(entry(0, 0, Options::PUT));
    (0..all).for_each(|data| assert_eq!(when(&ranks[0], counter, 1, signal(&ranks[0], 2, data)), Ok(0)));
    assert_eq!(when(&ranks[0], counter, 1, Action::Add(counter, ONE)), Err(Error::NoSpace));
    // Another rank has the whole window to begin with.
    (0..limits::WINDOW).for_each(|_| assert_eq!(ranks[1].execute(get(ranks[1].with(3, 0, 0))), Ok(0)));
    add(&ranks[0], counter, ONE);
    assert_eq!(ranks[0].job.close(ranks[0].pid, FLAVOR), Err(Error::Busy));
    machine.settle();
    assert!(signals(&ranks[2]).into_iter().eq(0..all));
    assert_eq!(when(&ranks[0], counter, 2, Action::Add(counter, ONE)), Ok(0));
    assert_eq!(ranks[0].job.close(ranks[0].pid, FLAVOR), Ok(()));
}

#[test]
fn a_token_goes_round_a_ring_of_ranks_that_make_no_call() {
    let (machine, ranks) = running();
    let laps = u64::from(limits::TRIGGERED);
    let counters = ranks.each_ref().map(Member::counter);
    for (rank, member) in ranks.iter().enumerate() {
        member.append(Entry { counter: counters[rank], ..entry(0, 8, COUNTED) });
        let pass = Action::Transfer(Verb::Put(Ack::None), member.with((rank as u32 + 1) % 4, 0, 8));
        (1..=laps).for_each(|lap| assert_eq!(when(member, counters[rank], lap, pass), Ok(0)));
    }
    // The data is read when an operation starts, not when it is posted.
    ranks[0].process.write(0, b"a token!").unwrap();
    add(&ranks[0], counters[0], ONE);
    machine.settle();
    assert_eq!([0, 1, 2, 3].map(|rank| ranks[rank].count(counters[rank]).0), [laps + 1, laps, laps, laps]);
    assert_eq!(ranks[3].process.bytes(0..8), b"a token!");
}

#[test]
fn entries_can_be_appended_and_unlinked_by_triggers() {
    let (machine, ranks) = running();
    let (target, counter) = (&ranks[2], ranks[2].counter());
    let append = Action::Append(List::Priority, entry(0, 500, Options::PUT));
    let handle = Handle(when(target, counter, 1, append).unwrap());
    when(target, counter, 2, Action::Unlink(handle)).unwrap();
    when(target, counter, 9, append).unwrap();
    let mut taken = Vec::new();
    for _ in 0..3 {
        ranks[0].execute(put(ranks[0].with(2, 0, 500))).unwrap();
        let message = machine.wires[0].pop().unwrap();
        machine.carry(0, &*message, 0..1);
        add(target, counter, ONE);
        machine.carry(0, &*message, 1..u64::MAX);
        taken.push(target.events().len());
    }
    assert_eq!(taken, [0, 1, 0]);
    assert_eq!(target.execute(Command::FreePortal(0)), Err(Error::PortalInUse));
    target.execute(Command::FreeCounter(counter)).unwrap();
    assert_eq!(target.execute(Command::FreePortal(0)), Ok(0));
}

#[test]
fn a_sleeper_sees_each_change_of_a_counter_and_an_abort() {
    let (_machine, ranks) = running();
    let (member, counter) = (&ranks[0], ranks[0].counter());
    member.execute(Command::Now(Action::Set(counter, Count::default()))).unwrap();
    assert_eq!(member.job.written(member.pid, counter), Ok(1));
    member.execute(Command::Abort).unwrap();
    assert_eq!(
        [counter, member.queue].map(|watched| member.job.written(member.pid, watched)),
        [Err(Error::Invalid); 2]
    );
}
