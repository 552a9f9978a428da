//! The PCT's main on QK.

#![no_std]
