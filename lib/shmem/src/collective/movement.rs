//! The collectives that move data. Each checks that its buffers are symmetric, and so that they can be used.

use super::{Group, Means};
use crate::context::out_of_range;
use crate::fault::fatal;
use crate::team::{MAX_CAPACITY, Team};
use crate::transfer::{Strides, copy};
use arithmetic::{Element, Operation};
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;

/// Across nodes, how many members a broadcast's data has reached after a round for each that had it before.
const RADIX: u64 = 8;

impl Group<'_> {
    /// Combines `len` bytes that are zeros but for each member's own `part`, which it has at `source`.
    unsafe fn overlay(&self, team: &Team, dest: Option<*mut u8>, len: usize, source: *const u8, part: Range<usize>) {
        let mut bytes = MaybeUninit::<[u8; MAX_CAPACITY]>::uninit();
        let bytes = bytes.as_mut_ptr().cast::<u8>();
        let kernel = Operation::BitOr.kernel(Element::Bits, 1).expect("bits can be combined");
        // SAFETY: the caller has checked the buffers, and that `len` is within the team's capacity.
        unsafe {
            bytes.write_bytes(0, len);
            copy(bytes.add(part.start), source, part.len());
            team.combine(self.world, bytes, len, kernel);
            dest.inspect(|&dest| copy(dest, bytes, len));
        }
    }

    /// Copies `len` bytes from member `root` to the others, and to its own `dest` too if `to_root`.
    pub fn broadcast(&self, dest: *mut u8, source: *const u8, len: usize, root: c_int, to_root: bool) {
        let (world, size) = (self.world, self.members.size);
        let root_pe = self.members.get(root).unwrap_or_else(|| out_of_range(root, "broadcast's team or set", size));
        if len == 0 {
            return self.sync();
        }
        let to = world.memory.target(dest, len, "the destination of a broadcast");
        let from = world.memory.source(source, len, "the source of a broadcast");
        let is_root = root_pe == world.me;
        if let Some(team) = self.team_for(len) {
            let part = if is_root { 0..len } else { 0..0 };
            // SAFETY: the buffers have been checked.
            return unsafe { self.overlay(team, (to_root || !is_root).then_some(dest), len, source, part) };
        }
        // A tree whose last round is between neighbours, which are the likeliest to share a node.
        let (size, root) = (u64::from(size), root as u64);
        let radix = if self.is_on_one_node() { size.max(2) } else { RADIX };
        let distance = (u64::from(self.me) + size - root) % size;
        self.sync();
        if is_root && to_root && dest.cast_const() != source {
            // SAFETY: the buffers have been checked.
            unsafe { copy(dest, source, len) };
        }
        for step in (0..=(size - 1).max(1).ilog(radix)).rev().map(|round| radix.pow(round)) {
            let parent = distance - distance % (step * radix);
            if distance.is_multiple_of(step) && distance != parent {
                let pe = self.members.pe(((parent + root) % size) as u32);
                // SAFETY: likewise.
                unsafe { world.get(pe, if parent == 0 { from } else { to }, dest, len) };
            }
            self.sync();
        }
    }

    /// Gives every member the `len` bytes of each, in order.
    pub fn collect_equal(&self, dest: *mut u8, source: *const u8, len: usize) {
        let (world, total) = (self.world, len.saturating_mul(self.members.size as usize));
        if len == 0 {
            return self.sync();
        }
        world.memory.target(dest, total, "the destination of a collect");
        let from = world.memory.source(source, len, "the source of a collect");
        if let Some(team) = self.team_for(total) {
            let start = self.me as usize * len;
            // SAFETY: the buffers have been checked.
            return unsafe { self.overlay(team, Some(dest), total, source, start..start + len) };
        }
        self.sync();
        world.completely(|pending| {
            // SAFETY: likewise.
            self.in_turn()
                .for_each(|(index, pe)| unsafe { world.start_get(pending, pe, from, dest.add(index * len), len) });
        });
        self.sync();
    }

    /// The same, where each member has a length of its own.
    pub fn collect(&self, dest: *mut u8, source: *const u8, len: usize) {
        let world = self.world;
        let note = match self.means {
            Means::Team(team) => team.note(),
            Means::Array(array) => array,
        };
        // SAFETY: the note is this collective's to use.
        let set_note = |value: usize| unsafe { world.memory.own(note).cast::<usize>().write_unaligned(value) };
        set_note(len);
        self.sync();
        let mut lens = vec![0usize; self.members.size as usize];
        let into = lens.as_mut_ptr();
        world.completely(|pending| {
            for (index, pe) in self.in_turn() {
                // SAFETY: there is an element for each member.
                unsafe { world.start_get(pending, pe, note, into.add(index).cast(), size_of::<usize>()) };
            }
        });
        if let Some(&longest @ 1..) = lens.iter().max() {
            world.memory.target(
                dest,
                lens.iter().fold(0, |sum, &len| len.saturating_add(sum)),
                "the destination of a collect",
            );
            let from = world.memory.source(source, longest, "the source of a collect");
            let starts: Vec<_> = lens.iter().scan(0, |sum, len| Some(std::mem::replace(sum, *sum + len))).collect();
            world.completely(|pending| {
                for (index, pe) in self.in_turn().filter(|&(index, _)| lens[index] != 0) {
                    // SAFETY: the buffers have been checked.
                    unsafe { world.start_get(pending, pe, from, dest.add(starts[index]), lens[index]) };
                }
            });
        }
        self.sync();
        set_note(0);
    }

    /// Gives each member its own `count` elements of `size` bytes from every member. The strides are in elements.
    pub fn all_to_all(&self, dest: *mut u8, source: *const u8, strides: [isize; 2], count: usize, size: usize) {
        let world = self.world;
        if strides.iter().any(|&stride| stride < 1) {
            fatal!("the strides of an alltoalls must be at least 1, but are {} and {}", strides[0], strides[1]);
        } else if count == 0 {
            return self.sync();
        }
        let [local, remote] = strides.map(|stride| size.saturating_mul(stride as usize));
        let last = count.saturating_mul(self.members.size as usize) - 1;
        let span = |stride: usize| last.saturating_mul(stride).saturating_add(size);
        world.memory.target(dest, span(local), "the destination of an alltoall");
        let from = world.memory.source(source, span(remote), "the source of an alltoall");
        let (from, strides) = (from.add(self.me as usize * count * remote), Strides { size, count, local, remote });
        self.sync();
        world.completely(|pending| {
            for (index, pe) in self.in_turn() {
                // SAFETY: the buffers have been checked.
                unsafe { world.start_get_strided(pending, pe, from, dest.add(index * count * local), strides) };
            }
        });
        self.sync();
    }
}
