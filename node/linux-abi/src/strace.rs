//! `-strace`: serving a thread's system calls one at a time, with a line for each on its rank's standard error.

use crate::files::{Description, Source, Transfer};
use crate::platform::{Cpu, Registers, Stop};
use crate::{Task, syscall};
use alloc::{string::String, sync::Arc};
use inspect::strace::{Call, Caller};

const STANDARD_ERROR: i32 = 2;

/// Shows a thread's calls.
pub(crate) struct Tracer(Arc<Description>);

impl Tracer {
    /// The tracer of a thread that has yet to run user code, if its job asks for one. The first thread of a rank finds
    /// the stream for all, so that a program that redirects its own does not take the lines along.
    pub fn of(task: &Task) -> Option<Self> {
        if !task.job.description().debugging.strace {
            return None;
        }
        let own = task.files().get(STANDARD_ERROR).ok();
        let mut life = task.rank().life.lock();
        life.trace_output = life.trace_output.take().or(own);
        life.trace_output.clone().map(Self)
    }

    /// Runs user code until it stops, and serves it. Returns the number of the call that it made, if it made one.
    #[cold]
    pub fn step(&self, task: &Task, cpu: &mut dyn Cpu) -> Option<u64> {
        match cpu.run() {
            Stop::Syscall => self.serve(task, cpu),
            Stop::Kicked => None,
            Stop::Exception { vector, error, address } => {
                task.take_exception(cpu, vector, error, address);
                None
            }
        }
    }

    fn serve(&self, task: &Task, cpu: &mut dyn Cpu) -> Option<u64> {
        let memory = |address: u64, bytes: &mut [u8]| task.space().read(address, bytes).is_ok();
        let is_first = task.process.is_first() && task.tid() == task.process.pid();
        let caller = Caller { rank: task.rank().id(), thread: (!is_first).then(|| task.tid().0) };
        let &Registers { rax, rdi, rsi, rdx, r10, r8, r9, .. } = cpu.call();
        let call = Call::enter(rax, [rdi, rsi, rdx, r10, r8, r9], &memory);
        if call.never_returns() {
            self.show(task, call.line(caller, None, &memory));
            return syscall::serve(task, cpu, || true);
        }
        let number = syscall::serve(task, cpu, || true);
        self.show(task, call.line(caller, (!task.is_killed()).then_some(cpu.call().rax), &memory));
        number
    }

    /// A line is lost only if a signal comes while nobody reads the stream.
    fn show(&self, task: &Task, line: String) {
        _ = self.0.file().write(task, &Source::kernel(line.as_bytes()), Transfer::default());
    }
}
