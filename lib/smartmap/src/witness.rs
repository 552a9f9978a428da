//! On a Linux node, saying where a process crashed, since Linux tells its parent only the signal.
//!
//! A tracer would learn it too, but would shut out debuggers and sanitizers. So a handler stands in for the *default*
//! action of the signals of a crash. A program's own handler replaces it; when the program asks for the default again,
//! as MPIs and Fortran do once they have printed their backtrace, it gets ours. The handler leaves a [`Testimony`] for
//! the PCT, and then lets the signal end the process as it would have.

use crate::{handler_stacks, symbols};
use libc::{SIG_DFL, SIG_IGN, sighandler_t, siginfo_t, ucontext_t};
use std::ffi::{CStr, CString, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, ptr, thread};
use wire::remains::{CRASHES, DEFERENCE, Position, STACK_DEPTH, TESTIFYING, Testimony, WITNESS_VARIABLE};

const PAGE: u64 = 4 << 10;

/// The processor's number for a page fault.
const PAGE_FAULT: u64 = 14;

type Action = libc::sigaction;
type SetAction = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;

static WITNESS: OnceLock<Witness> = OnceLock::new();

/// The program's handler of `SIGSEGV` and its flags, if it asked for no stack of its own.
static DISPLACED: (AtomicUsize, AtomicI32) = (AtomicUsize::new(0), AtomicI32::new(0));

/// How far below a stack pointer the frame of a signal reaches, at the least.
const SIGNAL_FRAME: usize = 1024;

struct Witness {
    testimony: CString,
    /// The file that ranks lock to take their turn at leaving a core.
    turn: CString,
    /// For each of [`CRASHES`], the action before this library was started.
    earlier: [Action; CRASHES.len()],
}

/// Starts watching, if the node asks for it.
pub fn start() {
    // Looked up now, because programs call it in handlers.
    next_sigaction();
    let Some(path) = std::env::var_os(WITNESS_VARIABLE).map(OsStringExt::into_vec) else { return };
    let stem = &path[..path.iter().rposition(|&byte| byte == b'.').unwrap_or(0)];
    let (Ok(turn), Ok(testimony)) = (CString::new(stem), CString::new(&path[..])) else { return };
    let earlier = CRASHES.map(|signal| exchange(signal.into(), None));
    WITNESS.get_or_init(|| Witness { testimony, turn, earlier });
    handler_stacks::provide();
    for (signal, earlier) in CRASHES.into_iter().zip(earlier) {
        match earlier.sa_sigaction {
            SIG_DFL => _ = exchange(signal.into(), Some(&ours())),
            // UCX, for one, has been here first, and will go back to the default behind our back.
            SIG_IGN => {}
            _ => {
                let sa_flags = earlier.sa_flags | libc::SA_SIGINFO | libc::SA_ONSTACK;
                exchange(
                    signal.into(),
                    Some(&Action { sa_sigaction: address_of(around_earlier), sa_flags, ..earlier }),
                );
            }
        }
    }
}

fn address_of(handler: extern "C" fn(c_int, &siginfo_t, &ucontext_t)) -> sighandler_t {
    handler as sighandler_t
}

fn default_action() -> Action {
    // SAFETY: all zeros is the default action, with no flags.
    unsafe { mem::zeroed() }
}

/// What stands in for the default action.
fn ours() -> Action {
    let sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
    let mut action = Action { sa_sigaction: address_of(in_place_of_default), sa_flags, ..default_action() };
    // SAFETY: it fills in the set.
    unsafe { libc::sigfillset(&mut action.sa_mask) };
    action
}

/// Sets the true action, past every library that hides the C library's function, and returns what it was.
fn exchange(signal: c_int, new: Option<&Action>) -> Action {
    unsafe extern "C" {
        fn __sigaction(signal: c_int, new: Option<&Action>, old: &mut Action) -> c_int;
    }
    let mut old = default_action();
    // SAFETY: that is the function's type, and each action that is passed has a handler of the kind that it says.
    unsafe { __sigaction(signal, new, &mut old) };
    old
}

fn next_sigaction() -> SetAction {
    static NEXT: OnceLock<SetAction> = OnceLock::new();
    // SAFETY: that is the function's type.
    *NEXT.get_or_init(|| unsafe { symbols::function(symbols::next(c"sigaction").expect("the C library has it")) })
}

/// What `signal`'s action was before this library was started, if it is being watched.
fn earlier_action(signal: c_int) -> Option<&'static Action> {
    Some(&WITNESS.get()?.earlier[CRASHES.iter().position(|&crash| c_int::from(crash) == signal)?])
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller passes actions or nulls, and what it asked for differs only in where a handler runs.
    unsafe {
        let Some(earlier) = earlier_action(signal) else { return next_sigaction()(signal, new, old) };
        let displaced = (DISPLACED.0.load(Relaxed), DISPLACED.1.load(Relaxed));
        let new = new.as_ref().map(|&new| match new.sa_sigaction {
            SIG_DFL => ours(),
            // Without a stack for its handler, an overflow would end the process unseen.
            handler if signal == libc::SIGSEGV && handler != SIG_IGN && new.sa_flags & libc::SA_ONSTACK == 0 => {
                DISPLACED.0.store(handler, Relaxed);
                DISPLACED.1.store(new.sa_flags, Relaxed);
                let sa_flags = new.sa_flags | libc::SA_SIGINFO | libc::SA_ONSTACK;
                Action { sa_sigaction: address_of(unless_overflow), sa_flags, ..new }
            }
            _ => new,
        });
        let result = next_sigaction()(signal, new.as_ref().map_or(ptr::null(), ptr::from_ref), old);
        match old.as_mut().filter(|_| result == 0) {
            Some(old) if old.sa_sigaction == address_of(in_place_of_default) => *old = default_action(),
            Some(old) if old.sa_sigaction == address_of(around_earlier) => *old = *earlier,
            Some(old) if old.sa_sigaction == address_of(unless_overflow) => {
                (old.sa_sigaction, old.sa_flags) = displaced;
            }
            _ => {}
        }
        result
    }
}

/// The C library's own does not go through `sigaction`.
#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    unsafe extern "C" {
        fn bsd_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    }
    let (new, mut old) =
        (Action { sa_sigaction: handler, sa_flags: libc::SA_RESTART, ..default_action() }, default_action());
    // SAFETY: the caller answers for the handler. `bsd_signal` is another name for the C library's `signal`.
    unsafe {
        if earlier_action(signal).is_none() || handler == libc::SIG_ERR {
            return bsd_signal(signal, handler);
        }
        if sigaction(signal, &new, &mut old) == 0 { old.sa_sigaction } else { libc::SIG_ERR }
    }
}

extern "C" fn in_place_of_default(signal: c_int, info: &siginfo_t, context: &ucontext_t) {
    testify(signal, info, context);
    exchange(signal, Some(&default_action()));
    // SAFETY: it sends this thread the same signal, which comes once this handler has returned. A core file then shows
    // the thread as it was.
    unsafe {
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, libc::getpid(), libc::gettid(), signal, info) != 0 {
            libc::raise(signal);
        }
    }
}

/// Linux ends a process whose handler has no room on the stack. Run on ours, one that returns would fault for ever.
extern "C" fn unless_overflow(signal: c_int, info: &siginfo_t, context: &ucontext_t) {
    let sp = context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize;
    let is_nested = sp.wrapping_sub(context.uc_stack.ss_sp as usize) < context.uc_stack.ss_size;
    // SAFETY: the call writes only where the signal's frame would have gone, and fails if that is not mapped. The
    // handler is one that the program set.
    unsafe {
        if is_nested || libc::syscall(libc::SYS_time, sp.wrapping_sub(SIGNAL_FRAME)) != -1 {
            call(DISPLACED.0.load(Relaxed), signal, info, context);
        } else {
            in_place_of_default(signal, info, context);
        }
    }
}

/// # Safety
/// `handler` is a signal's handler.
unsafe fn call(handler: sighandler_t, signal: c_int, info: *const siginfo_t, context: *const ucontext_t) {
    type Handler = extern "C" fn(c_int, *const siginfo_t, *const ucontext_t);
    // SAFETY: on this processor, one that takes only the signal may be given all three arguments.
    unsafe { mem::transmute::<sighandler_t, Handler>(handler)(signal, info, context) }
}

extern "C" fn around_earlier(signal: c_int, info: &siginfo_t, context: &ucontext_t) {
    let Some(earlier) = earlier_action(signal) else { return };
    // SAFETY: this stands in only for a handler.
    unsafe { call(earlier.sa_sigaction, signal, info, context) };
    if exchange(signal, None).sa_sigaction == SIG_DFL {
        testify(signal, info, context);
    }
}

/// Leaves the testimony of a process that is about to end, and settles whether it leaves a core. It makes only system
/// calls.
fn testify(signal: c_int, info: &siginfo_t, context: &ucontext_t) {
    static DYING: AtomicI32 = AtomicI32::new(0);
    let Some(witness) = WITNESS.get() else { return };
    let register = |index: c_int| context.uc_mcontext.gregs[index as usize] as u64;
    let position = Position { pc: register(libc::REG_RIP), sp: register(libc::REG_RSP), bp: register(libc::REG_RBP) };
    // SAFETY: the ids are always there to be asked for, and any `siginfo_t` has the bytes of a sender.
    let (pid, tid, sender) = unsafe {
        libc::syscall(libc::SYS_getppid, TESTIFYING);
        (libc::getpid(), libc::gettid(), info.si_pid())
    };
    if DYING.swap(pid, Relaxed) == pid {
        // Another thread has crashed too, and is about to end both.
        return thread::sleep(Duration::from_secs(60));
    }
    // What a handler raises comes as it returns, with the registers of its fault. `syscall` leaves `rip` in `rcx`.
    let is_raised_again = info.si_code <= 0 && sender == pid && register(libc::REG_RCX) != position.pc;
    let can_be_fault = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP].contains(&signal);
    let touched = if register(libc::REG_TRAPNO) == PAGE_FAULT { register(libc::REG_CR2) } else { position.pc };
    let address = (can_be_fault && (info.si_code > 0 || is_raised_again)).then_some(touched);
    let (is_first_thread, signal) = (tid == pid, signal as u8);
    write(&witness.testimony, Testimony { pid, is_first_thread, signal, address, position, ..Testimony::default() });
    take_turn(&witness.turn);
}

fn write(path: &CStr, mut testimony: Testimony) {
    // SAFETY: the calls are given a C string and buffers of the lengths that they are told. The stack's pages are read
    // only by Linux, which refuses those that are not there.
    unsafe {
        let file = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_CLOEXEC, 0o600);
        libc::lseek(file, Testimony::BYTES as i64, libc::SEEK_SET);
        let first = testimony.position.sp & !(PAGE - 1);
        for page in (first..first.saturating_add(STACK_DEPTH)).step_by(PAGE as usize) {
            match libc::write(file, page as *const c_void, PAGE as usize) == PAGE as isize {
                true if testimony.stack_len == 0 => (testimony.stack_start, testimony.stack_len) = (page, PAGE),
                true => testimony.stack_len += PAGE,
                false if testimony.stack_len == 0 => {}
                false => break,
            }
        }
        let maps = libc::open(c"/proc/thread-self/maps".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        let mut buffer = [0u8; 512];
        while let len @ 1.. = libc::read(maps, buffer.as_mut_ptr().cast(), buffer.len()) {
            libc::write(file, buffer.as_ptr().cast(), len as usize);
        }
        libc::pwrite(file, testimony.to_bytes().as_ptr().cast(), Testimony::BYTES, 0);
    }
}

/// Lets only the job's first crash leave a core file. Later ones would replace it, and be killed part way.
///
/// The first holds the lock until it has ended, which is after its file is written.
fn take_turn(path: &CStr) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls are given a C string, a limit to fill in, and one byte.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_CORE, &mut limit) != 0 || limit.rlim_cur == 0 {
            return;
        }
        let file = libc::open(path.as_ptr(), libc::O_WRONLY | libc::O_CREAT | libc::O_CLOEXEC, 0o600);
        libc::flock(file, libc::LOCK_EX);
        if libc::lseek(file, 0, libc::SEEK_END) <= 0 {
            libc::write(file, c"".as_ptr().cast(), 1);
        } else {
            libc::close(file);
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            thread::sleep(DEFERENCE);
        }
    }
}
