//! Futexes. A word is known by its physical address, which never changes under a waiter because nothing is paged or
//! copied on write. So private and shared futexes are the same thing.

use crate::platform::{self, Access, Instant};
use crate::syscall::{Call, Sysno};
use crate::time::Timespec;
use crate::time::clocks::Clock;
use crate::user::UserPtr;
use crate::wait::{Patience, WaitError};
use crate::{Task, errno::Errno};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use linux_raw_sys::general::*;

pub const CALLS: &[Call] = crate::calls![
    futex => futex,
    set_tid_address => set_tid_address,
    set_robust_list => set_robust_list,
];

/// There are two to the power of this many buckets.
const BUCKET_BITS: u32 = 6;

/// A waiter's key once it has been woken. No word is there, since words are aligned.
const WOKEN: u64 = u64::MAX;

const ANY: u32 = FUTEX_BITSET_MATCH_ANY;

struct Waiter {
    /// It changes only under the lock of the bucket that the waiter is in.
    key: AtomicU64,
    bitset: u32,
    thread: Arc<dyn platform::Thread>,
}

/// Waiters, oldest first. Each bucket has a cache line to itself.
#[derive(Default)]
#[repr(align(64))]
struct Bucket(spin::Mutex<Vec<Arc<Waiter>>>);

/// The waiters of a job.
pub struct Futexes(Box<[Bucket]>);

fn bucket_of(key: u64) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (key.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - BUCKET_BITS)) as usize
}

/// Removes the first `most` waiters on `key` that have any of `bitset`.
fn take(waiters: &mut Vec<Arc<Waiter>>, key: u64, bitset: u32, most: usize) -> impl Iterator<Item = Arc<Waiter>> {
    waiters.extract_if(.., move |waiter| waiter.key.load(SeqCst) == key && waiter.bitset & bitset != 0).take(most)
}

fn wake_in(waiters: &mut Vec<Arc<Waiter>>, key: u64, bitset: u32, most: usize) -> usize {
    let wake = |waiter: &Arc<Waiter>| {
        waiter.key.store(WOKEN, SeqCst);
        waiter.thread.unpark();
    };
    take(waiters, key, bitset, most).inspect(wake).count()
}

impl Futexes {
    pub fn new() -> Self {
        Self((0..1 << BUCKET_BITS).map(|_| Bucket::default()).collect())
    }

    fn lock(&self, key: u64) -> spin::MutexGuard<'_, Vec<Arc<Waiter>>> {
        self.0[bucket_of(key)].0.lock()
    }

    /// Runs `work` on the buckets of two keys, the second of which is `None` if it is the first.
    fn with_both<T>(
        &self,
        (one, other): (u64, u64),
        work: impl FnOnce(&mut Vec<Arc<Waiter>>, Option<&mut Vec<Arc<Waiter>>>) -> T,
    ) -> T {
        // The lower bucket is locked first.
        let early = (bucket_of(other) < bucket_of(one)).then(|| self.lock(other));
        let mut first = self.lock(one);
        let mut second = early.or_else(|| (bucket_of(other) > bucket_of(one)).then(|| self.lock(other)));
        work(&mut first, second.as_deref_mut())
    }

    /// Takes `waiter` out. False if it was woken first.
    fn withdraw(&self, waiter: &Arc<Waiter>) -> bool {
        loop {
            let key = waiter.key.load(SeqCst);
            if key == WOKEN {
                return false;
            }
            let mut waiters = self.lock(key);
            if waiter.key.load(SeqCst) == key {
                waiters.retain(|other| !Arc::ptr_eq(other, waiter));
                return true;
            }
        }
    }
}

fn key(task: &Task, word: UserPtr<u32>) -> Result<u64, Errno> {
    if !word.address().is_multiple_of(4) {
        return Err(Errno::INVAL);
    }
    Ok(task.space().translate(word.address(), 4, Access::READ)?.start.0)
}

/// `futex(2)`, without priority inheritance. `fourth` is a time-out or a second count.
fn futex(
    task: &Task,
    word: UserPtr<u32>,
    operation: u32,
    value: u32,
    fourth: u64,
    other: UserPtr<u32>,
    third: u32,
) -> Result<usize, Errno> {
    let timeout = || UserPtr::<Timespec>::new(fourth).read_optional(task)?.map(Timespec::nanoseconds).transpose();
    let at_least_one = |count: u32| (count as i32).max(1) as usize;
    match operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME) {
        FUTEX_WAIT => wait(task, word, value, ANY, timeout()?.map(|time| task.deadline_in(time))),
        FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET if third == 0 => Err(Errno::INVAL),
        FUTEX_WAIT_BITSET => {
            let clock = if operation & FUTEX_CLOCK_REALTIME != 0 { Clock::Realtime } else { Clock::Monotonic };
            wait(task, word, value, third, timeout()?.map(|time| clock.instant_of(task.platform(), time)))
        }
        _ if operation & FUTEX_CLOCK_REALTIME != 0 => Err(Errno::NOSYS),
        command @ (FUTEX_WAKE | FUTEX_WAKE_BITSET) => {
            match wake(task, word, if command == FUTEX_WAKE { ANY } else { third }, at_least_one(value)) {
                // A lock may be freed as soon as it is unlocked, before the wake that follows.
                Err(Errno::FAULT) if operation & FUTEX_PRIVATE_FLAG != 0 => Ok(0),
                woken => woken,
            }
        }
        FUTEX_REQUEUE => requeue(task, word, other, value, fourth as u32, None),
        FUTEX_CMP_REQUEUE => requeue(task, word, other, value, fourth as u32, Some(third)),
        FUTEX_WAKE_OP => {
            let keys = (key(task, word)?, key(task, other)?);
            task.job.futexes.with_both(keys, |first, second| {
                let holds = apply(task, other, third)?;
                let woken = wake_in(first, keys.0, ANY, at_least_one(value));
                let also = if holds { at_least_one(fourth as u32) } else { 0 };
                Ok(woken + wake_in(second.unwrap_or(first), keys.1, ANY, also))
            })
        }
        _ => Err(task.rank().lacks(Sysno::futex.id() as u64)),
    }
}

fn wait(
    task: &Task,
    word: UserPtr<u32>,
    expected: u32,
    bitset: u32,
    deadline: Option<Instant>,
) -> Result<usize, Errno> {
    let (key, futexes) = (key(task, word)?, &task.job.futexes);
    let waiter = Arc::new(Waiter { key: AtomicU64::new(key), bitset, thread: task.handle.clone() });
    {
        let mut waiters = futexes.lock(key);
        if word.read(task)? != expected {
            return Err(Errno::AGAIN);
        }
        waiters.push(waiter.clone());
    }
    match task.wait_on(&[], Patience::Interruptible, deadline, || (waiter.key.load(SeqCst) == WOKEN).then_some(())) {
        Err(error) if futexes.withdraw(&waiter) => Err(match error {
            WaitError::Interrupted if deadline.is_some() => Errno::RESTART_UNLESS_HANDLED,
            error => error.into(),
        }),
        _ => Ok(0),
    }
}

fn wake(task: &Task, word: UserPtr<u32>, bitset: u32, most: usize) -> Result<usize, Errno> {
    let key = key(task, word)?;
    Ok(wake_in(&mut task.job.futexes.lock(key), key, bitset, most))
}

fn requeue(
    task: &Task,
    from: UserPtr<u32>,
    to: UserPtr<u32>,
    wake: u32,
    shift: u32,
    expected: Option<u32>,
) -> Result<usize, Errno> {
    if i32::try_from(wake | shift).is_err() {
        return Err(Errno::INVAL);
    }
    let keys = (key(task, from)?, key(task, to)?);
    task.job.futexes.with_both(keys, |first, second| {
        if expected.is_some_and(|expected| from.read(task) != Ok(expected)) {
            return Err(Errno::AGAIN);
        }
        let woken = wake_in(first, keys.0, ANY, wake as usize);
        let moved: Vec<_> = take(first, keys.0, ANY, shift as usize).collect();
        moved.iter().for_each(|waiter| waiter.key.store(keys.1, SeqCst));
        let count = woken + moved.len();
        second.unwrap_or(first).extend(moved);
        Ok(count)
    })
}

/// Atomically replaces `word` with what `change` makes of it, if anything. Returns what it was.
fn update(task: &Task, word: UserPtr<u32>, change: impl Fn(u32) -> Option<u32>) -> Result<u32, Errno> {
    loop {
        let old = word.read(task)?;
        let Some(new) = change(old) else { return Ok(old) };
        if task.space().compare_exchange(word.address(), old, new)? == old {
            return Ok(old);
        }
    }
}

/// Does the operation that `FUTEX_WAKE_OP` encodes, and gives the result of its comparison.
fn apply(task: &Task, word: UserPtr<u32>, encoded: u32) -> Result<bool, Errno> {
    let signed_12_bits = |at: u32| (encoded << (20 - at)) as i32 >> 20;
    let (operation, comparison, compared) = (encoded >> 28, encoded >> 24 & 0xf, signed_12_bits(0));
    let operand = signed_12_bits(12) as u32;
    let operand = if operation & FUTEX_OP_OPARG_SHIFT != 0 { 1u32.wrapping_shl(operand) } else { operand };
    let change: fn(u32, u32) -> u32 = match operation & !FUTEX_OP_OPARG_SHIFT {
        FUTEX_OP_SET => |_, operand| operand,
        FUTEX_OP_ADD => u32::wrapping_add,
        FUTEX_OP_OR => |old, operand| old | operand,
        FUTEX_OP_ANDN => |old, operand| old & !operand,
        FUTEX_OP_XOR => |old, operand| old ^ operand,
        _ => return Err(Errno::NOSYS),
    };
    let order = (update(task, word, |old| Some(change(old, operand)))? as i32).cmp(&compared);
    match comparison {
        FUTEX_OP_CMP_EQ => Ok(order.is_eq()),
        FUTEX_OP_CMP_NE => Ok(order.is_ne()),
        FUTEX_OP_CMP_LT => Ok(order.is_lt()),
        FUTEX_OP_CMP_LE => Ok(order.is_le()),
        FUTEX_OP_CMP_GT => Ok(order.is_gt()),
        FUTEX_OP_CMP_GE => Ok(order.is_ge()),
        _ => Err(Errno::NOSYS),
    }
}

/// `set_tid_address(2)`.
fn set_tid_address(task: &Task, address: u64) -> u32 {
    task.local.clear_tid.set(address);
    task.tid().0
}

/// `set_robust_list(2)`.
fn set_robust_list(task: &Task, head: u64, len: usize) -> Result<(), Errno> {
    if len != size_of::<robust_list_head>() {
        return Err(Errno::INVAL);
    }
    task.local.robust_list.set(head);
    Ok(())
}

impl Task {
    /// Wakes those that wait for the thread to leave its address space. There is nobody to tell of a bad address.
    pub(crate) fn release_futexes(&self) {
        if let Some(head) = UserPtr::new(self.local.robust_list.take()).non_null() {
            let _ = self.abandon_locks(head);
        }
        if let Some(word) = UserPtr::new(self.local.clear_tid.take()).non_null() {
            let _ = word.write(self, &0u32).and_then(|()| wake(self, word, ANY, 1));
        }
    }

    /// Marks each robust lock that the thread holds as having lost its owner.
    fn abandon_locks(&self, head: UserPtr<[u64; 3]>) -> Result<(), Errno> {
        // The low bit of a link marks a lock with priority inheritance.
        let [mut entry, offset, changing] = head.read(self)?;
        let abandon = |entry: u64| {
            let word = UserPtr::new((entry & !1).wrapping_add(offset));
            key(self, word)?;
            let is_held = |value| value & FUTEX_TID_MASK == self.tid().0;
            let old = update(self, word, |old| is_held(old).then_some(old & FUTEX_WAITERS | FUTEX_OWNER_DIED))?;
            // A lock that it had just released may still have a waiter to wake.
            if is_held(old) || old == 0 { wake(self, word, ANY, 1).map(drop) } else { Ok(()) }
        };
        for _ in 0..ROBUST_LIST_LIMIT {
            if entry & !1 == head.address() {
                break;
            }
            let next = UserPtr::new(entry & !1).read(self)?;
            if entry != changing {
                abandon(entry)?;
            }
            entry = next;
        }
        if changing == 0 { Ok(()) } else { abandon(changing) }
    }
}
