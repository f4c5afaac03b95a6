//! The user's own files: bounded reads, text as editors save it, and writes that are all or nothing.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::units::Bytes;
use crate::{Error, ErrorKind};

/// The largest firmware or data file.
pub const MAX_INPUT_BYTES: u64 = 1 << 30;
/// The largest platform or configuration file.
const MAX_TEXT_BYTES: u64 = 1 << 20;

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
            Some(bytes) => Ok(bytes.to_vec()),
        }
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
    let file = File::open(path).map_err(failed)?;
    let length = file.metadata().map_err(failed)?.len();
    if length > limit {
        return Err(too_large(path, limit));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length as usize).map_err(|error| failed(error.into()))?;
    // A pipe has no length, so the read is bounded too.
    file.take(limit + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > limit {
        return Err(too_large(path, limit));
    }
    Ok(bytes)
}

/// Reads a platform or configuration file, with `\n` for its line endings.
pub fn read_text(path: &Path) -> Result<String, Error> {
    Ok(decode_text(&read(path, MAX_TEXT_BYTES)?))
}

/// Takes UTF-8, UTF-16 with a byte-order mark (as PowerShell writes), or else Latin-1.
pub fn decode_text(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => text.to_owned(),
            Err(_) => rest.iter().copied().map(char::from).collect(),
        },
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Replaces the file at `path` with `bytes`, or fails and leaves it as it was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace(path, bytes).map_err(|cause| Error::writing(path, cause))
}

/// Fails now if [`write()`] could not create `path`, so that a long run is not wasted.
pub fn check_writable(path: &Path) -> Result<(), Error> {
    let result = match fs::metadata(path) {
        Ok(existing) if existing.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(_) => Ok(()),
        Err(_) => tempfile::tempfile_in(directory_of(path)).map(drop),
    };
    result.map_err(|cause| Error::writing(path, cause))
}

fn directory_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|p| !p.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Devices and pipes cannot be replaced, nor can a file that /dev/stdout is redirected to.
fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.parent() == Some(Path::new("/dev")) || path.exists() && !path.is_file()
}

/// The real path of the file that a write to `path` would make or replace. A stream has none.
pub fn replaced_by(path: &Path) -> Option<PathBuf> {
    if is_stream(path) {
        return None;
    }
    match path.canonicalize() {
        Ok(existing) => Some(existing),
        Err(_) => Some(directory_of(path).canonicalize().ok()?.join(path.file_name()?)),
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if is_stream(path) {
        return File::options().append(true).open(path)?.write_all(bytes);
    }
    // Writing through a symbolic link keeps the link.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let create = |path: &Path| File::create_new(path);
    let mut temporary = tempfile::Builder::new().make_in(directory_of(&target), create)?;
    temporary.as_file_mut().write_all(bytes)?;
    if let Some(existing) = existing {
        let permissions = existing.permissions();
        temporary.as_file().set_permissions(permissions)?;
    }
    temporary.persist(&target)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_in_every_encoding() {
        let utf16: Vec<u8> = "\u{feff}µ\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["\u{feff}µ\r\nb".as_bytes(), &utf16, b"\xB5\rb"] {
            assert_eq!(decode_text(bytes), "µ\nb");
        }
    }

    #[test]
    fn a_write_replaces_the_file_and_leaves_nothing_else() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("report.json");
        write(&path, b"a longer, older report").unwrap();
        write(&path, b"new").unwrap();
        assert_eq!(read(&path, 3).unwrap(), b"new");
        assert_eq!(read(&path, 2), Err(too_large(&path, 2)));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
