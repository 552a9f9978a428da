//! A thread that delivers what a program has sent before it went off to compute.
//!
//! A small send is complete for the program long before its destination has accepted it, so someone must be there to
//! send it again. But each waking interrupts the rank. So the courier sleeps for good while nothing is owed, and ever
//! longer while the program polls by itself.

use super::{State, lock};
use crate::protocol::Debt;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, ptr};

const STACK_BYTES: usize = 256 << 10;

/// After a visit that delivered something. Any other visit doubles the sleep.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
/// While packets wait for a destination that has no room.
const LONGEST_STALLED_SLEEP: Duration = Duration::from_millis(32);
const LONGEST_SLEEP: Duration = Duration::from_millis(512);

/// Dropping it ends the thread.
pub struct Courier {
    thread: Option<JoinHandle<()>>,
    dismissed: Arc<AtomicBool>,
}

impl Courier {
    /// Starts the thread that looks after `state`.
    pub fn start(state: Arc<Mutex<State>>) -> io::Result<Self> {
        let dismissed = Arc::<AtomicBool>::default();
        let flag = Arc::clone(&dismissed);
        let thread =
            without_signals(|| thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run(&state, &flag)))?;
        Ok(Self { thread: Some(thread), dismissed })
    }

    /// Calls it back on duty.
    pub fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.dismissed.store(true, Ordering::Release);
        self.wake();
        self.thread.take().map(JoinHandle::join);
    }
}

fn run(state: &Mutex<State>, dismissed: &AtomicBool) {
    let mut sleep = SHORTEST_SLEEP;
    while !dismissed.load(Ordering::Acquire) {
        thread::park_timeout(sleep);
        let mut state = lock(state);
        let attended = std::mem::take(&mut state.attended);
        let backlog = state.backlog();
        while !attended && state.debt() != Debt::Nothing && state.progress() {}
        let debt = state.debt();
        sleep = (sleep * 2).min(match debt {
            Debt::Packets if state.backlog() < backlog => SHORTEST_SLEEP,
            Debt::Packets if !attended => LONGEST_STALLED_SLEEP,
            _ => LONGEST_SLEEP,
        });
        if debt == Debt::Nothing {
            state.courier_off_duty = true;
            drop(state);
            // The sleep above may have used up the waking that dismissed us.
            if !dismissed.load(Ordering::Acquire) {
                thread::park();
            }
        }
    }
}

/// Runs `spawn` with every signal blocked, so that the new thread never takes one of the program's.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        result
    }
}
