//! Operations on open files that may wait for a disk.

use crate::dispatch::{Outcome, Service};
use crate::handles::{Open, Origin, proc_path};
use crate::{attributes, lock, locks, sys};
use rustix::buffer::spare_capacity;
use rustix::fs::{self, FallocateFlags, Mode, OFlags, SeekFrom};
use rustix::io::{self, Errno};
use std::sync::{Arc, atomic::Ordering};
use wire::Nid;
use wire::io::{Answer, Block, Change, FileOp, LockKind, MAX_DATA, Seek, Version, data};
use xxhash_rust::xxh64::Xxh64;

/// The size of a `struct linux_dirent64` with the longest name.
const MAX_RECORD: usize = 280;

/// Does `op` for `node`, with `buffer` to hold what it answers.
pub fn serve<'b>(service: &Arc<Service>, node: Nid, open: &Open, op: FileOp, buffer: &'b mut Vec<u8>) -> Outcome<'b> {
    let fd = &open.fd;
    match op {
        FileOp::Stat => Ok(Answer::Status(attributes::status(fs::fstat(fd)?))),
        FileOp::StatFs => attributes::file_system(fd).map(Answer::FileSystem),
        FileOp::Path => {
            *buffer = fs::readlink(proc_path(fd), Vec::new())?.into_bytes();
            Ok(Answer::Data(data(buffer)))
        }
        // A stream that other processes share may be a blocking one, and would keep the worker.
        FileOp::Read { .. } | FileOp::Write { .. } if open.stream.is_some() => Err(Errno::SPIPE),
        FileOp::Read { offset, len, lease } => {
            if lease {
                open.inode.lease(node);
            }
            read(open, offset, len.into(), buffer)?;
            Ok(Answer::Data(data(buffer)))
        }
        FileOp::Write { offset, append, data } => {
            let written = write(open, offset, append, data)?;
            open.inode.changed(service, node);
            Ok(written)
        }
        FileOp::Seek(to) => {
            let _position = lock(&open.flags);
            let to = match to {
                Seek::Start(offset) => SeekFrom::Start(offset as u64),
                Seek::Current(distance) => SeekFrom::Current(distance),
                Seek::End(distance) => SeekFrom::End(distance),
                Seek::Data(offset) => SeekFrom::Data(offset as u64),
                Seek::Hole(offset) => SeekFrom::Hole(offset as u64),
            };
            fs::seek(fd, to).map(Answer::Number)
        }
        FileOp::List { position, len } => list(open, position, len.into(), buffer),
        FileOp::Change(change) => {
            match change {
                Change::Mode(mode) => fs::fchmod(fd, Mode::from_raw_mode(mode)),
                Change::Owner(user, group) => {
                    let (user, group) = attributes::owner(user, group);
                    fs::fchown(fd, user, group)
                }
                Change::Times(accessed, modified) => fs::futimens(fd, &attributes::timestamps(accessed, modified)),
                Change::Size(len) => fs::ftruncate(fd, len),
            }?;
            open.inode.changed(service, node);
            Ok(Answer::Done)
        }
        FileOp::Allocate { mode, offset, len } => {
            fs::fallocate(fd, FallocateFlags::from_bits_retain(mode), offset, len)?;
            open.inode.changed(service, node);
            Ok(Answer::Done)
        }
        FileOp::Sync { data_only: true } => fs::fdatasync(fd).map(|()| Answer::Done),
        FileOp::Sync { data_only: false } => fs::fsync(fd).map(|()| Answer::Done),
        FileOp::Flush => sys::close(io::fcntl_dupfd_cloexec(fd, 0)?).map(|()| Answer::Done),
        FileOp::Lock { lock, .. } => {
            locks::set(node, open, &lock)?;
            if lock.kind == LockKind::Unlock {
                service.retry();
            }
            Ok(Answer::Done)
        }
        FileOp::Conflict(lock) => locks::conflict(open, &lock).map(Answer::Conflict),
        FileOp::Ioctl { request, input } => {
            *buffer = sys::ioctl(fd, request, input)?;
            Ok(Answer::Data(data(buffer)))
        }
        FileOp::Reopen { .. } => Err(Errno::INVAL),
    }
}

/// Reads `block` for a node.
pub fn fetch<'b>(service: &Service, open: &Open, block: Block, buffer: &'b mut Vec<u8>) -> Outcome<'b> {
    read_block(open, block, buffer)?;
    service.fetched.fetch_add(buffer.len() as u64, Ordering::Relaxed);
    Ok(Answer::Data(data(buffer)))
}

/// Serves [`Call::Digest`](wire::io::Call::Digest).
pub fn digest(open: &Open, first: Block, blocks: u16) -> Outcome<'static> {
    let (mut hasher, mut buffer) = (Xxh64::new(0), Vec::new());
    for bit in (0..u16::BITS).filter(|bit| blocks & 1 << bit != 0) {
        read_block(open, Block { index: first.index.saturating_add(bit.into()), ..first }, &mut buffer)?;
        hasher.update(&buffer);
    }
    Ok(Answer::Number(hasher.digest()))
}

fn read_block(open: &Open, block: Block, buffer: &mut Vec<u8>) -> io::Result<()> {
    let (version, (offset, len)) = (block.version, block.span().ok_or(Errno::INVAL)?);
    read(open, Some(offset), len, buffer)?;
    // Losing a name changes `changed` too, and a program may well be replaced while it loads.
    let now = attributes::status(fs::fstat(&open.fd)?).stat.version();
    if (Version { changed: version.changed, ..now }) != version || buffer.len() as u64 != len {
        return Err(Errno::STALE);
    }
    Ok(())
}

/// `len`, if one message can carry so much.
pub fn bounded(len: u64) -> io::Result<usize> {
    usize::try_from(len).ok().filter(|&len| len <= MAX_DATA).ok_or(Errno::INVAL)
}

/// At an offset, it stops short only at the end of the file or before an error.
fn read(open: &Open, offset: Option<u64>, len: u64, buffer: &mut Vec<u8>) -> io::Result<()> {
    let len = bounded(len)?;
    *buffer = Vec::with_capacity(len);
    let Some(offset) = offset else { return io::read(&open.fd, spare_capacity(buffer)).map(drop) };
    loop {
        let at = offset.saturating_add(buffer.len() as u64);
        match io::pread(&open.fd, spare_capacity(buffer), at) {
            Ok(count) if count > 0 && buffer.len() < len => {}
            Err(errno) if buffer.is_empty() => return Err(errno),
            _ => return Ok(()),
        }
    }
}

fn write(open: &Open, offset: Option<u64>, append: bool, bytes: &[u8]) -> Outcome<'static> {
    let mut flags = lock(&open.flags);
    if flags.contains(OFlags::APPEND) != append {
        let mut wanted = fs::fcntl_getfl(&open.fd)?;
        wanted.set(OFlags::APPEND, append);
        fs::fcntl_setfl(&open.fd, wanted)?;
        *flags = wanted;
    }
    let (len, end) = match offset {
        Some(offset) if !append || open.origin == Origin::Shared => {
            let len = io::pwrite(&open.fd, bytes, offset)?;
            (len, offset.saturating_add(len as u64))
        }
        // A device may have no position.
        _ => (io::write(&open.fd, bytes)?, fs::tell(&open.fd).unwrap_or(0)),
    };
    Ok(Answer::Written { len: len as u32, end })
}

fn list<'b>(open: &Open, position: u64, len: u64, buffer: &'b mut Vec<u8>) -> Outcome<'b> {
    buffer.resize(bounded(len)?.max(MAX_RECORD), 0);
    let _position = lock(&open.flags);
    fs::seek(&open.fd, SeekFrom::Start(position))?;
    let (mut filled, mut last) = (0, false);
    while !last && buffer.len() - filled >= MAX_RECORD {
        let count = sys::getdents(&open.fd, &mut buffer[filled..])?;
        filled += count;
        last = count == 0;
    }
    Ok(Answer::Entries { last, records: data(&buffer[..filled]) })
}
