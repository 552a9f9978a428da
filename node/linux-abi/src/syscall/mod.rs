//! The table of system calls. Each part of the crate lists its own rows with [`calls!`](crate::calls).

mod handler;

pub use handler::{Argument, Arguments, CpuHandler, Handler, Return};
pub use syscalls::Sysno;

use crate::platform::{Cpu, Registers};
use crate::{Task, errno::Errno};

/// Every part's rows.
const PARTS: &[&[Call]] = &[
    crate::exec::CALLS,
    crate::files::CALLS,
    crate::futex::CALLS,
    crate::memory::calls::CALLS,
    crate::memory::peer::CALLS,
    crate::memory::policy::CALLS,
    crate::memory::segments::CALLS,
    crate::process::clone::CALLS,
    crate::process::cores::CALLS,
    crate::process::exit::CALLS,
    crate::process::identity::CALLS,
    crate::process::limits::CALLS,
    crate::semaphores::CALLS,
    crate::signal::calls::CALLS,
    crate::system::CALLS,
    crate::time::clocks::CALLS,
    crate::time::timers::CALLS,
];

/// Calls that the C library tries in every program and does without, so that they explain no failure.
const PROBES: [Sysno; 1] = [Sysno::rseq];

/// The rows, by number.
static TABLE: [Option<Entry>; Sysno::last().id() as usize + 1] = {
    let mut table = [None; Sysno::last().id() as usize + 1];
    let mut parts = PARTS;
    while let [part, other_parts @ ..] = parts {
        let mut rows = *part;
        while let [row, other_rows @ ..] = rows {
            assert!(table[row.number.id() as usize].replace(row.entry).is_none(), "a call has two rows");
            rows = other_rows;
        }
        parts = other_parts;
    }
    table
};

/// A row of the table.
#[derive(Clone, Copy)]
pub struct Call {
    /// Its number and name.
    pub number: Sysno,
    /// Whether it may leave more on the kernel's heap than it found, and so gets `ENOMEM` when that is low.
    pub keeps_heap: bool,
    /// What serves it.
    pub entry: Entry,
}

/// A handler, with the decoding of its arguments and the check of the heap.
#[derive(Clone, Copy)]
pub enum Entry {
    /// It needs only its arguments.
    Plain(fn(&Task, &Registers) -> u64),
    /// It reads or changes the thread's processor state.
    WithCpu(fn(&Task, &mut dyn Cpu) -> u64),
}

/// Lists rows as `name => handler`. `[keeps]` after the name sets [`Call::keeps_heap`], and `[cpu]` is for a
/// [`CpuHandler`].
#[macro_export]
macro_rules! calls {
    (@keeps keeps $($rest:ident)*) => { true };
    (@keeps $(cpu)?) => { false };
    (@entry [$(keeps)?] $keeps:expr, $handler:expr) => {
        $crate::syscall::Entry::Plain(|task, registers| {
            $crate::syscall::admit(task, $keeps, || $crate::syscall::Handler::call($handler, task, registers))
        })
    };
    (@entry [$(keeps)? cpu] $keeps:expr, $handler:expr) => {
        $crate::syscall::Entry::WithCpu(|task, cpu| {
            $crate::syscall::admit(task, $keeps, || $crate::syscall::CpuHandler::call($handler, task, cpu))
        })
    };
    ($($name:ident $([$($mark:ident),*])? => $handler:expr),* $(,)?) => {
        &[$($crate::syscall::Call {
            number: $crate::syscall::Sysno::$name,
            keeps_heap: $crate::calls!(@keeps $($($mark)*)?),
            entry: $crate::calls!(@entry [$($($mark)*)?] $crate::calls!(@keeps $($($mark)*)?), $handler),
        }),*]
    };
}

/// Makes `call`, unless it may keep heap that the kernel cannot spare.
#[inline(always)]
pub fn admit(task: &Task, keeps_heap: bool, call: impl FnOnce() -> u64) -> u64 {
    if keeps_heap && task.platform().heap_is_low() { Errno::NOMEM.into_register() } else { call() }
}

/// Every call that is implemented.
pub fn implemented() -> impl Iterator<Item = &'static Call> {
    PARTS.iter().copied().flatten()
}

/// Serves the call that the registers ask for, and those that follow it, until `must_stop` holds after one, whose number
/// it returns; or until user code stops for something else.
#[inline(never)]
pub(crate) fn serve(task: &Task, cpu: &mut dyn Cpu, must_stop: impl Fn() -> bool) -> Option<u64> {
    let mut registers = cpu.call();
    loop {
        let number = registers.rax;
        let result = match TABLE.get(number as usize) {
            Some(Some(Entry::Plain(handler))) => handler(task, registers),
            Some(Some(Entry::WithCpu(handler))) => handler(task, cpu),
            _ => not_in_table(task, cpu, number),
        };
        if must_stop() {
            cpu.registers().rax = result;
            return Some(number);
        }
        registers = cpu.resume(result)?;
    }
}

fn not_in_table(task: &Task, cpu: &mut dyn Cpu, number: u64) -> u64 {
    if let Some(result) = cpu.kernel_call() {
        return result.into_register();
    }
    let is_probe = PROBES.iter().any(|probe| probe.id() as u64 == number);
    if is_probe { Errno::NOSYS } else { task.rank().lacks(number) }.into_register()
}
