//! Puts each source's packets back in order. One that was refused may be overtaken by those sent after it.

use super::packet::{Address, Header};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
struct Source {
    next: u64,
    early: BTreeMap<u64, (Header, Vec<u8>)>,
}

/// The packets that have come too early, from every source.
#[derive(Default)]
pub struct Sequencer(FxHashMap<Address, Source>);

impl Sequencer {
    /// Takes a packet, and gives `handle` each one whose turn has now come.
    pub fn accept(&mut self, header: Header, payload: &[u8], mut handle: impl FnMut(&Header, &[u8])) {
        let source = self.0.entry(header.envelope().source).or_default();
        if header.sequence != source.next {
            source.early.insert(header.sequence, (header, payload.to_vec()));
            return;
        }
        handle(&header, payload);
        source.next += 1;
        while let Some((header, payload)) = source.early.remove(&source.next) {
            handle(&header, &payload);
            source.next += 1;
        }
    }
}
