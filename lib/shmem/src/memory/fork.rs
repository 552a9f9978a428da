//! Gives the child of a `fork` its own global variables and heap, as the node's file would otherwise stay shared.
//!
//! Just before the fork they are copied to private memory, which the child moves over them. `system`, `popen` and
//! `posix_spawn` do not fork, and cost nothing. Nothing here allocates, as the allocator may have taken its locks.

use super::pages::{self, READ_WRITE};
use super::{Memory, NodeFile};
use crate::world::World;
use std::cell::Cell;
use std::ffi::c_long;
use std::ops::Range;

/// What the forking thread carries from before the fork to after it.
#[derive(Clone, Copy)]
struct Snapshot {
    memory: &'static Memory,
    file: NodeFile,
    heap_len: usize,
    /// The copies, one after another, unless there was no memory for them.
    copy: Option<usize>,
    /// The thread's signal mask. Signals wait meanwhile, as the child's handler would write to the parent's variables.
    mask: libc::sigset_t,
}

thread_local!(static SNAPSHOT: Cell<Option<Snapshot>> = const { Cell::new(None) });

impl Snapshot {
    /// Each run of shared pages, its offset in the file, and its offset in the copy.
    fn runs(self) -> impl Iterator<Item = (Range<usize>, usize, usize)> {
        let (heap, globals) = (self.memory.heap, self.memory.program.extent().start);
        let variables = self.memory.program.variables.iter().map(move |run| {
            (run.clone(), self.file.globals(globals) + (run.start - globals), self.heap_len + (run.start - globals))
        });
        variables.chain([(heap..heap + self.heap_len, self.file.heap, 0)])
    }

    fn len(self) -> usize {
        self.heap_len + self.memory.program.extent().len()
    }

    fn finish(self) {
        // SAFETY: nothing else knows of the copy, and the mask is the former one.
        unsafe {
            self.copy.map(|copy| libc::syscall(libc::SYS_munmap, copy, self.len()));
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, std::ptr::null_mut());
        }
    }
}

pub fn register() {
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

extern "C" fn before() {
    let Some((memory, file)) = World::made().and_then(|world| Some((&world.memory, world.memory.file?))) else {
        return;
    };
    // SAFETY: all zeros is a valid set, and the calls write only the two sets.
    let mask = unsafe {
        let (mut all, mut former) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut former);
        former
    };
    let mut snapshot = Snapshot { memory, file, heap_len: memory.heap_len(), copy: None, mask };
    snapshot.copy = pages::anonymous(0, snapshot.len(), READ_WRITE);
    if let Some(copy) = snapshot.copy {
        // SAFETY: the copy is new, and has room for each run.
        snapshot.runs().for_each(|(run, in_file, in_copy)| unsafe { file.copy(&run, in_file, copy + in_copy) });
    }
    SNAPSHOT.set(Some(snapshot));
}

extern "C" fn in_parent() {
    if let Some(snapshot) = SNAPSHOT.take() {
        snapshot.finish();
    }
}

extern "C" fn in_child() {
    World::disown();
    let Some(snapshot) = SNAPSHOT.take() else { return };
    let flags = c_long::from(libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    // SAFETY: the copy has the same contents. UCX patches libc's `mremap` with one that drops the last argument.
    let replace = |run: Range<usize>, copy: usize| unsafe {
        libc::syscall(libc::SYS_mremap, copy, run.len(), run.len(), flags, run.start) != -1
    };
    if !snapshot.copy.is_some_and(|copy| snapshot.runs().all(|(run, _, in_copy)| replace(run, copy + in_copy))) {
        let message = b"libshmem: no memory to copy the symmetric data for the child of a fork\n";
        // SAFETY: it reads only the message.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
        std::process::abort();
    }
    snapshot.finish();
}
