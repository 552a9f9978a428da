//! Memory. Nothing is paged in on demand: whatever a process can reach has its frames already.

mod allocator;
mod frames;

pub use allocator::{Allocator, Reclaim, Usage};
pub use frames::{Frames, Pages};
