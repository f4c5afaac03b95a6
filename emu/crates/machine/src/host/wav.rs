//! A WAV file of integer PCM samples, for the audio input.

use std::fmt;
use std::path::PathBuf;

use emu_base::files::InputFile;
use emu_base::{Error, ErrorKind};

const FORMAT_PCM: u16 = 1;
const FORMAT_EXTENSIBLE: u16 = 0xFFFE;
/// Where an extensible format chunk has the real format.
const SUBFORMAT_OFFSET: usize = 24;
/// A program that writes to a pipe cannot go back for the length, and leaves one of these or more.
const UNKNOWN_LENGTH: u32 = 0x7FFF_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AudioFormat {
    pub channels: u32,
    /// Each sample takes whole bytes.
    pub sample_bytes: u32,
    pub rate: u32,
}

impl AudioFormat {
    pub fn new(channels: u32, sample_bits: u32, rate: u32) -> Self {
        Self { channels, sample_bytes: sample_bits.div_ceil(8), rate }
    }

    pub fn frame_bytes(self) -> usize {
        self.channels as usize * self.sample_bytes as usize
    }
}

impl fmt::Display for AudioFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.channels == 1 { "" } else { "s" };
        write!(f, "{} channel{plural} of {} bits at {} Hz", self.channels, 8 * u64::from(self.sample_bytes), self.rate)
    }
}

pub struct Wav {
    pub path: PathBuf,
    /// It has at least one byte in a frame.
    pub format: AudioFormat,
    pub samples: Vec<u8>,
}

impl Wav {
    pub fn open(file: &InputFile) -> Result<Self, Error> {
        let bytes = file.read()?;
        let (format, samples) = parse(&bytes).map_err(|problem| {
            let error = Error::in_file(ErrorKind::File, &file.path, problem);
            error.with_help("give a WAV file of integer PCM, as `ffmpeg -i FILE -c:a pcm_s16le NEW.wav` makes")
        })?;
        Ok(Self { path: file.path.clone(), format, samples: samples.to_vec() })
    }
}

/// A problem continues a sentence that starts with the file's name.
fn parse(bytes: &[u8]) -> Result<(AudioFormat, &[u8]), String> {
    if !bytes.starts_with(b"RIFF") || bytes.get(8..12) != Some(b"WAVE") {
        return Err("is not a WAV file".into());
    }
    let mut format = None;
    let mut rest = &bytes[12..];
    while let Some((header, body)) = rest.split_first_chunk::<8>() {
        let length = word(header, 4).unwrap_or(0);
        let chunk = body.get(..length as usize);
        if header.starts_with(b"fmt ") {
            format = Some(parse_format(chunk.unwrap_or_default())?);
        } else if header.starts_with(b"data") {
            let format = format.ok_or("has no format chunk before its samples")?;
            return match chunk {
                _ if length == 0 || length >= UNKNOWN_LENGTH => Ok((format, body)),
                Some(samples) => Ok((format, samples)),
                None => Err(format!("is cut short: it has {} of its {length} bytes of samples", body.len())),
            };
        }
        rest = body.get((length as usize).next_multiple_of(2)..).unwrap_or_default();
    }
    Err("has no samples".into())
}

fn parse_format(chunk: &[u8]) -> Result<AudioFormat, String> {
    const DAMAGED: &str = "has a damaged format chunk";
    let tag = match half_word(chunk, 0) {
        Some(FORMAT_EXTENSIBLE) => half_word(chunk, SUBFORMAT_OFFSET),
        tag => tag,
    };
    let (Some(tag), Some(channels @ 1..), Some(rate @ 1..), Some(bits)) =
        (tag, half_word(chunk, 2), word(chunk, 4), half_word(chunk, 14))
    else {
        return Err(DAMAGED.into());
    };
    if tag != FORMAT_PCM {
        return Err(format!("has floating-point or compressed samples (format {tag})"));
    }
    if !(1..=32).contains(&bits) {
        return Err(DAMAGED.into());
    }
    Ok(AudioFormat::new(channels.into(), bits.into(), rate))
}

fn half_word(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two channels of 16 bits at 8 kHz.
    const FORMAT: &[u8] = b"\x02\0\x40\x1F\0\0\0\x7D\0\0\x04\0\x10\0";

    fn file(chunks: &[&[u8]]) -> Vec<u8> {
        [b"RIFF\0\0\0\0WAVE", chunks.concat().as_slice()].concat()
    }

    #[test]
    fn files_as_recorders_write_them_give_the_same_samples() {
        let plain = [b"fmt \x10\0\0\0\x01\0", FORMAT].concat();
        let extensible = [b"fmt \x28\0\0\0\xFE\xFF", FORMAT, b"\x16\0\x10\0\x03\0\0\0\x01\0", &[0; 14]].concat();
        for bytes in [
            file(&[&plain, b"data\x04\0\0\0abcd"]),
            file(&[b"LIST\x03\0\0\0odd\0", &extensible, b"data\x04\0\0\0abcd", b"id3 \x02\0\0\0xy"]),
            file(&[&plain, b"data\xFF\xFF\xFF\xFFabcd"]),
        ] {
            assert_eq!(parse(&bytes), Ok((AudioFormat::new(2, 16, 8000), &b"abcd"[..])));
        }
    }

    #[test]
    fn other_files_are_refused_with_the_cause() {
        for (bytes, cause) in [
            (b"ID3\x04".to_vec(), "is not a WAV file"),
            (file(&[b"fmt \x10\0\0\0\x03\0", FORMAT]), "floating-point"),
            (file(&[b"fmt \x10\0\0\0\x01\0", FORMAT]), "has no samples"),
            (file(&[b"fmt \x10\0\0\0\x01\0", FORMAT, b"data\x08\0\0\0abcd"]), "4 of its 8 bytes"),
            (file(&[b"data\x04\0\0\0abcd"]), "no format chunk"),
        ] {
            assert!(parse(&bytes).unwrap_err().contains(cause), "{cause}");
        }
    }
}
