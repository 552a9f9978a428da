//! What a process may use, and what it has used.

use crate::files::MAX_DESCRIPTORS;
use crate::rank::MAX_THREADS;
use crate::signal::MAX_QUEUED;
use crate::syscall::Call;
use crate::time::{TICK, Timeval};
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const CALLS: &[Call] = crate::calls![
    prlimit64 => prlimit,
    getrlimit => |task: &Task, resource, old| prlimit(task, 0, resource, UserPtr::new(0), old),
    setrlimit => |task: &Task, resource, new| prlimit(task, 0, resource, new, UserPtr::new(0)),
    getrusage => getrusage,
    times => times,
];

const UNLIMITED: u64 = u64::MAX;

/// Limits that a program would expect to be held to, and is not. So it cannot lower them.
const UNENFORCED: [u32; 6] = [RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_NPROC, RLIMIT_AS, RLIMIT_SIGPENDING];

/// `struct rlimit`.
#[derive(Clone, Copy, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Limit {
    soft: u64,
    hard: u64,
}

/// A process's resource limits. Its descriptor table keeps the soft limit on descriptors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Limits([Limit; RLIM_NLIMITS as usize]);

impl Limits {
    /// The limits of a rank whose first thread has `stack` bytes of its `share`.
    pub fn new(stack: u64, share: u64, core_limit: u64) -> Self {
        // The C library gives every thread a stack as large as the limit, unless there is none, and here stacks are
        // backed at once. So a limit that would leave no room for MPI's own threads is shown as none.
        let stack = if stack > share / 8 { UNLIMITED } else { stack };
        let both = |limit| Limit { soft: limit, hard: limit };
        Self(core::array::from_fn(|resource| match resource as u32 {
            RLIMIT_STACK => Limit { soft: stack, hard: UNLIMITED },
            RLIMIT_CORE => Limit { soft: core_limit, hard: UNLIMITED },
            RLIMIT_NOFILE => both(MAX_DESCRIPTORS as u64),
            RLIMIT_NPROC => both(MAX_THREADS as u64),
            RLIMIT_SIGPENDING => both(MAX_QUEUED as u64),
            RLIMIT_NICE | RLIMIT_RTPRIO => both(0),
            _ => both(UNLIMITED),
        }))
    }

    /// The most bytes that its core file may have.
    pub fn core(&self) -> u64 {
        self.0[RLIMIT_CORE as usize].soft
    }

    /// The stack that the next program is to get, unless there is no limit.
    pub fn stack(&self) -> Option<u64> {
        Some(self.0[RLIMIT_STACK as usize].soft).filter(|&bytes| bytes != UNLIMITED)
    }
}

/// `prlimit(2)`.
fn prlimit(task: &Task, pid: u32, resource: u32, new: UserPtr<Limit>, old: UserPtr<Limit>) -> Result<(), Errno> {
    let (new, process) = (new.read_optional(task)?, task.find(pid)?);
    let mut state = process.state.lock();
    let limit = state.limits.0.get_mut(resource as usize).ok_or(Errno::INVAL)?;
    if resource == RLIMIT_NOFILE {
        limit.soft = process.files.limit().into();
    }
    let before = *limit;
    if let Some(new) = new {
        if new.hard > before.hard {
            return Err(Errno::PERM);
        }
        if new.soft > new.hard || (new != before && UNENFORCED.contains(&resource)) {
            return Err(Errno::INVAL);
        }
        *limit = new;
        if resource == RLIMIT_NOFILE {
            process.files.set_limit(new.soft);
        }
    }
    drop(state);
    old.write_optional(task, &before)
}

/// `struct rusage`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct ResourceUsage {
    user_time: Timeval,
    system_time: Timeval,
    peak_kibibytes: u64,
    memory_and_disk: [u64; 8],
    messages_sent: u64,
    others: [u64; 4],
}

impl ResourceUsage {
    /// All time counts as the user's, and the messages are forwarded calls. Those and the peak of memory are the
    /// whole rank's.
    pub fn new(task: &Task, cpu_time: u64) -> Self {
        let peak_kibibytes = task.rank().memory().usage().peak >> 10;
        let messages_sent = task.rank().forwarded_calls();
        Self { user_time: Timeval::from_nanoseconds(cpu_time), peak_kibibytes, messages_sent, ..Self::default() }
    }
}

/// `getrusage(2)`.
fn getrusage(task: &Task, who: i32, usage: UserPtr<ResourceUsage>) -> Result<(), Errno> {
    let cpu_time = match who {
        RUSAGE_CHILDREN => task.process.state.lock().children_cpu_time,
        _ if who == RUSAGE_SELF as i32 => task.process.cpu_time(),
        _ if who == RUSAGE_THREAD as i32 => task.handle.cpu_time(),
        _ => return Err(Errno::INVAL),
    };
    usage.write(task, &ResourceUsage::new(task, cpu_time))
}

/// `times(2)`.
fn times(task: &Task, times: UserPtr<[u64; 4]>) -> Result<u64, Errno> {
    let children = task.process.state.lock().children_cpu_time;
    times.write_optional(task, &[task.process.cpu_time() / TICK, 0, children / TICK, 0])?;
    Ok(task.platform().now().0 / TICK)
}
