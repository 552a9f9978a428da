//! Messages between the ranks of a node.
//!
//! A short one goes through the receiver's ring. For a long one the ring carries an offer, and the receiver copies from
//! the sender's buffer straight into its own. Where a sandbox forbids that, it declines, and gets pieces instead.

use super::node_file::NodeFile;
use super::office::Office;
use super::{guarded, ring};
use engine::{Fault, Parcel, Region};
use link::{Channel, Fragment, PeerLost};
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::{Duration, Instant};
use wire::hosted::Seat;
use wire::{Nid, Rank};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// The most payload in a record.
const PIECE: u64 = 16 << 10;

/// Below this, two copies cost less than a system call and an answer. Above, a copy would hold up everything else.
const OFFERS: std::ops::RangeInclusive<u64> = 32 << 10..=4 << 20;

/// What is left of a message after an offer comes with it, if it is no more than this.
const REMAINDER: u64 = 64;

/// How long to leave a full ring, if nobody polls. It is as long as the ring has been full, within these bounds.
const RETRIES: std::ops::RangeInclusive<Duration> = Duration::from_micros(50)..=Duration::from_millis(10);

/// So that busy writers cannot keep a poll from returning.
const RECORDS_A_POLL: usize = 16;

#[derive(Clone, Copy, PartialEq, FromZeros, IntoBytes, Immutable)]
#[repr(u16)]
enum Kind {
    /// The message's header and a piece of its payload follow.
    Piece = 0,
    /// The same, after an [`Offer`] of the part that comes before that piece.
    Offer,
    /// The last offer has been copied.
    Taken,
    /// It has not, and no other will be.
    Declined,
}

/// The start of a record.
#[derive(Clone, Copy, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Label {
    kind: Kind,
    header_len: u16,
    /// The sender's place on the node.
    from: u32,
    total: u64,
    offset: u64,
}

/// Bytes in the sender's memory.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Offer {
    start: u64,
    length: u64,
    process: u64,
    /// Where that process keeps `mark`. In another namespace its id may be a stranger's.
    mark_at: u64,
    mark: u64,
}

impl Offer {
    /// Copies from `address` of the sender. It makes the system call itself, since `libsmartmap` replaces the function
    /// with one that does not survive a bad address.
    fn fetch(&self, address: u64, into: Region) -> Result<(), Fault> {
        let [ours, theirs] =
            [into.start, address].map(|start| libc::iovec { iov_base: start as _, iov_len: into.length as usize });
        // SAFETY: The destination has been given to be written, and the kernel checks both.
        let copied =
            unsafe { libc::syscall(libc::SYS_process_vm_readv, self.process, &ours, 1u64, &theirs, 1u64, 0u64) };
        if copied as u64 == into.length { Ok(()) } else { Err(Fault) }
    }

    fn is_within_reach(&self) -> bool {
        let mut mark = !self.mark;
        let into = Region { start: &raw mut mark as u64, length: size_of_val(&mark) as u64 };
        self.fetch(self.mark_at, into).is_ok() && mark == self.mark
    }
}

/// What has yet to go to one neighbour.
#[derive(Default)]
struct Backlog {
    /// The answer to its offer. It goes first, or two ranks that make offers to each other would wait for ever.
    answer: Option<Kind>,
    parcels: VecDeque<Box<dyn Parcel>>,
    /// How much of the first the neighbour has.
    offset: u64,
    /// How much more it will have if it takes the offer that it has been made.
    offered: Option<u64>,
}

impl Backlog {
    fn advance(&mut self, bytes: u64) {
        self.offset += bytes;
        if let Some(parcel) = self.parcels.pop_front_if(|parcel| parcel.payload_len() == self.offset) {
            self.offset = 0;
            parcel.done(Ok(()));
        }
    }

    fn fail(self) {
        self.parcels.into_iter().for_each(|parcel| parcel.done(Err(PeerLost)));
    }
}

/// What is known of a neighbour.
#[derive(Clone, Copy)]
struct Acquaintance {
    life: u32,
    declines: bool,
}

/// This rank's end of the node.
pub struct Neighbours {
    file: NodeFile,
    first: Rank,
    process: u32,
    mark: Box<u64>,
    /// The board's `changes` when `known` was read.
    changes: u32,
    known: Vec<Acquaintance>,
    backlogs: BTreeMap<u32, Backlog>,
    /// Since when some ring has been full and no record has gone.
    stuck_since: Option<Instant>,
}

impl Neighbours {
    /// Takes the rank's seat, on a node whose lowest rank is `first`. `mark` is a random number.
    pub fn join(file: NodeFile, first: Rank, mark: u64) -> Self {
        let (board, life) = (file.board(), &file.seat(file.local).life);
        let has_predecessor = life.load(SeqCst) > 0;
        let end = ring::end(file);
        while has_predecessor && ring::read(file, end, |_| {}) {}
        _ = life.fetch_update(SeqCst, SeqCst, |life| life.checked_add(1));
        if has_predecessor {
            board.changes.fetch_add(1, SeqCst);
            (0..file.ranks()).for_each(|local| file.ring_bell(local));
        }
        let changes = board.changes.load(SeqCst);
        let meet = |local| Acquaintance { life: file.seat(local).life.load(SeqCst), declines: false };
        let (known, process, mark) = ((0..file.ranks()).map(meet).collect(), std::process::id(), Box::new(mark));
        Self { file, first, process, mark, changes, known, backlogs: BTreeMap::new(), stuck_since: None }
    }

    /// Takes in some of what has come, and returns whether there was any.
    #[inline]
    pub fn receive(&mut self, office: &Office) -> bool {
        let (file, end) = (self.file, ring::end(self.file));
        let count = (0..RECORDS_A_POLL).take_while(|_| ring::read(file, end, |record| _ = self.take(office, record)));
        (count.count() > 0) | self.notice_deaths(office)
    }

    /// Fails what is under way with processes that have gone, and returns whether any may have.
    #[inline]
    pub fn notice_deaths(&mut self, office: &Office) -> bool {
        let changes = self.file.board().changes.load(SeqCst);
        let has_changed = std::mem::replace(&mut self.changes, changes) != changes;
        if has_changed {
            self.bury(office);
        }
        has_changed
    }

    #[cold]
    fn bury(&mut self, office: &Office) {
        let file = self.file;
        let lives: Vec<u32> = (0..file.ranks()).map(|local| file.seat(local).life.load(SeqCst)).collect();
        // Their last words count.
        let end = ring::end(file);
        while ring::read(file, end, |record| _ = self.take(office, record)) {}
        for (local, life) in (0..).zip(lives) {
            // What was sent before a rank's first process came has waited for it.
            if std::mem::replace(&mut self.known[local as usize].life, life) != life && life > 1 {
                self.backlogs.remove(&local).into_iter().for_each(Backlog::fail);
                office.node.node_lost(Nid(self.first.0 + local));
            }
        }
    }

    fn take(&mut self, office: &Office, record: &[u8]) -> Option<()> {
        let (Label { kind, header_len, from, total, mut offset }, mut rest) =
            Label::try_read_from_prefix(record).ok()?;
        let sender = self.known.get_mut(from as usize)?;
        if let Kind::Taken | Kind::Declined = kind {
            let backlog = self.backlogs.get_mut(&from)?;
            let offered = backlog.offered.take()?;
            sender.declines = kind == Kind::Declined;
            return (kind == Kind::Taken).then(|| backlog.advance(offered));
        }
        let header = rest.split_off(..header_len.into())?;
        let piece = |offset, bytes| Fragment {
            from: Nid(self.first.0 + from),
            channel: Channel::Application,
            header,
            total,
            offset,
            bytes,
        };
        if kind == Kind::Offer {
            let offer = Offer::read_from_bytes(rest.split_off(..size_of::<Offer>())?).ok()?;
            let answer = if offer.is_within_reach() { Kind::Taken } else { Kind::Declined };
            self.backlogs.entry(from).or_default().answer = Some(answer);
            if answer == Kind::Declined {
                return None;
            }
            let mut fetch = |skip, into| offer.fetch(offer.start.saturating_add(skip), into);
            office.node.receive_by(&piece(offset, &[]), offer.length, &mut fetch);
            offset = offset.checked_add(offer.length).filter(|_| !rest.is_empty())?;
        }
        office.node.receive(&piece(offset, rest));
        Some(())
    }

    /// Sends what the engine has left for neighbours, and what had to wait. Returns whether anything went or failed.
    #[inline]
    pub fn send(&mut self, office: &Office) -> bool {
        let mut moved = false;
        while let Some((to, parcel)) = office.near.take() {
            let to = to.0 - self.first.0;
            let total = parcel.payload_len();
            if self.file.seat(to).life.load(Acquire) == Seat::ENDED {
                parcel.done(Err(PeerLost));
            } else if total <= PIECE && !self.backlogs.contains_key(&to) && self.write(to, &*parcel, 0, None, total) {
                parcel.done(Ok(()));
            } else {
                self.backlogs.entry(to).or_default().parcels.push_back(parcel);
            }
            moved = true;
        }
        if self.backlogs.is_empty() {
            self.stuck_since = None;
            return moved;
        }
        let (mut backlogs, mut is_stuck) = (std::mem::take(&mut self.backlogs), false);
        backlogs.retain(|&to, backlog| {
            while let Some(went) = self.step(to, backlog) {
                (moved, is_stuck) = (moved | went, is_stuck | !went);
                if !went {
                    return true;
                }
            }
            !backlog.parcels.is_empty()
        });
        self.backlogs = backlogs;
        self.stuck_since = is_stuck.then(|| self.stuck_since.filter(|_| !moved).unwrap_or_else(Instant::now));
        moved
    }

    /// Writes the next record of `backlog`, if one is due, and returns whether there was room for it.
    fn step(&self, to: u32, backlog: &mut Backlog) -> Option<bool> {
        if let Some(kind) = backlog.answer {
            let label = Label { kind, from: self.file.local, ..Label::new_zeroed() };
            let went = ring::write(self.file, to, size_of::<Label>(), |bytes| bytes.copy_from_slice(label.as_bytes()));
            backlog.answer.take_if(|_| went);
            return Some(went);
        }
        let parcel = &**backlog.parcels.front().filter(|_| backlog.offered.is_none())?;
        let run = parcel.place(backlog.offset).map(|run| run.part(0, *OFFERS.end())).filter(|&run| {
            OFFERS.contains(&run.length) && !self.known[to as usize].declines && guarded::check(run, false).is_ok()
        });
        let left = parcel.payload_len() - backlog.offset;
        let inline = match run {
            Some(run) => Some(left - run.length).filter(|&remainder| remainder <= REMAINDER).unwrap_or(0),
            None => left.min(PIECE),
        };
        let went = self.write(to, parcel, backlog.offset, run, inline);
        match run {
            Some(run) if went => backlog.offered = Some(run.length + inline),
            None if went => backlog.advance(inline),
            _ => {}
        }
        Some(went)
    }

    /// Writes a record for the part of `parcel` from `offset` on: an offer of `run`, and then `inline` bytes.
    fn write(&self, to: u32, parcel: &dyn Parcel, offset: u64, run: Option<Region>, inline: u64) -> bool {
        let (header, total) = (parcel.header(), parcel.payload_len());
        let kind = if run.is_some() { Kind::Offer } else { Kind::Piece };
        let label = Label { kind, header_len: header.len() as u16, from: self.file.local, total, offset };
        let (process, mark_at, mark) = (self.process.into(), &raw const *self.mark as u64, *self.mark);
        let offer = run.map(|Region { start, length }| Offer { start, length, process, mark_at, mark });
        let parts = [label.as_bytes(), header, offer.as_slice().as_bytes()];
        ring::write(self.file, to, parts.iter().map(|part| part.len()).sum::<usize>() + inline as usize, |mut room| {
            for part in parts {
                room.split_off_mut(..part.len()).expect("it was counted").copy_from_slice(part);
            }
            if !room.is_empty() {
                parcel.read(offset + run.map_or(0, |run| run.length), room);
            }
        })
    }

    /// When [`send`](Self::send) should be called again, if no record comes first.
    pub fn deadline(&self) -> Option<Instant> {
        self.stuck_since.map(|since| Instant::now() + since.elapsed().clamp(*RETRIES.start(), *RETRIES.end()))
    }

    /// Whether the neighbours have all that was sent to them.
    pub fn is_settled(&self) -> bool {
        self.backlogs.is_empty()
    }
}
