//! Bounded reads, and text as editors save it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lfs;
use crate::units::{self, Bytes};
use crate::waiting::{Blocking, Waiter};
use crate::{Error, ErrorKind};

/// The largest firmware or data file.
pub const MAX_INPUT_BYTES: u64 = 1 << 30;
/// The largest platform or configuration file.
pub const MAX_TEXT_BYTES: u64 = 1 << 20;

/// One of the user's inputs: a file, or bytes that a program holds.
#[derive(Clone)]
pub struct InputFile {
    /// Messages call it by this. It is opened only if there are no bytes.
    pub path: PathBuf,
    bytes: Option<Arc<[u8]>>,
}

impl InputFile {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), bytes: None }
    }

    pub fn from_bytes(name: impl Into<PathBuf>, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self { path: name.into(), bytes: Some(bytes.into()) }
    }

    pub fn read(&self) -> Result<Vec<u8>, Error> {
        match &self.bytes {
            None => read(&self.path, MAX_INPUT_BYTES),
            Some(bytes) if bytes.len() as u64 > MAX_INPUT_BYTES => Err(too_large(&self.path, MAX_INPUT_BYTES)),
            Some(bytes) => lfs::refuse_pointer(&self.path, bytes).map(|()| bytes.to_vec()),
        }
    }

    pub fn is_on_disk(&self) -> bool {
        self.bytes.is_none()
    }

    /// The file and the address of a name such as `boot.bin@0x10000000`, unless a file has that whole name.
    pub fn split_address(&self) -> Option<(Self, u32)> {
        let (path, address) = self.path.to_str()?.rsplit_once('@')?;
        let address = units::parse_word(address).ok()?;
        if self.is_on_disk() && self.path.exists() {
            return None;
        }
        Some((Self { path: path.into(), bytes: self.bytes.clone() }, address))
    }
}

impl std::fmt::Debug for InputFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

fn too_large(path: &Path, limit: u64) -> Error {
    Error::in_file(ErrorKind::File, path, format_args!("is larger than {}, which is the limit", Bytes(limit)))
}

/// Reads a whole file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let failed = |cause| Error::reading(path, cause);
    let metadata = fs::metadata(path).ok();
    let length = metadata.as_ref().map_or(0, fs::Metadata::len);
    if length > limit {
        return Err(too_large(path, limit));
    }
    // A pipe has no length, so the read is bounded too.
    let bytes = match metadata.is_some_and(|metadata| !metadata.is_file()) {
        true => read_stream(path.to_owned(), limit + 1).map_err(failed)?,
        false => read_regular(path, length, limit + 1).map_err(failed)?,
    };
    if bytes.len() as u64 > limit {
        return Err(too_large(path, limit));
    }
    lfs::refuse_pointer(path, &bytes)?;
    Ok(bytes)
}

fn read_regular(path: &Path, length: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize)?;
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_stream(path: PathBuf, limit: u64) -> io::Result<Vec<u8>> {
    Waiter::default().call(move || {
        let mut bytes = Vec::new();
        Blocking(File::open(path)?).take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    })
}

/// Reads a configuration file, with `\n` for its line endings.
pub fn read_text(path: &Path) -> Result<String, Error> {
    Ok(decode_text(&read(path, MAX_TEXT_BYTES)?))
}

/// The same for the files of format 1 that hold paths. Those opened in Latin-1 too, and must still open whole.
pub fn read_format_1_text(path: &Path) -> Result<String, Error> {
    Ok(decode_text(&migrate_latin_1(read(path, MAX_TEXT_BYTES)?)))
}

fn migrate_latin_1(bytes: Vec<u8>) -> Vec<u8> {
    let is_utf_16 = matches!(bytes.first(), Some(0xFE | 0xFF));
    if is_utf_16 || str::from_utf8(&bytes).is_ok() {
        return bytes;
    }
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    encoding_rs::mem::decode_latin1(unmarked).into_owned().into_bytes()
}

/// Takes UTF-8, or UTF-16 with a byte-order mark, as PowerShell writes. Any other byte becomes U+FFFD.
pub fn decode_text(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_in_every_encoding() {
        let utf16: Vec<u8> = "\u{feff}µ\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["\u{feff}µ\r\nb".as_bytes(), &utf16, "µ\rb".as_bytes()] {
            assert_eq!(decode_text(bytes), "µ\nb");
        }
    }
}
