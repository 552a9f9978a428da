//! Running user code as a call that returns why it stopped.

use super::{PerCore, tables, this, vector::Xmm};
use core::mem::offset_of;
use core::sync::atomic::Ordering::Relaxed;
use linux_abi::platform::Registers;
use x86_64::registers::control::Cr2;
use x86_64::registers::rflags::RFlags;

/// The local timer's vector.
pub const TIMER: u8 = 0xf0;
/// The vector of [`PerCore::alert`].
pub const ALERT: u8 = 0xf1;
/// The NIC's vector.
pub const NIC: u8 = 0x40;
/// The vector of an interrupt that was withdrawn, and needs no ending.
pub const SPURIOUS: u8 = 0xff;

/// The page fault's vector.
pub const PAGE_FAULT: u8 = 14;
const NMI: u8 = 2;
const DOUBLE_FAULT: u8 = 8;
const GENERAL_PROTECTION: u8 = 13;
const MACHINE_CHECK: u8 = 18;
const FIRST_INTERRUPT: u8 = 32;

// What `run_user` returns besides vectors.
const SYSCALL: u32 = 256;
const ATTEND: u32 = 257;

/// The flags that user code may set: the arithmetic ones, trap, direction, alignment check and ID.
const USER_FLAGS: u64 = 0x0024_0dd5;
/// The flags that are always set in ring 3.
const FIXED_FLAGS: u64 = RFlags::INTERRUPT_FLAG.bits() | 2;

/// A thread's registers while it is in ring 0.
#[repr(C, align(16))]
pub struct Frame {
    /// The general ones.
    pub registers: Registers,
    /// The XMM ones.
    pub xmm: Xmm,
    kernel_rsp: u64,
    error: u64,
    iret: [u64; 5],
}

/// Why user code stopped.
pub enum Trap {
    /// It made a system call.
    Syscall,
    /// It did not start, because the core has been alerted.
    Alerted,
    /// An interrupt came, and has yet to be ended.
    Interrupt(u8),
    /// It raised an exception.
    Exception {
        /// Which.
        vector: u8,
        /// The error code.
        error: u32,
        /// The address, for a page fault.
        address: u64,
    },
}

core::arch::global_asm!(
    include_str!("trap.s"),
    frame = const offset_of!(PerCore, frame),
    scratch = const offset_of!(PerCore, scratch),
    in_user = const offset_of!(PerCore, in_user),
    attention = const offset_of!(PerCore, attention),
    rsp = const offset_of!(Frame, registers.rsp),
    xmm = const offset_of!(Frame, xmm),
    kernel_rsp = const offset_of!(Frame, kernel_rsp),
    error = const offset_of!(Frame, error),
    iret_end = const offset_of!(Frame, iret) + size_of::<[u64; 5]>(),
    user_code = const tables::USER_CODE,
    user_data = const tables::USER_DATA,
    syscall = const SYSCALL,
    attend = const ATTEND,
    fatal = sym fatal,
);

unsafe extern "C" {
    fn run_user(frame: &mut Frame) -> u32;
    #[link_name = "syscall_entry"]
    static SYSCALL_ENTRY: u8;
    #[link_name = "trap_stubs"]
    static STUBS: [[u8; 16]; 256];
}

/// Where `syscall` goes.
pub(super) fn syscall_entry() -> u64 {
    (&raw const SYSCALL_ENTRY) as u64
}

/// Where `vector` goes.
pub(super) fn stub(vector: usize) -> u64 {
    (&raw const STUBS).cast::<[u8; 16]>().wrapping_add(vector) as u64
}

impl Frame {
    /// All zeros.
    pub fn new() -> Self {
        Self { registers: Registers::default(), xmm: [0; _], kernel_rsp: 0, error: 0, iret: [0; _] }
    }

    /// Makes this the frame that the calling core's traps fill.
    pub fn install(&mut self) {
        this().frame.store((&raw mut *self).wrapping_byte_add(size_of::<Registers>()), Relaxed);
    }

    /// Runs user code from these registers until it traps, unless the core has been alerted.
    ///
    /// # Safety
    /// Unless the core has been alerted, this must be the frame that it installed last, and its page tables must show
    /// to ring 3 only what the thread may reach.
    #[inline]
    pub unsafe fn run(&mut self) -> Trap {
        self.registers.rflags = self.registers.rflags & USER_FLAGS | FIXED_FLAGS;
        // Returning to an address that is not canonical would fault in ring 0.
        if self.registers.rip >> 47 != 0 {
            return Trap::Exception { vector: GENERAL_PROTECTION, error: 0, address: 0 };
        }
        // SAFETY: the flags and the address are fit for ring 3, and the caller vouches for the rest.
        match unsafe { run_user(self) } {
            SYSCALL => Trap::Syscall,
            ATTEND => Trap::Alerted,
            vector => self.classify(vector as u8),
        }
    }

    #[cold]
    fn classify(&self, vector: u8) -> Trap {
        match vector {
            NMI | DOUBLE_FAULT | MACHINE_CHECK => fatal(&[vector.into(), self.error, self.registers.rip]),
            FIRST_INTERRUPT.. => Trap::Interrupt(vector),
            PAGE_FAULT => Trap::Exception { vector, error: self.error as u32, address: Cr2::read_raw() },
            _ => Trap::Exception { vector, error: self.error as u32, address: 0 },
        }
    }
}

/// A trap that the node cannot survive.
extern "C" fn fatal(&[vector, error, rip]: &[u64; 3]) -> ! {
    match vector as u8 {
        NMI => panic!("non-maskable interrupt at {rip:#x}"),
        MACHINE_CHECK => panic!("machine check at {rip:#x}"),
        PAGE_FAULT => panic!("page fault at {rip:#x}, touching {:#x} (error {error:#x})", Cr2::read_raw()),
        _ => panic!("exception {vector} at {rip:#x} (error {error:#x})"),
    }
}
