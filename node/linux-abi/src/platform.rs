//! What linux-abi needs from the kernel under it. QK implements these traits, and so do the tests, on the host.
//!
//! They are safe to call with any arguments: the kernel checks that memory and cores are the job's, so a mistake in
//! this crate can harm the job alone.
//!
//! Every thread has a kernel stack of [`KERNEL_STACK`] bytes, so a system call may simply wait. Kernel code is never
//! interrupted or preempted: a thread leaves its core only in [`Platform::park`], [`Platform::yield_now`],
//! [`Cpu::run`] and [`Cpu::move_to`], and must hold no spin lock across those.

use crate::errno::Errno;
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use qk_abi::pct::{Extent, Phys};
use wire::ending::RankEnd;
use wire::{Core, Nid};

/// The size of a thread's kernel stack. Buffers of more than a page belong on the heap.
pub const KERNEL_STACK: usize = 60 << 10;

/// The heap that is still free when [`Platform::heap_is_low`] turns true, and so what calls under way may take.
pub const HEAP_RESERVE: usize = 2 << 20;

/// A point in time, in nanoseconds since shortly before the node booted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub u64);

/// The job's grant for page tables and kernel stacks is used up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exhausted;

/// An address is not mapped for the access that was asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BadAddress;

/// What a new thread runs. The thread ends when it returns.
pub type Body = Box<dyn FnOnce(&mut dyn Cpu) + Send>;

/// The kernel, as one job sees it.
pub trait Platform: Send + Sync {
    /// The monotonic clock, which agrees with the vDSO's.
    fn now(&self) -> Instant;
    /// The time of day at `Instant(0)`, in nanoseconds since 1970.
    fn unix_origin(&self) -> u64;
    /// Fills `bytes` from a cryptographic generator.
    fn random(&self, bytes: &mut [u8]);
    /// Describes the node.
    fn node(&self) -> &Node;
    /// Whether the kernel's heap, which has a fixed size of a few megabytes, is nearly full. A call that would keep
    /// more of it must then fail, since running out is a panic.
    fn heap_is_low(&self) -> bool;

    /// Starts a thread on `core`.
    fn spawn(&self, core: Core, body: Body) -> Result<Arc<dyn Thread>, Exhausted>;
    /// The calling thread.
    fn current(&self) -> Arc<dyn Thread>;
    /// Waits until [`Thread::unpark`] or `deadline`. As with `std::thread::park`, an earlier `unpark` counts, and it
    /// may return for no reason.
    fn park(&self, deadline: Option<Instant>);
    /// Lets the core's other threads run; on a crowded node, other cores too.
    fn yield_now(&self);

    /// An address space for a process of local rank `local`, empty below [`USER_END`](qk_abi::layout::USER_END).
    fn new_space(&self, local: u32) -> Result<Arc<dyn Space>, Exhausted>;
    /// Copies from the job's memory.
    fn read_frames(&self, from: Phys, bytes: &mut [u8]);
    /// Copies to the job's memory.
    fn write_frames(&self, to: Phys, bytes: &[u8]);
    /// Copies within the job's memory.
    fn copy_frames(&self, from: Extent, to: Phys);
    /// Fills some of the job's memory with zeros.
    fn zero_frames(&self, extent: Extent);

    /// Sends an I/O message, reliably and in order, without waiting. It stays on the heap until it has arrived, so the
    /// caller bounds how much is under way.
    fn send(&self, to: Nid, message: Vec<u8>);
    /// Tells the PCT that a rank has no process left. The kernel fills in the cores, interrupts and page faults.
    fn rank_ended(&self, end: RankEnd);
}

/// Frames that hold some of a file when a job ends, and that the kernel may give to the next as they are.
#[derive(Debug, Clone, Copy)]
pub struct Leftover {
    /// Where they are.
    pub frames: Extent,
    pub(crate) version: wire::io::Version,
    /// Where they start in the file.
    pub(crate) offset: u64,
    /// The blocks of their chunk that are filled, and the digest of those if it is known.
    pub(crate) blocks: u16,
    pub(crate) digest: Option<u64>,
}

/// What a node has.
#[derive(Debug, Clone, Copy)]
pub struct Node {
    /// Its id.
    pub nid: Nid,
    /// Its cores.
    pub cores: u32,
    /// Its memory, in bytes.
    pub memory: u64,
    /// The rate of its time-stamp counter.
    pub tsc_hz: u64,
    /// How its cores and memory lie.
    pub topology: &'static qk_abi::topology::Topology,
}

/// A handle on a thread, for other threads.
pub trait Thread: Send + Sync {
    /// Ends its current or next [`Platform::park`].
    fn unpark(&self);
    /// Unparks it, and makes its current or next [`Cpu::run`] return [`Stop::Kicked`].
    fn kick(&self);
    /// Nanoseconds that it has run.
    fn cpu_time(&self) -> u64;
}

/// The calling thread's user-mode state. A new thread has zero registers and no address space.
pub trait Cpu {
    /// Runs user code until it needs linux-abi. Interrupts and time slices are dealt with inside.
    fn run(&mut self) -> Stop;
    /// The registers, to be read. Unlike [`Cpu::registers`], it leaves the quick way open.
    fn call(&self) -> &Registers;
    /// The quick way on from a system call: ends it with `result`, and gives the registers of the next one. If anything
    /// else comes first it gives `None`, and the caller must go on with [`Cpu::run`].
    fn resume(&mut self, result: u64) -> Option<&Registers>;
    /// Serves the system call that the registers ask for, if it is one of the kernel's own, which Linux does not have.
    fn kernel_call(&mut self) -> Option<Result<u64, Errno>>;
    /// The registers. Any values are safe: a bad `rip` faults, and only user flags are taken from `rflags`.
    fn registers(&mut self) -> &mut Registers;
    /// Switches to `space`, which came from [`Platform::new_space`], or to none.
    fn enter(&mut self, space: Option<Arc<dyn Space>>);
    /// The base of a segment.
    fn base(&self, segment: Segment) -> u64;
    /// Sets the base of a segment.
    fn set_base(&mut self, segment: Segment, base: u64) -> Result<(), BadAddress>;
    /// The x87 and vector registers, in XSAVE's standard format.
    fn vector_state(&mut self) -> Vec<u8>;
    /// Loads what [`Cpu::vector_state`] gave, clearing reserved bits. What a shorter image lacks gets its initial
    /// value, so an empty one resets everything.
    fn set_vector_state(&mut self, image: &[u8]);
    /// The XSAVE components that are on (`XCR0`).
    fn vector_features(&self) -> u64;
    /// The core that the thread is on.
    fn core(&self) -> Core;
    /// Moves the thread to another core.
    fn move_to(&mut self, core: Core);
}

/// A segment whose base a thread may set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Segment {
    /// Thread-local storage.
    Fs,
    /// Free for the program's use.
    Gs,
}

/// Why user code stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// It made a system call. `rip` is past the two-byte instruction.
    Syscall,
    /// [`Thread::kick`] was called.
    Kicked,
    /// The processor raised an exception.
    Exception {
        /// Which, as in Intel's manual, volume 3, table 6-1.
        vector: u8,
        /// Its error code, or 0.
        error: u32,
        /// For a page fault, the address.
        address: u64,
    },
}

/// The general registers, in the order of Linux's `struct sigcontext`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C)]
#[expect(missing_docs, reason = "the fields are the processor's names")]
pub struct Registers {
    pub r8: u64,
    pub r9: u64,
    pub r10: u64,
    pub r11: u64,
    pub r12: u64,
    pub r13: u64,
    pub r14: u64,
    pub r15: u64,
    pub rdi: u64,
    pub rsi: u64,
    pub rbp: u64,
    pub rbx: u64,
    pub rdx: u64,
    pub rax: u64,
    pub rcx: u64,
    pub rsp: u64,
    pub rip: u64,
    pub rflags: u64,
}

bitflags::bitflags! {
    /// What user code may do with a page. The values are `mmap`'s. Writing and executing imply reading.
    #[derive(Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Access: u32 {
        /// Read it.
        const READ = 1;
        /// Write it.
        const WRITE = 2;
        /// Run it.
        const EXECUTE = 4;
    }
}

/// A process's page tables. They record only what is accessible; linux-abi remembers which frames a process owns.
/// Dropping the last handle gives up the process's SMARTMAP slot and Portals interfaces.
///
/// Addresses and lengths of mappings are multiples of a page, below `USER_END`. When `map` or `unmap` returns, no
/// thread of the process can reach the old frames. Either may fail part way, having changed some of the range.
pub trait Space: Send + Sync + core::any::Any {
    /// Maps `frames` at `address`, in place of whatever was there. It uses a large page wherever both addresses are
    /// aligned to one, unless the job asked for small pages. Empty `access` is the same as `unmap`.
    fn map(&self, address: u64, frames: Extent, access: Access) -> Result<(), Exhausted>;
    /// Removes whatever is mapped in the range. It fails only if it must split a large page.
    fn unmap(&self, address: u64, len: u64) -> Result<(), Exhausted>;
    /// Copies from user memory, from any thread.
    fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), BadAddress>;
    /// Copies to writable user memory, from any thread.
    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), BadAddress>;
    /// The frames behind `address`, if they allow `access`: as much of `len` as lies in that one page.
    fn translate(&self, address: u64, len: u64, access: Access) -> Result<Extent, BadAddress>;
    /// Atomically replaces the aligned word at `address` if it is `old`. Returns what it was.
    fn compare_exchange(&self, address: u64, old: u32, new: u32) -> Result<u32, BadAddress>;
}
