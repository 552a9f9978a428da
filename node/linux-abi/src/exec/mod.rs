//! Running a program: a rank's first, or another through `execve`. The new address space is built beside the old
//! one, so a program that cannot be loaded leaves its caller as it was.

mod program;
mod stack;

use crate::memory::Memory;
use crate::platform::{Cpu, Registers, Segment};
use crate::process::Name;
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Task, errno::Errno, signal};
use alloc::{format, string::String, vec::Vec};
use linux_raw_sys::general::AT_FDCWD;
use program::Program;
use stack::Start;
use wire::ending::Ending;

pub const CALLS: &[Call] = crate::calls![
    execve[keeps, cpu] => execve,
    execveat[keeps, cpu] => execveat,
];

/// The longest argument or variable that `execve` takes, as on Linux.
const MAX_STRING: usize = 128 << 10;

/// What a rank gets beyond `-heap`, for its libraries' data.
const LIBRARY_DATA: u64 = 8 << 20;

/// What stands for a script's `ulimit -s unlimited`, if the rank can spare it: a whole stack is backed at once.
const UNLIMITED_STACK: u64 = 256 << 20;

/// Why a program could not be started.
#[derive(Debug)]
pub(crate) struct Failure {
    errno: Errno,
    cause: String,
}

impl Failure {
    fn new(errno: Errno, cause: impl Into<String>) -> Self {
        Self { errno, cause: cause.into() }
    }

    /// The same failure, when it is not of the program but of the `helper` at `path` that it needs.
    fn in_helper(self, helper: &str, path: &[u8]) -> Self {
        let cause = format!("it needs the {helper} {}, and {}", path.escape_ascii(), self.cause);
        Self { cause, ..self }
    }
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        let cause = match errno {
            Errno::NOENT | Errno::NOTDIR => "there is no such file",
            Errno::ACCESS | Errno::PERM => "permission to run it is denied",
            Errno::NOMEM => "it does not fit in the rank's memory; raise -mem, or lower -stack",
            Errno::TOOBIG => "its arguments and environment take more than a quarter of its stack; raise -stack",
            _ => return Self::new(errno, format!("reading it failed with error {}", errno.0)),
        };
        Self::new(errno, cause)
    }
}

impl From<Failure> for Ending {
    fn from(Failure { errno, cause }: Failure) -> Self {
        Ending::NotLoaded { errno: errno.0, cause }
    }
}

/// Arguments or variables. They are gone through twice, to measure and to copy, so that none stays on the heap.
trait Strings: Iterator<Item = Result<Vec<u8>, Errno>> + Clone {}

impl<T: Iterator<Item = Result<Vec<u8>, Errno>> + Clone> Strings for T {}

/// Gives a rank's first process its descriptors and its program.
pub(crate) fn start_program(task: &Task, cpu: &mut dyn Cpu) -> Result<(), Failure> {
    task.job.remote().inherit(task)?;
    let (job, node) = (task.job.description(), task.job.node());
    let program = job.programs.get(node.program as usize).ok_or(Errno::NOENT)?;
    let arguments = program.arguments().map(|argument| Ok(argument.to_vec()));
    let environment = job.environment.iter();
    let environment = environment.map(|it| Ok([&it.name[..], b"=", &it.value_for(node, task.rank().id())].concat()));
    run(task, cpu, Program::open(task, AT_FDCWD, &program.path, 0)?, arguments, environment)?;
    if let Some(heap) = job.resources.heap {
        task.rank().memory().limit_growth(heap.saturating_add(LIBRARY_DATA));
    }
    Ok(())
}

/// `execve(2)`.
fn execve(
    task: &Task,
    cpu: &mut dyn Cpu,
    path: UserPtr<u8>,
    arguments: UserPtr<u64>,
    environment: UserPtr<u64>,
) -> Result<(), Errno> {
    execveat(task, cpu, AT_FDCWD, path, arguments, environment, 0)
}

/// `execveat(2)`.
fn execveat(
    task: &Task,
    cpu: &mut dyn Cpu,
    directory: i32,
    path: UserPtr<u8>,
    arguments: UserPtr<u64>,
    environment: UserPtr<u64>,
    flags: u32,
) -> Result<(), Errno> {
    Program::open(task, directory, &path.read_path(task)?, flags)
        .and_then(|program| run(task, cpu, program, user_strings(task, arguments), user_strings(task, environment)))
        .map_err(|failure| failure.errno)
}

/// The strings of a null-terminated array of pointers, which may itself be null.
fn user_strings(task: &Task, array: UserPtr<u64>) -> impl Strings {
    let string = move |address| match UserPtr::new(address).read_string(task, MAX_STRING) {
        Err(Errno::NAMETOOLONG) => Err(Errno::TOOBIG),
        string => string,
    };
    (0..).map_while(move |index| match array.non_null()?.at(index).read(task) {
        Ok(0) => None,
        address => Some(address.and_then(string)),
    })
}

/// Replaces the process's program.
fn run(
    task: &Task,
    cpu: &mut dyn Cpu,
    program: Program,
    arguments: impl Strings,
    environment: impl Strings,
) -> Result<(), Failure> {
    let stack = task.process.state.lock().limits.stack();
    let ample = UNLIMITED_STACK.min(task.rank().memory().usage().total / 8);
    let stack = stack.unwrap_or(task.job.description().resources.stack.max(ample));
    let memory = Memory::new(task.platform(), task.rank())?;
    let mut map = memory.lock(task)?;
    stack::map(task, &mut map, stack, program.wants_executable_stack())?;
    let layout = program.load(task, &mut map, &**memory.space())?;
    // A script's interpreter gets the script's path in place of its first argument.
    let replaced = usize::from(!program.prefix.is_empty());
    let arguments = program.prefix.iter().cloned().map(Ok).chain(arguments.skip(replaced));
    let start = Start { path: &program.path, layout, signal_frame: signal::frame_size(cpu) };
    let rsp = start.write(task, &mut map, &**memory.space(), arguments, environment)?;
    drop(map);
    let executable = program.executable(task);

    task.become_only_thread()?;
    task.release_futexes();
    cpu.enter(Some(memory.space().clone()));
    let old = {
        let mut state = task.process.state.lock();
        state.own(task).name = Name::new(program.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
        state.actions.forget_handlers();
        state.timers.exec();
        (state.executable, state.fault, state.borrows_memory) = (executable, None, false);
        state.memory.replace(memory.clone())
    };
    drop((old, task.memory.replace(memory)));
    task.files().exec();
    task.process.changed.notify_all();
    task.local.alternate_stack.take();
    *cpu.registers() = Registers { rsp, rip: layout.first_instruction, ..Registers::default() };
    cpu.set_vector_state(&[]);
    Ok(cpu.set_base(Segment::Fs, 0).and(cpu.set_base(Segment::Gs, 0)).map_err(Errno::from)?)
}
