//! Where the engine runs: in QK, or on Linux in the process itself.

mod linux;
mod qk;

use crate::Result;
use core::time::Duration;
use engine::{Command, Flavor};
use qk_abi::portals::{Identity, Watch};
use std::sync::LazyLock;

/// A system that has Portals.
pub trait Backend: Sync {
    /// Opens the process's interface of `flavor`.
    fn open(&self, flavor: Flavor) -> Result<(Box<dyn Channel>, Identity)>;
    /// Sleeps until a watched queue changes, or `timeout` passes. It may return early.
    fn wait(&self, watches: &[Watch], timeout: Option<Duration>) -> Result<()>;
    /// Whether a thread that waits should poll for a while first, which it should not if cores are short.
    fn should_spin(&self) -> bool;
    /// Does what work the engine needs its callers for, and tells whether anything has arrived.
    fn progress(&self) -> bool {
        false
    }
}

/// The way to an open interface. Commands take effect in the order given. Dropping it closes the interface.
pub trait Channel: Send {
    /// Carries out `command`, waiting while it is busy.
    fn execute(&mut self, command: Command) -> Result<u64>;
    /// Takes a command that can wait for the next `execute` or `flush`.
    fn defer(&mut self, command: Command) -> Result<()>;
    /// Carries out the deferred commands.
    fn flush(&mut self) -> Result<()>;
    /// Fails if a deferred command has been refused since the last call.
    fn take_refusal(&mut self) -> Result<()>;
}

/// The system that the process runs on.
#[inline]
pub fn current() -> &'static dyn Backend {
    static IS_QK: LazyLock<bool> = LazyLock::new(launcher::is_on_qk);
    if *IS_QK { &qk::Qk } else { &linux::Linux }
}
