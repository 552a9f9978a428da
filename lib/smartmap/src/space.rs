//! How the ranks of a node name each other's memory.

use crate::span::Span;
use qk_abi::layout::{NODE_PAGE, NodePage, USER_END};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering;

/// An address in a form that means the same to every rank of the node: an offset in the node's file on Linux, and an
/// address in a SMARTMAP slot on QK.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Token(usize);

impl Token {
    /// The token for the address `bytes` earlier, whether or not anything is there.
    pub fn back(self, bytes: usize) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

/// The part of one process's memory that its peers can see.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct Window {
    start: usize,
    end: usize,
    /// What turns one of that process's addresses into a token.
    shift: usize,
}

impl Window {
    /// The token for `span`, if all of it can be seen.
    pub fn token(&self, span: Span) -> Option<Token> {
        let start = span.start as usize;
        (start >= self.start && start.checked_add(span.len)? <= self.end && !crate::heap::is_remapped())
            .then(|| self.shared_token(span.start))
    }

    /// Whether its process has since replaced some of the pages, so that what is seen may be stale.
    pub fn is_withdrawn(&self) -> bool {
        crate::node::Node::get().is_some_and(|node| node.is_remapped(self.start.wrapping_add(self.shift) as u64))
    }

    /// The token for an address on a board, which peers can always see.
    pub fn shared_token(&self, address: *mut u8) -> Token {
        Token((address as usize).wrapping_add(self.shift))
    }

    /// The same, with nothing but the boards to be seen.
    pub fn closed(self) -> Self {
        Self { end: self.start, ..self }
    }
}

/// This process's view of the node.
#[derive(Clone, Copy)]
pub struct Space {
    /// What its peers see of it.
    pub window: Window,
    /// What turns a token into an address here.
    base: usize,
    qk: Option<&'static NodePage>,
}

impl Space {
    /// The view of a process that has the node's file at `base`, and lends out what lies in `heap`.
    pub fn mapped(base: usize, heap: Range<usize>) -> Self {
        Self { window: Window { start: heap.start, end: heap.end, shift: base.wrapping_neg() }, base, qk: None }
    }

    /// Takes the rank's SMARTMAP slot, if this is QK and the slot is free.
    pub fn attach() -> Option<Self> {
        // A sandbox on Linux may kill a process for a call that it does not know, so ask only QK.
        if !launcher::is_on_qk() {
            return None;
        }
        // SAFETY: the call takes no arguments, and changes no mapping of ours.
        let local = u32::try_from(unsafe { libc::syscall(qk_abi::smartmap::ATTACH as libc::c_long) }).ok()?;
        let window = Window { start: 1, end: USER_END as usize, shift: qk_abi::smartmap::remote(local, 0) as usize };
        // SAFETY: QK maps this page in every process, for good.
        Some(Self { window, base: 0, qk: Some(unsafe { &*(NODE_PAGE as *const NodePage) }) })
    }

    /// Whether QK wants those who wait to yield.
    pub fn is_crowded(&self) -> bool {
        self.qk.is_some_and(|page| page.crowded.load(Ordering::Relaxed) != 0)
    }

    /// Where `token` is in this process. Call [`Self::refresh`] between learning a token and using it.
    pub fn address(&self, token: Token) -> *mut u8 {
        self.base.wrapping_add(token.0) as *mut u8
    }

    /// Makes this thread see the peers' present mappings.
    #[inline]
    pub fn refresh(&self) {
        thread_local!(static FLUSHED: Cell<Option<u64>> = const { Cell::new(None) });
        if let Some(page) = self.qk {
            let generation = Some(page.generation.load(Ordering::Acquire));
            if FLUSHED.replace(generation) != generation {
                // SAFETY: the call takes no arguments, and only flushes a TLB.
                unsafe { libc::syscall(qk_abi::smartmap::FLUSH as libc::c_long) };
            }
        }
    }
}
