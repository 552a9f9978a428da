//! What iod holds open, and for whom.

use crate::{attributes, bequests, dispatch::Service, inodes::Inode, lock, streams::Stream};
use rustix::fs::{self, FileType, OFlags};
use rustix::io::{self, Errno};
use std::collections::{HashMap, HashSet};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use wire::io::{Handle, Kind, Opened};
use wire::{Nid, Rank};

/// The magic numbers of file systems that report every error of a write at once: ext4, XFS, Btrfs, tmpfs, overlayfs.
const PROMPT_FILE_SYSTEMS: [i64; 5] = [
    libc::EXT4_SUPER_MAGIC,
    libc::XFS_SUPER_MAGIC,
    libc::BTRFS_SUPER_MAGIC,
    libc::TMPFS_MAGIC,
    libc::OVERLAYFS_SUPER_MAGIC,
];

/// A rank, and the node that it is known to be on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    pub node: Nid,
    pub rank: Rank,
}

impl Owner {
    /// All the nodes that ask over the tree. It is no compute node, and no rank that ends.
    pub const TREE: Self = Self { node: Nid::SERVICE, rank: Rank(u32::MAX) };
}

/// Where a descriptor came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// iod opened it, with `O_NONBLOCK`.
    Opened,
    /// Other processes may share its position and flags.
    Shared,
}

/// What a handle stands for.
pub struct Open {
    pub handle: Handle,
    pub owner: Owner,
    pub fd: OwnedFd,
    pub origin: Origin,
    /// Its status flags. The lock also guards the descriptor's position.
    pub flags: Mutex<OFlags>,
    pub inode: Arc<Inode>,
    pub stream: Option<Stream>,
    /// Whether a lock has ever been asked for through it.
    pub locked: AtomicBool,
    pub closed: AtomicBool,
    /// Whether it serves all of its node's ranks, and so outlasts the one that opened it.
    pub lasting: AtomicBool,
}

/// The name under which this process finds what `fd` refers to.
pub fn proc_path(fd: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

/// The table of handles.
#[derive(Default)]
pub struct Handles {
    next: AtomicU64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: HashMap<Handle, Arc<Open>>,
    /// Descriptors that ranks have yet to inherit.
    bequests: HashMap<(Rank, u32), OwnedFd>,
    /// What those under each number are like, for all ranks but the first.
    typical: HashMap<u32, Option<Opened>>,
    released: HashSet<Rank>,
}

impl Handles {
    /// What `handle` stands for, whoever owns it.
    pub fn find(&self, handle: Handle) -> Option<Arc<Open>> {
        lock(&self.table).open.get(&handle).cloned()
    }

    /// What `handle` stands for, if `node` may use it.
    pub fn get(&self, node: Nid, handle: Handle) -> io::Result<Arc<Open>> {
        self.find(handle).filter(|open| open.owner.node == node || handle.is_shared()).ok_or(Errno::BADF)
    }

    /// Takes `handle` out of the table, if it is `node`'s.
    pub fn remove(&self, node: Nid, handle: Handle) -> io::Result<Arc<Open>> {
        self.find(handle).filter(|open| open.owner.node == node).ok_or(Errno::BADF)?;
        lock(&self.table).open.remove(&handle).ok_or(Errno::BADF)
    }

    /// Keeps `fd` until `rank` asks for it.
    pub fn bequeath(&self, rank: Rank, number: u32, fd: OwnedFd) {
        let mut table = lock(&self.table);
        if rank != Rank(0) {
            table.typical.entry(number).or_insert_with(|| bequests::describe(&fd, number));
        }
        table.bequests.insert((rank, number), fd);
    }

    /// What every rank but the first inherits under `number`, if that is known.
    pub fn typical_bequest(&self, number: u32) -> Option<Opened> {
        *lock(&self.table).typical.get(&number)?
    }

    /// Takes what [`Handles::bequeath`] kept.
    pub fn take_bequest(&self, rank: Rank, number: u32) -> io::Result<OwnedFd> {
        lock(&self.table).bequests.remove(&(rank, number)).ok_or(Errno::BADF)
    }

    /// Takes all of `rank`'s handles out of the table, and lets it have no more.
    pub fn release(&self, rank: Rank) -> Vec<Arc<Open>> {
        let mut table = lock(&self.table);
        table.released.insert(rank);
        table.bequests.retain(|&(heir, _), _| heir != rank);
        table
            .open
            .extract_if(|_, open| open.owner.rank == rank && !open.lasting.load(Ordering::Relaxed))
            .map(|(_, open)| open)
            .collect()
    }

    /// Whether `rank` has ended.
    pub fn is_released(&self, rank: Rank) -> bool {
        lock(&self.table).released.contains(&rank)
    }

    /// Closes everything. Files are left to a thread of their own, since closing one may wait for a server.
    pub fn clear(&self) {
        let mut table = std::mem::take(&mut *lock(&self.table));
        table.bequests.clear();
        table.open.retain(|_, open| open.stream.is_none() || crate::sockets::lingers(&open.fd));
        if !table.open.is_empty() {
            let _ = std::thread::Builder::new().spawn(move || drop(table));
        }
    }
}

impl Service {
    /// Gives `fd` a handle, and works out how it is to be used.
    pub fn adopt(&self, owner: Owner, fd: OwnedFd, origin: Origin) -> io::Result<Opened> {
        let number = self.handles.next.fetch_add(1, Ordering::Relaxed);
        self.adopt_as(if owner == Owner::TREE { Handle::shared(number) } else { Handle(number) }, owner, fd, origin)
    }

    /// As [`Service::adopt`], with a `handle` that has not been used.
    pub fn adopt_as(&self, handle: Handle, owner: Owner, fd: OwnedFd, origin: Origin) -> io::Result<Opened> {
        let flags = fs::fcntl_getfl(&fd)?;
        let mut status = attributes::status(fs::fstat(&fd)?);
        let inode = self.inodes.get(status.stat.id());

        let mut stream = None;
        let kind = match FileType::from_raw_mode(status.stat.mode) {
            FileType::Directory => Kind::Directory,
            _ if flags.contains(OFlags::PATH) => Kind::Direct,
            FileType::RegularFile if origin == Origin::Shared => Kind::Direct,
            FileType::RegularFile if flags & OFlags::ACCMODE == OFlags::RDONLY => {
                // The attributes are read again under the lease, so that no change can fall between the two.
                inode.lease(owner.node);
                status = attributes::status(fs::fstat(&fd)?);
                let mut magic = [0; 4];
                Kind::Regular { program: io::pread(&fd, &mut magic, 0).is_ok() && magic == *b"\x7fELF", flush: false }
            }
            FileType::RegularFile => {
                let prompt = fs::fstatfs(&fd).is_ok_and(|system| PROMPT_FILE_SYSTEMS.contains(&system.f_type));
                Kind::Regular { program: false, flush: !prompt }
            }
            file_type => match self.watcher.watch(&fd, handle) {
                Ok(()) => stream.insert(Stream::new(&fd, file_type, origin)?).kind(),
                Err(Errno::PERM) => {
                    if origin == Origin::Opened {
                        fs::fcntl_setfl(&fd, flags - OFlags::NONBLOCK)?;
                    }
                    Kind::Direct
                }
                Err(errno) => return Err(errno),
            },
        };

        let (locked, closed, lasting) = Default::default();
        let open = Open { handle, owner, fd, origin, flags: Mutex::new(flags), inode, stream, locked, closed, lasting };
        let mut table = lock(&self.handles.table);
        if table.released.contains(&owner.rank) {
            drop(table);
            return Err(Errno::SRCH);
        }
        table.open.insert(handle, Arc::new(open));
        Ok(Opened { handle, kind, flags: (flags & (OFlags::ACCMODE | OFlags::APPEND)).bits(), status })
    }
}
