//! Starts puts and gets. Those within the node are finished at once, with one copy, on the calling core.

use super::job::Port;
use super::outgoing::{Outgoing, Payload, Sequel};
use super::{Job, Network, Process};
use crate::{DescriptorOptions, Error, Failure, Flavor, Header, Kind, List, Outcome, Pid, Region, Transfer, limits};
use alloc::{sync::Arc, vec};

impl<P: Process, N: Network> Job<P, N> {
    /// Starts a request of `kind`. Once it has been found valid, whatever goes wrong is told by events.
    pub(super) fn transfer(
        self: &Arc<Self>,
        pid: Pid,
        flavor: Flavor,
        kind: Kind,
        transfer: &Transfer,
    ) -> Result<(), Error> {
        let (node, target) = self.locate(flavor, transfer.target)?;
        let seat = self.seat(pid).ok_or(Error::Invalid)?;
        let is_local = node == self.uplink.nid;
        let credit = match kind.response() {
            Some(_) if !is_local => Some(self.windows.take(node).ok_or(Error::Busy)?),
            _ => None,
        };
        let begun = self.lock(pid, flavor, |i| Ok((i.begin(kind, transfer, node, credit)?, i.host().clone())));
        let ((operation, buffer), process) =
            begun.unwrap_or(Err(Error::Invalid)).inspect_err(|_| self.wake_stalled())?;
        let port = Port { pid, flavor, process };
        let header = Header {
            kind,
            flavor,
            failure: Failure::None,
            list: List::Priority,
            portal: transfer.portal.into(),
            target: target.0.into(),
            source: pid.0.into(),
            rank: (self.here().first.0 + pid.0).into(),
            uid: self.uid.into(),
            token: self.token.into(),
            operation: operation.0.into(),
            match_bits: transfer.match_bits.into(),
            offset: transfer.remote_offset.into(),
            length: transfer.length.into(),
            data: transfer.data.into(),
        };

        // A buffer that is plainly bad must not use up an entry at the target.
        if port.process.check(buffer.region, kind == Kind::Get).is_err() {
            self.resume(&port, |interface| interface.sent(operation, Failure::Segv));
            self.wake_stalled();
        } else if is_local {
            let outcome = self.transfer_locally(&header, &port.process, buffer.region);
            seat.local.count(outcome.moved);
            self.resume(&port, |interface| interface.end(operation, Failure::None, outcome));
        } else {
            let payload = match kind {
                Kind::Get => Payload::None,
                _ if buffer.options.contains(DescriptorOptions::VOLATILE) && transfer.length <= limits::VOLATILE => {
                    let mut bytes = vec![0; transfer.length as usize].into_boxed_slice();
                    let intact = port.process.read(buffer.region.start, &mut bytes).is_ok();
                    Payload::Copied { bytes, intact }
                }
                _ => Payload::in_place(port.process.clone(), buffer.region),
            };
            seat.sent.count(payload.len());
            let sequel = Sequel::Request { job: self.clone(), port, operation };
            self.uplink.network.send(node, Outgoing::new(header, payload, sequel));
        }
        Ok(())
    }

    fn transfer_locally(&self, header: &Header, initiator: &P, buffer: Region) -> Outcome {
        let (port, delivery) =
            match self.accept(Pid(header.target.get()), header.flavor, &header.request(self.uplink.nid)) {
                Ok(accepted) => accepted,
                Err(failure) => return failure.into(),
            };
        let entry = delivery.region();
        let copied = match header.kind {
            Kind::Get => port.process.copy(entry, initiator, buffer.start),
            _ => initiator.copy(buffer.part(0, entry.length), &port.process, entry.start),
        };
        let failure = copied.map_or(Failure::Segv, |()| Failure::None);
        let outcome = delivery.outcome(failure);
        self.resume(&port, |interface| interface.finish(delivery, failure));
        outcome
    }
}
