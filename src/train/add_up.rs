//! Saved runs as a corpus: a run's folder or a model stands for its tokenizer and its counts.

use std::path::PathBuf;
use std::sync::Arc;

use super::prepare::check_effect;
use super::seen::counted_twice;
use super::sum::CountsSum;
use crate::config::{Settings, Stage};
use crate::corpus::{Corpus, Listener, Listing, Reading, Source, Split, files_under};
use crate::error::{Error, Result, Warning};
use crate::language_model::LanguageModel;
use crate::run::Run;
use crate::run::folder::{self, stands_for_run};
use crate::setup::{Counts, Setup};
use crate::support::display::listed;
use crate::support::run_files::FILES;
use crate::tokenizer::{self, Tokenizer};

impl Source {
    /// The tokenizer and the counts of `model`. To training they are as its run's folder would be.
    pub fn model(model: &LanguageModel) -> Self {
        let mut source = Self::default();
        source.models.push((0, model.setup.clone()));
        source
    }
}

/// Text that is counted already.
pub(super) enum Addend {
    Folder(PathBuf),
    /// A model's setup, and the model's number among those of its source.
    Model(usize, Arc<Setup>),
}

impl Addend {
    /// The runs and the models of `source`, in order.
    pub fn all_in(source: &Source) -> Vec<Self> {
        let models = (1..).zip(&source.models).map(|(number, (at, setup))| {
            (*at, Self::Model(number, setup.clone().downcast().expect("it is from a model")))
        });
        let folders = source.paths().iter().enumerate().filter(|(_, path)| stands_for_run(path));
        let folders = folders.map(|(at, path)| (at, Self::Folder(path.clone())));
        let mut addends = Vec::from_iter(models.chain(folders));
        addends.sort_by_key(|&(at, _)| at);
        addends.into_iter().map(|(_, addend)| addend).collect()
    }

    pub fn name(&self) -> String {
        match self {
            Self::Folder(path) => path.display().to_string(),
            Self::Model(number, _) => format!("model {number}"),
        }
    }

    /// If a run has the same tokenizer as `tokenizer`, the two are shared.
    fn open(&self, tokenizer: Option<&Arc<Tokenizer>>, listener: Listener) -> Result<Setup> {
        listener(Reading::Working("adding runs"))?;
        let path = match self {
            Self::Folder(path) => path,
            Self::Model(_, setup) => return Ok(Setup::clone(setup)),
        };
        folder::expect_unlocked(path)?;
        let mut others = files_under(path)?;
        others.retain(|file| !FILES.iter().any(|name| file.ends_with(name)));
        if !others.is_empty() {
            listener(Reading::Notice(&Warning::LeftOut(others)))?;
        }
        let setup = Run::open_sharing(path, tokenizer)?.setup().clone();
        Ok(Arc::unwrap_or_clone(setup))
    }
}

/// Adds up the counts of the runs in `source`, which has at least one. Any text in it is read,
/// split and tokenized as the first run's was, and added too. Held-out files that are named replace
/// the runs' own.
pub(super) fn add_up(asked: &Settings, source: Source, listener: Listener) -> Result<Setup> {
    let runs = Addend::all_in(&source);
    let text = source.text_alone(stands_for_run);
    let first = runs[0].open(None, listener)?;
    let mut changes = changes_to(&first, asked)?;
    let settings = first.settings_for(&text, asked);
    let config = settings.resolve()?;
    let mut files = Listing::for_training(&text, &config.data)?;

    let counts_of = |mut run: Setup| {
        run.provenance.has_mixed_splits |= run.config.data.split != config.data.split;
        run.into_counts(&files.named)
    };
    let mut sum = CountsSum::new(&runs[0].name(), counts_of(first));
    for run in &runs[1..] {
        let setup = run.open(Some(&sum.tokenizer), listener)?;
        sum.add(&run.name(), counts_of(setup), listener)?;
    }
    let is_ready_made = |&split: &Split| sum.provenance.is_ready_made(split);
    files.ready_made_in_runs = Split::HELD_OUT.into_iter().filter(is_ready_made).collect();
    // A field that is given must apply to the new files, even if it is the run's own.
    if !files.is_empty() && !asked.lists_every_reading_key() {
        changes.data.field.clone_from(&asked.data.field);
    }
    // Runs that held out no validation text can train only with `data.validation = 0`.
    changes.data.validation.take_if(|share| *share == 0.0 && !sum.has(Split::Validation));
    check_effect(&changes, &config, &files, listener)?;
    if files.is_empty() {
        return Setup::new(&settings, sum.finish()?, listener);
    }

    let name = listed(files.files.iter().flatten().map(|file| &file.path));
    let has_documents = files.has_documents(&config.data);
    // If the only new files are held-out ones, they may be documents or continuous text.
    if !text.is_empty() {
        sum.check_documents(&name, has_documents)?;
    }
    let reader = tokenizer::reader(&config, Some(&sum.tokenizer), has_documents);
    let corpus = Corpus::new(files, reader, listener)?;
    if let Some(grown) = corpus.grown_since(&sum.provenance)? {
        let problem = format!("{} has grown since it was counted", grown.display());
        return Err(counted_twice(&name, &problem));
    }
    let new = Counts::new(&config, &corpus, sum.tokenizer.clone())?;
    let unknown = sum.tokenizer.vocabulary().unknown;
    let unknown_share = new.dataset[Split::Train].pairs.target_share(unknown);
    sum.add(&name, new, listener)?;

    let mut counts = sum.finish()?;
    counts.provenance.unknown_in_new_text = unknown_share.is_finite().then_some(unknown_share);
    Setup::new(&settings, counts, listener)
}

/// The `asked` settings, without those that repeat a value inherited from `run`. Refuses any change
/// to the tokenizer.
fn changes_to(run: &Setup, asked: &Settings) -> Result<Settings> {
    let own = run.config.settings();
    let changes = asked.only(|key| !key.stage.is_inherited() || key.differs(asked, &own));
    if let Some(key) = changes.keys().find(|key| key.stage == Stage::Tokenizing) {
        let problem = format!(
            "is {} in the run whose counts are used, and cannot change without its text: leave it \
             unset",
            key.in_words(&own)
        );
        return Err(Error::setting(key.name, problem));
    }
    Ok(changes)
}
