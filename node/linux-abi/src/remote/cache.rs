//! The contents of programs, modules and mapped files, fetched once a node and shared by its ranks.
//!
//! A mapping holds the chunks that it shows. The others stay until the pool runs short or they are too many; among
//! them are those that the node keeps for its children in the tree, and those that earlier jobs have left.

use super::chunk::{CHUNK, Chunk, Key, block_at};
use crate::files::Source;
use crate::memory::{Allocator, Reclaim};
use crate::wait::Mutex;
use crate::{Task, errno::Errno};
use alloc::{collections::BTreeMap, sync::Arc, vec::Vec};
use core::cmp::Reverse;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use qk_abi::layout::PAGE;
use qk_abi::pct::Extent;
use wire::io::{Block, FileId};

/// With this many chunks, a new one displaces one that nothing maps. Each takes some heap, however short its file.
const PLENTY: usize = 1024;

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
    /// The chunks of a job that is ending, whose frames must not be used again.
    retired: spin::Mutex<Vec<Arc<Chunk>>>,
    /// A count that only rises.
    pub uses: AtomicU64,
    /// The bytes that have been fetched.
    pub fetched: AtomicU64,
}

impl Cache {
    /// An empty cache, which gives frames back when `pool` needs them.
    pub fn new(pool: &Allocator) -> Arc<Self> {
        let cache = Arc::new(Self::default());
        pool.reclaim_from(Arc::<Self>::downgrade(&cache));
        cache
    }

    /// The block, if it is here.
    pub fn block(&self, block: &Block) -> Option<Cached> {
        let (key, at, len) = Key::of(block)?;
        let chunk = self.find(key).filter(|chunk| chunk.has(block_at(at)) && !chunk.is_altered.load(Relaxed))?;
        Some(Cached { chunk, at, len: len as usize })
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

    /// The chunk for `key`, which is empty if it is new.
    pub fn find_or_make(&self, task: &Task, pool: &Arc<Allocator>, key: Key) -> Result<Arc<Chunk>, Errno> {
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
        Ok(self.insert(key, chunk))
    }

    /// Adds `chunk` unless there is one for `key`, and returns the one that there is then.
    pub fn insert(&self, key: Key, chunk: Arc<Chunk>) -> Arc<Chunk> {
        self.chunks.lock().entry(key).or_insert((chunk, self.uses.fetch_add(1, Relaxed))).0.clone()
    }

    /// Takes all chunks out of use, and gives them, the most recently used first.
    pub fn retire(&self) -> Vec<(Key, Arc<Chunk>)> {
        let mut chunks = Vec::from_iter(core::mem::take(&mut *self.chunks.lock()));
        chunks.sort_unstable_by_key(|(_, (_, used))| Reverse(*used));
        self.retired.lock().extend(chunks.iter().map(|(_, (chunk, _))| chunk.clone()));
        chunks.into_iter().map(|(key, (chunk, _))| (key, chunk)).collect()
    }
}

impl Reclaim for Cache {
    fn each_spare(&self, visit: &mut dyn FnMut(Extent)) {
        for (chunk, _) in self.chunks.lock().values().filter(|(chunk, _)| Arc::strong_count(chunk) == 1) {
            chunk.frames.lock().pieces(0..CHUNK).for_each(|(_, frames)| visit(frames));
        }
    }

    fn release_some(&self) -> bool {
        let mut chunks = self.chunks.lock();
        let unmapped = chunks.iter().filter(|(_, (chunk, _))| Arc::strong_count(chunk) == 1);
        let oldest = unmapped.min_by_key(|(_, (_, used))| used).map(|(&key, _)| key);
        oldest.and_then(|key| chunks.remove(&key)).is_some()
    }
}
