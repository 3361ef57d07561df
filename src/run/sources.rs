//! A run is a corpus: among the files to train on, its folder stands for its tokenizer and its counts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::saved::Run;
use super::{config_file, folder};
use crate::config::{Config, FileKinds, Settings, Stage};
use crate::corpus::{Listener, Reading, Source, Split, files_under, stoppable};
use crate::error::{Error, Result, Warning};
use crate::model;
use crate::support::display::listed;
use crate::support::run_files::{CONFIG, FILES};
use crate::tokenizer::Tokenizer;
use crate::training::{Counts, CountsSum, Setup, Trainer};

impl Trainer {
    /// Reads and counts `source`, in place of `data.files`, and starts from ln V.
    pub fn new(settings: &Settings, source: Source) -> Result<Self> {
        Self::start(Arc::new(Setup::new(settings, source, &|_| Ok(()))?))
    }
}

impl Setup {
    /// Splits `source`, fits a tokenizer and counts pairs. If it names runs, its text is counted with
    /// their tokenizer and added to their counts. An error from `listener` stops it.
    pub fn new(settings: &Settings, source: Source, listener: Listener) -> Result<Self> {
        // What can be refused quickly comes before the corpus, which may take minutes.
        let mut asked = settings.clone();
        let config = asked.set_files(source.paths())?.resolve()?;
        model::device(config.train.device)?;
        let (runs, text) = source.without(is_source);
        let Some((first, others)) = runs.split_first() else {
            if text.is_empty() {
                return Err(Error::NoCorpus);
            }
            let given =
                |has_documents| given_tokenizer(&config, has_documents == Some(true), listener);
            return Self::of_counts(
                &asked,
                Counts::of_text(&config, &asked, &text, given, listener)?,
                listener,
            );
        };

        let first_run = open(first, None, listener)?;
        let settings = first_run.settings_for(&text, &asked);
        let changes = changes_to(&first_run, &asked)?;
        let config = settings.resolve()?;
        let mut sum = CountsSum::new(&first.display().to_string(), first_run.into_counts());
        for path in others {
            let run = open(path, Some(&sum.tokenizer), listener)?;
            sum.add(&path.display().to_string(), run.into_counts())?;
        }
        let mut unknown_in_new_text = None;
        if !text.is_empty() || config.data.paths()[1..].iter().any(|paths| !paths.is_empty()) {
            let name =
                if text.paths().is_empty() { "the new text".into() } else { listed(text.paths()) };
            let given = |has_documents: Option<bool>| {
                has_documents
                    .map_or(Ok(()), |has_documents| sum.check_documents(&name, has_documents))?;
                Ok(Some(sum.tokenizer.clone()))
            };
            let new = Counts::of_text(&config, &changes, &text, given, listener)?;
            unknown_in_new_text = Some(
                new.dataset[Split::Train].pairs.target_share(sum.tokenizer.vocabulary().unknown),
            )
            .filter(|share| share.is_finite());
            sum.add(&name, new)?;
        } else {
            for warning in changes.check_effect(&config, &FileKinds::default())? {
                listener(Reading::Notice(&warning))?;
            }
        }
        let mut counts = sum.finish();
        counts.provenance.unknown_in_new_text = unknown_in_new_text;
        Self::of_counts(&settings, counts, listener)
    }

    fn into_counts(self) -> Counts {
        Counts { tokenizer: self.tokenizer, dataset: self.dataset, provenance: self.provenance }
    }
}

/// Whether `path` stands for a run. A run that was saved inside its own corpus leaves that a corpus.
pub(super) fn is_source(path: &Path) -> bool {
    let is_own_corpus = || {
        let files = config_file::read(&path.join(CONFIG), None).ok()?.remove("data.files")?;
        let files: Vec<PathBuf> = files.try_into().ok()?;
        Some(files.contains(&std::path::absolute(path).ok()?))
    };
    folder::holds_run(path) && is_own_corpus() != Some(true)
}

fn open(path: &Path, tokenizer: Option<&Arc<Tokenizer>>, listener: Listener) -> Result<Setup> {
    listener(Reading::Working("adding runs"))?;
    folder::expect_unlocked(path)?;
    let others = Vec::from_iter(
        files_under(path)?
            .into_iter()
            .filter(|file| !FILES.iter().any(|name| file.ends_with(name))),
    );
    if !others.is_empty() {
        listener(Reading::Notice(&Warning::LeftOut(others)))?;
    }
    let setup = Run::open_sharing(path, tokenizer)?.setup().clone();
    Ok(Arc::unwrap_or_clone(setup))
}

/// The `asked` settings, without those that `run` passes on anyway. Its tokenizer cannot change.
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

/// The tokenizer that `tokenizer.source` names, if it names one.
fn given_tokenizer(
    config: &Config,
    has_documents: bool,
    listener: Listener,
) -> Result<Option<Arc<Tokenizer>>> {
    let Some(source) = config.tokenizer.source.clone() else { return Ok(None) };
    stoppable(listener, "loading the tokenizer", move || {
        // A run's own tokenizer gives counts that add to that run's.
        let of_run = folder::holds_run(source.as_ref())
            .then(|| Run::open(&source))
            .transpose()?
            .map(|run| run.setup().tokenizer.clone());
        let fitting =
            of_run.filter(|tokenizer| tokenizer.vocabulary().boundary.is_some() == has_documents);
        fitting
            .map_or_else(|| Tokenizer::pretrained(&source, has_documents).map(Arc::new), Ok)
            .map(Some)
    })
}
