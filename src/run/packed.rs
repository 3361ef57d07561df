//! A language model as one string of bytes, to hand to another process.

use candle_core::DType;

use super::record::Record;
use super::{container, counts};
use crate::config::Written;
use crate::error::{Error, Result};
use crate::language_model::LanguageModel;
use crate::model::Tensors;
use crate::tokenizer::Tokenizer;
use crate::train::Setup;

/// What messages call the bytes.
const NAME: &str = "a packed model";

impl LanguageModel {
    /// All of it, for [`Self::from_bytes`] of this same release. To keep a model, train it in a folder.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (setup, mut bytes) = (self.setup(), Vec::new());
        let mut tensors = counts::to_tensors(&setup.dataset)?;
        tensors.extend(self.weights.iter().map(|(&name, tensor)| (name.into(), tensor.clone())));
        let body = (Record::new(&Written::default(), setup), setup.tokenizer.json(), self.step());
        container::write_to(&mut bytes, &body, &tensors).map_err(Error::io("write", NAME))?;
        Ok(bytes)
    }

    /// The model that gave `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let ((record, json, step), _, mut contents) =
            container::parse::<(Record, String, u64)>(NAME.as_ref(), bytes)?;
        let setup = Setup {
            config: record.config()?,
            tokenizer: Tokenizer::from_json(json, record.vocabulary())?.into(),
            dataset: record.take_dataset(&mut contents)?,
            provenance: record.provenance(),
        };
        let (model, mut weights) = (setup.model(), Tensors::new());
        for parameter in model.parameters() {
            let fits = |shape: &[usize]| shape == parameter.shape;
            weights.insert(parameter.name, contents.take(parameter.name, DType::F32, fits)?);
        }
        Self::new(&setup.into(), &*model, step, weights)
    }
}
