//! The portal table (section 3.7).

use super::{Host, Interface};
use crate::{ANY, Error, Event, EventKind, Handle, PortalOptions};

pub struct Portal {
    pub queue: Handle,
    pub flow_control: bool,
    pub enabled: bool,
    /// Flow control has disabled it, and the event that says so waits for the requests under way.
    pub must_announce: bool,
    /// Requests that it has accepted and not finished.
    pub busy: u32,
    /// Entries that refer to it, linked or not.
    pub entries: u32,
}

impl<H: Host> Interface<H> {
    /// `PtlPTAlloc`.
    pub fn alloc_portal(&mut self, index: u32, options: PortalOptions, queue: Handle) -> Result<u32, Error> {
        self.queues.check(queue)?;
        if !PortalOptions::all().contains(options) {
            return Err(Error::Invalid);
        }
        let flow_control = options.contains(PortalOptions::FLOW_CONTROL);
        if flow_control && queue == Handle::NO_QUEUE {
            return Err(Error::QueueNeeded);
        }
        let index = match index {
            ANY => self.portals.iter().position(Option::is_none).ok_or(Error::TableFull)?,
            index => index as usize,
        };
        let slot @ None = self.portals.get_mut(index).ok_or(Error::Invalid)? else { return Err(Error::PortalInUse) };
        let enabled = !options.contains(PortalOptions::DISABLED);
        *slot = Some(Portal { queue, flow_control, enabled, must_announce: false, busy: 0, entries: 0 });
        Ok(index as u32)
    }

    /// `PtlPTFree`.
    pub fn free_portal(&mut self, index: u32) -> Result<(), Error> {
        if self.portal(index)?.entries > 0 {
            return Err(Error::PortalInUse);
        }
        self.portals[index as usize] = None;
        Ok(())
    }

    /// `PtlPTEnable`.
    pub fn enable_portal(&mut self, index: u32) -> Result<(), Error> {
        self.portal(index)?.enabled = true;
        Ok(())
    }

    /// `PtlPTDisable`. It takes effect at once, and is [`Error::Busy`] until the requests under way are finished.
    pub fn disable_portal(&mut self, index: u32) -> Result<(), Error> {
        let portal = self.portal(index)?;
        portal.enabled = false;
        if portal.busy == 0 { Ok(()) } else { Err(Error::Busy) }
    }

    pub(super) fn portal(&mut self, index: u32) -> Result<&mut Portal, Error> {
        self.portals.get_mut(index as usize).and_then(Option::as_mut).ok_or(Error::Invalid)
    }

    /// Posts `event` to the queue of the portal that it names.
    pub(super) fn report(&mut self, event: &Event) {
        if let Ok(&mut Portal { queue, .. }) = self.portal(event.portal) {
            self.queues.post(&*self.host, queue, event);
        }
    }

    /// Says that flow control has disabled a portal, once that can be its last event (section 2.7).
    pub(super) fn announce_if_disabled(&mut self, index: u32) {
        if self.portal(index).is_ok_and(|portal| portal.busy == 0 && core::mem::take(&mut portal.must_announce)) {
            self.report(&Event { portal: index, ..Event::new(EventKind::PortalDisabled, 0) });
        }
    }
}
