//! What a handler finds on its stack, laid out as on Linux, since unwinders and runtimes read it.

use super::actions::Action;
use super::{Info, RawInfo, SignalSet};
use crate::platform::{Cpu, Registers};
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use core::mem::offset_of;
use linux_raw_sys::general::{MINSIGSTKSZ, SA_ONSTACK, SA_RESTORER, SS_AUTODISARM, SS_DISABLE, SS_ONSTACK};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What a function may use below its stack pointer.
const RED_ZONE: u64 = 128;

/// The trap, direction and resume flags, which a handler starts without.
const CLEARED_FLAGS: u64 = 1 << 8 | 1 << 10 | 1 << 16;

/// `cs`, `gs`, `fs` and `ss`, as Linux has them.
const SELECTORS: [u16; 4] = [0x33, 0, 0, 0x2b];

// From <asm/sigcontext.h> and <asm/ucontext.h>.
const LEGACY_SIZE: usize = 512;
const DESCRIPTOR_AT: usize = 464;
const MAGIC: u32 = 0x4650_5853;
const END_MAGIC: u32 = 0x4650_5845;
const XSTATE_AND_SS: u64 = 0b11;
const XSAVE_ALIGNMENT: u64 = 64;

/// More than any processor's XSAVE image.
const MAX_IMAGE: usize = 16 << 10;

/// `stack_t`. One of no size is disabled.
#[derive(Debug, Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct AlternateStack {
    base: u64,
    flags: u32,
    padding: u32,
    size: u64,
}

impl AlternateStack {
    fn holds(&self, sp: u64) -> bool {
        sp > self.base && sp - self.base <= self.size
    }

    fn is_in_use(&self, sp: u64) -> bool {
        self.flags & SS_AUTODISARM == 0 && self.holds(sp)
    }

    /// As `sigaltstack` reports it to a thread whose stack pointer is `sp`.
    pub(super) fn report(self, sp: u64) -> Self {
        let in_use = if self.is_in_use(sp) { SS_ONSTACK } else { 0 };
        Self { flags: self.flags | if self.size == 0 { SS_DISABLE } else { in_use }, ..self }
    }

    /// What it becomes when that thread asks for `new`.
    pub(super) fn replace(self, new: Self, sp: u64) -> Result<Self, Errno> {
        match new.flags & !SS_AUTODISARM {
            _ if self.is_in_use(sp) => Err(Errno::PERM),
            SS_DISABLE => Ok(Self::default()),
            0 | SS_ONSTACK if new.size < MINSIGSTKSZ.into() => Err(Errno::NOMEM),
            0 | SS_ONSTACK => Ok(Self { flags: new.flags & SS_AUTODISARM, padding: 0, ..new }),
            _ => Err(Errno::INVAL),
        }
    }
}

/// The exception behind a signal, or zeros.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Trap {
    pub vector: u64,
    pub error: u64,
    pub address: u64,
}

/// The kernel's `struct ucontext`.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Context {
    flags: u64,
    link: u64,
    stack: AlternateStack,
    registers: Registers,
    selectors: [u16; 4],
    error: u64,
    vector: u64,
    old_mask: SignalSet,
    fault_address: u64,
    vector_state: u64,
    reserved: [u64; 8],
    mask: SignalSet,
}

/// `struct rt_sigframe`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Frame {
    return_address: u64,
    context: Context,
    info: RawInfo,
}

/// `struct _fpx_sw_bytes`, which says that a whole XSAVE image follows the legacy area.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Descriptor {
    magic: u32,
    size_with_end: u32,
    features: u64,
    size: u32,
    padding: [u32; 7],
}

/// The most stack that delivering a signal takes.
pub(crate) fn frame_size(cpu: &mut dyn Cpu) -> u64 {
    (cpu.vector_state().len() + size_of::<Frame>()) as u64 + RED_ZONE + 2 * XSAVE_ALIGNMENT
}

/// Saves the thread's state on its stack, and points it at the handler. `mask` is what to block afterwards.
pub(super) fn push(
    task: &Task,
    cpu: &mut dyn Cpu,
    action: &Action,
    info: Info,
    trap: Trap,
    mask: SignalSet,
) -> Result<(), Errno> {
    let mut image = cpu.vector_state();
    let (size, features) = (image.len() as u32, cpu.vector_features());
    let descriptor = Descriptor { magic: MAGIC, size_with_end: size + 4, features, size, padding: [0; 7] };
    image[DESCRIPTOR_AT..LEGACY_SIZE].copy_from_slice(descriptor.as_bytes());
    image.reserve_exact(size_of_val(&END_MAGIC));
    image.extend(END_MAGIC.to_le_bytes());

    let (registers, stack) = (*cpu.registers(), task.local.alternate_stack.get());
    let nested = stack.is_in_use(registers.rsp);
    let switches = action.has(SA_ONSTACK) && stack.size != 0 && !nested;
    let top = if switches { stack.base.wrapping_add(stack.size) } else { registers.rsp.wrapping_sub(RED_ZONE) };
    let vector_state = top.wrapping_sub(image.len() as u64) & !(XSAVE_ALIGNMENT - 1);
    // As after a call: eight bytes short of a multiple of sixteen.
    let at = (vector_state.wrapping_sub(size_of::<Frame>() as u64) & !15).wrapping_sub(8);
    if !action.has(SA_RESTORER) || ((switches || nested) && !stack.holds(at)) {
        return Err(Errno::FAULT);
    }
    let context = Context {
        flags: XSTATE_AND_SS,
        stack: stack.report(registers.rsp),
        registers,
        selectors: SELECTORS,
        error: trap.error,
        vector: trap.vector,
        old_mask: mask,
        fault_address: trap.address,
        vector_state,
        mask,
        ..Context::default()
    };
    UserPtr::new(vector_state).write_array(task, &image)?;
    UserPtr::new(at).write(task, &Frame { return_address: action.restorer, context, info: info.into() })?;

    if stack.flags & SS_AUTODISARM != 0 {
        task.local.alternate_stack.take();
    }
    cpu.set_vector_state(&[]);
    *cpu.registers() = Registers {
        rdi: info.signal.number().into(),
        rsi: at + offset_of!(Frame, info) as u64,
        rdx: at + offset_of!(Frame, context) as u64,
        rax: 0,
        rsp: at,
        rip: action.handler,
        rflags: registers.rflags & !CLEARED_FLAGS,
        ..registers
    };
    Ok(())
}

/// Restores what [`push`] saved, once the handler has returned. Gives the mask.
pub(super) fn pop(task: &Task, cpu: &mut dyn Cpu) -> Result<SignalSet, Errno> {
    let sp = cpu.registers().rsp;
    let context = UserPtr::<Context>::new(sp).read(task)?;
    let image = UserPtr::<u8>::new(context.vector_state);
    let size = match image.non_null().map(|image| image.at(DESCRIPTOR_AT).cast().read(task)).transpose()? {
        Some(Descriptor { magic: MAGIC, size, .. }) => (size as usize).clamp(LEGACY_SIZE, MAX_IMAGE),
        Some(_) => LEGACY_SIZE,
        None => 0,
    };
    cpu.set_vector_state(&image.read_array(task, size)?);
    *cpu.registers() = context.registers;
    let stack = &task.local.alternate_stack;
    stack.set(stack.get().replace(context.stack, sp).unwrap_or(stack.get()));
    Ok(context.mask)
}
