//! Ranks runs by bits per byte, the one figure that means the same under every tokenizer.

use std::path::PathBuf;

use serde::Serialize;

use crate::config::{ModelConfig, TokenizerKind};
use crate::corpus::Split;
use crate::display::counted;
use crate::error::{Error, Result};
use crate::language_model::Evaluation;
use crate::run::Run;
use crate::train::Checkpoint;

/// One run's best checkpoint, on the shared text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The run's folder.
    pub run: String,
    /// What its tokens are.
    pub tokenizer: TokenizerKind,
    /// V.
    pub vocab_size: usize,
    /// Its kind and rank.
    pub model: ModelConfig,
    /// Its figures.
    #[serde(flatten)]
    pub evaluation: Evaluation,
}

/// The runs at `paths`, best first. Those with lossy tokenizers predict less than the whole text,
/// so they come after all the others.
pub fn compare(paths: &[PathBuf], split: Split) -> Result<Vec<Entry>> {
    let (mut entries, mut shared_text) = (Vec::new(), None);
    for path in paths {
        let run = Run::open(path)?;
        let evaluation = run.evaluate(Checkpoint::Best, split)?;
        let text = &run.dataset()[split].text;
        let first = shared_text.get_or_insert_with(|| text.clone());
        if text.fingerprint.is_none() || text.fingerprint != first.fingerprint {
            return Err(Error::Incomparable(format!(
                "{} and {} do not hold out the same {split} text ({} and {}), so their losses \
                 cannot be compared: \
                 train them with the same [data] settings, or evaluate each on one file",
                paths[0].display(),
                path.display(),
                counted(first.bytes, "byte"),
                counted(text.bytes, "byte"),
            )));
        }
        let vocabulary = run.tokenizer().vocabulary();
        entries.push(Entry {
            run: path.display().to_string(),
            tokenizer: vocabulary.kind,
            vocab_size: vocabulary.size,
            model: run.config().model.clone(),
            evaluation,
        });
    }
    entries.sort_by(|Entry { evaluation: a, .. }, Entry { evaluation: b, .. }| {
        b.lossless.cmp(&a.lossless).then(a.bits_per_byte.total_cmp(&b.bits_per_byte))
    });
    Ok(entries)
}
