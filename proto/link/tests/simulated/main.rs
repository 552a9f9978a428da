//! The link on virtual time.

mod properties;
mod scenarios;
mod world;
