//! Taking from a stack what yod needs to unwind it.

use crate::{Memory, PAGE, rest_of_page};
use alloc::{vec, vec::Vec};
use syscalls::Sysno;
use wire::remains::{Code, Position, STACK_DEPTH, Trace};

const WORD: u64 = 8;

/// With these, a trace takes a few kilobytes at most.
const MAX_WORDS: usize = 1024;
const MAX_FILES: usize = 32;

/// The largest frame that is taken for one, rather than for a stack pointer gone wild.
const MAX_FRAME: u64 = 16 << 30;

/// The trace of a thread at `position`, in a process whose executable mappings are `code`, lowest first.
pub fn trace(position: Position, mut code: Vec<Code>, memory: &impl Memory) -> Trace {
    let find = |address: u64| {
        let at = code.partition_point(|code| code.range.end <= address);
        code.get(at).is_some_and(|code| code.range.contains(&address)).then_some(at)
    };
    let mut used = Vec::from_iter(find(position.pc));
    let (mut words, mut page) = (Vec::new(), vec![0; PAGE as usize]);
    let stack = position.sp..position.sp.saturating_add(STACK_DEPTH);
    let mut at = position.sp.checked_next_multiple_of(WORD).unwrap_or(stack.end);
    // After an overflow the first pages cannot be read, and later ones still can.
    while at < stack.end && words.len() < MAX_WORDS {
        let bytes = &mut page[..rest_of_page(at)];
        let readable = if memory(at, bytes) { bytes.as_chunks().0 } else { &[] };
        for (index, word) in (0..).zip(readable.iter().copied().map(u64::from_le_bytes)) {
            let file = find(word);
            if file.is_some() || stack.contains(&word) {
                words.push(((at - position.sp + index * WORD) as u32, word));
            }
            used.extend(file.filter(|file| !used.contains(file) && used.len() < MAX_FILES));
        }
        at = at.saturating_add(bytes.len() as u64);
    }
    words.truncate(MAX_WORDS);
    let mut indices = 0..;
    code.retain(|_| indices.next().is_some_and(|index| used.contains(&index)));
    code.shrink_to_fit();
    Trace { position, words, code }
}

/// Whether a fault at `address` means that the stack has run out: either the thread was pushing, or it has made a frame
/// whose bottom lies outside the stack.
pub fn has_overflowed(address: u64, Position { sp, .. }: Position, memory: &impl Memory) -> bool {
    let is_push = (sp.saturating_sub(PAGE)..sp.saturating_add(WORD)).contains(&address);
    is_push || (sp..sp.saturating_add(MAX_FRAME)).contains(&address) && !memory(sp, &mut [0])
}

/// Whether a process in system call `number` is only waiting for a child, which then says more of where its rank is.
pub fn waits_for_child(number: u64) -> bool {
    [Sysno::wait4, Sysno::waitid, Sysno::rt_sigsuspend].iter().any(|call| call.id() as u64 == number)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::copied;

    #[test]
    fn a_trace_keeps_only_what_unwinding_can_need() {
        let code = |start| Code { range: start..start + 0x1000, offset: 0, path: Default::default() };
        let mut stack = [7, 0x2010, 0x10_0020, 0x3000].map(u64::to_le_bytes).concat();
        stack.resize(PAGE as usize, 0);
        // The pointer has run off the stack.
        let position = Position { pc: 0x6000, sp: 0x10_0000 - 16, bp: 0 };
        let trace = trace(position, [0x2000, 0x4000, 0x6000].map(code).into(), &copied(0x10_0000, &stack));
        assert_eq!(trace.words, [(24, 0x2010), (32, 0x10_0020)]);
        assert_eq!(trace.code, [0x2000, 0x6000].map(code));
    }

    #[test]
    fn an_overflow_is_told_from_a_stray_pointer() {
        let overflowed =
            |address, sp| has_overflowed(address, Position { pc: 0, sp, bp: 0 }, &copied(1 << 40, &[0; 64]));
        assert!(overflowed((1 << 40) - 8, 1 << 40) && overflowed((1 << 40) - 9000, (1 << 40) - 80_000));
        assert!(!overflowed(16, 1 << 40) && !overflowed((1 << 40) + 9000, 1 << 40));
    }
}
