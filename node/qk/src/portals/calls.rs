//! The system calls of [`qk_abi::portals`].

use super::client::Client;
use crate::clock;
use crate::job::Space;
use crate::memory::{self, UserMemory};
use alloc::sync::Arc;
use core::mem::offset_of;
use core::sync::atomic::Ordering::*;
use engine::{Command, Error, Flavor, Pid};
use linux_abi::errno::Errno;
use qk_abi::portals::*;
use zerocopy::{FromBytes, IntoBytes, TryFromBytes};

/// Serves a system call from [`qk_abi::FIRST_PORTALS_CALL`] on.
pub fn call(space: &Arc<Space>, number: u64, [first, second, third, ..]: [u64; 6]) -> Result<u64, Errno> {
    let flavor = || Flavor::ALL.get(first as usize).copied().ok_or(Errno::INVAL);
    match number {
        OPEN => open(space, flavor()?, second, third),
        CLOSE => close(space, flavor()?),
        SUBMIT => submit(space, flavor()?),
        WAIT => wait(space, first, second, third),
        _ => Err(Errno::NOSYS),
    }
    .map(|()| 0)
}

/// The calling process, and the command ring of its interface of `flavor`, if that is open.
fn opened(space: &Space, flavor: Flavor) -> Result<(&Client, u64), Errno> {
    let client = space.portals.0.get().ok_or(Errno::INVAL)?;
    match client.rings[flavor as usize].load(Acquire) {
        0 => Err(Errno::INVAL),
        ring => Ok((client, ring)),
    }
}

/// `None` for the one error that is worth waiting out.
fn unless_busy<T>(result: Result<T, Error>) -> Option<Result<T, Error>> {
    Some(result).filter(|result| !matches!(result, Err(Error::Busy)))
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
    space.counter(ring)?;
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
    client.rings[flavor as usize].store(ring, Release);
    Ok(())
}

fn close(space: &Space, flavor: Flavor) -> Result<(), Errno> {
    let (job, (client, _)) = (&space.job.portals, opened(space, flavor)?);
    let attempt = || {
        let mut holder = job.holders[space.local as usize].lock();
        // Another thread may have closed it meanwhile, and another process opened it.
        opened(space, flavor).map_err(|_| Error::Invalid)?;
        job.engine.close(Pid(space.local), flavor)?;
        client.rings[flavor as usize].store(0, Release);
        holder.take_if(|_| client.rings.iter().all(|ring| ring.load(Relaxed) == 0));
        Ok(())
    };
    client.wait_for(None, || unless_busy(attempt()))?.map_err(|_| Errno::INVAL)
}

/// QK keeps no copy of the ring's indices, so a process can make it repeat or skip its own commands, and no more.
fn submit(space: &Space, flavor: Flavor) -> Result<(), Errno> {
    let (engine, (client, ring)) = (&space.job.portals.engine, opened(space, flavor)?);
    let submitted = space.counter(ring + offset_of!(CommandRing, submitted) as u64)?.load(Acquire);
    let completed = ring + offset_of!(CommandRing, completed) as u64;
    let first = space.counter(completed)?.load(Relaxed);
    if submitted.checked_sub(first).is_none_or(|count| count > COMMAND_SLOTS) {
        return Err(Errno::INVAL);
    }
    for sequence in first..submitted {
        let (slot, mut bytes) = (ring + CommandRing::slot_offset(sequence), [0; size_of::<Command>()]);
        space.copy_in(slot + offset_of!(CommandSlot, command) as u64, &mut bytes)?;
        let result = match Command::try_read_from_bytes(&bytes) {
            Ok(command) => client.wait_for(None, || unless_busy(engine.execute(Pid(space.local), flavor, &command)))?,
            Err(_) => Err(Error::Invalid),
        };
        let completion = Completion { error: result.err().map_or(0, |error| error as u64), value: result.unwrap_or(0) };
        space.copy_out(slot + offset_of!(CommandSlot, completion) as u64, completion.as_bytes())?;
        space.counter(completed)?.store(sequence + 1, Release);
    }
    Ok(())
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
