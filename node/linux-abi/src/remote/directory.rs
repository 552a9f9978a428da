//! Listing the host's directories.

use super::opening::Opening;
use super::{budget::Permit, leases::Stamp, regular::advance};
use crate::files::{Entry, EntryHeader, Seek};
use crate::wait::Mutex;
use crate::{Task, errno::Errno};
use alloc::vec::Vec;
use core::ffi::CStr;
use wire::io::{Answer, FileOp};
use zerocopy::FromBytes;

/// The bytes of entries in one request: what glibc's `readdir` takes at a time, so nothing is asked for twice.
const BATCH: usize = 32 << 10;

/// A directory, and the node's place among its entries.
pub struct Directory {
    place: Mutex<Place>,
    /// If it holds software, whose entries the node keeps: the moment just before it was opened.
    software: Option<Stamp>,
}

/// All the entries of a directory.
pub struct Listing {
    records: Vec<u8>,
    _room: Permit,
}

#[derive(Default)]
struct Place {
    position: u64,
    at_end: bool,
}

/// The first entry of `records`, and the rest of them.
fn split_entry(records: &[u8]) -> Option<(Entry<'_>, &[u8])> {
    let (header, _) = EntryHeader::read_from_prefix(records).ok()?;
    let (record, rest) = records.split_at_checked(header.len.into())?;
    let name = CStr::from_bytes_until_nul(record.get(size_of::<EntryHeader>()..)?).ok()?.to_bytes();
    Some((Entry { inode: header.inode, next: header.next, kind: header.kind, name }, rest))
}

impl Directory {
    /// One that has just been opened.
    pub fn new(software: Option<Stamp>) -> Self {
        Self { place: Mutex::default(), software }
    }

    /// `lseek(2)`.
    pub fn seek(&self, task: &Task, to: Seek) -> Result<u64, Errno> {
        let mut place = self.place.lock(task)?;
        let position = match to {
            Seek::Start(offset) => advance(0, offset)?,
            Seek::Current(distance) => advance(place.position, distance)?,
            Seek::End(_) | Seek::Data(_) | Seek::Hole(_) => return Err(Errno::INVAL),
        };
        *place = Place { position, at_end: false };
        Ok(position)
    }

    /// As [`File::list`](crate::files::File::list).
    pub fn list(&self, task: &Task, opening: &Opening, accept: &mut dyn FnMut(Entry) -> bool) -> Result<(), Errno> {
        let mut place = self.place.lock(task)?;
        if place.at_end {
            return Ok(());
        }
        let client = &opening.client;
        let is_believed = |opened: Stamp| opened.is_fresh(task.platform()) && client.leases.names_hold(opened);
        let is_shared = place.position == 0 && self.software.is_some_and(is_believed);
        if let Some(listing) = opening.listing.get().filter(|_| is_shared) {
            return place.pass(&listing.records, true, accept);
        }
        let permit = client.reserve(task, BATCH)?;
        let op = FileOp::List { position: place.position, len: BATCH as u32 };
        let pending = opening.start(task, op, is_shared, |answer| match answer {
            Answer::Entries { last, records } if records.len() <= BATCH => Ok((records.to_vec(), last, permit)),
            _ => Err(Errno::IO),
        });
        let (records, last, _permit) = pending.wait(task)?;
        place.pass(&records, last, accept)?;
        // It will last as long as the opening, so it must not have spent its life in the tree already.
        let is_new = client.leases.stamp(task.platform()).backdated(pending.age()).is_fresh(task.platform());
        if let Some(_room) = (is_shared && last && is_new).then(|| client.listings.try_take(records.len())).flatten() {
            opening.listing.call_once(|| Listing { records, _room });
        }
        Ok(())
    }
}

impl Place {
    /// Moves past as many of `records` as are accepted. With `last`, the directory ends after them.
    fn pass(&mut self, mut records: &[u8], last: bool, accept: &mut dyn FnMut(Entry) -> bool) -> Result<(), Errno> {
        while !records.is_empty() {
            let (entry, rest) = split_entry(records).ok_or(Errno::IO)?;
            if !accept(entry) {
                return Ok(());
            }
            (self.position, records) = (entry.next, rest);
        }
        self.at_end = last;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(len: u16, name: &[u8]) -> Vec<u8> {
        [&7u64.to_le_bytes()[..], &9u64.to_le_bytes(), &len.to_le_bytes(), &[8], name].concat()
    }

    #[test]
    fn a_record_is_believed_only_within_its_bytes() {
        let whole = record(24, b"a\xff\0\0\0more");
        let (entry, rest) = split_entry(&whole).unwrap();
        assert_eq!((entry.inode, entry.next, entry.kind, entry.name, rest), (7, 9, 8, &b"a\xff"[..], &b"more"[..]));
        for bad in [record(0, b"name\0"), record(200, b"name\0"), record(24, b"names"), whole[..10].to_vec()] {
            assert!(split_entry(&bad).is_none());
        }
    }
}
