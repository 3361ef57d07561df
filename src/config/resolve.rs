//! Each setting's range and default, and the rules between settings.

use std::ops::Bound::Excluded;
use std::path::Path;

use super::reader::{Reader, integer_in};
use super::tuned::Tuned;
use super::*;
use crate::error::Result;

const MOST_STEPS: u64 = 1_000_000_000_000;
const LARGEST_BATCH: u64 = 1_000_000_000;
const LARGEST_VOCABULARY: u64 = 100_000_000;
const HIGHEST_RANK: u64 = 1024;
/// Every byte, and the boundary.
const SMALLEST_BPE: u64 = 257;

impl Settings {
    /// Checks every setting and fills in the defaults.
    pub fn resolve(&self) -> Result<Config> {
        let mut read = Reader::new(self);
        let (data, tokenizer, model) = (data(&mut read)?, tokenizer(&mut read)?, model(&mut read)?);
        let train = train(&mut read, tokenizer.kind, model)?;
        let config = Config { data, tokenizer, model, train };
        read.refuse_unknown_keys()?;
        let kind_is_given = read.value("tokenizer.kind").is_some();
        match contradiction(&config, kind_is_given) {
            Some((key, problem)) => Err(self.error(key, problem)),
            None => Ok(config),
        }
    }
}

fn data(read: &mut Reader) -> Result<DataConfig> {
    let encoding = read.get(
        "data.encoding",
        "a WHATWG label, such as \"utf-8\" or \"windows-1252\"",
        |value| encoding_rs::Encoding::for_label_no_replacement(value.as_str()?.as_bytes()),
    )?;
    Ok(DataConfig {
        files: read.paths("data.files")?,
        validation_files: read.paths("data.validation_files")?,
        test_files: read.paths("data.test_files")?,
        document: read.choice("data.document")?.unwrap_or(Document::File),
        field: read.text("data.field")?.unwrap_or("text").to_owned(),
        encoding: encoding.unwrap_or(encoding_rs::UTF_8),
        verbatim: read.flag("data.verbatim")?.unwrap_or(false),
        split: read.choice("data.split")?.unwrap_or(SplitMethod::Shuffled),
        validation: read
            .number("data.validation", 0.0..1.0, "a share above 0 and below 1")?
            .unwrap_or(0.1),
        test: read.number("data.test", 0.0..1.0, "a share, at least 0 and below 1")?.unwrap_or(0.1),
    })
}

fn tokenizer(read: &mut Reader) -> Result<TokenizerConfig> {
    let kind = read.choice("tokenizer.kind")?.unwrap_or(TokenizerKind::Char);
    let is_bpe = kind == TokenizerKind::Bpe;
    let vocab_size = read.integer(
        "tokenizer.vocab_size",
        if is_bpe { SMALLEST_BPE } else { 3 }..=LARGEST_VOCABULARY,
    )?;
    let source = match read.text("tokenizer.source")? {
        Some(name) => {
            let path = read.locate("tokenizer.source", name)?;
            let is_file = path.is_file()
                || Path::new(name).extension().is_some_and(|extension| extension == "json");
            let is_local = is_file || path.join("tokenizer.json").is_file();
            Some(if is_local { path.to_string_lossy().into_owned() } else { name.to_owned() })
        }
        None => None,
    };
    Ok(TokenizerConfig {
        kind,
        vocab_size: vocab_size.or(is_bpe.then_some(4096)),
        min_count: read.integer("tokenizer.min_count", 1..=MOST_STEPS)?.unwrap_or(2),
        source,
    })
}

fn model(read: &mut Reader) -> Result<ModelConfig> {
    Ok(ModelConfig {
        kind: read.choice("model.kind")?.unwrap_or(ModelKind::Sparse),
        rank: read.integer("model.rank", 0..=HIGHEST_RANK)?.unwrap_or(0) as usize,
    })
}

fn train(read: &mut Reader, tokens: TokenizerKind, model: ModelConfig) -> Result<TrainConfig> {
    let optimizer = read.choice("train.optimizer")?.unwrap_or(OptimizerKind::Adam);
    let batch_size = read.get(
        "train.batch_size",
        "\"full\" or a number of pairs from 1 to 1,000,000,000",
        |value| {
            let pairs = integer_in(value, 1..=LARGEST_BATCH).map(BatchSize::Pairs);
            pairs.or((value.as_str() == Some("full")).then_some(BatchSize::Full))
        },
    )?;
    let batch_size = batch_size.unwrap_or(BatchSize::Full);
    let tuned = Tuned::new(tokens, model, optimizer, batch_size);

    let mut rate =
        |key| read.number(key, (Excluded(0.0), Excluded(f64::INFINITY)), "a number above 0");
    let learning_rate = rate("train.learning_rate")?.unwrap_or(tuned.learning_rate);
    let factor_learning_rate =
        rate("train.factor_learning_rate")?.unwrap_or(learning_rate * tuned.factor_rate_share);
    let mut penalty = |key| read.number(key, 0.0..=1e6, "a number from 0 to 1,000,000");
    let penalties = Penalties {
        discount: penalty("train.discount")?.unwrap_or(tuned.penalties.discount),
        pair_penalty: penalty("train.pair_penalty")?.unwrap_or(tuned.penalties.pair_penalty),
        bias_penalty: penalty("train.bias_penalty")?.unwrap_or(tuned.penalties.bias_penalty),
        factor_penalty: penalty("train.factor_penalty")?.unwrap_or(tuned.penalties.factor_penalty),
    };
    let steps = read.integer("train.steps", 1..=MOST_STEPS)?.unwrap_or(tuned.steps);
    let below_one = "a number, at least 0 and below 1";
    Ok(TrainConfig {
        steps,
        batch_size,
        eval_every: read.integer("train.eval_every", 1..=MOST_STEPS)?.unwrap_or(steps.div_ceil(10)),
        patience: read.integer("train.patience", 0..=MOST_STEPS)?.unwrap_or(0),
        seed: read.integer("train.seed", 0..=i64::MAX as u64)?.unwrap_or(0),
        optimizer,
        learning_rate,
        factor_learning_rate,
        schedule: read.choice("train.schedule")?.unwrap_or(Schedule::Linear),
        hold: read.number("train.hold", 0.0..1.0, below_one)?.unwrap_or(tuned.hold),
        momentum: read.number("train.momentum", 0.0..1.0, below_one)?.unwrap_or(tuned.momentum),
        beta2: read.number("train.beta2", 0.0..1.0, below_one)?.unwrap_or(tuned.beta2),
        penalties,
        device: read.choice("train.device")?.unwrap_or(DeviceKind::Cpu),
        kernels: read.flag("train.kernels")?.unwrap_or(true),
    })
}

/// The first key that cannot be reconciled with the others, and why.
fn contradiction(
    config: &Config,
    tokenizer_kind_is_given: bool,
) -> Option<(&'static str, &'static str)> {
    let Config { data, tokenizer, model, train } = config;
    let is_ready_made = data.is_ready_made();
    let is_table = model.kind == ModelKind::Table;
    let rules = [
        (
            data.files.is_empty(),
            "data.files",
            "is empty: name a text file, or try --config small.toml",
        ),
        (
            !is_ready_made && !data.test_files.is_empty(),
            "data.test_files",
            "needs data.validation_files beside it",
        ),
        (
            !is_ready_made && data.validation == 0.0,
            "data.validation",
            "must be above 0: validation selects the checkpoint",
        ),
        (
            !is_ready_made && data.validation + data.test >= 1.0,
            "data.validation",
            "and data.test leave no text for training",
        ),
        (
            tokenizer.kind == TokenizerKind::Pretrained && tokenizer.source.is_none(),
            "tokenizer.source",
            "is needed for a pretrained tokenizer: give a tokenizer.json or a Hub name",
        ),
        (
            tokenizer.source.is_some() && !tokenizer_kind_is_given,
            "tokenizer.source",
            "needs tokenizer.kind = \"pretrained\"",
        ),
        (
            is_table && model.rank > 0,
            "model.rank",
            "needs model.kind = \"sparse\": a table has full rank already",
        ),
        (
            is_table && train.penalties != Penalties::default(),
            "model.kind",
            "is \"table\", which has no penalties: leave train.discount and train.*_penalty unset",
        ),
    ];
    rules.into_iter().find(|(is_broken, ..)| *is_broken).map(|(_, key, problem)| (key, problem))
}
