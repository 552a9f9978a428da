//! What a switch needs to know of the datagrams that it passes from one network to another.

use crate::packet::{Header, Key, Kind, PREFIX};
use wire::Nid;
use zerocopy::TryFromBytes;

/// Checks datagrams that are for others.
pub struct Gate(Key);

impl Gate {
    /// A gate for links that have `key`, and that check their data.
    pub fn new(key: &[u8; 16]) -> Gate {
        Gate(Key::new(Some(key), true))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_authentic_greeting_is_narrowed_and_never_widened() {
        let gate = Gate::new(b"a key for a test");
        let sealed = |kind, longest: u64| {
            let mut datagram = [0; PREFIX];
            gate.0.seal(&Header { kind, from: 3.into(), sequence: longest.into(), ..Header::default() }, &mut datagram);
            datagram
        };
        for kind in [Kind::Hello, Kind::Welcome] {
            assert_eq!(gate.narrow(&sealed(kind, 9000), || 1472), Some(sealed(kind, 1472)));
            assert_eq!(gate.narrow(&sealed(kind, 1472), || 9000), None);
            assert_eq!(Gate::new(b"some other key..").narrow(&sealed(kind, 9000), || 1472), None);
        }
        assert_eq!(gate.narrow(&sealed(Kind::Ack, 9000), || 1472), None);
        assert_eq!(Gate::ends(&sealed(Kind::Ack, 0)), Some((Nid(3), Nid(0))));
    }
}
