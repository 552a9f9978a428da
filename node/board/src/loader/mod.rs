//! What the boot loader hands over, by either protocol.

mod multiboot2;
mod pvh;

use crate::{Read, ram};
use alloc::{string::String, vec::Vec};
use qk_abi::pct::{Extent, Phys};

/// The type of usable memory in both protocols' maps, as in the BIOS's own.
const USABLE: u32 = 1;

/// How the kernel was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// As QEMU's `-kernel` starts it.
    Pvh,
    /// As GRUB does.
    Multiboot2,
}

/// A copy of all that the loader says, so that its memory can be used again.
#[derive(Debug, Default)]
pub struct Handover {
    /// The loader's name, if it gives one.
    pub loader: String,
    /// Whether the firmware is UEFI.
    pub is_uefi: bool,
    /// The usable memory, in order. The kernel and the modules lie in it.
    pub memory: Vec<Extent>,
    /// The boot modules.
    pub modules: Vec<Extent>,
    /// The kernel's command line.
    pub command_line: String,
    /// ACPI's root pointer, or nothing.
    pub rsdp: Vec<u8>,
    /// The screen, if the loader has left one ready.
    pub screen: Option<Screen>,
}

/// A screen's memory and its shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Screen {
    /// Where the top left is.
    pub start: Phys,
    /// The bytes from one row to the next.
    pub pitch: u32,
    /// In pixels, or in characters if it [`is_text`](Self::is_text).
    pub width: u32,
    /// In the same unit.
    pub height: u32,
    /// The bytes of one pixel or character.
    pub depth: u32,
    /// Whether it is in VGA's text mode.
    pub is_text: bool,
}

impl Protocol {
    /// The one whose loader leaves `magic` in `eax`. The PVH entry clears that register.
    pub fn of(magic: u32) -> Self {
        if magic == multiboot2::MAGIC { Self::Multiboot2 } else { Self::Pvh }
    }

    /// Reads what the loader left at `at`. `None` if it is not of this protocol.
    pub fn read(self, at: Phys, read: Read) -> Option<Handover> {
        match self {
            Self::Pvh => pvh::read(at, read),
            Self::Multiboot2 => multiboot2::read(at, read),
        }
    }
}

/// The usable memory of a map whose entries each start with an address, a length and a type.
fn usable(map: &[u8], entry_len: usize) -> Vec<Extent> {
    use crate::{extent, field};
    let entry = |bytes| Some((extent(field(bytes, 0)?, field(bytes, 8)?), field::<u32>(bytes, 16)? == USABLE));
    ram::usable(map.chunks_exact(entry_len.max(1)).filter_map(entry))
}

/// What comes before the first zero byte.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
