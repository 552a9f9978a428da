//! The descriptor tables and registers that say where traps go.

use super::trap;
use crate::memory;
use alloc::boxed::Box;
use spin::Once;
use x86_64::PrivilegeLevel;
use x86_64::VirtAddr;
use x86_64::instructions::segmentation::{CS, DS, ES, SS, Segment};
use x86_64::instructions::tables::load_tss;
use x86_64::registers::model_specific::{LStar, Msr, SFMask, Star};
use x86_64::registers::rflags::RFlags;
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable, SegmentSelector};
use x86_64::structures::idt::{Entry, HandlerFunc};
use x86_64::structures::tss::TaskStateSegment;

/// The selectors of ring 3, which are Linux's: programs can see them.
pub const USER_DATA: u16 = 0x2b;
/// See [`USER_DATA`].
pub const USER_CODE: u16 = 0x33;

/// Where `syscall` goes in 32-bit mode, which no code segment here allows.
const CSTAR: u32 = 0xc000_0083;

/// Every trap switches stacks, since compiled code may keep data below its stack pointer. The entry code needs a few
/// words, and a panic the rest.
const TRAP_STACK: usize = 8 << 10;

/// Traps that can strike inside the entry code get a second stack: debug, double fault and machine check.
const NESTING: [usize; 3] = [1, 8, 18];
/// It can strike inside those too, and returns, so it gets a third.
const NMI: usize = trap::NMI as usize;
const BREAKPOINT: usize = 3;

static IDT: Once<[Entry<HandlerFunc>; 256]> = Once::new();

/// Loads tables of its own on the calling core.
pub fn load() {
    let mut tss = TaskStateSegment::new();
    for stack in 0..3 {
        tss.interrupt_stack_table[stack] = VirtAddr::new(memory::stack(TRAP_STACK) as u64);
    }
    let gdt = Box::leak(Box::new(GlobalDescriptorTable::new()));
    let code = gdt.append(Descriptor::kernel_code_segment());
    let data = gdt.append(Descriptor::kernel_data_segment());
    let task = gdt.append(Descriptor::tss_segment(Box::leak(Box::new(tss))));
    let user_data = gdt.append(Descriptor::user_data_segment());
    let user_code = gdt.append(Descriptor::user_code_segment());
    assert_eq!((user_data.0, user_code.0), (USER_DATA, USER_CODE));
    gdt.load();
    // SAFETY: the selectors come from the table just loaded, which is leaked, and the interrupt table is a static.
    unsafe {
        CS::set_reg(code);
        SS::set_reg(data);
        DS::set_reg(SegmentSelector::NULL);
        ES::set_reg(SegmentSelector::NULL);
        load_tss(task);
        let idt = IDT.call_once(|| core::array::from_fn(gate));
        let limit = (size_of_val(idt) - 1) as u16;
        x86_64::instructions::tables::lidt(&DescriptorTablePointer { limit, base: VirtAddr::from_ptr(idt) });
        Msr::new(CSTAR).write(trap::syscall_entry());
    }
    Star::write(user_code, user_data, code, data).expect("the segments are in the order that sysret needs");
    LStar::write(VirtAddr::new(trap::syscall_entry()));
    use RFlags as F;
    SFMask::write(F::INTERRUPT_FLAG | F::TRAP_FLAG | F::DIRECTION_FLAG | F::ALIGNMENT_CHECK | F::NESTED_TASK);
}

fn gate(vector: usize) -> Entry<HandlerFunc> {
    let mut entry = Entry::missing();
    let callers = if vector == BREAKPOINT { PrivilegeLevel::Ring3 } else { PrivilegeLevel::Ring0 };
    let stack = if vector == NMI { 2 } else { NESTING.contains(&vector).into() };
    // SAFETY: the address is this vector's stub in `trap.s`, and `load` gives every core all three stacks.
    unsafe {
        let options = entry.set_handler_addr(VirtAddr::new(trap::stub(vector)));
        options.set_privilege_level(callers).set_stack_index(stack);
    }
    entry
}
