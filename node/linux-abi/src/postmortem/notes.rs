//! The notes of a core file, laid out as in `<sys/procfs.h>`.

use super::Fault;
use crate::Task;
use crate::memory::Mapping;
use crate::platform::{Cpu, Registers, Segment};
use crate::process::Pid;
use alloc::{vec, vec::Vec};
use linux_raw_sys::general::SI_TKILL;
use object::elf::{NT_AUXV, NT_FILE, NT_FPREGSET, NT_PRPSINFO, NT_PRSTATUS, NT_SIGINFO};
use qk_abi::layout::PAGE;
use zerocopy::{FromZeros, Immutable, IntoBytes};

/// The part of the vector state that `FXSAVE` would give.
const LEGACY_STATE: usize = 512;

/// Linux's selectors, by which a debugger tells a 64-bit thread.
const CODE_SELECTOR: u64 = 0x33;
const STACK_SELECTOR: u64 = 0x2b;

/// The most bytes of paths that are listed.
const MAX_PATHS: usize = 128 << 10;

/// A thread's registers.
pub(crate) struct ThreadImage {
    tid: Pid,
    /// `struct user_regs_struct`.
    general: [u64; 27],
    floating: Vec<u8>,
}

impl ThreadImage {
    /// Those of the calling thread.
    pub fn new(tid: Pid, cpu: &mut dyn Cpu) -> Self {
        let &Registers { r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, rflags } =
            cpu.call();
        let (fs, gs, no_call) = (cpu.base(Segment::Fs), cpu.base(Segment::Gs), u64::MAX);
        #[rustfmt::skip]
        let general = [
            r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, no_call,
            rip, CODE_SELECTOR, rflags, rsp, STACK_SELECTOR, fs, gs, 0, 0, 0, 0,
        ];
        Self { tid, general, floating: cpu.vector_state().into_iter().take(LEGACY_STATE).collect() }
    }
}

/// `struct elf_prstatus`.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
struct Status {
    info: [u32; 3],
    signal: u32,
    pending_and_held: [u64; 2],
    ids: [u32; 4],
    times: [u64; 8],
    general: [u64; 27],
    has_floating: u64,
}

/// `struct elf_prpsinfo`.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
struct Summary {
    state_and_flags: [u64; 2],
    user: [u32; 2],
    ids: [u32; 4],
    name: [u8; 16],
    arguments: [u8; 80],
}

/// `siginfo_t`.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
struct Cause {
    signal: u32,
    errno: u32,
    code: u64,
    address: u64,
    rest: [u64; 13],
}

/// The notes of the calling process, which `signal` ended. The first of `threads` took it.
pub fn all<'a>(
    task: &'a Task,
    threads: &'a [ThreadImage],
    signal: u8,
    fault: Option<Fault>,
    mappings: &[Mapping],
) -> impl Iterator<Item = Vec<u8>> + use<'a> {
    let (process, signal) = (task.process(), u32::from(signal));
    let ids = move |tid: Pid| [tid.0, process.parent().0, process.group().0, process.session().0];

    let user = &task.job().description().user;
    let mut summary = Summary { user: [user.uid, user.gid], ids: ids(process.pid()), ..Summary::new_zeroed() };
    fill(&mut summary.name, &process.name());
    fill(&mut summary.arguments, &process.command_line(task).unwrap_or_default());
    let (code, address) = fault.map_or((SI_TKILL as u32, 0), |fault| (fault.code, fault.address));
    let cause = Cause { signal, code: code.into(), address, ..Cause::new_zeroed() };
    let place = task.memory().lock_regardless(task).auxiliary.clone();
    let mut auxiliary = vec![0; (place.end - place.start) as usize];
    _ = task.space().read(place.start, &mut auxiliary);
    let mut of_process = [
        note(NT_PRPSINFO, summary.as_bytes()),
        note(NT_SIGINFO, cause.as_bytes()),
        note(NT_AUXV, &auxiliary),
        note(NT_FILE, &files(mappings)),
    ]
    .concat();

    // A debugger gives each note to the thread whose status came last, so the process's follow the first.
    threads.iter().map(move |&ThreadImage { tid, general, ref floating }| {
        let status =
            Status { info: [signal, 0, 0], signal, ids: ids(tid), general, has_floating: 1, ..Status::new_zeroed() };
        [note(NT_PRSTATUS, status.as_bytes()), core::mem::take(&mut of_process), note(NT_FPREGSET, floating)].concat()
    })
}

/// Copies as many of `words` as leave room for a terminator, with spaces between them.
fn fill(field: &mut [u8], words: &[u8]) {
    let (words, room) = (words.strip_suffix(&[0]).unwrap_or(words), field.len() - 1);
    field[..room].iter_mut().zip(words).for_each(|(to, &byte)| *to = if byte == 0 { b' ' } else { byte });
}

/// Which file each mapping shows: a count, the page size, the ranges, and then the paths.
fn files(mappings: &[Mapping]) -> Vec<u8> {
    let (mut numbers, mut paths) = (vec![0, PAGE], Vec::new());
    for Mapping { range, offset, name, .. } in mappings {
        if let Some(path) = name.as_ref().filter(|name| name.starts_with(b"/") && paths.len() < MAX_PATHS) {
            numbers[0] += 1;
            numbers.extend([range.start, range.end, offset / PAGE]);
            paths.extend(path.iter().chain(&[0]));
        }
    }
    [numbers.as_bytes(), &paths].concat()
}

fn note(kind: object::elf::NoteType, contents: &[u8]) -> Vec<u8> {
    const OWNER: &[u8] = b"CORE\0";
    let header = [OWNER.len() as u32, contents.len() as u32, kind.0];
    let mut note = Vec::new();
    for part in [header.as_bytes(), OWNER, contents] {
        note.extend(part);
        note.resize(note.len().next_multiple_of(4), 0);
    }
    note
}
