//! `poll(2)` and `select(2)`.

use super::ready::wait_for_any;
use super::{Events, MAX_DESCRIPTORS, Watch};
use crate::signal::SignalSet;
use crate::time::{Time, Timespec, Timeval};
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};
use alloc::vec::Vec;
use linux_raw_sys::general::POLLNVAL;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Nanoseconds in a millisecond.
pub const MILLISECOND: u64 = 1_000_000;

/// The descriptors in a word of an `fd_set`.
const WORD: usize = u64::BITS as usize;

/// For each of `select`'s sets, the events that count.
const SELECTED: [Events; 3] =
    [Events::IN.union(Events::HUP).union(Events::ERR), Events::OUT.union(Events::ERR), Events::PRI];

/// `struct pollfd`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PollFd {
    fd: i32,
    wanted: u16,
    found: u16,
}

/// The signal mask that a call is to wait under, unless its address is null.
pub fn read_mask(task: &Task, mask: UserSlice) -> Result<Option<SignalSet>, Errno> {
    if mask.address() != 0 && mask.len() != size_of::<SignalSet>() {
        return Err(Errno::INVAL);
    }
    UserPtr::new(mask.address()).read_optional(task)
}

/// Calls `wait` with the nanoseconds at `timeout`, and leaves there what remains of them, as Linux does.
fn counting_down<const UNIT: u64>(
    task: &Task,
    timeout: UserPtr<Time<UNIT>>,
    wait: impl FnOnce(Option<u64>) -> Result<usize, Errno>,
) -> Result<usize, Errno> {
    let nanoseconds = timeout.read_optional(task)?.map(Time::nanoseconds).transpose()?;
    let deadline = nanoseconds.filter(|&nanoseconds| nanoseconds > 0).map(|nanoseconds| task.deadline_in(nanoseconds));
    let outcome = wait(nanoseconds);
    if let Some(deadline) = deadline {
        // A timeout in read-only memory is no error.
        _ = timeout.write(task, &Time::from_nanoseconds(task.time_until(deadline)));
    }
    outcome
}

/// `poll(2)`.
pub fn poll(task: &Task, array: UserPtr<PollFd>, count: u32, timeout: i32) -> Result<usize, Errno> {
    poll_for(task, array, count, u64::try_from(timeout).ok().map(|timeout| timeout * MILLISECOND))
}

/// `ppoll(2)`.
pub fn ppoll(
    task: &Task,
    array: UserPtr<PollFd>,
    count: u32,
    timeout: UserPtr<Timespec>,
    mask: UserSlice,
) -> Result<usize, Errno> {
    let mask = read_mask(task, mask)?;
    counting_down(task, timeout, |timeout| task.with_signal_mask(mask, || poll_for(task, array, count, timeout)))
}

fn poll_for(task: &Task, array: UserPtr<PollFd>, count: u32, timeout: Option<u64>) -> Result<usize, Errno> {
    if count > task.files().limit() {
        return Err(Errno::INVAL);
    }
    let mut entries = array.read_array(task, count as usize)?;
    let mut changed = false;
    let ready = wait_for_any(task, timeout, |watch| {
        for entry in &mut entries {
            let wanted = Events::from_bits_truncate(entry.wanted.into());
            let found = match task.files().get(entry.fd) {
                Ok(description) => description.poll(task, wanted, watch).events.bits() as u16,
                Err(_) if entry.fd < 0 => 0,
                Err(_) => POLLNVAL as u16,
            };
            changed |= core::mem::replace(&mut entry.found, found) != found;
        }
        Ok(entries.iter().filter(|entry| entry.found != 0).count())
    });
    if changed {
        array.write_array(task, &entries)?;
    }
    ready
}

/// An `fd_set`.
type Set = UserPtr<u64>;

/// `select(2)`.
pub fn select(
    task: &Task,
    count: i32,
    read: Set,
    write: Set,
    except: Set,
    timeout: UserPtr<Timeval>,
) -> Result<usize, Errno> {
    counting_down(task, timeout, |timeout| select_for(task, count, [read, write, except], timeout))
}

/// `pselect6(2)`.
pub fn pselect6(
    task: &Task,
    count: i32,
    read: Set,
    write: Set,
    except: Set,
    timeout: UserPtr<Timespec>,
    mask: UserPtr<UserSlice>,
) -> Result<usize, Errno> {
    let mask = read_mask(task, mask.read_optional(task)?.unwrap_or_default())?;
    let wait = |timeout| task.with_signal_mask(mask, || select_for(task, count, [read, write, except], timeout));
    counting_down(task, timeout, wait)
}

fn select_for(task: &Task, count: i32, sets: [Set; 3], timeout: Option<u64>) -> Result<usize, Errno> {
    let count = u32::try_from(count).map_err(|_| Errno::INVAL)?.min(MAX_DESCRIPTORS);
    // Like Linux, look no further than the table goes, since programs pass a count that their sets are too short for.
    let count = (count as usize).min(task.files().table_len().next_multiple_of(WORD).max(WORD));
    let mut asked: [Vec<u64>; 3] = Default::default();
    for (words, set) in asked.iter_mut().zip(sets).filter(|(_, set)| set.non_null().is_some()) {
        *words = set.read_array(task, count.div_ceil(WORD))?;
    }
    let mut found = asked.clone();
    let scan = |watch: &mut Watch| {
        found.iter_mut().for_each(|words| words.fill(0));
        let mut ready = 0;
        for fd in 0..count {
            let (word, bit) = (fd / WORD, 1 << (fd % WORD));
            let holders = (0..sets.len()).filter(|&set| asked[set].get(word).is_some_and(|word| word & bit != 0));
            let Some(wanted) = holders.clone().map(|set| SELECTED[set]).reduce(Events::union) else { continue };
            let events = task.files().get(fd as i32)?.poll(task, wanted, watch).events;
            for set in holders.filter(|&set| events.intersects(SELECTED[set])) {
                found[set][word] |= bit;
                ready += 1;
            }
        }
        Ok(ready)
    };
    let ready = wait_for_any(task, timeout, scan)?;
    sets.iter()
        .zip(&found)
        .filter(|(_, words)| !words.is_empty())
        .try_for_each(|(set, words)| set.write_array(task, words))?;
    Ok(ready)
}
