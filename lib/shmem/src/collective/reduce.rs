//! Reductions. Every member gets exactly the same result, and the same one in every run with the same placement.

use super::{Group, Means};
use crate::memory::Place;
use crate::transfer::copy;
use arithmetic::Kernel;
use std::ops::Range;
use std::ptr::null_mut;

/// Data is split at multiples of this, which holds whole elements of every type, and is a cache line.
const GRAIN: usize = 64;

/// On one node, longer data than this is split among the members, even if it would fit in an exchange.
const MOST_EXCHANGED_ON_NODE: usize = 512;

/// Across nodes, splitting costs a message to every member, so a team makes one more exchange for each this many.
const MEMBERS_AN_EXCHANGE: usize = 16;

/// The least that is worth a member's while, on one node and across nodes.
const LEAST_SLICES: [usize; 2] = [512, 16 << 10];

/// A slice is reduced in pieces that stay in the cache.
const PIECE: usize = 256 << 10;

impl Group<'_> {
    /// Combines the members' `len` bytes at `source` into each one's `dest`, which may be the same.
    pub fn reduce(&self, dest: *mut u8, source: *const u8, len: usize, kernel: Kernel) {
        let (world, size, is_near) = (self.world, self.members.size as usize, self.is_on_one_node());
        if len == 0 {
            return self.sync();
        }
        let to = world.memory.target(dest, len, "the destination of a reduction");
        let from = world.memory.source(source, len, "the source of a reduction");
        if let Means::Team(team) = self.means {
            let each = team.capacity() / GRAIN * GRAIN;
            let most = if is_near { MOST_EXCHANGED_ON_NODE } else { each * (1 + size / MEMBERS_AN_EXCHANGE) };
            if len <= most || size == 1 {
                // SAFETY: the buffers have been checked.
                unsafe {
                    copy(dest, source, len);
                    (0..len).step_by(each).for_each(|at| team.combine(world, dest.add(at), each.min(len - at), kernel));
                }
                return;
            }
        }
        // Each member does one slice for all. Nobody else reads that part of any source, so it can work in place.
        let slice = len.div_ceil(size).next_multiple_of(GRAIN).max(LEAST_SLICES[usize::from(!is_near)]);
        let start = len.min(slice * self.me as usize);
        let end = len.min(start + slice);
        self.sync();
        let mut buffer = Vec::new();
        for at in (start..end).step_by(PIECE) {
            // SAFETY: the buffers have been checked.
            unsafe { self.reduce_piece(to, from, at..end.min(at + PIECE), kernel, &mut buffer) };
        }
        self.sync();
    }

    /// Reduces these `bytes` of every member's source into every member's destination.
    unsafe fn reduce_piece(&self, to: Place, from: Place, bytes: Range<usize>, kernel: Kernel, buffer: &mut Vec<u8>) {
        let (world, memory) = (self.world, &self.world.memory);
        let (to, from, len) = (to.add(bytes.start), from.add(bytes.start), bytes.len());
        let last = self.members.pe(self.me.checked_sub(1).unwrap_or(self.members.size - 1));
        let (result, mut so_far) = (memory.own(to), memory.own(from));
        // SAFETY: the caller has checked both places, and the buffer is given room before it is used.
        unsafe {
            if last == world.me {
                return copy(result, so_far, len);
            }
            // The last pass writes the last member's result too, which saves a copy.
            let also = memory.direct(last, to);
            for (_, pe) in self.in_turn().skip(1) {
                let theirs = memory.direct(pe, from).unwrap_or_else(|| {
                    buffer.reserve(len);
                    world.get(pe, from, buffer.as_mut_ptr(), len);
                    buffer.as_mut_ptr()
                });
                kernel(result, also.filter(|_| pe == last).unwrap_or(null_mut()), so_far, theirs, len);
                so_far = result;
            }
            world.completely(|pending| {
                let others = self.in_turn().skip(1).filter(|&(_, pe)| pe != last || also.is_none());
                others.for_each(|(_, pe)| world.start_put(pending, pe, to, result, len));
            });
        }
    }
}
