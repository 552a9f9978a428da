//! A job's interfaces on this node.

use super::receive::Arrivals;
use super::{Network, Process, Uplink};
use crate::window::Windows;
use crate::{Delivery, Error, Failure, Flavor, Handle, Interface, Pid, ProcessId, Request};
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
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
    /// Which of them may have triggered operations that are due.
    pub(super) due: [AtomicBool; Flavor::ALL.len()],
    /// Held while an element is changed that no instruction can change at once.
    pub(super) wide_elements: Mutex<()>,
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

/// What the link's peers are.
#[derive(Clone, Copy)]
pub(super) enum Peers {
    Nodes,
    Ranks,
}

/// A job's part of a node.
pub struct Job<P, N> {
    pub(super) uplink: Arc<Uplink<N>>,
    pub(super) token: u64,
    pub(super) uid: u32,
    pub(super) windows: Windows,
    pub(super) arrivals: Arrivals<P>,
    /// Whether any seat may have triggered operations that are due.
    pub(super) due: AtomicBool,
    pub(super) map: RankMap,
    peers: Peers,
    here: NodeRanks,
    seats: Vec<Seat<P>>,
}

impl<P: Process, N: Network> Job<P, N> {
    pub(super) fn new(uplink: Arc<Uplink<N>>, token: u64, uid: u32, map: RankMap, peers: Peers) -> Option<Self> {
        let here = match peers {
            Peers::Nodes => map.node(uplink.nid)?,
            Peers::Ranks => map.node_of(Rank(uplink.nid.0))?,
        };
        let seat = |_| Seat {
            interfaces: Default::default(),
            due: Default::default(),
            wide_elements: Mutex::new(()),
            generation: AtomicU32::new(0),
            ended: AtomicBool::new(false),
            sent: Meter::default(),
            received: Meter::default(),
            local: Meter::default(),
        };
        let seats = (0..here.count).map(seat).collect();
        let (windows, arrivals, due) = (Windows::new(), Arrivals::default(), AtomicBool::new(false));
        Some(Self { uplink, token, uid, windows, arrivals, due, map, peers, here, seats })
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

    /// Sets the ranks' own flows in `traffic`. Requests and replies count; acknowledgements do not.
    pub fn count_traffic(&self, traffic: &mut Traffic) {
        (traffic.sent, traffic.received, traffic.local) = Default::default();
        for seat in &self.seats {
            seat.sent.add_to(&mut traffic.sent);
            seat.received.add_to(&mut traffic.received);
            seat.local.add_to(&mut traffic.local);
        }
    }

    /// Whether `peer` is another rank of this node, as it can be where each rank has an engine of its own.
    pub(super) fn is_neighbour(&self, peer: Nid) -> bool {
        matches!(self.peers, Peers::Ranks) && peer.0.wrapping_sub(self.here.first.0) < self.here.count
    }

    /// Counts a message that `seat` sends to `peer`.
    pub(super) fn count_sent(&self, seat: &Seat<P>, peer: Nid, bytes: u64) {
        if self.is_neighbour(peer) { &seat.local } else { &seat.sent }.count(bytes);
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
    pub fn abandon(self: &Arc<Self>, pid: Pid) {
        for slot in self.seat(pid).iter().flat_map(|seat| &seat.interfaces) {
            let abandoned = slot.lock().take();
            drop(abandoned);
        }
        self.wake_stalled();
        self.fire();
    }

    /// Notes that `pid` will never have an interface again, so that requests for it fail for good.
    pub fn rank_ended(self: &Arc<Self>, pid: Pid) {
        self.seat(pid).inspect(|seat| seat.ended.store(true, Relaxed));
        self.abandon(pid);
    }

    /// See [`Interface::written`]. A thread of the process at `pid` may sleep while this stays the same.
    pub fn written(&self, pid: Pid, watched: Handle) -> Result<u64, Error> {
        self.lock(pid, watched.flavor(), |interface| interface.written(watched)).ok_or(Error::Invalid)?
    }

    pub(super) fn pids(&self) -> impl Iterator<Item = Pid> + use<P, N> {
        (0..self.here.count).map(Pid)
    }

    /// Where there can be interfaces.
    pub(super) fn ports(&self) -> impl Iterator<Item = (Pid, Flavor)> + use<P, N> {
        self.pids().flat_map(|pid| Flavor::ALL.map(|flavor| (pid, flavor)))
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

    /// The link's name for a process of the job.
    pub(super) fn peer(&self, node: Nid, pid: Pid) -> Nid {
        match self.peers {
            Peers::Nodes => node,
            Peers::Ranks => self.map.node(node).map_or(node, |node| Nid(node.first.0 + pid.0)),
        }
    }

    /// How sending to a lost peer ends. Sending to a rank that has ended succeeds where its node outlives it, and only
    /// the response fails; a program should see the same where the rank itself is the peer.
    pub(super) fn sending_to_the_lost(&self) -> Failure {
        match self.peers {
            Peers::Nodes => Failure::Undeliverable,
            Peers::Ranks => Failure::None,
        }
    }

    /// The node of one of the link's peers.
    pub(super) fn node_of(&self, peer: Nid) -> Nid {
        match self.peers {
            Peers::Nodes => peer,
            Peers::Ranks => self.map.node_of(Rank(peer.0)).map_or(peer, |node| node.nid),
        }
    }

    /// Runs `work` under the lock of an interface, if it is open. Whatever that makes due waits for `fire`.
    pub(super) fn lock<T>(&self, pid: Pid, flavor: Flavor, work: impl FnOnce(&mut Interface<P>) -> T) -> Option<T> {
        let seat = self.seat(pid)?;
        let mut slot = seat.interfaces[flavor as usize].lock();
        let interface = slot.as_deref_mut()?;
        let result = work(interface);
        if interface.needs_attention() {
            seat.due[flavor as usize].store(true, SeqCst);
            self.due.store(true, SeqCst);
        }
        Some(result)
    }

    /// Runs a command that may post events for which other threads wait.
    pub(super) fn change<T>(
        &self,
        pid: Pid,
        flavor: Flavor,
        work: impl FnOnce(&mut Interface<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let changed = self.lock(pid, flavor, |interface| work(interface).inspect(|_| interface.host().wake()));
        changed.ok_or(Error::Invalid)?
    }

    /// Runs `work`, which goes on with something that was begun at `port`, and wakes the process.
    pub(super) fn resume<T>(&self, port: &Port<P>, work: impl FnOnce(&mut Interface<P>) -> T) -> Option<T> {
        let result = self.lock(port.pid, port.flavor, |interface| {
            Arc::ptr_eq(interface.host(), &port.process).then(|| work(interface))
        });
        port.process.wake();
        result.flatten()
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
        for (pid, flavor) in self.ports() {
            self.lock(pid, flavor, |interface| {
                work(interface);
                interface.host().wake();
            });
        }
    }

    /// Follows the end of a remote operation: another rank may be waiting for its place in the window.
    pub(super) fn wake_stalled(&self) {
        if self.windows.take_stalled() {
            self.for_all(Interface::retry_agenda);
        }
    }
}
