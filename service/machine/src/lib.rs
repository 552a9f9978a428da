//! Nodes and the switch between them.

pub mod network;
