//! Turning the processor's exceptions into signals.

use super::frame::Trap;
use super::{Info, Signal};
use crate::Task;
use crate::memory::Verdict;
use crate::platform::{Access, Cpu, Instant};
use crate::postmortem::{self, Fault};
use crate::wait::WaitQueue;
use linux_raw_sys::general::*;
use qk_abi::layout::SLOT;

// Intel's manual, volume 3, table 6-1.
const DIVIDE: u8 = 0;
const DEBUG: u8 = 1;
const BREAKPOINT: u8 = 3;
const INVALID_OPCODE: u8 = 6;
const SEGMENT_NOT_PRESENT: u8 = 11;
const STACK_SEGMENT: u8 = 12;
const PAGE_FAULT: u8 = 14;
const X87: u8 = 16;
const ALIGNMENT: u8 = 17;
const SIMD: u8 = 19;

// A page fault's error code.
const WRITING: u32 = 1 << 1;
const FETCHING: u32 = 1 << 4;

/// Nanoseconds for which a fault in a SMARTMAP slot is held back. Most likely the peer has failed and taken its memory
/// along: then the job is about to be ended, and this rank should neither crash nor be blamed.
const PEER_GRACE: u64 = 5_000_000_000;

impl Task {
    #[cold]
    pub(crate) fn take_exception(&self, cpu: &mut dyn Cpu, vector: u8, error: u32, address: u64) {
        let pc = cpu.registers().rip;
        let memory = self.memory();
        let Ok(mut map) = memory.lock(self) else { return };
        let (signal, code, reported) = match vector {
            PAGE_FAULT => {
                let mut wanted = Access::READ;
                wanted.set(Access::WRITE, error & WRITING != 0);
                wanted.set(Access::EXECUTE, error & FETCHING != 0);
                match map.explain(self, address, wanted) {
                    Verdict::Retry => return,
                    Verdict::Unmapped => (Signal::SEGV, SEGV_MAPERR, address),
                    Verdict::Forbidden => (Signal::SEGV, SEGV_ACCERR, address),
                    Verdict::PastEndOfFile => (Signal::BUS, BUS_ADRERR, address),
                }
            }
            DIVIDE => (Signal::FPE, FPE_INTDIV, pc),
            X87 | SIMD => (Signal::FPE, floating_point_code(vector, &cpu.vector_state()), pc),
            DEBUG => (Signal::TRAP, TRAP_TRACE, pc),
            BREAKPOINT => (Signal::TRAP, SI_KERNEL, 0),
            INVALID_OPCODE => (Signal::ILL, ILL_ILLOPN, pc),
            ALIGNMENT => (Signal::BUS, BUS_ADRALN, 0),
            SEGMENT_NOT_PRESENT | STACK_SEGMENT => (Signal::BUS, SI_KERNEL, 0),
            _ => (Signal::SEGV, SI_KERNEL, 0),
        };
        let fault = Fault {
            signal,
            code,
            tid: self.tid(),
            address: if vector == PAGE_FAULT { address } else { pc },
            position: postmortem::position(cpu.registers()),
            below_stack: vector == PAGE_FAULT && map.is_below_stack(address),
        };
        drop(map);
        let slots = 1..=u64::from(self.job().node().count);
        if vector == PAGE_FAULT && slots.contains(&(address / SLOT)) {
            let deadline = Instant(self.platform().now().0 + PEER_GRACE);
            _ = self.wait_killable(&WaitQueue::default(), Some(deadline), || None::<()>);
        }
        self.note_fault(fault);
        let trap = Trap { vector: vector.into(), error: error.into(), address };
        self.force(cpu, Info::from_fault(signal, code, reported), trap);
    }
}

/// Which floating-point exception is raised and not masked, in an XSAVE image.
fn floating_point_code(vector: u8, image: &[u8]) -> u32 {
    const CONTROL_WORD: usize = 0;
    const STATUS_WORD: usize = 2;
    const MXCSR: usize = 24;
    const MXCSR_MASKS: u32 = 7;
    let word = |at: usize| image.get(at..at + 2).map_or(0, |bytes| u16::from_le_bytes([bytes[0], bytes[1]]));
    let raised = match vector {
        X87 => word(STATUS_WORD) & !word(CONTROL_WORD),
        _ => word(MXCSR) & !(word(MXCSR) >> MXCSR_MASKS),
    };
    let codes = [(0x01, FPE_FLTINV), (0x04, FPE_FLTDIV), (0x08, FPE_FLTOVF), (0x12, FPE_FLTUND), (0x20, FPE_FLTRES)];
    codes.into_iter().find(|(flags, _)| raised & flags != 0).map_or(FPE_FLTUNK, |(_, code)| code)
}
