//! Carrying out the commands in a process's ring, on whichever core comes to it.
//!
//! QK keeps no copy of a ring's indices, so a process can make it repeat or skip its own commands, and no more.

use super::client::Client;
use crate::job::Space;
use crate::memory::{PageTables, UserMemory};
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::*};
use engine::{Command, Error, Flavor, Pid};
use linux_abi::errno::Errno;
use linux_abi::platform::BadAddress;
use qk_abi::portals::{COMMAND_SLOTS, CommandRing, CommandSlot, Completion};
use spin::{Mutex, MutexGuard};
use zerocopy::{IntoBytes, TryFromBytes};

/// An interface's [`CommandRing`].
#[derive(Default)]
pub struct Commands {
    /// Or 0 if the interface is not open.
    address: AtomicU64,
    /// Held by the core that is carrying out commands. Nobody sleeps with it.
    turn: Mutex<()>,
}

/// How far [`Commands::carry_out`] came.
pub struct Progress {
    /// Whether it completed any command.
    pub moved: bool,
    /// Whether it completed all. If not, the process will be woken when there is reason to try again.
    pub finished: bool,
}

/// The counts of commands that have been submitted and completed in the ring at `ring`.
pub fn counts(tables: &PageTables, ring: u64) -> Result<[&AtomicU64; 2], BadAddress> {
    let count = |offset: usize| tables.counter(ring.wrapping_add(offset as u64));
    Ok([count(offset_of!(CommandRing, submitted))?, count(offset_of!(CommandRing, completed))?])
}

impl Commands {
    /// Where the ring lies, if the interface is open.
    pub fn address(&self) -> Option<u64> {
        Some(self.address.load(Acquire)).filter(|&address| address != 0)
    }

    /// Starts to use the ring at `address`, or stops.
    pub fn set_address(&self, address: Option<u64>) {
        self.address.store(address.unwrap_or(0), Release);
    }

    /// Keeps other cores from the ring.
    pub fn hold(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }

    fn are_waiting(&self, tables: &PageTables) -> bool {
        let counts = self.address().and_then(|ring| counts(tables, ring).ok());
        counts.is_some_and(|[submitted, completed]| submitted.load(Relaxed) != completed.load(Acquire))
    }

    /// Carries out commands in order, until one is busy.
    pub fn carry_out(&self, space: &Space, flavor: Flavor) -> Result<Progress, Errno> {
        let Some(_turn) = self.turn.try_lock() else {
            // The core that has the turn may find nothing left to do, and will then wake nobody.
            return Ok(Progress { moved: false, finished: !self.are_waiting(space.tables()) });
        };
        let (tables, ring) = (space.tables(), self.address().ok_or(Errno::INVAL)?);
        let [submitted, completed] = counts(tables, ring)?;
        let (first, end) = (completed.load(Relaxed), submitted.load(Acquire));
        if end.checked_sub(first).is_none_or(|count| count > COMMAND_SLOTS) {
            return Err(Errno::INVAL);
        }
        for sequence in first..end {
            let (slot, mut bytes) = (ring + CommandRing::slot_offset(sequence), [0; size_of::<Command>()]);
            tables.copy_in(slot + offset_of!(CommandSlot, command) as u64, &mut bytes)?;
            let execute = |command| space.job.portals.engine.execute(Pid(space.local), flavor, &command);
            let completion = match Command::try_read_from_bytes(&bytes).map_or(Err(Error::Invalid), execute) {
                Ok(value) => Completion { error: 0, value },
                Err(Error::Busy) => return Ok(Progress { moved: sequence > first, finished: false }),
                Err(error) => Completion { error: error as u64, value: 0 },
            };
            tables.copy_out(slot + offset_of!(CommandSlot, completion) as u64, completion.as_bytes())?;
            completed.store(sequence + 1, Release);
        }
        Ok(Progress { moved: end > first, finished: true })
    }
}

/// Carries out what `client` has written without a call. Returns whether any command was completed.
pub fn serve(client: &Client) -> bool {
    let Some(tables) = client.tables.upgrade() else { return false };
    let mut moved = false;
    for (commands, flavor) in client.commands.iter().zip(Flavor::ALL) {
        // While we have the space its process has not ended, so the rank's interfaces are still this process's.
        if commands.are_waiting(&tables)
            && let Some(space) = client.space.upgrade()
        {
            moved |= commands.carry_out(&space, flavor).is_ok_and(|progress| progress.moved);
        }
    }
    if moved {
        engine::Process::wake(client);
    }
    moved
}
