//! An interface against a model that walks plain lists, as the specification describes them.

use crate::machine::{FLAVOR, Pretended, UID};
use crate::{check, entry};
use engine::{EntryOptions as Options, *};
use proptest::prelude::*;
use std::sync::Arc;

#[derive(Debug, Clone)]
enum Step {
    Append(List, Entry),
    Search(Entry, bool),
    Unlink(prop::sample::Index),
    Arrive(Request),
    Finish(prop::sample::Index),
    Enable,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let source = prop_oneof![Just(ProcessId::ANY), (0..2u32).prop_map(ProcessId::rank)];
    let shape = (Options::USE_ONCE | Options::MANAGE_LOCAL | Options::NO_TRUNCATE | Options::GET).bits();
    let fields = (source, 0..3u64, prop_oneof![3 => Just(0), 1 => 0..4u64], 0..40u64, 0..12u64, any::<u32>(), 0..20);
    let entries = fields.prop_map(move |(source, match_bits, ignore_bits, length, min_free, options, stranger)| {
        let options = Options::from_bits_retain(options & shape) | Options::PUT;
        let uid = if stranger == 0 { UID + 1 } else { UID };
        Entry { source, match_bits, ignore_bits, min_free, uid, options, ..entry(1000, length, options) }
    });
    let requests = (0..8, 0..2u32, 0..3u64, 0..8u64, 0..16u64).prop_map(|(kind, rank, match_bits, offset, length)| {
        let initiator = ProcessId::rank(rank);
        let access = if kind == 0 { Access::Get } else { Access::Put };
        Request { access, portal: 0, initiator, uid: UID, match_bits, offset, length, data: 0 }
    });
    let step = prop_oneof![
        3 => entries.clone().prop_map(|entry| Step::Append(List::Priority, entry)),
        3 => entries.clone().prop_map(|entry| Step::Append(List::Overflow, entry)),
        1 => (entries, any::<bool>()).prop_map(|(entry, delete)| Step::Search(entry, delete)),
        2 => any::<prop::sample::Index>().prop_map(Step::Unlink),
        9 => requests.prop_map(Step::Arrive),
        8 => any::<prop::sample::Index>().prop_map(Step::Finish),
        3 => Just(Step::Enable),
    ];
    prop::collection::vec(step, 0..120)
}

/// An entry. The model forgets none, and an entry's index is its user word.
struct Slot {
    entry: Entry,
    list: List,
    linked: bool,
    offset: u64,
    /// The events that it has yet to post when it is off its list.
    farewell: Option<Event>,
    owes_free: bool,
    /// Its process has begun to unlink it, and has yet to hear that it has.
    withdrawn: bool,
}

/// A request that was accepted. Its index is its data word.
struct Arrived {
    event: Event,
    owner: usize,
    under_way: bool,
    /// Its header is on the unexpected list.
    listed: bool,
    /// Who has taken its header, and has not been told.
    claimant: Option<usize>,
}

impl Arrived {
    fn fits(&self, entry: &Entry) -> bool {
        self.listed && matches(entry, self.event.match_bits, self.event.initiator)
    }
}

#[derive(Default)]
struct Model {
    slots: Vec<Slot>,
    arrived: Vec<Arrived>,
    flow_control: bool,
    disabled: bool,
    must_announce: bool,
    events: Vec<Event>,
}

fn matches(entry: &Entry, bits: u64, initiator: ProcessId) -> bool {
    bits | entry.ignore_bits == entry.match_bits | entry.ignore_bits
        && [ProcessId::ANY, initiator].contains(&entry.source)
}

impl Model {
    fn is_busy(&self, slot: usize) -> bool {
        self.arrived.iter().any(|other| other.under_way && (other.owner == slot || other.claimant == Some(slot)))
    }

    fn has_headers(&self, slot: usize) -> bool {
        self.arrived.iter().any(|other| other.owner == slot && (other.listed || other.claimant.is_some()))
    }

    /// Posts every event that nothing holds back any more.
    fn settle(&mut self) {
        for arrived in self.arrived.iter_mut().filter(|arrived| !arrived.under_way) {
            if let Some(claimant) = arrived.claimant.take() {
                let kind =
                    if arrived.event.kind == EventKind::Get { EventKind::GetOverflow } else { EventKind::PutOverflow };
                self.events.push(Event { kind, user: claimant as u64, ..arrived.event });
            }
        }
        for index in 0..self.slots.len() {
            if !self.slots[index].linked && !self.is_busy(index) {
                self.events.extend(self.slots[index].farewell.take());
                if !self.has_headers(index) && std::mem::take(&mut self.slots[index].owes_free) {
                    self.events.push(Event::new(EventKind::AutoFree, index as u64));
                }
            }
        }
        if self.arrived.iter().all(|arrived| !arrived.under_way) && std::mem::take(&mut self.must_announce) {
            self.events.push(Event::new(EventKind::PortalDisabled, 0));
        }
    }

    /// Shows `entry` the unexpected list, and tells whether that used it up.
    fn scan(&mut self, entry: &Entry, delete: bool) -> bool {
        for arrived in self.arrived.iter_mut().filter(|arrived| arrived.fits(entry)) {
            if delete {
                (arrived.listed, arrived.claimant) = (false, Some(entry.user as usize));
            } else {
                self.events.push(Event { kind: EventKind::Search, user: entry.user, ..arrived.event });
            }
            if entry.options.contains(Options::USE_ONCE) {
                return true;
            }
        }
        false
    }

    fn append(&mut self, list: List, entry: Entry) {
        let linked = list == List::Overflow || !self.scan(&entry, true);
        let farewell = Some(Event::new(EventKind::AutoUnlink, entry.user));
        self.slots.push(Slot {
            entry,
            list,
            linked,
            offset: 0,
            farewell,
            owes_free: list == List::Overflow,
            withdrawn: false,
        });
        self.settle();
        if linked {
            self.events.push(Event::new(EventKind::Link, entry.user));
        }
    }

    fn search(&mut self, entry: Entry, delete: bool) {
        let no_match = Event { failure: Failure::NoMatch, ..Event::new(EventKind::Search, entry.user) };
        let found = self.arrived.iter().any(|arrived| arrived.fits(&entry));
        let farewell = (!found).then_some(no_match);
        self.scan(&entry, delete);
        self.slots.push(Slot {
            entry,
            list: List::Priority,
            linked: false,
            offset: 0,
            farewell,
            owes_free: false,
            withdrawn: false,
        });
    }

    fn unlink(&mut self, index: usize) -> bool {
        if self.slots[index].linked && !self.has_headers(index) {
            let slot = &mut self.slots[index];
            *slot = Slot { linked: false, farewell: None, owes_free: false, withdrawn: true, ..*slot };
        }
        !self.is_busy(index) && std::mem::take(&mut self.slots[index].withdrawn)
    }

    fn arrive(&mut self, request: &Request) -> Result<Region, Failure> {
        if self.disabled {
            return Err(Failure::PortalDisabled);
        }
        let offset =
            |slot: &Slot| if slot.entry.options.contains(Options::MANAGE_LOCAL) { slot.offset } else { request.offset };
        let room = |slot: &Slot| slot.entry.region.length.saturating_sub(offset(slot));
        let accepts = |slot: &Slot| {
            let fits = request.length <= room(slot) || !slot.entry.options.contains(Options::NO_TRUNCATE);
            slot.linked && fits && matches(&slot.entry, request.match_bits, request.initiator)
        };
        let first = |list| self.slots.iter().position(|slot| slot.list == list && accepts(slot));
        let Some(owner) = first(List::Priority).or(first(List::Overflow)) else {
            (self.disabled, self.must_announce) = (self.flow_control, self.flow_control);
            return Err(if self.flow_control { Failure::PortalDisabled } else { Failure::Dropped });
        };
        let slot = &mut self.slots[owner];
        let Entry { options, region, min_free, uid, .. } = slot.entry;
        if uid != request.uid {
            return Err(Failure::Permission);
        }
        if request.access == Access::Get && !options.contains(Options::GET) {
            return Err(Failure::Operation);
        }
        let part = Region { start: region.start + offset(slot), length: request.length.min(room(slot)) };
        slot.offset += part.length;
        slot.linked =
            !(options.contains(Options::USE_ONCE) || options.contains(Options::MANAGE_LOCAL) && room(slot) < min_free);
        let event = Event {
            start: part.start,
            data: request.data,
            match_bits: request.match_bits,
            requested: request.length,
            moved: part.length,
            offset: request.offset,
            initiator: request.initiator,
            uid,
            list: slot.list,
            ..Event::new(if request.access == Access::Get { EventKind::Get } else { EventKind::Put }, owner as u64)
        };
        self.arrived.push(Arrived {
            event,
            owner,
            under_way: true,
            listed: slot.list == List::Overflow,
            claimant: None,
        });
        Ok(part)
    }

    fn finish(&mut self, index: usize) {
        self.arrived[index].under_way = false;
        self.events.push(self.arrived[index].event);
    }
}

/// The specification orders the events of each entry, but not those of different ones.
fn by_entry(mut events: Vec<Event>) -> Vec<Event> {
    events.sort_by_key(|event| (event.kind == EventKind::PortalDisabled, event.user));
    events
}

fn open(count: u64, options: PortalOptions) -> Interface<Pretended> {
    let mut interface = Interface::new(Arc::new(Pretended::default()), FLAVOR, 0);
    let queue = interface.alloc_queue(0, count).unwrap();
    interface.alloc_portal(0, options, queue).unwrap();
    interface
}

#[test]
fn an_interface_does_what_walking_the_lists_would() {
    check(1500, (any::<bool>(), steps()), |(flow_control, steps)| {
        let mut interface =
            open(10_000, if flow_control { PortalOptions::FLOW_CONTROL } else { PortalOptions::empty() });
        let mut model = Model { flow_control, ..Model::default() };
        let (mut handles, mut deliveries) = (Vec::new(), Vec::new());
        for step in steps {
            let (user, data) = (model.slots.len() as u64, model.arrived.len() as u64);
            match step {
                Step::Append(list, entry) => {
                    handles.push((
                        user as usize,
                        interface.append(list, &Entry { user, ..entry }, entry.region.into()).unwrap(),
                    ));
                    model.append(list, Entry { user, ..entry });
                }
                Step::Search(entry, delete) => {
                    interface.search(&Entry { user, ..entry }, entry.region.into(), delete).unwrap();
                    model.search(Entry { user, ..entry }, delete);
                }
                Step::Unlink(choice) if !handles.is_empty() => {
                    let &(index, handle) = choice.get(&handles);
                    assert_eq!(interface.unlink(handle).is_ok(), model.unlink(index));
                }
                Step::Arrive(request) => {
                    let accepted = interface.accept(&Request { data, ..request });
                    let region = accepted.as_ref().map(|delivery| delivery.memory().run(0)).map_err(|&failure| failure);
                    assert_eq!(region, model.arrive(&Request { data, ..request }));
                    deliveries.extend(accepted.map(|delivery| (data as usize, delivery)));
                }
                Step::Finish(choice) if !deliveries.is_empty() => {
                    let (index, delivery) = deliveries.remove(choice.index(deliveries.len()));
                    interface.finish(delivery, Failure::None);
                    model.finish(index);
                }
                Step::Enable => {
                    interface.enable_portal(0).unwrap();
                    model.disabled = false;
                }
                Step::Unlink(_) | Step::Finish(_) => {}
            }
            model.settle();
            assert_eq!(by_entry(interface.host().take_events()), by_entry(std::mem::take(&mut model.events)));
        }
        let held = (0..model.slots.len()).any(|slot| {
            model.slots[slot].linked || model.slots[slot].withdrawn || model.is_busy(slot) || model.has_headers(slot)
        });
        assert_eq!(interface.free_portal(0).is_err(), held);
    });
}

fn append(interface: &mut Interface<Pretended>, list: List, entry: &Entry) -> Result<Handle, Error> {
    interface.append(list, entry, entry.region.into())
}

fn put(match_bits: u64) -> Request {
    let initiator = ProcessId::rank(1);
    Request { access: Access::Put, portal: 0, initiator, uid: UID, match_bits, offset: 0, length: 0, data: match_bits }
}

#[test]
fn full_tables_match_youngest_first_and_refuse_one_more() {
    let mut interface = open(8, PortalOptions::FLOW_CONTROL);
    let once = |bits| Entry { match_bits: bits, user: bits, ..entry(0, 0, Options::PUT | Options::USE_ONCE) };
    for bits in 0..limits::ENTRIES.into() {
        append(&mut interface, List::Priority, &once(bits)).unwrap();
    }
    assert_eq!(append(&mut interface, List::Priority, &once(0)), Err(Error::NoSpace));
    for bits in (0..limits::ENTRIES.into()).rev() {
        let delivery = interface.accept(&put(bits)).unwrap();
        interface.finish(delivery, Failure::None);
        assert_eq!(interface.host().take_events()[0].user, bits);
    }

    let overflow = Entry { ignore_bits: u64::MAX, ..entry(0, 0, Options::PUT | Options::NO_COMM_EVENT) };
    append(&mut interface, List::Overflow, &overflow).unwrap();
    for bits in 0..limits::HEADERS.into() {
        let delivery = interface.accept(&put(bits)).unwrap();
        interface.finish(delivery, Failure::None);
    }
    assert_eq!(interface.accept(&put(0)).unwrap_err(), Failure::PortalDisabled);
    assert_eq!(interface.host().take_events(), [Event::new(EventKind::PortalDisabled, 0)]);
    for bits in (0..limits::HEADERS.into()).rev() {
        append(&mut interface, List::Priority, &once(bits)).unwrap();
        assert_eq!(interface.host().take_events()[0].data, bits);
    }
}

#[test]
fn local_offsets_can_be_aligned_and_can_skip_unexpected_messages() {
    let mut interface = open(100, PortalOptions::empty());
    let deliver = |interface: &mut Interface<Pretended>, length| {
        let delivery = interface.accept(&Request { length, ..put(0) }).unwrap();
        let start = delivery.memory().run(0).start;
        interface.finish(delivery, Failure::None);
        start
    };
    append(&mut interface, List::Overflow, &entry(0, 4, Options::PUT)).unwrap();
    deliver(&mut interface, 20);
    let options = Options::PUT | Options::MANAGE_LOCAL | Options::MAY_ALIGN | Options::SKIP_UNEXPECTED;
    append(&mut interface, List::Priority, &entry(1000, 100, options)).unwrap();
    assert_eq!([1, 8, 0, 9].map(|length| deliver(&mut interface, length)), [1024, 1032, 1040, 1040]);
}

#[test]
fn a_search_does_not_make_a_used_entry_unknown() {
    let mut interface = open(100, PortalOptions::empty());
    let once = entry(0, 0, Options::PUT | Options::USE_ONCE);
    let handle = append(&mut interface, List::Priority, &once).unwrap();
    let delivery = interface.accept(&put(0)).unwrap();
    interface.finish(delivery, Failure::None);
    interface.search(&once, Memory::default(), true).unwrap();
    assert_eq!(interface.unlink(handle), Err(Error::InUse));
}
