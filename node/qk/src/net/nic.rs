//! What the kernel needs of a network interface.

use link::Full;

/// An Ethernet interface.
pub trait Nic: Sync {
    /// The longest frame that it carries.
    fn max_frame(&self) -> usize;

    /// Has `fill` write a frame of `len` bytes, and sends it. Any core may call this at any time, and `fill` runs
    /// under no lock. Sending raises no interrupt.
    fn transmit(&self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<(), Full>;

    /// Gives `take` the frames that have come, at most `budget` of them, under no lock. Returns whether that was all.
    /// Only then does the next frame raise an interrupt.
    fn receive(&self, budget: usize, take: impl FnMut(&[u8])) -> bool;

    /// Whether a frame has come. Until the next [`receive`](Self::receive), none raises an interrupt.
    fn peek(&self) -> bool;

    /// Lowers its interrupt line.
    fn acknowledge(&self);
}
