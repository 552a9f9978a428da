//! The messages that yod, iod, the PCTs and linux-abi exchange, and the names for nodes, ranks and cores that every
//! crate shares. It holds types and their encoding only: no I/O and no clock.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod codec;
pub mod control;
pub mod ending;
pub mod hosted;
mod ids;
pub mod io;
pub mod job;
pub mod join;
mod map;
pub mod remains;
pub mod runtime;
pub mod smartmap;
pub mod tree;

pub use codec::{Bytes, DecodeError, MAX_MESSAGE, VERSION, decode, encode, encode_with_data};
pub use ids::{Core, Cores, JobId, Nid, Rank};
pub use map::{NodeRanks, RankMap, Run};
