//! An endpoint's mailbox for its own node: a ring in a shared file, which many write and one reads, without a trap.
//!
//! A file outlives its maker, so a peer that has exited harms nobody; through SMARTMAP its ring would vanish.
//!
//! A writer reserves whole cells by moving `reserved`, fills them, and then sets the first word to say what they hold.
//! The reader clears the first word of each cell that it has read, so a word that is set is never a stale one.

use crate::protocol::Outcome;
use rustix::mm::{MapFlags, ProtFlags};
use std::fs::{self, File};
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{io, slice};

/// A cache line.
const CELL: u64 = 64;
const CAPACITY: u64 = 512 << 10;
const WORD: u64 = size_of::<u64>() as u64;

/// A first word that says that the rest of the ring is empty, because the next packet did not fit there. Any other that
/// is not zero is the number of bytes in use, itself included.
const SKIP: u64 = u64::MAX;

#[repr(C, align(128))]
struct Apart<T>(T);

/// Both positions count bytes from the ring's creation.
#[repr(C)]
struct Control {
    reserved: Apart<AtomicU64>,
    consumed: Apart<AtomicU64>,
    closed: Apart<AtomicBool>,
}

const FILE_BYTES: usize = size_of::<Control>() + CAPACITY as usize;

struct Mapping(NonNull<u8>);

// SAFETY: the memory belongs to no thread.
unsafe impl Send for Mapping {}

impl Mapping {
    fn new(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() != FILE_BYTES as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address.
        let start = unsafe { rustix::mm::mmap(ptr::null_mut(), FILE_BYTES, access, MapFlags::SHARED, file, 0)? };
        NonNull::new(start.cast()).map(Self).ok_or(io::ErrorKind::OutOfMemory.into())
    }

    fn control(&self) -> &Control {
        // SAFETY: the file starts with these atomics, for which any bytes that we write are valid.
        unsafe { self.0.cast().as_ref() }
    }

    fn at(&self, position: u64) -> *mut u8 {
        self.0.as_ptr().wrapping_add(size_of::<Control>() + (position % CAPACITY) as usize)
    }

    fn first_word(&self, cell: u64) -> &AtomicU64 {
        // SAFETY: the position is within the mapping, and that of a cell is aligned.
        unsafe { AtomicU64::from_ptr(self.at(cell).cast()) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        let _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), FILE_BYTES) };
    }
}

fn bytes_to_end(position: u64) -> u64 {
    CAPACITY - position % CAPACITY
}

/// The owner's side. Dropping it tells the writers that their packets are lost.
pub struct Reader {
    ring: Mapping,
    position: u64,
}

impl Reader {
    /// Makes the ring. Writers find either no file or a whole one.
    pub fn create(path: &Path) -> io::Result<Self> {
        let draft = path.with_extension("new");
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&draft)?;
        file.set_len(FILE_BYTES as u64)?;
        let ring = Mapping::new(&file)?;
        fs::rename(draft, path)?;
        Ok(Self { ring, position: 0 })
    }

    /// Gives `handle` the next packet, and returns whether there was one.
    pub fn read(&mut self, handle: impl FnOnce(&[u8])) -> bool {
        let mut used = self.ring.first_word(self.position).load(Acquire);
        if used == SKIP {
            self.ring.first_word(self.position).store(0, Relaxed);
            self.advance(bytes_to_end(self.position));
            used = self.ring.first_word(self.position).load(Acquire);
        }
        if !(WORD..=bytes_to_end(self.position)).contains(&used) {
            return false;
        }
        // SAFETY: the bytes are within the ring, and no writer touches them until we advance.
        handle(unsafe { slice::from_raw_parts(self.ring.at(self.position + WORD), (used - WORD) as usize) });
        for cell in (self.position..self.position + used).step_by(CELL as usize) {
            self.ring.first_word(cell).store(0, Relaxed);
        }
        self.advance(used.next_multiple_of(CELL));
        true
    }

    fn advance(&mut self, bytes: u64) {
        self.position += bytes;
        self.ring.control().consumed.0.store(self.position, Release);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.ring.control().closed.0.store(true, Release);
    }
}

/// A peer's side.
pub struct Writer {
    ring: Mapping,
    /// What `consumed` was when we last had to look. Looking each time would take the reader's cache line from it.
    consumed: u64,
}

impl Writer {
    /// Maps the ring that a [`Reader`] has made at `path`.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { ring: Mapping::new(&File::options().read(true).write(true).open(path)?)?, consumed: 0 })
    }

    /// Writes a packet, which must be shorter than half the ring.
    pub fn write<'a>(&mut self, header: &[u8], payload: impl Iterator<Item = &'a [u8]> + Clone) -> Outcome {
        if self.ring.control().closed.0.load(Acquire) {
            return Outcome::Lost;
        }
        let used = WORD + (header.len() + payload.clone().map(<[u8]>::len).sum::<usize>()) as u64;
        assert!(used <= CAPACITY / 2);
        let Some(start) = self.reserve(used.next_multiple_of(CELL)) else { return Outcome::Refused };
        let mut position = start + WORD;
        let mut append = |part: &[u8]| {
            // SAFETY: the reservation is ours alone, does not wrap, and has room for every part.
            unsafe { ptr::copy_nonoverlapping(part.as_ptr(), self.ring.at(position), part.len()) };
            position += part.len() as u64;
        };
        append(header);
        payload.for_each(append);
        self.ring.first_word(start).store(used, Release);
        Outcome::Arrived
    }

    fn reserve(&mut self, bytes: u64) -> Option<u64> {
        let control = self.ring.control();
        let start_after = |end| if bytes <= bytes_to_end(end) { end } else { end + bytes_to_end(end) };
        let claim = |end| {
            let new_end = start_after(end) + bytes;
            if new_end > self.consumed + CAPACITY {
                self.consumed = control.consumed.0.load(Acquire);
            }
            (new_end <= self.consumed + CAPACITY).then_some(new_end)
        };
        let end = control.reserved.0.fetch_update(Relaxed, Relaxed, claim).ok()?;
        if start_after(end) != end {
            self.ring.first_word(end).store(SKIP, Release);
        }
        Some(start_after(end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::thread;
    use std::time::{Duration, Instant};

    /// The `index`th payload of a writer. All ones would be [`SKIP`] if it were taken for a first word.
    fn payload(writer: u8, index: usize) -> Vec<u8> {
        vec![if index.is_multiple_of(2) { u8::MAX } else { writer }; index * 37 % 9001]
    }

    #[test]
    fn packets_of_several_writers_arrive_whole_and_in_order() {
        const EACH: usize = 2000;
        let directory = tempfile::tempdir().unwrap();
        let path = &directory.path().join("ring");
        let deadline = Instant::now() + Duration::from_secs(60);
        let wait = move || {
            assert!(Instant::now() < deadline);
            thread::yield_now();
        };
        thread::scope(|scope| {
            let mut reader = Reader::create(path).unwrap();
            for id in 0..3 {
                let mut writer = Writer::open(path).unwrap();
                scope.spawn(move || {
                    for payload in (0..EACH).map(|index| payload(id, index)) {
                        while writer.write(&[id], [&payload[..]].into_iter()) == Outcome::Refused {
                            wait();
                        }
                    }
                });
            }
            let mut counts = [0; 3];
            while counts != [EACH; 3] {
                let check = |packet: &[u8]| {
                    let count = &mut counts[usize::from(packet[0])];
                    assert!(packet[1..] == payload(packet[0], *count));
                    *count += 1;
                };
                if !reader.read(check) {
                    wait();
                }
            }
            assert!(!reader.read(|_| ()));
        });
    }

    #[test]
    fn a_full_ring_refuses_and_a_closed_one_loses() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ring");
        let mut reader = Reader::create(&path).unwrap();
        let mut writer = Writer::open(&path).unwrap();
        let mut write = || writer.write(&[1], [].into_iter());
        assert!((0..CAPACITY / CELL).all(|_| write() == Outcome::Arrived));
        assert_eq!(write(), Outcome::Refused);
        assert!(reader.read(|_| ()));
        assert_eq!([write(), write()], [Outcome::Arrived, Outcome::Refused]);
        drop(reader);
        assert_eq!(write(), Outcome::Lost);
    }
}
