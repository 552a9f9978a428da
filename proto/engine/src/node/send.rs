//! Starts requests. Those within the node are finished at once, with one copy, on the calling core.

use super::job::Port;
use super::outgoing::{Outgoing, Payload, Sequel};
use super::{Fault, Job, Network, Process};
use crate::atomic::WIDEST;
use crate::interface::{Buffer, Order};
use crate::{
    Ack, Atomic, DescriptorOptions, Error, Failure, Flavor, Handle, Header, Kind, List, Memory, Outcome, Pid, Transfer,
    Verb, limits,
};
use alloc::{sync::Arc, vec};
use wire::Nid;
use zerocopy::FromZeros;

impl<P: Process, N: Network> Job<P, N> {
    /// Starts a request. Once it has been found valid, whatever goes wrong is told by events.
    pub(super) fn transfer(
        self: &Arc<Self>,
        pid: Pid,
        flavor: Flavor,
        verb: &Verb,
        transfer: &Transfer,
    ) -> Result<(), Error> {
        let (header, node) = self.address(pid, flavor, verb, transfer)?;
        let begun = self.lock(pid, flavor, |interface| {
            let order = interface.prepare(verb, transfer, header, node)?;
            Ok((interface.begin(&order, &self.windows)?, order, interface.host().clone()))
        });
        let (operation, order, process) = begun.unwrap_or(Err(Error::Invalid))?;
        self.launch(Port { pid, flavor, process }, operation, &order);
        Ok(())
    }

    /// The header of a request from `pid`, stamped with who that is, and the peer to send it to, if any.
    #[inline]
    pub(super) fn address(
        &self,
        pid: Pid,
        flavor: Flavor,
        verb: &Verb,
        transfer: &Transfer,
    ) -> Result<(Header, Option<Nid>), Error> {
        let (node, target) = self.locate(flavor, transfer.target)?;
        let (kind, atomic) = match *verb {
            Verb::Put(Ack::None) => (Kind::Put, Atomic::new_zeroed()),
            Verb::Put(_) => (Kind::AckedPut, Atomic::new_zeroed()),
            Verb::Get => (Kind::Get, Atomic::new_zeroed()),
            Verb::Atomic(Ack::None, atomic) => (Kind::Atomic, atomic),
            Verb::Atomic(_, atomic) => (Kind::AckedAtomic, atomic),
            Verb::Fetch(fetch) => (Kind::Fetch, fetch.atomic),
        };
        let header = Header {
            kind,
            flavor,
            failure: Failure::None,
            list: List::Priority,
            atomic,
            portal: transfer.portal.into(),
            target: target.0.into(),
            source: pid.0.into(),
            rank: self.here().first.0.wrapping_add(pid.0).into(),
            uid: self.uid.into(),
            token: self.token.into(),
            operation: 0.into(),
            match_bits: transfer.match_bits.into(),
            offset: transfer.remote_offset.into(),
            length: transfer.length.into(),
            data: transfer.data.into(),
        };
        Ok((header, Some(self.peer(node, target)).filter(|&peer| peer != self.uplink.nid)))
    }

    /// Sends or carries out `order`, which has begun as `operation`.
    pub(super) fn launch(self: &Arc<Self>, port: Port<P>, operation: Handle, order: &Order) {
        let (Some(seat), process) = (self.seat(port.pid), &*port.process) else { return };
        // A buffer that is plainly bad must not use up an entry at the target.
        if order.source.as_ref().is_some_and(|source| source.memory.check(process, false).is_err())
            || order.sink.as_ref().is_some_and(|sink| sink.memory.check(process, true).is_err())
        {
            self.resume(&port, |interface| interface.sent(operation, Failure::Segv));
            self.wake_stalled();
        } else if let Some(node) = order.node {
            let (header, payload) = (Header { operation: operation.0.into(), ..order.header }, payload(&port, order));
            self.count_sent(seat, node, payload.len());
            let mut reports = order.source.as_ref().is_some_and(Buffer::reports_sending);
            if reports && matches!(payload, Payload::Copied { intact: true, .. }) {
                self.resume(&port, |interface| interface.release_source(operation));
                reports = false;
            }
            // A response carries the link's acknowledgement with it.
            let awaited = reports && header.kind.response().is_none();
            let sequel = Sequel::Request { job: self.clone(), port, operation };
            self.uplink.network.send(node, Outgoing::new(header, payload, sequel, awaited));
        } else {
            let outcome = self.transfer_locally(process, order);
            seat.local.count(outcome.moved);
            self.resume(&port, |interface| interface.end(operation, Failure::None, outcome));
        }
    }

    fn transfer_locally(&self, initiator: &P, order: &Order) -> Outcome {
        let header = &order.header;
        let (port, delivery) =
            match self.accept(Pid(header.target.get()), header.flavor, &header.request(self.here().nid)) {
                Ok(accepted) => accepted,
                Err(failure) => return failure.into(),
            };
        let (target, entry) = (&*port.process, delivery.memory());
        let moved = match (&order.source, &order.sink) {
            (Some(source), _) if header.kind.is_atomic() => {
                self.combine_locally(initiator, order, &source.memory, &port, entry)
            }
            (Some(source), _) => source.memory.copy(initiator, entry, target),
            (None, sink) => sink.iter().try_for_each(|sink| entry.copy(target, &sink.memory, initiator)),
        };
        let failure = moved.map_or(Failure::Segv, |()| Failure::None);
        let outcome = delivery.outcome(failure);
        self.resume(&port, |interface| interface.finish(delivery, failure));
        outcome
    }

    fn combine_locally(
        &self,
        initiator: &P,
        order: &Order,
        source: &Memory,
        port: &Port<P>,
        entry: &Memory,
    ) -> Result<(), Fault> {
        let payload = &mut [0; limits::ATOMIC as usize + WIDEST][..order.header.data_len() as usize];
        fill(payload, initiator, source, &order.operand)?;
        self.combine(port, &order.header, entry, payload)?;
        order.sink.iter().try_for_each(|sink| sink.memory.write(initiator, 0, &payload[..entry.length() as usize]))
    }
}

/// What `order` carries to another node.
fn payload<P: Process>(port: &Port<P>, order: &Order) -> Payload<P> {
    let Some(source) = &order.source else { return Payload::None };
    let is_volatile =
        source.options.contains(DescriptorOptions::VOLATILE) && source.memory.length() <= limits::VOLATILE;
    if !is_volatile && !order.header.kind.is_atomic() {
        return Payload::in_place(port.process.clone(), source.memory.clone());
    }
    let mut bytes = vec![0; order.header.data_len() as usize].into_boxed_slice();
    let intact = fill(&mut bytes, &*port.process, &source.memory, &order.operand).is_ok();
    Payload::Copied { bytes, intact }
}

/// Fills `payload` with all of `source`, and the rest from `operand`.
fn fill(payload: &mut [u8], process: &impl Process, source: &Memory, operand: &[u8]) -> Result<(), Fault> {
    let (data, rest) = payload.split_at_mut(source.length() as usize);
    rest.copy_from_slice(&operand[..rest.len()]);
    source.read(process, 0, data)
}
