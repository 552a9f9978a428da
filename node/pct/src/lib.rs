//! The Process Control Thread's policy.

#![no_std]
#![forbid(unsafe_code)]
