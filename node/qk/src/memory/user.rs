//! Reaching user memory from any core, by its page tables.

use super::Frames;
use core::sync::atomic::{AtomicU32, AtomicU64};
use linux_abi::platform::{Access, BadAddress};

/// Memory that user code addresses. A copy that fails may have done the pages before the bad one.
pub trait UserMemory {
    /// The frames behind `address` if they allow `access`: as much of `len` as lies in that page.
    fn frames(&self, address: u64, len: u64, access: Access) -> Result<Frames<'_>, BadAddress>;

    /// Calls `visit` with each page's part of a range, and that part's offset in the range.
    #[inline]
    fn each_page(
        &self,
        address: u64,
        len: usize,
        access: Access,
        mut visit: impl FnMut(Frames, usize),
    ) -> Result<(), BadAddress> {
        let mut done = 0;
        while done < len {
            let frames = self.frames(address.wrapping_add(done as u64), (len - done) as u64, access)?;
            visit(frames, done);
            done += frames.len();
        }
        Ok(())
    }

    /// Copies from user memory.
    fn copy_in(&self, address: u64, bytes: &mut [u8]) -> Result<(), BadAddress> {
        self.each_page(address, bytes.len(), Access::READ, |frames, at| frames.read(&mut bytes[at..]))
    }

    /// Copies to user memory.
    fn copy_out(&self, address: u64, bytes: &[u8]) -> Result<(), BadAddress> {
        self.each_page(address, bytes.len(), Access::WRITE, |frames, at| frames.write(&bytes[at..]))
    }

    /// The aligned, writable word at `address`.
    fn word(&self, address: u64) -> Result<&AtomicU32, BadAddress> {
        self.frames(address, 4, Access::WRITE)?.word().ok_or(BadAddress)
    }

    /// The aligned, writable counter at `address`.
    fn counter(&self, address: u64) -> Result<&AtomicU64, BadAddress> {
        self.frames(address, 8, Access::WRITE)?.counter().ok_or(BadAddress)
    }
}
