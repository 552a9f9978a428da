//! Running user code as a call that returns why it stopped.

use super::{PerCore, tables, this, vector::Xmm};
use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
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
/// The non-maskable interrupt's.
pub(super) const NMI: u8 = 2;
const DOUBLE_FAULT: u8 = 8;
const GENERAL_PROTECTION: u8 = 13;
const MACHINE_CHECK: u8 = 18;
const FIRST_INTERRUPT: u8 = 32;

/// In [`Frame::vector`], for no trap.
const NONE: u64 = u64::MAX;

/// The flags that user code may set: the arithmetic ones, trap, direction, alignment check and ID.
const USER_FLAGS: u64 = 0x0024_0dd5;
/// The flags that are always set in ring 3.
const FIXED_FLAGS: u64 = RFlags::INTERRUPT_FLAG.bits() | 2;

static EXPECTS_STRAY_NMIS: AtomicBool = AtomicBool::new(false);
static STRAY_NMIS: AtomicU64 = AtomicU64::new(0);

/// A thread's registers while it is in ring 0.
#[repr(C, align(16))]
pub struct Frame {
    /// The general ones.
    pub registers: Registers,
    /// The XMM ones.
    pub xmm: Xmm,
    kernel_rsp: u64,
    /// The trap that has yet to be looked at, and its error code.
    vector: u64,
    error: u64,
}

/// What stopped user code, other than a system call.
pub enum Trap {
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
    traps = const offset_of!(PerCore, traps),
    r11 = const offset_of!(Frame, registers.r11),
    rdi = const offset_of!(Frame, registers.rdi),
    rcx = const offset_of!(Frame, registers.rcx),
    rsp = const offset_of!(Frame, registers.rsp),
    rip = const offset_of!(Frame, registers.rip),
    rflags = const offset_of!(Frame, registers.rflags),
    xmm = const offset_of!(Frame, xmm),
    kernel_rsp = const offset_of!(Frame, kernel_rsp),
    error = const offset_of!(Frame, error),
    vector = const offset_of!(Frame, vector),
    user_code = const tables::USER_CODE,
    user_data = const tables::USER_DATA,
    fatal = sym fatal,
    stopping = sym super::power::STOPPING,
    expects_stray_nmis = sym EXPECTS_STRAY_NMIS,
    stray_nmis = sym STRAY_NMIS,
);

unsafe extern "C" {
    fn run_user(frame: &mut Frame) -> Option<&Registers>;
    fn resume_user(frame: &mut Frame) -> Option<&Registers>;
    #[link_name = "syscall_entry"]
    static SYSCALL_ENTRY: u8;
    #[link_name = "trap_stubs"]
    static STUBS: [[u8; 16]; 256];
}

/// Makes a non-maskable interrupt fatal only if the chipset reports an error. Real boards raise others now and then,
/// whereas a local node gets one only from somebody who wants it stopped.
pub fn expect_stray_nmis() {
    EXPECTS_STRAY_NMIS.store(true, Relaxed);
}

/// How many non-maskable interrupts have come since the last call, for no reason that the chipset gave.
pub fn take_stray_nmis() -> u64 {
    STRAY_NMIS.swap(0, Relaxed)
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
        Self { registers: Registers::default(), xmm: [0; _], kernel_rsp: 0, vector: NONE, error: 0 }
    }

    /// Makes the registers fit for ring 3, and this the frame that the calling core's traps fill. Fails with what the
    /// processor would raise if they cannot be.
    pub fn install(&mut self) -> Result<(), Trap> {
        self.registers.rflags = self.registers.rflags & USER_FLAGS | FIXED_FLAGS;
        // Returning to an address that is not canonical would fault in ring 0.
        if self.registers.rip >> 47 != 0 {
            return Err(Trap::Exception { vector: GENERAL_PROTECTION, error: 0, address: 0 });
        }
        this().frame.store((&raw mut *self).wrapping_byte_add(size_of::<Registers>()), Relaxed);
        Ok(())
    }

    /// Runs user code from these registers until it traps, unless the core has been alerted. Gives the registers if it
    /// made a system call.
    ///
    /// # Safety
    /// Unless the core has been alerted, this must be the frame that it installed last, changed since only by traps and
    /// in `rax`, and the core's page tables must show to ring 3 only what the thread may reach.
    #[inline]
    pub unsafe fn run(&mut self) -> Option<&Registers> {
        // SAFETY: the caller vouches for the frame and the tables.
        unsafe { run_user(self) }
    }

    /// As [`run`](Self::run), but quicker, and leaving `rcx` and `r11` as the end of a system call does.
    ///
    /// # Safety
    /// As for `run`.
    #[inline]
    pub unsafe fn resume(&mut self) -> Option<&Registers> {
        // SAFETY: the caller vouches for the frame and the tables.
        unsafe { resume_user(self) }
    }

    /// What stopped user code, if that has not been asked yet.
    pub fn take_trap(&mut self) -> Option<Trap> {
        let (vector, error) = (u8::try_from(core::mem::replace(&mut self.vector, NONE)).ok()?, self.error as u32);
        Some(match vector {
            DOUBLE_FAULT | MACHINE_CHECK => fatal(&[vector.into(), self.error, self.registers.rip]),
            FIRST_INTERRUPT.. => Trap::Interrupt(vector),
            PAGE_FAULT => Trap::Exception { vector, error, address: Cr2::read_raw() },
            _ => Trap::Exception { vector, error, address: 0 },
        })
    }
}

/// A trap that the node cannot survive.
extern "C" fn fatal(&[vector, error, rip]: &[u64; 3]) -> ! {
    match vector as u8 {
        NMI if EXPECTS_STRAY_NMIS.load(Relaxed) => panic!("the chipset reports a bus or memory error at {rip:#x}"),
        NMI => panic!("non-maskable interrupt at {rip:#x}"),
        MACHINE_CHECK => panic!("machine check at {rip:#x}"),
        PAGE_FAULT => panic!("page fault at {rip:#x}, touching {:#x} (error {error:#x})", Cr2::read_raw()),
        _ => panic!("exception {vector} at {rip:#x} (error {error:#x})"),
    }
}
