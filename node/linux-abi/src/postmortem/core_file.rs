//! Writing a core file, through forwarded I/O.
//!
//! A job leaves one at most. Its name comes from the job, so of all the processes that crash, on any node, the first to
//! create it writes it. It is read-only until it is finished, and until then the others wait: the end of a rank would
//! have the writer killed.

use super::Fault;
use super::notes::{self, ThreadImage};
use crate::files::{self, Change, Description, FileSystem, OpenFlags, Source};
use crate::memory::Mapping;
use crate::platform::{Access, Instant};
use crate::time::SECOND;
use crate::wait::{WaitError, WaitQueue};
use crate::{Task, errno::Errno};
use alloc::{format, string::String, sync::Arc, vec, vec::Vec};
use linux_raw_sys::general::{AT_FDCWD, S_IRUSR, S_IWUSR};
use object::elf::{EM_X86_64, ET_CORE, PF_R, PF_W, PF_X, PT_LOAD, PT_NOTE};
use qk_abi::layout::{PAGE, VDSO};
use wire::remains::CoreFile;
use zerocopy::{FromZeros, Immutable, IntoBytes};

/// How much memory is copied at a time. A piece that is all zeros becomes a hole.
const PIECE: u64 = 256 << 10;

/// How often a process that waits for the writer looks, and how long it bears with a file that does not grow.
const POLL: u64 = SECOND / 5;
const PATIENCE: u64 = 30 * SECOND;

/// A 64-bit, little-endian file of version 1.
const IDENTITY: [u8; 16] = *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0";

/// `Elf64_Ehdr`.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    identity: [u8; 16],
    kind: u16,
    machine: u16,
    version: u32,
    entry: u64,
    segments_at: u64,
    sections_at: u64,
    flags: u32,
    size: u16,
    segment_size: u16,
    segments: u16,
    sections: [u16; 3],
}

/// `Elf64_Phdr`.
#[derive(FromZeros, IntoBytes, Immutable)]
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    physical: u64,
    file_len: u64,
    memory_len: u64,
    alignment: u64,
}

/// Writes the core of the calling process, of at most `limit` bytes, unless another has. It is the only thread left.
pub fn write(task: &Task, threads: &[ThreadImage], signal: u8, fault: Option<Fault>, limit: u64) -> Option<CoreFile> {
    let job = task.job().description();
    let directory = job.directory.strip_suffix(b"/").unwrap_or(&job.directory);
    let path = [directory, format!("/core.{:08x}", job.token as u32).as_bytes()].concat();
    let file = match files::open(task, AT_FDCWD, &path, OpenFlags::WRONLY | OpenFlags::CREAT | OpenFlags::EXCL, S_IRUSR)
    {
        Ok(file) => file,
        Err(Errno::EXIST) => {
            await_writer(task, &path);
            return None;
        }
        Err(errno) => return Some(CoreFile::Failed(cause(errno))),
    };
    let mut output = Output { task, file, room: limit };
    let written = output.all(threads, signal, fault);
    _ = output.file.file().change(task, Change::Mode(S_IRUSR | S_IWUSR));
    Some(match written {
        Ok(()) => CoreFile::Written(path.into()),
        Err(_) if output.room == 0 => CoreFile::Truncated(path.into(), "ulimit -c allows no more".into()),
        Err(errno) => CoreFile::Truncated(path.into(), cause(errno)),
    })
}

fn cause(Errno(number): Errno) -> String {
    match syscalls::Errno::new(number).description() {
        Some(description) if number < Errno::RESTART.0 => description.into(),
        _ => "the job was ended".into(),
    }
}

fn await_writer(task: &Task, path: &[u8]) {
    let (mut size, mut grew) = (0, task.platform().now());
    loop {
        let next = Instant(task.platform().now().0 + POLL);
        if task.wait_killable(&WaitQueue::new(), Some(next), || None::<()>) == Err(WaitError::Interrupted) {
            return;
        }
        match task.job().remote().stat(task, files::At { directory: None, path }, true) {
            Ok(stat) if stat.mode & S_IWUSR == 0 && stat.size > size => (size, grew) = (stat.size, next),
            Ok(stat) if stat.mode & S_IWUSR == 0 && next.0 - grew.0 < PATIENCE => {}
            _ => return,
        }
    }
}

/// How much of `mapping` goes in the file: all, unless a debugger finds it in a file, whose first page then names it.
fn dumped_len(mapping: &Mapping) -> u64 {
    let is_file = mapping.name.as_ref().is_some_and(|name| name.starts_with(b"/"));
    match mapping {
        Mapping { access, .. } if access.is_empty() => 0,
        Mapping { owned: 0, offset, access, .. } if is_file && !access.contains(Access::WRITE) => {
            if *offset == 0 {
                PAGE
            } else {
                0
            }
        }
        Mapping { range, .. } => range.end - range.start,
    }
}

struct Output<'a> {
    task: &'a Task,
    file: Arc<Description>,
    /// How many more bytes may be written.
    room: u64,
}

impl Output<'_> {
    /// Writes the notes, the headers that go before them, and the memory.
    fn all(&mut self, threads: &[ThreadImage], signal: u8, fault: Option<Fault>) -> Result<(), Errno> {
        let task = self.task;
        let mut mappings = task.memory().lock_regardless(task).mappings();
        let access = Access::READ | Access::EXECUTE;
        mappings.push(Mapping { range: VDSO..VDSO + PAGE, access, shared: false, offset: 0, name: None, owned: 0 });

        let notes_at = (size_of::<Header>() + (1 + mappings.len()) * size_of::<Segment>()) as u64;
        let mut at = notes_at;
        for note in notes::all(task, threads, signal, fault, &mappings) {
            self.write(at, &note)?;
            at += note.len() as u64;
        }
        let notes = Segment { kind: PT_NOTE.0, offset: notes_at, file_len: at - notes_at, ..Segment::new_zeroed() };
        let mut segments = Vec::with_capacity(1 + mappings.len());
        segments.push(notes);
        at = at.next_multiple_of(PAGE);
        for mapping @ Mapping { range, access, .. } in &mappings {
            let rights = [(Access::READ, PF_R), (Access::WRITE, PF_W), (Access::EXECUTE, PF_X)];
            let flags = rights.iter().filter(|(right, _)| access.contains(*right)).map(|(_, flag)| flag.0).sum();
            let (address, file_len, memory_len) = (range.start, dumped_len(mapping), range.end - range.start);
            let (kind, offset, physical, alignment) = (PT_LOAD.0, at, 0, PAGE);
            segments.push(Segment { kind, flags, offset, address, physical, file_len, memory_len, alignment });
            at += file_len;
        }
        drop(mappings);
        let header = Header {
            identity: IDENTITY,
            kind: ET_CORE.0,
            machine: EM_X86_64.0,
            version: 1,
            segments_at: size_of::<Header>() as u64,
            size: size_of::<Header>() as u16,
            segment_size: size_of::<Segment>() as u16,
            segments: segments.len() as u16,
            ..Header::new_zeroed()
        };
        self.write(0, header.as_bytes())?;
        self.write(header.segments_at, segments.as_bytes())?;
        let mut buffer = vec![0; PIECE as usize];
        segments[1..].iter().try_for_each(|segment| self.contents(segment, &mut buffer))?;
        self.file.file().change(task, Change::Size(at))
    }

    fn contents(&mut self, segment: &Segment, buffer: &mut [u8]) -> Result<(), Errno> {
        for done in (0..segment.file_len).step_by(buffer.len()) {
            let piece = &mut buffer[..PIECE.min(segment.file_len - done) as usize];
            for (address, page) in
                (segment.address + done..).step_by(PAGE as usize).zip(piece.chunks_mut(PAGE as usize))
            {
                // A page past the end of its file cannot be read.
                self.task.space().read(address, page).unwrap_or_else(|_| page.fill(0));
            }
            if piece.as_chunks().0.iter().any(|&word| u128::from_ne_bytes(word) != 0) {
                self.write(segment.offset + done, piece)?;
            } else {
                // Ring 0 is never preempted, and this core may be the network's too.
                self.task.platform().yield_now();
            }
        }
        Ok(())
    }

    fn write(&mut self, mut offset: u64, mut bytes: &[u8]) -> Result<(), Errno> {
        while !bytes.is_empty() {
            let allowed = &bytes[..self.room.min(bytes.len() as u64) as usize];
            match self.file.file().write(self.task, &Source::kernel(allowed), self.file.transfer(Some(offset)))? {
                0 => return Err(Errno::FBIG),
                len => (offset, bytes, self.room) = (offset + len as u64, &bytes[len..], self.room - len as u64),
            }
        }
        Ok(())
    }
}
