//! The system that the PE runs on.

use qk_abi::layout::{NODE_PAGE, NodePage};
use std::env;
use std::sync::atomic::Ordering::Relaxed;
use wire::smartmap::{Launch, VARIABLE};

/// A node's system.
#[derive(Clone, Copy)]
pub enum Host {
    Qk,
    /// With what the PCT said, unless `-smartmap off` was given or there is no yod.
    Linux(Option<Launch>),
}

impl Host {
    pub fn find() -> Self {
        if launcher::is_on_qk() {
            Self::Qk
        } else {
            Self::Linux(env::var(VARIABLE).ok().and_then(|text| text.parse().ok()))
        }
    }

    /// Whether there are fewer real cores than PEs.
    pub fn is_crowded(self) -> bool {
        match self {
            // SAFETY: QK maps this page in every process, for good.
            Self::Qk => unsafe { &*(NODE_PAGE as *const NodePage) }.crowded.load(Relaxed) != 0,
            Self::Linux(launch) => launch.is_some_and(|launch| launch.crowded),
        }
    }

    /// Whether pages may be large.
    pub fn wants_large_pages(self) -> bool {
        !matches!(self, Self::Linux(Some(Launch { small_pages: true, .. })))
    }

    /// The most memory that one of the node's `count` PEs can have.
    pub fn share(self, count: u32) -> usize {
        if let Self::Linux(Some(launch @ Launch { limited: false, .. })) = self {
            return launch.layout.share as usize;
        }
        // SAFETY: all zeros is a valid `sysinfo`, which is all that the call writes.
        let info = unsafe {
            let mut info: libc::sysinfo = std::mem::zeroed();
            libc::sysinfo(&mut info);
            info
        };
        info.totalram as usize * info.mem_unit as usize / count as usize
    }
}

/// Takes the rank's SMARTMAP slot on QK, unless the user has turned SMARTMAP off, and returns the slot's address.
pub fn attach() -> Option<usize> {
    env::var("LD_PRELOAD").ok().filter(|list| list.contains("libsmartmap"))?;
    // SAFETY: the call takes no arguments, and changes no mapping of ours.
    let local = u32::try_from(unsafe { libc::syscall(qk_abi::smartmap::ATTACH as libc::c_long) }).ok()?;
    Some(qk_abi::smartmap::remote(local, 0) as usize)
}

/// Forgets what this core knew of the peers' mappings on QK. Once is enough, as symmetric memory only ever grows.
pub fn flush() {
    // SAFETY: the call takes no arguments, and only flushes a TLB.
    unsafe { libc::syscall(qk_abi::smartmap::FLUSH as libc::c_long) };
}

/// The process's soft limit on `resource`.
pub fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: it writes only `limit`.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit.rlim_cur
}
