//! The memory that a driver shares with its device.

use super::Fault;
use crate::memory::phys;
use core::alloc::Layout;
use qk_abi::layout::PAGE;
use qk_abi::pct::Phys;

/// The most buffers in one direction.
pub const MAX_BUFFERS: u16 = 256;
/// What one device's buffers may take of the heap.
const BUDGET: usize = 2 << 20;
/// The most that a driver adds to a frame, by a header of its own and by rounding.
const SLACK: usize = 1024;

/// How large a device's buffers are to be, and how many.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The longest frame.
    pub max_frame: usize,
    pub(super) receive: u16,
    pub(super) transmit: u16,
}

impl Plan {
    /// As many buffers as the budget and the rings allow.
    pub fn full(max_frame: usize) -> Plan {
        let count = (BUDGET / (max_frame + SLACK)).min(2 * usize::from(MAX_BUFFERS)) as u16;
        // A sender has at most 64 packets under way on a channel and can wait for a buffer. An arrival cannot.
        let transmit = (count / 2).min((count / 3).max(64));
        Plan { max_frame, receive: (count - transmit).min(MAX_BUFFERS), transmit }
    }

    /// Enough to find an address with.
    pub fn small(max_frame: usize) -> Plan {
        Plan { max_frame, receive: 32, transmit: 8 }
    }
}

/// Zeroed and page-aligned memory from the heap. Its owner stops the device before dropping it.
pub struct Memory {
    start: Phys,
    layout: Layout,
}

impl Memory {
    pub fn new(len: usize) -> Result<Memory, Fault> {
        const NO_ROOM: Fault = "there is no room for its buffers";
        let layout = Layout::from_size_align(len.max(1), PAGE as usize).map_err(|_| NO_ROOM)?;
        // SAFETY: the layout's size is not zero.
        let block = unsafe { alloc::alloc::alloc_zeroed(layout) };
        if block.is_null() { Err(NO_ROOM) } else { Ok(Memory { start: phys::of(block), layout }) }
    }

    pub fn start(&self) -> Phys {
        self.start
    }

    /// What it starts with.
    ///
    /// # Safety
    /// `T` must fit, and be made of atomic integers, since the device changes it at any time.
    pub unsafe fn view<T>(&self) -> &T {
        // SAFETY: the memory is aligned and ours, and the caller vouches that any bytes are a `T`.
        unsafe { &*phys::pointer(self.start).cast() }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it so. The heap has one address for each byte, which is in the direct map.
        unsafe { alloc::alloc::dealloc(phys::pointer(self.start), self.layout) }
    }
}

/// Buffers of one length, one after another.
pub struct Pool {
    memory: Memory,
    len: usize,
}

impl Pool {
    pub fn new(count: u16, len: usize) -> Result<Pool, Fault> {
        Ok(Pool { memory: Memory::new(usize::from(count) * len)?, len })
    }

    /// The length of each.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Where buffer `id` is.
    pub fn address(&self, id: u16) -> Phys {
        Phys(self.memory.start.0 + (usize::from(id) * self.len) as u64)
    }

    /// Buffer `id`.
    ///
    /// # Safety
    /// It must be one of the pool's, which neither the device nor another `Buffer` has. The pool must outlast its use.
    pub unsafe fn buffer(&self, id: u16) -> Buffer {
        Buffer { id, start: self.address(id), len: self.len }
    }
}

/// A buffer that the device does not have.
pub struct Buffer {
    id: u16,
    start: Phys,
    len: usize,
}

impl Buffer {
    pub fn id(&self) -> u16 {
        self.id
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: whoever made this vouched that it alone has the memory.
        unsafe { core::slice::from_raw_parts_mut(phys::pointer(self.start), self.len) }
    }
}
