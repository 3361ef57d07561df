//! Random numbers from one seed, in named streams. A generator is derived from its seed, stream and
//! index, so a checkpoint has no random state to save.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// What the numbers are for. Never change these values: saved runs need them to resume exactly.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Split = 0,
    Weights = 1,
    Batch = 2,
    Sample = 3,
}

/// The generator for one `index` of a stream, such as the number of a step or of a sample.
pub(crate) fn generator(seed: u64, stream: Stream, index: u64) -> ChaCha8Rng {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&seed.to_le_bytes());
    key[8] = stream as u8;
    let mut generator = ChaCha8Rng::from_seed(key);
    generator.set_stream(index);
    generator
}
