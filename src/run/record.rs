//! `counts.safetensors`: the splits' pair counts, and the record of where they came from.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{counts, migrate};
use crate::config::{Config, Settings, Values};
use crate::corpus::{Provenance, Split};
use crate::dataset::{Dataset, TextSummary};
use crate::error::{Error, Result};
use crate::model::RowMap;
use crate::setup::{Counts, Setup};
use crate::support::container::Container;
use crate::support::display::{checksum, hex};
use crate::support::run_files::{COUNTS, TOKENIZER};
use crate::tokenizer::{Tokenizer, Vocabulary};

/// What never changes about a run. The other files are checked against it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    /// A hash of everything that decides the weights, but of no path or time. Each checkpoint
    /// stores it, so that a file from another run is noticed.
    pub identity: String,
    /// What the run was called, after its config or its corpus.
    pub name: Option<String>,
    /// A hash of the settings that were asked for when it began, by which a resume finds it.
    request: Option<String>,
    texts: [TextSummary; 3],
    vocabulary: Vocabulary,
    tokenizer_checksum: String,
    /// The config's lines when the run began. A resume uses them to tell which were edited since.
    #[serde(skip)]
    pub config_lines: Values,
}

/// The part of the record that grows with the number of files, as JSON in the tensor `origins`.
#[derive(Serialize, Deserialize)]
struct Origins {
    provenance: Provenance,
    config_lines: Values,
    /// Every setting at the start.
    settings: Values,
}

impl Record {
    /// `tokenizer_checksum` is that of the tokenizer.json of `setup`.
    pub fn new(settings: &Settings, setup: &Setup, tokenizer_checksum: String) -> Self {
        let mut identity = Xxh3::new();
        identity.update(
            serde_json::json!([tokenizer_checksum, setup.config.model, setup.config.train])
                .to_string()
                .as_bytes(),
        );
        setup.pairs(Split::Train).hash_into(&mut identity);
        setup.pairs(Split::Validation).hash_into(&mut identity);
        Self {
            identity: hex(identity.digest128()),
            name: settings.run_name(),
            request: Some(request(settings)),
            texts: Split::ALL.map(|split| setup.dataset[split].text.clone()),
            vocabulary: setup.tokenizer.vocabulary(),
            tokenizer_checksum,
            config_lines: settings
                .file
                .as_ref()
                .map(|file| file.written.clone())
                .unwrap_or_default(),
        }
    }

    /// Writes this record and all of `setup` but its tokenizer, to the run in `folder`.
    pub fn save(&self, folder: &Path, setup: &Setup) -> Result<()> {
        let mut file = Container::new(&folder.join(COUNTS), self);
        let origins = Origins {
            provenance: setup.provenance.clone(),
            config_lines: self.config_lines.clone(),
            settings: setup.config.values(),
        };
        file.put("origins", &[], serde_json::json!(origins).to_string().into_bytes());
        file.put("row_of", &[], &*setup.rows.row_of);
        file.put("row_embeddings", &[5], setup.rows.embeddings_of.as_flattened());
        for split in Split::ALL {
            counts::put_split(&mut file, split, &setup.dataset[split]);
        }
        file.save()
    }

    /// The record of the run in `folder`, and the setup that the run began with. If `parsed` is the
    /// same tokenizer as this run's, it is shared and not parsed again.
    pub fn load(folder: &Path, parsed: Option<&Arc<Tokenizer>>) -> Result<(Self, Setup)> {
        let json_path = folder.join(TOKENIZER);
        // The file of a large `word` vocabulary takes about as long to read as the counts do.
        let (file, json) = std::thread::scope(|scope| {
            let json = scope.spawn(|| std::fs::read(&json_path));
            let file = Container::read(&folder.join(COUNTS), |_| true);
            (file, json.join().expect("reading does not panic"))
        });
        let file = &mut file?;
        let json = json.map_err(Error::io("read", &json_path))?;
        migrate::counts(file)?;
        let record: Self = file.body()?;
        let origins: Origins = serde_json::from_slice(&file.get("origins", &[])?)
            .map_err(|_| file.misfit("origins"))?;
        let settings = migrate::with_recipe(origins.settings, file.format);
        let config = Config::from_values(&settings).ok_or_else(|| file.misfit("origins"))?;
        let size = record.vocabulary.size;
        let json = String::from_utf8(json).ok().filter(|json| record.is_tokenizer(json.as_bytes()));
        let problem = "is damaged, or is not the tokenizer that counts.safetensors was made with";
        let json = json.ok_or_else(|| Error::damaged(&json_path, problem))?;
        // Shards share a tokenizer, and parsing it takes longer than reading their counts.
        let parsed = parsed
            .filter(|parsed| parsed.vocabulary() == record.vocabulary && parsed.json() == json);
        let (dataset, tokenizer) = std::thread::scope(|scope| {
            let parsing = scope.spawn(|| match parsed {
                Some(parsed) => Ok(parsed.clone()),
                None => Tokenizer::from_json(json, record.vocabulary).map(Arc::new),
            });
            let [train, validation, test] = Split::ALL.map(|split| {
                counts::get_split(file, split, record.texts[split as usize].clone(), size)
            });
            Ok::<_, Error>((
                Dataset([train?, validation?, test?]),
                parsing.join().expect("parsing does not panic")?,
            ))
        })?;
        let rows = migrate::rows(file, &config, &dataset, &tokenizer)
            .map_or_else(|| stored_rows(file, size), Ok)?;
        let provenance = migrate::provenance(origins.provenance, file.format);
        // Only config.toml says which settings were chosen.
        let chosen = BTreeSet::new();
        let counts = Counts { tokenizer, dataset, provenance };
        let setup = Setup::from_parts(config, counts, rows, chosen);
        Ok((Self { config_lines: origins.config_lines, ..record }, setup))
    }

    /// The record of the run in `folder`, without reading or checking its counts.
    pub fn peek_in(folder: &Path) -> Option<Self> {
        let mut file = Container::peek(&folder.join(COUNTS))?;
        migrate::record(&mut file).and(file.body()).ok()
    }

    pub fn was_begun_by(&self, settings: &Settings) -> bool {
        self.request == Some(request(settings))
    }

    pub fn is_tokenizer(&self, json: &[u8]) -> bool {
        checksum(json) == self.tokenizer_checksum
    }
}

fn request(settings: &Settings) -> String {
    let lines = settings.keys().map(|key| format!("{} = {}\n", key.name, key.in_words(settings)));
    checksum(String::from_iter(lines))
}

fn stored_rows(file: &Container, vocab_size: usize) -> Result<RowMap> {
    let row_of = file.get::<u32>("row_of", &[])?.into_owned();
    let embeddings_of = file.get("row_embeddings", &[5])?.as_chunks().0.to_vec();
    let fits = row_of.len() == vocab_size
        && row_of.iter().all(|&row| (row as usize) < embeddings_of.len());
    fits.then_some(RowMap { row_of, embeddings_of }).ok_or_else(|| file.misfit("row_of"))
}
