//! A standard safetensors file, with a format version, a checksum and a JSON body in its metadata.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use candle_core::{Device, Tensor, WithDType};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::Xxh3;

use crate::error::{Error, Result};
use crate::support::display::hex;
use crate::support::run_files::FORMAT;
use crate::support::write;

/// The only metadata key. safetensors writes several in hash order, which differs from run to run.
const KEY: &str = "bigram";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Envelope {
    format: u64,
    checksum: String,
    body: Value,
}

/// One file, on its way to or from the disk.
pub(crate) struct Container<'a> {
    /// Where it is saved, and what errors call it.
    path: PathBuf,
    pub format: u64,
    /// Readers refuse a header past 100 MB, so nothing that grows with a corpus may be in here.
    pub body: Value,
    arrays: BTreeMap<String, Array<'a>>,
}

struct Array<'a> {
    dtype: Dtype,
    shape: Vec<usize>,
    values: Box<dyn AsBytes + 'a>,
}

/// Numbers that are owned, borrowed or in a tensor, as their bytes.
trait AsBytes {
    fn bytes(&self) -> &[u8];
}

impl<T: Pod, Numbers: Deref<Target = [T]>> AsBytes for Numbers {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl<'a> Container<'a> {
    pub fn new(path: &Path, body: impl Serialize) -> Self {
        Self {
            path: path.into(),
            format: FORMAT,
            body: serde_json::json!(body),
            arrays: BTreeMap::new(),
        }
    }

    /// Checks the `bytes` of a file, and borrows its tensors from them.
    pub fn parse(path: &Path, bytes: &'a [u8]) -> Result<Self> {
        let damaged = |reason: &dyn std::fmt::Display| {
            Error::damaged(path, format!("is cut off or damaged ({reason})"))
        };
        let tensors = SafeTensors::deserialize(bytes).map_err(|reason| damaged(&reason))?;
        let envelope = envelope_of(bytes).ok_or_else(|| {
            Error::damaged(path, "has no format version, so it is damaged or not from bigram")
        })?;
        if !(1..=FORMAT).contains(&envelope.format) {
            return Err(Error::NewerFormat { path: path.into(), format: envelope.format });
        }
        let mut container = Self { format: envelope.format, ..Self::new(path, envelope.body) };
        for (name, view) in tensors.iter() {
            let array = Array {
                dtype: view.dtype(),
                shape: view.shape().into(),
                values: Box::new(view.data()),
            };
            container.arrays.insert(name.into(), array);
        }
        if container.checksum() != envelope.checksum {
            return Err(damaged(&"its checksum does not match"));
        }
        Ok(container)
    }

    /// Reads only a file's header, so the checksum is not verified. Use the result only as a hint.
    pub fn peek(path: &Path) -> Option<Self> {
        let envelope = envelope_of(io::BufReader::new(std::fs::File::open(path).ok()?))?;
        Some(Self { format: envelope.format, ..Self::new(path, envelope.body) })
    }

    pub fn body<Body: DeserializeOwned>(&self) -> Result<Body> {
        Body::deserialize(&self.body).map_err(|_| {
            Error::damaged(&self.path, "holds another kind of file than its name says")
        })
    }

    /// Adds a tensor of shape `[rows, ..row_shape]`, with as many rows as `values` fill.
    pub fn put<T: Pod + WithDType>(
        &mut self,
        name: &str,
        row_shape: &[usize],
        values: impl Deref<Target = [T]> + 'a,
    ) {
        let rows = values.len() / row_shape.iter().product::<usize>();
        self.put_shaped(name, &[&[rows], row_shape].concat(), values);
    }

    pub fn put_shaped<T: Pod + WithDType>(
        &mut self,
        name: &str,
        shape: &[usize],
        values: impl Deref<Target = [T]> + 'a,
    ) {
        let array = Array { dtype: T::DTYPE.into(), shape: shape.into(), values: Box::new(values) };
        self.arrays.insert(name.into(), array);
    }

    /// The f32 tensor called `name`, whatever its shape.
    pub fn get_tensor(&self, name: &str) -> Result<Tensor> {
        let array = self.arrays.get(name).filter(|array| array.dtype == Dtype::F32);
        let Array { shape, values, .. } = array.ok_or_else(|| self.misfit(name))?;
        Ok(Tensor::from_raw_buffer((**values).bytes(), f32::DTYPE, shape, &Device::Cpu)?)
    }

    /// The values of a tensor, which must have this type and `row_shape`.
    pub fn get<T: Pod + WithDType>(&self, name: &str, row_shape: &[usize]) -> Result<Cow<'_, [T]>> {
        let fits = |array: &&Array| {
            array.dtype == T::DTYPE.into() && array.shape.get(1..) == Some(row_shape)
        };
        let bytes =
            self.arrays.get(name).filter(fits).ok_or_else(|| self.misfit(name))?.values.bytes();
        Ok(bytemuck::try_cast_slice(bytes).map_or_else(
            |_| bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect(),
            Cow::Borrowed,
        ))
    }

    pub fn misfit(&self, name: &str) -> Error {
        Error::damaged(&self.path, format!("has no tensor {name:?} that fits this run"))
    }

    /// XXH3-128 of the body, and of each tensor's name, type, shape and bytes in order of name.
    fn checksum(&self) -> String {
        let mut body = self.body.clone();
        body.sort_all_objects();
        let mut hasher = Xxh3::new();
        hasher.update(body.to_string().as_bytes());
        for (name, Array { dtype, shape, values }) in &self.arrays {
            hasher.update(serde_json::json!([name, dtype, shape]).to_string().as_bytes());
            hasher.update((**values).bytes());
        }
        hex(hasher.digest128())
    }

    pub fn save(&self) -> Result<()> {
        write::replace(&self.path, |file| self.write(file))
    }

    fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let envelope =
            Envelope { format: FORMAT, checksum: self.checksum(), body: self.body.clone() };
        let metadata = HashMap::from([(KEY.into(), serde_json::to_string(&envelope)?)]);
        // Wider types first, so that every tensor is aligned for a reader that maps the file.
        let mut arrays = Vec::from_iter(&self.arrays);
        arrays.sort_by_key(|(_, array)| std::cmp::Reverse(array.dtype.bitsize()));
        write_header(
            file,
            Some(metadata),
            arrays.iter().map(|(name, array)| (name.as_str(), array.dtype, &*array.shape)),
        )?;
        arrays.iter().try_for_each(|(_, array)| file.write_all((*array.values).bytes()))
    }
}

fn envelope_of(mut file: impl Read) -> Option<Envelope> {
    let mut length = [0; 8];
    file.read_exact(&mut length).ok()?;
    let header: Value = serde_json::from_reader(file.take(u64::from_le_bytes(length))).ok()?;
    serde_json::from_str(header["__metadata__"][KEY].as_str()?).ok()
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(Error::io("read", path))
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
