//! A station on a simulated Ethernet, with virtual time.

mod hostile;
mod lan;
mod leases;
mod neighbours;
