//! Holding back the program's other threads while its global variables move, so that no write of theirs is lost.
//!
//! The pages are read-only meanwhile, and a thread that writes to them waits in a handler of `SIGSEGV`.

use super::pages::{READ_WRITE, protect};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};
use std::{mem, ptr};

static FROZEN: AtomicBool = AtomicBool::new(false);

/// What our handler replaced.
static FORMER: OnceLock<libc::sigaction> = OnceLock::new();

/// A fault's signal may come any time after the thaw, so the handler stays and has each fault tried again. Each thread
/// needs that once. A fault that comes back more often than this is the program's own.
static RETRIES: AtomicIsize = AtomicIsize::new(1 << 12);

/// `si_code` for an access that the page's protection forbids.
const SEGV_ACCERR: c_int = 2;

/// Runs `work`, which writes to no global variable of the program's, while nothing can change `pages`.
pub fn while_frozen(pages: &Range<usize>, work: impl FnOnce() -> bool) -> bool {
    if !std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        FORMER.get_or_init(install);
    }
    // SAFETY: all zeros is a valid set of signals. This thread's handlers wait too, and the pages end as they began.
    unsafe {
        let (mut all, mut former) = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut former);
        FROZEN.store(true, SeqCst);
        let is_done = protect(pages, libc::PROT_READ) && work();
        protect(pages, READ_WRITE);
        FROZEN.store(false, SeqCst);
        libc::pthread_sigmask(libc::SIG_SETMASK, &former, ptr::null_mut());
        is_done
    }
}

fn install() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the type that its flags say.
    unsafe {
        let (mut ours, mut former): (libc::sigaction, _) = mem::zeroed();
        ours.sa_sigaction = on_fault as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGSEGV, &ours, &mut former);
        former
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel has filled it in.
    let cause = unsafe { (*info).si_code };
    while FROZEN.load(SeqCst) {
        // SAFETY: it has no preconditions.
        unsafe { libc::syscall(libc::SYS_sched_yield) };
    }
    if let Some(former) = FORMER.get().filter(|_| cause != SEGV_ACCERR || RETRIES.fetch_sub(1, SeqCst) <= 0) {
        // SAFETY: that was the action before. A fault happens again by itself, but a signal that was sent does not.
        unsafe {
            libc::sigaction(signal, former, ptr::null_mut());
            if cause <= libc::SI_USER {
                libc::raise(signal);
            }
        }
    }
}
