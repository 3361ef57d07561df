//! The whole model as one V x V tensor of log-probabilities, in a safetensors file.

use std::io::{self, Write};
use std::sync::Arc;

use safetensors::Dtype;

use super::in_parts::write_parts;
use crate::error::{Error, Result};
use crate::language_model::LanguageModel;
use crate::model::Predictor;
use crate::support::container::write_header;
use crate::support::display::{grouped, size};

/// At this V the file is 4.3 GB, and it grows with the square of V.
const LARGEST_VOCABULARY: usize = 32_768;

/// One f32 tensor, `log_probs`, whose `[i, j]` is ln p(j | i).
pub struct Dense(Arc<Predictor>);

impl Dense {
    /// Refuses a vocabulary whose square is too large.
    pub fn new(model: &LanguageModel) -> Result<Self> {
        let vocab_size = model.vocabulary().size as u64;
        if vocab_size > LARGEST_VOCABULARY as u64 {
            return Err(Error::TooLarge(format!(
                "a dense tensor for V = {} would be {}, and the limit is V = {}: export arpa, or \
                 read the run's own best.safetensors",
                grouped(vocab_size),
                size(4 * vocab_size * vocab_size),
                grouped(LARGEST_VOCABULARY as u64),
            )));
        }
        Ok(Self(model.predictor.clone()))
    }

    /// Writes the file.
    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let vocab_size = self.0.training_pairs().vocab_size();
        write_header(file, None, [("log_probs", Dtype::F32, [vocab_size, vocab_size].as_slice())])?;
        write_parts(file, 0..vocab_size as u32, |input, bytes| {
            let row = self.0.row(input);
            bytes.extend(row.into_iter().flat_map(|value| (value as f32).to_le_bytes()));
            Ok(())
        })
    }
}
