//! What a switch needs to know of the datagrams that it passes from one network to another.

use crate::packet::{Header, Key, Kind, PREFIX};
use wire::Nid;
use zerocopy::TryFromBytes;

/// Checks datagrams that are for others.
pub struct Gate(Key);

impl Gate {
    /// A gate for links that have `key`, and that check their data.
    pub fn new(key: &[u8; 16]) -> Gate {
        Gate(Key::new(key, true))
    }

    /// Whom `datagram` claims to be from, and whom it is for.
    pub fn ends(datagram: &[u8]) -> Option<(Nid, Nid)> {
        header(datagram).map(|header| (Nid(header.from.get()), Nid(header.to.get())))
    }

    /// Whether a holder of the key made `datagram`, at any time.
    pub fn is_authentic(&self, datagram: &[u8]) -> bool {
        self.0.open(datagram).is_some()
    }

    /// If `datagram` opens a connection for longer datagrams than `longest` gives, returns one to send in its place.
    /// Both ends then keep to that length, so neither needs to know which of its peers lie beyond the gate.
    pub fn narrow(&self, datagram: &[u8], longest: impl FnOnce() -> usize) -> Option<[u8; PREFIX]> {
        header(datagram).filter(|header| matches!(header.kind, Kind::Hello | Kind::Welcome))?;
        let (header, longest) = (self.0.open(datagram)?.header, longest() as u64);
        (header.sequence.get() > longest).then(|| {
            let mut narrowed = [0; PREFIX];
            self.0.seal(&Header { sequence: longest.into(), ..*header }, &mut narrowed);
            narrowed
        })
    }
}

fn header(datagram: &[u8]) -> Option<&Header> {
    Header::try_ref_from_bytes(datagram.get(PREFIX - size_of::<Header>()..PREFIX)?).ok()
}
