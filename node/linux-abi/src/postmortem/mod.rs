//! What a thread that crashed, or was killed at the time limit, leaves for yod's message and for a debugger.

mod core_file;
mod notes;

use crate::Task;
use crate::memory::Mapping;
use crate::platform::{Access, Cpu, Registers};
use crate::process::{Attention, Pid};
use crate::signal::{Signal, SignalSet};
use crate::wait::Patience;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use inspect::stack;
use notes::ThreadImage;
use wire::ending::Ending;
use wire::remains::{CRASHES, Code, Crash, Position, Remains, Stack, Trace};

/// The most mappings of code that are looked through, and so the most paths that are copied to the heap.
const MAX_CODE: usize = 1024;

/// An instruction that the processor refused.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fault {
    pub signal: Signal,
    /// As `si_code`.
    pub code: u32,
    pub tid: Pid,
    /// The address that it touched, or its own if it touched none.
    pub address: u64,
    pub position: Position,
    /// Whether the address lies in the guard below the first thread's stack.
    pub below_stack: bool,
}

/// What the threads of a process that is ending tell each other.
#[derive(Default)]
pub(crate) struct Scene {
    /// The thread that took the fatal signal.
    pub culprit: Option<Pid>,
    /// The others, for its core file.
    bystanders: Vec<ThreadImage>,
}

/// What a rank's processes have left so far.
#[derive(Default)]
pub(crate) struct Findings {
    pub remains: Remains,
    /// Of the process that gave the whereabouts: whether it only waited for a child, and its id. The least counts.
    located: Option<(bool, Pid)>,
}

/// Where unwinding starts from.
pub(crate) fn position(registers: &Registers) -> Position {
    Position { pc: registers.rip, sp: registers.rsp, bp: registers.rbp }
}

impl Task {
    /// Remembers `fault`, unless an earlier one has sealed the process's fate.
    pub(crate) fn note_fault(&self, fault: Fault) {
        let mut state = self.process.state.lock();
        if state.ending.is_none() {
            state.fault = Some(fault);
        }
    }

    /// Called by each thread as it ends, while it still has its memory.
    pub(crate) fn leave_remains(&self, cpu: &mut dyn Cpu) {
        let Some(Ending::Signaled { signal }) = self.process.state.lock().ending else { return };
        if CRASHES.contains(&signal) {
            self.attend_crash(cpu, signal);
        } else if self.job.locating.load(Relaxed) && self.tid() == self.process.pid() {
            self.note_whereabouts(cpu.call());
        }
    }

    fn note_whereabouts(&self, registers: &Registers) {
        let key = (self.local.last_call.get().is_some_and(stack::waits_for_child), self.process.pid());
        let trace = self.trace(position(registers));
        let findings = &mut self.rank().life.lock().findings;
        // A rank that is still being loaded is nowhere yet.
        if registers.rip != 0 && findings.located.is_none_or(|best| key < best) {
            (findings.located, findings.remains.whereabouts) = (Some(key), Some(trace));
        }
    }

    #[cold]
    fn attend_crash(&self, cpu: &mut dyn Cpu, signal: u8) {
        let image = ThreadImage::new(self.tid(), cpu);
        let mut state = self.process.state.lock();
        let (fault, limit) = (state.fault.filter(|fault| fault.signal.number() == signal), state.limits.core());
        let faulted = fault.map(|fault| fault.tid).filter(|&tid| state.member(tid).is_some());
        if *state.scene.culprit.get_or_insert(faulted.unwrap_or(self.tid())) != self.tid() {
            if limit > 0 && !self.platform().heap_is_low() {
                state.scene.bystanders.push(image);
            }
            return;
        }
        drop(state);

        let fault = fault.filter(|fault| fault.tid == self.tid());
        let crash = Crash {
            signal,
            of_child: !self.process.is_first(),
            address: fault.map(|fault| fault.address),
            overflow: fault.and_then(|fault| self.overflow(fault)),
            trace: self.trace(fault.map_or(position(cpu.call()), |fault| fault.position)),
        };
        let core = (limit > 0).then(|| {
            let mut threads = self.outlive_bystanders();
            threads.insert(0, image);
            core_file::write(self, &threads, signal, fault, limit)
        });
        let remains = &mut self.rank().life.lock().findings.remains;
        if remains.crash.as_ref().is_none_or(|earlier| earlier.of_child) {
            remains.crash = Some(crash);
        }
        remains.core = remains.core.take().or(core.flatten());
    }

    /// Waits until the other threads have gone, and lets this one do I/O again, which only `SIGKILL` then interrupts.
    fn outlive_bystanders(&self) -> Vec<ThreadImage> {
        let is_alone = || (self.process.state.lock().members.len() == 1).then_some(());
        _ = self.wait_on(&[&self.process.changed], Patience::Uninterruptible, None, is_alone);
        let mut state = self.process.state.lock();
        state.own(self).blocked = !SignalSet::UNSTOPPABLE;
        self.thread.set_attention(Attention::all(), false);
        core::mem::take(&mut state.scene.bystanders)
    }

    fn overflow(&self, fault: Fault) -> Option<Stack> {
        if fault.below_stack {
            return Some(Stack::First);
        }
        let is_own = fault.signal == Signal::SEGV && self.tid() != self.process.pid();
        let memory = |address: u64, bytes: &mut [u8]| self.space().read(address, bytes).is_ok();
        (is_own && stack::has_overflowed(fault.address, fault.position, &memory)).then_some(Stack::Other)
    }

    fn trace(&self, position: Position) -> Trace {
        let memory = self.memory();
        let mappings = memory.lock_regardless(self).mappings();
        let code = |Mapping { range, access, offset, name, .. }| {
            let path = name.filter(|name| access.contains(Access::EXECUTE) && name.starts_with(b"/"))?;
            Some(Code { range, offset, path: path.to_vec().into() })
        };
        let code = mappings.into_iter().filter_map(code).take(MAX_CODE).collect();
        stack::trace(position, code, &|address: u64, bytes: &mut [u8]| memory.space().read(address, bytes).is_ok())
    }
}
