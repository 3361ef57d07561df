//! Each setting's default, and the rules between settings.

use super::tuned::Tuned;
use super::*;
use crate::error::Result;

const CLASSES: usize = 32;
/// Every byte, and the boundary.
const SMALLEST_BPE: u64 = 257;

impl Default for DataConfig {
    fn default() -> Self {
        Self {
            files: Vec::new(),
            validation_files: Vec::new(),
            test_files: Vec::new(),
            format: Format::Auto,
            document: Document::File,
            field: "text".into(),
            encoding: Encoding::UTF_8,
            verbatim: false,
            split: SplitMethod::Shuffled,
            validation: 0.1,
            test: 0.1,
            seed: 0,
            rules: 2,
        }
    }
}

impl Settings {
    /// Checks every setting and fills in the defaults. Those that follow the corpus's size, such as
    /// the steps of a model with classes, are given for a large corpus.
    pub fn resolve(&self) -> Result<Config> {
        self.resolve_for(None)
    }

    pub(crate) fn resolve_for(&self, corpus: Option<CorpusSize>) -> Result<Config> {
        if let Some((key, problem)) = self.broken_rule() {
            return Err(self.error(key, &problem));
        }
        let mut config = self.defaults(corpus);
        config.apply(self);
        if config.model.rank > 0 {
            config.model.classes = 0;
        }
        match self.contradiction(&config) {
            Some((key, problem)) => Err(self.error(key, problem)),
            None => Ok(config),
        }
    }

    /// The defaults that suit what is asked for.
    fn defaults(&self, corpus: Option<CorpusSize>) -> Config {
        let tokens = self.tokenizer.kind.unwrap_or(TokenizerKind::Char);
        let (kind, rank) =
            (self.model.kind.unwrap_or(ModelKind::Sparse), self.model.rank.unwrap_or(0));
        let classes =
            self.model.classes.unwrap_or(if kind == ModelKind::Sparse { CLASSES } else { 0 });
        let model = ModelConfig { kind, classes, rank };
        let optimizer = self.train.optimizer.unwrap_or(OptimizerKind::Adam);
        let batch_size = self.train.batch_size.unwrap_or(BatchSize::Full);
        let tuned = Tuned::new(tokens, &model, optimizer, batch_size, corpus, self.train.steps);
        let steps = self.train.steps.unwrap_or(tuned.steps);
        let learning_rate = self.train.learning_rate.unwrap_or(tuned.learning_rate);
        Config {
            data: DataConfig::default(),
            tokenizer: TokenizerConfig {
                kind: tokens,
                vocab_size: (tokens == TokenizerKind::Bpe).then_some(4096),
                min_count: 2,
                source: None,
            },
            model,
            train: TrainConfig {
                steps,
                batch_size,
                eval_every: steps.div_ceil(10),
                patience: 0,
                seed: 0,
                optimizer,
                learning_rate,
                factor_learning_rate: learning_rate * tuned.factor_rate_share,
                schedule: Schedule::Linear,
                hold: tuned.hold,
                momentum: tuned.momentum,
                beta2: tuned.beta2,
                discount: tuned.discount,
                pair_penalty: tuned.pair_penalty,
                bias_penalty: tuned.bias_penalty,
                factor_penalty: tuned.factor_penalty,
                device: DeviceKind::Cpu,
                kernels: true,
            },
        }
    }

    /// The first key that cannot be reconciled with the others, and why.
    fn contradiction(&self, config: &Config) -> Option<(&'static str, &'static str)> {
        let Config { data, tokenizer, model, train } = config;
        let (is_dealt, is_table) = (!data.is_ready_made(), model.kind == ModelKind::Table);
        let rules = [
            (
                is_dealt && !data.test_files.is_empty(),
                "data.test_files",
                "needs data.validation_files beside it",
            ),
            (
                is_dealt && data.validation == 0.0,
                "data.validation",
                "must be above 0: validation selects the checkpoint",
            ),
            (
                is_dealt && data.validation + data.test >= 1.0,
                "data.validation",
                "and data.test leave no text for training",
            ),
            (
                tokenizer.kind == TokenizerKind::Bpe && tokenizer.vocab_size < Some(SMALLEST_BPE),
                "tokenizer.vocab_size",
                "must be 257 or more for bpe: a token for each byte, and the boundary",
            ),
            (
                tokenizer.kind == TokenizerKind::Pretrained && tokenizer.source.is_none(),
                "tokenizer.source",
                "is needed for a pretrained tokenizer: give a tokenizer.json or a Hub name",
            ),
            (
                tokenizer.source.is_some() && self.tokenizer.kind.is_none(),
                "tokenizer.source",
                "needs tokenizer.kind = \"pretrained\"",
            ),
            (
                is_table && model.rank > 0,
                "model.rank",
                "needs model.kind = \"sparse\": a table has full rank already",
            ),
            (
                is_table && model.classes > 0,
                "model.classes",
                "needs model.kind = \"sparse\": a table has a row for each token already",
            ),
            (
                is_table && train.discount + train.bias_penalty + train.factor_penalty > 0.0,
                "model.kind",
                "is \"table\", whose one penalty is train.pair_penalty: leave the others unset",
            ),
        ];
        rules.into_iter().find(|(is_broken, ..)| *is_broken).map(|(_, key, problem)| (key, problem))
    }
}
