//! Input and output tensors as files: raw bytes, or NumPy's `.npy`.

use std::path::Path;

use emu_base::{Error, ErrorKind, files};

use crate::model::{TensorInfo, npy};

/// How many of an output's values are shown when it goes to no file.
const SHOWN_VALUES: usize = 64;

fn names_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

/// The bytes for input number `index`.
pub fn read(path: &Path, index: usize, tensor: &TensorInfo) -> Result<Vec<u8>, Error> {
    let bytes = files::read(path, files::MAX_INPUT_BYTES)?;
    let misfit = |found: String, help: &str| {
        let problem = format!("{found}, but input {index} is {}", tensor.describe());
        Error::in_file(ErrorKind::Usage, path, problem).with_help(help)
    };
    let has_raw_size = bytes.len() as u64 == tensor.bytes();
    if !names_npy(path) && has_raw_size {
        return Ok(bytes);
    }
    if !names_npy(path) && !npy::is_npy(&bytes) {
        let help = "give the raw little-endian values, last axis fastest, or a .npy file";
        return Err(misfit(format!("has {} bytes", bytes.len()), help));
    }
    let array = npy::parse(&bytes).map_err(|problem| Error::in_file(ErrorKind::File, path, problem))?;
    let found = || format!("holds {:?} {}", array.shape, array.data_type);
    if !tensor.data_type.accepts(array.data_type) {
        let quantize =
            |(scale, zero_point)| format!("quantize it as round(value / {scale}) + {zero_point}, and convert its type");
        return Err(misfit(found(), &tensor.quantization.map_or("quantize it and convert its type".into(), quantize)));
    }
    // Axes of size 1 do not change where a value lies, and a flat array makes no claim about its axes.
    let axes = |shape: &[u64]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
    if array.data.len() as u64 != tensor.bytes() || (array.shape.len() > 1 && axes(&array.shape) != axes(&tensor.shape))
    {
        return Err(misfit(found(), "give an array of that shape; its axes may need transposing"));
    }
    Ok(array.data.to_vec())
}

fn array<'a>(tensor: &TensorInfo, data: &'a [u8]) -> npy::Array<'a> {
    npy::Array { shape: tensor.shape.clone(), data_type: tensor.data_type, data }
}

pub fn write(path: &Path, tensor: &TensorInfo, data: &[u8]) -> Result<(), Error> {
    if names_npy(path) { files::write(path, &array(tensor, data).to_file()) } else { files::write(path, data) }
}

/// An output's shape and its first values.
pub fn preview(index: usize, tensor: &TensorInfo, data: &[u8]) -> String {
    let mut array = array(tensor, data);
    if array.data_type.kind == crate::model::Kind::Integer {
        array.data_type.kind = crate::model::Kind::Signed;
    }
    let values: Vec<_> =
        array.integers().into_iter().flatten().take(SHOWN_VALUES).map(|value| value.to_string()).collect();
    let more =
        if values.len() * tensor.data_type.size < data.len() { " ... (--output FILE saves them all)" } else { "" };
    format!("output {index}: {}\n  {}{more}\n", tensor.describe(), values.join(" "))
}
