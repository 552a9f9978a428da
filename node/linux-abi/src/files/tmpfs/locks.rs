//! The locks on one file: record locks and `flock(2)`'s.

use crate::errno::Errno;
use crate::files::{Lock, LockKind, LockOwner};
use alloc::vec::Vec;

/// The most separate ranges that one file can have locked.
const MAX_LOCKS: usize = 1024;

/// A [`LockOwner`], and the opening that it means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Holder {
    owner: LockOwner,
    opening: u64,
}

impl Holder {
    /// `owner`, acting through the opening with this number.
    pub fn new(owner: LockOwner, opening: u64) -> Self {
        Self { owner, opening: if matches!(owner, LockOwner::Process(_)) { 0 } else { opening } }
    }

    fn contends_with(self, other: Self) -> bool {
        self != other && (self.owner == LockOwner::Flock) == (other.owner == LockOwner::Flock)
    }
}

#[derive(Debug, Clone, Copy)]
struct Held {
    holder: Holder,
    kind: LockKind,
    first: u64,
    last: u64,
}

/// No holder's ranges overlap, and those of one kind do not touch.
#[derive(Default)]
pub struct Locks(Vec<Held>);

impl Locks {
    /// A lock that keeps `opening` from setting `lock`.
    pub fn conflict(&self, lock: &Lock, opening: u64) -> Option<Lock> {
        let holder = Holder::new(lock.owner, opening);
        let in_the_way = |held: &&Held| {
            held.holder.contends_with(holder)
                && held.first <= *lock.range.end()
                && *lock.range.start() <= held.last
                && lock.kind != LockKind::Unlock
                && (held.kind == LockKind::Exclusive || lock.kind == LockKind::Exclusive)
        };
        let held = self.0.iter().find(in_the_way)?;
        Some(Lock { owner: held.holder.owner, kind: held.kind, range: held.first..=held.last })
    }

    /// Sets `lock` in place of whatever its owner had in the range.
    pub fn set(&mut self, lock: &Lock, opening: u64) -> Result<(), Errno> {
        if self.conflict(lock, opening).is_some() {
            return Err(Errno::AGAIN);
        }
        let holder = Holder::new(lock.owner, opening);
        let (first, last) = (*lock.range.start(), *lock.range.end());
        let mut new = Held { holder, kind: lock.kind, first, last };
        let mut kept = Vec::new();
        for &held in &self.0 {
            if held.holder != holder || held.first > last + 1 || first > held.last + 1 {
                kept.push(held);
            } else if held.kind == new.kind {
                new.first = new.first.min(held.first);
                new.last = new.last.max(held.last);
            } else {
                kept.extend((held.first < first).then(|| Held { last: first - 1, ..held }));
                kept.extend((held.last > last).then(|| Held { first: last + 1, ..held }));
            }
        }
        kept.extend((new.kind != LockKind::Unlock).then_some(new));
        if kept.len() > MAX_LOCKS {
            return Err(Errno::NOLCK);
        }
        self.0 = kept;
        Ok(())
    }

    /// Removes all of `holder`'s locks, and says whether it had any.
    pub fn release(&mut self, holder: Holder) -> bool {
        let before = self.0.len();
        self.0.retain(|held| held.holder != holder);
        self.0.len() != before
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const KINDS: [LockKind; 3] = [LockKind::Unlock, LockKind::Shared, LockKind::Exclusive];

    fn lock(owner: LockOwner, kind: LockKind, first: u64, last: u64) -> Lock {
        Lock { owner, kind, range: first..=last }
    }

    #[test]
    fn flock_and_record_locks_do_not_see_each_other() {
        let whole = |owner| lock(owner, LockKind::Exclusive, 0, Lock::END);
        let mut locks = Locks::default();
        assert_eq!(locks.set(&whole(LockOwner::Flock), 1), Ok(()));
        assert_eq!(locks.set(&whole(LockOwner::Flock), 2), Err(Errno::AGAIN));
        assert_eq!(locks.set(&whole(LockOwner::Process(7)), 2), Ok(()));
        assert_eq!(locks.set(&whole(LockOwner::Process(7)), 3), Ok(()));
        assert_eq!(locks.set(&whole(LockOwner::Opening), 2), Err(Errno::AGAIN));
        assert!(locks.release(Holder::new(LockOwner::Process(7), 9)));
        assert_eq!(locks.set(&whole(LockOwner::Opening), 2), Ok(()));
    }

    #[test]
    fn a_full_table_refuses_more_ranges_but_still_merges() {
        let shared = |first, last| lock(LockOwner::Opening, LockKind::Shared, first, last);
        let mut locks = Locks::default();
        for index in 0..MAX_LOCKS as u64 {
            assert_eq!(locks.set(&shared(2 * index, 2 * index), 1), Ok(()));
        }
        assert_eq!(locks.set(&shared(1 << 20, 1 << 20), 1), Err(Errno::NOLCK));
        assert_eq!(locks.set(&shared(0, Lock::END), 1), Ok(()));
        assert_eq!(locks.0.len(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn ranges_behave_as_a_lock_on_each_byte(
            steps in proptest::collection::vec((0..3usize, 0..3usize, 0..16usize, 0..16usize), 0..40),
        ) {
            let mut locks = Locks::default();
            let mut model = [[LockKind::Unlock; 16]; 3];
            for (process, kind, a, b) in steps {
                let (kind, bytes) = (KINDS[kind], a.min(b)..=a.max(b));
                let clashes = |held: &LockKind| {
                    [*held, kind].contains(&LockKind::Exclusive) && ![*held, kind].contains(&LockKind::Unlock)
                };
                let refused = (0..3).any(|other| other != process && model[other][bytes.clone()].iter().any(clashes));
                let request = lock(LockOwner::Process(process as u32), kind, a.min(b) as u64, a.max(b) as u64);
                prop_assert_eq!(locks.set(&request, 0).is_err(), refused);
                if !refused {
                    model[process][bytes].fill(kind);
                }
                let runs = model.iter().flat_map(|bytes| bytes.chunk_by(|a, b| a == b));
                prop_assert_eq!(locks.0.len(), runs.filter(|run| run[0] != LockKind::Unlock).count());
            }
        }
    }
}
