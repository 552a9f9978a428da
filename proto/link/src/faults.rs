//! Frames lost, doubled, reordered and damaged on purpose.

use crate::Nanos;
use alloc::{string::String, vec::Vec};
use core::str::FromStr;
use oorandom::Rand64;
use wire::Nid;

/// A frame that is held back lets at most this many others to its node pass, and waits at most this long for them.
const MAX_OVERTAKERS: u64 = 3;
const MAX_DELAY: Nanos = 1_000_000;

/// What `YOD_LINK_FAULTS` asks for, as in `drop=5,dup=2,reorder=10,corrupt=1,seed=7`. The rates are percentages of
/// all frames, and the default is none.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LinkFaults {
    drop: f64,
    dup: f64,
    reorder: f64,
    corrupt: f64,
    seed: u64,
}

impl LinkFaults {
    /// The same rates with a seed of its own, for each of several senders.
    pub fn varied(self, sender: u64) -> LinkFaults {
        LinkFaults { seed: self.seed.wrapping_add(sender << u32::BITS), ..self }
    }
}

/// Why a text does not describe [`LinkFaults`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParseFaultsError {
    /// An item has no `=`.
    #[error("`{0}` is not NAME=VALUE, as in drop=5,dup=2,reorder=10,corrupt=1,seed=7")]
    Item(String),
    /// An item's name is unknown.
    #[error("`{0}` is not one of drop, dup, reorder, corrupt and seed")]
    Name(String),
    /// A rate is no number, or out of range.
    #[error("`{0}` needs a percentage from 0 to 100")]
    Rate(String),
    /// The seed is no whole number.
    #[error("`{0}` needs a whole number from 0 to {max}", max = u64::MAX)]
    Seed(String),
}

impl FromStr for LinkFaults {
    type Err = ParseFaultsError;

    fn from_str(text: &str) -> Result<LinkFaults, ParseFaultsError> {
        let mut faults = LinkFaults::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, value) = item.split_once('=').ok_or_else(|| ParseFaultsError::Item(item.into()))?;
            let rate = || {
                let rate = value.trim().trim_end_matches('%').parse().ok();
                rate.filter(|rate| (0.0..=100.0).contains(rate)).ok_or_else(|| ParseFaultsError::Rate(item.into()))
            };
            match name.trim() {
                "drop" => faults.drop = rate()?,
                "dup" => faults.dup = rate()?,
                "reorder" => faults.reorder = rate()?,
                "corrupt" => faults.corrupt = rate()?,
                "seed" => faults.seed = value.trim().parse().map_err(|_| ParseFaultsError::Seed(item.into()))?,
                other => return Err(ParseFaultsError::Name(other.into())),
            }
        }
        Ok(faults)
    }
}

struct Held {
    to: Nid,
    record: Vec<u8>,
    overtakers: u64,
    until: Nanos,
}

/// Applies [`LinkFaults`] to records. The same seed does the same to the same sequence of them.
pub struct Saboteur {
    faults: LinkFaults,
    random: Rand64,
    framing: usize,
    /// Oldest first.
    held: Vec<Held>,
}

impl Saboteur {
    /// `None` if it would have nothing to do. The first `framing` bytes of a record are never damaged.
    pub fn new(faults: LinkFaults, framing: usize) -> Option<Saboteur> {
        (faults != LinkFaults { seed: faults.seed, ..LinkFaults::default() }).then(|| Saboteur {
            faults,
            random: Rand64::new(faults.seed.into()),
            framing,
            held: Vec::new(),
        })
    }

    fn happens(&mut self, percentage: f64) -> bool {
        self.random.rand_float() * 100.0 < percentage
    }

    /// Takes a record for `to`, and returns those that are to go there now.
    pub fn pass(&mut self, to: Nid, record: &[u8], now: Nanos) -> Vec<Vec<u8>> {
        let copies = if self.happens(self.faults.drop) { 0 } else { 1 + usize::from(self.happens(self.faults.dup)) };
        let mut passing = Vec::new();
        for mut record in (0..copies).map(|_| record.to_vec()) {
            if self.happens(self.faults.corrupt) {
                let index = self.random.rand_range(self.framing as u64..record.len() as u64) as usize;
                record[index] ^= 1 << self.random.rand_range(0..u8::BITS.into());
            }
            if self.happens(self.faults.reorder) {
                let overtakers = self.random.rand_range(1..MAX_OVERTAKERS + 1);
                self.held.push(Held { to, record, overtakers, until: now + MAX_DELAY });
                continue;
            }
            passing.push(record);
            let overtaken = self.held.extract_if(.., |held| {
                held.overtakers -= u64::from(held.to == to);
                held.overtakers == 0
            });
            passing.extend(overtaken.map(|held| held.record));
        }
        passing
    }

    /// The held records that have waited long enough.
    pub fn release(&mut self, now: Nanos) -> Vec<(Nid, Vec<u8>)> {
        self.held.extract_if(.., |held| held.until <= now).map(|held| (held.to, held.record)).collect()
    }

    /// When [`release`](Self::release) will next have one.
    pub fn deadline(&self) -> Option<Nanos> {
        self.held.first().map(|held| held.until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::{format, string::ToString};

    const PREFIX: usize = size_of::<u32>();

    #[test]
    fn text_is_parsed_or_its_mistake_named() {
        let all = LinkFaults { drop: 5.0, dup: 0.5, reorder: 10.0, corrupt: 1.0, seed: 7 };
        assert_eq!("drop=5, dup=0.5,reorder=10%,corrupt=1,seed=7,".parse(), Ok(all));
        assert_eq!("".parse(), Ok(LinkFaults::default()));
        let error = |text: &str| text.parse::<LinkFaults>().unwrap_err().to_string();
        assert!(error("drop").starts_with("`drop` is not NAME=VALUE"));
        assert!(error("dup=1,lose=5").starts_with("`lose` is not one of"));
        assert!(error("seed=-1").starts_with("`seed=-1` needs a whole number"));
        for bad in ["drop=101", "dup=-1", "reorder=NaN", "corrupt="] {
            assert_eq!(error(bad), format!("`{bad}` needs a percentage from 0 to 100"));
        }
    }

    /// What comes out when 10,000 records go in, each of which holds its number twice.
    fn outcome(faults: &str) -> Vec<[u32; 2]> {
        let mut saboteur = Saboteur::new(faults.parse().unwrap(), PREFIX).unwrap();
        let record = |number: u32| [0, number, number].map(u32::to_le_bytes).concat();
        let mut out: Vec<_> = (0..10_000).flat_map(|number| saboteur.pass(Nid(0), &record(number), 0)).collect();
        out.extend(saboteur.release(MAX_DELAY).into_iter().map(|(_, record)| record));
        assert!(out.iter().all(|record| record[..PREFIX] == [0; PREFIX]), "the framing is spared");
        out.iter().map(|record| [1, 2].map(|word| u32::from_le_bytes(record.as_chunks().0[word]))).collect()
    }

    #[test]
    fn each_fault_comes_at_its_rate_and_follows_the_seed() {
        let near_tenth = |count: usize| (900..1100).contains(&count);
        assert!(near_tenth(10_000 - outcome("drop=10").len()));
        assert!(near_tenth(outcome("dup=10").len() - 10_000));
        assert!(near_tenth(outcome("corrupt=10").iter().filter(|[first, second]| first != second).count()));
        let reordered = outcome("reorder=10");
        assert_eq!(reordered.len(), 10_000);
        assert!((800..1100).contains(&reordered.windows(2).filter(|pair| pair[0] > pair[1]).count()));
        assert_eq!(outcome("drop=10,seed=1"), outcome("drop=10,seed=1"));
        assert_ne!(outcome("drop=10,seed=1"), outcome("drop=10,seed=2"));
    }
}
