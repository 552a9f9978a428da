//! The file that a node's ranks share through `libsmartmap`. It has no name, so it goes when they do.

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use wire::job::Resources;
use wire::smartmap::{Heap, HeapReport, Launch, Layout, RECORD_BYTES};

/// The file's descriptor is at least this, out of the way of those that scripts use.
pub(crate) const LOWEST_DESCRIPTOR: RawFd = 100;

/// What is reported for each rank if the file could not be made.
pub(crate) const NO_FILE: HeapReport = HeapReport { heap: Heap::NoFile, page_size: 4 << 10, refused_bytes: None };

/// The file, whose descriptor every child inherits.
#[derive(Debug)]
pub(crate) struct SharedHeap {
    file: File,
    /// What local rank 0 is told.
    launch: Launch,
}

impl SharedHeap {
    /// Makes the file for `ranks` ranks on a node with `memory`, if the host allows it.
    pub fn create(ranks: u32, memory: u64, each: Resources, crowded: bool) -> Option<Self> {
        let layout = Layout { ranks, share: each.heap.unwrap_or(memory / u64::from(ranks)) };
        // Going past this limit would be fatal rather than an error.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < layout.file_bytes()) {
            return None;
        }
        let file = memfd_create("smartmap", MemfdFlags::CLOEXEC).ok()?;
        let file = File::from(rustix::io::fcntl_dupfd_cloexec(file, LOWEST_DESCRIPTOR).ok()?);
        file.set_len(layout.file_bytes()).ok()?;
        rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty()).ok()?;
        let (descriptor, inode) = (file.as_raw_fd(), file.metadata().ok()?.ino());
        let (limited, small_pages) = (each.heap.is_some(), each.small_pages);
        Some(Self { file, launch: Launch { descriptor, inode, local: 0, layout, limited, small_pages, crowded } })
    }

    /// What local rank `local` is told.
    pub fn launch(&self, local: u32) -> Launch {
        Launch { local, ..self.launch }
    }

    /// What it left in its record.
    pub fn report(&self, local: u32) -> Option<HeapReport> {
        let mut record = [0; RECORD_BYTES];
        self.file.read_exact_at(&mut record, self.launch.layout.record(local)).ok()?;
        HeapReport::from_record(&record)
    }
}

/// Whether the host allows `process_vm_readv`, which a sandbox may deny.
pub(crate) fn allows_process_vm() -> bool {
    let (from, mut to) = ([1u8], [0u8]);
    let (remote, local) = (IoSlice::new(&from), IoSliceMut::new(&mut to));
    // SAFETY: both are `iovec`s, by their documented layout, for live buffers of one byte in this process.
    unsafe {
        libc::process_vm_readv(libc::getpid(), (&raw const local).cast(), 1, (&raw const remote).cast(), 1, 0) == 1
    }
}
