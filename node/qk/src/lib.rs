//! The Quintessential Kernel.

#![no_std]
