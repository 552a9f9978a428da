//! The contents of programs, modules and mapped files, fetched once a node and shared by its ranks.
//!
//! A file is kept in chunks of a large page, each filled block by block as it is needed. A mapping holds the chunks
//! that it shows, and the others stay until the pool runs short or they are too many.

use super::client::{DEPTH, PIECE, Pending};
use super::{answer, opening::Opening};
use crate::files::{Sink, Source};
use crate::memory::{Allocator, Frames, Pages, Reclaim};
use crate::wait::{Mutex, WaitQueue};
use crate::{Task, errno::Errno};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;
use core::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::Extent;
use wire::io::{BLOCK, Block, Call, FileId, FileOp, Status, Version};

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

/// Names a chunk. Those of one file sort together.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    file: FileId,
    version: Version,
    /// Zero if the version is sure to name the contents. Otherwise each mapping has a number, and chunks, of its own.
    copy: u64,
    index: u64,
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
    /// The blocks that are present, or that some thread has asked for.
    claimed: spin::Mutex<Blocks>,
    settled: WaitQueue,
}

/// The duty to fetch some blocks. Those that are not present when it is dropped are free for another thread to try.
struct Claim {
    chunk: Arc<Chunk>,
    first: u32,
    count: u32,
}

impl Drop for Claim {
    fn drop(&mut self) {
        *self.chunk.claimed.lock() &= !run(self.first, self.count) | self.chunk.present.load(Relaxed);
        self.chunk.settled.notify_all();
    }
}

impl Chunk {
    /// Claims the first run of `wanted` that nobody has.
    fn claim(self: &Arc<Self>, wanted: Blocks) -> Option<Claim> {
        let mut claimed = self.claimed.lock();
        let free = Some(wanted & !*claimed).filter(|&free| free != 0)?;
        let first = free.trailing_zeros();
        let count = 1;
        *claimed |= run(first, count);
        Some(Claim { chunk: self.clone(), first, count })
    }

    fn is_unclaimed(&self, wanted: Blocks) -> bool {
        wanted & !*self.claimed.lock() != 0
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

    fn find_or_make(
        &self,
        task: &Task,
        key: Key,
        make: impl FnOnce() -> Result<Arc<Chunk>, Errno>,
    ) -> Result<Arc<Chunk>, Errno> {
        if let Some(chunk) = self.find(key) {
            return Ok(chunk);
        }
        let _making = self.making.lock(task)?;
        if let Some(chunk) = self.find(key) {
            return Ok(chunk);
        }
        if self.chunks.lock().len() >= PLENTY {
            self.release_some();
        }
        let chunk = make()?;
        self.chunks.lock().insert(key, (chunk.clone(), self.uses.fetch_add(1, Relaxed)));
        Ok(chunk)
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
    pub fn new(opening: Arc<Opening>, status: Status) -> Arc<Self> {
        let version = Version { size: status.stat.size.min(i64::MAX as u64), ..status.stat.version() };
        let copy = if status.settled { 0 } else { opening.client.cache.uses.fetch_add(1, Relaxed) + 1 };
        Arc::new(Self { opening, version, copy, chunks: spin::Mutex::default() })
    }

    /// Fills `sink` from `offset`, which must all lie in the first chunk. Whole [`PIECE`]s are fetched, since a loader
    /// maps them next. `ESTALE` if the file has become another version.
    pub fn read(&self, task: &Task, sink: &mut Sink, offset: u64) -> Result<usize, Errno> {
        let (end, piece) = (self.version.size.min(offset + sink.len() as u64), PIECE as u64);
        if end <= offset {
            return Ok(0);
        }
        let pieces = offset - offset % piece..self.version.size.min(end.next_multiple_of(piece));
        let part = self.load(task, pieces, false)?.pop().ok_or(Errno::IO)?;
        sink.write_from_frames(0..(end - offset) as usize, &part.chunk.frames.lock(), offset)
    }

    fn chunk(&self, task: &Task, index: u64) -> Result<Arc<Chunk>, Errno> {
        if let Some(chunk) = self.chunks.lock().get(&index) {
            return Ok(chunk.clone());
        }
        let client = &self.opening.client;
        let make = || {
            let frames = spin::Mutex::new(client.pool.allocate(CHUNK.min(self.version.size - index * CHUNK))?);
            let (present, claimed, settled) = Default::default();
            Ok(Arc::new(Chunk { frames, present, claimed, settled }))
        };
        let key = Key { file: self.version.file, version: self.version, copy: self.copy, index };
        let chunk = client.cache.find_or_make(task, key, make)?;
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
                let (at, count) = (u64::from(claim.first) * BLOCK, claim.count);
                let offset = part.index * CHUNK + at;
                let len = (u64::from(count) * BLOCK).min(self.version.size - offset);
                let through = self.opening.handle;
                let call = match exact {
                    true => Call::Fetch { block: Block { version: self.version, index: offset / BLOCK }, through },
                    false => Call::File(through, FileOp::Read { offset: Some(offset), len: len as u32, lease: false }),
                };
                under_way.push_back(client.start(task, call, move |client, answer| {
                    let (bytes, _permit) = (answer::data(answer, len as usize)?, permit);
                    if exact && bytes.len() as u64 != len {
                        return Err(Errno::IO);
                    }
                    let mut frames = claim.chunk.frames.lock();
                    frames.write(at, bytes)?;
                    claim.chunk.present.fetch_or(run(claim.first, claim.count), Relaxed);
                    client.cache.fetched.fetch_add(bytes.len() as u64, Relaxed);
                    Ok(())
                }));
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
