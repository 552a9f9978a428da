//! The Portals 4.3 C interface, as `portals4.h` declares it. This crate holds no code and links nothing: `portals`
//! defines the functions, and its users link to the one `libportals.so`.

#![no_std]
#![expect(missing_docs, non_camel_case_types, reason = "the names are the specification's, which documents them")]

mod constants;
mod functions;
mod types;

pub use constants::*;
pub use functions::*;
pub use types::*;
