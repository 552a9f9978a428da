//! The bytes that wait in a pipe or socket.

use super::{Sink, Source};
use crate::memory::Frames;
use crate::{Task, errno::Errno};
use core::ops::Range;
use qk_abi::layout::PAGE;

/// A queue in frames of the job's pool. It slides along its offsets, so it holds frames only for what is in it, and
/// the first page, where it starts again whenever it is empty.
pub struct ByteQueue {
    frames: Frames,
    start: u64,
    len: usize,
}

impl ByteQueue {
    /// An empty queue.
    pub fn new(task: &Task) -> Self {
        Self { frames: Frames::new(task.job().pool().clone()), start: 0, len: 0 }
    }

    /// How many bytes it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds `span` of `source`, or on an error nothing.
    pub fn push(&mut self, source: &Source, span: Range<usize>) -> Result<(), Errno> {
        let (end, len) = (self.start + self.len as u64, span.len());
        self.frames.back(end..end + len as u64)?;
        if source.read_to_frames(span, &mut self.frames, end)? < len {
            return Err(Errno::FAULT);
        }
        self.len += len;
        Ok(())
    }

    /// Fills `span` of `sink`, which is no longer than the queue, from its front.
    pub fn peek(&self, sink: &mut Sink, span: Range<usize>) -> Result<(), Errno> {
        let len = span.len();
        if sink.write_from_frames(span, &self.frames, self.start)? < len { Err(Errno::FAULT) } else { Ok(()) }
    }

    /// Removes `len` bytes, which it has, from the front.
    pub fn consume(&mut self, len: usize) {
        self.start += len as u64;
        self.len -= len;
        if self.start > PAGE {
            self.frames.release(PAGE..if self.len == 0 { u64::MAX } else { self.start });
        }
        if self.len == 0 {
            self.start = 0;
        }
    }
}
