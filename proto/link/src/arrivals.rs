//! The half of the link that one thread at a time drives: packets, timeouts and deaths.
//!
//! Only this half empties a slot or changes what has been received, so both stay as they are while it lets go of the
//! lock to deliver or to copy.

use crate::connection::{Connection, End};
use crate::host::{Host, NEVER};
use crate::inbound::{Cursor, Inbound, Turn};
use crate::packet::{Kind, Packet, Pieces};
use crate::table::Slot;
use crate::{Channel, Full, Link};
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering::SeqCst;
use wire::Nid;

/// One channel of one connection.
#[derive(Clone, Copy)]
struct Source<'a> {
    slot: &'a Slot,
    from: Nid,
    channel: Channel,
}

impl Source<'_> {
    fn with<T>(self, action: impl FnOnce(&mut Inbound) -> T) -> Option<T> {
        self.slot.with(|connection| action(&mut connection.inbound[self.channel as usize]))
    }
}

impl Link {
    /// Takes a datagram from the network, whatever it holds.
    pub fn receive(&self, host: &impl Host, datagram: &[u8]) {
        let Some(packet) = self.key.open(datagram).filter(|packet| packet.header.to == self.config.nid.0) else {
            return self.counters.rejected.add(1);
        };
        let Packet { header, from, channel, .. } = packet;
        if header.kind == Kind::Hello {
            return self.answer(host, &packet);
        }
        let Some(slot) = self.table.find(from) else { return self.disown(host, &packet) };
        let (now, mut retired) = (host.now(), Vec::new());
        let heard = slot.with(|connection| {
            connection.owns(header).then(|| {
                connection.hear(header, now, &mut retired)?;
                Ok((header.kind == Kind::Data).then(|| {
                    (connection.delivering, connection.used_at) = (true, now);
                    connection.inbound[channel as usize].turn(header.sequence.get())
                }))
            })
        });
        drop(retired);
        match heard.flatten() {
            None => self.disown(host, &packet),
            Some(Err(end)) => {
                self.disown(host, &packet);
                self.close(host, slot, end);
            }
            Some(Ok(None)) => self.pump(host, slot),
            Some(Ok(Some(turn))) => self.take_data(host, Source { slot, from, channel }, turn, &packet),
        }
    }

    /// Does what is due. It is harmless at any time, and needed when the host has been asked for it.
    pub fn tick(&self, host: &impl Host) {
        self.wake_at.store(NEVER, SeqCst);
        let resumed = self.resumed.each_ref().map(|resumed| resumed.swap(false, SeqCst));
        let now = host.now();
        for slot in self.table.occupied() {
            for channel in Channel::ALL.into_iter().filter(|&channel| resumed[channel as usize]) {
                self.offer_again(host, slot, channel);
            }
            match slot.with(|connection| connection.expire(now, self.config.patience)) {
                Some(Err(end)) => self.close(host, slot, end),
                _ => self.pump(host, slot),
            }
        }
        self.admit(host);
    }

    /// Gives up `peer`, which the host knows to be dead. Messages to it fail; [`Host::lost`] is not called.
    pub fn forget(&self, host: &impl Host, peer: Nid) {
        drop(self.table.dismiss(peer));
        drop(self.table.find(peer).and_then(|slot| self.table.vacate(slot, End::Lost, host.now())));
        self.admit(host);
    }

    fn answer(&self, host: &impl Host, hello: &Packet<'_>) {
        let stirred = match self.table.accept(hello.from, hello.channel, host.now()) {
            Ok(slot) => slot.with(|connection| connection.answer(hello.header)).map(|()| slot),
            Err(Full) => {
                self.refuse(host, hello, Kind::Busy);
                self.table.evict(hello.channel)
            }
        };
        if let Some(slot) = stirred {
            self.pump(host, slot);
        }
    }

    /// Tells the sender of `packet` that its connection is gone.
    fn disown(&self, host: &impl Host, packet: &Packet<'_>) {
        if !matches!(packet.header.kind, Kind::Busy | Kind::Unknown) {
            self.refuse(host, packet, Kind::Unknown);
        }
    }

    fn refuse(&self, host: &impl Host, packet: &Packet<'_>, kind: Kind) {
        // Without a buffer the refusal is as good as lost, and the peer will ask again.
        _ = self.transmit(host, &packet.header.refusal(kind), None);
    }

    fn close(&self, host: &impl Host, slot: &Slot, end: End) {
        let peer = self.table.vacate(slot, end, host.now()).map(|connection| connection.peer);
        if let Some(peer) = peer.filter(|_| end == End::Lost) {
            host.lost(peer);
        }
        self.admit(host);
    }

    fn take_data(&self, host: &impl Host, source: Source<'_>, turn: Turn, packet: &Packet<'_>) {
        let keep = || self.pools[source.channel as usize].keep(packet.body);
        let in_order = match turn {
            Turn::Now(mut cursor) => match self.deliver(host, source, &mut cursor, packet.body) {
                Ok(()) => {
                    source.with(|inbound| inbound.advance(cursor));
                    self.deliver_kept(host, source) == 0
                }
                Err(Full) => {
                    let kept = keep();
                    source.with(|inbound| inbound.hold(cursor, kept));
                    false
                }
            },
            Turn::Later => {
                if let Some(kept) = keep() {
                    source.with(|inbound| inbound.keep(packet.header.sequence.get(), kept));
                }
                false
            }
            Turn::Never => false,
        };
        self.finish_delivery(host, source.slot, !in_order);
    }

    fn offer_again(&self, host: &impl Host, slot: &Slot, channel: Channel) {
        let release = |connection: &mut Connection| {
            connection.delivering = mem::take(&mut connection.inbound[channel as usize].held);
            connection.delivering.then_some(connection.peer)
        };
        if let Some(from) = slot.with(release).flatten() {
            self.deliver_kept(host, Source { slot, from, channel });
            self.finish_delivery(host, slot, true);
        }
    }

    /// Lets the connection send again. The peer learns at once of anything but the next packet having been delivered.
    fn finish_delivery(&self, host: &impl Host, slot: &Slot, is_news: bool) {
        slot.with(|connection| {
            connection.delivering = false;
            if is_news {
                connection.acknowledge();
            }
        });
        self.pump(host, slot);
    }

    /// Offers the kept packets whose turn has come, and returns how many there were.
    fn deliver_kept(&self, host: &impl Host, source: Source<'_>) -> usize {
        let mut count = 0;
        while let Some((mut cursor, kept)) = source.with(Inbound::take_next).flatten() {
            count += 1;
            match self.deliver(host, source, &mut cursor, &kept.body) {
                Ok(()) => source.with(|inbound| inbound.advance(cursor)),
                Err(Full) => source.with(|inbound| inbound.hold(cursor, Some(kept))),
            };
        }
        count
    }

    /// Offers the pieces of `body` from `cursor` on.
    fn deliver(&self, host: &impl Host, source: Source<'_>, cursor: &mut Cursor, body: &[u8]) -> Result<(), Full> {
        let flow = if source.channel.is_system() { &self.counters.system } else { &self.counters.received };
        for piece in (Pieces { from: source.from, channel: source.channel, rest: body }).skip(cursor.pieces) {
            if (piece.offset, piece.total) == cursor.within.unwrap_or((0, piece.total)) {
                host.deliver(piece)?;
                let end = piece.offset + piece.bytes.len() as u64;
                cursor.within = (end < piece.total).then_some((end, piece.total));
                if cursor.within.is_none() {
                    flow.add_message(piece.total);
                }
            } else {
                self.counters.rejected.add(1);
            }
            cursor.pieces += 1;
        }
        Ok(())
    }
}
