//! Reductions, whichever part of the result each member wants.
//!
//! The order of the operands depends only on the team's size and the vector's length, never on timing or on where a
//! buffer lies. So every member gets the same bits, and so does every run.

use super::board::FIRST_LINE;
use super::{Kernel, RADIX, Team};
use crate::space::Token;
use crate::span::Span;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null_mut;

/// Up to this many bytes go in a post with nothing else.
const SHORT: usize = 1 << 10;

/// How much of a vector that cannot be lent is copied to a slot at a time.
const WINDOW: usize = 64 << 10;

/// How much of each operand is combined at a time, so that the partial result stays in the nearest cache.
const BLOCK: usize = 4 << 10;

/// A member's slice of the work is a multiple of this, so that no two write one cache line.
const GRAIN: usize = 128;

/// One member's part in a reduction.
pub struct Reduction {
    /// The arithmetic.
    pub kernel: Kernel,
    /// Its operand, which is as long as every other member's.
    pub source: Span,
    /// The bytes of the result that it wants.
    pub wanted: Range<usize>,
    /// Where they go. It may be the start of `source`.
    pub target: *mut u8,
}

/// Where a member has this round's operand, and wants its result. Both tokens are for byte 0 of the vector, even if
/// only a later part is there.
#[derive(Clone, Copy)]
#[repr(C)]
struct Offer {
    source: Token,
    target: Token,
    wanted: [usize; 2],
    source_is_copy: bool,
    target_is_copy: bool,
}

/// An [`Offer`] as addresses in this process.
pub(super) struct View {
    source: usize,
    target: usize,
    wanted: Range<usize>,
}

impl Team {
    /// Combines every member's operand, and gives this one the part that it wants.
    ///
    /// # Safety
    /// The source can be read and the target written, and the kernel fits the source's length and `wanted`.
    #[inline]
    pub unsafe fn reduce(&mut self, reduction: &Reduction) {
        // SAFETY: the caller's promise.
        unsafe {
            if reduction.source.len > SHORT {
                self.reduce_in_slices(reduction);
            } else if self.size() <= RADIX {
                self.reduce_directly(reduction);
            } else {
                self.reduce_in_tree(reduction);
            }
        }
    }

    /// Everyone posts, and whoever wants some of the result works it out.
    #[inline(always)]
    unsafe fn reduce_directly(&mut self, Reduction { kernel, source, wanted, target }: &Reduction) {
        self.begin();
        // SAFETY: the caller's promise, and each peer posts as many bytes as we do.
        unsafe {
            self.post_bytes(*source);
            if !wanted.is_empty() {
                self.peers().for_each(|peer| _ = self.read(peer));
                self.all_have_begun();
                let operand = |member| if member == self.me { *source } else { self.slot(member).data() }.start;
                fold(
                    *kernel,
                    self.size(),
                    |member| operand(member).add(wanted.start),
                    Span::new(*target, wanted.len()),
                );
            }
        }
        self.finish();
    }

    /// Each member posts the result for its subtree, and member 0's post is the whole.
    unsafe fn reduce_in_tree(&mut self, Reduction { kernel, source, wanted, target }: &Reduction) {
        self.begin();
        let (partial, children) = (self.claim().part(0, source.len), self.children());
        children.clone().for_each(|child| _ = self.read(child));
        let operand = |index| if index == 0 { *source } else { self.slot(children.start + index - 1).data() }.start;
        // SAFETY: the caller's promise, and each child has posted as many bytes as we do.
        unsafe { fold(*kernel, 1 + children.len(), operand, partial) };
        self.post();
        if !wanted.is_empty() {
            // SAFETY: as above.
            unsafe { Span::new(*target, wanted.len()).fill_from(self.read(0).skip(wanted.start)) };
            self.all_have_begun();
        }
        self.finish();
    }

    /// Each member works out a slice from all the operands, and writes it to all who want it. If every buffer can be
    /// lent that is one round; otherwise there is one for each window.
    unsafe fn reduce_in_slices(&mut self, Reduction { kernel, source, wanted, target }: &Reduction) {
        let target = Span::new(*target, wanted.len());
        let lent_source = self.space.window.token(*source);
        // A result that moves down within the operand would overwrite what a peer has yet to read.
        let moves_down = target.start == source.start && wanted.start != 0;
        let lent_target = self.space.window.token(target).filter(|_| !moves_down);
        let mut start = 0;
        while start < source.len {
            self.begin();
            let data = self.claim();
            let copy = data.part(FIRST_LINE, WINDOW);
            let copy_token = self.space.window.shared_token(copy.start).back(start);
            let offer = Offer {
                source: lent_source.unwrap_or(copy_token),
                target: lent_target.map_or(copy_token, |token| token.back(wanted.start)),
                wanted: [wanted.start, wanted.end],
                source_is_copy: lent_source.is_none(),
                target_is_copy: lent_target.is_none() && !wanted.is_empty(),
            };
            // SAFETY: the source can be read, and the slot is claimed and aligned for an offer.
            unsafe {
                if offer.source_is_copy {
                    copy.fill_from(source.skip(start));
                }
                data.start.cast::<Offer>().write(offer);
            }
            self.exchange();
            let (any_copy, all_copies) = self.gather_views();
            let round = start..if any_copy { source.len.min(start + WINDOW) } else { source.len };
            let mine = overlap(&round, wanted);
            let result = target.part(mine.start.saturating_sub(wanted.start), mine.len());
            // SAFETY: the views cover the round, and their owners leave them alone until it is over.
            unsafe {
                if all_copies && self.size() <= 2 {
                    // Working out all that it wants costs each of a pair less than passing halves and waiting again.
                    let own = source.start as usize;
                    let operand = |member: usize| if member == self.me { own } else { self.views[member].source };
                    fold(*kernel, self.size(), |member| at(operand(member), mine.start), result);
                    self.finish();
                } else {
                    self.work_on(*kernel, slice(&round, self.me, self.size()));
                    self.finish();
                    self.barrier();
                    if offer.target_is_copy {
                        result.fill_from(copy.skip(mine.start - start));
                    }
                }
            }
            start = round.end;
        }
    }

    /// Reads every member's offer. Tells whether any has a copy in it, and whether every operand is one.
    fn gather_views(&mut self) -> (bool, bool) {
        self.space.refresh();
        self.views.clear();
        let (mut any_copy, mut all_copies) = (false, true);
        for member in 0..self.size() {
            // SAFETY: every member has posted an offer.
            let offer = unsafe { self.slot(member).data().start.cast::<Offer>().read() };
            any_copy |= offer.source_is_copy | offer.target_is_copy;
            all_copies &= offer.source_is_copy;
            let [source, target] = [offer.source, offer.target].map(|token| self.space.address(token) as usize);
            self.views.push(View { source, target, wanted: offer.wanted[0]..offer.wanted[1] });
        }
        (any_copy, all_copies)
    }

    /// Works out `slice` of the result, and delivers it. Nobody else touches that part of any view.
    unsafe fn work_on(&self, kernel: Kernel, slice: Range<usize>) {
        let wants_all = |view: &View| overlap(&slice, &view.wanted).len() == slice.len();
        // SAFETY: the caller's promise.
        unsafe {
            if let [a, b] = &self.views[..]
                && let Some((first, second)) = [(a, b), (b, a)].into_iter().find(|(first, _)| wants_all(first))
                && (wants_all(second) || overlap(&slice, &second.wanted).is_empty())
            {
                let also = if wants_all(second) { at(second.target, slice.start) } else { null_mut() };
                let [out, a, b] = [first.target, a.source, b.source].map(|vector| at(vector, slice.start));
                return kernel(out, also, a, b, slice.len());
            }
            let mut room = Block::uninit();
            for start in slice.clone().step_by(BLOCK) {
                let block = start..slice.end.min(start + BLOCK);
                let result = Span::new(room.as_mut_ptr().cast(), block.len());
                fold(kernel, self.size(), |member| at(self.views[member].source, start), result);
                for view in &self.views {
                    let part = overlap(&block, &view.wanted);
                    Span::new(at(view.target, part.start), part.len()).fill_from(result.skip(part.start - start));
                }
            }
        }
    }
}

#[repr(C, align(64))]
struct Aligned([u8; BLOCK]);
type Block = MaybeUninit<Aligned>;

/// Combines `count` operands from left to right. With more than two, the result is at most a [`BLOCK`] long.
#[inline(always)]
unsafe fn fold(kernel: Kernel, count: usize, operand: impl Fn(usize) -> *mut u8, result: Span) {
    debug_assert!(count <= 2 || result.len <= BLOCK);
    // SAFETY: the caller answers for the operands and the result, which may be one of them and so is written last.
    unsafe {
        match count {
            1 => result.fill_from(Span::new(operand(0), result.len)),
            2 => kernel(result.start, null_mut(), operand(0), operand(1), result.len),
            _ => {
                let mut room = Block::uninit();
                let partial = room.as_mut_ptr().cast();
                kernel(partial, null_mut(), operand(0), operand(1), result.len);
                (2..count - 1).for_each(|index| kernel(partial, null_mut(), partial, operand(index), result.len));
                kernel(result.start, null_mut(), partial, operand(count - 1), result.len);
            }
        }
    }
}

fn at(vector: usize, offset: usize) -> *mut u8 {
    vector.wrapping_add(offset) as *mut u8
}

/// The common part. If there is none, an empty range that starts no earlier than either.
fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// The part of `round` that falls to `member` of `size`.
fn slice(round: &Range<usize>, member: usize, size: usize) -> Range<usize> {
    let len = round.len().div_ceil(size).next_multiple_of(GRAIN);
    let start = round.start + member * len;
    overlap(round, &(start..start + len))
}
