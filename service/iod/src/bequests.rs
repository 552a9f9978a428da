//! The descriptors that ranks start with.
//!
//! A node may ask for each. In a tree it asks instead what a rank's descriptors are like, which has one answer for all
//! ranks but the first, and iod adopts a descriptor only when it is first used.

use crate::dispatch::Service;
use crate::handles::{Origin, Owner};
use crate::{attributes, streams};
use rustix::fs::{self, FileType, OFlags};
use rustix::io::{self, Errno};
use std::os::fd::OwnedFd;
use wire::io::{Handle, Kind, Opened};
use wire::{Nid, Rank};

/// How a node is to see `fd`, and all like it; unless only adopting it can tell.
pub fn describe(fd: &OwnedFd, number: u32) -> Option<Opened> {
    let stat = fs::fstat(fd).ok()?;
    let file_type = FileType::from_raw_mode(stat.st_mode);
    let kind = match file_type {
        FileType::CharacterDevice if stat.st_rdev == fs::makedev(1, 3) => Kind::Direct,
        _ if matches!(file_type, FileType::Fifo | FileType::Socket) || rustix::termios::isatty(fd) => {
            streams::Stream::new(fd, file_type, Origin::Shared).ok()?.kind()
        }
        _ => return None,
    };
    let flags = (fs::fcntl_getfl(fd).ok()? & (OFlags::ACCMODE | OFlags::APPEND)).bits();
    Some(Opened { handle: Handle::inherited(Rank(0), number), kind, flags, status: attributes::status(stat) })
}

impl Service {
    /// Serves [`Call::Inherit`](wire::io::Call::Inherit).
    pub fn inherit(&self, owner: Owner, number: u32) -> io::Result<Opened> {
        let (fd, origin) = streams::make_private(self.handles.take_bequest(owner.rank, number)?)?;
        self.adopt(owner, fd, origin)
    }

    /// Adopts the descriptor that an [inherited](Handle::inherited) `handle` stands for, at `node`'s first use of it.
    pub fn inherit_late(&self, node: Nid, handle: Handle) -> io::Result<()> {
        let (rank, number) = handle.as_inherited().filter(|&(rank, _)| self.hosts(node, rank)).ok_or(Errno::BADF)?;
        let typical = self.handles.typical_bequest(number).ok_or(Errno::BADF)?;
        let (fd, origin) = streams::make_private(self.handles.take_bequest(rank, number)?)?;
        self.adopt_as(handle, Owner { node, rank }, fd, origin)?;
        if let Kind::Stream(_, events) = typical.kind {
            streams::introduce_as(self, &*self.handles.get(node, handle)?, events);
        }
        Ok(())
    }
}
