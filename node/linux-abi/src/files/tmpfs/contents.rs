//! The data of a regular file.

use crate::errno::Errno;
use crate::files::{Sink, Source};
use crate::memory::{Allocator, Frames};
use alloc::{sync::Arc, vec::Vec};
use core::ops::Range;
use linux_raw_sys::general::{F_SEAL_FUTURE_WRITE, F_SEAL_GROW, F_SEAL_SEAL, F_SEAL_SHRINK, F_SEAL_WRITE};
use qk_abi::layout::{LARGE_PAGE, PAGE};
use qk_abi::pct::Extent;

/// The longest file.
const MAX_SIZE: u64 = i64::MAX as u64;

/// The seals that forbid a change of the data.
const WRITE_SEALS: u32 = F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;

/// Pages that were never written or mapped have no frames. While the file is mapped it gives no frame back, since
/// nothing could take the frame from those who map it; it zeroes the frame instead.
pub struct Contents {
    frames: Frames,
    size: u64,
    mappings: usize,
    /// How many of `mappings` were made for writing.
    writers: usize,
    seals: u32,
}

impl Contents {
    /// An empty file, which can be sealed if `sealable`.
    pub fn new(pool: Arc<Allocator>, sealable: bool) -> Self {
        Self {
            frames: Frames::new(pool),
            size: 0,
            mappings: 0,
            writers: 0,
            seals: if sealable { 0 } else { F_SEAL_SEAL },
        }
    }

    /// Its length.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The memory that it takes.
    pub fn footprint(&self) -> u64 {
        self.frames.bytes_in(0..u64::MAX)
    }

    /// `pread(2)`.
    pub fn read(&self, offset: u64, sink: &mut Sink) -> Result<usize, Errno> {
        let len = self.size.saturating_sub(offset).min(sink.len() as u64);
        sink.write_from_frames(0..len as usize, &self.frames, offset)
    }

    /// `pwrite(2)`, of at least a byte. It stores as much as there is room for.
    pub fn write(&mut self, offset: u64, source: &Source) -> Result<usize, Errno> {
        let end = end_of(offset, source.len() as u64)?;
        self.check_seals(WRITE_SEALS | if end > self.size { F_SEAL_GROW } else { 0 })?;
        // A file that has filled a large page gets whole ones from then on, if there are any to spare.
        if end > LARGE_PAGE
            && offset <= self.size
            && self.frames.back(offset..end.next_multiple_of(LARGE_PAGE)).is_err()
        {
            self.trim();
        }
        // After the first, each step is one page, so the last page that there is room for is filled.
        let head = source.len().min((PAGE - offset % PAGE) as usize);
        let mut store = |from: usize, to| source.read_to_frames(from..to, &mut self.frames, offset + from as u64);
        let written = store(0, head).map(|done| done + store(head, source.len()).unwrap_or(0));
        if let Ok(len) = written {
            self.grow(offset, offset + len as u64);
        }
        if written != Ok(source.len()) {
            self.trim();
        }
        written.map_err(|errno| if errno == Errno::NOMEM { Errno::NOSPC } else { errno })
    }

    /// `ftruncate(2)`.
    pub fn resize(&mut self, size: u64) -> Result<(), Errno> {
        if size < self.size {
            self.check_seals(F_SEAL_SHRINK)?;
            self.discard(size..u64::MAX);
            self.size = size;
        } else if size > self.size {
            self.check_seals(F_SEAL_GROW)?;
            self.grow(size, size);
        }
        Ok(())
    }

    /// Makes sure that writing `len` bytes at `offset` will find room.
    pub fn reserve(&mut self, offset: u64, len: u64, keep_size: bool) -> Result<(), Errno> {
        let end = end_of(offset, len)?;
        self.check_seals(if end > self.size { F_SEAL_GROW } else { 0 })?;
        self.frames.back(offset..end).map_err(|_| Errno::NOSPC)?;
        if !keep_size {
            self.grow(end, end);
        }
        Ok(())
    }

    /// Turns `len` bytes at `offset` into zeros, which take no room.
    pub fn punch(&mut self, offset: u64, len: u64) -> Result<(), Errno> {
        self.check_seals(WRITE_SEALS)?;
        self.discard(offset..end_of(offset, len)?);
        Ok(())
    }

    /// Counts a new mapping.
    pub fn map(&mut self, writable: bool) -> Result<(), Errno> {
        self.check_seals(if writable { WRITE_SEALS } else { 0 })?;
        self.mappings += 1;
        self.writers += usize::from(writable);
        Ok(())
    }

    /// Counts the end of a mapping.
    pub fn unmap(&mut self, writable: bool) {
        self.mappings -= 1;
        self.writers -= usize::from(writable);
        self.trim();
    }

    /// The frames for a mapping. No page can be added on first touch, so with `beyond_end` the part of the mapping that
    /// is past the file's end gets frames too, if there are enough: a program may map first and grow the file later.
    pub fn extents(&mut self, offset: u64, len: u64, beyond_end: bool) -> Result<Vec<Extent>, Errno> {
        let end = end_of(offset, len).map_err(|_| Errno::OVERFLOW)?;
        if beyond_end && self.frames.back(offset..end).is_ok() {
            return Ok(self.frames.contiguous(offset, len));
        }
        let end = end.min(self.size.next_multiple_of(PAGE)).max(offset);
        self.frames.back(offset..end)?;
        Ok(self.frames.contiguous(offset, end - offset))
    }

    /// `F_GET_SEALS`.
    pub fn seals(&self) -> u32 {
        self.seals
    }

    /// `F_ADD_SEALS`.
    pub fn seal(&mut self, seals: u32) -> Result<(), Errno> {
        if seals & !(F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | WRITE_SEALS) != 0 {
            return Err(Errno::INVAL);
        }
        self.check_seals(F_SEAL_SEAL)?;
        if seals & F_SEAL_WRITE != 0 && self.writers > 0 {
            return Err(Errno::BUSY);
        }
        self.seals |= seals;
        Ok(())
    }

    fn check_seals(&self, seals: u32) -> Result<(), Errno> {
        if self.seals & seals == 0 { Ok(()) } else { Err(Errno::PERM) }
    }

    /// Makes the file at least `size` long, with zeros up to `data` whatever a mapping had stored past its end.
    fn grow(&mut self, data: u64, size: u64) {
        if data > self.size {
            self.frames.zero(self.size..data.min(self.size.next_multiple_of(PAGE)));
        }
        self.size = self.size.max(size);
    }

    fn discard(&mut self, range: Range<u64>) {
        if self.mappings == 0 {
            self.frames.release(range.clone());
        }
        self.frames.zero(range);
    }

    /// Gives back the frames past the end, unless they may be mapped.
    fn trim(&mut self) {
        if self.mappings == 0 {
            self.frames.release(self.size..u64::MAX);
        }
    }
}

fn end_of(offset: u64, len: u64) -> Result<u64, Errno> {
    offset.checked_add(len).filter(|&end| end <= MAX_SIZE).ok_or(Errno::FBIG)
}
