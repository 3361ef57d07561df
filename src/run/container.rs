//! A standard safetensors file, with a format version, a checksum and a JSON body in its metadata.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use candle_core::safetensors::Load;
use candle_core::{DType, Device, Tensor};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors, View};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::display::hex;
use crate::error::{Error, Result};
use crate::model::kernels::storage::values;
use crate::run_files::FORMAT;
use crate::write;

/// One key, because safetensors orders several by hash and the bytes would differ from run to run.
const KEY: &str = "bigram";

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u64,
    #[serde(default)]
    checksum: String,
    #[serde(default)]
    body: serde_json::Value,
}

pub(super) fn write(
    path: &Path,
    body: &impl Serialize,
    tensors: &BTreeMap<String, Tensor>,
) -> Result<()> {
    write::replace(path, |file| write_to(file, body, tensors))
}

pub(super) fn write_to(
    file: &mut dyn Write,
    body: &impl Serialize,
    tensors: &BTreeMap<String, Tensor>,
) -> io::Result<()> {
    let body = serde_json::to_value(body)?;
    let mut checksum = Checksum::of_body(&body);
    for (name, tensor) in tensors {
        with_bytes(tensor, |bytes| checksum.add(name, View::dtype(tensor), tensor.dims(), bytes))?;
    }
    let checksum = checksum.finish();
    let envelope = serde_json::to_string(&Envelope { format: FORMAT, checksum, body })?;
    // Wider types first, so that every tensor is aligned for a reader that maps the file.
    let mut tensors: Vec<_> = tensors.iter().collect();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(Tensor::dtype(tensor).size_in_bytes()));
    let shapes =
        tensors.iter().map(|(name, tensor)| (name.as_str(), View::dtype(tensor), tensor.dims()));
    write_header(file, Some(HashMap::from([(KEY.to_owned(), envelope)])), shapes)?;
    tensors.iter().try_for_each(|(_, tensor)| with_bytes(tensor, |bytes| file.write_all(bytes))?)
}

/// Lends out a tensor's bytes. candle's own way copies them twice.
fn with_bytes<R>(tensor: &Tensor, read: impl FnOnce(&[u8]) -> R) -> io::Result<R> {
    let tensor = &tensor.to_device(&Device::Cpu).map_err(io::Error::other)?;
    let result = match Tensor::dtype(tensor) {
        DType::F32 => values::<f32>(tensor).map(|values| read(bytemuck::cast_slice(&values))),
        DType::U32 => values::<u32>(tensor).map(|values| read(bytemuck::cast_slice(&values))),
        DType::I64 => values::<i64>(tensor).map(|values| read(bytemuck::cast_slice(&values))),
        _ => Ok(read(&View::data(tensor))),
    };
    result.map_err(io::Error::other)
}

/// Starts a safetensors file. The tensors' bytes must follow, in this order.
pub(crate) fn write_header<'a>(
    file: &mut dyn Write,
    metadata: Option<HashMap<String, String>>,
    tensors: impl IntoIterator<Item = (&'a str, Dtype, &'a [usize])>,
) -> io::Result<()> {
    let mut end = 0;
    let describe = |(name, dtype, shape): (&str, Dtype, &[usize])| {
        let start = end;
        end += shape.iter().product::<usize>() * dtype.bitsize() / 8;
        (name.to_owned(), TensorInfo { dtype, shape: shape.to_vec(), data_offsets: (start, end) })
    };
    let header = Metadata::new(metadata, tensors.into_iter().map(describe).collect())
        .map_err(io::Error::other)?;
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)
}

/// XXH3-128 of the body, and of each tensor's name, type, shape and bytes in order of name.
struct Checksum(Xxh3);

impl Checksum {
    fn of_body(body: &serde_json::Value) -> Self {
        let (mut body, mut hasher) = (body.clone(), Xxh3::new());
        body.sort_all_objects();
        hasher.update(body.to_string().as_bytes());
        Self(hasher)
    }

    fn add(&mut self, name: &str, dtype: Dtype, shape: &[usize], bytes: &[u8]) {
        self.0.update(serde_json::json!([name, dtype, shape]).to_string().as_bytes());
        self.0.update(bytes);
    }

    fn finish(&self) -> String {
        hex(self.0.digest128())
    }
}

/// The body of a file, without reading its tensors, and so without any check. Only for hints.
pub(super) fn peek<Body: DeserializeOwned>(path: &Path) -> Option<Body> {
    let (mut file, mut length) = (io::BufReader::new(std::fs::File::open(path).ok()?), [0; 8]);
    file.read_exact(&mut length).ok()?;
    let header: serde_json::Value =
        serde_json::from_reader(file.take(u64::from_le_bytes(length))).ok()?;
    let envelope: Envelope = serde_json::from_str(header["__metadata__"][KEY].as_str()?).ok()?;
    serde_json::from_value(envelope.body).ok()
}

/// The tensors of a file that passed its checks.
pub(super) struct Contents {
    path: PathBuf,
    tensors: HashMap<String, Tensor>,
}

/// A file's body, its format version and its tensors.
pub(super) fn read<Body: DeserializeOwned>(path: &Path) -> Result<(Body, u64, Contents)> {
    parse(path, &std::fs::read(path).map_err(Error::io("read", path))?)
}

/// The same, from the bytes of the file that messages call `path`.
pub(super) fn parse<Body: DeserializeOwned>(
    path: &Path,
    bytes: &[u8],
) -> Result<(Body, u64, Contents)> {
    let damaged = |reason: &dyn std::fmt::Display| {
        Error::damaged(path, format!("is cut off or damaged ({reason})"))
    };
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(|reason| damaged(&reason))?;
    let envelope = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
    let envelope = envelope.ok_or_else(|| {
        Error::damaged(path, "has no format version, so it is damaged or not from bigram")
    })?;
    let envelope: Envelope = serde_json::from_str(envelope).map_err(|reason| damaged(&reason))?;
    if !(1..=FORMAT).contains(&envelope.format) {
        return Err(Error::NewerFormat { path: path.to_owned(), format: envelope.format });
    }

    let file = SafeTensors::deserialize(bytes).map_err(|reason| damaged(&reason))?;
    let views: BTreeMap<_, _> = file.iter().collect();
    let mut checksum = Checksum::of_body(&envelope.body);
    views
        .iter()
        .for_each(|(name, view)| checksum.add(name, view.dtype(), view.shape(), view.data()));
    if checksum.finish() != envelope.checksum {
        return Err(damaged(&"its checksum does not match"));
    }
    let body = serde_json::from_value(envelope.body)
        .map_err(|_| Error::damaged(path, "holds another kind of file than its name says"))?;
    let tensors = views
        .into_iter()
        .map(|(name, view)| Ok((name.to_owned(), view.load(&Device::Cpu)?)))
        .collect::<Result<_>>()?;
    Ok((body, envelope.format, Contents { path: path.to_owned(), tensors }))
}

impl Contents {
    /// Takes out a tensor, which must have this type and a shape that `fits`.
    pub fn take(
        &mut self,
        name: &str,
        dtype: DType,
        fits: impl Fn(&[usize]) -> bool,
    ) -> Result<Tensor> {
        let tensor = self
            .tensors
            .remove(name)
            .filter(|tensor| Tensor::dtype(tensor) == dtype && fits(tensor.dims()));
        tensor.ok_or_else(|| self.misfit(name))
    }

    pub fn misfit(&self, name: &str) -> Error {
        Error::damaged(&self.path, format!("has no tensor {name:?} that fits this run"))
    }
}
