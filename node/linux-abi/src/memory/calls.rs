//! The calls that change a process's mappings.

use super::area::Inherit;
use super::{Area, Map, Object, page_of};
use crate::platform::Access;
use crate::syscall::Call;
use crate::user::UserPtr;
use crate::{Task, errno::Errno};
use alloc::sync::Arc;
use core::ops::Range;
use linux_raw_sys::general::*;
use qk_abi::layout::{LARGE_PAGE, PAGE, USER_END};

pub const CALLS: &[Call] = crate::calls![
    brk => brk,
    mmap[keeps] => mmap,
    munmap => munmap,
    mprotect[keeps] => mprotect,
    mremap[keeps] => mremap,
    madvise => madvise,
    msync => msync,
    mincore => mincore,
    mlock => mlock,
    mlock2 => mlock2,
    munlock => mlock,
    mlockall => mlockall,
    munlockall => munlockall,
];

/// Flags that ask for nothing that is not always so. Those that are missing here are refused.
const IMPLIED_FLAGS: u32 = MAP_DENYWRITE | MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK;

/// Where `MAP_32BIT` mappings go.
const LOW_ADDRESSES: Range<u64> = 1 << 30..2 << 30;

fn whole_pages(len: u64) -> Option<u64> {
    len.checked_next_multiple_of(PAGE)
}

/// The pages of `len` bytes from `address`, which must be the start of one. `None` if there are none.
pub(super) fn pages(address: u64, len: u64) -> Result<Option<Range<u64>>, Errno> {
    if !address.is_multiple_of(PAGE) {
        return Err(Errno::INVAL);
    }
    let end = whole_pages(len).and_then(|len| address.checked_add(len)).ok_or(Errno::NOMEM)?;
    Ok((len > 0).then_some(address..end))
}

/// Runs `change` on the caller's mappings, unless there are no pages.
fn with_pages(
    task: &Task,
    address: u64,
    len: u64,
    change: impl FnOnce(&mut Map, Range<u64>) -> Result<(), Errno>,
) -> Result<(), Errno> {
    pages(address, len)?.map_or(Ok(()), |range| change(&mut *task.memory().lock(task)?, range))
}

/// `brk(2)`. It tells of failure by returning the old end.
fn brk(task: &Task, end: u64) -> Result<u64, Errno> {
    let memory = task.memory();
    let mut map = memory.lock(task)?;
    Ok(map.set_break(task, end).map_or(map.heap.end, |()| end))
}

/// `mmap(2)`.
fn mmap(task: &Task, hint: u64, len: u64, protection: u32, flags: u32, fd: i32, offset: u64) -> Result<u64, Errno> {
    let access = Access::from_bits_truncate(protection);
    let known = MAP_TYPE | MAP_ANONYMOUS | MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT | MAP_STACK | IMPLIED_FLAGS;
    let shared = match flags & MAP_TYPE {
        MAP_SHARED_VALIDATE if flags & !known != 0 => return Err(Errno::OPNOTSUPP),
        MAP_SHARED | MAP_SHARED_VALIDATE => true,
        MAP_PRIVATE => false,
        _ => return Err(Errno::INVAL),
    };
    let huge = flags & MAP_HUGETLB != 0;
    if len == 0 || !offset.is_multiple_of(PAGE) || flags & MAP_GROWSDOWN != 0 || (huge && flags & MAP_ANONYMOUS == 0) {
        return Err(Errno::INVAL);
    }
    let len = len.checked_next_multiple_of(if huge { LARGE_PAGE } else { PAGE }).ok_or(Errno::NOMEM)?;
    if len > USER_END {
        return Err(task.rank().refuse(len));
    }
    let file = if flags & MAP_ANONYMOUS == 0 { file_object(task, fd, shared, access)? } else { None };
    let offset = if file.is_some() { offset } else { 0 };
    offset.checked_add(len).and_then(|end| i64::try_from(end).ok()).ok_or(Errno::OVERFLOW)?;
    let object = match file {
        None if shared => {
            let frames = task.rank().memory().allocate(len).map_err(|_| task.rank().refuse(len))?;
            Some(Object::new(Arc::new(frames), "/dev/zero (deleted)", true))
        }
        file => file,
    };

    let memory = task.memory();
    let mut map = memory.lock(task)?;
    let range = place(&map, hint, len, flags, offset)?;
    let area = match object {
        Some(object) => Area::showing(object, offset, range.start, shared, access),
        None => Area::anonymous(access),
    };
    map.insert(task, range.clone(), area)?;
    Ok(range.start)
}

/// What mapping `fd` shows, or `None` for `/dev/zero`.
fn file_object(task: &Task, fd: i32, shared: bool, access: Access) -> Result<Option<Arc<Object>>, Errno> {
    let file = task.files().get(fd)?;
    if file.maps_anonymous_memory() {
        return Ok(None);
    }
    // A shared mapping may be made writable later, if its file allows.
    let (pages, writable) = match file.pages(task, shared) {
        Err(_) if shared && !access.contains(Access::WRITE) => (file.pages(task, false)?, false),
        pages => (pages?, shared),
    };
    Ok(Some(Object::new(pages, file.name(), writable)))
}

/// Where a new mapping of `len` bytes goes.
fn place(map: &Map, hint: u64, len: u64, flags: u32, offset: u64) -> Result<Range<u64>, Errno> {
    if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
        let range = pages(hint, len)?.ok_or(Errno::INVAL)?;
        let taken = flags & MAP_FIXED_NOREPLACE != 0 && map.first_in(range.clone()).is_some();
        return if taken { Err(Errno::EXIST) } else { Ok(range) };
    }
    if flags & MAP_32BIT != 0 {
        let mut start = LOW_ADDRESSES.start;
        while let Some((taken, _)) = map.first_in(start..LOW_ADDRESSES.end.min(start + len)) {
            start = map.area_at(taken.start).map_or(taken.end, |(whole, _)| whole.end);
        }
        return if start + len <= LOW_ADDRESSES.end { Ok(start..start + len) } else { Err(Errno::NOMEM) };
    }
    match pages(page_of(hint), len) {
        Ok(Some(range)) if map.is_free(&range) && !map.is_below_stack(range.end - 1) => Ok(range),
        // A thread's stack has its guard page at the bottom, so it is the top that should be aligned.
        _ => map.find(len, if flags & MAP_STACK != 0 { len.wrapping_neg() } else { offset }),
    }
}

/// `munmap(2)`.
fn munmap(task: &Task, address: u64, len: u64) -> Result<(), Errno> {
    let range = pages(address, len).ok().flatten().filter(|range| range.end <= USER_END).ok_or(Errno::INVAL)?;
    task.memory().lock(task)?.remove(task, range)
}

/// `mprotect(2)`.
fn mprotect(task: &Task, address: u64, len: u64, protection: u32) -> Result<(), Errno> {
    let access = Access::from_bits(protection & !(PROT_GROWSDOWN | PROT_SEM)).ok_or(Errno::INVAL)?;
    with_pages(task, address, len, |map, mut range| {
        // This is how the dynamic linker makes the whole stack executable.
        if protection & PROT_GROWSDOWN != 0 {
            range.start = map.stack.contains(&range.start).then_some(map.stack.start).ok_or(Errno::INVAL)?;
        }
        map.protect(task, range, access)
    })
}

/// `mremap(2)`, without `MREMAP_DONTUNMAP` or an old size of zero.
fn mremap(task: &Task, address: u64, old_len: u64, new_len: u64, flags: u32, target: u64) -> Result<u64, Errno> {
    let old = pages(address, old_len).ok().flatten().ok_or(Errno::INVAL)?;
    let new_len = whole_pages(new_len).filter(|len| (1..=USER_END).contains(len)).ok_or(Errno::INVAL)?;
    if ![0, MREMAP_MAYMOVE, MREMAP_MAYMOVE | MREMAP_FIXED].contains(&flags) {
        return Err(Errno::INVAL);
    }
    let memory = task.memory();
    let mut map = memory.lock(task)?;
    let (_, area) = map.area_at(old.start).filter(|(whole, _)| old.end <= whole.end).ok_or(Errno::FAULT)?;
    let kept = old.start..old.end.min(old.start + new_len);
    let growth = old.end..old.start + new_len;

    let start = if flags & MREMAP_FIXED != 0 {
        let to = pages(target, new_len).ok().flatten().filter(|to| to.end <= old.start || old.end <= to.start);
        let to = to.filter(|to| to.end <= USER_END).ok_or(Errno::INVAL)?;
        map.remove(task, to.clone())?;
        if !map.is_free(&to) {
            return Err(Errno::PERM);
        }
        map.relocate(task, kept.clone(), &area, to).map(|()| target)?
    } else if growth.is_empty() {
        address
    } else if map.is_free(&growth) && !map.is_below_stack(growth.end - 1) {
        map.insert(task, growth, area).map(|()| address)?
    } else if flags & MREMAP_MAYMOVE != 0 {
        // At the same place in a large page, so that those it has stay large.
        let to = map.find(new_len, old.start)?;
        map.relocate(task, kept.clone(), &area, to.clone()).map(|()| to.start)?
    } else {
        return Err(Errno::NOMEM);
    };
    if kept.end < old.end {
        map.remove(task, kept.end..old.end)?;
    }
    Ok(start)
}

/// `madvise(2)`.
fn madvise(task: &Task, address: u64, len: u64, advice: u32) -> Result<(), Errno> {
    with_pages(task, address, len, |map, range| match advice {
        MADV_DONTNEED | MADV_DONTNEED_LOCKED => map.discard(task, range),
        MADV_DOFORK | MADV_KEEPONFORK => map.set_inherit(task, range, Inherit::Contents),
        MADV_DONTFORK => map.set_inherit(task, range, Inherit::Nothing),
        MADV_WIPEONFORK => map.set_inherit(task, range, Inherit::Zeros),
        // Hints about paging, of which there is none.
        MADV_NORMAL | MADV_RANDOM | MADV_SEQUENTIAL | MADV_WILLNEED | MADV_FREE | MADV_HUGEPAGE | MADV_NOHUGEPAGE
        | MADV_DONTDUMP | MADV_DODUMP | MADV_COLD | MADV_PAGEOUT | MADV_POPULATE_READ | MADV_POPULATE_WRITE => {
            map.require(&range)
        }
        _ => Err(Errno::INVAL),
    })
}

/// `msync(2)`. A mapping that can change its file is the file's own frames, so there is nothing to write back.
fn msync(task: &Task, address: u64, len: u64, flags: u32) -> Result<(), Errno> {
    if ![0, MS_ASYNC, MS_SYNC].contains(&(flags & !MS_INVALIDATE)) {
        return Err(Errno::INVAL);
    }
    with_pages(task, address, len, |map, range| map.require(&range))
}

/// `mincore(2)`. The resident pages are the accessible ones.
fn mincore(task: &Task, address: u64, len: u64, resident: UserPtr<u8>) -> Result<(), Errno> {
    with_pages(task, address, len, |map, range| {
        map.require(&range)?;
        range.step_by(PAGE as usize).enumerate().try_for_each(|(index, page)| {
            let present = task.space().translate(page, 1, Access::READ).is_ok();
            resident.at(index).write(task, &present.into())
        })
    })
}

/// `mlock(2)` and `munlock(2)`. All memory is always locked.
fn mlock(task: &Task, address: u64, len: u64) -> Result<(), Errno> {
    with_pages(task, page_of(address), len.saturating_add(address % PAGE), |map, range| map.require(&range))
}

/// `mlock2(2)`.
fn mlock2(task: &Task, address: u64, len: u64, flags: u32) -> Result<(), Errno> {
    if flags & !MLOCK_ONFAULT == 0 { mlock(task, address, len) } else { Err(Errno::INVAL) }
}

/// `mlockall(2)`.
fn mlockall(_: &Task, flags: u32) -> Result<(), Errno> {
    let when = flags & !MCL_ONFAULT;
    if when != 0 && when & !(MCL_CURRENT | MCL_FUTURE) == 0 { Ok(()) } else { Err(Errno::INVAL) }
}

/// `munlockall(2)`.
fn munlockall(_: &Task) {}
