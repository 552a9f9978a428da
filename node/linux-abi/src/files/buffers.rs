//! Where a read puts its bytes, and where a write finds them: a program's iovecs, or the kernel's own memory.

use crate::memory::Frames;
use crate::user::UserSlice;
use crate::{Task, errno::Errno};
use core::ops::Range;
use qk_abi::layout::PAGE;

/// The most that one call moves: Linux's `MAX_RW_COUNT`.
pub const MAX_TRANSFER: usize = 0x7fff_f000;

/// How much goes through the stack at a time, on its way between frames and a buffer.
const STEP: usize = PAGE as usize;

enum Memory<'a, Bytes> {
    User(&'a Task, &'a [UserSlice]),
    Kernel(Bytes),
}

/// At most [`MAX_TRANSFER`] bytes, which may be scattered.
pub struct Buffer<'a, Bytes> {
    memory: Memory<'a, Bytes>,
    len: usize,
}

/// The bytes to be written.
pub type Source<'a> = Buffer<'a, &'a [u8]>;

/// Room for the bytes that are read.
pub type Sink<'a> = Buffer<'a, &'a mut [u8]>;

impl<'a, Bytes: AsRef<[u8]>> Buffer<'a, Bytes> {
    /// `slices` of `task`'s memory, one after another.
    pub fn user(task: &'a Task, slices: &'a [UserSlice]) -> Self {
        let len = slices.iter().fold(0usize, |sum, slice| sum.saturating_add(slice.len()));
        Self { memory: Memory::User(task, slices), len: len.min(MAX_TRANSFER) }
    }

    /// `bytes` of the kernel's.
    pub fn kernel(bytes: Bytes) -> Self {
        Self { len: bytes.as_ref().len(), memory: Memory::Kernel(bytes) }
    }

    /// How many bytes it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn span(&self, offset: usize, len: usize) -> Result<Range<usize>, Errno> {
        Ok(offset..offset.checked_add(len).filter(|&end| end <= self.len).ok_or(Errno::FAULT)?)
    }
}

/// The parts of `slices` that make up `span`, each with its place in the span.
fn pieces(slices: &[UserSlice], span: Range<usize>) -> impl Iterator<Item = (UserSlice, Range<usize>)> {
    let (mut skip, mut done, len) = (span.start, 0, span.len());
    let pieces = slices.iter().map_while(move |slice| {
        let (piece, start) = (slice.skip(skip).take(len - done), done);
        skip = skip.saturating_sub(slice.len());
        done += piece.len();
        (start < len).then_some((piece, start..done))
    });
    pieces.filter(|(piece, _)| !piece.is_empty())
}

/// Does `len` bytes a step at a time, and returns how many. An error counts only if it comes first.
pub(super) fn in_steps(
    len: usize,
    mut step: impl FnMut(usize, &mut [u8]) -> Result<(), Errno>,
) -> Result<usize, Errno> {
    // Clearing a whole page would be most of the cost of a short transfer.
    let buffer: &mut [u8] = if len <= 128 { &mut [0; 128] } else { &mut [0; STEP] };
    for done in (0..len).step_by(STEP) {
        if let Err(errno) = step(done, &mut buffer[..STEP.min(len - done)]) {
            return if done == 0 { Err(errno) } else { Ok(done) };
        }
    }
    Ok(len)
}

impl Source<'_> {
    /// Fills `bytes` from `offset`.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Errno> {
        let span = self.span(offset, bytes.len())?;
        match self.memory {
            Memory::User(task, slices) => {
                pieces(slices, span).try_for_each(|(from, to)| from.read(task, &mut bytes[to]))?
            }
            Memory::Kernel(all) => bytes.copy_from_slice(&all[span]),
        }
        Ok(())
    }

    /// Copies `span` to `at` in `frames`. Returns how many bytes, which is fewer if it fails part way.
    pub fn read_to_frames(&self, span: Range<usize>, frames: &mut Frames, at: u64) -> Result<usize, Errno> {
        in_steps(span.len(), |done, bytes| {
            self.read(span.start + done, bytes)?;
            frames.write(at + done as u64, bytes)
        })
    }
}

impl Sink<'_> {
    /// Stores `bytes` at `offset`.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Errno> {
        let span = self.span(offset, bytes.len())?;
        match &mut self.memory {
            Memory::User(task, slices) => {
                pieces(slices, span).try_for_each(|(to, from)| to.write(task, &bytes[from]))?
            }
            Memory::Kernel(all) => all[span].copy_from_slice(bytes),
        }
        Ok(())
    }

    /// Fills `span` from `at` in `frames`. Returns how many bytes, which is fewer if it fails part way.
    pub fn write_from_frames(&mut self, span: Range<usize>, frames: &Frames, at: u64) -> Result<usize, Errno> {
        in_steps(span.len(), |done, bytes| {
            frames.read(at + done as u64, bytes);
            self.write(span.start + done, bytes)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;

    #[test]
    fn a_span_is_cut_at_the_ends_of_iovecs() {
        let slices = [UserSlice::new(100, 4), UserSlice::new(0, 0), UserSlice::new(200, 2), UserSlice::new(300, 9)];
        let cut = |span| pieces(&slices, span).map(|(piece, place)| (piece.address(), place)).collect::<Vec<_>>();
        assert_eq!(cut(3..8), [(103, 0..1), (200, 1..3), (300, 3..5)]);
        assert_eq!(cut(6..7), [(300, 0..1)]);
        assert_eq!(cut(2..2), []);
    }
}
