//! Whatever a peer or a process sends, nothing panics, grows without bound or reaches memory that was not offered.

use crate::machine::{MEMORY, Machine, TOKEN};
use crate::{check, entry};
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
    let kinds = prop::sample::select(&[Kind::Put, Kind::AckedPut, Kind::Get, Kind::Ack, Kind::Reply]);
    let damage = prop::option::weighted(0.2, (0..size_of::<Header>(), any::<u8>()));
    let pieces = prop::collection::vec((prop_oneof![3 => Just(None), 1 => word().prop_map(Some)], 0..60u64), 1..4);
    let messages = prop::collection::vec((kinds, [word(), word(), word()], damage, pieces), 0..30);
    check(500, messages, |messages| {
        let (machine, ranks) = Machine::running(1000, PortalOptions::empty());
        let before = ranks[0].process.bytes(0..MEMORY as usize);
        ranks[0].append(entry(100, 50, Options::PUT | Options::GET));
        ranks[0].execute(Command::Get(ranks[0].with(2, 150, 50))).unwrap();
        let operation = Header::parse(machine.wires[0].pop().unwrap().header()).unwrap().operation;
        for (kind, [target, offset, length], damage, pieces) in messages {
            let (target, offset) = ((target as u32).into(), offset.into());
            let mut header =
                Header { target, offset, operation, length: length.into(), ..request(kind) }.bytes().to_vec();
            damage.inspect(|&(index, byte)| header[index] = byte);
            let total = if length == 0 || matches!(kind, Kind::Get | Kind::Ack) { 0 } else { length.wrapping_add(1) };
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

#[test]
fn arbitrary_commands_never_panic() {
    const WORDS: usize = size_of::<Command>() / size_of::<u64>();
    // A word is a number, or else one of the results so far, which include every handle.
    let words = prop::collection::vec((word(), prop::option::weighted(0.2, any::<prop::sample::Index>())), WORDS);
    check(300, prop::collection::vec((0..17u8, words), 0..60), |commands| {
        let (machine, ranks) = Machine::running(1000, PortalOptions::empty());
        // With no queue left, the pretended process need not keep several apart.
        ranks[0].execute(Command::FreeQueue(ranks[0].queue)).unwrap();
        let mut results = vec![ranks[0].descriptor.0, Handle::NO_QUEUE.0];
        for (tag, words) in commands {
            let words = words.iter().map(|(number, result)| result.map_or(*number, |result| *result.get(&results)));
            let mut bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
            bytes[0] = tag;
            match Command::try_read_from_bytes(&bytes) {
                Ok(Command::AllocQueue { .. }) | Err(_) => {}
                Ok(command) => results.extend(ranks[0].execute(command)),
            }
        }
        machine.settle();
        assert_eq!(ranks[0].job.close(Pid(0), Flavor::MatchingLogical), Ok(()));
    });
}
