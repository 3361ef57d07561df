//! `counts.safetensors`: the splits' pair counts, and the record of where they came from.

use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::container::{self, Contents};
use super::counts;
use crate::config::{Config, Origin, Values, Written};
use crate::corpus::{Provenance, Split};
use crate::dataset::{Dataset, TextSummary};
use crate::display::hex;
use crate::error::{Error, Result};
use crate::run_files::FORMAT;
use crate::tokenizer::{Tokenizer, Vocabulary};
use crate::train::Setup;

/// What never changes about a run. The other files are checked against it.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u64,
    body: Body,
}

/// The record as every format stores it. A field that came later has a default.
#[derive(Serialize, Deserialize)]
struct Body {
    /// A hash of all that decides the weights, and of no path or time. Checkpoints repeat it.
    identity: String,
    /// As they were spelled at the start.
    settings: StoredSettings,
    /// As they were resolved at the start, in `written`.
    resolved: StoredSettings,
    #[serde(flatten)]
    provenance: Provenance,
    texts: [TextSummary; 3],
    vocabulary: Vocabulary,
    tokenizer_checksum: String,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredSettings {
    source: Option<StoredOrigin>,
    written: Values,
    overrides: Values,
}

#[derive(Serialize, Deserialize)]
enum StoredOrigin {
    File(String),
    Preset(String),
}

fn checksum(bytes: &[u8]) -> String {
    hex(xxh3_128(bytes))
}

impl Record {
    pub fn new(written: &Written, setup: &Setup) -> Self {
        let Setup { config, tokenizer, dataset, provenance } = setup;
        let tokenizer_checksum = checksum(tokenizer.json().as_bytes());
        let mut identity = Xxh3::new();
        let settings = serde_json::json!([tokenizer_checksum, config.model, config.train]);
        identity.update(settings.to_string().as_bytes());
        for pairs in [Split::Train, Split::Validation].map(|split| &dataset[split].pairs) {
            identity.update(bytemuck::cast_slice(&pairs.input_totals()));
            identity.update(bytemuck::cast_slice(pairs.targets()));
            identity.update(bytemuck::cast_slice(pairs.counts()));
        }
        let Written { origin, lines, overrides } = written.clone();
        let source = origin.map(|origin| match origin {
            Origin::File(path) => StoredOrigin::File(path),
            Origin::Preset(name) => StoredOrigin::Preset(name),
        });
        let body = Body {
            identity: hex(identity.digest128()),
            settings: StoredSettings { source, written: lines, overrides },
            resolved: StoredSettings { written: config.to_values(), ..StoredSettings::default() },
            provenance: provenance.clone(),
            texts: Split::ALL.map(|split| dataset[split].text.clone()),
            vocabulary: tokenizer.vocabulary(),
            tokenizer_checksum,
        };
        Self { format: FORMAT, body }
    }

    pub fn identity(&self) -> &str {
        &self.body.identity
    }

    /// The settings that the run began with.
    pub fn config(&self) -> Result<Config> {
        Config::from_values(&self.body.resolved.written, self.format)
    }

    /// How they were spelled.
    pub fn written(&self) -> Written {
        let StoredSettings { source, written, overrides } = &self.body.settings;
        let origin = source.as_ref().map(|source| match source {
            StoredOrigin::File(path) => Origin::File(path.clone()),
            StoredOrigin::Preset(name) => Origin::Preset(name.clone()),
        });
        Written { origin, lines: written.clone(), overrides: overrides.clone() }
    }

    pub fn provenance(&self) -> Provenance {
        self.body.provenance.clone()
    }

    /// The name that the run was given, without reading or checking its counts.
    pub fn peek_name(path: &Path) -> Option<String> {
        let record = Self { format: FORMAT, body: container::peek(path)? };
        let files: Vec<_> =
            record.body.resolved.written.get("data.files")?.clone().try_into().ok()?;
        record.written().name(&files)
    }

    pub fn write(&self, path: &Path, dataset: &Dataset) -> Result<()> {
        container::write(path, &self.body, &counts::to_tensors(dataset)?)
    }

    pub fn read(path: &Path) -> Result<(Self, Dataset)> {
        let (body, format, mut contents) = container::read::<Body>(path)?;
        let record = Self { format, body };
        let dataset = record.take_dataset(&mut contents)?;
        Ok((record, dataset))
    }

    pub fn take_dataset(&self, contents: &mut Contents) -> Result<Dataset> {
        let [train, validation, test] = Split::ALL.map(|split| {
            let text = self.body.texts[split as usize].clone();
            counts::take_split(contents, self.format, split, text, self.vocabulary().size)
        });
        Ok(Dataset([train?, validation?, test?]))
    }

    pub fn vocabulary(&self) -> Vocabulary {
        self.body.vocabulary
    }

    pub fn read_tokenizer(&self, path: &Path) -> Result<Tokenizer> {
        let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
        let json = String::from_utf8(bytes)
            .ok()
            .filter(|json| checksum(json.as_bytes()) == self.body.tokenizer_checksum);
        let json = json.ok_or_else(|| {
            Error::damaged(
                path,
                "is damaged, or is not the tokenizer that counts.safetensors was made with",
            )
        })?;
        Tokenizer::from_json(json, self.vocabulary())
    }
}
