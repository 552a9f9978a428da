//! NUMA policy. A rank's memory is settled before it starts, so a policy is checked and remembered, and moves nothing.
//! Where a page is, is told truly.

use super::calls::pages;
use crate::platform::Access;
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use qk_abi::layout::PAGE;

pub const CALLS: &[Call] = crate::calls![
    get_mempolicy => get_mempolicy,
    set_mempolicy => set_mempolicy,
    mbind => mbind,
    move_pages => move_pages,
];

// From <linux/mempolicy.h>.
const DEFAULT: u32 = 0;
const PREFERRED: u32 = 1;
const BIND: u32 = 2;
const INTERLEAVE: u32 = 3;
const LOCAL: u32 = 4;
const PREFERRED_MANY: u32 = 5;
const MODE_FLAGS: u32 = 0b111 << 13;
const GET_NODE: u64 = 1;
const GET_FOR_ADDRESS: u64 = 2;
const GET_ALLOWED: u64 = 4;
const MOVE_FLAGS: u32 = 0b111;

/// A thread's policy, which is only remembered.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    mode: u32,
    /// The NUMA nodes that it names, of those that there are.
    domains: u64,
}

fn all_domains(task: &Task) -> u64 {
    u64::MAX >> (u64::BITS - u32::from(task.platform().node().topology.domain_count()))
}

/// The NUMA node of the page at `address`, if that is present.
fn domain_at(task: &Task, address: u64) -> Option<u8> {
    let frames = task.space().translate(address, 1, Access::READ).ok()?;
    Some(task.platform().node().topology.domain_of(frames.start))
}

/// How many words a mask has. For historical reasons, Linux takes one bit fewer than it is told.
fn words(bits: u64) -> Result<usize, Errno> {
    if bits > PAGE * 8 { Err(Errno::INVAL) } else { Ok(bits.saturating_sub(1).div_ceil(64) as usize) }
}

impl Policy {
    fn read(task: &Task, mode: u32, nodes: UserPtr<u64>, bits: u64) -> Result<Self, Errno> {
        let mask = nodes.non_null().map(|nodes| nodes.read_array(task, words(bits)?)).transpose()?.unwrap_or_default();
        let empty = mask.iter().all(|&word| word == 0);
        let domains = mask.first().map_or(0, |word| word & all_domains(task));
        let valid = match mode & !MODE_FLAGS {
            DEFAULT | LOCAL => empty,
            PREFERRED => empty || domains != 0,
            BIND | INTERLEAVE | PREFERRED_MANY => domains != 0,
            _ => false,
        };
        if valid { Ok(Self { mode, domains }) } else { Err(Errno::INVAL) }
    }
}

/// `get_mempolicy(2)`. An address always has the default policy.
fn get_mempolicy(
    task: &Task,
    mode: UserPtr<u32>,
    nodes: UserPtr<u64>,
    bits: u64,
    address: u64,
    flags: u64,
) -> Result<(), Errno> {
    let own = task.local.policy.get();
    let policy = match flags {
        GET_ALLOWED => Policy { mode: DEFAULT, domains: all_domains(task) },
        _ if flags & !GET_NODE == GET_FOR_ADDRESS => {
            task.memory().lock(task)?.area_at(address).ok_or(Errno::FAULT)?;
            let domain = domain_at(task, address).filter(|_| flags & GET_NODE != 0);
            Policy { mode: domain.map_or(DEFAULT, u32::from), domains: 0 }
        }
        0 if address == 0 => own,
        GET_NODE if address == 0 && own.mode == INTERLEAVE => Policy { mode: own.domains.trailing_zeros(), ..own },
        _ => return Err(Errno::INVAL),
    };
    if let Some(nodes) = nodes.non_null() {
        if bits == 0 {
            return Err(Errno::INVAL);
        }
        let word = |index| if index == 0 { policy.domains } else { 0 };
        (0..words(bits)?).try_for_each(|index| nodes.at(index).write(task, &word(index)))?;
    }
    mode.write_optional(task, &policy.mode)
}

/// `set_mempolicy(2)`.
fn set_mempolicy(task: &Task, mode: u32, nodes: UserPtr<u64>, bits: u64) -> Result<(), Errno> {
    task.local.policy.set(Policy::read(task, mode, nodes, bits)?);
    Ok(())
}

/// `mbind(2)`.
fn mbind(
    task: &Task,
    address: u64,
    len: u64,
    mode: u32,
    nodes: UserPtr<u64>,
    bits: u64,
    flags: u32,
) -> Result<(), Errno> {
    Policy::read(task, mode, nodes, bits)?;
    if flags & !MOVE_FLAGS != 0 {
        return Err(Errno::INVAL);
    }
    let Some(range) = pages(address, len).map_err(|_| Errno::INVAL)? else { return Ok(()) };
    task.memory().lock(task)?.require(&range).map_err(|_| Errno::FAULT)
}

/// `move_pages(2)`, for the caller's own. A page never moves, so one that is asked to is busy.
fn move_pages(
    task: &Task,
    pid: u32,
    count: usize,
    pages: UserPtr<u64>,
    targets: UserPtr<u32>,
    places: UserPtr<i32>,
) -> Result<(), Errno> {
    if task.find(pid)?.pid() != task.process().pid() {
        return Err(Errno::PERM);
    }
    (0..count).try_for_each(|index| {
        let target = targets.non_null().map(|_| targets.at(index).read(task)).transpose()?;
        if target.is_some_and(|target| target >= task.platform().node().topology.domain_count().into()) {
            return Err(Errno::NODEV);
        }
        let place = match domain_at(task, pages.at(index).read(task)?) {
            None => -Errno::FAULT.0,
            Some(domain) if target.is_some_and(|target| target != domain.into()) => -Errno::BUSY.0,
            Some(domain) => domain.into(),
        };
        places.at(index).write(task, &place)
    })
}
