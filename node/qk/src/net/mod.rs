//! The network: the NIC, the link over it, and where arrivals go. No NIC is driven yet.

use crate::boot::Device;
use alloc::vec::Vec;
use link::Channel;
use qk_abi::boot::Settings;
use wire::Nid;
use wire::ending::Traffic;

/// Finds the NIC among `devices` and starts it.
pub fn init(_settings: &Settings, devices: &[Device]) {
    log!("no driver for {devices:x?}");
}

/// Takes what has arrived, and does what is due. The system core calls it.
pub fn poll() {}

/// Sends a control or I/O message, without waiting.
pub fn send_system(to: Nid, channel: Channel, message: Vec<u8>) {
    log!("cannot send {message:?} to {to} on {channel:?}");
}

/// The link's counts since the last call.
pub fn take_traffic() -> Traffic {
    Traffic::default()
}
