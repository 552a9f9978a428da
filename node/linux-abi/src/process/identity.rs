//! Who a thread is: its ids, its user, its name and its thread pointer.

use super::{Name, Pid, Process};
use crate::platform::{Cpu, Segment};
use crate::signal::Signal;
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use linux_raw_sys::prctl::{
    PR_GET_DUMPABLE, PR_GET_NAME, PR_GET_PDEATHSIG, PR_SET_NAME, PR_SET_PDEATHSIG, PR_SET_PTRACER,
};

pub const CALLS: &[Call] = crate::calls![
    getpid => |task: &Task| task.process.pid.0,
    getppid => |task: &Task| task.process.parent().0,
    gettid => |task: &Task| task.tid().0,
    getpgrp => |task: &Task| task.process.group().0,
    getpgid => |task: &Task, pid| task.find(pid).map(|process| process.group().0),
    getsid => |task: &Task, pid| task.find(pid).map(|process| process.session().0),
    setpgid => setpgid,
    setsid => setsid,
    getuid => id::<USER>,
    geteuid => id::<USER>,
    getgid => id::<GROUP>,
    getegid => id::<GROUP>,
    getresuid => get_three::<USER>,
    getresgid => get_three::<GROUP>,
    setuid => |task: &Task, id| set_three::<USER>(task, id, id, id),
    setgid => |task: &Task, id| set_three::<GROUP>(task, id, id, id),
    setreuid => |task: &Task, real, effective| set_three::<USER>(task, real, effective, UNCHANGED),
    setregid => |task: &Task, real, effective| set_three::<GROUP>(task, real, effective, UNCHANGED),
    setresuid => set_three::<USER>,
    setresgid => set_three::<GROUP>,
    getgroups => getgroups,
    personality => personality,
    prctl => prctl,
    arch_prctl[cpu] => arch_prctl,
];

const USER: bool = true;
const GROUP: bool = false;
const UNCHANGED: u32 = u32::MAX;

// From <asm/prctl.h>.
const SET_GS: u32 = 0x1001;
const SET_FS: u32 = 0x1002;
const GET_FS: u32 = 0x1003;
const GET_GS: u32 = 0x1004;

impl Task {
    /// The process `pid`, which is the caller's if it is 0.
    pub(crate) fn find(&self, pid: u32) -> Result<Arc<Process>, Errno> {
        if pid == 0 { Ok(self.process.clone()) } else { self.job.process(Pid(pid)).ok_or(Errno::SRCH) }
    }

    /// Whether `pid`, as `kill` and `wait4` take it, includes `process`.
    pub(crate) fn selects(&self, pid: i32, process: &Process) -> bool {
        match pid {
            1.. => process.pid == Pid(pid as u32),
            0 => process.group() == self.process.group(),
            -1 => process.pid != self.process.pid,
            _ => process.group() == Pid(pid.unsigned_abs()),
        }
    }
}

/// `setpgid(2)`.
fn setpgid(task: &Task, pid: u32, group: i32) -> Result<(), Errno> {
    let group = u32::try_from(group).map_err(|_| Errno::INVAL)?;
    let (process, own) = (task.find(pid)?, &task.process);
    if process.pid != own.pid && process.parent() != own.pid {
        return Err(Errno::SRCH);
    }
    let group = if group == 0 { process.pid } else { Pid(group) };
    let is_member = |other: &Arc<Process>| other.group() == group && other.session() == own.session();
    if process.session() != own.session() || (group != process.pid && !task.job.processes().iter().any(is_member)) {
        return Err(Errno::PERM);
    }
    process.group.set(group);
    Ok(())
}

/// `setsid(2)`.
fn setsid(task: &Task) -> Result<u32, Errno> {
    let own = &task.process;
    if task.job.processes().iter().any(|process| process.group() == own.pid) {
        return Err(Errno::PERM);
    }
    own.group.set(own.pid);
    own.session.set(own.pid);
    Ok(own.pid.0)
}

/// The user or group id. The real, effective and saved ones are all that of yod's user, and cannot change.
fn id<const OF_USER: bool>(task: &Task) -> u32 {
    let user = &task.job.description().user;
    if OF_USER { user.uid } else { user.gid }
}

/// `getresuid(2)` and `getresgid(2)`.
fn get_three<const OF_USER: bool>(
    task: &Task,
    real: UserPtr<u32>,
    effective: UserPtr<u32>,
    saved: UserPtr<u32>,
) -> Result<(), Errno> {
    [real, effective, saved].iter().try_for_each(|place| place.write(task, &id::<OF_USER>(task)))
}

/// `setresuid(2)` and `setresgid(2)`.
fn set_three<const OF_USER: bool>(task: &Task, real: u32, effective: u32, saved: u32) -> Result<(), Errno> {
    let same = [real, effective, saved].iter().all(|&new| new == UNCHANGED || new == id::<OF_USER>(task));
    if same { Ok(()) } else { Err(Errno::PERM) }
}

/// `getgroups(2)`.
fn getgroups(task: &Task, room: i32, list: UserPtr<u32>) -> Result<usize, Errno> {
    let groups = &task.job.description().user.groups;
    if room != 0 {
        usize::try_from(room).ok().filter(|&room| room >= groups.len()).ok_or(Errno::INVAL)?;
        list.write_array(task, groups)?;
    }
    Ok(groups.len())
}

/// `personality(2)`. Addresses are never randomised, and there is no other variant.
fn personality(_: &Task, persona: u32) -> Result<u32, Errno> {
    const ADDR_NO_RANDOMIZE: u32 = 0x4_0000;
    if [UNCHANGED, 0, ADDR_NO_RANDOMIZE].contains(&persona) { Ok(ADDR_NO_RANDOMIZE) } else { Err(Errno::INVAL) }
}

/// `prctl(2)`.
fn prctl(task: &Task, option: u32, argument: UserPtr<u8>) -> Result<u32, Errno> {
    match option {
        PR_SET_NAME => {
            let name = match argument.read_string(task, size_of::<Name>()) {
                Err(Errno::NAMETOOLONG) => argument.read_array(task, size_of::<Name>())?,
                name => name?,
            };
            task.process.state.lock().own(task).name = Name::new(&name);
        }
        PR_GET_NAME => {
            let name = task.process.state.lock().own(task).name;
            argument.write_array(task, &name.0)?;
        }
        PR_SET_PDEATHSIG => {
            let number = argument.address() as u32;
            task.process.state.lock().orphan_signal = (number != 0).then(|| Signal::new(number)).transpose()?;
        }
        PR_GET_PDEATHSIG => {
            let signal = task.process.state.lock().orphan_signal;
            argument.cast().write(task, &signal.map_or(0u32, |signal| signal.number().into()))?;
        }
        // The processes of a job may always read each other's memory.
        PR_GET_DUMPABLE => return Ok(1),
        PR_SET_PTRACER => {}
        _ => return Err(Errno::INVAL),
    }
    Ok(0)
}

/// `arch_prctl(2)`.
fn arch_prctl(task: &Task, cpu: &mut dyn Cpu, option: u32, argument: UserPtr<u64>) -> Result<(), Errno> {
    match option {
        SET_FS => cpu.set_base(Segment::Fs, argument.address()).map_err(|_| Errno::PERM),
        SET_GS => cpu.set_base(Segment::Gs, argument.address()).map_err(|_| Errno::PERM),
        GET_FS => argument.write(task, &cpu.base(Segment::Fs)),
        GET_GS => argument.write(task, &cpu.base(Segment::Gs)),
        _ => Err(Errno::INVAL),
    }
}
