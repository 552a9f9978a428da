//! `libshmem`: OpenSHMEM 1.5, with the older Cray names and the Fortran forms.
//!
//! A symmetric address becomes a [`memory::Place`], which means the same to every PE. A place on this node is reached
//! by loads, stores and the processor's atomics, and any other through the [`network`]. Only [`transfer`] and
//! [`atomic`] know the difference, and [`team`]s, [`collective`]s and [`lock`]s stand on those two. [`api`] gives it
//! all its C and Fortran names.

mod api;
mod atomic;
mod collective;
mod context;
mod ending;
mod fault;
mod host;
mod lock;
mod memory;
mod network;
mod settings;
mod team;
mod transfer;
mod waiter;
mod watch;
mod world;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A processing element, by its number in the whole job, which is its rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pe(u32);

impl std::fmt::Display for Pe {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PE {}", self.0)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

/// A handler of `fork` that is registered before the program's own runs before them in the child.
extern "C" fn on_load() {
    launcher::keep();
    memory::fork::register();
}
