//! What System V's shared memory and semaphores have in common, from `<linux/ipc.h>`. The ranks of a node are one
//! user, so modes are kept but not checked.

use crate::{Task, errno::Errno};
use zerocopy::{Immutable, IntoBytes};

/// The key that never finds anything.
pub const PRIVATE: i32 = 0;

/// The bits of a `get` call's flags that are permissions.
pub const MODE: u32 = 0o777;
const CREATE: u32 = 0o1000;
const EXCLUSIVE: u32 = 0o2000;

/// `IPC_RMID`.
pub const REMOVE: u32 = 0;
/// `IPC_STAT`.
pub const STAT: u32 = 2;

/// `struct ipc64_perm`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct Permissions {
    key: i32,
    owner: [u32; 2],
    creator: [u32; 2],
    mode: u32,
    reserved: [u64; 3],
}

impl Permissions {
    pub fn new(task: &Task, key: i32, mode: u32) -> Self {
        let user = &task.job().description().user;
        let owner = [user.uid, user.gid];
        Self { key, owner, creator: owner, mode, reserved: [0; 3] }
    }
}

/// The id that a `get` call finds among `objects`, each an id, a key and a size. `None` if it is to make one.
pub fn find(
    mut objects: impl Iterator<Item = (u32, i32, u64)>,
    key: i32,
    size: u64,
    flags: u32,
) -> Result<Option<u32>, Errno> {
    match objects.find(|&(_, its_key, _)| key != PRIVATE && its_key == key) {
        Some(_) if flags & CREATE != 0 && flags & EXCLUSIVE != 0 => Err(Errno::EXIST),
        Some((_, _, its_size)) if size > its_size => Err(Errno::INVAL),
        Some((id, _, _)) => Ok(Some(id)),
        None if key != PRIVATE && flags & CREATE == 0 => Err(Errno::NOENT),
        None if size == 0 => Err(Errno::INVAL),
        None => Ok(None),
    }
}
