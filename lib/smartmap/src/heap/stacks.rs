//! Stacks that a program takes from `malloc`. Parent and child would both run on one that is in the shared heap, from
//! the `fork` until the child has its copy.

use super::{in_arena, out_of_memory};
use crate::node::anonymous;
use crate::symbols;
use std::ffi::c_int;

/// Room for `fork` and every library's handlers. Only what they touch is backed.
const SPARE_STACK: usize = 8 << 20;

/// Calls `fork` on a stack that is not shared.
pub fn on_private_stack(fork: extern "C" fn() -> libc::pid_t) -> libc::pid_t {
    let mut pid: libc::pid_t = -1;
    if !in_arena((&raw mut pid).cast()) {
        return fork();
    }
    let Some(stack) = anonymous(SPARE_STACK, libc::PROT_READ | libc::PROT_WRITE) else {
        out_of_memory();
        return pid;
    };
    // SAFETY: the stack is new and aligned, the callee preserves r12, and nothing is on the stack once it returns.
    unsafe {
        std::arch::asm!(
            "mov r12, rsp",
            "mov rsp, rdi",
            "call rsi",
            "mov rsp, r12",
            in("rdi") stack.add(SPARE_STACK),
            in("rsi") fork,
            out("r12") _,
            lateout("eax") pid,
            clobber_abi("C"),
        );
        libc::syscall(libc::SYS_munmap, stack, SPARE_STACK);
    }
    pid
}

/// glibc keeps a thread's own record on its stack, and the child of any thread's `fork` rewrites all those records
/// before our handler runs. So in place of a shared stack, a thread gets one of the same size from glibc.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_attr_setstack(attributes: *mut libc::pthread_attr_t, stack: *mut u8, len: usize) -> c_int {
    type SetStack = unsafe extern "C" fn(*mut libc::pthread_attr_t, *mut u8, usize) -> c_int;
    let Some(next) = symbols::hidden(c"pthread_attr_setstack") else { return libc::ENOSYS };
    // SAFETY: that is the function's type, and the caller answers for the arguments.
    unsafe {
        if in_arena(stack) {
            libc::pthread_attr_setstacksize(attributes, len)
        } else {
            symbols::function::<SetStack>(next)(attributes, stack, len)
        }
    }
}
