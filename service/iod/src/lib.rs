//! Serves the I/O that nodes forward.
