//! A language model as one string of bytes, to hand to another process.

use std::path::Path;

use super::checkpoint::{get_tensors, on_cpu, put_tensors};
use super::container::Container;
use super::record::Record;
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::language_model::LanguageModel;
use crate::support::run_files::TOKENIZER;

/// What messages call the bytes.
const NAME: &str = "a packed model";

impl LanguageModel {
    /// All of it, for [`Self::from_bytes`] of this same release. To keep a model, use a folder.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let weights = on_cpu("", &self.weights)?;
        let json = self.tokenizer().json();
        let mut packed = Record::new(&Settings::default(), self.setup(), &json)
            .pack(Path::new(NAME), self.setup());
        packed.body["step"] = self.step().into();
        packed.body["history"] = serde_json::json!(self.history());
        packed.put(TOKENIZER, &[], json.as_bytes());
        put_tensors(&mut packed, &weights)?;
        let mut bytes = Vec::new();
        packed.write(&mut bytes).map_err(Error::io("write", NAME))?;
        Ok(bytes)
    }

    /// The model that gave `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut packed = Container::parse(Path::new(NAME), bytes)?;
        let json = packed.get(TOKENIZER, &[])?.into_owned();
        let (_, setup) = Record::unpack(&mut packed, json, Path::new(NAME), None)?;
        let weights = get_tensors(&packed, "", &setup)?;
        let step = packed.body["step"].as_u64().unwrap_or_default();
        let history: Vec<_> = serde_json::from_value(packed.body["history"].take())
            .map_err(|_| packed.misfit("history"))?;
        Self::new(&setup.into(), (step, weights), &history)
    }
}
