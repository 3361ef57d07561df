//! `counts.safetensors`: the splits' pair counts, and the record of where they came from.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::container::{self, Contents};
use crate::config::{Config, Origin, Values, Written};
use crate::corpus::{CorpusFile, Provenance, Split};
use crate::dataset::{CountedText, Dataset, PairCounts, TextSummary};
use crate::display::hex;
use crate::error::{Error, Result};
use crate::run_files::FORMAT;
use crate::tokenizer::{Tokenizer, Vocabulary};
use crate::train::Setup;

/// What never changes about a run. The other files are checked against it.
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
    files: [Vec<CorpusFile>; 3],
    skipped_records: u64,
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
            files: provenance.files.clone(),
            skipped_records: provenance.skipped_records,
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
        Provenance { files: self.body.files.clone(), skipped_records: self.body.skipped_records }
    }

    /// The name that the run was given, without reading or checking its counts.
    pub fn peek_name(path: &Path) -> Option<String> {
        let record = Self { format: FORMAT, body: container::peek(path)? };
        let files: Vec<_> =
            record.body.resolved.written.get("data.files")?.clone().try_into().ok()?;
        record.written().name(&files)
    }

    pub fn write(&self, path: &Path, dataset: &Dataset) -> Result<()> {
        let mut tensors = BTreeMap::new();
        for split in Split::ALL {
            let pairs = &dataset[split].pairs;
            tensors.extend([
                (
                    format!("{split}.inputs"),
                    Tensor::from_iter(pairs.iter().map(|(input, ..)| input), &Device::Cpu)?,
                ),
                (format!("{split}.targets"), Tensor::new(pairs.targets(), &Device::Cpu)?),
                (
                    format!("{split}.counts"),
                    Tensor::from_iter(
                        pairs.counts().iter().map(|&count| count as i64),
                        &Device::Cpu,
                    )?,
                ),
            ]);
        }
        container::write(path, &self.body, &tensors)
    }

    pub fn read(path: &Path) -> Result<(Self, Dataset)> {
        let (body, format, mut contents) = container::read(path)?;
        let record = Self { format, body };
        let [train, validation, test] =
            Split::ALL.map(|split| record.take_split(&mut contents, split, path));
        Ok((record, Dataset([train?, validation?, test?])))
    }

    fn take_split(
        &self,
        contents: &mut Contents,
        split: Split,
        path: &Path,
    ) -> Result<CountedText> {
        let inputs: Vec<u32> = contents
            .take(&format!("{split}.inputs"), DType::U32, |shape| shape.len() == 1)?
            .to_vec1()?;
        let mut beside = |name, dtype| {
            contents.take(&format!("{split}.{name}"), dtype, |shape| shape == [inputs.len()])
        };
        let (targets, counts) = (
            beside("targets", DType::U32)?.to_vec1::<u32>()?,
            beside("counts", DType::I64)?.to_vec1::<i64>()?,
        );
        let entries = inputs
            .iter()
            .zip(targets)
            .zip(counts)
            .map(|((&input, target), count)| (input, target, count as u64));
        let pairs = PairCounts::from_sorted(self.body.vocabulary.size, entries)
            .ok_or_else(|| Error::damaged(path, "has pairs out of order"))?;
        Ok(CountedText { pairs: Arc::new(pairs), text: self.body.texts[split as usize].clone() })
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
        Tokenizer::from_json(json, self.body.vocabulary)
    }
}
