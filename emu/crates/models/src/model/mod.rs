//! Compiled models: Vela's `.tflite` and `.npz`, and ExecuTorch's `.pte`. No file is trusted.

mod flatbuffer;
pub mod npy;
mod npz;
mod payload;
mod pte;
pub mod runner;
mod tflite;
mod tflite_operators;

use std::fmt;
use std::ops::Range;
use std::path::Path;

use emu_base::files::InputFile;
use emu_base::{Error, ErrorKind};
use npu_model::Variant;
pub use payload::{find_payloads, parse as parse_payload};

/// The largest region of memory that a model may ask for.
pub const MAX_REGION_BYTES: u64 = 1 << 29;

// What Vela and ExecuTorch keep in each region.
pub const CONSTANTS: usize = 0;
pub const SCRATCH: usize = 1;
pub const FAST_SCRATCH: usize = 2;
pub const PERSISTENT: usize = 5;

/// Each message continues a sentence that starts with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("is not a compiled model")]
    UnknownFormat,
    #[error("is damaged or cut short: {0}")]
    Damaged(String),
    #[error("cannot be used: {0}")]
    Unsupported(String),
}

impl ModelError {
    pub fn in_file(self, path: &Path) -> Error {
        let error = Error::in_file(ErrorKind::Model, path, &self);
        match self {
            Self::UnknownFormat => {
                error.with_help("give a .tflite or .npz file from Vela, or a .pte file from ExecuTorch")
            }
            _ => error,
        }
    }
}

type Result<T> = std::result::Result<T, ModelError>;

fn damaged(problem: impl Into<String>) -> ModelError {
    ModelError::Damaged(problem.into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Tflite,
    Npz,
    Pte,
    /// Vela's other input. It never holds anything for the NPU.
    Tosa,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tflite => "tflite",
            Self::Npz => "npz",
            Self::Pte => "pte",
            Self::Tosa => "tosa",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Signed,
    Unsigned,
    Float,
    Bool,
    /// An integer whose file does not say whether it is signed.
    Integer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataType {
    pub kind: Kind,
    pub size: usize,
}

impl DataType {
    pub const fn new(kind: Kind, size: usize) -> Self {
        Self { kind, size }
    }

    /// Whether data of type `given` can fill a tensor of this type.
    pub fn accepts(self, given: Self) -> bool {
        self == given || (self.kind == Kind::Integer && given.kind != Kind::Float && self.size == given.size)
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = 8 * self.size;
        match self.kind {
            Kind::Signed => write!(f, "int{bits}"),
            Kind::Unsigned => write!(f, "uint{bits}"),
            Kind::Float => write!(f, "float{bits}"),
            Kind::Bool => write!(f, "bool"),
            Kind::Integer => write!(f, "{bits}-bit integer"),
        }
    }
}

/// Where a tensor lies while the NPU runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionOffset {
    pub region: usize,
    pub offset: u64,
}

#[derive(Clone, Debug)]
pub struct TensorInfo {
    /// Empty if the format has no names.
    pub name: String,
    pub shape: Vec<u64>,
    pub data_type: DataType,
    /// The scale and the zero point, where the file gives one of each.
    pub quantization: Option<(f32, i64)>,
    /// `None` if the NPU does not use the tensor itself.
    pub place: Option<RegionOffset>,
}

impl TensorInfo {
    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.data_type.size as u64, |bytes, &size| bytes.saturating_mul(size))
    }

    /// For instance `[1, 49, 10, 1] int8 (490 bytes)`.
    pub fn describe(&self) -> String {
        format!("{:?} {} ({} bytes)", self.shape, self.data_type, self.bytes())
    }
}

/// One command stream, with the memory that it needs.
#[derive(Clone, Debug)]
pub struct Part {
    pub variant: Variant,
    /// `COP1` or `COP2`.
    pub payload_format: &'static str,
    pub stream: Vec<u8>,
    pub region_sizes: [u64; 8],
    /// The first contents of regions. The rest is zero.
    pub contents: Vec<(usize, Vec<u8>)>,
}

impl Part {
    fn new(payload: &[u8], constants: &[u8], scratch: u64, fast_scratch: u64) -> Result<Self> {
        let found = payload::parse(payload).map_err(|problem| damaged(format!("its NPU payload {problem}")))?;
        let mut region_sizes = [0; 8];
        region_sizes[..3].copy_from_slice(&[constants.len() as u64, scratch, fast_scratch]);
        Ok(Self {
            variant: found.variant,
            payload_format: found.format,
            stream: payload[found.stream].to_vec(),
            region_sizes,
            contents: vec![(CONSTANTS, constants.to_vec())],
        })
    }

    /// Makes room for a tensor that has a region of its own.
    fn reserve(&mut self, place: RegionOffset, bytes: u64) -> Result<()> {
        let size = self.region_sizes.get_mut(place.region);
        let size = size.ok_or_else(|| damaged(format!("a tensor is in region {}, of only eight", place.region)))?;
        if place.region > FAST_SCRATCH {
            *size = (*size).max(place.offset.saturating_add(bytes));
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub format: Format,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    /// Empty if the model has not been compiled for an NPU.
    pub parts: Vec<Part>,
    /// The names of the operators that need a CPU, each once.
    pub cpu_operators: Vec<String>,
}

impl Model {
    /// Reads a model that has at least one command stream.
    pub fn open_compiled(file: &InputFile) -> std::result::Result<Self, Error> {
        let model = Self::parse(&file.read()?).map_err(|error| error.in_file(&file.path))?;
        if !model.parts.is_empty() {
            return Ok(model);
        }
        let vela = format!("vela {} --accelerator-config ethos-u55-128", file.path.display());
        let help = match model.format {
            Format::Pte => "export it with ExecuTorch's EthosUPartitioner, which calls Vela".to_owned(),
            Format::Tosa => {
                format!("compile it with `{vela} --output-format raw` (pip install ethos-u-vela), naming your NPU")
            }
            _ => format!("compile it with `{vela}` (pip install ethos-u-vela), naming your NPU"),
        };
        Err(Error::in_file(ErrorKind::Model, &file.path, "has not been compiled for an Ethos-U NPU").with_help(help))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        match bytes {
            [_, _, _, _, b'T', b'F', b'L', b'3', ..] => tflite::parse(bytes),
            [_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..] => pte::parse(bytes),
            [_, _, _, _, b'T', b'O', b'S', b'A', ..] => Ok(Self::new(Format::Tosa)),
            [b'P', b'K', 3, 4, ..] => npz::parse(bytes),
            _ => Err(ModelError::UnknownFormat),
        }
    }

    fn new(format: Format) -> Self {
        Self { format, inputs: Vec::new(), outputs: Vec::new(), parts: Vec::new(), cpu_operators: Vec::new() }
    }

    fn add_cpu_operator(&mut self, name: String) {
        /// More kinds than any runtime has.
        const MAX_NAMES: usize = 512;
        if self.cpu_operators.len() < MAX_NAMES && !self.cpu_operators.contains(&name) {
            self.cpu_operators.push(name);
        }
    }

    /// Fails if the parts take far more than the file, as they would if a hostile one listed the same data many times.
    fn add_part(&mut self, part: Part, file_bytes: usize) -> Result<()> {
        const MAX_PARTS: usize = 4096;
        self.parts.push(part);
        let bytes = |part: &Part| part.stream.len() + part.contents.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        if self.parts.len() > MAX_PARTS || self.parts.iter().map(bytes).sum::<usize>() > file_bytes + (1 << 30) {
            return Err(ModelError::Unsupported(format!("it has over {MAX_PARTS} NPU parts, or over 1 GiB in them")));
        }
        Ok(())
    }
}

/// The `length` bytes from `start`, whatever numbers a file gave.
fn range(start: u64, length: u64) -> Option<Range<usize>> {
    Some(usize::try_from(start).ok()?..usize::try_from(start.checked_add(length)?).ok()?)
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A shape from a file, which has few axes and no negative one.
fn shape(sizes: impl IntoIterator<Item = i64>) -> Result<Vec<u64>> {
    const MAX_RANK: usize = 16;
    let shape: Option<Vec<_>> = sizes.into_iter().take(MAX_RANK + 1).map(|size| size.try_into().ok()).collect();
    shape.filter(|shape| shape.len() <= MAX_RANK).ok_or_else(|| damaged("a tensor has an impossible shape"))
}
