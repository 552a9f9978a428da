//! The link itself, and the half of it that any thread may use at any time.

use crate::connection::PerChannel;
use crate::counters::Counters;
use crate::host::{Config, Host, NEVER, Nanos};
use crate::inbound::Pool;
use crate::outbound::{Body, Outgoing};
use crate::packet::{Header, Key, PREFIX};
use crate::table::{Queued, Slot, Table};
use crate::{Channel, Full, Message};
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use wire::{Nid, ending::Traffic};

/// From a little more than the headers to the most that UDP carries.
pub(crate) const DATAGRAM_SIZES: RangeInclusive<usize> = 512..=65_507;

/// One node's connections to all others.
///
/// Any number of threads may [`send`](Link::send) and [`resume`](Link::resume) at once. Each takes only the lock of
/// the peer concerned, and copies and authenticates outside it. [`receive`](Link::receive), [`tick`](Link::tick) and
/// [`forget`](Link::forget) may run beside those, but only one of the three at a time: that keeps deliveries in order.
pub struct Link {
    pub(crate) config: Config,
    pub(crate) key: Key,
    pub(crate) table: Table,
    pub(crate) pools: PerChannel<Pool>,
    pub(crate) counters: Counters,
    /// The channels that the next tick is to offer again.
    pub(crate) resumed: PerChannel<AtomicBool>,
    /// The earliest tick that the host has been asked for. It is not put off when its cause goes away: a tick with
    /// nothing to do costs less than setting a timer for each packet.
    pub(crate) wake_at: AtomicU64,
}

impl Link {
    /// A link without connections.
    ///
    /// # Panics
    /// If the datagram size is out of range, or all slots are reserved.
    pub fn new(config: Config) -> Link {
        assert!(DATAGRAM_SIZES.contains(&config.max_datagram), "a datagram size must be in {DATAGRAM_SIZES:?}");
        assert!(config.reserved < config.peers, "the peer table needs a slot that is not reserved");
        Link {
            key: Key::new(config.authenticates.then_some(&config.key), config.checks_data),
            table: Table::new(&config),
            pools: Channel::ALL.map(|_| Pool::new(config.early_bytes)),
            counters: Counters::default(),
            resumed: Default::default(),
            wake_at: AtomicU64::new(NEVER),
            config,
        }
    }

    /// Sends `message` after all earlier ones to that peer on that channel. It never waits: what cannot go now is
    /// queued, and it is for the caller to bound how many of its messages are not yet done.
    pub fn send(&self, host: &impl Host, to: Nid, channel: Channel, message: impl Message + 'static) {
        let flow = if channel.is_system() { &self.counters.system } else { &self.counters.sent };
        flow.add_message(message.payload_len());
        match self.table.enqueue(to, channel, Outgoing::new(message)) {
            Queued::In(slot) => self.pump(host, slot),
            Queued::First => self.admit(host),
            Queued::Behind => {}
        }
    }

    /// Says that the host, having refused a piece on `channel`, has room again.
    pub fn resume(&self, host: &impl Host, channel: Channel) {
        self.resumed[channel as usize].store(true, SeqCst);
        self.schedule(host, host.now());
    }

    /// Sends what the host has [postponed](Host::postpones) for `peer`.
    pub fn push(&self, host: &impl Host, peer: Nid) {
        self.table.find(peer).inspect(|slot| self.pump(host, slot));
    }

    /// The traffic since the last call. The link sees none of the local kind.
    pub fn take_traffic(&self) -> Traffic {
        self.counters.take()
    }

    /// Sends all that the connection in `slot` may send now.
    pub(crate) fn pump(&self, host: &impl Host, slot: &Slot) {
        if slot.peer().is_some_and(|peer| host.postpones(peer)) {
            return;
        }
        let now = host.now();
        while let Some(next) = slot.with(|found| found.depart(&self.config, now).ok_or_else(|| found.deadline())) {
            let (header, data) = match next {
                Ok(packet) => packet,
                Err(deadline) => return self.schedule(host, deadline),
            };
            match self.transmit(host, &header, data.as_ref().map(|data| &*data.body)) {
                Ok(()) if data.is_some_and(|data| data.again) => self.counters.retransmitted.add(1),
                Ok(()) => {}
                Err(Full) => _ = slot.with(|found| found.unsent(&header, host.now())),
            }
        }
    }

    pub(crate) fn transmit(&self, host: &impl Host, header: &Header, body: Option<&Body>) -> Result<(), Full> {
        host.transmit(Nid(header.to.get()), PREFIX + body.map_or(0, |body| body.len), |datagram| {
            if let Some(body) = body {
                body.write(&mut datagram[PREFIX..]);
            }
            self.key.seal(header, datagram);
        })
    }

    /// Calls the peers that wait for a slot, as far as there is room.
    pub(crate) fn admit(&self, host: &impl Host) {
        let (stirred, deadline) = self.table.admit(host.now());
        stirred.into_iter().for_each(|slot| self.pump(host, slot));
        self.schedule(host, deadline);
    }

    fn schedule(&self, host: &impl Host, deadline: Nanos) {
        if deadline < self.wake_at.load(SeqCst) && deadline < self.wake_at.fetch_min(deadline, SeqCst) {
            host.wake_at(deadline);
        }
    }
}
