//! The user's own files: bounded reads, text as editors save it, and writes that are all or nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use crate::units::Bytes;

/// The largest firmware or data file.
pub const MAX_INPUT_BYTES: u64 = 1 << 30;
/// The largest platform or configuration file.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// A file that cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {source}{}", path.display(), advice(source))]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}{}", path.display(), advice(source))]
    Write { path: PathBuf, source: io::Error },
    #[error("{} is larger than {}, which is the limit", path.display(), Bytes(*limit))]
    TooLarge { path: PathBuf, limit: u64 },
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::NotFound => "\n  help: check the path, which starts at the working directory",
        ErrorKind::IsADirectory => "\n  help: name a file in it",
        _ => "",
    }
}

/// Reads a whole file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    let failed = |source| FileError::Read { path: path.to_owned(), source };
    let file = File::open(path).map_err(failed)?;
    let length = file.metadata().map_err(failed)?.len();
    let mut bytes = Vec::new();
    if length <= limit {
        let reserved = bytes.try_reserve_exact(length as usize);
        reserved.map_err(|error| failed(error.into()))?;
        // A pipe has no length, so the read is bounded too.
        let result = file.take(limit + 1).read_to_end(&mut bytes);
        result.map_err(failed)?;
    }
    if length.max(bytes.len() as u64) > limit {
        let path = path.to_owned();
        return Err(FileError::TooLarge { path, limit });
    }
    Ok(bytes)
}

/// Reads a platform or configuration file, with `\n` for its line endings.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    Ok(decode_text(&read(path, MAX_TEXT_BYTES)?))
}

/// Takes UTF-8, UTF-16 with a byte-order mark (as PowerShell writes), or else Latin-1.
fn decode_text(bytes: &[u8]) -> String {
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
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), FileError> {
    replace(path, bytes).map_err(|source| FileError::Write { path: path.to_owned(), source })
}

/// Fails now if [`write`] could not create `path`, so that a long run is not wasted.
pub fn check_writable(path: &Path) -> Result<(), FileError> {
    let result = match fs::metadata(path) {
        Ok(existing) if existing.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(_) => Ok(()),
        Err(_) => tempfile::tempfile_in(directory_of(path)).map(drop),
    };
    result.map_err(|source| FileError::Write { path: path.to_owned(), source })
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
    let new = || Some(directory_of(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(new).filter(|_| !is_stream(path))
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
        assert!(matches!(read(&path, 2), Err(FileError::TooLarge { .. })));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
