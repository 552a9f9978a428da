//! NUMA policy, on a node that has one NUMA node. Every valid policy then places memory in the same way.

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
    names_the_node: bool,
}

/// How many words a mask has. For historical reasons, Linux takes one bit fewer than it is told.
fn words(bits: u64) -> Result<usize, Errno> {
    if bits > PAGE * 8 { Err(Errno::INVAL) } else { Ok(bits.saturating_sub(1).div_ceil(64) as usize) }
}

impl Policy {
    fn read(task: &Task, mode: u32, nodes: UserPtr<u64>, bits: u64) -> Result<Self, Errno> {
        let mask = nodes.non_null().map(|nodes| nodes.read_array(task, words(bits)?)).transpose()?.unwrap_or_default();
        let empty = mask.iter().all(|&word| word == 0);
        let names_the_node = mask.first().is_some_and(|word| word & 1 != 0);
        let valid = match mode & !MODE_FLAGS {
            DEFAULT | LOCAL => empty,
            PREFERRED => empty || names_the_node,
            BIND | INTERLEAVE | PREFERRED_MANY => names_the_node,
            _ => false,
        };
        if valid { Ok(Self { mode, names_the_node }) } else { Err(Errno::INVAL) }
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
        GET_ALLOWED => Policy { mode: DEFAULT, names_the_node: true },
        _ if flags & !GET_NODE == GET_FOR_ADDRESS => {
            task.memory().lock(task)?.area_at(address).map(|_| Policy::default()).ok_or(Errno::FAULT)?
        }
        0 if address == 0 => own,
        GET_NODE if address == 0 && own.mode == INTERLEAVE => Policy { mode: 0, ..own },
        _ => return Err(Errno::INVAL),
    };
    if let Some(nodes) = nodes.non_null() {
        if bits == 0 {
            return Err(Errno::INVAL);
        }
        let word = |index| u64::from(index == 0 && policy.names_the_node);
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

/// `move_pages(2)`, for the caller's own. Each page that is present is on the only NUMA node already.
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
        if targets.non_null().is_some() && targets.at(index).read(task)? != 0 {
            return Err(Errno::NODEV);
        }
        let is_present = task.space().translate(pages.at(index).read(task)?, 1, Access::READ).is_ok();
        places.at(index).write(task, &if is_present { 0 } else { -Errno::FAULT.0 })
    })
}
