//! The file that the ranks of a Linux node share, which the PCT made and this process inherited.

use crate::span::Span;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use wire::smartmap::{BOARDS_BYTES, Heap, LARGE_PAGE, Launch, VARIABLE, Word};

static NODE: OnceLock<Node> = OnceLock::new();

/// A rank's hold on the node's file.
pub struct Node {
    /// What the PCT said.
    pub launch: Launch,
    /// The address of the ranks' records.
    records: usize,
    mapping: OnceLock<Option<Mapping>>,
    /// Whether this is the child of a `fork` by the file's owner.
    disowned: AtomicBool,
}

/// Where the owner has the file.
#[derive(Debug, Clone, Copy)]
pub struct Mapping {
    /// Its address, which is aligned to a large page.
    pub base: usize,
    /// How much is mapped.
    pub len: usize,
    /// Whether that includes the heaps.
    pub has_heaps: bool,
}

impl Node {
    /// Finds the file. There is none on QK, and none for a program that the rank's MPI process started.
    pub fn open() -> Option<&'static Self> {
        let launch: Launch = std::env::var(VARIABLE).ok()?.parse().ok()?;
        if !is_inherited(&launch) {
            return None;
        }
        let records = map(&launch, 0, launch.layout.record(launch.layout.ranks) as usize, 0)?;
        let node = Self { launch, records, mapping: OnceLock::new(), disowned: AtomicBool::new(false) };
        (!is_another_process(node.word(Word::Owner).load(Ordering::Acquire))).then(|| NODE.get_or_init(|| node))
    }

    /// What [`Self::open`] found.
    pub fn get() -> Option<&'static Self> {
        NODE.get()
    }

    /// A word of the rank's record.
    pub fn word(&self, word: Word) -> &AtomicU64 {
        self.word_of(self.launch.local, word)
    }

    fn word_of(&self, local: u32, word: Word) -> &AtomicU64 {
        assert!(local < self.launch.layout.ranks);
        let record = self.records + self.launch.layout.record(local) as usize;
        // SAFETY: the record is aligned, stays mapped, and holds every `Word`.
        unsafe { &*(record as *const AtomicU64).add(word as usize) }
    }

    /// Whether the rank whose heap starts at `offset` in the file has replaced any of its pages.
    pub fn is_remapped(&self, offset: u64) -> bool {
        let layout = self.launch.layout;
        let local = (offset - layout.heap(0)).checked_div(layout.heap_bytes()).unwrap_or(0);
        self.word_of(local as u32, Word::Heap).load(Ordering::Acquire) == Heap::Remapped as u64
    }

    /// Whether this is the child of a `fork` by the file's owner.
    pub fn is_disowned(&self) -> bool {
        self.disowned.load(Ordering::Relaxed)
    }

    /// Makes this process the one that uses the rank's boards and heap, unless a living one is, and maps the file.
    pub fn claim(&self) -> Option<Mapping> {
        if self.is_disowned() {
            return None;
        }
        *self.mapping.get_or_init(|| {
            let take = |owner| (!is_another_process(owner)).then(|| u64::from(std::process::id()));
            let previous = self.word(Word::Owner).fetch_update(Ordering::AcqRel, Ordering::Acquire, take).ok()?;
            let mapping = is_inherited(&self.launch).then(|| self.map_all())??;
            if previous != 0 {
                // An earlier program of the rank left its data.
                advise(self.boards(mapping), libc::MADV_REMOVE).ok()?;
                advise(self.heap(mapping), libc::MADV_REMOVE).ok()?;
            }
            Some(mapping)
        })
    }

    fn map_all(&self) -> Option<Mapping> {
        let layout = self.launch.layout;
        let whole = has_room_to_spare().then(|| self.map_aligned(layout.file_bytes() as usize, true)).flatten();
        let mapping = whole.or_else(|| self.map_aligned(layout.heap(0) as usize, false))?;
        // A core dump would otherwise fill every hole in the file.
        _ = advise(Span::new(mapping.base as *mut u8, mapping.len), libc::MADV_DONTDUMP);
        Some(mapping)
    }

    fn map_aligned(&self, len: usize, has_heaps: bool) -> Option<Mapping> {
        let room = anonymous(len + LARGE_PAGE as usize, libc::PROT_NONE)?;
        let base = map(&self.launch, (room as usize).next_multiple_of(LARGE_PAGE as usize), len, libc::MAP_FIXED)?;
        Some(Mapping { base, len, has_heaps })
    }

    /// The rank's boards.
    pub fn boards(&self, mapping: Mapping) -> Span {
        mapping.span().part(self.launch.layout.boards(self.launch.local) as usize, BOARDS_BYTES as usize)
    }

    /// The rank's heap, which is empty if the heaps are not mapped.
    pub fn heap(&self, mapping: Mapping) -> Span {
        let layout = self.launch.layout;
        mapping.span().part(layout.heap(self.launch.local) as usize, layout.heap_bytes() as usize)
    }

    /// Keeps the file from the programs that this one starts. Until MPI starts, it may yet `exec` the real one.
    pub fn close_on_exec(&self) {
        if is_inherited(&self.launch) {
            // SAFETY: the descriptor is the file's.
            unsafe { libc::fcntl(self.launch.descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }

    /// Copies `source` to `target` through the file, which has no guard pages, unless the program has closed that.
    ///
    /// # Safety
    /// `source` lies in the mapping, and `target` can be written and is no shorter.
    pub unsafe fn read(&self, source: Span, target: Span) {
        let mut done = 0;
        if let Some(Some(mapping)) = self.mapping.get()
            && is_inherited(&self.launch)
        {
            let (file, offset) = (libc::c_long::from(self.launch.descriptor), source.start as usize - mapping.base);
            while done < source.len {
                let (start, len) = (target.skip(done).start, source.len - done);
                // SAFETY: the caller's promise. Unlike libc's `pread`, this cannot cancel the thread.
                let count @ 1.. = (unsafe { libc::syscall(libc::SYS_pread64, file, start, len, offset + done) }) else {
                    break;
                };
                done += count as usize;
            }
        }
        // SAFETY: the caller's promise.
        unsafe { target.skip(done).fill_from(source.skip(done)) };
    }

    /// In the child of a `fork`: gives up the parent's mapping, if it had one, but for the part that is `kept`.
    ///
    /// # Safety
    /// Nothing uses the rest of the mapping from now on.
    pub unsafe fn disown(&self, kept: Option<Span>) {
        if let Some(Some(mapping)) = self.mapping.get()
            && !self.disowned.swap(true, Ordering::Relaxed)
        {
            let (offset, len) = kept.map_or((0, 0), |kept| (kept.start as usize - mapping.base, kept.len));
            for part in [mapping.span().part(0, offset), mapping.span().skip(offset + len)] {
                // SAFETY: the caller's promise. An MPI's patch of libc's `munmap` may take a lock that is held for good.
                unsafe { libc::syscall(libc::SYS_munmap, part.start, part.len) };
            }
        }
    }
}

impl Mapping {
    fn span(self) -> Span {
        Span::new(self.base as *mut u8, self.len)
    }
}

/// The status of an open descriptor.
pub fn status(descriptor: i32) -> Option<libc::stat> {
    // SAFETY: all zeros is a valid `stat`, which is all that the call writes.
    unsafe {
        let mut status = std::mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some(status)
    }
}

/// A wrapper may have closed the descriptor, and the number may mean another file now.
fn is_inherited(launch: &Launch) -> bool {
    status(launch.descriptor).is_some_and(|status| {
        status.st_ino == launch.inode && status.st_nlink == 0 && status.st_size as u64 >= launch.layout.file_bytes()
    })
}

fn is_another_process(owner: u64) -> bool {
    // SAFETY: signal 0 is not sent.
    owner != 0 && owner != u64::from(std::process::id()) && unsafe { libc::kill(owner as libc::pid_t, 0) } == 0
}

/// The heaps would use up a limit on address space, and without overcommit a page of them could fail with `SIGBUS`.
fn has_room_to_spare() -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes only `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur == libc::RLIM_INFINITY
        && !std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
}

fn map(launch: &Launch, address: usize, len: usize, flags: i32) -> Option<usize> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a fixed address is only ever one that the caller has just reserved.
    let start = unsafe { libc::mmap(address as *mut _, len, access, libc::MAP_SHARED | flags, launch.descriptor, 0) };
    (start != libc::MAP_FAILED).then_some(start as usize)
}

/// New private memory, all zeros.
pub fn anonymous(len: usize, access: i32) -> Option<*mut u8> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: it replaces no mapping.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start.cast())
}

/// `madvise`, on memory whose contents the advice may cost. It leaves `errno` alone, as `free` must.
pub fn advise(span: Span, advice: i32) -> Result<(), i32> {
    if span.len == 0 {
        return Ok(());
    }
    // SAFETY: no Rust reference points into memory that is advised. The call goes through libc, where an MPI that
    // caches registrations with its network card watches for pages that are given back.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        if libc::madvise(span.start.cast(), span.len, advice) == 0 { Ok(()) } else { Err(errno.replace(before)) }
    }
}
