//! A snapshot as a file: the magic, the format as a little-endian word, the contents, and a digest of all before it.
//!
//! The contents are MessagePack with named fields, compressed with zlib. Every later release opens every format.

use std::fmt;
use std::path::Path;

use emu_base::digest::Digest;
use emu_base::files::{self, InputFile};
use emu_base::units::Bytes;
use emu_base::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use super::{Origin, Snapshot, State};

/// The line ending and the high byte show a file that was copied as text.
pub const MAGIC: &[u8] = b"\x89emu snapshot\r\n\0";
const FORMAT: u32 = 1;
/// The most that the contents may take before compression.
const MAX_CONTENTS_BYTES: u64 = 2 << 30;
/// The fastest, since most of the time goes to model weights, which hardly shrink at any level.
const COMPRESSION_LEVEL: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Contents<O, S> {
    origin: O,
    state: S,
}

impl Snapshot {
    pub fn open(file: &InputFile) -> Result<Self, Error> {
        let name = &file.path;
        let bytes = file.read()?;
        let compressed = unwrap(name, &bytes)?;
        let contents = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(compressed, MAX_CONTENTS_BYTES as usize)
            .map_err(|error| damaged(name, format_args!("its contents cannot be unpacked ({error})")))?;
        let Contents::<Origin, State> { origin, state } =
            rmp_serde::from_slice(&contents).map_err(|error| damaged(name, error))?;
        Ok(Self { name: name.clone(), origin: origin.into(), state: state.into() })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let contents = rmp_serde::to_vec_named(&Contents { origin: &*self.origin, state: &*self.state })
            .map_err(|error| Error::new(ErrorKind::Host, error))?;
        self.check_size(&contents, MAX_CONTENTS_BYTES)?;
        let mut bytes = [MAGIC, &FORMAT.to_le_bytes()].concat();
        bytes.extend(miniz_oxide::deflate::compress_to_vec_zlib(&contents, COMPRESSION_LEVEL));
        bytes.extend(Digest::default().with(&bytes).to_le_bytes());
        self.check_size(&bytes, files::MAX_INPUT_BYTES)?;
        Ok(bytes)
    }

    /// Writes all of the file or none.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        files::write(path, &self.to_bytes()?)
    }

    /// No file is written that could not be opened.
    fn check_size(&self, bytes: &[u8], limit: u64) -> Result<(), Error> {
        if bytes.len() as u64 > limit {
            return Err(self.error(format_args!("would be larger than {}, which is the limit", Bytes(limit))));
        }
        Ok(())
    }
}

/// The compressed contents, once all that is around them has been checked.
fn unwrap<'a>(name: &Path, bytes: &'a [u8]) -> Result<&'a [u8], Error> {
    if !bytes.starts_with(MAGIC) && (bytes.is_empty() || !MAGIC.starts_with(bytes)) {
        let error = Error::in_file(ErrorKind::Snapshot, name, "is not a snapshot");
        return Err(error.with_help("`emu run FIRMWARE --stop-at SYMBOL --save-snapshot FILE` writes one"));
    }
    let cut_short = || damaged(name, "it is cut short");
    let (covered, digest) = bytes.split_last_chunk().ok_or_else(cut_short)?;
    let (format, contents) = covered.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk).ok_or_else(cut_short)?;
    if Digest::default().with(covered).to_le_bytes() != *digest {
        return Err(damaged(name, "its checksum is wrong, so it was cut short or changed"));
    }
    match u32::from_le_bytes(*format) {
        FORMAT => Ok(contents),
        other => {
            let problem = format!("has format {other}, but this emu reads only format {FORMAT}");
            Err(Error::in_file(ErrorKind::Snapshot, name, problem)
                .with_help("use the emu that wrote it, or a later one"))
        }
    }
}

pub(super) fn damaged(name: &Path, problem: impl fmt::Display) -> Error {
    let problem = emu_base::table::printable(&problem.to_string());
    Error::in_file(ErrorKind::Snapshot, name, format_args!("is a damaged snapshot: {problem}"))
        .with_help("take or copy it again")
}
