//! The contents of programs, modules and mapped files, fetched once a node and shared by its ranks.
//!
//! A file is kept in chunks of a large page, each filled block by block as it is needed. A mapping holds the chunks
//! that it shows, and the others stay until the pool runs short or they are too many. Among those are the
//! chunks that the node keeps for its children in the tree.

use super::client::{Client, DEPTH, PIECE, Pending};
use super::{answer, opening::Opening};
use crate::files::{Sink, Source};
use crate::memory::{Allocator, Frames, Pages, Reclaim};
use crate::wait::{Mutex, WaitQueue};
use crate::{Task, errno::Errno};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::Extent;
use wire::io::{Answer, BLOCK, Block, Call, FileId, FileOp, Status, Version};

/// The bytes in a chunk.
const CHUNK: u64 = LARGE_PAGE;

/// With this many chunks, a new one displaces one that nothing maps. Each takes some heap, however short its file.
const PLENTY: usize = 1024;

/// A set of a chunk's blocks, a bit each.
type Blocks = u16;
const _: () = assert!(CHUNK / BLOCK == Blocks::BITS as u64);

/// The `count` blocks from `first`.
fn run(first: u32, count: u32) -> Blocks {
    Blocks::MAX >> (Blocks::BITS - count) << first
}

/// The block at offset `at` of a chunk.
fn block_at(at: u64) -> Blocks {
    1 << (at / BLOCK)
}

/// Names a chunk. Those of one file sort together.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    file: FileId,
    version: Version,
    /// Zero if the version is sure to name the contents. Otherwise each mapping has a number, and chunks, of its own.
    copy: u64,
    index: u64,
}

impl Key {
    fn new(version: Version, copy: u64, index: u64) -> Self {
        Self { file: version.file, version, copy, index }
    }

    /// The chunk that holds `block`, with the block's offset there and its length.
    fn of(block: &Block) -> Option<(Self, u64, u64)> {
        let (offset, len) = block.span()?;
        Some((Self::new(block.version, 0, offset / CHUNK), offset % CHUNK, len))
    }
}

/// A block that the node has.
#[derive(Clone)]
pub struct Cached {
    chunk: Arc<Chunk>,
    at: u64,
    pub len: usize,
}

impl Cached {
    /// Copies it to the end of `bytes`.
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        let start = bytes.len();
        bytes.resize(start + self.len, 0);
        self.chunk.frames.lock().read(self.at, &mut bytes[start..]);
    }
}

/// The chunks that a node has.
#[derive(Default)]
pub struct Cache {
    /// Each with the time of its last use.
    chunks: spin::Mutex<BTreeMap<Key, (Arc<Chunk>, u64)>>,
    /// Held while a chunk is made, so that ranks which start together do not each take frames for it.
    making: Mutex<()>,
    uses: AtomicU64,
    fetched: AtomicU64,
}

struct Chunk {
    frames: spin::Mutex<Frames>,
    present: AtomicU16,
    /// Whether some of it is not of its version, because the file was written while it was mapped.
    is_altered: AtomicBool,
    /// The blocks that some thread has asked for.
    claimed: spin::Mutex<Blocks>,
    settled: WaitQueue,
}

/// The duty to fetch the block at an offset. If that is not present when this is dropped, another thread may try.
struct Claim {
    chunk: Arc<Chunk>,
    at: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        *self.chunk.claimed.lock() &= !block_at(self.at);
        self.chunk.settled.notify_all();
    }
}

impl Chunk {
    /// An empty one.
    fn new(pool: &Arc<Allocator>, key: Key) -> Result<Arc<Self>, Errno> {
        let frames = spin::Mutex::new(pool.allocate(CHUNK.min(key.version.size - key.index * CHUNK))?);
        let (present, is_altered, claimed, settled) = Default::default();
        Ok(Arc::new(Self { frames, present, is_altered, claimed, settled }))
    }

    /// Claims the first of `wanted` that nobody has.
    fn claim(self: &Arc<Self>, wanted: Blocks) -> Option<Claim> {
        let mut claimed = self.claimed.lock();
        let free = Some(wanted & !*claimed & !self.present.load(Relaxed)).filter(|&free| free != 0)?;
        let at = u64::from(free.trailing_zeros()) * BLOCK;
        *claimed |= block_at(at);
        Some(Claim { chunk: self.clone(), at })
    }

    /// Fills the block at `at`, unless it is present.
    fn fill(&self, at: u64, bytes: &[u8]) -> Result<(), Errno> {
        let mut frames = self.frames.lock();
        if !self.has(block_at(at)) {
            frames.write(at, bytes)?;
            self.present.fetch_or(block_at(at), Relaxed);
        }
        Ok(())
    }

    fn is_unclaimed(&self, wanted: Blocks) -> bool {
        wanted & !*self.claimed.lock() & !self.present.load(Relaxed) != 0
    }

    fn has(&self, wanted: Blocks) -> bool {
        // Blocks become present under the lock on the frames, which whoever uses them takes next.
        wanted & !self.present.load(Relaxed) == 0
    }
}

impl Cache {
    /// An empty cache, which gives frames back when `pool` needs them.
    pub fn new(pool: &Allocator) -> Arc<Self> {
        let cache = Arc::new(Self::default());
        pool.reclaim_from(Arc::<Self>::downgrade(&cache));
        cache
    }

    /// The bytes that have been fetched.
    pub fn fetched_bytes(&self) -> u64 {
        self.fetched.load(Relaxed)
    }

    /// The block, if it is here.
    pub fn block(&self, block: &Block) -> Option<Cached> {
        let (key, at, len) = Key::of(block)?;
        Some(Cached {
            chunk: self.find(key).filter(|chunk| chunk.has(block_at(at)) && !chunk.is_altered.load(Relaxed))?,
            at,
            len: len as usize,
        })
    }

    /// Keeps a block that has come over the tree, if `pool` has room. It never waits.
    pub fn offer(&self, pool: &Arc<Allocator>, block: &Block, bytes: &[u8]) {
        let Some((key, at, len)) = Key::of(block).filter(|&(.., len)| len == bytes.len() as u64) else { return };
        self.fetched.fetch_add(len, Relaxed);
        _ = self.find(key).map_or_else(|| self.make(pool, key), Ok).and_then(|chunk| chunk.fill(at, bytes));
    }

    /// Copies `span` of `source`, which a rank has just written at `offset` in `file`, to wherever that is mapped.
    pub fn write_through(&self, file: FileId, offset: u64, source: &Source, span: Range<usize>) {
        let end = offset + span.len() as u64;
        let chunks = self.chunks.lock();
        let of_file = chunks.range(Key { file, ..Key::default() }..).take_while(|(key, _)| key.file == file);
        let mapped: Vec<_> = of_file
            .filter(|(key, (chunk, _))| {
                Arc::strong_count(chunk) > 1 && key.index * CHUNK < end && offset < (key.index + 1) * CHUNK
            })
            .map(|(key, (chunk, _))| (key.index * CHUNK, key.version.size.next_multiple_of(PAGE), chunk.clone()))
            .collect();
        drop(chunks);
        for (base, limit, chunk) in mapped {
            let (from, to) = (offset.max(base), end.min(base + CHUNK).min(limit));
            if from < to {
                let part = span.start + (from - offset) as usize..span.start + (to - offset) as usize;
                chunk.is_altered.store(true, Relaxed);
                // It fails only if another thread has unmapped the buffer during the write.
                _ = source.read_to_frames(part, &mut chunk.frames.lock(), from - base);
            }
        }
    }

    fn find(&self, key: Key) -> Option<Arc<Chunk>> {
        let mut chunks = self.chunks.lock();
        let (chunk, used) = chunks.get_mut(&key)?;
        *used = self.uses.fetch_add(1, Relaxed);
        Some(chunk.clone())
    }

    fn find_or_make(&self, task: &Task, pool: &Arc<Allocator>, key: Key) -> Result<Arc<Chunk>, Errno> {
        if let Some(chunk) = self.find(key) {
            return Ok(chunk);
        }
        let _making = self.making.lock(task)?;
        self.find(key).map_or_else(|| self.make(pool, key), Ok)
    }

    fn make(&self, pool: &Arc<Allocator>, key: Key) -> Result<Arc<Chunk>, Errno> {
        if self.chunks.lock().len() >= PLENTY {
            self.release_some();
        }
        // The receive path cannot wait its turn, so it may have made one meanwhile.
        let chunk = Chunk::new(pool, key).or_else(|errno| self.find(key).ok_or(errno))?;
        Ok(self.chunks.lock().entry(key).or_insert((chunk, self.uses.fetch_add(1, Relaxed))).0.clone())
    }
}

impl Reclaim for Cache {
    fn release_some(&self) -> bool {
        let mut chunks = self.chunks.lock();
        let unmapped = chunks.iter().filter(|(_, (chunk, _))| Arc::strong_count(chunk) == 1);
        let oldest = unmapped.min_by_key(|(_, (_, used))| used).map(|(&key, _)| key);
        oldest.and_then(|key| chunks.remove(&key)).is_some()
    }
}

/// One version of a file, as something to map.
pub struct Mapping {
    opening: Arc<Opening>,
    version: Version,
    /// As [`Key::copy`].
    copy: u64,
    /// Whether other nodes are likely to want it too.
    is_common: bool,
    chunks: spin::Mutex<BTreeMap<u64, Arc<Chunk>>>,
}

/// The part of a chunk that some bytes of a file lie in.
struct Part {
    index: u64,
    chunk: Arc<Chunk>,
    span: Range<u64>,
}

impl Part {
    fn blocks(&self) -> Blocks {
        let first = self.span.start / BLOCK;
        run(first as u32, (self.span.end.div_ceil(BLOCK) - first) as u32)
    }
}

impl Mapping {
    /// The file behind `opening`, as `status` describes it.
    pub fn new(opening: Arc<Opening>, status: Status, is_program: bool) -> Arc<Self> {
        let version = Version { size: status.stat.size.min(i64::MAX as u64), ..status.stat.version() };
        let copy = if status.settled { 0 } else { opening.client.cache.uses.fetch_add(1, Relaxed) + 1 };
        let is_common = is_program || opening.handle.is_shared();
        Arc::new(Self { opening, version, copy, is_common, chunks: spin::Mutex::default() })
    }

    /// Fills `sink` from `offset`, which must all lie in the first chunk. `ESTALE` if the file has become another version.
    pub fn read(&self, task: &Task, sink: &mut Sink, offset: u64) -> Result<usize, Errno> {
        let end = self.version.size.min(offset + sink.len() as u64);
        if end <= offset {
            return Ok(0);
        }
        let part = self.load(task, offset..end, false)?.pop().ok_or(Errno::IO)?;
        sink.write_from_frames(0..(end - offset) as usize, &part.chunk.frames.lock(), offset)
    }

    fn chunk(&self, task: &Task, index: u64) -> Result<Arc<Chunk>, Errno> {
        if let Some(chunk) = self.chunks.lock().get(&index) {
            return Ok(chunk.clone());
        }
        let client = &self.opening.client;
        let chunk = client.cache.find_or_make(task, &client.pool, Key::new(self.version, self.copy, index))?;
        Ok(self.chunks.lock().entry(index).or_insert(chunk).clone())
    }

    /// Makes `range`, which ends in the file's last page or before, present. With `any_version`, a file that has changed
    /// is no error.
    fn load(&self, task: &Task, range: Range<u64>, any_version: bool) -> Result<Vec<Part>, Errno> {
        let mut parts = Vec::new();
        for index in (range.start / CHUNK..range.end.div_ceil(CHUNK)).filter(|_| !range.is_empty()) {
            let base = index * CHUNK;
            let span = range.start.max(base) - base..range.end.min(base + CHUNK) - base;
            parts.push(Part { index, chunk: self.chunk(task, index)?, span });
        }
        let mut exact = self.copy == 0;
        // Ranks that want the same blocks share the asking. If one's request fails, the others try for themselves.
        while let Some(part) = parts.iter().find(|part| !part.chunk.has(part.blocks())) {
            match self.fetch_unclaimed(task, &parts, exact) {
                // The file is being written. As on Linux, the mapping then shows whatever is there; and no later one
                // will ask for this version.
                Err(Errno::STALE) if exact && any_version => exact = false,
                other => other?,
            }
            let (chunk, wanted) = (&part.chunk, part.blocks());
            task.wait_killable(&chunk.settled, None, || {
                (chunk.has(wanted) || chunk.is_unclaimed(wanted)).then_some(())
            })?;
        }
        Ok(parts)
    }

    /// Fetches the blocks that nobody else is fetching: those of this version if `exact`, else as they are now.
    fn fetch_unclaimed(&self, task: &Task, parts: &[Part], exact: bool) -> Result<(), Errno> {
        let client = &self.opening.client;
        let mut under_way: VecDeque<Pending<()>> = VecDeque::new();
        for part in parts {
            while part.chunk.is_unclaimed(part.blocks()) {
                if under_way.len() == DEPTH
                    && let Some(oldest) = under_way.pop_front()
                {
                    oldest.wait(task)?;
                }
                let permit = client.reserve(task, PIECE)?;
                let Some(claim) = part.chunk.claim(part.blocks()) else { break };
                let offset = part.index * CHUNK + claim.at;
                let (len, through) = (BLOCK.min(self.version.size - offset), self.opening.handle);
                let call = match exact {
                    true => Call::Fetch { block: Block { version: self.version, index: offset / BLOCK }, through },
                    false => Call::File(through, FileOp::Read { offset: Some(offset), len: len as u32, lease: false }),
                };
                let accept = move |client: &Arc<Client>, answer: Answer| {
                    let (Claim { chunk, at }, _permit) = (&claim, permit);
                    // The tree has put it there.
                    if answer == Answer::Done && chunk.has(block_at(*at)) {
                        return Ok(());
                    }
                    let bytes = answer::data(answer, len as usize)?;
                    if exact && bytes.len() as u64 != len {
                        return Err(Errno::IO);
                    }
                    client.cache.fetched.fetch_add(bytes.len() as u64, Relaxed);
                    chunk.is_altered.fetch_or(!exact, Relaxed);
                    chunk.fill(*at, bytes)
                };
                under_way.push_back(match exact && self.is_common {
                    true => client.start_shared(task, call, accept),
                    false => client.start(task, call, accept),
                });
            }
        }
        under_way.iter().try_for_each(|pending| pending.wait(task))
    }
}

impl Pages for Mapping {
    fn extents(&self, task: &Task, offset: u64, len: u64) -> Result<Vec<Extent>, Errno> {
        let end = offset.saturating_add(len).min(self.version.size.next_multiple_of(PAGE));
        // What can never fit is refused before it has emptied the cache.
        if end.saturating_sub(offset) > self.opening.client.pool.usage().total {
            return Err(Errno::NOMEM);
        }
        let extents = |Part { chunk, span, .. }| chunk.frames.lock().contiguous(span.start, span.end - span.start);
        Ok(self.load(task, offset..end, true)?.into_iter().flat_map(extents).collect())
    }
}
