//! Random bytes, from the seed that the node was booted with.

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
