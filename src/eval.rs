//! The exact loss of a whole split, and the figures that follow from it.

use serde::Serialize;

use crate::baseline::Baselines;
use crate::dataset::CountedText;
use crate::model::Predictor;
use crate::tokenizer::Vocabulary;

/// Past this share of unknown tokens, a loss says more about `<unk>` than about the text.
const MANY_UNKNOWN: f64 = 0.05;

/// How well one checkpoint predicts one text.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    /// The step at which the checkpoint was saved.
    pub step: u64,
    /// How many tokens were predicted.
    pub pairs: u64,
    /// The mean of -ln p(target), in nats.
    pub loss: f64,
    /// exp(loss).
    pub perplexity: f64,
    /// The summed loss in bits, over the text's length in UTF-8. It compares across tokenizers.
    pub bits_per_byte: f64,
    /// Whether the tokens give the text back. If not, `bits_per_byte` flatters the model.
    pub lossless: bool,
    /// The share of the predicted tokens that are `<unk>`.
    pub unknown_rate: f64,
    /// The losses of counted models on the same pairs.
    pub baselines: Baselines,
}

impl Evaluation {
    /// Scores `scored`, which must have a pair.
    pub fn new(
        predictor: &Predictor,
        step: u64,
        scored: &CountedText,
        vocabulary: Vocabulary,
    ) -> Self {
        let (loss, pairs) = (predictor.loss(&scored.pairs), scored.pairs.total());
        Self {
            step,
            pairs,
            loss,
            perplexity: loss.exp(),
            bits_per_byte: loss * pairs as f64 / std::f64::consts::LN_2 / scored.text.bytes as f64,
            lossless: scored.text.lossless,
            unknown_rate: scored.pairs.target_share(vocabulary.unknown),
            baselines: Baselines::new(predictor.training_pairs(), &scored.pairs),
        }
    }
}

/// A warning, if so many of the tokens of `text` are unknown that its loss misleads.
pub fn unknown_warning(unknown_rate: f64, text: &str) -> Option<String> {
    (unknown_rate > MANY_UNKNOWN).then(|| {
        format!(
            "{:.1}% of the {text} tokens are unknown, and all of those count as one easy token, \
             which flatters \
             the loss. tokenizer.kind = \"bpe\" or \"byte\" has no unknown tokens",
            100.0 * unknown_rate
        )
    })
}
