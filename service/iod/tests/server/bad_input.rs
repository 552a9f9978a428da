//! What a faulty node might send.

use crate::node::{Machine, opened, read_at, send, write_at};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rustix::{fs::OFlags, io::Errno};
use std::os::unix::net::UnixStream;
use wire::io::*;
use wire::{Nid, Rank};

fn runner() -> TestRunner {
    let config = Config { cases: 64, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::default()))
}

#[test]
fn a_node_has_only_its_own_handles_and_ranks() {
    let machine = Machine::new();
    let (owner, other) = (machine.node(0), machine.node(1));
    let (file, directory) = (owner.open("file", OFlags::RDWR | OFlags::CREATE), owner.open(".", OFlags::DIRECTORY));
    assert_eq!(other.file(&file, read_at(0, 1)), Err(Errno::BADF));
    assert_eq!(other.call(Call::Close(file.handle)), Err(Errno::BADF));
    let inside = Location { directory: Some(directory.handle), path: data(b"file") };
    assert_eq!(other.call(Call::Path(inside, PathOp::Stat { follow: true })), Err(Errno::BADF));
    assert_eq!(other.wait(other.send_as(Rank(0), Call::Inherit(0))), Err(Errno::PERM));

    assert!(owner.file(&file, FileOp::Stat).is_ok());
    machine.server.release(Rank(0));
    assert_eq!(owner.file(&file, FileOp::Stat), Err(Errno::BADF));
    assert_eq!(owner.wait(owner.send_open("file", OFlags::RDONLY)), Err(Errno::SRCH));
}

#[test]
fn bytes_that_are_no_request_are_ignored() {
    let machine = Machine::new();
    let messages = prop::collection::vec(prop_oneof![0..12u8, any::<u8>()], 0..40)
        .prop_map(|body| [&[wire::VERSION], &body[..]].concat())
        .prop_filter("a request", |bytes| wire::decode::<Request>(bytes).is_err());
    let deliver = |bytes| {
        machine.server.deliver(Nid(0), bytes);
        Ok(())
    };
    runner().run(&messages, deliver).unwrap();
    machine.node(0).open(".", OFlags::DIRECTORY);
    assert_eq!(machine.node(0).notices().len(), 1);
}

#[test]
fn any_numbers_on_any_kind_of_handle_get_an_answer() {
    let machine = Machine::new();
    let node = machine.node(0);
    let (ours, _theirs) = UnixStream::pair().unwrap();
    let (_reader, writer) = std::io::pipe().unwrap();
    machine.server.inherit(Rank(0), 0, ours.into());
    machine.server.inherit(Rank(0), 1, writer.into());
    let handles = [
        node.open("file", OFlags::RDWR | OFlags::CREATE).handle,
        node.open("file", OFlags::PATH).handle,
        node.open(".", OFlags::DIRECTORY).handle,
        opened(node.call(Call::Inherit(0))).handle,
        opened(node.call(Call::Inherit(1))).handle,
        Handle(u64::MAX),
    ];
    let number = || prop_oneof![0..70u64, Just(i64::MAX as u64), Just(u64::MAX), any::<u64>()];
    let try_all = |(a, b): (u64, u64)| {
        let (small, len) = (a as u32, b as u32);
        let lock = Lock { owner: LockOwner::Process(small % 4), kind: LockKind::Shared, range: a..=b };
        let version = Version { size: b, ..Version::default() };
        for handle in handles {
            let on_file = [
                read_at(a, len),
                write_at(a, b"data"),
                FileOp::Seek(Seek::End(a as i64)),
                FileOp::List { position: a, len },
                FileOp::Lock { lock: lock.clone(), wait: false },
                FileOp::Conflict(lock.clone()),
                FileOp::Ioctl { request: small, input: data(b"") },
            ];
            let on_stream = [
                StreamOp::Receive { len },
                StreamOp::Look { len, flags: small },
                StreamOp::Grant(len),
                StreamOp::Option { level: 1, name: small, len },
                send(b"data"),
            ];
            let calls = (on_file.into_iter().map(|op| Call::File(handle, op)))
                .chain(on_stream.map(|op| Call::Stream(handle, op)))
                .chain([Call::Fetch { block: wire::io::Block { version, index: a }, through: handle }]);
            for tag in calls.map(|call| node.send(call)).collect::<Vec<_>>() {
                _ = node.wait(tag);
            }
        }
        Ok(())
    };
    runner().run(&(number(), number()), try_all).unwrap();
}
