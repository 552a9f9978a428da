//! A large page's worth of a file, which is filled block by block as it is needed.

use crate::errno::Errno;
use crate::memory::{Allocator, Frames};
use crate::wait::{Mutex, WaitQueue};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use qk_abi::layout::LARGE_PAGE;
use wire::io::{BLOCK, Block, FileId, Version};

/// The bytes in a chunk.
pub const CHUNK: u64 = LARGE_PAGE;

/// A set of a chunk's blocks, a bit each.
pub type Blocks = u16;
const _: () = assert!(CHUNK / BLOCK == Blocks::BITS as u64);

/// The `count` blocks from `first`.
pub fn run(first: u32, count: u32) -> Blocks {
    Blocks::MAX >> (Blocks::BITS - count) << first
}

/// The block at offset `at` of a chunk.
pub fn block_at(at: u64) -> Blocks {
    1 << (at / BLOCK)
}

/// Names a chunk. Those of one file sort together.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub file: FileId,
    pub version: Version,
    /// Zero if the version is sure to name the contents. Otherwise each mapping has a number, and chunks, of its own.
    pub copy: u64,
    pub index: u64,
}

impl Key {
    pub fn new(version: Version, copy: u64, index: u64) -> Self {
        Self { file: version.file, version, copy, index }
    }

    /// The bytes of the file that the chunk holds.
    pub fn len(self) -> u64 {
        CHUNK.min(self.version.size - self.index * CHUNK)
    }

    /// The chunk that holds `block`, with the block's offset there and its length.
    pub fn of(block: &Block) -> Option<(Self, u64, u64)> {
        let (offset, len) = block.span()?;
        Some((Self::new(block.version, 0, offset / CHUNK), offset % CHUNK, len))
    }
}

/// The frames of a chunk, and what they hold.
pub struct Chunk {
    pub frames: spin::Mutex<Frames>,
    pub present: AtomicU16,
    /// Whether some of it is not of its version, because the file was written while it was mapped.
    pub is_altered: AtomicBool,
    /// The blocks that some thread has asked for.
    claimed: spin::Mutex<Blocks>,
    pub settled: WaitQueue,
    pub legacy: spin::Mutex<Legacy>,
    /// Held while the legacy is compared with the file.
    pub verifying: Mutex<()>,
}

/// What a chunk has of earlier jobs.
#[derive(Clone, Copy, Default)]
pub struct Legacy {
    /// The blocks that are there, but have not been compared with the file.
    pub doubtful: Blocks,
    /// The digest of those and the present ones together, if it is known.
    pub digest: Option<u64>,
}

/// The duty to fetch the block at an offset. If that is not present when this is dropped, another thread may try.
pub struct Claim {
    pub chunk: Arc<Chunk>,
    pub at: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        *self.chunk.claimed.lock() &= !block_at(self.at);
        self.chunk.settled.notify_all();
    }
}

impl Chunk {
    /// An empty one.
    pub fn new(pool: &Arc<Allocator>, key: Key) -> Result<Arc<Self>, Errno> {
        Ok(Self::with(pool.allocate(key.len())?, Legacy::default()))
    }

    /// One in `frames`, in which nothing is present.
    pub fn with(frames: Frames, legacy: Legacy) -> Arc<Self> {
        let (present, is_altered, claimed, settled, verifying) = Default::default();
        let (frames, legacy) = (spin::Mutex::new(frames), spin::Mutex::new(legacy));
        Arc::new(Self { frames, present, is_altered, claimed, settled, legacy, verifying })
    }

    /// Claims the first of `wanted` that nobody has.
    pub fn claim(self: &Arc<Self>, wanted: Blocks) -> Option<Claim> {
        let mut claimed = self.claimed.lock();
        let free = Some(wanted & !*claimed & !self.present.load(Relaxed)).filter(|&free| free != 0)?;
        let at = u64::from(free.trailing_zeros()) * BLOCK;
        *claimed |= block_at(at);
        Some(Claim { chunk: self.clone(), at })
    }

    /// Fills the block at `at`, unless it is present.
    pub fn fill(&self, at: u64, bytes: &[u8]) -> Result<(), Errno> {
        let mut frames = self.frames.lock();
        if !self.has(block_at(at)) {
            frames.write(at, bytes)?;
            self.present.fetch_or(block_at(at), Relaxed);
            let mut legacy = self.legacy.lock();
            *legacy = Legacy { doubtful: legacy.doubtful & !block_at(at), digest: None };
        }
        Ok(())
    }

    /// Whether some of `wanted` is neither present nor asked for.
    pub fn is_unclaimed(&self, wanted: Blocks) -> bool {
        wanted & !*self.claimed.lock() & !self.present.load(Relaxed) != 0
    }

    /// Whether all of `wanted` is present.
    pub fn has(&self, wanted: Blocks) -> bool {
        // Blocks become present under the lock on the frames, which whoever uses them takes next.
        wanted & !self.present.load(Relaxed) == 0
    }
}
