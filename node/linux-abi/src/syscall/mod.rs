//! The table of system calls. Each part of the crate lists its own rows with [`calls!`](crate::calls).

mod handler;

pub use handler::{Argument, Arguments, CpuHandler, Handler, Return};
pub use syscalls::Sysno;

use crate::platform::{Cpu, Registers};
use crate::{Task, errno::Errno};

/// Every part's rows.
const PARTS: &[&[Call]] = &[crate::files::CALLS];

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
    if keeps_heap && task.platform().heap_is_low() { Err::<(), _>(Errno::NOMEM).into_register() } else { call() }
}

/// Every call that is implemented.
pub fn implemented() -> impl Iterator<Item = &'static Call> {
    PARTS.iter().copied().flatten()
}
