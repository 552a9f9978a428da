//! MPI start-up: PMIx and PMI-1 servers.
