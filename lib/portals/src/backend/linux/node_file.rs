//! The file that the PCT has made for the node's ranks, and this rank's place in it.

use rustix::fs::{FileType, fstat};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::thread::futex;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, fmt, io, ptr};
use wire::hosted::{Board, Launch, Layout, Seat, Setup, VARIABLE};

/// Why this process cannot be the rank.
pub enum Refusal {
    /// Another is.
    Taken,
    /// For the user.
    Because(String),
}

impl<E: fmt::Display> From<E> for Refusal {
    fn from(cause: E) -> Self {
        Self::Because(cause.to_string())
    }
}

/// A copy of descriptor `number`, which the rank was started with, if it is still open and of that `kind`.
pub fn inherited(number: RawFd, kind: FileType) -> Option<OwnedFd> {
    // SAFETY: It is only duplicated, which fails if it is not open.
    let copy = fcntl_dupfd_cloexec((number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) })?, number).ok()?;
    (FileType::from_raw_mode(fstat(&copy).ok()?.st_mode) == kind).then_some(copy)
}

/// What to say if [`inherited`] finds nothing.
pub fn closed(number: RawFd) -> Refusal {
    format!("descriptor {number}, which yod gave this rank, has been closed; whatever starts the program must keep it")
        .into()
}

/// The mapped file. It is never unmapped.
#[derive(Clone, Copy)]
pub struct NodeFile {
    start: usize,
    layout: Layout,
    /// This rank's place on the node.
    pub local: u32,
}

/// A place that this process has taken. It has it until `lock` is closed, which `exec` and any ending do.
pub struct Claim {
    pub file: NodeFile,
    pub setup: Setup,
    pub lock: File,
}

impl NodeFile {
    /// Finds the file, and keeps the rank's other processes from using it.
    pub fn claim() -> Result<Claim, Refusal> {
        let launch = env::var(VARIABLE).ok().and_then(|text| text.parse().ok());
        let Launch { descriptor, inode, local } =
            launch.ok_or("yod has not started this program, or its node could not make a shared file")?;
        let file = inherited(descriptor, FileType::RegularFile);
        let file = file.filter(|file| fstat(file).is_ok_and(|status| status.st_ino == inode));
        let file = File::from(file.ok_or_else(|| closed(descriptor))?);
        lock_byte(&file, local)?;

        let mut ranks = [0; size_of::<u32>()];
        file.read_exact_at(&mut ranks, std::mem::offset_of!(Board, ranks) as u64)?;
        let layout = Layout { ranks: u32::from_ne_bytes(ranks) };
        let mut setup = vec![0; (file.metadata()?.len() as usize).saturating_sub(layout.setup())];
        file.read_exact_at(&mut setup, layout.setup() as u64)?;
        let setup = wire::decode(&setup).map_err(|cause| format!("the library does not match yod: {cause}"))?;
        if local >= layout.ranks {
            return Err(format!("{VARIABLE} has been changed").into());
        }
        Ok(Claim { file: Self::map(&file, layout, local)?, setup, lock: file })
    }

    pub fn map(file: &File, layout: Layout, local: u32) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel chooses the address.
        let start = unsafe { mmap(ptr::null_mut(), layout.setup(), access, MapFlags::SHARED, file, 0)? };
        Ok(Self { start: start as usize, layout, local })
    }

    /// How many ranks the node holds.
    pub fn ranks(self) -> u32 {
        self.layout.ranks
    }

    pub fn board(self) -> &'static Board {
        // SAFETY: The mapping starts with it, and it holds only atomics.
        unsafe { &*(self.start as *const Board) }
    }

    pub fn seat(self, local: u32) -> &'static Seat {
        assert!(local < self.layout.ranks);
        // SAFETY: It lies within the mapping, aligned, and holds only atomics.
        unsafe { &*((self.start + self.layout.seat(local)) as *const Seat) }
    }

    /// The first of the [`Layout::RING`] bytes of a rank's ring.
    pub fn ring(self, local: u32) -> *mut u8 {
        assert!(local < self.layout.ranks);
        (self.start + self.layout.ring(local)) as *mut u8
    }

    /// Wakes local rank `local`, if it has asked for that.
    #[inline]
    pub fn ring_bell(self, local: u32) {
        let bell = &self.seat(local).bell;
        if bell.load(SeqCst) == Seat::ASLEEP && bell.swap(0, SeqCst) == Seat::ASLEEP {
            _ = futex::wake(bell, futex::Flags::empty(), 1);
        }
    }
}

/// Takes a record lock, since a child does not inherit one and the kernel frees it however the process ends.
fn lock_byte(file: &File, index: u32) -> Result<(), Refusal> {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    let byte = libc::flock { l_type, l_whence, l_start: index.into(), l_len: 1, l_pid: 0 };
    // SAFETY: The command takes a pointer to a `flock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &byte) } == 0 {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    Err(if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) { Refusal::Taken } else { error.into() })
}
