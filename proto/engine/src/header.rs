//! The header of every Portals message, as it travels: little-endian and unaligned.

use crate::{Access, Atomic, Failure, Flavor, List, Outcome, ProcessId, Request, limits};
use wire::Nid;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// A process's address on its node. A rank's is its local rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pid(pub u32);

impl Pid {
    /// The mailbox that takes load, control and I/O messages. No rank can have or address it.
    pub const SYSTEM: Pid = Pid(0xffff_fffe);
}

/// What a message is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(u8)]
pub enum Kind {
    /// A request to write the payload, with no answer.
    Put = 0,
    /// A request to write the payload, and to answer with [`Kind::Ack`].
    AckedPut,
    /// A request to read, answered with [`Kind::Reply`].
    Get,
    /// Says what became of a put.
    Ack,
    /// Says what became of a get, and carries its data.
    Reply,
    /// A request to combine the payload with the target's memory, with no answer.
    Atomic,
    /// The same, answered with [`Kind::Ack`].
    AckedAtomic,
    /// The same, answered with a [`Kind::Reply`] of the old values. An operand follows the data.
    Fetch,
}

impl Kind {
    /// The response that a request of this kind asks for.
    pub fn response(self) -> Option<Kind> {
        match self {
            Kind::AckedPut | Kind::AckedAtomic => Some(Kind::Ack),
            Kind::Get | Kind::Fetch => Some(Kind::Reply),
            Kind::Put | Kind::Atomic | Kind::Ack | Kind::Reply => None,
        }
    }

    /// Whether it is a request for an atomic operation.
    pub fn is_atomic(self) -> bool {
        matches!(self, Kind::Atomic | Kind::AckedAtomic | Kind::Fetch)
    }
}

/// The header of a request, or of the response to one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromZeros, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    /// What the message is.
    pub kind: Kind,
    /// Which of a process's four interfaces it is for.
    pub flavor: Flavor,
    /// In a response, how the request ended.
    pub failure: Failure,
    /// In a response, the list on which the request matched.
    pub list: List,
    /// In an atomic request, the operation.
    pub atomic: Atomic,
    /// The index into the target's portal table.
    pub portal: U32,
    /// The [`Pid`] of the receiver.
    pub target: U32,
    /// The [`Pid`] of the sender.
    pub source: U32,
    /// In a request, the sender's rank.
    pub rank: U32,
    /// In a request, the sender's user.
    pub uid: U32,
    /// The job's token.
    pub token: U64,
    /// The initiator's name for the operation, which a response repeats.
    pub operation: U64,
    /// What entries are matched against.
    pub match_bits: U64,
    /// The offset asked for; in a response, the one used.
    pub offset: U64,
    /// The length asked for; in a response, what was left of it after truncation.
    pub length: U64,
    /// The initiator's own word, which the target's event shows.
    pub data: U64,
}

const _: () = assert!(size_of::<Header>() <= link::MAX_HEADER);

impl Header {
    /// The header in `bytes`, if they are exactly one.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Self::try_read_from_bytes(bytes).ok()
    }

    /// The header as it travels.
    pub fn bytes(&self) -> &[u8] {
        self.as_bytes()
    }

    /// A put of `length` bytes to a node's mailbox.
    pub fn system_put(length: u64) -> Self {
        let system = Pid::SYSTEM.0.into();
        Self { kind: Kind::Put, target: system, source: system, length: length.into(), ..Self::new_zeroed() }
    }

    /// Whether this is a put to the mailbox.
    pub fn is_system_put(&self) -> bool {
        self.kind == Kind::Put && Pid(self.target.get()) == Pid::SYSTEM
    }

    /// How many bytes of data the message carries.
    pub(crate) fn data_len(&self) -> u64 {
        match self.kind {
            Kind::Get | Kind::Ack => 0,
            Kind::Fetch => self.length.get() + self.atomic.operand_len() as u64,
            _ => self.length.get(),
        }
    }

    /// Whether its length is one that its kind may have.
    pub(crate) fn is_valid(&self) -> bool {
        match self.kind.is_atomic() {
            true => self.atomic.is_valid(self.length.get(), self.kind == Kind::Fetch),
            false => self.length.get() <= limits::MESSAGE,
        }
    }

    /// How much of a window its response takes, if it asks for one. The target holds a copy of what a fetch found.
    pub(crate) fn weight(&self) -> Option<u32> {
        let copied = if self.kind == Kind::Fetch { self.length.get() } else { 0 };
        self.kind.response().map(|_| copied.div_ceil(limits::ORDERED_GET).max(1) as u32)
    }

    /// The request that it makes, coming from node `from`.
    pub(crate) fn request(&self, from: Nid) -> Request {
        let physical = ProcessId { major: from.0, minor: self.source.get() };
        Request {
            access: match self.kind {
                Kind::Get => Access::Get,
                Kind::Atomic | Kind::AckedAtomic => Access::Atomic(self.atomic),
                Kind::Fetch => Access::Fetch(self.atomic),
                _ => Access::Put,
            },
            portal: self.portal.get(),
            initiator: if self.flavor.is_logical() { ProcessId::rank(self.rank.get()) } else { physical },
            uid: self.uid.get(),
            match_bits: if self.flavor.is_matching() { self.match_bits.get() } else { 0 },
            offset: self.offset.get(),
            length: self.length.get(),
            data: self.data.get(),
        }
    }

    /// The response of `kind` that tells the sender of this request its `outcome`.
    pub(crate) fn response(&self, kind: Kind, outcome: Outcome) -> Self {
        Self {
            kind,
            flavor: self.flavor,
            failure: outcome.failure,
            list: outcome.list,
            target: self.source,
            source: self.target,
            token: self.token,
            operation: self.operation,
            offset: outcome.offset.into(),
            length: outcome.moved.into(),
            ..Self::new_zeroed()
        }
    }

    /// What this response says.
    pub(crate) fn outcome(&self) -> Outcome {
        Outcome { failure: self.failure, list: self.list, offset: self.offset.get(), moved: self.length.get() }
    }
}
