//! The engine, on pretended memory and a pretended link.

mod atomics;
mod counters;
mod hostile;
mod machine;
mod model;
mod transfers;
mod vectors;

use engine::{ANY, Ack, Action, Command, Entry, EntryOptions, Handle, ProcessId, Region, Transfer, Verb};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Checks `property` for `cases` values, which are the same in every run.
fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() };
    let test = |value| {
        property(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, test).unwrap_or_else(|error| panic!("{error}"));
}

/// An entry on portal 0 for anyone's requests with match bits 0, which does not report its linking.
fn entry(start: u64, length: u64, options: EntryOptions) -> Entry {
    Entry {
        region: Region { start, length },
        counter: Handle::NO_COUNTER,
        source: ProcessId::ANY,
        match_bits: 0,
        ignore_bits: 0,
        min_free: 0,
        user: 0,
        portal: 0,
        uid: ANY,
        options: options | EntryOptions::NO_LINK_EVENT,
    }
}

fn request(verb: Verb, transfer: Transfer) -> Command {
    Command::Now(Action::Transfer(verb, transfer))
}

fn put(transfer: Transfer) -> Command {
    request(Verb::Put(Ack::None), transfer)
}

fn acked_put(transfer: Transfer) -> Command {
    request(Verb::Put(Ack::Full), transfer)
}

fn get(transfer: Transfer) -> Command {
    request(Verb::Get, transfer)
}
