//! One seed, named streams. Nothing random has state to save: it is addressed, not replayed.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// What the numbers are for. Saved runs resume with these values, so they never change.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Split = 0,
    Weights = 1,
    Batch = 2,
    Sample = 3,
}

/// The generator for use number `index` (a step, a sample) of a stream.
pub(crate) fn generator(seed: u64, stream: Stream, index: u64) -> ChaCha8Rng {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&seed.to_le_bytes());
    key[8] = stream as u8;
    let mut generator = ChaCha8Rng::from_seed(key);
    generator.set_stream(index);
    generator
}
