//! Mapping a file of the host's: fetching what the cache lacks.

use super::chunk::{Blocks, CHUNK, Chunk, Claim, Key, block_at, run};
use super::client::{Client, DEPTH, PIECE, Pending};
use super::{answer, leftovers, opening::Opening};
use crate::files::Sink;
use crate::memory::Pages;
use crate::{Task, errno::Errno};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use qk_abi::layout::PAGE;
use qk_abi::pct::Extent;
use wire::io::{Answer, BLOCK, Block, Call, FileOp, Status, Version};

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
        let (client, key) = (&self.opening.client, Key::new(self.version, self.copy, index));
        let chunk = client.cache.find_or_make(task, &client.pool, key)?;
        leftovers::verify(task, &self.opening, key, &chunk)?;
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
        if end.saturating_sub(offset) > self.opening.client.pool.total() {
            return Err(Errno::NOMEM);
        }
        let extents = |Part { chunk, span, .. }| chunk.frames.lock().contiguous(span.start, span.end - span.start);
        Ok(self.load(task, offset..end, true)?.into_iter().flat_map(extents).collect())
    }
}
