//! What a program has made of its blocks with `mprotect` and `mmap`, as the kernel lists it.

use crate::span::Span;
use std::ffi::c_int;
use std::fs::File;
use std::io::Read;

/// More than a line of the list has before its path.
const LINE_HEAD: usize = 128;

/// Visits each part of `extent` that is a shared mapping of `inode`, with its protection. Without `/proc` that is taken
/// to be all of it. Nothing is allocated, so the child of a `fork` may call this.
pub fn for_each_part(extent: Span, inode: u64, mut visit: impl FnMut(Span, c_int)) {
    let Ok(mut list) = File::open("/proc/self/maps") else { return visit(extent, libc::PROT_READ | libc::PROT_WRITE) };
    let (mut chunk, mut line, mut len) = ([0; 1024], [0; LINE_HEAD], 0);
    while let Ok(count @ 1..) = list.read(&mut chunk) {
        for &byte in &chunk[..count] {
            if byte == b'\n' {
                if let Some((part, access)) = parse(&line[..std::mem::take(&mut len)], extent, inode) {
                    visit(part, access);
                }
            } else if len < LINE_HEAD {
                line[len] = byte;
                len += 1;
            }
        }
    }
}

/// Reads `START-END PERMISSIONS OFFSET DEVICE INODE PATH`.
fn parse(line: &[u8], extent: Span, inode: u64) -> Option<(Span, c_int)> {
    let mut fields = line.utf8_chunks().next()?.valid().split(' ');
    let ((start, end), permissions) = (fields.next()?.split_once('-')?, fields.next()?);
    let start = usize::from_str_radix(start, 16).ok()?.max(extent.start as usize);
    let end = usize::from_str_radix(end, 16).ok()?.min(extent.start as usize + extent.len);
    let rights = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    let access = rights.iter().filter(|(letter, _)| permissions.contains(*letter)).map(|(_, right)| right).sum();
    (start < end && permissions.ends_with('s') && fields.nth(2)?.parse() == Ok(inode))
        .then(|| (Span::new(start as *mut u8, end - start), access))
}
