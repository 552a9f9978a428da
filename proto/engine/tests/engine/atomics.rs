//! Atomic operations. Rank 1 shares rank 0's node, and rank 2 is on the other.
//!
//! `tests/programs/portals_atomics.c` checks the arithmetic of every operator and type against a C compiler's.

use crate::machine::{MEMORY, Machine, Member};
use crate::{check, entry, request};
use engine::EventKind::{Reply, Send};
use engine::Failure::None as Fine;
use engine::{EntryOptions as Options, *};
use proptest::prelude::*;
use zerocopy::TryFromBytes;

const BOTH: Options = Options::PUT.union(Options::GET);
const SUM: Atomic = Atomic { operator: Operator::Sum, datatype: Datatype::U64 };

/// A fetch whose old values go to `offset`.
fn fetch(member: &Member, offset: u64, atomic: Atomic, operand: [u8; 32]) -> Verb {
    Verb::Fetch(Fetch { descriptor: member.descriptor, offset, operand, atomic })
}

pub fn atomics() -> impl Strategy<Value = Atomic> {
    let bytes = (0..=Operator::MaskedSwap as u8, 0..=Datatype::ComplexF80 as u8);
    bytes.prop_map(|(operator, datatype)| Atomic::try_read_from_bytes(&[operator, datatype]).unwrap())
}

#[test]
fn whole_elements_that_fit_are_changed_and_returned_however_they_are_aligned() {
    let bytes = prop::collection::vec(prop_oneof![Just(0), Just(0xff), Just(0x7f), any::<u8>()], 512);
    let shape = (0..3u32, atomics(), 0..6u64, 0..200u64, 0..9u64);
    check(1500, (shape, bytes, any::<[u8; 32]>()), |((rank, atomic, count, room, remote_offset), bytes, operand)| {
        let (machine, ranks) = Machine::running(100, PortalOptions::empty());
        let (initiator, target) = (&ranks[0], &ranks[rank as usize]);
        initiator.process.write(0, &bytes[..256]).unwrap();
        target.process.write(1000, &bytes[256..]).unwrap();
        target.append(entry(1000, room, BOTH));
        let (size, before) = (atomic.datatype.size(), target.process.bytes(1000..1300));
        let length = count * size as u64;
        let transfer = Transfer { remote_offset, ..initiator.with(rank, 0, length) };
        let result = initiator.execute(request(fetch(initiator, 2000, atomic, operand), transfer));
        if !atomic.is_valid(length, true) {
            return assert_eq!(result, Err(Error::Invalid));
        }
        machine.settle();

        let moved = length.min(room.saturating_sub(remote_offset)) as usize / size * size;
        let (changed, mut expected) = (remote_offset as usize..remote_offset as usize + moved, before.clone());
        for (element, source) in expected[changed.clone()].chunks_mut(size).zip(bytes.chunks(size)) {
            atomic.apply(element, source, &operand[..atomic.operand_len()]);
        }
        assert_eq!(target.process.bytes(1000..1300), expected);
        assert_eq!(initiator.process.bytes(2000..2000 + moved), before[changed]);
        let mut events = [target.events(), initiator.events()].concat();
        events.sort_by_key(|event| event.0 as u8);
        let moved = moved as u64;
        assert_eq!(events, [(EventKind::Fetch, Fine, moved), (Reply, Fine, moved), (Send, Fine, length)]);
    });
}

#[test]
fn software_arithmetic_agrees_with_the_processors() {
    check(5000, (any::<u64>(), any::<u64>(), 0..64u32), |(left, right, nearness)| {
        let right = left ^ right >> nearness;
        let (a, b) = (f64::from_bits(left), f64::from_bits(right));
        for (operator, expected) in [(Operator::Sum, a + b), (Operator::Difference, a - b), (Operator::Product, a * b)]
        {
            let mut element = a.to_le_bytes();
            Atomic { operator, datatype: Datatype::F64 }.apply(&mut element, &b.to_le_bytes(), &[]);
            let actual = f64::from_le_bytes(element);
            assert!(actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan());
        }
    });
}

/// `long double` has encodings that no processor makes, and a peer can send them to ring 0.
#[test]
fn no_bits_make_the_arithmetic_panic() {
    let exponent = prop_oneof![0..3u16, 0x3ffd..0x4002u16, 0x7ffd..0x8003u16, 0xfffe..=0xffffu16, any::<u16>()];
    let significand = (prop_oneof![Just(u64::MAX), Just(1 << 63), any::<u64>()], prop_oneof![Just(0), 0..65u32]);
    let number = (exponent, significand)
        .prop_map(|(exponent, (bits, shift))| (u128::from(exponent) << 64 | u128::from(bits) >> shift).to_le_bytes());
    check(20_000, (atomics(), prop::array::uniform4(number)), |(atomic, numbers)| {
        let (size, mut bytes) = (atomic.datatype.size(), numbers.concat());
        let (target, source) = bytes.split_at_mut(32);
        atomic.apply(&mut target[..size], &source[..size], &source[..size]);
    });
}

#[test]
fn an_operation_that_is_refused_or_faults_or_is_cut_off_changes_nothing() {
    for rank in [1, 2] {
        let (machine, ranks) = Machine::running(100, PortalOptions::empty());
        let (initiator, target) = (&ranks[0], &ranks[rank as usize]);
        let before = target.process.bytes(0..MEMORY as usize);
        target.append(Entry { match_bits: 1, ..entry(0, 64, Options::PUT) });
        target.append(Entry { match_bits: 2, ..entry(MEMORY - 8, 64, BOTH) });
        for (match_bits, failure) in [(1, Failure::Operation), (2, Failure::Segv)] {
            let transfer = Transfer { match_bits, ..initiator.with(rank, 0, 16) };
            initiator.execute(request(fetch(initiator, 100, SUM, [0; 32]), transfer)).unwrap();
            machine.settle();
            assert_eq!(initiator.events(), [(Send, Fine, 16), (Reply, failure, 0)]);
        }
        if rank == 2 {
            let transfer = Transfer { match_bits: 1, ..initiator.with(rank, 0, 64) };
            initiator.execute(request(Verb::Atomic(Ack::None, SUM), transfer)).unwrap();
            machine.carry(0, &*machine.wires[0].pop().unwrap(), 0..1);
            machine.cut();
            assert_eq!(target.events().pop(), Some((EventKind::Atomic, Failure::Undeliverable, 64)));
        }
        assert_eq!(target.process.bytes(0..MEMORY as usize), before);
    }
}

#[test]
fn long_fetches_take_more_of_the_window() {
    let (machine, ranks) = Machine::running(100, PortalOptions::empty());
    ranks[2].append(entry(0, limits::ATOMIC, BOTH));
    let command = request(fetch(&ranks[0], 1000, SUM, [0; 32]), ranks[0].with(2, 0, limits::ATOMIC));
    let started = std::iter::from_fn(|| ranks[0].execute(command).ok()).count() as u64;
    assert_eq!(started * limits::ATOMIC, u64::from(limits::WINDOW) * limits::ORDERED_GET);
    machine.settle();
    assert_eq!(
        ranks[0].events().iter().filter(|event| **event == (Reply, Fine, limits::ATOMIC)).count() as u64,
        started
    );
}

#[test]
fn threads_that_change_one_wide_element_lose_nothing() {
    const EACH: u64 = 2000;
    let (_machine, ranks) = Machine::running(100, PortalOptions::empty());
    // It straddles two words.
    ranks[0].append(entry(1004, 8, Options::PUT | Options::NO_COMM_EVENT));
    ranks[0].process.write(1004, &[0; 8]).unwrap();
    std::thread::scope(|scope| {
        for member in &ranks[..2] {
            member.process.write(0, &1u64.to_le_bytes()).unwrap();
            let transfer =
                Transfer { descriptor: member.bind(DescriptorOptions::NO_SEND_EVENT), ..member.with(0, 0, 8) };
            let add = request(Verb::Atomic(Ack::None, SUM), transfer);
            scope.spawn(move || (0..EACH).for_each(|_| assert_eq!(member.execute(add), Ok(0))));
        }
    });
    assert_eq!(ranks[0].process.bytes(1004..1012), (2 * EACH).to_le_bytes());
}
