//! System V semaphores, which the ranks of a node share. GAMESS and Global Arrays lock their shared memory with them.

use crate::ipc::{self, Permissions};
use crate::process::Pid;
use crate::syscall::Call;
use crate::time::{SECOND, Timespec};
use crate::user::UserPtr;
use crate::wait::{WaitError, WaitQueue};
use crate::{Task, errno::Errno};
use alloc::{collections::BTreeMap, vec, vec::Vec};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const CALLS: &[Call] = crate::calls![
    semget[keeps] => semget,
    semop[keeps] => |task: &Task, id, operations, count| semtimedop(task, id, operations, count, UserPtr::new(0)),
    semtimedop[keeps] => semtimedop,
    semctl => semctl,
];

/// The most sets that a node may have, semaphores in a set, and operations in a call.
const MAX_SETS: usize = 1024;
const MAX_SEMAPHORES: u32 = 1024;
const MAX_OPERATIONS: u32 = 500;

// From <linux/ipc.h> and <linux/sem.h>.
const NO_WAIT: u16 = 0o4000;
const UNDO: u16 = 0x1000;
const GET_PID: u32 = 11;
const GET_VALUE: u32 = 12;
const GET_ALL: u32 = 13;
const SET_VALUE: u32 = 16;
const SET_ALL: u32 = 17;

/// A job's sets.
#[derive(Default)]
pub struct Semaphores {
    table: spin::Mutex<Table>,
    changed: WaitQueue,
}

#[derive(Default)]
struct Table {
    sets: BTreeMap<u32, Set>,
    next: u32,
}

struct Set {
    key: i32,
    mode: u32,
    /// None is negative.
    values: Vec<i16>,
    /// Who last changed each.
    users: Vec<Pid>,
    /// What to add to a semaphore when a process ends.
    undo: BTreeMap<(Pid, usize), i32>,
    /// When it was last operated on and last set, in seconds since 1970. Programs wait for the first to be other than 0.
    operated: u64,
    changed: u64,
}

/// `struct sembuf`.
#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct Operation {
    index: u16,
    change: i16,
    flags: u16,
}

/// `struct semid64_ds`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Status {
    permissions: Permissions,
    operated: [u64; 2],
    changed: [u64; 2],
    count: [u64; 3],
}

impl Set {
    /// Does all of `operations` or none. False if they must wait.
    fn apply(&mut self, operations: &[Operation], user: Pid) -> Result<bool, Errno> {
        if operations.iter().any(|operation| usize::from(operation.index) >= self.values.len()) {
            return Err(Errno::FBIG);
        }
        let mut values = self.values.clone();
        for &Operation { index, change, flags } in operations {
            let value = &mut values[usize::from(index)];
            *value = value.checked_add(change).ok_or(Errno::RANGE)?;
            if *value < 0 || (change == 0 && *value != 0) {
                return if flags & NO_WAIT != 0 { Err(Errno::AGAIN) } else { Ok(false) };
            }
        }
        self.values = values;
        for &Operation { index, change, flags } in operations {
            self.users[usize::from(index)] = user;
            if flags & UNDO != 0 {
                let owed = self.undo.entry((user, index.into())).or_default();
                *owed = owed.saturating_sub(change.into());
            }
        }
        Ok(true)
    }

    /// Gives the semaphores from `first` these values, and forgets what was to be undone to them.
    fn assign(&mut self, task: &Task, first: usize, values: &[i16]) -> Result<(), Errno> {
        if values.iter().any(|&value| value < 0) {
            return Err(Errno::RANGE);
        }
        let range = first..first + values.len();
        self.values[range.clone()].copy_from_slice(values);
        self.users[range.clone()].fill(task.process().pid());
        self.undo.retain(|(_, index), _| !range.contains(index));
        self.changed = task.unix_time() / SECOND;
        Ok(())
    }
}

impl Semaphores {
    /// Undoes what `process`, which has ended, did with `SEM_UNDO`.
    pub fn undo(&self, process: Pid) {
        for Set { values, undo, .. } in self.table.lock().sets.values_mut() {
            undo.retain(|&(user, index), owed| {
                if user == process {
                    values[index] = owed.saturating_add(values[index].into()).clamp(0, i16::MAX.into()) as i16;
                }
                user != process
            });
        }
        self.changed.notify_all();
    }
}

/// `semget(2)`.
fn semget(task: &Task, key: i32, count: u32, flags: u32) -> Result<u32, Errno> {
    if count > MAX_SEMAPHORES {
        return Err(Errno::INVAL);
    }
    let mut table = task.job.semaphores.table.lock();
    let sets = table.sets.iter().map(|(&id, set)| (id, set.key, set.values.len() as u64));
    if let Some(id) = ipc::find(sets, key, count.into(), flags)? {
        return Ok(id);
    }
    let id = table.next;
    if table.sets.len() == MAX_SETS || id == i32::MAX as u32 {
        return Err(Errno::NOSPC);
    }
    let (values, users) = (vec![0; count as usize], vec![Pid(0); count as usize]);
    let (mode, changed) = (flags & ipc::MODE, task.unix_time() / SECOND);
    table.sets.insert(id, Set { key, mode, values, users, undo: BTreeMap::new(), operated: 0, changed });
    table.next += 1;
    Ok(id)
}

/// `semtimedop(2)`.
fn semtimedop(
    task: &Task,
    id: u32,
    operations: UserPtr<Operation>,
    count: u32,
    timeout: UserPtr<Timespec>,
) -> Result<(), Errno> {
    let operations = match count {
        0 => return Err(Errno::INVAL),
        1..=MAX_OPERATIONS => operations.read_array(task, count as usize)?,
        _ => return Err(Errno::TOOBIG),
    };
    let timeout = timeout.read_optional(task)?.map(Timespec::nanoseconds).transpose()?;
    let Semaphores { table, changed } = &task.job.semaphores;
    let mut if_absent = Errno::INVAL;
    let mut attempt = || {
        let mut table = table.lock();
        let set = table.sets.get_mut(&id).ok_or(core::mem::replace(&mut if_absent, Errno::IDRM))?;
        let done = set.apply(&operations, task.process().pid())?;
        Ok(done.then(|| set.operated = task.unix_time() / SECOND))
    };
    match task.wait_until(changed, timeout.map(|timeout| task.deadline_in(timeout)), || attempt().transpose()) {
        Ok(done) => done.inspect(|()| changed.notify_all()),
        Err(WaitError::TimedOut) => Err(Errno::AGAIN),
        Err(WaitError::Interrupted) => Err(Errno::RESTART_UNLESS_HANDLED),
    }
}

/// `semctl(2)`, without `IPC_SET` or the counts of waiters.
fn semctl(task: &Task, id: u32, index: u32, command: u32, argument: u64) -> Result<u32, Errno> {
    let Semaphores { table, changed } = &task.job.semaphores;
    let mut table = table.lock();
    let set = table.sets.get_mut(&id).ok_or(Errno::INVAL)?;
    let index = Some(index as usize).filter(|&index| index < set.values.len()).ok_or(Errno::INVAL);
    match command {
        GET_PID => return Ok(set.users[index?].0),
        GET_VALUE => return Ok(set.values[index?] as u32),
        GET_ALL => UserPtr::new(argument).write_array(task, &set.values)?,
        SET_VALUE => set.assign(task, index?, &[i16::try_from(argument as i32).map_err(|_| Errno::RANGE)?])?,
        SET_ALL => set.assign(task, 0, &UserPtr::new(argument).read_array(task, set.values.len())?)?,
        ipc::STAT => {
            let (permissions, count) = (Permissions::new(task, set.key, set.mode), [set.values.len() as u64, 0, 0]);
            let status = Status { permissions, operated: [set.operated, 0], changed: [set.changed, 0], count };
            UserPtr::new(argument).write(task, &status)?;
        }
        ipc::REMOVE => _ = table.sets.remove(&id),
        _ => return Err(Errno::INVAL),
    }
    changed.notify_all();
    Ok(0)
}
