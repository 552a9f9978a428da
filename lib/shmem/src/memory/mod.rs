//! Symmetric memory: the heap and the program's global variables, here and on the node's other PEs.
//!
//! On QK a peer's memory is in its SMARTMAP slot. On Linux it is in the node's [`file`]. If any PE of a node cannot
//! show its memory, each of them sees only its own, and reaches the others through Portals.

mod file;
pub mod fork;
pub mod heap;
mod pages;
mod program;
mod thaw;

use crate::Pe;
use crate::fault::{Size, fatal};
use crate::host::{self, Host};
use file::NodeFile;
use pages::{LARGE_PAGE, READ_WRITE};
use program::Program;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The start of each PE's heap is the library's own.
pub const CONTROL_BYTES: usize = LARGE_PAGE;

/// The most that a block can be aligned to on every PE at once.
pub const HEAP_ALIGNMENT: usize = 1 << 30;

/// The largest heap.
pub const MAX_HEAP: usize = file::PART - CONTROL_BYTES;

/// Where the heap goes if nothing else is there. Old programs pass pointers into it from one PE to another.
const LINUX_HEAP: usize = 32 << 40;
const QK_HEAP: usize = 64 << 30;

/// A kind of symmetric memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Heap,
    Globals,
    /// The program's constants. This PE's own copy stands for every PE's.
    Constants,
}

/// A symmetric address, in a form that means the same to every PE.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub region: Region,
    pub offset: usize,
}

impl Place {
    /// A place in the library's own part of the heap.
    pub const fn control(offset: usize) -> Self {
        Self { region: Region::Heap, offset }
    }

    /// The place `bytes` further on, which is an earlier one if they have wrapped.
    pub fn add(self, bytes: usize) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

/// Where one PE's regions start in this process, by [`Region`].
type Bases = [usize; 3];

/// This PE's symmetric memory, and its view of its neighbours'.
pub struct Memory {
    heap: usize,
    /// How much of the heap, after the library's part, has memory on every PE.
    usable: AtomicUsize,
    /// How much address space the heap has, the library's part included.
    reserved: usize,
    globals: usize,
    program: Program,
    /// Whether the PEs run different programs, which leaves only the heap symmetric.
    is_mixed: bool,
    /// The PEs that can be seen are consecutive, and this is the first.
    first_seen: Pe,
    seen: Vec<Bases>,
    file: Option<NodeFile>,
    host: Host,
}

impl Memory {
    /// Sets aside address space for a heap of `limit` bytes. So far the PE sees only itself.
    pub fn new(host: Host, me: Pe, limit: usize) -> Option<Self> {
        let reserved = CONTROL_BYTES + limit.next_multiple_of(LARGE_PAGE);
        let hint = if matches!(host, Host::Qk) { QK_HEAP } else { LINUX_HEAP };
        let (heap, program) = (pages::reserve(hint, reserved, HEAP_ALIGNMENT)?, Program::find());
        let (usable, globals) = (AtomicUsize::new(0), program.extent().start);
        let (first_seen, seen) = (me, vec![[heap, globals, 0]]);
        Some(Self { heap, usable, reserved, globals, program, is_mixed: false, first_seen, seen, file: None, host })
    }

    /// Lets the node's other PEs see this one's memory, and returns what they need to know.
    pub fn offer(&mut self) -> Option<String> {
        let [heap, globals] = match self.host {
            Host::Qk => host::attach().map(|slot| [slot + self.heap, slot + self.globals])?,
            Host::Linux(launch) => {
                let file = NodeFile::claim(launch?)?;
                let (heap, globals) = (self.heap..self.heap + self.reserved, file.globals(self.globals));
                let adopt = |run: &Range<usize>| {
                    file.adopt(run, globals + (run.start - self.globals), self.host.wants_large_pages())
                };
                // SAFETY: the heap has not been used.
                if !unsafe { file.map(&heap, libc::PROT_NONE, file.heap) } || !self.program.variables.iter().all(adopt)
                {
                    fatal!("cannot share memory with the node's PEs: {}", std::io::Error::last_os_error());
                }
                pages::advise(&heap, libc::MADV_DONTDUMP);
                self.file = Some(file);
                [file.heap, globals]
            }
        };
        Some(format!("{heap},{globals}"))
    }

    /// Looks at the memory of the PEs from `first` on, this one among them, if every one has made an offer.
    pub fn accept(&mut self, first: Pe, offers: impl Iterator<Item = Option<String>>) {
        let parse = |offer: Option<String>| {
            let (heap, globals) = offer.as_ref()?.split_once(',')?;
            Some([heap.parse().ok()?, globals.parse().ok()?])
        };
        let Some(offers) = offers.map(parse).collect::<Option<Vec<[usize; 2]>>>() else { return };
        let view = |(pe, [heap, globals]): (u32, [usize; 2])| match self.file {
            _ if Pe(pe) == self.first_seen => Some(self.seen[0]),
            Some(file) => Some([file.view(heap, self.reserved)?, file.view(globals, self.program.extent().len())?, 0]),
            None => Some([heap, globals, 0]),
        };
        let Some(seen) = (first.0..).zip(offers).map(view).collect() else {
            fatal!("no address space to see each PE's heap of {}; lower SHMEM_SYMMETRIC_SIZE", Size(self.reserved))
        };
        (self.first_seen, self.seen) = (first, seen);
        if matches!(self.host, Host::Qk) {
            host::flush();
        }
    }

    /// The PEs whose memory can be seen.
    pub fn seen(&self) -> Range<u32> {
        self.first_seen.0..self.first_seen.0 + self.seen.len() as u32
    }

    /// Differs between PEs whose global variables are not symmetric.
    pub fn fingerprint(&self) -> u64 {
        self.program.fingerprint
    }

    /// Notes that the PEs run different programs.
    pub fn mark_mixed(&mut self) {
        self.is_mixed = true;
    }

    /// All of the addresses that this PE's heap or global variables may come to have.
    pub fn extent(&self, region: Region) -> Range<usize> {
        if region == Region::Heap { self.heap..self.heap + self.reserved } else { self.program.extent() }
    }

    /// Gives memory to the part of the heap between these offsets, which are multiples of a large page.
    pub fn back(&self, offsets: Range<usize>) -> bool {
        let range = self.heap + offsets.start..self.heap + offsets.end;
        // SAFETY: it is the heap's, and only gains access.
        if !unsafe { pages::protect(&range, READ_WRITE) } {
            return false;
        }
        if self.host.wants_large_pages() {
            pages::advise(&range, libc::MADV_HUGEPAGE);
        }
        if self.file.is_some() {
            pages::advise(&range, libc::MADV_DODUMP);
            if self.host.wants_large_pages() {
                // SAFETY: it has just been made readable.
                unsafe { pages::collapse(&range) };
            }
        }
        true
    }

    /// How much of the heap has memory, the library's part included.
    fn heap_len(&self) -> usize {
        (CONTROL_BYTES + self.usable.load(Relaxed)).next_multiple_of(LARGE_PAGE)
    }

    /// The place of `len` bytes at `address`, if they are symmetric and can be written.
    #[inline(always)]
    fn find_variable(&self, address: usize, len: usize) -> Option<Place> {
        if holds(self.heap + CONTROL_BYTES, self.usable.load(Relaxed), address, len) {
            return Some(Place { region: Region::Heap, offset: address - self.heap });
        }
        (self.program.variables.iter().any(|run| holds(run.start, run.end - run.start, address, len)) && !self.is_mixed)
            .then(|| Place { region: Region::Globals, offset: address - self.globals })
    }

    #[cold]
    fn find_constant(&self, address: usize, len: usize) -> Option<Place> {
        let is_inside = |segment: &Range<usize>| holds(segment.start, segment.len(), address, len);
        (!self.is_mixed && self.program.segments.iter().any(is_inside))
            .then_some(Place { region: Region::Constants, offset: address })
    }

    /// The place of `len` bytes at `address`, if they are symmetric.
    #[inline(always)]
    pub fn find(&self, address: usize, len: usize) -> Option<Place> {
        self.find_variable(address, len).or_else(|| self.find_constant(address, len))
    }

    /// The place of bytes that are to be read. `role` says what they are, should they not be symmetric.
    #[inline(always)]
    pub fn source<T>(&self, address: *const T, len: usize, role: &str) -> Place {
        self.find(address as usize, len).unwrap_or_else(|| self.refuse(address as usize, len, role))
    }

    /// Likewise for bytes that may be written.
    #[inline(always)]
    pub fn target<T>(&self, address: *const T, len: usize, role: &str) -> Place {
        self.find_variable(address as usize, len).unwrap_or_else(|| self.refuse(address as usize, len, role))
    }

    #[cold]
    fn refuse(&self, address: usize, len: usize, role: &str) -> ! {
        let why = if self.find_variable(address, 1).is_some() {
            format!("its {len} bytes run past the end of symmetric memory")
        } else if self.program.segments.iter().any(|segment| segment.contains(&address)) {
            let mixed = "it is a global variable, and the PEs run different programs";
            if self.is_mixed { mixed } else { "it is a constant" }.to_owned()
        } else if address == 0 {
            "it is null, as shmem_malloc returns when the heap is full; see SHMEM_SYMMETRIC_SIZE".to_owned()
        } else if let Some(library) = library_at(address) {
            format!("it is in {library}, and only the main program's global variables are")
        } else {
            "it is neither a global or static variable nor from shmem_malloc".to_owned()
        };
        fatal!("{role}, at address {address:#x}, is not symmetric: {why}")
    }

    /// Where `place` of `pe` is in this process, if it can be seen.
    #[inline(always)]
    pub fn direct(&self, pe: Pe, place: Place) -> Option<*mut u8> {
        match self.seen.get(pe.0.wrapping_sub(self.first_seen.0) as usize) {
            Some(bases) => Some((bases[place.region as usize] + place.offset) as *mut u8),
            None => (place.region == Region::Constants).then_some(place.offset as *mut u8),
        }
    }

    /// Where this PE's own `place` is.
    #[inline(always)]
    pub fn own(&self, place: Place) -> *mut u8 {
        ([self.heap, self.globals, 0][place.region as usize] + place.offset) as *mut u8
    }
}

/// Whether the `size` bytes from `start` hold the `len` bytes from `address`.
#[inline(always)]
fn holds(start: usize, size: usize, address: usize, len: usize) -> bool {
    size.checked_sub(address.wrapping_sub(start)).is_some_and(|room| len <= room)
}

fn library_at(address: usize) -> Option<String> {
    // SAFETY: all zeros is a valid `Dl_info`, in which a call that succeeds puts a file's name.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &mut info) != 0)
            .then(|| CStr::from_ptr(info.dli_fname).to_string_lossy().into())
    }
}
