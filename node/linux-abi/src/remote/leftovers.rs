//! Handing the cache from one job to the next, so that a standing node does not fetch its C library again.
//!
//! A version names a file's contents only as well as its file system keeps time, and an image may give every file the
//! same. So nothing that an earlier job left is used until iod has found the same digest in the file itself.

use super::chunk::{CHUNK, Chunk, Key, Legacy};
use super::{answer, cache::Cache, opening::Opening};
use crate::memory::{Allocator, Frames};
use crate::platform::Leftover;
use crate::{Task, errno::Errno};
use alloc::{sync::Arc, vec, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;
use qk_abi::layout::PAGE;
use wire::io::{Answer, BLOCK, Block, Call};
use xxhash_rust::xxh64::Xxh64;

impl Cache {
    /// Takes in the chunks that are whole among `leftovers`, which lie in `pool`. It must be the pool's first use.
    pub fn adopt(&self, pool: &Arc<Allocator>, leftovers: &[Leftover]) {
        let claim = |pieces: &[Leftover]| {
            let mut frames = Frames::new(pool.clone());
            pieces.iter().for_each(|piece| frames.claim(piece.offset % CHUNK, piece.frames));
            frames
        };
        for pieces in leftovers.chunk_by(|one, other| key(one) == key(other)).rev() {
            let (key, frames, Leftover { blocks, digest, .. }) = (key(&pieces[0]), claim(pieces), pieces[0]);
            if frames.first_gap(0..key.len()).is_none() {
                self.insert(key, Chunk::with(frames, Legacy { doubtful: blocks, digest }));
            }
        }
    }

    /// Describes the chunks that are worth keeping, the most recently used first. Their frames stay as they are.
    pub fn bequeath(&self, most: usize) -> Vec<Leftover> {
        let describe = |(key, chunk): (Key, Arc<Chunk>)| {
            let Legacy { doubtful, digest } = *chunk.legacy.lock();
            let (version, blocks) = (key.version, doubtful | chunk.present.load(Relaxed));
            let is_worth_it = key.copy == 0 && blocks != 0 && !chunk.is_altered.load(Relaxed);
            let piece = |(at, frames)| Leftover { version, offset: key.index * CHUNK + at, frames, blocks, digest };
            Vec::from_iter(chunk.frames.lock().pieces(0..CHUNK).filter(|_| is_worth_it).map(piece))
        };
        self.retire().into_iter().flat_map(describe).take(most).collect()
    }
}

fn key(leftover: &Leftover) -> Key {
    Key::new(leftover.version, 0, leftover.offset / CHUNK)
}

/// Makes present what an earlier job left in `chunk`, if the file behind `opening` has the same; or else forgets it.
pub fn verify(task: &Task, opening: &Opening, key: Key, chunk: &Chunk) -> Result<(), Errno> {
    let _verifying = chunk.verifying.lock(task)?;
    let Legacy { doubtful: blocks @ 1.., digest } = *chunk.legacy.lock() else { return Ok(()) };
    let (client, through) = (&opening.client, opening.handle);
    let call =
        Call::Digest { first: Block { version: key.version, index: key.index * CHUNK / BLOCK }, blocks, through };
    let accept = |_: &_, answer: Answer| answer::number(answer, u64::MAX);
    let pending = match through.is_shared() {
        true => client.start_shared(task, call, accept),
        false => client.start(task, call, accept),
    };
    // No rank has ever been able to write to frames that have been found right once.
    let digest = digest.unwrap_or_else(|| digest_of(chunk, key.len(), blocks));
    let is_right = pending.wait(task) == Ok(digest);
    let mut legacy = chunk.legacy.lock();
    let is_all = is_right && chunk.present.fetch_or(blocks, Relaxed) == 0;
    *legacy = Legacy { doubtful: 0, digest: is_all.then_some(digest) };
    Ok(())
}

/// As [`Call::Digest`], for a chunk of `len` bytes.
fn digest_of(chunk: &Chunk, len: u64, blocks: u16) -> u64 {
    const STEP: u64 = 4 * PAGE;
    let (mut hasher, mut buffer) = (Xxh64::new(0), vec![0; STEP as usize]);
    for at in (0..len).step_by(STEP as usize).filter(|at| blocks & 1 << (at / BLOCK) != 0) {
        let bytes = &mut buffer[..STEP.min(len - at) as usize];
        chunk.frames.lock().read(at, bytes);
        hasher.update(bytes);
    }
    hasher.digest()
}
