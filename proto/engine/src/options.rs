//! The options of portals, memory descriptors and entries. The numbers are those of `portals4.h`.

use bitflags::bitflags;
use zerocopy::{FromBytes, Immutable};

/// A portal's options (section 3.7.1).
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, Immutable)]
#[repr(transparent)]
pub struct PortalOptions(u32);

/// A memory descriptor's options (section 3.10.1).
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, Immutable)]
#[repr(transparent)]
pub struct DescriptorOptions(u32);

/// An entry's options (sections 3.11.1 and 3.12.1).
#[derive(Debug, Clone, Copy, PartialEq, Eq, FromBytes, Immutable)]
#[repr(transparent)]
pub struct EntryOptions(u32);

bitflags! {
    impl PortalOptions: u32 {
        /// A promise that every priority entry is used once.
        const ONLY_USE_ONCE = 1;
        /// A promise that every priority entry truncates.
        const ONLY_TRUNCATE = 1 << 1;
        /// Disable the portal rather than lose a message or an event.
        const FLOW_CONTROL = 1 << 2;
        /// Start disabled.
        const DISABLED = 1 << 3;
        /// Permits matching out of order, of which no use is made.
        const UNORDERED = 1 << 4;
    }

    impl DescriptorOptions: u32 {
        /// The memory is an I/O vector.
        const VECTOR = 1;
        /// Report failures only.
        const NO_SUCCESS_EVENT = 1 << 1;
        /// Do not report that a put's buffer is free.
        const NO_SEND_EVENT = 1 << 2;
        /// Permits reordering, of which no use is made.
        const UNORDERED = 1 << 3;
        /// The buffer of a short put may be reused as soon as the call returns.
        const VOLATILE = 1 << 4;
        /// Permits loss, of which no use is made.
        const UNRELIABLE = 1 << 5;
        /// Count the buffers that have become free.
        const COUNT_SEND = 1 << 6;
        /// Count replies.
        const COUNT_REPLY = 1 << 7;
        /// Count acknowledgements.
        const COUNT_ACK = 1 << 8;
        /// Count the bytes of those that succeed.
        const COUNT_BYTES = 1 << 9;
    }

    impl EntryOptions: u32 {
        /// The memory is an I/O vector.
        const VECTOR = 1;
        /// Allow puts.
        const PUT = 1 << 1;
        /// Allow gets.
        const GET = 1 << 2;
        /// Unlink after one message.
        const USE_ONCE = 1 << 3;
        /// On the overflow list, keep no headers.
        const NO_UNEXPECTED_HEADER = 1 << 4;
        /// A promise that the memory is mapped.
        const ACCESSIBLE = 1 << 5;
        /// Do not report linking.
        const NO_LINK_EVENT = 1 << 6;
        /// Do not report requests and searches.
        const NO_COMM_EVENT = 1 << 7;
        /// Do not report that a message for this entry disabled the portal.
        const NO_FLOW_CONTROL_EVENT = 1 << 8;
        /// Report only those requests, searches and overflows that fail.
        const NO_SUCCESS_EVENT = 1 << 9;
        /// Do not report overflows.
        const NO_OVERFLOW_EVENT = 1 << 10;
        /// Do not report unlinking and freeing.
        const NO_UNLINK_EVENT = 1 << 11;
        /// Count requests.
        const COUNT_COMM = 1 << 12;
        /// Count overflows, and what searches find.
        const COUNT_OVERFLOW = 1 << 13;
        /// Count the bytes of those that succeed.
        const COUNT_BYTES = 1 << 14;
        /// Place each message after the one before, whatever offset it asks for.
        const MANAGE_LOCAL = 1 << 16;
        /// Do not match a message that does not fit.
        const NO_TRUNCATE = 1 << 17;
        /// Start each locally managed message at a multiple of 8 bytes from the first.
        const MAY_ALIGN = 1 << 18;
        /// Leave room for each unexpected message whose header the entry takes.
        const SKIP_UNEXPECTED = 1 << 19;
    }
}
