//! Bounds the responses that a node can come to owe.
//!
//! A target cannot leave requests waiting in the link: responses travel behind them, so two busy nodes would wait for
//! each other. Instead a node awaits at most [`WINDOW`] responses from any other, and since the link has a fixed
//! number of peers, that bounds what honest ones can be owed. A request beyond the bound is dropped.

use crate::limits::WINDOW;
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use wire::Nid;

/// Nodes whose ids differ by a multiple of this share one window, so nothing here grows with the machine.
const WINDOWS: usize = 64;

/// Some units of an [`Allowance`], which dropping gives back.
pub struct Credit(Allowance, u32);

impl Drop for Credit {
    fn drop(&mut self) {
        self.0.0.fetch_add(self.1, SeqCst);
    }
}

/// A number of credits.
#[derive(Clone)]
pub struct Allowance(Arc<AtomicU32>);

impl Allowance {
    pub fn new(credits: u32) -> Self {
        Self(Arc::new(AtomicU32::new(credits)))
    }

    /// What a node may owe when its link holds `peers` peers. It is twice their windows, because a response is still
    /// held for a while after it has arrived and made room for the next request.
    pub fn for_debts(peers: u32) -> Self {
        Self::new(peers.saturating_mul(2 * WINDOW))
    }

    pub fn take(&self, units: u32) -> Option<Credit> {
        self.0.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(units)).ok().map(|_| Credit(self.clone(), units))
    }
}

/// The responses that a node awaits.
pub struct Windows {
    windows: [Allowance; WINDOWS],
    stalled: AtomicBool,
}

impl Windows {
    pub fn new() -> Self {
        Self { windows: core::array::from_fn(|_| Allowance::new(WINDOW)), stalled: AtomicBool::new(false) }
    }

    /// The right to await one more response, of `weight`, from `node`.
    pub fn take(&self, node: Nid, weight: u32) -> Option<Credit> {
        let window = &self.windows[node.0 as usize % WINDOWS];
        window.take(weight).or_else(|| {
            // Either this second try sees a credit that comes back now, or whoever gave it back sees the flag.
            self.stalled.store(true, SeqCst);
            window.take(weight)
        })
    }

    /// Whether anyone has found a window full since this was last asked.
    pub fn take_stalled(&self) -> bool {
        self.stalled.load(SeqCst) && self.stalled.swap(false, SeqCst)
    }
}
