//! A job's interfaces on this node, and the commands that its processes give them.

use super::receive::Arrivals;
use super::{Network, Process, Uplink};
use crate::window::Windows;
use crate::{Command, Delivery, Error, Failure, Flavor, Handle, Interface, Kind, Pid, ProcessId, Request};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use spin::Mutex;
use wire::ending::{Flow, Traffic};
use wire::{Nid, NodeRanks, Rank, RankMap};

/// How far apart the generations of a rank's successive interfaces start. Being odd, it repeats none for 2^32 steps.
const GENERATION_STEP: u32 = 0x9e37_79b9;

#[derive(Default)]
pub(super) struct Meter {
    messages: AtomicU64,
    bytes: AtomicU64,
}

impl Meter {
    pub(super) fn count(&self, bytes: u64) {
        self.messages.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    fn add_to(&self, flow: &mut Flow) {
        flow.messages += self.messages.load(Relaxed);
        flow.bytes = flow.bytes.saturating_add(self.bytes.load(Relaxed));
    }
}

/// A local rank. It shares no cache line with another.
#[repr(align(64))]
pub(super) struct Seat<P> {
    interfaces: [Mutex<Option<Box<Interface<P>>>>; Flavor::ALL.len()],
    generation: AtomicU32,
    ended: AtomicBool,
    pub(super) sent: Meter,
    pub(super) received: Meter,
    pub(super) local: Meter,
}

/// One interface of one process. It finds nothing once that process has gone, even if another has taken its place.
pub(super) struct Port<P> {
    pub(super) pid: Pid,
    pub(super) flavor: Flavor,
    pub(super) process: Arc<P>,
}

/// A job's part of a node.
pub struct Job<P, N> {
    pub(super) uplink: Arc<Uplink<N>>,
    pub(super) token: u64,
    pub(super) uid: u32,
    pub(super) windows: Windows,
    pub(super) arrivals: Arrivals<P>,
    map: RankMap,
    here: NodeRanks,
    seats: Vec<Seat<P>>,
}

impl<P: Process, N: Network> Job<P, N> {
    pub(super) fn new(uplink: Arc<Uplink<N>>, token: u64, uid: u32, map: RankMap) -> Option<Self> {
        let here = map.node(uplink.nid)?;
        let seat = |_| Seat {
            interfaces: Default::default(),
            generation: AtomicU32::new(0),
            ended: AtomicBool::new(false),
            sent: Meter::default(),
            received: Meter::default(),
            local: Meter::default(),
        };
        let seats = (0..here.count).map(seat).collect();
        Some(Self { uplink, token, uid, windows: Windows::new(), arrivals: Arrivals::default(), map, here, seats })
    }

    /// The node's part of the job.
    pub fn here(&self) -> NodeRanks {
        self.here
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.map.size()
    }

    /// The job's user.
    pub fn uid(&self) -> u32 {
        self.uid
    }

    /// Sets the ranks' own flows in `traffic`. Puts, gets and replies count; acknowledgements do not.
    pub fn count_traffic(&self, traffic: &mut Traffic) {
        (traffic.sent, traffic.received, traffic.local) = Default::default();
        for seat in &self.seats {
            seat.sent.add_to(&mut traffic.sent);
            seat.received.add_to(&mut traffic.received);
            seat.local.add_to(&mut traffic.local);
        }
    }

    /// Gives `process` the interface of `flavor` at `pid`.
    pub fn open(&self, pid: Pid, flavor: Flavor, process: Arc<P>) -> Result<(), Error> {
        let seat = self.seat(pid).ok_or(Error::Invalid)?;
        let mut interface =
            Box::new(Interface::new(process, flavor, seat.generation.fetch_add(GENERATION_STEP, Relaxed)));
        interface.reserve_operation()?;
        let mut slot = seat.interfaces[flavor as usize].lock();
        if slot.is_some() || seat.ended.load(Relaxed) {
            return Err(Error::PidInUse);
        }
        *slot = Some(interface);
        Ok(())
    }

    /// Closes an interface. It is [`Error::Busy`] until the process's memory is out of use.
    pub fn close(&self, pid: Pid, flavor: Flavor) -> Result<(), Error> {
        let mut slot = self.seat(pid).ok_or(Error::Invalid)?.interfaces[flavor as usize].lock();
        if !slot.as_mut().ok_or(Error::Invalid)?.quiesce() {
            return Err(Error::Busy);
        }
        let closed = slot.take();
        drop(slot);
        closed.inspect(|interface| interface.host().wake());
        Ok(())
    }

    /// Drops the interfaces at `pid`, whose process has gone.
    pub fn abandon(&self, pid: Pid) {
        for slot in self.seat(pid).iter().flat_map(|seat| &seat.interfaces) {
            let abandoned = slot.lock().take();
            drop(abandoned);
        }
        self.wake_stalled();
    }

    /// Notes that `pid` will never have an interface again, so that requests for it fail for good.
    pub fn rank_ended(&self, pid: Pid) {
        self.seat(pid).inspect(|seat| seat.ended.store(true, Relaxed));
        self.abandon(pid);
    }

    /// Carries out a command of the process at `pid`. If it is [`Error::Busy`], the process will be woken to repeat it.
    pub fn execute(self: &Arc<Self>, pid: Pid, flavor: Flavor, command: &Command) -> Result<u64, Error> {
        let nothing = |()| 0;
        let handle = |handle: Handle| handle.0;
        match *command {
            Command::Put(ref transfer) => self.transfer(pid, flavor, Kind::Put, transfer).map(nothing),
            Command::AckedPut(ref transfer) => self.transfer(pid, flavor, Kind::AckedPut, transfer).map(nothing),
            Command::Get(ref transfer) => self.transfer(pid, flavor, Kind::Get, transfer).map(nothing),
            Command::AllocQueue { address, count } => {
                self.change(pid, flavor, |i| i.alloc_queue(address, count)).map(handle)
            }
            Command::FreeQueue(queue) => self.change(pid, flavor, |i| i.free_queue(queue)).map(nothing),
            Command::AllocPortal { index, options, queue } => {
                self.change(pid, flavor, |i| i.alloc_portal(index, options, queue)).map(u64::from)
            }
            Command::FreePortal(index) => self.change(pid, flavor, |i| i.free_portal(index)).map(nothing),
            Command::EnablePortal(index) => self.change(pid, flavor, |i| i.enable_portal(index)).map(nothing),
            Command::DisablePortal(index) => self.change(pid, flavor, |i| i.disable_portal(index)).map(nothing),
            Command::Bind(ref descriptor) => self.change(pid, flavor, |i| i.bind(descriptor)).map(handle),
            Command::Release(descriptor) => self.change(pid, flavor, |i| i.release(descriptor)).map(nothing),
            Command::Append(list, ref entry) => self.change(pid, flavor, |i| i.append(list, entry)).map(handle),
            Command::Search(ref entry) => self.change(pid, flavor, |i| i.search(entry, false)).map(nothing),
            Command::SearchAndDelete(ref entry) => self.change(pid, flavor, |i| i.search(entry, true)).map(nothing),
            Command::Unlink(entry) => self.change(pid, flavor, |i| i.unlink(entry)).map(nothing),
            Command::Status(register) => self.lock(pid, flavor, |i| i.status(register)).ok_or(Error::Invalid),
            Command::Locate(rank) => {
                let (nid, pid) = self.locate(Flavor::MatchingLogical, ProcessId::rank(rank))?;
                Ok(u64::from(nid.0) | u64::from(pid.0) << u32::BITS)
            }
        }
    }

    /// How many events have ever been posted to a queue of the process at `pid`.
    pub fn written(&self, pid: Pid, queue: Handle) -> Result<u64, Error> {
        self.lock(pid, queue.flavor(), |interface| interface.written(queue)).ok_or(Error::Invalid)?
    }

    pub(super) fn pids(&self) -> impl Iterator<Item = Pid> + use<P, N> {
        (0..self.here.count).map(Pid)
    }

    pub(super) fn seat(&self, pid: Pid) -> Option<&Seat<P>> {
        self.seats.get(pid.0 as usize)
    }

    /// Where a process of the job is. No address names anything outside the job.
    pub(super) fn locate(&self, flavor: Flavor, id: ProcessId) -> Result<(Nid, Pid), Error> {
        let place = if flavor.is_logical() {
            self.map.node_of(Rank(id.major)).map(|node| (node.nid, Pid(id.major - node.first.0)))
        } else {
            self.map.node(Nid(id.major)).filter(|node| id.minor < node.count).map(|node| (node.nid, Pid(id.minor)))
        };
        place.ok_or(Error::Invalid)
    }

    /// Runs `work` under the lock of an interface, if it is open.
    pub(super) fn lock<T>(&self, pid: Pid, flavor: Flavor, work: impl FnOnce(&mut Interface<P>) -> T) -> Option<T> {
        self.seat(pid)?.interfaces[flavor as usize].lock().as_deref_mut().map(work)
    }

    /// Runs a command that may post events for which other threads wait.
    fn change<T>(
        &self,
        pid: Pid,
        flavor: Flavor,
        work: impl FnOnce(&mut Interface<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let changed = self.lock(pid, flavor, |interface| work(interface).inspect(|_| interface.host().wake()));
        changed.ok_or(Error::Invalid)?
    }

    /// Runs `work`, which goes on with something that was begun at `port`, and wakes the process.
    pub(super) fn resume(&self, port: &Port<P>, work: impl FnOnce(&mut Interface<P>)) {
        self.lock(port.pid, port.flavor, |interface| {
            Arc::ptr_eq(interface.host(), &port.process).then(|| work(interface))
        });
        port.process.wake();
    }

    /// Finds the memory for a request.
    pub(super) fn accept(&self, pid: Pid, flavor: Flavor, request: &Request) -> Result<(Port<P>, Delivery), Failure> {
        let found = self.lock(pid, flavor, |interface| (interface.host().clone(), interface.accept(request)));
        match found {
            Some((process, Ok(delivery))) => Ok((Port { pid, flavor, process }, delivery)),
            Some((process, Err(failure))) => {
                // Flow control may have posted an event.
                process.wake();
                Err(failure)
            }
            None if self.seat(pid).is_some_and(|seat| !seat.ended.load(Relaxed)) => Err(Failure::PortalDisabled),
            None => Err(Failure::Undeliverable),
        }
    }

    /// Runs `work` on every open interface, and wakes its process.
    pub(super) fn for_all(&self, work: impl Fn(&mut Interface<P>)) {
        for slot in self.seats.iter().flat_map(|seat| &seat.interfaces) {
            if let Some(interface) = slot.lock().as_deref_mut() {
                work(interface);
                interface.host().wake();
            }
        }
    }

    /// Follows the end of a remote operation: another rank may be waiting for its place in the window.
    pub(super) fn wake_stalled(&self) {
        if self.windows.take_stalled() {
            self.for_all(|_| {});
        }
    }
}
