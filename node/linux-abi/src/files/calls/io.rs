//! Calls that move data, or act on an open file's contents.

use crate::files::{Description, Entry, EntryHeader, OpenFlags, Seek, Sink, Source, Transfer, pipe};
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};
use alloc::vec;
use linux_raw_sys::general as linux;
use zerocopy::IntoBytes;

/// The most that one call copies from file to file.
const RELAY: usize = 128 << 10;

/// An array of `struct iovec`.
type Vectors = UserPtr<UserSlice>;

/// An offset or length, which must not be negative.
pub fn unsigned(offset: i64) -> Result<u64, Errno> {
    u64::try_from(offset).map_err(|_| Errno::INVAL)
}

/// How to transfer at `offset`, under the `RWF_*` `flags`.
fn transfer(description: &Description, offset: Option<i64>, flags: u32) -> Result<Transfer, Errno> {
    if flags & !(linux::RWF_HIPRI | linux::RWF_DSYNC | linux::RWF_SYNC | linux::RWF_APPEND) != 0 {
        return Err(Errno::OPNOTSUPP);
    }
    let how = description.transfer(offset.map(unsigned).transpose()?);
    Ok(Transfer { append: how.append || flags & linux::RWF_APPEND != 0, ..how })
}

fn read_slices(task: &Task, fd: i32, slices: &[UserSlice], offset: Option<i64>, flags: u32) -> Result<usize, Errno> {
    let description = task.files().get(fd)?;
    description.read(task, &mut Sink::user(task, slices), transfer(&description, offset, flags)?)
}

fn write_slices(task: &Task, fd: i32, slices: &[UserSlice], offset: Option<i64>, flags: u32) -> Result<usize, Errno> {
    let description = task.files().get(fd)?;
    let len = description.write(task, &Source::user(task, slices), transfer(&description, offset, flags)?)?;
    if flags & (linux::RWF_SYNC | linux::RWF_DSYNC) != 0 {
        match description.file().sync(task, flags & linux::RWF_SYNC == 0) {
            Ok(()) | Err(Errno::INVAL) => {}
            Err(errno) => return Err(errno),
        }
    }
    Ok(len)
}

/// `read(2)`.
pub fn read(task: &Task, fd: i32, buffer: UserSlice) -> Result<usize, Errno> {
    read_slices(task, fd, &[buffer], None, 0)
}

/// `write(2)`.
pub fn write(task: &Task, fd: i32, buffer: UserSlice) -> Result<usize, Errno> {
    write_slices(task, fd, &[buffer], None, 0)
}

/// `pread(2)`.
pub fn pread(task: &Task, fd: i32, buffer: UserSlice, offset: i64) -> Result<usize, Errno> {
    read_slices(task, fd, &[buffer], Some(offset), 0)
}

/// `pwrite(2)`.
pub fn pwrite(task: &Task, fd: i32, buffer: UserSlice, offset: i64) -> Result<usize, Errno> {
    write_slices(task, fd, &[buffer], Some(offset), 0)
}

/// `readv(2)`.
pub fn readv(task: &Task, fd: i32, vectors: Vectors, count: usize) -> Result<usize, Errno> {
    read_slices(task, fd, &UserSlice::read_iovecs(task, vectors, count)?, None, 0)
}

/// `writev(2)`.
pub fn writev(task: &Task, fd: i32, vectors: Vectors, count: usize) -> Result<usize, Errno> {
    write_slices(task, fd, &UserSlice::read_iovecs(task, vectors, count)?, None, 0)
}

/// `preadv(2)`.
pub fn preadv(task: &Task, fd: i32, vectors: Vectors, count: usize, offset: i64) -> Result<usize, Errno> {
    read_slices(task, fd, &UserSlice::read_iovecs(task, vectors, count)?, Some(offset), 0)
}

/// `pwritev(2)`.
pub fn pwritev(task: &Task, fd: i32, vectors: Vectors, count: usize, offset: i64) -> Result<usize, Errno> {
    write_slices(task, fd, &UserSlice::read_iovecs(task, vectors, count)?, Some(offset), 0)
}

/// `preadv2(2)`. The unnamed argument is the offset's upper half on a 32-bit machine.
pub fn preadv2(
    task: &Task,
    fd: i32,
    vectors: Vectors,
    count: usize,
    offset: i64,
    _: u64,
    flags: u32,
) -> Result<usize, Errno> {
    read_slices(task, fd, &UserSlice::read_iovecs(task, vectors, count)?, (offset != -1).then_some(offset), flags)
}

/// `pwritev2(2)`.
pub fn pwritev2(
    task: &Task,
    fd: i32,
    vectors: Vectors,
    count: usize,
    offset: i64,
    _: u64,
    flags: u32,
) -> Result<usize, Errno> {
    write_slices(task, fd, &UserSlice::read_iovecs(task, vectors, count)?, (offset != -1).then_some(offset), flags)
}

/// One side of a copy between files: its descriptor's position is used unless the pointer to an offset is not null.
type Side<'a> = (&'a Description, UserPtr<i64>);

/// Copies some of `len` bytes from a file that can seek, and advances both sides.
fn relay(task: &Task, (from, from_offset): Side, (to, to_offset): Side, len: usize) -> Result<usize, Errno> {
    let given = from_offset.read_optional(task)?;
    let start = given.map_or_else(|| from.file().seek(task, Seek::Current(0)).map_err(|_| Errno::INVAL), unsigned)?;
    let how = transfer(to, to_offset.read_optional(task)?, 0)?;
    let mut bytes = vec![0; len.min(RELAY)];
    let len = from.read_at(task, start, &mut bytes)?;
    let len = to.write(task, &Source::kernel(&bytes[..len]), how)?;
    let after = |offset: u64| (offset + len as u64) as i64;
    match given {
        Some(_) => from_offset.write(task, &after(start))?,
        None => _ = from.file().seek(task, Seek::Start(after(start)))?,
    }
    how.offset.map_or(Ok(()), |offset| to_offset.write(task, &after(offset)))?;
    Ok(len)
}

/// `sendfile(2)`.
pub fn sendfile(task: &Task, to: i32, from: i32, offset: UserPtr<i64>, len: usize) -> Result<usize, Errno> {
    relay(task, (&*task.files().get(from)?, offset), (&*task.files().get(to)?, UserPtr::new(0)), len)
}

/// `copy_file_range(2)`, between two different files.
pub fn copy_file_range(
    task: &Task,
    from: i32,
    from_offset: UserPtr<i64>,
    to: i32,
    to_offset: UserPtr<i64>,
    len: usize,
    flags: u32,
) -> Result<usize, Errno> {
    let (from, to) = (task.files().get(from)?, task.files().get(to)?);
    let (source, target) = (from.stat(task)?, to.stat(task)?);
    if flags != 0 || [source.kind(), target.kind()] != [linux::S_IFREG; 2] || source.id() == target.id() {
        return Err(Errno::INVAL);
    }
    if to.flags().contains(OpenFlags::APPEND) {
        return Err(Errno::BADF);
    }
    relay(task, (&from, from_offset), (&to, to_offset), len)
}

/// `splice(2)`, from a pipe or from a file that can seek. It copies.
pub fn splice(
    task: &Task,
    from: i32,
    from_offset: UserPtr<i64>,
    to: i32,
    to_offset: UserPtr<i64>,
    len: usize,
    flags: u32,
) -> Result<usize, Errno> {
    let (from, to) = (task.files().get(from)?, task.files().get(to)?);
    if !from.flags().readable() || !to.flags().writable() {
        return Err(Errno::BADF);
    }
    let nonblocking = flags & linux::SPLICE_F_NONBLOCK != 0;
    let mut how = transfer(&to, to_offset.read_optional(task)?, 0)?;
    let outlet = to.downcast::<pipe::End>();
    how.nonblocking |= nonblocking && outlet.is_some();
    // No more than fits, since the caller may be the one who empties the pipe.
    let room = outlet.map_or(Ok(RELAY), |outlet| outlet.wait_for_room(task, how))?;
    let len = len.min(room).min(RELAY);
    let inlet = match from.downcast::<pipe::End>() {
        None if outlet.is_some() => return relay(task, (&from, from_offset), (&to, to_offset), len),
        Some(inlet) if !how.append => inlet,
        _ => return Err(Errno::INVAL),
    };
    let mut taking = transfer(&from, from_offset.read_optional(task)?, 0)?;
    taking.nonblocking |= nonblocking;
    let len = inlet.pass_on(task, len, taking, |bytes| to.write(task, &Source::kernel(bytes), how))?;
    how.offset.map_or(Ok(()), |offset| to_offset.write(task, &((offset + len as u64) as i64)))?;
    Ok(len)
}

/// `lseek(2)`.
pub fn lseek(task: &Task, fd: i32, distance: i64, whence: u32) -> Result<u64, Errno> {
    let description = task.files().get(fd)?;
    let to = match whence {
        linux::SEEK_SET => Seek::Start(distance),
        linux::SEEK_CUR => Seek::Current(distance),
        linux::SEEK_END => Seek::End(distance),
        linux::SEEK_DATA => Seek::Data(distance),
        linux::SEEK_HOLE => Seek::Hole(distance),
        _ => return Err(Errno::INVAL),
    };
    description.file().seek(task, to)
}

/// `getdents64(2)`.
pub fn getdents64(task: &Task, fd: i32, address: u64, capacity: u32) -> Result<usize, Errno> {
    let buffer = UserSlice::new(address, capacity as usize);
    let (mut used, mut refusal) = (0, None);
    let mut store = |Entry { inode, next, kind, name }: Entry| {
        let len = (size_of::<EntryHeader>() + name.len() + 1).next_multiple_of(align_of::<u64>());
        let mut record = [EntryHeader { inode, next, len: len as u16, kind }.as_bytes(), name].concat();
        record.resize(len, 0);
        buffer.skip(used).prefix(len).ok_or(Errno::INVAL)?.write(task, &record)?;
        used += len;
        Ok(())
    };
    let listed = task.files().get(fd)?.file().list(task, &mut |entry| {
        refusal = store(entry).err();
        refusal.is_none()
    });
    listed.err().or(refusal).filter(|_| used == 0).map_or(Ok(used), Err)
}

/// `fallocate(2)`.
pub fn fallocate(task: &Task, fd: i32, mode: u32, offset: i64, len: i64) -> Result<(), Errno> {
    let description = task.files().get(fd)?;
    if offset < 0 || len <= 0 {
        return Err(Errno::INVAL);
    }
    if !description.flags().writable() {
        return Err(Errno::BADF);
    }
    description.file().allocate(task, mode, offset as u64, len as u64)
}

/// `fsync(2)`.
pub fn fsync(task: &Task, fd: i32) -> Result<(), Errno> {
    task.files().get(fd)?.file().sync(task, false)
}

/// `fdatasync(2)`.
pub fn fdatasync(task: &Task, fd: i32) -> Result<(), Errno> {
    task.files().get(fd)?.file().sync(task, true)
}

/// `posix_fadvise(2)`. Advice may be ignored, and is.
pub fn fadvise(task: &Task, fd: i32, _offset: i64, len: i64, advice: u32) -> Result<(), Errno> {
    task.files().get(fd)?;
    if len < 0 || advice > linux::POSIX_FADV_NOREUSE { Err(Errno::INVAL) } else { Ok(()) }
}
