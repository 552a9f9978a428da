//! Signals that have been sent and not yet delivered.

use super::{Signal, SignalSet};
use crate::{errno::Errno, process::Pid};
use alloc::vec::Vec;
use linux_raw_sys::general::{SI_KERNEL, SI_TIMER, SI_USER};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most signals that may be queued for a thread, or for a process.
pub(crate) const MAX_QUEUED: usize = 1024;

/// A signal, and why it was sent: the part of `siginfo_t` that Linux keeps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Info {
    pub signal: Signal,
    code: i32,
    /// The union. It starts with the sender, the timer or the address, and then has the value or the status.
    fields: [u64; 4],
}

/// `siginfo_t`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct RawInfo {
    number: u32,
    errno: i32,
    pub code: i32,
    padding: u32,
    fields: [u64; 4],
    unused: [u64; 10],
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

impl Info {
    pub fn from_kernel(signal: Signal) -> Self {
        Self::from_fault(signal, SI_KERNEL, 0)
    }

    pub fn from_fault(signal: Signal, code: u32, address: u64) -> Self {
        Self { signal, code: code as i32, fields: [address, 0, 0, 0] }
    }

    pub fn from_process(signal: Signal, sender: Pid, uid: u32) -> Self {
        Self::from_fault(signal, SI_USER, pair(sender.0, uid))
    }

    pub fn from_timer(signal: Signal, timer: u32, overruns: u32) -> Self {
        Self { signal, code: SI_TIMER, fields: [pair(timer, overruns), 0, 0, 0] }
    }

    pub fn from_raw(signal: Signal, raw: RawInfo) -> Self {
        Self { signal, code: raw.code, fields: raw.fields }
    }

    pub fn with_code(self, code: i32) -> Self {
        Self { code, ..self }
    }

    pub fn with_value(mut self, value: u64) -> Self {
        self.fields[1] = value;
        self
    }
}

impl From<Info> for RawInfo {
    fn from(Info { signal, code, fields }: Info) -> Self {
        Self { number: signal.number().into(), code, fields, ..Self::default() }
    }
}

/// `struct signalfd_siginfo`, which has a field for each member of the union.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Record {
    number: u32,
    errno: i32,
    code: i32,
    sender: [u32; 2],
    fd: i32,
    timer: u32,
    band: u32,
    overruns: u32,
    trap: u32,
    status: u32,
    integer: u32,
    pointer: u64,
    unused: [u64; 9],
}

impl From<Info> for Record {
    fn from(Info { signal, code, fields: [first, value, ..] }: Info) -> Self {
        let (low, high) = (first as u32, (first >> 32) as u32);
        let record = Self { number: signal.number().into(), code, ..Self::default() };
        match code {
            SI_TIMER => Self { timer: low, overruns: high, integer: value as u32, pointer: value, ..record },
            1.. if signal == Signal::CHLD => Self { sender: [low, high], status: value as u32, ..record },
            _ => Self { sender: [low, high], integer: value as u32, pointer: value, ..record },
        }
    }
}

/// Signals, oldest first. Only a real-time signal can be there twice.
#[derive(Default)]
pub(crate) struct Pending {
    queue: Vec<Info>,
    set: SignalSet,
}

impl Pending {
    pub fn set(&self) -> SignalSet {
        self.set
    }

    /// Adds a signal. `EAGAIN` if it is there already, must be queued again, and there is no `room` or the queue is full.
    pub fn push(&mut self, info: Info, room: bool) -> Result<(), Errno> {
        if self.set.contains(info.signal) {
            if !info.signal.is_realtime() {
                return Ok(());
            }
            if !room || self.queue.len() >= MAX_QUEUED {
                return Err(Errno::AGAIN);
            }
        }
        self.queue.push(info);
        self.set = self.set | info.signal.into();
        Ok(())
    }

    /// Takes the lowest of the `wanted` signals.
    pub fn take(&mut self, wanted: SignalSet) -> Option<Info> {
        let signal = (self.set & wanted).first()?;
        let info = self.queue.remove(self.queue.iter().position(|info| info.signal == signal)?);
        if self.queue.iter().all(|info| info.signal != signal) {
            self.set = self.set & !SignalSet::from(signal);
        }
        Some(info)
    }

    pub fn discard(&mut self, signals: SignalSet) {
        self.queue.retain(|info| !signals.contains(info.signal));
        self.set = self.set & !signals;
    }

    /// If the signal of `timer` is still here, adds to its overruns, and returns them.
    pub fn overrun(&mut self, timer: u32, more: u32) -> Option<u32> {
        let info = self.queue.iter_mut().find(|info| info.code == SI_TIMER && info.fields[0] as u32 == timer)?;
        let overruns = ((info.fields[0] >> 32) as u32).saturating_add(more).min(i32::MAX as u32);
        info.fields[0] = pair(timer, overruns);
        Some(overruns)
    }
}
