//! The commands that a job's processes give their interfaces, and the triggered operations that follow from them.

use super::job::Port;
use super::{Job, Network, Process};
use crate::interface::Deed;
use crate::{
    Action, Command, DescriptorOptions, Entry, EntryOptions, Error, Flavor, Handle, Interface, Memory, Pid, ProcessId,
    Region, Trigger,
};
use alloc::{boxed::Box, sync::Arc};
use core::sync::atomic::Ordering::SeqCst;

impl<P: Process, N: Network> Job<P, N> {
    /// Carries out a command of the process at `pid`. If it is [`Error::Busy`], the process will be woken to repeat it.
    pub fn execute(self: &Arc<Self>, pid: Pid, flavor: Flavor, command: &Command) -> Result<u64, Error> {
        let result = self.dispatch(pid, flavor, command);
        self.fire();
        result
    }

    fn dispatch(self: &Arc<Self>, pid: Pid, flavor: Flavor, command: &Command) -> Result<u64, Error> {
        let nothing = |()| 0;
        let handle = |handle: Handle| handle.0;
        match *command {
            Command::Now(Action::Transfer(ref verb, ref transfer)) => {
                self.transfer(pid, flavor, verb, transfer).map(nothing)
            }
            Command::Now(ref action) => self.act(pid, flavor, None, action),
            Command::When(trigger, ref action) => self.act(pid, flavor, Some(trigger), action),
            Command::AllocCounter(cells) => self.change(pid, flavor, |i| i.alloc_counter(cells)).map(handle),
            Command::FreeCounter(counter) => self.change(pid, flavor, |i| i.free_counter(counter)).map(nothing),
            Command::Cancel(counter) => self.change(pid, flavor, |i| i.cancel(counter)).map(nothing),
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
            Command::Bind(ref descriptor) => {
                let is_vector = descriptor.options.contains(DescriptorOptions::VECTOR);
                let memory = self.memory(pid, flavor, descriptor.region, is_vector)?;
                self.change(pid, flavor, |i| i.bind(descriptor, memory)).map(handle)
            }
            Command::Release(descriptor) => self.change(pid, flavor, |i| i.release(descriptor)).map(nothing),
            Command::Search(ref entry) | Command::SearchAndDelete(ref entry) => {
                let (memory, delete) = (self.memory_of(pid, flavor, entry)?, !matches!(command, Command::Search(_)));
                self.change(pid, flavor, |i| i.search(entry, memory, delete)).map(nothing)
            }
            Command::Status(register) => self.lock(pid, flavor, |i| i.status(register)).ok_or(Error::Invalid),
            Command::Locate(rank) => {
                let (nid, pid) = self.locate(Flavor::MatchingLogical, ProcessId::rank(rank))?;
                Ok(u64::from(nid.0) | u64::from(pid.0) << u32::BITS)
            }
            Command::RankAt(id) => {
                let (nid, pid) = self.locate(Flavor::MatchingPhysical, id)?;
                self.map.node(nid).map(|node| u64::from(node.first.0 + pid.0)).ok_or(Error::Invalid)
            }
            Command::LimitHeaders(headers) => {
                self.lock(pid, flavor, |i| i.limit_headers(headers)).map(nothing).ok_or(Error::Invalid)
            }
            Command::Abort => {
                let abort = |interface: &mut Interface<P>| {
                    interface.abort();
                    Ok(0)
                };
                self.change(pid, flavor, abort)
            }
        }
    }

    /// Does `action` when `trigger` says so, or else now. A request always has a trigger.
    fn act(&self, pid: Pid, flavor: Flavor, trigger: Option<Trigger>, action: &Action) -> Result<u64, Error> {
        let plan = |deed: &dyn Fn(&Interface<P>) -> Result<Deed, Error>| {
            self.change(pid, flavor, |interface| match (trigger, deed(interface)?) {
                (Some(trigger), deed) => interface.postpone(trigger, deed).map(|()| 0),
                (None, deed) => interface.attempt(&deed, &self.windows).map(|_| 0),
            })
        };
        match *action {
            Action::Transfer(ref verb, ref transfer) => {
                let (header, node) = self.address(pid, flavor, verb, transfer)?;
                plan(&|i| i.prepare(verb, transfer, header, node).map(Box::new).map(Deed::Transfer))
            }
            Action::Add(counter, more) => plan(&|i| i.addition(counter, more)),
            Action::Set(counter, value) => plan(&|i| i.setting(counter, value)),
            Action::Unlink(entry) if trigger.is_none() => self.change(pid, flavor, |i| i.unlink(entry)).map(|()| 0),
            Action::Unlink(entry) => plan(&|i| i.unlinking(entry)),
            Action::Append(list, ref entry) => {
                let memory = self.memory_of(pid, flavor, entry)?;
                let appended = self.change(pid, flavor, |interface| match trigger {
                    Some(trigger) => interface.append_when(trigger, list, entry, memory),
                    None => interface.append(list, entry, memory),
                });
                appended.map(|handle| handle.0)
            }
        }
    }

    fn memory_of(&self, pid: Pid, flavor: Flavor, entry: &Entry) -> Result<Memory, Error> {
        self.memory(pid, flavor, entry.region, entry.options.contains(EntryOptions::VECTOR))
    }

    /// The memory that `region` describes. A vector is read now, and not under the interface's lock.
    fn memory(&self, pid: Pid, flavor: Flavor, region: Region, is_vector: bool) -> Result<Memory, Error> {
        if !is_vector {
            return Ok(region.into());
        }
        Memory::gather(&*self.lock(pid, flavor, |i| i.host().clone()).ok_or(Error::Invalid)?, region)
    }

    /// Starts the triggered operations that are due, and those that they make due in turn, without recursion.
    #[inline]
    pub(super) fn fire(self: &Arc<Self>) {
        while self.due.load(SeqCst) && self.due.swap(false, SeqCst) {
            self.ports().for_each(|(pid, flavor)| self.fire_at(pid, flavor));
        }
    }

    #[cold]
    fn fire_at(self: &Arc<Self>, pid: Pid, flavor: Flavor) {
        let due = self.seat(pid).map(|seat| &seat.due[flavor as usize]);
        if !due.is_some_and(|due| due.load(SeqCst) && due.swap(false, SeqCst)) {
            return;
        }
        let claimed = self.lock(pid, flavor, |i| i.claim_agenda().then(|| i.host().clone()));
        let Some(process) = claimed.flatten() else { return };
        let port = || Port { pid, flavor, process: process.clone() };
        while let Some((operation, order)) = self.resume(&port(), |i| i.next_due(&self.windows)).flatten() {
            self.launch(port(), operation, &order);
        }
    }
}
