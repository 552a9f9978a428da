//! The peer table, and the messages of peers that have no slot in it.

use crate::connection::{Connection, End, PerChannel};
use crate::host::{Config, MILLISECOND, NEVER, Nanos};
use crate::outbound::{Outgoing, Queue};
use crate::{Channel, Full};
use alloc::{boxed::Box, collections::VecDeque, sync::Arc, vec::Vec};
use core::mem;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use wire::Nid;
use xxhash_rust::xxh64::xxh64;

/// The longest pause after the first "busy". It doubles with each further one.
const FIRST_BACKOFF: Nanos = 2 * MILLISECOND;
const MAX_DOUBLINGS: u32 = 7;
/// How often to look again for a peer that could give up its slot.
const EVICTION_RETRY: Nanos = 10 * MILLISECOND;
const VACANT: u32 = u32::MAX;

/// Room for one peer.
pub struct Slot {
    /// The peer's id, so that a search takes no lock but the one that it is after.
    peer: AtomicU32,
    connection: SpinMutex<Option<Connection>>,
}

impl Slot {
    /// Runs `action` under the slot's lock, unless the slot is vacant.
    pub fn with<T>(&self, action: impl FnOnce(&mut Connection) -> T) -> Option<T> {
        self.connection.lock().as_mut().map(action)
    }

    /// Who had it a moment ago.
    pub fn peer(&self) -> Option<Nid> {
        Some(self.peer.load(Relaxed)).filter(|&peer| peer != VACANT).map(Nid)
    }

    fn is_vacant(&self) -> bool {
        self.peer.load(Relaxed) == VACANT
    }
}

/// A peer that needs a slot.
struct Waiter {
    peer: Nid,
    queues: PerChannel<Queue>,
    /// What it called for, if we turned it away.
    called_for: Option<Channel>,
    refusals: u32,
    not_before: Nanos,
}

impl Waiter {
    fn new(peer: Nid) -> Waiter {
        Waiter { peer, queues: Default::default(), called_for: None, refusals: 0, not_before: 0 }
    }

    /// The most urgent channel that either side has a message for.
    fn purpose(&self) -> Option<Channel> {
        let wanted = |&channel: &Channel| self.called_for == Some(channel) || !self.queues[channel as usize].is_empty();
        Channel::ALL.into_iter().find(wanted)
    }
}

/// Its lock is taken only when a peer enters or leaves the table, or is not in it, and before any slot's.
struct Lobby {
    waiters: VecDeque<Waiter>,
    next_number: u64,
    vacant: usize,
    /// How many more slots application traffic may claim.
    unreserved: usize,
}

impl Lobby {
    fn has_room(&self, purpose: Channel) -> bool {
        self.vacant > 0 && (purpose.is_system() || self.unreserved > 0)
    }

    fn position(&self, peer: Nid) -> Option<usize> {
        self.waiters.iter().position(|waiter| waiter.peer == peer)
    }
}

/// Where a message was queued.
pub enum Queued<'a> {
    /// With its connection.
    In(&'a Slot),
    /// In the lobby, as the first of its peer and channel.
    First,
    /// In the lobby, behind others.
    Behind,
}

/// Each peer is in one slot, or in the lobby, or nowhere.
pub struct Table {
    slots: Box<[Slot]>,
    lobby: SpinMutex<Lobby>,
}

impl Table {
    pub fn new(&Config { peers, reserved, nonce, .. }: &Config) -> Table {
        let slot = |_| Slot { peer: AtomicU32::new(VACANT), connection: SpinMutex::new(None) };
        let lobby = Lobby { waiters: VecDeque::new(), next_number: nonce, vacant: peers, unreserved: peers - reserved };
        Table { slots: (0..peers).map(slot).collect(), lobby: SpinMutex::new(lobby) }
    }

    pub fn occupied(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| !slot.is_vacant())
    }

    /// All slots, starting from the one that `peer` has if it can.
    fn slots_for(&self, peer: Nid) -> impl Iterator<Item = &Slot> {
        let (before, after) = self.slots.split_at(peer.0 as usize % self.slots.len());
        after.iter().chain(before)
    }

    /// The slot that `peer` had a moment ago.
    pub fn find(&self, peer: Nid) -> Option<&Slot> {
        self.slots_for(peer).find(|slot| slot.peer.load(Relaxed) == peer.0)
    }

    pub fn enqueue(&self, peer: Nid, channel: Channel, message: Arc<Outgoing>) -> Queued<'_> {
        loop {
            if let Some(slot) = self.find(peer)
                && let Some(connection) = slot.connection.lock().as_mut().filter(|found| found.peer == peer)
            {
                connection.outbound[channel as usize].queue.push_back(message);
                return Queued::In(slot);
            }
            let mut lobby = self.lobby.lock();
            if self.find(peer).is_none() {
                let index = lobby.position(peer).unwrap_or_else(|| {
                    lobby.waiters.push_back(Waiter::new(peer));
                    lobby.waiters.len() - 1
                });
                let waiter = &mut lobby.waiters[index];
                waiter.queues[channel as usize].push_back(message);
                if waiter.queues[channel as usize].len() > 1 {
                    return Queued::Behind;
                }
                waiter.not_before = 0;
                return Queued::First;
            }
        }
    }

    /// Finds or makes a slot for `peer`, which is calling.
    pub fn accept(&self, peer: Nid, purpose: Channel, now: Nanos) -> Result<&Slot, Full> {
        let mut lobby = self.lobby.lock();
        if let Some(slot) = self.find(peer) {
            return Ok(slot);
        }
        if !lobby.has_room(purpose) {
            // It is called back in its turn. Otherwise the peer that gives up a slot would be the first to ask again.
            if lobby.waiters.len() < self.slots.len() && lobby.position(peer).is_none() {
                lobby.waiters.push_back(Waiter { called_for: Some(purpose), ..Waiter::new(peer) });
            }
            return Err(Full);
        }
        let waiter = lobby.position(peer).and_then(|index| lobby.waiters.remove(index));
        Ok(self.seat(&mut lobby, waiter.unwrap_or_else(|| Waiter::new(peer)), purpose, now))
    }

    fn seat(&self, lobby: &mut SpinMutexGuard<'_, Lobby>, waiter: Waiter, purpose: Channel, now: Nanos) -> &Slot {
        let slot = self.slots_for(waiter.peer).find(|slot| slot.is_vacant()).expect("the lobby counts vacant slots");
        lobby.vacant -= 1;
        lobby.unreserved -= usize::from(!purpose.is_system());
        lobby.next_number = lobby.next_number.wrapping_add(1);
        let mut connection = Connection::new(waiter.peer, purpose, lobby.next_number, waiter.queues, now);
        connection.refusals = waiter.refusals;
        *slot.connection.lock() = Some(connection);
        slot.peer.store(waiter.peer.0, Relaxed);
        slot
    }

    /// Seats the waiters that there is room for, and makes room for one more. Returns the slots that now have
    /// something to send, and when to do this again.
    pub fn admit(&self, now: Nanos) -> (Vec<&Slot>, Nanos) {
        let (mut stirred, mut deadline, mut crowded_out) = (Vec::new(), NEVER, None);
        let mut lobby = self.lobby.lock();
        for _ in 0..lobby.waiters.len() {
            let Some(waiter) = lobby.waiters.pop_front() else { break };
            let Some(purpose) = waiter.purpose() else { continue };
            if now < waiter.not_before {
                deadline = deadline.min(waiter.not_before);
            } else if lobby.has_room(purpose) {
                stirred.push(self.seat(&mut lobby, waiter, purpose, now));
                continue;
            } else {
                deadline = deadline.min(now + EVICTION_RETRY);
                crowded_out.get_or_insert(purpose);
            }
            lobby.waiters.push_back(waiter);
        }
        drop(lobby);
        stirred.extend(crowded_out.and_then(|purpose| self.evict(purpose)));
        (stirred, deadline)
    }

    /// Asks the longest unused connection whose slot would serve `purpose` to part.
    pub fn evict(&self, purpose: Channel) -> Option<&Slot> {
        let any_serves = purpose.is_system() || self.lobby.lock().unreserved > 0;
        let age = |found: &mut Connection| {
            (found.can_part() && (any_serves || !found.purpose.is_system())).then_some(found.used_at)
        };
        let (_, slot) = self.occupied().filter_map(|slot| Some((slot.with(age)??, slot))).min_by_key(|&(at, _)| at)?;
        slot.with(|found| found.can_part().then(|| found.part()))?.map(|()| slot)
    }

    /// Empties `slot`. Unless the peer is lost, its queued messages go back to the lobby. The caller drops the rest.
    pub fn vacate(&self, slot: &Slot, end: End, now: Nanos) -> Option<Connection> {
        let mut lobby = self.lobby.lock();
        let mut connection = slot.connection.lock().take()?;
        slot.peer.store(VACANT, Relaxed);
        lobby.vacant += 1;
        lobby.unreserved += usize::from(!connection.purpose.is_system());
        if end != End::Lost {
            let mut waiter = Waiter::new(connection.peer);
            waiter.queues = connection.outbound.each_mut().map(|outbound| mem::take(&mut outbound.queue));
            if end == End::Busy {
                // A caller keeps no slot while it waits, or full tables could wait for each other. The pause is
                // random, or they could keep refusing each other in step.
                let limit = FIRST_BACKOFF << connection.refusals.min(MAX_DOUBLINGS);
                waiter.not_before = now + limit / 4 + xxh64(&now.to_le_bytes(), lobby.next_number) % (limit * 3 / 4);
                waiter.refusals = connection.refusals.saturating_add(1);
            }
            lobby.waiters.push_back(waiter);
        }
        Some(connection)
    }

    /// The peers in the lobby.
    pub fn waiting(&self) -> Vec<Nid> {
        self.lobby.lock().waiters.iter().map(|waiter| waiter.peer).collect()
    }

    /// Gives back the memory that the lobby is not using.
    pub fn shrink(&self) {
        self.lobby.lock().waiters.shrink_to_fit();
    }

    /// Takes the messages for `peer` out of the lobby.
    pub fn dismiss(&self, peer: Nid) -> Option<PerChannel<Queue>> {
        let mut lobby = self.lobby.lock();
        let index = lobby.position(peer)?;
        lobby.waiters.remove(index).map(|waiter| waiter.queues)
    }
}
