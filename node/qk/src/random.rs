//! Random bytes, from the seed that the node was booted with or else from the processor.

use crate::cpu::CPUID;
use core::arch::x86_64::{_rdrand64_step, _rdseed64_step};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use spin::{Mutex, Once};

static GENERATOR: Once<Mutex<ChaCha20Rng>> = Once::new();

/// Seeds the generator.
pub fn init(seed: [u8; 32]) {
    GENERATOR.call_once(|| Mutex::new(ChaCha20Rng::from_seed(seed)));
}

/// Fills `bytes`.
pub fn fill(bytes: &mut [u8]) {
    GENERATOR.wait().lock().fill_bytes(bytes);
}

/// A seed for a node that was given none. Every real node boots the same image, again and again, and the link must
/// never repeat a connection's number.
pub fn seed_from_processor() -> [u8; 32] {
    /// Each instruction may fail for a while, when all cores have drained its source.
    const TRIES: usize = 1000;
    let draw = |is_present: bool, step: unsafe fn(&mut u64) -> i32| {
        let mut word = 0;
        // SAFETY: CPUID says that the processor has the instruction. Some faulty ones always give all ones, or zero.
        let is_drawn = |_| unsafe { step(&mut word) } == 1 && word != 0 && word != u64::MAX;
        (is_present && (0..TRIES).any(is_drawn)).then_some(word)
    };
    let mut seed = [0; 32];
    for bytes in seed.as_chunks_mut().0 {
        let words = [draw(CPUID.has_rdseed(), _rdseed64_step), draw(CPUID.has_rdrand(), _rdrand64_step)];
        let word = words.into_iter().flatten().reduce(|one, other| one ^ other);
        *bytes = word.expect("the processor has neither RDSEED nor RDRAND that works").to_le_bytes();
    }
    seed
}
