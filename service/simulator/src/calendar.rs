//! The events that are to come.

use crate::parcel::Datagram;
use crate::{LATENCY, memory};
use link::Nanos;
use std::collections::BTreeMap;
use wire::Nid;

/// A datagram's arrival, or else a timer's end.
pub struct Event<'a> {
    pub station: Nid,
    pub time: Nanos,
    pub datagram: Option<Datagram<'a>>,
}

/// An [`Event`] whose datagram lies in [`Span::bytes`]. That of a timer is empty.
struct Entry {
    station: Nid,
    time: Nanos,
    start: usize,
    /// The lengths of the datagram's head, ballast and tail.
    lens: [u16; 3],
}

/// The events of one [`LATENCY`], within which no station can affect another.
#[derive(Default)]
pub struct Span {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

impl Span {
    /// Each station's events in order, and together, which suits the host's caches.
    pub fn events(&mut self) -> impl Iterator<Item = Event<'_>> {
        self.entries.sort_unstable_by_key(|entry| (entry.station, entry.time));
        self.entries.iter().map(|&Entry { station, time, start, lens }| {
            let [head, ballast, tail] = lens.map(usize::from);
            let (head, tail) = self.bytes[start..][..head + tail].split_at(head);
            Event { station, time, datagram: Some(Datagram { head, ballast, tail }).filter(|it| it.len() > 0) }
        })
    }
}

#[derive(Default)]
pub struct Calendar(BTreeMap<Nanos, Span>);

impl Calendar {
    pub fn add(&mut self, Event { station, time, datagram }: Event<'_>) {
        let Datagram { head, ballast, tail } = datagram.unwrap_or_default();
        memory::apart(|| {
            let Span { entries, bytes } = self.0.entry(time / LATENCY).or_default();
            let lens = [head.len(), ballast, tail.len()].map(|len| len as u16);
            entries.push(Entry { station, time, start: bytes.len(), lens });
            [head, tail].into_iter().for_each(|part| bytes.extend_from_slice(part));
        });
    }

    /// The earliest span, if it starts before `limit`.
    pub fn next_before(&mut self, limit: Nanos) -> Option<Span> {
        self.0.first_entry().filter(|first| *first.key() < limit / LATENCY).map(|first| first.remove())
    }
}
