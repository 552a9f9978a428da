//! The buffers of a call as plain bytes. One whose datatype is not dense is packed into a copy, by MPI.

use super::abi::Handle;
use super::datatype::Datatype;
use super::library::{Library, output};
use super::{Failure, Outcome, Session, check};
use crate::heap;
use crate::span::Span;
use std::ffi::c_int;

/// An array of counts or displacements, which the large-count calls of MPI 4 have in 64 bits.
#[derive(Clone, Copy)]
pub enum Integers {
    Narrow(*const c_int),
    Wide(*const i64),
}

impl From<*const c_int> for Integers {
    fn from(first: *const c_int) -> Self {
        Self::Narrow(first)
    }
}

impl From<*const i64> for Integers {
    fn from(first: *const i64) -> Self {
        Self::Wide(first)
    }
}

impl Integers {
    fn is_null(self) -> bool {
        match self {
            Self::Narrow(first) => first.is_null(),
            Self::Wide(first) => first.is_null(),
        }
    }

    /// # Safety
    /// The array is that long.
    #[inline]
    unsafe fn get(self, index: usize) -> i64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Narrow(first) => first.add(index).read().into(),
                Self::Wide(first) => first.add(index).read(),
            }
        }
    }
}

/// How many elements each block of a buffer has.
#[derive(Clone, Copy)]
pub enum Counts {
    Equal(i64),
    Listed(Integers),
}

impl Counts {
    /// The sum of the first `blocks` counts, unless they are not valid.
    ///
    /// # Safety
    /// There are that many.
    #[inline]
    pub unsafe fn total(self, blocks: usize) -> Outcome<usize> {
        let total = match self {
            Self::Equal(count) => usize::try_from(count).ok().and_then(|count| count.checked_mul(blocks)),
            Self::Listed(counts) if counts.is_null() => None,
            // SAFETY: the caller's promise.
            Self::Listed(counts) => (0..blocks)
                .try_fold(0_usize, |sum, block| sum.checked_add(usize::try_from(unsafe { counts.get(block) }).ok()?)),
        };
        total.ok_or(Failure::Declined)
    }

    /// # Safety
    /// [`Self::total`] has accepted this block's count.
    #[inline]
    pub unsafe fn of(self, block: usize) -> usize {
        match self {
            Self::Equal(count) => count as usize,
            // SAFETY: the caller's promise.
            Self::Listed(counts) => unsafe { counts.get(block) as usize },
        }
    }
}

/// A buffer as the program describes it.
#[derive(Clone, Copy)]
pub struct Argument {
    pub address: *mut u8,
    pub counts: Counts,
    /// Where each block starts, in elements. Without them, equal blocks follow one another.
    pub displacements: Option<Integers>,
    pub datatype: Handle,
}

impl Argument {
    /// Blocks of `count` elements.
    #[inline]
    pub fn equal(address: *mut u8, count: impl Into<i64>, datatype: Handle) -> Self {
        Self { address, counts: Counts::Equal(count.into()), displacements: None, datatype }
    }

    /// The length of each of its `blocks`, in the usual case that needs no [`Buffer`]: equal blocks of a predefined
    /// datatype, not in place, with some bytes in all but no more than an `int` can count.
    #[inline(always)]
    pub fn plain_len(&self, session: &Session, blocks: usize) -> Option<usize> {
        let (mpi, Counts::Equal(count)) = (&session.mpi, self.counts) else { return None };
        let len = u32::try_from(count).ok()? as usize * session.catalogue.size(mpi, self.datatype)?;
        let is_memory = !self.address.is_null() && self.address != mpi.abi.in_place();
        (is_memory && (1..=c_int::MAX as usize).contains(&len.checked_mul(blocks)?)).then_some(len)
    }

    /// Blocks that each have their own count and place.
    #[inline]
    pub fn listed<T: Into<Integers>>(address: *mut u8, counts: T, displacements: T, datatype: Handle) -> Self {
        Self { address, counts: Counts::Listed(counts.into()), displacements: Some(displacements.into()), datatype }
    }
}

/// Memory for the length of a call. If it is large the peers can see it. `-heap` does not count it.
pub struct Scratch(pub Span);

impl Scratch {
    /// `len` bytes that hold nothing yet.
    pub fn new(len: usize) -> Outcome<Self> {
        let start = heap::allocate_uncounted(len.max(1));
        if start.is_null() { Err(Failure::NoCopy) } else { Ok(Self(Span::new(start, len))) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: it came from `allocate_uncounted`.
        unsafe { heap::release_uncounted(self.0.start) }
    }
}

/// The starts of runs of these lengths that follow one another, and then the end of the last.
pub fn boundaries(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lens.scan(0, |end, len| {
        *end += len;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

/// A valid [`Argument`]. Its methods take the number of a block that it has.
pub struct Buffer {
    pub argument: Argument,
    pub datatype: Datatype,
    /// The bytes of data in all its blocks.
    pub total: usize,
    blocks: usize,
    /// Unless the datatype is dense, once it is staged: the copy, and the boundaries of the blocks in that.
    packed: Option<(Scratch, Vec<usize>)>,
}

impl Buffer {
    /// Checks `argument`, which has `blocks` blocks. It cannot be read or written until it is [`Self::stage`]d.
    ///
    /// # Safety
    /// If MPI would find nothing wrong with the argument, its arrays and memory are there while this lasts.
    #[inline]
    pub unsafe fn new(session: &Session, argument: Argument, blocks: usize) -> Outcome<Self> {
        let mpi = &session.mpi;
        // SAFETY: the caller's promise.
        let (datatype, count) =
            unsafe { (session.catalogue.describe(mpi, argument.datatype)?, argument.counts.total(blocks)?) };
        let total = count.checked_mul(datatype.size).ok_or(Failure::Declined)?;
        if argument.displacements.is_some_and(Integers::is_null)
            || count != 0 && (datatype.handle == mpi.datatype_null || argument.address == mpi.abi.in_place())
            || total != 0 && datatype.dense && argument.address.is_null() && argument.displacements.is_none()
        {
            return Err(Failure::Declined);
        }
        Ok(Self { argument, datatype, total, blocks, packed: None })
    }

    /// Makes room for a copy, if one is needed, and packs the blocks that are `sent` into it.
    #[inline]
    pub fn stage(&mut self, mpi: &Library, sent: impl IntoIterator<Item = usize>) -> Outcome {
        if self.datatype.dense { Ok(()) } else { self.pack(mpi, sent) }
    }

    #[inline(never)]
    fn pack(&mut self, mpi: &Library, sent: impl IntoIterator<Item = usize>) -> Outcome {
        self.packed = Some((Scratch::new(self.total)?, boundaries((0..self.blocks).map(|block| self.len(block)))));
        self.convert(mpi, sent, |elements, count, datatype, Span { start, len }| {
            // SAFETY: `new`'s caller answers for the elements, and the bytes are in the copy.
            unsafe { (mpi.Pack)(elements, count, datatype, start, len as c_int, &mut 0, mpi.world) }
        })
    }

    /// Unpacks the blocks that were `received` into the copy, if there is one.
    #[inline]
    pub fn unstage(&self, mpi: &Library, received: impl IntoIterator<Item = usize>) -> Outcome {
        if self.datatype.dense {
            return Ok(());
        }
        self.convert(mpi, received, |elements, count, datatype, Span { start, len }| {
            // SAFETY: as in `stage`.
            unsafe { (mpi.Unpack)(start, len as c_int, &mut 0, elements, count, datatype, mpi.world) }
        })
    }

    /// Calls `convert` on the blocks' elements and their bytes, no more at a time than an `int` can count.
    #[inline(never)]
    fn convert(
        &self,
        mpi: &Library,
        blocks: impl IntoIterator<Item = usize>,
        convert: impl Fn(*mut u8, c_int, Handle, Span) -> c_int,
    ) -> Outcome {
        let Datatype { handle, size, extent, .. } = self.datatype;
        let at_a_time = c_int::MAX as usize / size;
        for block in blocks {
            let (elements, count) = (self.elements(block), self.count(block));
            if at_a_time == 0 && count != 0 {
                eprintln!("libsmartmap: cannot pack a datatype of over 2 GiB; run with -smartmap off");
                return Err(Failure::NoCopy);
            }
            for first in (0..count).step_by(at_a_time.max(1)) {
                let bytes = self.bytes(block).part(first * size, at_a_time * size);
                let (start, count) = (elements.wrapping_offset(first as isize * extent), (bytes.len / size) as c_int);
                if !start.is_null() {
                    check(convert(start, count, handle, bytes))?;
                    continue;
                }
                // MPICH 4 refuses to pack at `MPI_BOTTOM`, so describe the same elements from another address.
                const ORIGIN: isize = 8;
                // SAFETY: the datatype is valid, and the new one is ours alone.
                unsafe {
                    let mut shifted = output(|new| (mpi.Type_create_hindexed)(1, &count, &-ORIGIN, handle, new))?;
                    check((mpi.Type_commit)(&mut shifted))?;
                    check(convert(ORIGIN as *mut u8, 1, shifted, bytes))?;
                    check((mpi.Type_free)(&mut shifted))?;
                }
            }
        }
        Ok(())
    }

    /// The number of elements in `block`.
    #[inline]
    pub fn count(&self, block: usize) -> usize {
        assert!(block < self.blocks);
        // SAFETY: `new` has checked the counts.
        unsafe { self.argument.counts.of(block) }
    }

    /// Where `block` starts, in elements.
    #[inline]
    pub fn displacement(&self, block: usize) -> i64 {
        let in_a_row = (block * self.count(block)) as i64;
        // SAFETY: there is a displacement for each count.
        self.argument.displacements.map_or(in_a_row, |displacements| unsafe { displacements.get(block) })
    }

    /// The bytes of data in `block`.
    #[inline]
    pub fn len(&self, block: usize) -> usize {
        self.count(block) * self.datatype.size
    }

    #[inline]
    fn elements(&self, block: usize) -> *mut u8 {
        self.argument.address.wrapping_offset((self.displacement(block) as isize).wrapping_mul(self.datatype.extent))
    }

    /// The data of `block`.
    #[inline]
    pub fn bytes(&self, block: usize) -> Span {
        match &self.packed {
            None => Span::new(self.elements(block), self.len(block)),
            Some((copy, boundaries)) => copy.0.part(boundaries[block], self.len(block)),
        }
    }
}
