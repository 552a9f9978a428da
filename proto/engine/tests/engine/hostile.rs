//! Whatever a peer or a process sends, nothing panics, grows without bound or reaches memory that was not offered.

use crate::atomics::atomics;
use crate::machine::{MEMORY, Machine, Member, TOKEN};
use crate::{check, entry, get};
use engine::{EntryOptions as Options, *};
use link::{Channel, Fragment};
use proptest::prelude::*;
use wire::Nid;
use zerocopy::{FromZeros, TryFromBytes};

/// Mostly the small numbers that pass checks, and sometimes those that overflow.
fn word() -> impl Strategy<Value = u64> + Clone {
    prop_oneof![6 => Just(0), 4 => 0..4u64, 3 => 0..100u64, 1 => u64::MAX - 3..=u64::MAX, 1 => any::<u64>()]
}

fn receive(machine: &Machine, header: &[u8], total: u64, offset: u64, bytes: &[u8]) {
    machine.nodes[0].receive(&Fragment { from: Nid(1), channel: Channel::Application, header, total, offset, bytes });
}

fn request(kind: Kind) -> Header {
    Header { kind, token: TOKEN.into(), ..Header::new_zeroed() }
}

#[test]
fn arbitrary_headers_and_pieces_write_only_where_they_may() {
    let kinds = (0..=Kind::Fetch as u8).prop_map(|kind| Kind::try_read_from_bytes(&[kind]).unwrap());
    let kinds = (kinds, atomics());
    let damage = prop::option::weighted(0.2, (0..size_of::<Header>(), any::<u8>()));
    let pieces = prop::collection::vec((prop_oneof![3 => Just(None), 1 => word().prop_map(Some)], 0..60u64), 1..4);
    let messages = prop::collection::vec((kinds, [word(), word(), word()], damage, pieces), 0..30);
    check(1000, messages, |messages| {
        let (machine, ranks) = Machine::running(1000, PortalOptions::empty());
        let before = ranks[0].process.bytes(0..MEMORY as usize);
        ranks[0].append(entry(100, 50, Options::PUT | Options::GET));
        ranks[0].execute(get(ranks[0].with(2, 150, 50))).unwrap();
        let operation = Header::parse(machine.wires[0].pop().unwrap().header()).unwrap().operation;
        for ((kind, atomic), [target, offset, length], damage, pieces) in messages {
            let (target, offset) = ((target as u32).into(), offset.into());
            let mut header =
                Header { atomic, target, offset, operation, length: length.into(), ..request(kind) }.bytes().to_vec();
            damage.inspect(|&(index, byte)| header[index] = byte);
            let data = length.wrapping_add(if kind == Kind::Fetch { atomic.operand_len() as u64 } else { 0 });
            let total = if data == 0 || matches!(kind, Kind::Get | Kind::Ack) { 0 } else { data.wrapping_add(1) };
            let mut next = 0;
            for (jump, size) in pieces {
                let (offset, size) = (jump.unwrap_or(next), size.min(total.saturating_sub(next)));
                receive(&machine, &header, total, offset, &vec![1; size as usize]);
                next += size;
            }
            while machine.step(0) {}
        }
        machine.cut();
        let after = ranks[0].process.bytes(0..MEMORY as usize);
        assert_eq!((&before[..100], &before[200..]), (&after[..100], &after[200..]));
        assert_eq!(ranks[0].job.close(Pid(0), Flavor::MatchingLogical), Ok(()));
    });
}

#[test]
fn another_jobs_requests_are_refused() {
    let (machine, ranks) = Machine::running(10, PortalOptions::empty());
    ranks[0].append(entry(0, 8, Options::GET));
    receive(&machine, Header { token: (TOKEN + 1).into(), length: 8.into(), ..request(Kind::Get) }.bytes(), 0, 0, &[]);
    let reply = machine.wires[0].pop().unwrap();
    assert_eq!((Header::parse(reply.header()).unwrap().failure, reply.payload_len()), (Failure::Undeliverable, 0));
    assert_eq!(ranks[0].events(), []);
}

#[test]
fn a_peer_that_takes_no_answers_is_owed_only_so_many() {
    for token in [TOKEN, TOKEN + 1] {
        let (machine, ranks) = Machine::running(10, PortalOptions::empty());
        ranks[0].append(entry(0, 500, Options::GET | Options::NO_COMM_EVENT));
        let get = Header { token: token.into(), length: 500.into(), ..request(Kind::Get) };
        for _ in 0..2 {
            (0..10_000).for_each(|_| receive(&machine, get.bytes(), 0, 0, &[]));
            assert_eq!(machine.wires[0].len(), 2 * limits::WINDOW as usize);
            machine.settle();
        }
    }
}

/// A number, or else one of the results so far, which include every handle.
type Word = (u64, Option<prop::sample::Index>);

/// The command that `words` and the `tags` of its enums make, if any. Most of its fields are left as in one that works.
fn command(member: &Member, tags: [u8; 3], words: &[Word], results: &[u64]) -> Option<Command> {
    let word = |index: usize| words[index].1.map_or(words[index].0, |result| *result.get(results));
    let (handle, count) = (Handle(word(0)), Count { success: word(1), failure: word(2) });
    let atomic = Atomic::try_read_from_bytes(&[word(3) as u8 % 19, word(4) as u8]).ok()?;
    let ack = Ack::try_read_from_bytes(&[tags[2] % 4]).ok()?;
    let fetch = Fetch { descriptor: member.descriptor, offset: word(5), operand: [0; _], atomic };
    let verb = [Verb::Put(ack), Verb::Get, Verb::Atomic(ack, atomic), Verb::Fetch(fetch)][usize::from(tags[2]) / 64];
    let transfer = Transfer { remote_offset: word(6), ..member.with(word(7) as u32, word(8), word(9)) };
    let options = Options::from_bits_truncate(word(10) as u32 ^ u32::from(tags[2]) << 7) ^ Options::PUT ^ Options::GET;
    let counter = if handle.is(Class::Counter) { handle } else { Handle::NO_COUNTER };
    let entry = Entry { counter, min_free: word(5), ..entry(word(8), word(9), options) };
    let action = match tags[1] {
        0 => Action::Add(handle, count),
        1 => Action::Set(handle, count),
        2 => Action::Unlink(handle),
        3 => Action::Append(List::Overflow, entry),
        4 => Action::Append(List::Priority, entry),
        _ => Action::Transfer(verb, transfer),
    };
    match tags[0] {
        // With no queue, the pretended process need not keep several apart.
        0..20 => {
            let mut bytes: Vec<u8> = (0..words.len()).map(word).flat_map(u64::to_le_bytes).collect();
            bytes[0] = tags[0];
            Command::try_read_from_bytes(&bytes).ok().filter(|command| !matches!(command, Command::AllocQueue { .. }))
        }
        20..30 => Some(Command::When(Trigger { counter: Handle(results[2]), threshold: word(11) }, action)),
        30..33 => Some(Command::SearchAndDelete(entry)),
        _ => Some(Command::Now(action)),
    }
}

#[test]
fn arbitrary_commands_never_panic_and_leave_nothing_under_way() {
    const WORDS: usize = size_of::<Command>() / size_of::<u64>();
    let words = prop::collection::vec((word(), prop::option::weighted(0.1, any::<prop::sample::Index>())), WORDS);
    let tags = (0..50u8, 0..8u8, any::<u8>()).prop_map(<[u8; 3]>::from);
    let first = prop::option::weighted(0.7, any::<prop::sample::Index>());
    check(300, prop::collection::vec((tags, first, words), 0..60), |commands| {
        let (machine, ranks) = Machine::running(1000, PortalOptions::empty());
        ranks[0].execute(Command::FreeQueue(ranks[0].queue)).unwrap();
        ranks[2].append(entry(0, 500, Options::PUT | Options::GET));
        let mut results = vec![ranks[0].descriptor.0, Handle::NO_QUEUE.0, ranks[0].counter().0];
        for (tags, first, mut words) in commands {
            words[0].1 = first;
            let result = command(&ranks[0], tags, &words, &results).and_then(|command| ranks[0].execute(command).ok());
            results.extend(result.filter(|&result| result != 0));
        }
        machine.settle();
        assert_eq!(ranks[0].job.close(Pid(0), Flavor::MatchingLogical), Ok(()));
    });
}
