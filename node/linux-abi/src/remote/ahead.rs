//! Reading ahead of a program that reads a file in small, consecutive steps.

use super::budget::Permit;
use super::client::{Bulk, Client, DEPTH, PIECE, Pending};
use super::leases::Stamp;
use super::opening::Opening;
use crate::files::Sink;
use crate::memory::Frames;
use crate::{Task, errno::Errno};
use alloc::collections::VecDeque;
use core::ops::Range;
use wire::io::{Call, FileOp};

/// The length of the first window. Each is twice the one before, up to a [`PIECE`].
const FIRST_WINDOW: usize = 16 << 10;

/// Longer reads keep the network busy by themselves.
const LONGEST_READ: usize = 2 * PIECE;

/// What has been asked for in advance.
pub struct ReadAhead {
    /// Where the next read starts if it follows the last.
    expected: u64,
    /// The file's length, as last seen. Nothing beyond it is asked for before it is needed.
    size_hint: u64,
    next_len: usize,
    /// Consecutive, from the one that holds `expected`.
    windows: VecDeque<Window>,
}

struct Window {
    offset: u64,
    len: usize,
    stamp: Stamp,
    pending: Pending<Contents>,
    contents: Option<Contents>,
}

/// A window's data. It is shorter than the window if the file ends there.
struct Contents {
    store: Store,
    len: usize,
    _room: Permit,
}

enum Store {
    /// The message that brought it, while the heap has room for that.
    Message { bytes: Bulk, _heap: Permit },
    /// A copy in the pool.
    Pool(Frames),
}

impl Store {
    fn new(client: &Client, bytes: Bulk) -> Result<Self, Errno> {
        if let Some(_heap) = client.kept_messages.try_take(bytes.len()).filter(|_| !client.platform.heap_is_low()) {
            return Ok(Self::Message { bytes, _heap });
        }
        let mut frames = Frames::new(client.pool.clone());
        frames.write(0, &bytes).map(|()| Self::Pool(frames))
    }

    /// Fills `span` of `sink` with the data after the first `skip` bytes, and returns how much.
    fn copy(&self, skip: usize, sink: &mut Sink, span: Range<usize>) -> Result<usize, Errno> {
        match self {
            Self::Message { bytes, .. } => sink.write(span.start, &bytes[skip..][..span.len()]).map(|()| span.len()),
            Self::Pool(frames) => sink.write_from_frames(span, frames, skip as u64),
        }
    }
}

impl ReadAhead {
    /// For a file of `size` bytes, whose first read will likely be at its start.
    pub fn new(size: u64) -> Self {
        Self { expected: 0, size_hint: size, next_len: FIRST_WINDOW, windows: VecDeque::new() }
    }

    /// Fills as much of `sink` from `offset` as it can. Returns how much, and whether the file is known to end there.
    pub fn read(&mut self, task: &Task, opening: &Opening, sink: &mut Sink, offset: u64) -> (usize, bool) {
        let held = self.windows.front().is_some_and(|first| (first.offset..=self.end(offset)).contains(&offset));
        let follows = (offset == self.expected || held) && sink.len() <= LONGEST_READ;
        let valid = |first: &Window| held && opening.client.leases.holds(opening.file, first.stamp);
        if !follows || !self.windows.front().is_none_or(valid) {
            self.forget();
        }
        let mut done = 0;
        let at_end = follows
            && self.copy(task, opening, sink, offset, &mut done).unwrap_or_else(|_| {
                self.forget();
                false
            });
        self.expected = offset + if at_end { done } else { sink.len() } as u64;
        (done, at_end)
    }

    fn copy(
        &mut self,
        task: &Task,
        opening: &Opening,
        sink: &mut Sink,
        offset: u64,
        done: &mut usize,
    ) -> Result<bool, Errno> {
        while *done < sink.len() {
            let at = offset + *done as u64;
            while self.windows.front().is_some_and(|first| first.offset + first.len as u64 <= at) {
                self.windows.pop_front();
            }
            self.extend(task, opening, at, sink.len() - *done);
            let window = self.windows.front_mut().ok_or(Errno::NOMEM)?;
            let contents = match &mut window.contents {
                Some(contents) => contents,
                absent => absent.insert(window.pending.wait(task)?),
            };
            let skip = (at - window.offset) as usize;
            let len = contents.len.saturating_sub(skip).min(sink.len() - *done);
            if len == 0 {
                // The file may grow, so its end answers one empty read, and not for long.
                let believed = window.stamp.is_fresh(task.platform());
                if *done == 0 || !believed {
                    self.forget();
                }
                return Ok(believed);
            }
            if contents.len == window.len && window.offset + window.len as u64 > self.size_hint {
                self.size_hint = u64::MAX;
            }
            *done += contents.store.copy(skip, sink, *done..*done + len)?;
        }
        Ok(false)
    }

    /// Asks for the window at `at`, where `wanted` bytes are needed now, and for more once the reader has earned it.
    fn extend(&mut self, task: &Task, opening: &Opening, at: u64, wanted: usize) {
        let client = &opening.client;
        while self.windows.len() < if self.next_len < PIECE { 1 } else { DEPTH } {
            let offset = self.end(at);
            let ended = |window: &Window| window.contents.as_ref().is_some_and(|contents| contents.len < window.len);
            if self.windows.front().is_some_and(|first| offset > self.size_hint || ended(first)) {
                return;
            }
            // One byte more than the program wants will often show where the file ends.
            let len = self.next_len.max(wanted + 1).min(PIECE);
            let (Some(room), Some(permit)) = (client.read_ahead.try_take(len), client.try_reserve(len)) else { return };
            let stamp = client.leases.stamp(task.platform());
            let call = Call::File(opening.handle, FileOp::Read { offset: Some(offset), len: len as u32, lease: true });
            let pending = client.start_read(task, call, len, move |client, bytes| {
                let _permit = permit;
                Ok(Contents { len: bytes.len(), store: Store::new(client, bytes)?, _room: room })
            });
            self.windows.push_back(Window { offset, len, stamp, pending, contents: None });
            self.next_len = (2 * len).min(PIECE);
        }
    }

    /// Where the windows end, or `otherwise` if there are none.
    fn end(&self, otherwise: u64) -> u64 {
        self.windows.back().map_or(otherwise, |last| last.offset + last.len as u64)
    }

    fn forget(&mut self) {
        self.windows.clear();
        self.next_len = FIRST_WINDOW;
    }
}
