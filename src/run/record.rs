//! `counts.safetensors`: the splits' pair counts, and the record of where they came from.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::container::{self, Contents};
use crate::config::{Config, Settings};
use crate::corpus::{Corpus, CorpusFile, Split};
use crate::dataset::{CountedText, Dataset, PairCounts, TextSummary};
use crate::display::hex;
use crate::error::{Error, Result};
use crate::tokenizer::{Tokenizer, Vocabulary};

/// What never changes about a run. The other files are checked against it.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    /// A hash of all that decides the weights, and of no path or time. Checkpoints repeat it.
    pub identity: String,
    /// As they were asked for at the start.
    pub settings: Settings,
    /// As they were resolved at the start.
    pub resolved: Settings,
    pub files: [Vec<CorpusFile>; 3],
    pub skipped_records: u64,
    texts: [TextSummary; 3],
    vocabulary: Vocabulary,
    tokenizer_checksum: String,
}

pub(super) fn checksum(bytes: &[u8]) -> String {
    hex(xxh3_128(bytes))
}

impl Record {
    pub fn new(
        settings: &Settings,
        config: &Config,
        corpus: &Corpus,
        tokenizer: &Tokenizer,
        dataset: &Dataset,
    ) -> Self {
        let tokenizer_checksum = checksum(tokenizer.json().as_bytes());
        let mut identity = Xxh3::new();
        identity.update(
            serde_json::json!([tokenizer_checksum, config.model, config.train])
                .to_string()
                .as_bytes(),
        );
        for split in [Split::Train, Split::Validation] {
            let mix = |(input, target, count)| {
                xxh3_128(
                    &(u128::from(input) << 96 | u128::from(target) << 64 | u128::from(count))
                        .to_le_bytes(),
                )
            };
            identity.update(
                &dataset[split].pairs.iter().map(mix).fold(0, u128::wrapping_add).to_le_bytes(),
            );
        }
        Self {
            identity: hex(identity.digest128()),
            settings: settings.clone(),
            resolved: config.into(),
            files: corpus.files().clone(),
            skipped_records: corpus.skipped_records(),
            texts: Split::ALL.map(|split| dataset[split].text.clone()),
            vocabulary: tokenizer.vocabulary(),
            tokenizer_checksum,
        }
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
        container::write(path, self, &tensors)
    }

    pub fn read(path: &Path) -> Result<(Self, Dataset)> {
        let (record, mut contents) = container::read::<Self>(path)?;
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
        let pairs = PairCounts::from_sorted(self.vocabulary.size, entries)
            .ok_or_else(|| Error::damaged(path, "has pairs out of order"))?;
        Ok(CountedText { pairs: Arc::new(pairs), text: self.texts[split as usize].clone() })
    }

    pub fn read_tokenizer(&self, path: &Path) -> Result<Tokenizer> {
        let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
        let json = String::from_utf8(bytes)
            .ok()
            .filter(|json| checksum(json.as_bytes()) == self.tokenizer_checksum);
        let json = json.ok_or_else(|| {
            Error::damaged(
                path,
                "is damaged, or is not the tokenizer that counts.safetensors was made with",
            )
        })?;
        Tokenizer::from_json(json, self.vocabulary)
    }
}
