//! Where a loss comes from: the probability of a text, and of each of its tokens.

use std::collections::HashMap;
use std::f64::consts::LN_2;
use std::ops::Range;

use serde::{Serialize, Serializer};

use super::extras::Spelled;
use super::trained::LanguageModel;
use crate::config::Format;
use crate::corpus::{Chunk, Content, CorpusFile, Reader, Span};
use crate::dataset::FIRST_TOKEN;
use crate::error::{Error, Result, Warning};
use crate::support::display::visible;
use crate::support::parallel;
use crate::tokenizer::{Measured, SpanEncoder};

/// Enough short texts to outweigh the cost of handing them to a thread.
pub(crate) const TEXTS_IN_A_TASK: usize = 64;

/// The figures of one text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// How many of its tokens were predicted.
    pub pairs: u64,
    /// Their mean loss. Continuous text of one token has no pair, and so no loss.
    pub loss: Option<f64>,
    /// exp(loss).
    pub perplexity: Option<f64>,
    /// ln of the probability of all the predicted tokens together.
    pub log_probability: f64,
    /// How many tokens it has: those that were predicted, and any first one that was given.
    #[serde(skip)]
    pub token_count: u64,
    /// How many of those are `<unk>`.
    pub unknown: u64,
    /// The bits needed to encode the text, divided by its length in UTF-8. It pays for first tokens
    /// and spells unknown ones, so it is the figure to rank texts by.
    pub bits_per_byte: f64,
    /// Whether `bits_per_byte` pays for the whole text.
    pub complete: bool,
}

/// A text, token by token. It stores the IDs, and computes each token's figures on demand.
pub struct Explanation {
    /// The text's figures.
    pub score: Score,
    model: LanguageModel,
    ids: Vec<u32>,
    text: EncodedText,
}

/// One token.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Token {
    /// Its ID.
    pub id: u32,
    /// Its text.
    pub token: String,
    /// For `<unk>`, the text that it stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
}

/// One prediction.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TokenScore {
    /// The token that actually came next.
    #[serde(flatten)]
    pub token: Token,
    /// The probability that the model gave it.
    pub probability: f64,
    /// -ln of that.
    pub loss: f64,
    /// The token that the model thought likeliest.
    pub expected: Token,
    /// The probability of `expected`.
    pub expected_probability: f64,
}

/// What is known of an encoded text. Its IDs are in a separate list, which texts may share.
#[derive(Default)]
pub(super) struct EncodedText {
    /// Each document's range in the list of IDs. No pair spans two documents.
    documents: Vec<Range<usize>>,
    measured: Measured,
    /// The cost of its first tokens and of what was spelled.
    extra_nats: f64,
    /// The text behind each `<unk>`, after its index in the list of IDs. `None` if not wanted.
    unknown_texts: Option<Vec<(usize, String)>>,
}

impl LanguageModel {
    /// Scores `text`, read as a plain file of the corpus would be.
    pub fn score(&self, text: &str) -> Result<Score> {
        Ok(self.explain(text)?.score)
    }

    /// The same for each of `texts`, on all cores. An empty text has no score.
    pub fn score_each(&self, texts: &[impl AsRef<str> + Sync]) -> Result<Vec<Option<Score>>> {
        let reader = self.reader_of_any_text();
        let read = |text: &str| reader.read_whole(&CorpusFile::of_text(text));
        let tasks = parallel::map(texts.chunks(TEXTS_IN_A_TASK), |texts| {
            let chunks =
                texts.iter().map(|text| read(text.as_ref())).collect::<Result<Vec<_>>>()?;
            let scores = self.score_spans(chunks.iter().map(Chunk::spans))?;
            Ok(Vec::from_iter(
                chunks.iter().zip(scores).map(|(chunk, score)| chunk.spans().next().map(|_| score)),
            ))
        });
        Ok(tasks.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }

    /// [`Self::score`], with each token's part in it.
    pub fn explain(&self, text: &str) -> Result<Explanation> {
        self.explain_file(&CorpusFile::of_text(text), &self.reader_of_any_text())
    }

    /// A text to score may well be JSON or a web page, so its format is not guessed.
    fn reader_of_any_text(&self) -> Reader {
        let mut reader = self.setup.reader();
        reader.data.format = Format::Text;
        reader
    }

    /// A warning, if the share of `unknown` tokens is high enough to make a text's figures mislead.
    pub fn unknown_warning(&self, unknown: u64, token_count: u64) -> Option<Warning> {
        self.setup.unknown_warning(unknown as f64 / token_count as f64, "the text")
    }

    /// Reads all of `file`, and scores it as one.
    pub(crate) fn explain_file(&self, file: &CorpusFile, reader: &Reader) -> Result<Explanation> {
        let mut ids = Vec::new();
        let text = self.encode_text(&reader.read_whole(file)?, &mut ids)?;
        if text.documents.is_empty() {
            return Err(Error::TooShort(format!(
                "there is nothing to score in {}",
                file.path.display()
            )));
        }
        let score = self.summed(&text, &ids, &self.token_log_probs(&ids)?);
        Ok(Explanation { score, model: self.clone(), ids, text })
    }

    /// Scores each of some texts that have been read already. Their pairs are looked up together,
    /// which is faster.
    pub(crate) fn score_spans<'a>(
        &self,
        texts: impl Iterator<Item = impl IntoIterator<Item = (Span, Content<'a>)>> + Clone,
    ) -> Result<Vec<Score>> {
        let encoder = &mut self.tokenizer().encoder_for(texts.clone().flatten());
        let mut ids = Vec::new();
        let texts = texts
            .map(|spans| self.encode_spans(encoder, spans, &mut ids, EncodedText::default()))
            .collect::<Result<Vec<_>>>()?;
        let log_probs = self.token_log_probs(&ids)?;
        Ok(texts.iter().map(|text| self.summed(text, &ids, &log_probs)).collect())
    }

    /// Appends the IDs of `whole`, and keeps the text behind each `<unk>`.
    pub(super) fn encode_text(&self, whole: &Chunk, ids: &mut Vec<u32>) -> Result<EncodedText> {
        let encoder = &mut self.tokenizer().encoder_for(whole.spans());
        let empty = EncodedText { unknown_texts: Some(Vec::new()), ..EncodedText::default() };
        self.encode_spans(encoder, whole.spans(), ids, empty)
    }

    /// Appends the IDs of `spans`, each of which is a whole text, and adds them to `text`.
    fn encode_spans<'a>(
        &self,
        encoder: &mut SpanEncoder,
        spans: impl IntoIterator<Item = (Span, Content<'a>)>,
        ids: &mut Vec<u32>,
        mut text: EncodedText,
    ) -> Result<EncodedText> {
        let vocabulary = self.vocabulary();
        for (span, content) in spans {
            let start = ids.len();
            let mut spelled = Spelled::new(self.extra_costs(), text.unknown_texts.is_some());
            encoder.encode(span, content, ids, &mut spelled, &mut text.measured)?;
            let first = ids.get(start).filter(|_| vocabulary.boundary.is_none());
            text.extra_nats +=
                spelled.nats + first.map_or(0.0, |&first| spelled.costs.of(FIRST_TOKEN, first));
            text.documents.push(start..ids.len());
            // A tokenizer that changes text can hide what an `<unk>` stands for.
            let places = (start..ids.len()).filter(|&place| Some(ids[place]) == vocabulary.unknown);
            if let Some((kept, found)) = text.unknown_texts.as_mut().zip(spelled.unknown_texts)
                && places.clone().count() == found.len()
            {
                kept.extend(places.zip(found));
            }
        }
        Ok(text)
    }

    /// The score of `text`. `log_probs[i]` is ln p of `ids[i + 1]`.
    fn summed(&self, text: &EncodedText, ids: &[u32], log_probs: &[f64]) -> Score {
        let vocabulary = self.vocabulary();
        let mut pairs = 0;
        let mut log_probability = 0.0;
        for place in text.predicted() {
            pairs += 1;
            log_probability += log_probs[place - 1];
        }
        let mut token_count = 0;
        let mut unknown = 0;
        for document in &text.documents {
            // An opening boundary is no token of the text.
            let tokens = &ids[document.clone()][usize::from(vocabulary.boundary.is_some())..];
            token_count += tokens.len() as u64;
            unknown += tokens.iter().filter(|&&id| Some(id) == vocabulary.unknown).count() as u64;
        }
        let loss = (pairs > 0).then(|| (0.0 - log_probability) / pairs as f64);
        Score {
            pairs,
            loss,
            perplexity: loss.map(f64::exp),
            log_probability,
            token_count,
            unknown,
            bits_per_byte: (text.extra_nats - log_probability) / LN_2 / text.measured.bytes as f64,
            complete: self.omission(text.measured.fidelity.omission()).is_none(),
        }
    }

    pub(super) fn token(&self, id: u32) -> Token {
        let is_boundary = Some(id) == self.vocabulary().boundary;
        let whole = String::from_utf8(self.tokenizer().token(id)).ok().filter(|_| !is_boundary);
        Token { id, token: whole.unwrap_or_else(|| self.tokenizer().label(id)), stands_for: None }
    }

    /// The token at `place` among the `ids` of `text`.
    pub(super) fn token_at(&self, text: &EncodedText, ids: &[u32], place: usize) -> Token {
        let unknown = text.unknown_texts.as_deref().unwrap_or_default();
        let found = unknown.binary_search_by_key(&place, |&(place, _)| place).ok();
        Token { stands_for: found.map(|at| unknown[at].1.clone()), ..self.token(ids[place]) }
    }
}

impl EncodedText {
    /// The places of the tokens that a pair predicts.
    fn predicted(&self) -> impl Iterator<Item = usize> {
        self.documents.iter().flat_map(|document| document.start + 1..document.end)
    }
}

impl Token {
    /// Its text with invisible characters made visible, then for `<unk>` the text that it stands
    /// for.
    pub fn label(&self, model: &LanguageModel) -> String {
        let behind =
            self.stands_for.as_ref().map(|text| format!(" ({})", visible(text.as_bytes())));
        model.tokenizer().label(self.id) + &behind.unwrap_or_default()
    }
}

impl Explanation {
    /// The first token of continuous text, which no pair predicts. It is `None` for a document,
    /// whose first token is predicted from the boundary.
    pub fn given(&self) -> Option<Token> {
        let is_continuous = self.model.vocabulary().boundary.is_none();
        (is_continuous && !self.ids.is_empty())
            .then(|| self.model.token_at(&self.text, &self.ids, 0))
    }

    /// The predicted tokens.
    pub fn tokens(&self) -> impl Iterator<Item = TokenScore> {
        let predictor = &self.model.predictor;
        let mut likeliest = HashMap::new();
        self.text.predicted().map(move |place| {
            let input = self.ids[place - 1];
            let (expected, expected_log_probability) = *likeliest
                .entry(input)
                .or_insert_with(|| predictor.likeliest(input, 1, |_| true)[0]);
            let log_probability = predictor.log_probability(input, self.ids[place]);
            TokenScore {
                token: self.model.token_at(&self.text, &self.ids, place),
                probability: log_probability.exp(),
                loss: 0.0 - log_probability,
                expected: self.model.token(expected),
                expected_probability: expected_log_probability.exp(),
            }
        })
    }
}

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fields<'a> {
            #[serde(flatten)]
            score: &'a Score,
            given: Option<Token>,
            #[serde(serialize_with = "one_by_one")]
            tokens: &'a Explanation,
        }
        fn one_by_one<S: Serializer>(text: &Explanation, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(text.tokens())
        }
        Fields { score: &self.score, given: self.given(), tokens: self }.serialize(serializer)
    }
}
