//! The programs that users run on the service side. They carry the node image within them.

mod image;
pub mod kit;
mod units;
pub mod yod;
