//! Copying between processes of the job, once, from frame to frame.

use crate::platform::{Access, Space};
use crate::process::Pid;
use crate::syscall::Call;
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use qk_abi::pct::Extent;

pub const CALLS: &[Call] = crate::calls![
    process_vm_readv => transfer::<false>,
    process_vm_writev => transfer::<true>,
    kcmp => kcmp,
];

/// `kcmp(2)`, for address spaces. Open MPI 5 makes it to learn whether it may read a peer's memory.
fn kcmp(task: &Task, one: u32, other: u32, kind: u32) -> Result<u32, Errno> {
    const ADDRESS_SPACE: u32 = 1;
    const UNEQUAL: u32 = 3;
    let [one, other] = [one, other].map(|pid| task.job().process(Pid(pid)).and_then(|process| process.memory()));
    let (one, other) = one.zip(other).ok_or(Errno::SRCH)?;
    (kind == ADDRESS_SPACE).then(|| if Arc::ptr_eq(&one, &other) { 0 } else { UNEQUAL }).ok_or(Errno::INVAL)
}

/// `process_vm_readv(2)`, or with `WRITE` `process_vm_writev(2)`.
fn transfer<const WRITE: bool>(
    task: &Task,
    pid: u32,
    local: UserPtr<UserSlice>,
    local_count: usize,
    remote: UserPtr<UserSlice>,
    remote_count: usize,
    flags: u64,
) -> Result<usize, Errno> {
    if flags != 0 {
        return Err(Errno::INVAL);
    }
    let local = UserSlice::read_iovecs(task, local, local_count)?;
    let remote = UserSlice::read_iovecs(task, remote, remote_count)?;
    let peer = task.job().process(Pid(pid)).and_then(|process| process.memory()).ok_or(Errno::SRCH)?;
    let (own, peer) = (&*task.space(), &**peer.space());
    if WRITE { copy(task, own, &local, peer, &remote) } else { copy(task, peer, &remote, own, &local) }
}

/// Copies until either side ends or has a bad address, which is an error only if nothing was copied.
fn copy(
    task: &Task,
    from: &dyn Space,
    read: &[UserSlice],
    to: &dyn Space,
    written: &[UserSlice],
) -> Result<usize, Errno> {
    let (mut sources, mut targets) = (read.iter().copied(), written.iter().copied());
    let (mut source, mut target) = (UserSlice::default(), UserSlice::default());
    let mut done = 0;
    while refill(&mut source, &mut sources) && refill(&mut target, &mut targets) && !task.is_killed() {
        let step =
            from.translate(source.address(), source.len().min(target.len()) as u64, Access::READ).and_then(|from| {
                let to = to.translate(target.address(), from.len, Access::WRITE)?;
                task.platform().copy_frames(Extent { len: to.len, ..from }, to.start);
                Ok(to.len as usize)
            });
        let Ok(len) = step else { return if done == 0 { Err(Errno::FAULT) } else { Ok(done) } };
        (source, target) = (source.skip(len), target.skip(len));
        done += len;
    }
    Ok(done)
}

/// Replaces `slice`, if it is used up, with the next that has bytes. False if there is none.
fn refill(slice: &mut UserSlice, rest: &mut impl Iterator<Item = UserSlice>) -> bool {
    if slice.is_empty() {
        *slice = rest.find(|next| !next.is_empty()).unwrap_or_default();
    }
    !slice.is_empty()
}
