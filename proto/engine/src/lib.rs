//! Portals matching.

#![no_std]
#![forbid(unsafe_code)]
