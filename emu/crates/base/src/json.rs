//! What all of emu's JSON files share. Fields are only ever added; a change to one raises [`FORMAT`].

use std::path::Path;

use serde::Serialize;

use crate::{Error, ErrorKind, files};

pub const FORMAT: u32 = 1;

/// Indented, and with a newline at its end.
pub fn to_text(value: &impl Serialize) -> Result<String, Error> {
    let text = serde_json::to_string_pretty(value).map_err(|error| Error::new(ErrorKind::Host, error))?;
    Ok(text + "\n")
}

/// Writes all of the file or none.
pub fn write(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    files::write(path, to_text(value)?.as_bytes())
}
