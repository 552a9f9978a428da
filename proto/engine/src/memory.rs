//! The memory of a descriptor or an entry: one region, or an I/O vector of them (section 3.10.1).

use crate::{Error, Fault, Process, Region, limits};
use alloc::{sync::Arc, vec::Vec};
use zerocopy::FromBytes;

/// A copy of an I/O vector, without its empty regions. Each comes with the sum of the lengths before it.
#[derive(Debug)]
pub(crate) struct Vector(Vec<(u64, Region)>);

/// Bytes of a process's address space, in order. It proves nothing: they may not be mapped.
#[derive(Debug, Clone, Default)]
pub struct Memory {
    /// Addresses, or else offsets into the vector.
    pub(crate) region: Region,
    pub(crate) vector: Option<Arc<Vector>>,
}

impl From<Region> for Memory {
    fn from(region: Region) -> Self {
        Self { region, vector: None }
    }
}

impl Memory {
    /// What the `array.length` regions at `array.start` describe.
    pub(crate) fn gather(process: &impl Process, array: Region) -> Result<Self, Error> {
        if array.length > limits::REGIONS.into() {
            return Err(Error::Invalid);
        }
        let (mut regions, mut length) = (Vec::new(), 0u64);
        if process.memory_is_low() || regions.try_reserve_exact(array.length as usize).is_err() {
            return Err(Error::NoSpace);
        }
        let mut bytes = [0; size_of::<Region>()];
        for index in 0..array.length {
            let address = array.start.saturating_add(index * bytes.len() as u64);
            process.read(address, &mut bytes).map_err(|Fault| Error::Invalid)?;
            if let Some(region) = Region::read_from_bytes(&bytes).ok().filter(|region| region.length > 0) {
                regions.push((length, region));
                length = length.checked_add(region.length).ok_or(Error::Invalid)?;
            }
        }
        Ok(Self { region: Region { start: 0, length }, vector: Some(Arc::new(Vector(regions))) })
    }

    /// How many bytes it has.
    pub fn length(&self) -> u64 {
        self.region.length
    }

    /// As much of `length` bytes at `offset` as lies inside.
    pub fn part(&self, offset: u64, length: u64) -> Self {
        Self { region: self.region.part(offset, length), vector: self.vector.clone() }
    }

    /// As many of the bytes from `offset` on as are contiguous. Unless it is beyond the end, that is at least one.
    #[inline]
    pub fn run(&self, offset: u64) -> Region {
        let rest = self.region.part(offset, u64::MAX);
        let Some(vector) = &self.vector else { return rest };
        let before = &vector.0[..vector.0.partition_point(|&(first, _)| first <= rest.start)];
        before.last().map_or(Region::default(), |&(first, region)| region.part(rest.start - first, rest.length))
    }

    /// Calls `visit` with each contiguous part of `length` bytes at `offset`, and with how many came before it.
    #[inline]
    pub(crate) fn each_run(
        &self,
        offset: u64,
        length: u64,
        mut visit: impl FnMut(Region, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (length, mut done) = (self.region.part(offset, length).length, 0);
        while done < length {
            let run = self.run(offset + done).part(0, length - done);
            visit(run, done as usize)?;
            done += run.length;
        }
        Ok(())
    }

    pub(crate) fn check(&self, process: &impl Process, write: bool) -> Result<(), Fault> {
        self.each_run(0, u64::MAX, |run, _| process.check(run, write))
    }

    /// Copies from `offset` on to `bytes`, as far as both go.
    pub(crate) fn read(&self, process: &impl Process, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        let length = bytes.len() as u64;
        self.each_run(offset, length, |run, at| process.read(run.start, &mut bytes[at..][..run.length as usize]))
    }

    /// Copies from `bytes` to `offset` on, as far as both go.
    pub(crate) fn write(&self, process: &impl Process, offset: u64, bytes: &[u8]) -> Result<(), Fault> {
        let length = bytes.len() as u64;
        self.each_run(offset, length, |run, at| process.write(run.start, &bytes[at..][..run.length as usize]))
    }

    /// Copies to `sink`, which is `other`'s, as far as both go.
    pub(crate) fn copy<P: Process>(&self, process: &P, sink: &Self, other: &P) -> Result<(), Fault> {
        self.each_run(0, sink.length(), |from, offset| {
            let copy = |to: Region, at| process.copy(from.part(at as u64, to.length), other, to.start);
            sink.each_run(offset as u64, from.length, copy)
        })
    }
}
