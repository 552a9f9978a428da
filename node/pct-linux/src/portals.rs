//! What a node's ranks need for Portals, which runs in their own processes: see [`wire::hosted`].
//!
//! The PCT carries no message. It tells a rank's peers that the rank has ended, so that their operations fail.

use crate::handover::Settings;
use crate::heap::LOWEST_DESCRIPTOR;
use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd, retry_on_intr};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::net::{RecvFlags, SendFlags, recvfrom, sendto};
use rustix::process::{Resource, getpid, getrlimit};
use rustix::thread::futex;
use std::ffi::c_void;
use std::fs::File;
use std::mem::MaybeUninit;
use std::net::{SocketAddrV4, UdpSocket};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, JoinHandle};
use std::{io, ptr};
use wire::ending::Traffic;
use wire::hosted::{Addresses, Board, Key, Launch, Layout, Progress, Seat, Setup, VARIABLE};
use wire::job::{Job, PortalsMode};
use wire::{NodeRanks, Rank};

/// A job's part on this node. It is kept after the ranks have ended, since other nodes' ranks may still call on them.
#[derive(Debug)]
pub(crate) struct Portals {
    file: NodeFile,
    sockets: Option<Arc<Sockets>>,
    /// Answers for the ranks that have ended.
    mourner: Option<JoinHandle<()>>,
}

impl Portals {
    /// Prepares for `node`'s ranks, if the host allows it. Most jobs never use Portals, so a failure is left for the
    /// library to report.
    pub fn create(job: &Job, node: NodeRanks, settings: &Settings) -> Option<Self> {
        let key = Key::of_job(&settings.key, job.token);
        let bound = job.network.as_ref().ok_or_else(|| "no UDP ports could be reserved for the job".to_owned());
        let bound = bound.and_then(|network| {
            let sockets = Sockets::bind(&network.addresses, node, job.map.size(), key);
            Ok((network, sockets.map_err(|error| format!("the node could not open its ranks' sockets: {error}"))?))
        });
        let network = bound.as_ref().map_err(String::clone);
        let has_spare_core = node.count * job.resources.cores < settings.cores;
        let setup = Setup {
            nid: node.nid,
            map: job.map.clone(),
            token: job.token,
            uid: job.user.uid,
            key,
            pct: getpid().as_raw_pid(),
            network: network.map(|(network, sockets)| ((*network).clone(), sockets.descriptors())),
            crowded: settings.crowded,
            progress: match job.portals {
                PortalsMode::Accelerated if has_spare_core => {
                    Progress::Poller(settings.cpus.as_ref().and_then(|cpus| cpus.last().copied()))
                }
                _ => Progress::Callers,
            },
        };
        let file = NodeFile::create(Layout { ranks: node.count }, &setup).ok()?;
        Some(Self { file, sockets: bound.ok().map(|(_, sockets)| Arc::new(sockets)), mourner: None })
    }

    /// Makes `command` local rank `local` of `portals`.
    pub fn introduce(portals: Option<&Self>, local: u32, command: &mut Command) {
        let Some(Self { file, sockets, .. }) = portals else {
            command.env_remove(VARIABLE);
            return;
        };
        let launch = Launch { descriptor: file.file.as_raw_fd(), inode: file.inode, local };
        let socket = sockets.as_ref().map(|sockets| sockets.each[local as usize].as_raw_fd());
        command.env(VARIABLE, launch.to_string());
        // SAFETY: the closure only makes system calls, on descriptors that stay open while the job's ranks start.
        unsafe {
            command.pre_exec(move || {
                let inherit = |number| Ok(fcntl_setfd(BorrowedFd::borrow_raw(number), FdFlags::empty())?);
                socket.into_iter().chain([launch.descriptor]).try_for_each(inherit)
            });
        }
    }

    /// Makes whatever is sent to local rank `local` fail from now on.
    pub fn rank_ended(&mut self, local: u32) {
        self.file.seat(local).life.store(Seat::ENDED, SeqCst);
        self.file.board().changes.fetch_add(1, SeqCst);
        for seat in self.file.seats().filter(|seat| seat.bell.swap(0, SeqCst) == Seat::ASLEEP) {
            _ = futex::wake(&seat.bell, futex::Flags::empty(), 1);
        }
        let Some(sockets) = &self.sockets else { return };
        let data = epoll::EventData::new_u64(local.into());
        _ = epoll::add(&sockets.ended, &sockets.each[local as usize], data, epoll::EventFlags::IN);
        if self.mourner.is_none() {
            let sockets = Arc::clone(sockets);
            self.mourner = thread::Builder::new().name("mourner".into()).spawn(move || sockets.mourn()).ok();
        }
    }

    /// What the ranks have counted.
    pub fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        for seat in self.file.seats() {
            for (sum, count) in Seat::counts(&mut traffic).into_iter().zip(&seat.traffic) {
                *sum = sum.saturating_add(count.load(Relaxed));
            }
        }
        traffic
    }
}

impl Drop for Portals {
    fn drop(&mut self) {
        if let (Some(sockets), Some(mourner)) = (&self.sockets, self.mourner.take()) {
            _ = rustix::io::write(&sockets.stop, &1u64.to_ne_bytes());
            _ = mourner.join();
        }
    }
}

/// The node's file, with its board and seats mapped.
#[derive(Debug)]
struct NodeFile {
    file: File,
    inode: u64,
    layout: Layout,
    start: *mut c_void,
}

impl NodeFile {
    fn create(layout: Layout, setup: &Setup) -> io::Result<Self> {
        let setup = wire::encode(setup);
        // Going past this limit would be fatal rather than an error.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < (layout.setup() + setup.len()) as u64) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = File::from(fcntl_dupfd_cloexec(memfd_create("portals", MemfdFlags::CLOEXEC)?, LOWEST_DESCRIPTOR)?);
        file.write_all_at(&setup, layout.setup() as u64)?;
        let (inode, access) = (file.metadata()?.ino(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the address.
        let start = unsafe { mmap(ptr::null_mut(), layout.ring(0), access, MapFlags::SHARED, &file, 0)? };
        let file = Self { file, inode, layout, start };
        file.board().ranks.store(layout.ranks, Relaxed);
        Ok(file)
    }

    fn board(&self) -> &Board {
        // SAFETY: the mapping starts with it, and it holds only atomics.
        unsafe { &*self.start.cast() }
    }

    fn seat(&self, local: u32) -> &Seat {
        assert!(local < self.layout.ranks);
        // SAFETY: it lies within the mapping, aligned, and holds only atomics.
        unsafe { &*self.start.byte_add(self.layout.seat(local)).cast() }
    }

    fn seats(&self) -> impl Iterator<Item = &Seat> {
        (0..self.layout.ranks).map(|local| self.seat(local))
    }
}

impl Drop for NodeFile {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        _ = unsafe { munmap(self.start, self.layout.ring(0)) };
    }
}

/// The ranks' sockets. They are bound before the ranks start, so what is sent early waits in them.
#[derive(Debug)]
struct Sockets {
    each: Vec<OwnedFd>,
    /// Watches `stop`, and the socket of each rank that has ended, under its place on the node.
    ended: OwnedFd,
    stop: OwnedFd,
    addresses: Addresses,
    first: Rank,
    size: u32,
    key: Key,
}

impl Sockets {
    fn bind(addresses: &Addresses, node: NodeRanks, size: u32, key: Key) -> io::Result<Self> {
        let bind = |rank| Ok(fcntl_dupfd_cloexec(UdpSocket::bind(addresses.of(rank))?, LOWEST_DESCRIPTOR)?);
        let each = node.ranks().map(bind).collect::<io::Result<_>>()?;
        let (ended, stop) = (epoll::create(epoll::CreateFlags::CLOEXEC)?, eventfd(0, EventfdFlags::CLOEXEC)?);
        epoll::add(&ended, &stop, epoll::EventData::new_u64(node.count.into()), epoll::EventFlags::IN)?;
        Ok(Self { each, ended, stop, addresses: addresses.clone(), first: node.first, size, key })
    }

    fn descriptors(&self) -> Vec<i32> {
        self.each.iter().map(AsRawFd::as_raw_fd).collect()
    }

    /// Answers the job's datagrams for ended ranks with obituaries, until `stop` is written to.
    fn mourn(&self) {
        let mut event = [MaybeUninit::uninit()];
        let mut next = || epoll::wait(&self.ended, &mut event, None).map(|(ready, _)| ready[0].data.u64() as u32);
        while let Ok(local) = retry_on_intr(&mut next)
            && let Some(socket) = self.each.get(local as usize)
        {
            let mut start = [0; Key::OBITUARY + 1];
            if let Ok((len, _, Some(from))) = recvfrom(socket, &mut start, RecvFlags::DONTWAIT)
                && let Ok(from) = SocketAddrV4::try_from(from)
                && len > Key::OBITUARY
                && let Some(caller) = self.addresses.sender(from, self.size)
            {
                let obituary = self.key.obituary(Rank(self.first.0 + local));
                _ = sendto(socket, &obituary, SendFlags::DONTWAIT, &self.addresses.of(caller));
            }
        }
    }
}
