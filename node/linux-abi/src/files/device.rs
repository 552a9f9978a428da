//! `/dev/null` and its relatives.

use super::buffers::in_steps;
use super::metadata::Volume;
use super::{File, Seek, Sink, Source, Stat, Transfer};
use crate::{Task, errno::Errno};
use linux_raw_sys::general::S_IFCHR;
use qk_abi::layout::PAGE;

/// Linux's major number for these devices.
const MAJOR: u64 = 1;

/// The most random bytes in one read. Nothing can interrupt the call, so it must be short.
const MAX_RANDOM: usize = 32 << 20;

/// A device that has no state. Its value is its minor number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Null = 3,
    Zero = 5,
    Full = 7,
    Random = 8,
    Urandom = 9,
}

impl Device {
    /// Every one.
    pub const ALL: [Self; 5] = [Self::Null, Self::Zero, Self::Full, Self::Random, Self::Urandom];

    /// Where it is found.
    pub fn path(self) -> &'static str {
        match self {
            Self::Null => "/dev/null",
            Self::Zero => "/dev/zero",
            Self::Full => "/dev/full",
            Self::Random => "/dev/random",
            Self::Urandom => "/dev/urandom",
        }
    }

    /// Its attributes.
    pub fn status(self) -> Stat {
        Stat {
            device: Volume::Devices as u64,
            inode: self as u64,
            mode: S_IFCHR | 0o666,
            links: 1,
            special: MAJOR << 8 | self as u64,
            block_size: PAGE as u32,
            ..Stat::default()
        }
    }
}

impl File for Device {
    fn stat(&self, _: &Task) -> Result<Stat, Errno> {
        Ok(self.status())
    }

    fn read(&self, task: &Task, sink: &mut Sink, _: Transfer) -> Result<usize, Errno> {
        match self {
            Self::Null => Ok(0),
            Self::Zero | Self::Full => in_steps(sink.len(), |done, zeros| sink.write(done, zeros)),
            Self::Random | Self::Urandom => in_steps(sink.len().min(MAX_RANDOM), |done, bytes| {
                task.platform().random(bytes);
                sink.write(done, bytes)
            }),
        }
    }

    fn write(&self, _: &Task, source: &Source, _: Transfer) -> Result<usize, Errno> {
        if *self == Self::Full { Err(Errno::NOSPC) } else { Ok(source.len()) }
    }

    fn seek(&self, _: &Task, _: Seek) -> Result<u64, Errno> {
        Ok(0)
    }
}
