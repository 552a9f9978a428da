//! Descriptors, and the files that are served on the node.

use crate::syscall::Call;

/// The calls on descriptors and paths.
pub const CALLS: &[Call] = crate::calls![];

/// A process's descriptors, working directory and file creation mask.
#[derive(Default)]
pub struct Files {}
