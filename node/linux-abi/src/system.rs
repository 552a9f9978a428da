//! Calls about the node as a whole.

use crate::syscall::Call;
use crate::time::SECOND;
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};
use linux_raw_sys::general::{GRND_INSECURE, GRND_NONBLOCK, GRND_RANDOM};
use zerocopy::{Immutable, IntoBytes};

pub const CALLS: &[Call] = crate::calls![
    uname => uname,
    sysinfo => sysinfo,
    getrandom => getrandom,
];

/// The kernel's release. Programs choose system calls by the number, which is that of the Linux that was followed.
pub const RELEASE: &str = "6.1.0-catamount";

/// The most random bytes that one call gives, as in Linux before 5.18.
const MAX_RANDOM: usize = (32 << 20) - 1;

/// `uname(2)`.
fn uname(task: &Task, names: UserPtr<[[u8; 65]; 6]>) -> Result<(), Errno> {
    let host = task.platform().node().nid.hostname();
    let version = concat!("Catamount ", env!("CARGO_PKG_VERSION"));
    let field = |text: &str| core::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0));
    names.write(task, &["Linux", &host, RELEASE, version, "x86_64", "(none)"].map(field))
}

/// `struct sysinfo`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct SystemInfo {
    uptime: u64,
    loads: [u64; 3],
    total_memory: u64,
    free_memory: u64,
    shared_memory: u64,
    buffers_and_swap: [u64; 3],
    processes: u64,
    high_memory: [u64; 2],
    memory_unit: u64,
}

/// `sysinfo(2)`. Its memory is what the job's ranks on the node have between them.
fn sysinfo(task: &Task, info: UserPtr<SystemInfo>) -> Result<(), Errno> {
    let shares = task.job().ranks().iter().map(|rank| rank.memory().usage());
    let value = SystemInfo {
        uptime: task.platform().now().0.div_ceil(SECOND),
        total_memory: shares.clone().map(|share| share.total).sum(),
        free_memory: shares.map(|share| share.free()).sum(),
        shared_memory: task.job().pool().usage().used,
        processes: task.job().processes().len() as u64,
        memory_unit: 1,
        ..SystemInfo::default()
    };
    info.write(task, &value)
}

/// `getrandom(2)`.
fn getrandom(task: &Task, buffer: UserSlice, flags: u32) -> Result<usize, Errno> {
    if flags & !(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE) != 0 {
        return Err(Errno::INVAL);
    }
    let len = buffer.len().min(MAX_RANDOM);
    let mut block = [0; 256];
    for done in (0..len).step_by(block.len()) {
        let block = &mut block[..(len - done).min(256)];
        task.platform().random(block);
        if let Err(errno) = buffer.skip(done).write(task, block) {
            return if done == 0 { Err(errno) } else { Ok(done) };
        }
    }
    Ok(len)
}
