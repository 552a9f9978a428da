//! Multiboot2's boot information (the specification's version 2.0, section 3.6).

use super::{Handover, Screen, text, usable};
use crate::{Read, extent, field};
use qk_abi::pct::Phys;

/// What the loader leaves in `eax`.
pub const MAGIC: u32 = 0x36d7_6289;

/// The information and each tag start with two words, and tags are aligned to as much.
const HEADER: usize = 8;

// The types of tags.
const END: u32 = 0;
const COMMAND_LINE: u32 = 1;
const LOADER: u32 = 2;
const MODULE: u32 = 3;
const MEMORY_MAP: u32 = 6;
const FRAMEBUFFER: u32 = 8;
const EFI32_TABLE: u32 = 11;
const EFI64_TABLE: u32 = 12;
const OLD_RSDP: u32 = 14;
const NEW_RSDP: u32 = 15;

// The types of framebuffers, but for that with a palette.
const DIRECT_COLOUR: u8 = 1;
const TEXT: u8 = 2;

pub fn read(at: Phys, read: Read) -> Option<Handover> {
    let total: u32 = field(read(extent(at.0, HEADER as u64)), 0)?;
    let mut tags = read(extent(at.0, total.into())).get(HEADER..)?;
    let mut found = Handover::default();
    loop {
        let len = field::<u32>(tags, 4)? as usize;
        let body = tags.get(HEADER..len)?;
        match field(tags, 0)? {
            END => return Some(found),
            COMMAND_LINE => found.command_line = text(body),
            LOADER => found.loader = text(body),
            MODULE => {
                let [start, end]: [u32; 2] = field(body, 0)?;
                found.modules.push(extent(start.into(), end.checked_sub(start)?.into()));
            }
            MEMORY_MAP => found.memory = usable(body.get(8..)?, field::<u32>(body, 0)? as usize),
            FRAMEBUFFER => found.screen = screen(body),
            EFI32_TABLE | EFI64_TABLE => found.is_uefi = true,
            // The new one is the longer, and wins whichever comes first.
            OLD_RSDP | NEW_RSDP if body.len() > found.rsdp.len() => found.rsdp = body.into(),
            _ => {}
        }
        tags = tags.get(len.next_multiple_of(HEADER)..)?;
    }
}

fn screen(body: &[u8]) -> Option<Screen> {
    let (start, [pitch, width, height], [bits, kind]): (u64, [u32; 3], [u8; 2]) =
        (field(body, 0)?, field(body, 8)?, field(body, 20)?);
    let depth = u32::from(bits).div_ceil(8);
    let is_sound = start != 0 && depth > 0 && width.checked_mul(depth)? <= pitch;
    let screen = Screen { start: Phys(start), pitch, width, height, depth, is_text: kind == TEXT };
    (is_sound && (kind == DIRECT_COLOUR || kind == TEXT && depth == 2)).then_some(screen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec::Vec;
    use zerocopy::IntoBytes;

    fn information(tags: &[(u32, &[u8])]) -> Vec<u8> {
        let mut bytes = Vec::from([0; HEADER]);
        for (kind, body) in tags {
            bytes.extend([[*kind, (HEADER + body.len()) as u32].as_bytes(), body].concat());
            bytes.resize(bytes.len().next_multiple_of(HEADER), 0xff);
        }
        let total = bytes.len() as u32;
        bytes[..4].copy_from_slice(total.as_bytes());
        bytes
    }

    fn parse(bytes: &[u8]) -> Option<Handover> {
        read(Phys(0), &|wanted| &bytes[..bytes.len().min(wanted.len as usize)])
    }

    #[test]
    fn tags_are_read_in_any_order_and_unknown_ones_are_passed_over() {
        // Entries may be longer than the specification's.
        let map: [u64; 9] = [32, 1 << 20, 63 << 20, 1, 0, 8 << 20, 1 << 20, 4, 0];
        let framebuffer: [u32; 6] = [0, 0x40, 4096, 1000, 768, 0x0120];
        let bytes = information(&[
            (NEW_RSDP, &[2; 36]),
            (99, b"odd"),
            (COMMAND_LINE, b"nid=7\0"),
            (MODULE, [0x7000_0000u32, 0x7000_0123, 0].as_bytes()),
            (MEMORY_MAP, map.as_bytes()),
            (OLD_RSDP, &[1; 20]),
            (FRAMEBUFFER, framebuffer.as_bytes()),
            (EFI64_TABLE, &[0; 8]),
            (END, &[]),
        ]);
        let found = parse(&bytes).unwrap();
        assert_eq!((&found.command_line[..], &found.rsdp[..], found.is_uefi), ("nid=7", &[2; 36][..], true));
        assert_eq!(found.modules, [extent(0x7000_0000, 0x123)]);
        assert_eq!(found.memory, [extent(1 << 20, 7 << 20), extent(9 << 20, 55 << 20)]);
        let screen =
            Screen { start: Phys(0x40 << 32), pitch: 4096, width: 1000, height: 768, depth: 4, is_text: false };
        assert_eq!(found.screen, Some(screen));
        assert!((0..bytes.len()).all(|len| parse(&bytes[..len]).is_none()));
    }
}
