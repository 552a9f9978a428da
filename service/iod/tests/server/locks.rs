//! Locks, and waiting for them.

use crate::node::Machine;
use rustix::fs::{FlockOperation, OFlags, flock};
use rustix::io::Errno;
use std::ops::RangeInclusive;
use wire::Rank;
use wire::io::*;

const CREATE: OFlags = OFlags::RDWR.union(OFlags::CREATE);

fn exclusive(pid: u32, range: RangeInclusive<u64>) -> Lock {
    Lock { owner: LockOwner::Process(pid), kind: LockKind::Exclusive, range }
}

fn set(lock: Lock, wait: bool) -> FileOp<'static> {
    FileOp::Lock { lock, wait }
}

fn whole(wait: bool) -> FileOp<'static> {
    set(Lock { owner: LockOwner::Flock, kind: LockKind::Exclusive, range: 0..=Lock::END }, wait)
}

#[test]
fn a_record_lock_belongs_to_one_process_of_one_node() {
    let machine = Machine::new();
    let (a, b) = (machine.node(0), machine.node(1));
    let (first, second, other) = (a.open("file", CREATE), a.open("file", CREATE), b.open("file", CREATE));
    assert_eq!(a.file(&first, set(exclusive(7, 0..=9), false)), Ok(Answer::Done));
    assert_eq!(a.file(&second, set(exclusive(7, 5..=19), false)), Ok(Answer::Done));
    assert_eq!(a.file(&first, set(exclusive(8, 0..=0), false)), Err(Errno::AGAIN));
    assert_eq!(b.file(&other, set(exclusive(7, 19..=30), false)), Err(Errno::AGAIN));
    assert_eq!(b.file(&other, set(exclusive(7, 20..=30), false)), Ok(Answer::Done));
    assert_eq!(b.file(&other, FileOp::Conflict(exclusive(9, 3..=3))), Ok(Answer::Conflict(Some(exclusive(7, 0..=19)))));

    let read_only = b.open("file", OFlags::RDONLY);
    assert_eq!(b.file(&read_only, set(exclusive(7, 40..=40), false)), Err(Errno::BADF));
}

#[test]
fn more_waiters_than_workers_stall_nobody_and_can_be_cancelled() {
    let machine = Machine::new();
    let (a, b) = (machine.node(0), machine.node(1));
    let (held, wanted) = (a.open("file", CREATE), b.open("file", CREATE));
    a.file(&held, set(exclusive(1, 0..=Lock::END), false)).unwrap();
    let wait = |pid: u32| b.send(Call::File(wanted.handle, set(exclusive(pid, pid.into()..=pid.into()), true)));
    let waiters: Vec<_> = (0..200).map(wait).collect();

    b.open("another", CREATE);
    b.send(Call::Cancel(waiters[0]));
    assert_eq!(b.wait(waiters[0]), Err(Errno::INTR));
    assert!(waiters[1..].iter().all(|&tag| b.reply(tag).is_none()));

    machine.server.release(Rank(0));
    assert!(waiters[1..].iter().all(|&tag| b.wait(tag) == Ok(Answer::Done)));
}

#[test]
fn a_close_frees_a_lock_before_the_next_request() {
    let machine = Machine::new();
    let node = machine.node(0);
    let mut file = node.open("file", CREATE);
    for _ in 0..100 {
        let next = node.open("file", CREATE);
        node.send(Call::Close(std::mem::replace(&mut file, next).handle));
        assert_eq!(node.file(&file, whole(false)), Ok(Answer::Done));
    }
}

#[test]
fn a_lock_of_another_program_is_waited_for() {
    let machine = Machine::new();
    let node = machine.node(0);
    let file = node.open("file", CREATE);
    let ours = std::fs::File::open(machine.path("file")).unwrap();
    flock(&ours, FlockOperation::LockExclusive).unwrap();
    let waiter = node.send(Call::File(file.handle, whole(true)));
    assert_eq!(node.file(&file, whole(false)), Err(Errno::AGAIN));
    assert_eq!(node.reply(waiter), None);
    drop(ours);
    assert_eq!(node.wait(waiter), Ok(Answer::Done));
}
