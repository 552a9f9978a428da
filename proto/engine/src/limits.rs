//! What one interface can hold. Its tables grow as they are used, and stop early if memory is short.

/// Portals in the table.
pub const PORTALS: u32 = 256;

/// Entries on all lists.
pub const ENTRIES: u32 = 16 << 10;

/// Unexpected headers.
pub const HEADERS: u32 = 4 << 10;

/// Memory descriptors.
pub const DESCRIPTORS: u32 = 4 << 10;

/// Event queues.
pub const QUEUES: u32 = 64;

/// Events that a queue can be asked to hold.
pub const QUEUE_EVENTS: u64 = 1 << 24;

/// Counters.
pub const COUNTERS: u32 = 4 << 10;

/// Triggered operations that have not started.
pub const TRIGGERED: u32 = 1 << 10;

/// Regions in an I/O vector.
pub const REGIONS: u32 = 1 << 10;

/// Requests under way. One more waits for its turn.
pub const OPERATIONS: u32 = 1 << 10;

/// Bytes in a message.
pub const MESSAGE: u64 = 1 << 46;

/// Bytes in an atomic operation.
pub const ATOMIC: u64 = 512;

/// Bytes in a put whose buffer is free as soon as the call returns, if its descriptor asks for that.
pub const VOLATILE: u64 = 512;

/// Bytes in a get that are read as it arrives, so that no later put can change them.
pub const ORDERED_GET: u64 = 64;

/// Acknowledgements and replies that all the ranks of a node may await from one other node. One more waits its turn.
/// The reply to a fetch counts once for each [`ORDERED_GET`] bytes.
pub const WINDOW: u32 = 64;
