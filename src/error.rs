//! The library's errors and warnings. A message names the cause, and any setting that mends it.

use std::io;
use std::path::{Path, PathBuf};

use crate::support::display::{counted, listed};
use crate::support::run_files::{BEST, LAST, METRICS};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Another library's error.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why something could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown, has the wrong type, is out of range or contradicts another.
    #[error(
        "{}{key} {problem}",
        place.as_ref().map_or(String::new(), |place| format!("{place}: "))
    )]
    Setting {
        /// Its dotted name.
        key: String,
        /// What is wrong with it.
        problem: String,
        /// The file and line that set it.
        place: Option<String>,
    },

    /// Nothing says what to train on.
    #[error("data.files is empty: name a text file")]
    NoCorpus,

    /// The operating system refused.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was attempted, as a verb.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        #[source]
        cause: io::Error,
    },

    /// A file of the user's does not hold what it should.
    #[error("{}: {problem}", path.display())]
    Input {
        /// The file.
        path: PathBuf,
        /// The place in it, what is wrong there, and the remedy.
        problem: String,
    },

    /// A text is too short for what was asked of it.
    #[error("{0}")]
    TooShort(String),

    /// A request is past one of the limits in `docs/limits.md`.
    #[error("{0}")]
    TooLarge(String),

    /// The run has no pairs in its test split, but has some in its validation split.
    #[error("the test split has no pairs")]
    NoTestSplit,

    /// The run has no pairs in its validation split, but has some in its test split.
    #[error("the validation split has no pairs")]
    NoValidationSplit,

    /// The run has no pairs in either held-out split.
    #[error("this run holds out no text, so it can be scored only on other text")]
    NothingHeldOut,

    /// A token ID is outside the vocabulary.
    #[error("token ID {id} is outside the vocabulary, whose IDs are 0 to {}", vocab_size - 1)]
    TokenId {
        /// The ID.
        id: i128,
        /// The number of tokens in the vocabulary.
        vocab_size: usize,
    },

    /// A tokenizer could not be loaded, fitted or applied.
    #[error("the tokenizer cannot {action}: {cause}")]
    Tokenizer {
        /// What was attempted.
        action: &'static str,
        /// The reason.
        #[source]
        cause: Cause,
    },

    /// A tokenizer could not be fetched from the Hugging Face Hub.
    #[error("tokenizer.source {name:?} is not a file, and {problem}")]
    Hub {
        /// The model's name.
        name: String,
        /// What went wrong, and the remedy.
        problem: String,
    },

    /// A file is in the way, and is left as it is.
    #[error("{} exists already", .0.display())]
    FileExists(PathBuf),

    /// A new run would overwrite a file of the user's that has the name of one of a run's files.
    #[error("a run would replace {}", .0.display())]
    ForeignFile(PathBuf),

    /// A new run's folder holds a run.
    #[error("{} holds a run already", .0.display())]
    RunExists(PathBuf),

    /// Another process is training in this folder.
    #[error(
        "{} is locked: another process is training there. Wait for it, or stop it",
        .0.display()
    )]
    Locked(PathBuf),

    /// A folder is not a run.
    #[error("{} is not a run", .0.display())]
    NotARun(PathBuf),

    /// A run has not reached its first save.
    #[error("{} has neither last.safetensors nor best.safetensors yet", .0.display())]
    Unsaved(PathBuf),

    /// No run under `checkpoints/` has this name or, without a name, is unfinished.
    #[error(
        "there is no {} under checkpoints/ to resume",
        .0.as_ref().map_or("unfinished run".into(), |name| format!("run of {name}"))
    )]
    NothingToResume(Option<String>),

    /// The settings or the corpus are not those that a run began with.
    #[error("{0}")]
    Changed(String),

    /// Runs do not hold out the same text.
    #[error("{0}")]
    Incomparable(String),

    /// The counts of two corpora do not add up.
    #[error("{0}")]
    NotAddable(String),

    /// A file of a run is damaged, or belongs to another run.
    #[error("{} {problem}. Restore it from a copy, or {}", path.display(), way_without(path))]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },

    /// A later release wrote this file.
    #[error(
        "{} has format version {format}, which this release does not know: use a newer bigram",
        path.display()
    )]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its version.
        format: u64,
    },

    /// The loss is not finite, or has grown far past that of the untrained model.
    #[error(
        "training diverged: the loss at step {step} is {}, and it began at {start:.4}. Start a new \
         run with {rates}",
        if loss.abs() < 1e4 { format!("{loss:.4}") } else { format!("{loss:.4e}") }
    )]
    Diverged {
        /// The step whose weights gave that loss.
        step: u64,
        /// The loss.
        loss: f64,
        /// The loss of the untrained model.
        start: f64,
        /// The learning rates to lower, in words.
        rates: String,
    },

    /// The caller asked to stop before there was anything to save.
    #[error("interrupted while reading the corpus; nothing was changed")]
    Interrupted,

    /// A report could not be drawn.
    #[error("the report cannot be drawn: {0}")]
    Report(#[source] Cause),

    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    /// For `map_err`: says what was being done, and to which path.
    pub(crate) fn io(
        action: &'static str,
        path: impl AsRef<Path>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.as_ref().to_owned(), cause }
    }

    /// For `map_err`: says what the tokenizer was to do.
    pub(crate) fn tokenizer<E: Into<Cause>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Tokenizer { action, cause: cause.into() }
    }

    pub(crate) fn setting(key: &str, problem: impl Into<String>) -> Self {
        Self::Setting { key: key.to_owned(), problem: problem.into(), place: None }
    }

    pub(crate) fn input(path: &Path, problem: impl Into<String>) -> Self {
        Self::Input { path: path.to_owned(), problem: problem.into() }
    }

    pub(crate) fn damaged(path: &Path, problem: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), problem: problem.into() }
    }
}

/// How to go on without a run's damaged file.
fn way_without(path: &Path) -> &'static str {
    let has = |file| path.with_file_name(file).exists();
    if path.ends_with(LAST) && has(LAST) && has(BEST) {
        "remove it to use the best checkpoint, which cannot be resumed"
    } else if (path.ends_with(BEST) || path.ends_with(METRICS)) && has(LAST) {
        "resume the run, which restores it from last.safetensors"
    } else {
        "train the run again"
    }
}

/// Something that the user should know, though the work goes on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each has its message")]
pub enum Warning {
    #[error("{key} has no effect on this run: it is for {reason}")]
    NoEffect { key: String, reason: &'static str },

    #[error(
        "{} {}",
        copy.display(),
        if copy == original {
            "was given twice, and is read once".into()
        } else {
            format!("is an identical copy of {}, which is read once", original.display())
        }
    )]
    CopiedFile { copy: PathBuf, original: PathBuf },

    #[error("{} is also a {role} file, so its loss flatters the model", file.display())]
    Leak { file: PathBuf, role: &'static str },

    #[error("{} is plain text among files of records, and is trained on too", .0.display())]
    PlainAmongRecords(PathBuf),

    #[error("{} {} nothing to read", listed(.0), if .0.len() == 1 { "has" } else { "have" })]
    EmptyFiles(Vec<PathBuf>),

    #[error("skipped {}", counted(*.0, "null or empty record"))]
    SkippedRecords(u64),

    #[error("dropped {} as padding: a run of one special token is one token", counted(*.0, "ID"))]
    DroppedPadding(u64),

    #[error("replaced {} with U+FFFD", counted(*.0, "lone surrogate"))]
    ReplacedSurrogates(u64),

    #[error(
        "{:.1}% of the tokens of {text} are unknown. {effect}. A run with tokenizer.kind = \"bpe\" \
         or \"byte\" has no unknown tokens",
        100.0 * share
    )]
    ManyUnknown { share: f64, text: String, effect: &'static str },

    #[error(
        "the text has few spaces, so its words average {}: set tokenizer.kind to \"char\" or \
         \"bpe\"",
        counted(*bytes_per_word, "byte")
    )]
    FewSpaces { bytes_per_word: u64 },

    #[error(
        "the corpus begins with many lines and no paragraphs, but is read as one continuous \
         text. If each line is a name or a sentence, set data.document = \"line\". If not, set \
         it to \"file\""
    )]
    ListAsText,

    #[error("the prompt ends in a token that the model does not know, so it goes on from <unk>")]
    UnknownPrompt,

    #[error(
        "a step visits every weight, so training will take roughly {}. The defaults take a \
         fraction of that: leave model.kind, train.batch_size, train.optimizer and train.kernels \
         unset, or lower tokenizer.vocab_size",
        counted(*minutes, "minute")
    )]
    SlowTraining { minutes: u64 },

    #[error(
        "this run stopped before the last of its {}, so its figures are not final",
        counted(*steps, "step")
    )]
    Unfinished { steps: u64, is_resumable: bool },

    #[error(
        "this run diverged at step {step}, so its figures are from before then. Start a new run \
         with a lower train.learning_rate"
    )]
    Diverged { step: u64 },

    #[error(
        "{:.0}% of the long lines of {text} are in the training text too, so its loss flatters the \
         model",
        100.0 * share
    )]
    Overlap { share: f64, text: String },

    #[error(
        "{:.0}% of the long lines of {text} are in {other} too, and so count twice",
        100.0 * share
    )]
    AddedTwice { share: f64, text: String, other: String },

    #[error("left out {}", listed(.0))]
    LeftOut(Vec<PathBuf>),

    #[error(
        "{missing} of {count} shards {} {example}",
        if *missing == 1 { "is missing:" } else { "are missing, such as" }
    )]
    MissingShards { missing: u64, count: u64, example: String },

    #[error(
        "on {text} the loss is {loss:.4}, which is worse than ln V = {uniform:.4}, the loss of a \
         model that knows nothing"
    )]
    WorseThanUniform { text: String, loss: f64, uniform: f64 },

    #[error("this run only counted its text, so its model is untrained")]
    Untrained,

    #[error("this scores the name {0}, and not that file")]
    NameAsText(String),

    #[error(
        "no step beat the untrained model on the validation split, so the best checkpoint is step 0"
    )]
    NothingLearned,

    #[error(
        "{} was missing, damaged or behind, and is restored from last.safetensors",
        .0.display()
    )]
    Restored(PathBuf),
}

/// In JSON, a warning is its message.
impl serde::Serialize for Warning {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
