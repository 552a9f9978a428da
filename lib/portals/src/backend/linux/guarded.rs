//! Access to addresses that a program gave, which fails where an ordinary one would end the process.
//!
//! Asking the kernel would cost a system call for each message. Instead a few instructions do all such access, and a
//! signal handler makes them return a failure if they fault. It passes every other fault on to the handler that was
//! there before. A program that later sets a handler of its own gets these faults too.

use engine::{Fault, Region};
use libc::{SA_ONSTACK, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGBUS, SIGSEGV, sigaction, siginfo_t};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

/// The signals that a bad address raises.
pub const SIGNALS: [c_int; 2] = [SIGSEGV, SIGBUS];

const PAGE: u64 = 4096;

/// What was done about each of [`SIGNALS`] before.
static EARLIER: OnceLock<[sigaction; 2]> = OnceLock::new();

// None of these touches the stack, so `catamount_fault` can return for any. A word is moved by one instruction, as a
// thread that waits for its value must not see a part of it.
std::arch::global_asm!(
    ".pushsection .text.catamount_guarded, \"ax\"",
    ".globl catamount_copy, catamount_touch, catamount_exchange, catamount_fault",
    ".hidden catamount_copy, catamount_touch, catamount_exchange, catamount_fault",
    "catamount_copy:",
    "    cmp rdx, 8",
    "    je 8f",
    "    cmp rdx, 4",
    "    je 4f",
    "    cmp rdx, 2",
    "    je 2f",
    "    mov rcx, rdx",
    "    rep movsb",
    "    jmp 9f",
    "2:  mov ax, [rsi]",
    "    mov [rdi], ax",
    "    jmp 9f",
    "4:  mov eax, [rsi]",
    "    mov [rdi], eax",
    "    jmp 9f",
    "8:  mov rax, [rsi]",
    "    mov [rdi], rax",
    "    jmp 9f",
    "catamount_touch:",
    "    mov al, [rdi]",
    "    test sil, sil",
    "    jz 9f",
    "    lock or byte ptr [rdi], 0",
    "    jmp 9f",
    "catamount_exchange:",
    "    mov rax, [rsi]",
    "    lock cmpxchg [rdi], rdx",
    "    mov [rsi], rax",
    "9:  mov eax, 1",
    "    ret",
    "catamount_fault:",
    "    xor eax, eax",
    "    ret",
    ".popsection",
);

unsafe extern "C" {
    fn catamount_copy(to: u64, from: u64, length: u64) -> bool;
    fn catamount_touch(address: u64, write: bool) -> bool;
    fn catamount_exchange(address: u64, expected: &mut u64, new: u64) -> bool;
    fn catamount_fault() -> bool;
}

fn outcome(is_done: bool) -> Result<(), Fault> {
    if is_done { Ok(()) } else { Err(Fault) }
}

/// Copies `length` bytes.
///
/// # Safety
/// Whatever is mapped at `to` may be overwritten.
#[inline]
pub unsafe fn copy(to: u64, from: u64, length: u64) -> Result<(), Fault> {
    // SAFETY: The caller's promise.
    outcome(unsafe { catamount_copy(to, from, length) })
}

/// Replaces the word at `address` if it is `old`, and returns what it was.
///
/// # Safety
/// Whatever is mapped there may be overwritten.
pub unsafe fn compare_exchange(address: u64, mut old: u64, new: u64) -> Result<u64, Fault> {
    // SAFETY: The caller's promise.
    outcome(unsafe { catamount_exchange(address, &mut old, new) }).map(|()| old)
}

/// Checks that all of `region` can be read. If `write`, it checks that its two ends can be written too: trying every
/// page would take each one's first cache line from whoever has it.
pub fn check(region: Region, write: bool) -> Result<(), Fault> {
    let Some(span) = region.length.checked_sub(1) else { return Ok(()) };
    let (first, last) = (region.start, region.start.checked_add(span).ok_or(Fault)?);
    // SAFETY: It changes nothing.
    let touch = |address, write| outcome(unsafe { catamount_touch(address, write) });
    touch(first, write)?;
    (first / PAGE + 1..last / PAGE).try_for_each(|page| touch(page * PAGE, false))?;
    if first / PAGE == last / PAGE { Ok(()) } else { touch(last, write) }
}

/// Sets the handler, once.
pub fn install() {
    let current = |signal| {
        // SAFETY: Zeros are a valid action, and the call only fills it in.
        unsafe {
            let mut action: sigaction = mem::zeroed();
            sigaction(signal, ptr::null(), &mut action);
            action
        }
    };
    if EARLIER.set(SIGNALS.map(current)).is_err() {
        return;
    }
    for (signal, earlier) in SIGNALS.into_iter().zip(EARLIER.wait()) {
        let sa_flags = earlier.sa_flags & !SA_RESETHAND | SA_SIGINFO | SA_ONSTACK;
        let ours = sigaction { sa_sigaction: on_fault as *const () as usize, sa_flags, ..*earlier };
        // SAFETY: The handler has the form that `SA_SIGINFO` asks for.
        unsafe { sigaction(signal, &ours, ptr::null_mut()) };
    }
}

/// # Safety
/// The arguments are those that the kernel gives a handler.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let guarded = catamount_copy as *const () as i64..catamount_fault as *const () as i64;
    let earlier = &EARLIER.wait()[usize::from(signal == SIGNALS[1])];
    // SAFETY: The caller's promise. An earlier handler has the form that its flags say.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        let next = &raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_RIP as usize];
        if !was_sent && guarded.contains(&*next) {
            *next = guarded.end;
        } else if was_sent && earlier.sa_sigaction == SIG_IGN {
        } else if [SIG_DFL, SIG_IGN].contains(&earlier.sa_sigaction) || earlier.sa_flags & SA_RESETHAND != 0 {
            // The instruction faults again, as if we had never been here.
            sigaction(signal, earlier, ptr::null_mut());
            if was_sent {
                libc::raise(signal);
            }
        } else if earlier.sa_flags & SA_SIGINFO != 0 {
            let handler: extern "C" fn(c_int, *mut siginfo_t, *mut c_void) = mem::transmute(earlier.sa_sigaction);
            handler(signal, info, context);
        } else {
            mem::transmute::<usize, extern "C" fn(c_int)>(earlier.sa_sigaction)(signal);
        }
    }
}
