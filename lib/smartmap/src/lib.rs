//! The on-node fast path for MPI.
