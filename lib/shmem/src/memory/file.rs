//! Symmetric memory on a Linux node. It lies past the end of the sparse file that the PCT gives the node's ranks.

use super::pages::{self, LARGE_PAGE, READ_WRITE};
use super::thaw::while_frozen;
use crate::host;
use std::ffi::{c_int, c_long};
use std::ops::Range;
use wire::smartmap::Launch;

/// How much of the file a PE has for its heap, and again for its global variables.
pub const PART: usize = 1 << 44;

/// Large pages are backed at once, so more global variables than this, which may never be touched, get small ones.
const MOST_IN_LARGE_PAGES: usize = 256 << 20;

/// Global variables are copied in pieces of this size, unless a piece is all zeros.
const PIECE: usize = 64 << 10;

/// The node's file.
#[derive(Clone, Copy)]
pub struct NodeFile {
    descriptor: c_int,
    inode: u64,
    /// Where this PE's heap starts.
    pub heap: usize,
}

impl NodeFile {
    /// Makes room in the file for this PE, if a wrapper has not closed it and `ulimit -f` allows.
    pub fn claim(launch: Launch) -> Option<Self> {
        let heap = launch.layout.file_bytes() as usize + 2 * PART * launch.local as usize;
        let file = Self { descriptor: launch.descriptor, inode: launch.inode, heap };
        let (start, len) = (heap as i64, 2 * PART as i64);
        let punch = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the descriptor is the file's, and this part of it is the rank's own. Unlike `ftruncate`, the first
        // call cannot shorten what another PE has lengthened. The second clears what an earlier program left. The
        // third keeps the programs that this one starts from doing the same.
        let claim = || unsafe {
            libc::fallocate(file.descriptor, 0, start + len - 1, 1) == 0
                && libc::fallocate(file.descriptor, punch, start, len) == 0
                && libc::fcntl(file.descriptor, libc::F_SETFD, libc::FD_CLOEXEC) == 0
        };
        (file.is_open() && host::limit(libc::RLIMIT_FSIZE) >= (start + len) as u64 && claim()).then_some(file)
    }

    /// Whether the descriptor still stands for the file.
    fn is_open(self) -> bool {
        // SAFETY: all zeros is a valid `stat`, which is all that the call writes.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            libc::fstat(self.descriptor, &mut status) == 0 && status.st_ino == self.inode && status.st_nlink == 0
        }
    }

    /// Where global variables that start at `address` go. A large page needs the same alignment in file and memory.
    pub fn globals(self, address: usize) -> usize {
        self.heap + PART + address % LARGE_PAGE
    }

    /// Shows the file from `offset` in place of whatever is in `range`.
    ///
    /// # Safety
    /// What is there is not needed, or is what the file holds.
    pub unsafe fn map(self, range: &Range<usize>, access: c_int, offset: usize) -> bool {
        let [access, flags, file] = [access, libc::MAP_SHARED | libc::MAP_FIXED, self.descriptor].map(c_long::from);
        // SAFETY: the caller's promise.
        unsafe { libc::syscall(libc::SYS_mmap, range.start, range.len(), access, flags, file, offset) != -1 }
    }

    /// Shows `len` bytes of a peer's memory, from `offset` in the file, and returns their address.
    pub fn view(self, offset: usize, len: usize) -> Option<usize> {
        let start = pages::reserve(0, len + LARGE_PAGE, LARGE_PAGE)? + offset % LARGE_PAGE;
        let range = start..start + len;
        // SAFETY: the range has just been reserved.
        (len == 0 || unsafe { self.map(&range, READ_WRITE, offset) }).then(|| {
            // A core dump would otherwise fill every hole in the file.
            pages::advise(&range, libc::MADV_DONTDUMP);
            start
        })
    }

    /// Moves `variables`, which are whole pages of the program, to `offset` in the file. Their addresses stay.
    pub fn adopt(self, variables: &Range<usize>, offset: usize, large_pages: bool) -> bool {
        let save = |start: usize| {
            let len = PIECE.min(variables.end - start);
            // SAFETY: the pages can be read, and no thread can write them.
            let words = unsafe { std::slice::from_raw_parts(start as *const u64, len / size_of::<u64>()) };
            words.iter().fold(0, |bits, word| bits | word) == 0
                // SAFETY: the call only reads them.
                || unsafe { self.transfer(libc::SYS_pwrite64, start, len, offset + (start - variables.start)) }
        };
        // SAFETY: by then the file holds what the pages do.
        let replace =
            || variables.clone().step_by(PIECE).all(save) && unsafe { self.map(variables, READ_WRITE, offset) };
        let is_moved = while_frozen(variables, replace);
        if is_moved && large_pages && variables.len() <= MOST_IN_LARGE_PAGES {
            // SAFETY: they are the program's variables.
            unsafe { pages::collapse(variables) };
        }
        is_moved
    }

    /// Copies `source`, which shows the file from `offset`, to `target`, without filling the file's holes.
    ///
    /// # Safety
    /// `target` is as long, and all zeros.
    pub unsafe fn copy(self, source: &Range<usize>, offset: usize, target: usize) {
        let end = offset + source.len();
        // SAFETY: it touches no memory, and nobody uses the file's position.
        let seek = |from: usize, what| (unsafe { libc::lseek(self.descriptor, from as i64, what) } as usize).min(end);
        let (mut at, mut is_readable) = (offset, self.is_open());
        while is_readable && at < end {
            let data = seek(at, libc::SEEK_DATA);
            at = seek(data, libc::SEEK_HOLE);
            // SAFETY: that is part of `target`.
            is_readable = unsafe { self.transfer(libc::SYS_pread64, target + (data - offset), at - data, data) };
        }
        if !is_readable {
            // SAFETY: the caller's promise.
            unsafe { (target as *mut u8).copy_from_nonoverlapping(source.start as *const u8, source.len()) };
        }
    }

    /// Reads or writes, by raw calls: a sanitiser's wrappers would object to the gaps between variables.
    unsafe fn transfer(self, call: c_long, address: usize, len: usize, offset: usize) -> bool {
        let (file, mut done) = (c_long::from(self.descriptor), 0);
        while done < len {
            // SAFETY: the caller answers for the memory.
            let count @ 1.. = (unsafe { libc::syscall(call, file, address + done, len - done, offset + done) }) else {
                return false;
            };
            done += count as usize;
        }
        true
    }
}
