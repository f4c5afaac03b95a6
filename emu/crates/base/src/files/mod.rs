//! The user's own files: bounded reads, and writes that are all or nothing.

mod input;
pub mod lfs;
mod output;

pub use input::{InputFile, MAX_INPUT_BYTES, MAX_TEXT_BYTES, decode_text, read, read_format_1_text, read_text};
pub(crate) use output::is_stream;
pub use output::{check_writable, replaced_by, write};
