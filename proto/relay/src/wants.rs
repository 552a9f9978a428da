//! What a node and its children are waiting for. Those who want the same thing share one request to the parent.

use crate::Ticket;
use alloc::{vec, vec::Vec};
use wire::Nid;

/// Who waits.
#[derive(Debug, Clone, Copy)]
pub struct Waiter {
    /// A child, or else the node itself.
    pub child: Option<Nid>,
    pub ticket: Ticket,
}

/// One request to the parent, for `key`.
#[derive(Debug)]
pub struct Want<K, X> {
    pub key: K,
    /// What the request carries beside: the first waiter's.
    pub extra: X,
    pub ticket: Ticket,
    pub waiters: Vec<Waiter>,
    /// When it was sent, if it has been.
    pub sent: Option<u64>,
    /// Whether the answer may be from before a change. It is then good only for those who asked before that.
    pub is_overtaken: bool,
}

/// The requests of one kind, oldest first. Those that have been sent come before the others.
#[derive(Debug)]
pub struct Wants<K, X> {
    list: Vec<Want<K, X>>,
    tickets: u64,
}

impl<K: PartialEq, X> Wants<K, X> {
    /// None.
    pub fn new() -> Self {
        Self { list: Vec::new(), tickets: 0 }
    }

    /// Has `waiter` wait for `key`; unless it is a child that has overrun its `window`.
    pub fn add(&mut self, key: K, extra: X, waiter: Waiter, window: usize) -> bool {
        let waiters = self.list.iter().flat_map(|want| &want.waiters);
        if waiter.child.is_some() && waiters.filter(|other| other.child == waiter.child).count() >= window {
            return false;
        }
        match self.list.iter_mut().find(|want| want.key == key && !want.is_overtaken) {
            Some(want) => want.waiters.push(waiter),
            None => {
                self.tickets += 1;
                let (ticket, waiters) = (Ticket(self.tickets), vec![waiter]);
                self.list.push(Want { key, extra, ticket, waiters, sent: None, is_overtaken: false });
            }
        }
        true
    }

    /// Has `send` make requests until `window` of them are under way.
    pub fn flush(&mut self, window: usize, now: u64, mut send: impl FnMut(&Want<K, X>)) {
        for want in self.list.iter_mut().take(window).filter(|want| want.sent.is_none()) {
            want.sent = Some(now);
            send(want);
        }
    }

    /// Takes out the request that has been answered.
    pub fn finish(&mut self, ticket: Ticket) -> Option<Want<K, X>> {
        let at = self.list.iter().position(|want| want.ticket == ticket && want.sent.is_some())?;
        Some(self.list.remove(at))
    }

    /// Notes that something has changed since the requests that are under way were made.
    pub fn overtake(&mut self) {
        self.list.iter_mut().for_each(|want| want.is_overtaken |= want.sent.is_some());
    }

    /// Has every request be made again.
    pub fn restart(&mut self) {
        self.list.iter_mut().for_each(|want| want.sent = None);
    }
}
