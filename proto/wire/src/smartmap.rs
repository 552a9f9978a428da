//! What the launcher and `libsmartmap` tell each other.
//!
//! On a Linux node the PCT makes one memfd for the job, which every rank inherits: see [`Launch`]. It has no name, so
//! nothing outlives the job. Each rank leaves a [`HeapReport`] there. On both systems, ranks agree that they all have
//! the library, and say what it did for MPI, by [`Request`]s on their PMI-1 sockets.

use alloc::vec::Vec;
use core::{fmt, str::FromStr};
use serde::{Deserialize, Serialize};

/// The variable that holds a rank's [`Launch`] on a Linux node.
pub const VARIABLE: &str = "YOD_SMARTMAP_LAUNCH";

/// The variable that names the job's scratch directory for shared memory, on a Linux node.
pub const SCRATCH_VARIABLE: &str = "YOD_SMARTMAP_SCRATCH";

/// Where MPICH makes its shared memory.
pub const SEGMENT_DIRECTORY: &str = "/dev/shm";

/// How its names begin. Such a file in a scratch directory means that its namesake there is the job's.
pub const SEGMENT_PREFIX: &str = "mpich_";

/// The descriptor that is a rank's PMI-1 socket.
pub const PMI_DESCRIPTOR: i32 = 3;

/// The size of a large page, to which every part of the node's file is aligned.
pub const LARGE_PAGE: u64 = 2 << 20;

/// Bytes of the node's file that each rank has for its collectives.
pub const BOARDS_BYTES: u64 = 34 << 20;

/// Bytes of the node's file that each rank has for its record.
pub const RECORD_BYTES: usize = 32;

/// What keeps each MPI from using `process_vm_readv` where that call is denied.
pub const WITHOUT_PROCESS_VM: [(&str, &str); 3] = [
    ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
    ("OMPI_MCA_smsc", "^cma"),
    ("MPIR_CVAR_CH4_CMA_ENABLE", "0"),
];

/// Text that is not what the other side writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("malformed SMARTMAP message")]
pub struct Malformed;

/// What a rank on a Linux node is told, as the text of [`VARIABLE`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    /// The inherited descriptor of the node's file, which is [`Layout::file_bytes`] long and starts as zeros.
    pub descriptor: i32,
    /// The file's inode number, which shows whether the descriptor is still that file.
    pub inode: u64,
    /// The rank's place on its node.
    pub local: u32,
    /// The file's shape.
    pub layout: Layout,
    /// Whether `malloc` refuses to go beyond the share, as `-heap` asks.
    pub limited: bool,
    /// Use 4 KB pages only.
    pub small_pages: bool,
    /// Whether the host has more ranks than cores, so that a rank that waits should yield.
    pub crowded: bool,
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { descriptor, inode, local, layout: Layout { ranks, share }, .. } = self;
        let [limited, small_pages, crowded] = [self.limited, self.small_pages, self.crowded].map(u8::from);
        write!(f, "{descriptor},{inode},{local},{ranks},{share},{limited},{small_pages},{crowded}")
    }
}

impl FromStr for Launch {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let fields = &mut text.split(',');
        let launch = Self {
            descriptor: field(fields)?,
            inode: field(fields)?,
            local: field(fields)?,
            layout: Layout { ranks: field(fields)?, share: field(fields)? },
            limited: flag(fields)?,
            small_pages: flag(fields)?,
            crowded: flag(fields)?,
        };
        (fields.next().is_none() && launch.local < launch.layout.ranks).then_some(launch).ok_or(Malformed)
    }
}

fn field<'a, T: FromStr>(fields: &mut impl Iterator<Item = &'a str>) -> Result<T, Malformed> {
    fields.next().and_then(|text| text.parse().ok()).ok_or(Malformed)
}

fn flag<'a>(fields: &mut impl Iterator<Item = &'a str>) -> Result<bool, Malformed> {
    Ok(field::<u8>(fields)? != 0)
}

/// The node's file: every rank's record, then every rank's boards, then every rank's heap. It is sparse.
/// `libshmem` extends it with every rank's symmetric memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    /// How many ranks the node holds.
    pub ranks: u32,
    /// Bytes of memory that a rank may count on: `-heap`, or an equal share of what the node has.
    pub share: u64,
}

impl Layout {
    /// However large the share, a rank's heap takes no more of the file, which every rank maps whole.
    const MAX_HEAP: u64 = 64 << 30;

    /// Where the record of local rank `local` starts.
    pub fn record(&self, local: u32) -> u64 {
        u64::from(local) * RECORD_BYTES as u64
    }

    /// Where its boards start.
    pub fn boards(&self, local: u32) -> u64 {
        self.record(self.ranks).next_multiple_of(LARGE_PAGE) + u64::from(local) * BOARDS_BYTES
    }

    /// Where its heap starts.
    pub fn heap(&self, local: u32) -> u64 {
        self.boards(self.ranks) + u64::from(local) * self.heap_bytes()
    }

    /// The length of each heap.
    pub fn heap_bytes(&self) -> u64 {
        self.share.min(Self::MAX_HEAP).next_multiple_of(LARGE_PAGE)
    }

    /// The length of the file.
    pub fn file_bytes(&self) -> u64 {
        self.heap(self.ranks)
    }
}

/// The 64-bit words of a rank's record, in order.
#[derive(Debug, Clone, Copy)]
pub enum Word {
    /// The process that uses the rank's boards and heap, or 0.
    Owner,
    /// A [`Heap`], or 0 if no process of the rank has loaded the library.
    Heap,
    /// [`HeapReport::page_size`].
    PageSize,
    /// [`HeapReport::refused_bytes`], or 0.
    Refused,
}

/// Where a rank's large blocks came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Heap {
    /// Private memory, because the program does not use MPI.
    Private = 1,
    /// The shared heap.
    Shared,
    /// The program's own allocator.
    OwnAllocator,
    /// Private memory, because the host limits address space or does not overcommit.
    Restricted,
    /// Private memory, because the PCT could not make the node's file.
    NoFile,
    /// The shared heap, until the program mapped other pages over part of it.
    Remapped,
}

/// What the library did for a rank's memory on a Linux node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeapReport {
    /// Where large blocks came from.
    pub heap: Heap,
    /// The size of their pages.
    pub page_size: u64,
    /// The last request that `-heap` refused.
    pub refused_bytes: Option<u64>,
}

impl HeapReport {
    /// Reads the bytes at [`Layout::record`]. `None` means that the library was never loaded.
    pub fn from_record(record: &[u8; RECORD_BYTES]) -> Option<Self> {
        let word = |word: Word| u64::from_le_bytes(record.as_chunks().0[word as usize]);
        let heaps = [Heap::Private, Heap::Shared, Heap::OwnAllocator, Heap::Restricted, Heap::Remapped];
        Some(Self {
            heap: heaps.into_iter().find(|&heap| heap as u64 == word(Word::Heap))?,
            page_size: word(Word::PageSize),
            refused_bytes: Some(word(Word::Refused)).filter(|&bytes| bytes != 0),
        })
    }
}

/// Whether the library does a rank's collectives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Collectives {
    /// It does.
    On,
    /// Some rank of the job started MPI without it.
    NotEverywhere,
    /// The MPI has neither Open MPI's nor MPICH's ABI.
    UnknownMpi,
    /// Some rank has a GPU's driver loaded, so a buffer may be out of the processor's reach.
    Accelerator,
}

/// What the library did for a rank's MPI. The counts may fall short if threads call MPI at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MpiReport {
    /// Whether it did collectives.
    pub collectives: Collectives,
    /// Whether the system allows `process_vm_readv`.
    pub process_vm: bool,
    /// Collective calls that it did.
    pub fast_calls: u64,
    /// Collective calls that it left to MPI.
    pub passed_calls: u64,
    /// Bytes of `process_vm_readv` and `writev` that became plain copies.
    pub copied_bytes: u64,
}

/// The line `cmd=smartmap request=TEXT` on a PMI-1 socket. The answer is `cmd=smartmap_result rc=N`, with 0 for yes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// The rank has the library, and is about to start MPI.
    Join,
    /// Has every rank joined? The first answer stands for the whole job, so that no two ranks disagree.
    Agree,
    /// Keep this, in place of the rank's last report.
    Report(MpiReport),
    /// MPI has started on a qk node without our provider.
    WithoutProvider,
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Join => f.write_str("join"),
            Self::Agree => f.write_str("agree"),
            Self::WithoutProvider => f.write_str("without_provider"),
            Self::Report(MpiReport { collectives, process_vm, fast_calls, passed_calls, copied_bytes }) => {
                write!(f, "{},{},{fast_calls},{passed_calls},{copied_bytes}", collectives as u8, u8::from(process_vm))
            }
        }
    }
}

impl FromStr for Request {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        use Collectives::{Accelerator, NotEverywhere, On, UnknownMpi};
        let fields = &mut text.split(',');
        Ok(match text {
            "join" => Self::Join,
            "agree" => Self::Agree,
            "without_provider" => Self::WithoutProvider,
            _ => Self::Report(MpiReport {
                collectives: *[On, NotEverywhere, UnknownMpi, Accelerator]
                    .get(field::<usize>(fields)?)
                    .ok_or(Malformed)?,
                process_vm: flag(fields)?,
                fast_calls: field(fields)?,
                passed_calls: field(fields)?,
                copied_bytes: field(fields)?,
            }),
        })
    }
}

/// What a rank on a Linux node went without, and why, for the user.
pub fn missing_from_heap(report: Option<&HeapReport>, small_pages: bool) -> Vec<&'static str> {
    let Some(report) = report else {
        return ["libsmartmap: the program did not load it; it may be linked statically"].into();
    };
    let heap = match report.heap {
        Heap::Private | Heap::Shared => None,
        Heap::OwnAllocator => return ["shared heap, large pages and -heap: the program has its own allocator"].into(),
        Heap::NoFile => {
            return [
                "libsmartmap and -heap: the host refused the node's shared file (ulimit -f or -n, or no memfd_create)",
            ]
            .into();
        }
        Heap::Remapped => Some("shared heap: the program remapped memory that it had from malloc"),
        Heap::Restricted => Some("shared heap: address space is limited (ulimit -v, or vm.overcommit_memory=2)"),
    };
    let pages = (!small_pages && report.page_size < LARGE_PAGE)
        .then_some("large pages: the kernel gave none; they need transparent huge pages and Linux 6.1");
    heap.into_iter().chain(pages).collect()
}

/// What a rank that started MPI went without, and why, for the user.
pub fn missing_from_mpi(report: Option<&MpiReport>) -> Vec<&'static str> {
    let Some(report) = report else {
        return ["collectives: MPI started without libsmartmap, or without the descriptors that yod gave it"].into();
    };
    let collectives = match report.collectives {
        Collectives::On => None,
        Collectives::NotEverywhere => Some("collectives: another rank started MPI without libsmartmap"),
        Collectives::UnknownMpi => Some("collectives: the MPI has neither Open MPI's nor MPICH's ABI"),
        Collectives::Accelerator => Some("collectives: a GPU driver is loaded, so buffers may be in device memory"),
    };
    let copies = (!report.process_vm).then_some("process_vm_readv: the system denies it, so MPI copies twice");
    collectives.into_iter().chain(copies).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::string::ToString;

    const LAYOUT: Layout = Layout { ranks: 3, share: 5 << 20 };

    #[test]
    fn a_launch_survives_as_text() {
        let launch = Launch {
            descriptor: 9,
            inode: 77,
            local: 2,
            layout: LAYOUT,
            limited: true,
            small_pages: false,
            crowded: true,
        };
        assert_eq!(launch.to_string().parse(), Ok(launch));
        for text in ["", "9,77,3,3,1,0,0,0", "9,77,2,3,1,0,0", "9,77,2,3,1,0,0,0,0"] {
            assert_eq!(text.parse::<Launch>(), Err(Malformed), "{text}");
        }
    }

    #[test]
    fn requests_survive_as_text() {
        let collectives = Collectives::Accelerator;
        let report = MpiReport { collectives, process_vm: true, fast_calls: 1, passed_calls: 2, copied_bytes: 3 };
        for request in [Request::Join, Request::Agree, Request::Report(report)] {
            assert_eq!(request.to_string().parse(), Ok(request));
        }
        assert_eq!("9,1,1,2,3".parse::<Request>(), Err(Malformed));
    }

    #[test]
    fn the_parts_of_the_file_are_aligned_and_apart() {
        assert_eq!(LAYOUT.boards(0), LARGE_PAGE);
        assert_eq!(LAYOUT.heap(0), LAYOUT.boards(2) + BOARDS_BYTES);
        assert_eq!(LAYOUT.file_bytes(), LAYOUT.heap(0) + 3 * (6 << 20));
    }

    #[test]
    fn an_untouched_record_means_no_library() {
        let mut record = [0; RECORD_BYTES];
        assert_eq!(HeapReport::from_record(&record), None);
        record[8 * Word::Heap as usize] = Heap::Shared as u8;
        assert_eq!(HeapReport::from_record(&record).map(|report| report.heap), Some(Heap::Shared));
    }
}
