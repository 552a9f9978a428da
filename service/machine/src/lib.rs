//! Nodes and the switch between them.
