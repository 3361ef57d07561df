//! A standard safetensors file, with a format version, a checksum and a JSON body in its metadata.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use candle_core::{Device, Tensor, WithDType};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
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

/// A tensor that is only checked passes through a buffer of this size, which stays in cache.
const BUFFER_BYTES: usize = 256 << 10;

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

    /// Reads the file at `path`, and verifies all of it. Only the tensors whose names are `wanted`
    /// take memory.
    pub fn read(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let failed = || Error::io("read", path);
        let damaged =
            |reason: &str| Error::damaged(path, format!("is cut off or damaged ({reason})"));
        let mut file = File::open(path).map_err(failed())?;
        let (start, header) = read_header(&file).ok_or_else(|| damaged("its header is invalid"))?;
        let length = file.metadata().map_err(failed())?.len();
        if length.checked_sub(start) != Some(header.data_len() as u64) {
            return Err(damaged("its length is not what its header says"));
        }
        let envelope = envelope_of(&header).ok_or_else(|| {
            Error::damaged(path, "has no format version, so it is damaged or not from bigram")
        })?;
        if envelope.format > FORMAT {
            return Err(Error::NewerFormat { path: path.into(), format: envelope.format });
        }

        let mut container = Self { format: envelope.format, ..Self::new(path, envelope.body) };
        let mut checksum = Checksum::of_body(&container.body);
        for (name, info) in BTreeMap::from_iter(header.tensors()) {
            let TensorInfo { dtype, shape, data_offsets: (first, end) } = info.clone();
            checksum.begin_tensor(&name, dtype, &shape);
            file.seek(SeekFrom::Start(start + first as u64)).map_err(failed())?;
            let mut bytes = (&file).take((end - first) as u64);
            if wanted(&name) {
                let mut values = Vec::with_capacity(end - first);
                bytes.read_to_end(&mut values).map_err(failed())?;
                checksum.0.update(&values);
                container.arrays.insert(name, Array { dtype, shape, values: Box::new(values) });
            } else {
                let mut bytes = BufReader::with_capacity(BUFFER_BYTES, bytes);
                io::copy(&mut bytes, &mut checksum.0).map_err(failed())?;
            }
        }
        if envelope.format == 0 || checksum.finish() != envelope.checksum {
            return Err(damaged("its checksum does not match"));
        }
        Ok(container)
    }

    /// Reads only a file's header, so the checksum is not verified. Use the result only as a hint.
    pub fn peek(path: &Path) -> Option<Self> {
        let (_, header) = read_header(&File::open(path).ok()?)?;
        let envelope = envelope_of(&header)?;
        Some(Self { format: envelope.format, ..Self::new(path, envelope.body) })
    }

    pub fn has(&self, name: &str) -> bool {
        self.arrays.contains_key(name)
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

    fn checksum(&self) -> String {
        let mut checksum = Checksum::of_body(&self.body);
        for (name, Array { dtype, shape, values }) in &self.arrays {
            checksum.begin_tensor(name, *dtype, shape);
            checksum.0.update((**values).bytes());
        }
        checksum.finish()
    }

    pub fn save(&self) -> Result<()> {
        self.stage()?.commit()
    }

    pub fn stage(&self) -> Result<write::Staged> {
        write::stage(&self.path, |file| self.write(file))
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

/// XXH3-128 of the body, and of each tensor's name, type, shape and bytes in order of name.
struct Checksum(Xxh3);

impl Checksum {
    fn of_body(body: &Value) -> Self {
        let mut body = body.clone();
        body.sort_all_objects();
        let mut hasher = Xxh3::new();
        hasher.update(body.to_string().as_bytes());
        Self(hasher)
    }

    fn begin_tensor(&mut self, name: &str, dtype: Dtype, shape: &[usize]) {
        self.0.update(serde_json::json!([name, dtype, shape]).to_string().as_bytes());
    }

    fn finish(&self) -> String {
        hex(self.0.digest128())
    }
}

/// The offset at which a file's tensors start, and its header.
fn read_header(mut file: &File) -> Option<(u64, Metadata)> {
    let mut length = [0; 8];
    file.read_exact(&mut length).ok()?;
    let length = u64::from_le_bytes(length);
    let header = serde_json::from_reader(BufReader::new(file.take(length))).ok()?;
    Some((length.checked_add(8)?, header))
}

fn envelope_of(header: &Metadata) -> Option<Envelope> {
    serde_json::from_str(header.metadata().as_ref()?.get(KEY)?).ok()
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
