//! A rank's ring in the node's file, which its neighbours write records to and it alone reads.
//!
//! Writers take turns, and a record appears by a single store. So one that dies at any instruction leaves the ring
//! whole, and the next takes the pen from it. A record is a word that holds its length, and then its bytes.

use super::node_file::NodeFile;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::{hint, slice};
use wire::hosted::{Layout, Pen, Seat};

const CAPACITY: u64 = Layout::RING as u64;
/// Each record starts a cache line.
const CELL: u64 = 64;
const WORD: u64 = size_of::<u64>() as u64;

/// As a length: the rest of the ring is empty, because the next record did not fit there.
const SKIP: u64 = u64::MAX;

/// How often to try for the pen: for about as long as a writer that is running keeps it.
const TRIES: u32 = 100;

fn bytes_to_end(position: u64) -> u64 {
    CAPACITY - position % CAPACITY
}

fn footprint(len: u64) -> u64 {
    (WORD + len).next_multiple_of(CELL)
}

/// Where `position` lies in the ring of `owner`. Whatever a neighbour has stored, it is the start of a cell.
fn cell(file: NodeFile, owner: u32, position: u64) -> *mut u64 {
    file.ring(owner).wrapping_add((position % CAPACITY / CELL * CELL) as usize).cast()
}

fn take_pen(file: NodeFile, pen: &Pen) -> bool {
    let mine = file.local + 1;
    let take_from = |holder| pen.holder.compare_exchange(holder, mine, Acquire, Relaxed);
    // Our own number can only have been left by an earlier process of this rank.
    let is_dead = |holder: u32| {
        holder == mine || holder > file.ranks() || file.seat(holder - 1).life.load(Acquire) == Seat::ENDED
    };
    (0..TRIES).any(|_| match take_from(0) {
        Ok(_) => true,
        Err(holder) if is_dead(holder) => take_from(holder).is_ok(),
        Err(_) => {
            hint::spin_loop();
            false
        }
    })
}

/// Has `fill` write a record of `len` bytes for local rank `to`. Returns false if that cannot be done just now.
pub fn write(file: NodeFile, to: u32, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
    let (seat, size) = (file.seat(to), footprint(len as u64));
    assert!(size <= CAPACITY / 2);
    let pen = &seat.pen.0;
    if !take_pen(file, pen) {
        return false;
    }
    let written = seat.written.0.load(Relaxed) / CELL * CELL;
    let start = if size <= bytes_to_end(written) { written } else { written + bytes_to_end(written) };
    let fits = || start + size <= pen.read.load(Relaxed) + CAPACITY;
    if !fits() {
        pen.read.store(seat.read.0.load(Acquire), Relaxed);
    }
    let has_room = fits();
    if has_room {
        let record = cell(file, to, start);
        // SAFETY: We have the pen, the reader has left these cells, and the record does not wrap.
        unsafe {
            cell(file, to, written).write(SKIP);
            record.write(len as u64);
            fill(slice::from_raw_parts_mut(record.add(1).cast(), len));
        }
        // Either the reader sees this after it has asked to be woken, or we see that it has.
        seat.written.0.store(start + size, SeqCst);
    }
    pen.holder.store(0, Release);
    file.ring_bell(to);
    has_room
}

/// The end of what has been written for this rank.
#[inline]
pub fn end(file: NodeFile) -> u64 {
    file.seat(file.local).written.0.load(SeqCst)
}

/// Whether this rank has yet to read something before `end`.
#[inline]
pub fn has_unread(file: NodeFile, end: u64) -> bool {
    file.seat(file.local).read.0.load(Relaxed) < end
}

/// Gives `take` this rank's next record before `end`, and returns whether there was one.
pub fn read(file: NodeFile, end: u64, take: impl FnOnce(&[u8])) -> bool {
    let read = &file.seat(file.local).read.0;
    while has_unread(file, end) {
        let position = read.load(Relaxed) / CELL * CELL;
        let record = cell(file, file.local, position);
        // SAFETY: The cell is in the ring, and no writer touches it until we have moved on.
        let len = unsafe { record.read() };
        if len <= bytes_to_end(position) - WORD {
            // SAFETY: So are these bytes.
            take(unsafe { slice::from_raw_parts(record.add(1).cast(), len as usize) });
            read.store(position + footprint(len), Release);
            return true;
        }
        read.store(position + bytes_to_end(position), Release);
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rank's view of a node of three.
    fn node() -> [NodeFile; 3] {
        let (file, layout) = (tempfile::tempfile().unwrap(), Layout { ranks: 3 });
        file.set_len(layout.setup() as u64).unwrap();
        [0, 1, 2].map(|local| NodeFile::map(&file, layout, local).unwrap())
    }

    #[test]
    fn records_come_whole_and_in_order_through_a_ring_that_fills_and_wraps() {
        let [reader, writers @ ..] = node();
        let record = |number: usize| vec![number as u8 | 0xf0; number * 37 % 9001];
        let (mut sent, mut taken) = (0, 0);
        while taken < 2000 {
            while write(writers[sent % 2], 0, record(sent).len(), |bytes| bytes.copy_from_slice(&record(sent))) {
                sent += 1;
            }
            for _ in 0..7 {
                assert!(read(reader, end(reader), |bytes| assert!(bytes == record(taken))));
                taken += 1;
            }
        }
    }

    #[test]
    fn the_pen_is_taken_only_from_a_writer_that_has_ended() {
        let [reader, holder, other] = node();
        reader.seat(0).pen.0.holder.store(holder.local + 1, SeqCst);
        assert!(!write(other, 0, 1, |bytes| bytes[0] = 7));
        reader.seat(holder.local).life.store(Seat::ENDED, SeqCst);
        assert!(write(other, 0, 1, |bytes| bytes[0] = 8));
        assert!(read(reader, end(reader), |bytes| assert_eq!(bytes, [8])));
        assert!(!has_unread(reader, end(reader)));
    }
}
