//! A thread, as other threads see it.

use super::{CoreSet, Pid, SharedPid};
use crate::platform;
use crate::signal::{Pending, SignalSet};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

bitflags::bitflags! {
    /// Why a thread must not simply go back to user code.
    #[derive(Debug, Clone, Copy)]
    pub(crate) struct Attention: u32 {
        /// It may have a signal to act on. Only the thread itself clears this, so a call that a signal interrupted
        /// always reaches the code that restarts it.
        const SIGNAL = 1;
        /// It is to end.
        const END = 2;
        /// It may belong on another core.
        const MOVE = 4;
    }
}

/// What is read without a lock.
pub(crate) struct Thread {
    /// A thread that calls `execve` takes its process's id.
    pub(super) tid: SharedPid,
    attention: AtomicU32,
}

impl Thread {
    pub fn tid(&self) -> Pid {
        self.tid.get()
    }

    pub fn attention(&self) -> Attention {
        Attention::from_bits_retain(self.attention.load(Relaxed))
    }

    pub fn set_attention(&self, reasons: Attention, on: bool) {
        if on {
            self.attention.fetch_or(reasons.bits(), Relaxed);
        } else {
            self.attention.fetch_and(!reasons.bits(), Relaxed);
        }
    }
}

/// A thread's name, padded with at least one zero.
#[derive(Clone, Copy, Default)]
pub(crate) struct Name(pub [u8; 16]);

impl Name {
    /// As much of `name` as fits.
    pub fn new(name: &[u8]) -> Self {
        let mut padded = Self::default();
        let len = name.len().min(padded.0.len() - 1);
        padded.0[..len].copy_from_slice(&name[..len]);
        padded
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// What its process's lock guards.
pub(crate) struct Member {
    pub thread: Arc<Thread>,
    /// `None` until it starts, which it does by looking for what needs attention.
    pub handle: Option<Arc<dyn platform::Thread>>,
    pub name: Name,
    pub affinity: CoreSet,
    pub blocked: SignalSet,
    /// What it waits for in `sigtimedwait`.
    pub awaited: SignalSet,
    /// Signals for it alone.
    pub pending: Pending,
}

impl Member {
    pub fn new(tid: Pid, name: Name, affinity: CoreSet, blocked: SignalSet) -> Self {
        let thread = Arc::new(Thread { tid: SharedPid::new(tid), attention: AtomicU32::new(Attention::SIGNAL.bits()) });
        Self { thread, handle: None, name, affinity, blocked, awaited: SignalSet(0), pending: Pending::default() }
    }

    /// Makes it attend to `reasons`, whether it runs or waits.
    pub fn alert(&self, reasons: Attention) {
        self.thread.set_attention(reasons, true);
        if let Some(handle) = &self.handle {
            handle.kick();
        }
    }

    pub fn cpu_time(&self) -> u64 {
        self.handle.as_ref().map_or(0, |handle| handle.cpu_time())
    }
}
