//! What a reader can look up in the best checkpoint: the numbers of `inspect` and of `score`.

use std::collections::{BTreeMap, HashSet, VecDeque};

use serde::Serialize;

use super::tokens::label;
use crate::config::{Document, TokenizerKind};
use crate::corpus::MARKERS;
use crate::language_model::LanguageModel;
use crate::tokenizer::Vocabulary;

/// How many of its likeliest targets a row lists.
const TARGETS: usize = 12;
/// These get a row, whether or not the page names them.
const COMMON_TOKENS: usize = 500;
/// If there is room after all the tokens that the page names, the commonest go on to this many.
const MOST_COMMON_TOKENS: usize = 2000;
/// The square of this many tokens takes about 300 KB.
const MOST_IN_THE_SQUARE: usize = 180;
/// A list of this many characters takes about 80 KB.
const MOST_CHARACTERS: usize = 20_000;

/// The type `Lookup` of `scripts/numbers.js`.
#[derive(Serialize)]
pub(super) struct Lookup {
    vocabulary: Vocabulary,
    labels: BTreeMap<u32, String>,
    /// The commonest token's row is first.
    pub rows: Vec<Row>,
    square: Square,
    pub alphabet: Option<Alphabet>,
}

/// The likeliest targets after one input.
#[derive(Serialize)]
pub(super) struct Row {
    input: u32,
    normalizer: f32,
    targets: Vec<u32>,
    counts: Vec<u64>,
    losses: Vec<f32>,
}

/// The -ln p of every pair of some tokens, row after row.
#[derive(Serialize)]
struct Square {
    tokens: Vec<u32>,
    losses: Vec<f32>,
}

/// How `score` turns a line of text into IDs, where tokens are characters.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Alphabet {
    /// Every character that has a token.
    known: String,
    /// The IDs of those that are in the square.
    ids: BTreeMap<String, u32>,
    is_verbatim: bool,
    trims_end: bool,
    separator: Option<String>,
    markers: [&'static str; 4],
}

impl Lookup {
    /// `mentioned` are the tokens that the rest of the page names. Rows are added until its JSON
    /// has about `room` bytes.
    pub fn new(model: &LanguageModel, commonest: &[u32], mentioned: &[u32], room: usize) -> Self {
        let vocabulary = model.vocabulary();
        let square = Square::new(model, commonest);
        let alphabet = Alphabet::new(model, &square.tokens);
        let common = &commonest[..commonest.len().min(COMMON_TOKENS)];
        let mut waiting = VecDeque::from([common, mentioned, &square.tokens].concat());
        let mut labels = BTreeMap::from_iter(waiting.iter().map(|&id| (id, label(model, id))));

        // Each target that a row lists gets a row in turn, as far as there is room.
        let mut rows = Vec::new();
        let mut has_row = HashSet::new();
        let mut bytes = json_length(&(&labels, &square, &alphabet));
        let mut less_common = commonest.iter().copied().take(MOST_COMMON_TOKENS);
        while bytes < room
            && let Some(input) = waiting.pop_front().or_else(|| less_common.next())
        {
            if !has_row.insert(input) {
                continue;
            }
            let row = Row::new(model, input);
            for &token in row.targets.iter().chain([&input]) {
                labels.entry(token).or_insert_with(|| {
                    let label = label(model, token);
                    bytes += json_length(&(token, &label));
                    waiting.push_back(token);
                    label
                });
            }
            bytes += json_length(&row);
            rows.push(row);
        }
        Self { vocabulary, labels, rows, square, alphabet }
    }

    /// Whether it has every pair, so that a token can be drawn after any other.
    pub fn is_whole(&self) -> bool {
        self.square.tokens.len() == self.vocabulary.size
    }
}

/// `value` as JSON that is safe inside a `<script>`.
pub(super) fn to_script(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("numbers and text serialize").replace('<', "\\u003c")
}

fn json_length(value: &impl Serialize) -> usize {
    to_script(value).len()
}

impl Row {
    fn new(model: &LanguageModel, input: u32) -> Self {
        let predictor = &model.predictor;
        let likeliest = predictor.likeliest(input, TARGETS, |_| true);
        let targets = Vec::from_iter(likeliest.iter().map(|&(target, _)| target));
        let count = |&target: &u32| predictor.training_pairs().count(input, target);
        Self {
            input,
            normalizer: predictor.unscaled_log_normalizer(input) as f32,
            counts: targets.iter().map(count).collect(),
            losses: likeliest.iter().map(|&(_, log_p)| (0.0 - log_p) as f32).collect(),
            targets,
        }
    }
}

impl Square {
    /// All of a small vocabulary, or the commonest characters of a large one. Words have none.
    fn new(model: &LanguageModel, commonest: &[u32]) -> Self {
        let Vocabulary { kind, size, unknown, boundary, .. } = model.vocabulary();
        let tokens = if size <= MOST_IN_THE_SQUARE {
            Vec::from_iter(0..size as u32)
        } else if kind == TokenizerKind::Char {
            let special = Vec::from_iter(unknown.into_iter().chain(boundary));
            let ordinary = commonest.iter().filter(|id| !special.contains(id));
            special.iter().chain(ordinary).copied().take(MOST_IN_THE_SQUARE).collect()
        } else {
            Vec::new()
        };
        let loss = |input, target| (0.0 - model.predictor.log_probability(input, target)) as f32;
        let row = |&input: &u32| tokens.iter().map(move |&target| loss(input, target));
        Self { losses: tokens.iter().flat_map(row).collect(), tokens }
    }
}

impl Alphabet {
    fn new(model: &LanguageModel, square: &[u32]) -> Option<Self> {
        let Vocabulary { kind, size, unknown, boundary, .. } = model.vocabulary();
        if kind != TokenizerKind::Char || size > MOST_CHARACTERS {
            return None;
        }
        let data = &model.setup().config.data;
        let is_ordinary = |id: &u32| ![unknown, boundary].contains(&Some(*id));
        let character = |id: u32| model.tokenizer().token_string(id).into_owned();
        let in_square = square.iter().copied().filter(is_ordinary);
        Some(Self {
            known: (0..size as u32).filter(is_ordinary).map(character).collect(),
            ids: in_square.map(|id| (character(id), id)).collect(),
            is_verbatim: data.verbatim,
            trims_end: data.document == Document::Line || data.separator.is_some(),
            separator: data.separator.as_ref().map(|separator| separator.trim().into()),
            markers: MARKERS,
        })
    }
}
