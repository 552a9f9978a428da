//! The system calls of [`qk_abi::portals`].

use super::client::Client;
use super::{accelerator, commands};
use crate::job::Space;
use crate::memory::{self, UserMemory};
use crate::{clock, cpu};
use alloc::sync::Arc;
use core::sync::atomic::Ordering::*;
use engine::{Error, Flavor, Pid};
use linux_abi::errno::Errno;
use qk_abi::portals::*;
use zerocopy::{FromBytes, IntoBytes};

/// Serves a system call from [`qk_abi::FIRST_PORTALS_CALL`] on.
pub fn call(space: &Arc<Space>, number: u64, [first, second, third, ..]: [u64; 6]) -> Result<u64, Errno> {
    let flavor = || Flavor::ALL.get(first as usize).copied().ok_or(Errno::INVAL);
    match number {
        OPEN => open(space, flavor()?, second, third),
        CLOSE => close(space, flavor()?),
        SUBMIT => submit(space, flavor()?),
        WAIT => wait(space, first, second, third),
        DISTURBANCES => return Ok(cpu::this().traps.load(Relaxed) + cpu::this().interrupts.load(Relaxed)),
        _ => Err(Errno::NOSYS),
    }
    .map(|()| 0)
}

/// The calling process, if its interface of `flavor` is open.
fn opened(space: &Space, flavor: Flavor) -> Result<&Client, Errno> {
    let client = space.portals.0.get().filter(|client| client.commands[flavor as usize].address().is_some());
    client.map(Arc::as_ref).ok_or(Errno::INVAL)
}

fn open(space: &Arc<Space>, flavor: Flavor, ring: u64, identity: u64) -> Result<(), Errno> {
    let (job, pid) = (&space.job.portals, space.local);
    if ring == 0 || !ring.is_multiple_of(align_of::<CommandRing>() as u64) {
        return Err(Errno::INVAL);
    }
    if memory::heap_is_low() {
        return Err(Errno::NOMEM);
    }
    // So no address within the ring can wrap round.
    commands::counts(space.tables(), ring)?;
    let here = job.engine.here();
    let (size, uid) = (job.engine.size(), job.engine.uid());
    space.copy_out(identity, Identity { nid: here.nid.0, pid, rank: here.first.0 + pid, size, uid }.as_bytes())?;

    let client = space.portals.0.call_once(|| Arc::new(Client::new(space)));
    let mut holder = job.holders[pid as usize].lock();
    if holder.as_ref().is_some_and(|holder| !Arc::ptr_eq(holder, client)) {
        return Err(Errno::BUSY);
    }
    let opened = job.engine.open(Pid(pid), flavor, client.clone());
    opened.map_err(|error| if error == Error::NoSpace { Errno::NOMEM } else { Errno::BUSY })?;
    *holder = Some(client.clone());
    client.commands[flavor as usize].set_address(Some(ring));
    accelerator::rouse();
    Ok(())
}

fn close(space: &Space, flavor: Flavor) -> Result<(), Errno> {
    let (job, client) = (&space.job.portals, opened(space, flavor)?);
    let commands = &client.commands[flavor as usize];
    let attempt = || {
        let _turn = commands.hold();
        let mut holder = job.holders[space.local as usize].lock();
        // Another thread may have closed it meanwhile, and another process opened it.
        commands.address().ok_or(Error::Invalid)?;
        job.engine.close(Pid(space.local), flavor)?;
        commands.set_address(None);
        holder.take_if(|_| client.commands.iter().all(|commands| commands.address().is_none()));
        Ok(())
    };
    client.wait_for(None, || Some(attempt()).filter(|result| *result != Err(Error::Busy)))?.map_err(|_| Errno::INVAL)
}

fn submit(space: &Space, flavor: Flavor) -> Result<(), Errno> {
    let client = opened(space, flavor)?;
    let attempt = || client.commands[flavor as usize].carry_out(space, flavor);
    client.wait_for(None, || attempt().map(|progress| progress.finished.then_some(())).transpose())?
}

fn wait(space: &Space, address: u64, count: u64, nanoseconds: u64) -> Result<(), Errno> {
    let mut bytes = [0; MAX_WATCHES * size_of::<Watch>()];
    let bytes = bytes.get_mut(..(count as usize).saturating_mul(size_of::<Watch>())).ok_or(Errno::INVAL)?;
    space.copy_in(address, bytes)?;
    let watches = || bytes.chunks_exact(size_of::<Watch>()).flat_map(Watch::read_from_bytes);
    watches().try_for_each(|watch| opened(space, watch.queue.flavor()).map(drop))?;
    let client = space.portals.0.get().ok_or(Errno::INVAL)?;
    let has_changed = |watch: Watch| space.job.portals.engine.written(Pid(space.local), watch.queue) != Ok(watch.seen);
    let deadline = (nanoseconds != FOREVER).then(|| clock::after(nanoseconds));
    client.wait_for(deadline, || watches().any(has_changed).then_some(()))
}
