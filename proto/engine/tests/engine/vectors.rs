//! I/O vectors, at both ends.

use crate::machine::{MEMORY, Machine, Member};
use crate::{check, entry, request};
use engine::{EntryOptions as Options, *};
use proptest::prelude::*;

/// Where the arrays of regions are put.
const ARRAY: u64 = 3000;

/// Stores an array of regions with these `lengths`, which lie backwards with gaps between. Returns it and their bytes.
fn scatter(member: &Member, lengths: &[u64]) -> (Region, Vec<usize>) {
    let mut addresses = Vec::new();
    for (index, &length) in (0..).zip(lengths) {
        let start = 2000 - 101 * index;
        member.process.write(ARRAY + 16 * index, &[start, length].map(u64::to_le_bytes).concat()).unwrap();
        addresses.extend(start as usize..(start + length) as usize);
    }
    (Region { start: ARRAY, length: lengths.len() as u64 }, addresses)
}

#[test]
fn a_vector_behaves_as_its_regions_would_side_by_side() {
    let lengths = || prop::collection::vec(prop_oneof![Just(0), 0..5u64, 0..90u64], 0..7);
    let sum = Atomic { operator: Operator::Sum, datatype: Datatype::U32 };
    let verbs = prop::sample::select(vec![Verb::Put(Ack::Full), Verb::Get, Verb::Atomic(Ack::Full, sum)]);
    check(1000, (1..3u32, verbs, lengths(), lengths(), 0..9usize, 0..9usize), |(rank, verb, own, theirs, from, to)| {
        let (machine, ranks) = Machine::running(100, PortalOptions::empty());
        let (initiator, target) = (&ranks[0], &ranks[rank as usize]);
        let ((own_array, own), (their_array, theirs)) = (scatter(initiator, &own), scatter(target, &theirs));
        let descriptor = initiator.bind_to(own_array, Handle::NO_COUNTER, DescriptorOptions::VECTOR);
        target.append(entry(ARRAY, their_array.length, Options::VECTOR | Options::PUT | Options::GET));

        let unit = if matches!(verb, Verb::Atomic(..)) { 4 } else { 1 };
        let (own, theirs) = (&own[from.min(own.len())..], &theirs[to.min(theirs.len())..]);
        let (length, moved) = (own.len() / unit * unit, own.len().min(theirs.len()) / unit * unit);
        let [mut here, mut there] = [initiator, target].map(|member| member.process.bytes(0..MEMORY as usize));
        for (own, theirs) in own[..moved].chunks(unit).zip(theirs.chunks(unit)) {
            let source: Vec<u8> = own.iter().map(|&address| here[address]).collect();
            let mut element: Vec<u8> = theirs.iter().map(|&address| there[address]).collect();
            match verb {
                Verb::Get => here[own[0]] = element[0],
                Verb::Atomic(..) => sum.apply(&mut element, &source, &[]),
                _ => element = source,
            }
            theirs.iter().zip(element).for_each(|(&address, byte)| there[address] = byte);
        }

        let transfer = initiator.with(rank, from as u64, length as u64);
        initiator.execute(request(verb, Transfer { descriptor, remote_offset: to as u64, ..transfer })).unwrap();
        machine.settle();
        assert_eq!([initiator, target].map(|member| member.process.bytes(0..MEMORY as usize)), [here, there]);
        let event = target.process.take_events()[0];
        assert_eq!((event.failure, event.moved), (Failure::None, moved as u64));
        assert!(moved == 0 || event.start == theirs[0] as u64);
    });
}

#[test]
fn an_array_that_is_unmapped_or_too_long_or_overflows_is_refused() {
    let (_machine, ranks) = Machine::running(100, PortalOptions::empty());
    ranks[0].process.write(ARRAY, &[0xff; 32]).unwrap();
    for (start, length) in [(MEMORY - 8, 1), (u64::MAX, 2), (0, u64::from(limits::REGIONS) + 1), (ARRAY, 2)] {
        let append = Action::Append(List::Priority, entry(start, length, Options::VECTOR));
        assert_eq!(ranks[0].execute(Command::Now(append)), Err(Error::Invalid));
    }
}
