//! A second stack for each thread, on which the [`witness`](crate::witness) can run when the thread's own is full.

use crate::node::anonymous;
use crate::symbols;
use libc::{pthread_attr_t, pthread_key_t, pthread_t, stack_t};
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;

/// The size of each. Only what handlers touch is backed.
const LEN: usize = 1 << 20;

const NONE: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;

/// Under which each thread keeps its stack, to be released when it ends. It is unset if threads get none.
static KEY: OnceLock<pthread_key_t> = OnceLock::new();

/// What a new thread was asked to run. It travels at the bottom of the thread's second stack.
#[repr(C)]
struct Errand {
    routine: Routine,
    argument: *mut c_void,
}

/// Gives one to this thread, and to each that is made from now on.
pub fn provide() {
    // Looked up now, while no other thread can hold the dynamic linker's lock.
    next_create();
    let mut key = 0;
    // SAFETY: the memory is new, and the key's values will be what `release` expects.
    unsafe {
        allocate().into_iter().for_each(|memory| install(memory));
        if libc::pthread_key_create(&mut key, Some(release)) == 0 {
            KEY.get_or_init(|| key);
        }
    }
}

fn allocate() -> Option<*mut c_void> {
    anonymous(LEN, libc::PROT_READ | libc::PROT_WRITE).map(<*mut u8>::cast)
}

fn current() -> stack_t {
    let mut stack = NONE;
    // SAFETY: it only fills in `stack`.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack
}

/// Makes `memory` this thread's second stack, unless it has one.
///
/// # Safety
/// It is from [`allocate`], and has no other use.
unsafe fn install(memory: *mut c_void) {
    if current().ss_flags & libc::SS_DISABLE != 0 {
        // SAFETY: the caller's promise.
        unsafe { libc::sigaltstack(&stack_t { ss_sp: memory, ss_flags: 0, ss_size: LEN }, ptr::null_mut()) };
    }
}

/// # Safety
/// `memory` is from [`allocate`], and no other thread has it.
unsafe extern "C" fn release(memory: *mut c_void) {
    // SAFETY: it is unmapped only when no handler is on it, or can come to be.
    unsafe {
        if current().ss_sp != memory || libc::sigaltstack(&NONE, ptr::null_mut()) == 0 {
            libc::syscall(libc::SYS_munmap, memory, LEN);
        }
    }
}

fn next_create() -> Create {
    static NEXT: OnceLock<Create> = OnceLock::new();
    // SAFETY: that is the function's type.
    *NEXT.get_or_init(|| unsafe { symbols::function(symbols::next(c"pthread_create").expect("the C library has it")) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the caller answers for the arguments. The memory is the new thread's, if there is one.
    unsafe {
        let Some(memory) = KEY.get().and_then(|_| allocate()) else {
            return next_create()(thread, attributes, routine, argument);
        };
        memory.cast::<Errand>().write(Errand { routine, argument });
        let error = next_create()(thread, attributes, begin, memory);
        if error != 0 {
            release(memory);
        }
        error
    }
}

/// Jumps to the thread's routine, so that `pthread_exit` and cancellation have no frame of ours to unwind.
#[unsafe(naked)]
unsafe extern "C" fn begin(memory: *mut c_void) -> *mut c_void {
    // The push aligns the stack, and an `Errand` is returned in rax and rdx.
    std::arch::naked_asm!("push rax", "call {}", "pop rcx", "mov rdi, rdx", "jmp rax", sym settle)
}

/// # Safety
/// `memory` is what [`pthread_create`] prepared for this thread.
unsafe extern "C" fn settle(memory: *mut c_void) -> Errand {
    // SAFETY: the caller's promise. The errand is read before a handler can overwrite it.
    unsafe {
        let errand = memory.cast::<Errand>().read();
        install(memory);
        KEY.get().map(|&key| libc::pthread_setspecific(key, memory));
        errand
    }
}
