//! What all of emu's JSON files share. Fields are only ever added; a change to one raises [`FORMAT`].

use std::path::Path;

use npu_model::Beats;
use serde::{Deserialize, Serialize};

use crate::files::{self, FileError};

pub const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct BeatsReport {
    pub sram_read: u64,
    pub sram_write: u64,
    pub ext_read: u64,
    pub ext_write: u64,
}

impl From<Beats> for BeatsReport {
    fn from(Beats { sram_read, sram_write, ext_read, ext_write, .. }: Beats) -> Self {
        Self { sram_read, sram_write, ext_read, ext_write }
    }
}

/// Writes all of the file or none.
pub fn write(path: &Path, value: &impl Serialize) -> Result<(), FileError> {
    let failed = |error: serde_json::Error| FileError::Write { path: path.to_owned(), source: error.into() };
    let text = serde_json::to_string_pretty(value).map_err(failed)? + "\n";
    files::write(path, text.as_bytes())
}
