//! What Intel HEX and S-records share: lines of hexadecimal digits, whose data joins into segments.

use emu_base::files::decode_text;

use super::{Image, Malformed, Segment};

const MAX_SEGMENTS: usize = 1 << 16;
/// A file's format is told from so much of its start.
const OPENING_BYTES: usize = 4096;

/// The first word of a file, if it is text.
pub fn first_record(file: &[u8]) -> String {
    let opening = decode_text(&file[..file.len().min(OPENING_BYTES)]);
    opening.split_whitespace().next().unwrap_or_default().to_owned()
}

/// Gives each record to `apply`, which answers whether the file may end there.
pub fn read(file: &[u8], mut apply: impl FnMut(&[u8]) -> Result<bool, &'static str>) -> Result<(), Malformed> {
    let mut line = 0;
    let mut may_end = false;
    // Tools from DOS end a file with Ctrl-Z.
    for text in decode_text(file).trim_end_matches('\x1a').lines() {
        line += 1;
        for record in text.split_whitespace() {
            may_end = apply(record.as_bytes()).map_err(|problem| Malformed::DamagedRecord { line, problem })?;
        }
    }
    if !may_end {
        return Err(Malformed::DamagedRecord { line, problem: "the file is truncated: it has no end record" });
    }
    Ok(())
}

pub fn decode_digits(digits: &[u8]) -> Result<Vec<u8>, &'static str> {
    let nibble = |digit: u8| char::from(digit).to_digit(16);
    let byte = |pair: &[u8]| Some((nibble(pair[0])? << 4 | nibble(*pair.get(1)?)?) as u8);
    digits.chunks(2).map(byte).collect::<Option<_>>().ok_or("the record is not pairs of hexadecimal digits")
}

/// Fails unless the low byte of the bytes' sum is `expected`.
pub fn check_sum(bytes: &[u8], expected: u8) -> Result<(), &'static str> {
    let sum = bytes.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
    if sum == expected { Ok(()) } else { Err("the checksum is wrong") }
}

pub fn store(image: &mut Image, address: u32, data: &[u8]) -> Result<(), &'static str> {
    if u64::from(address) + data.len() as u64 > 1 << 32 {
        return Err("the data ends above 4 GiB");
    }
    let Image { segments, bytes, .. } = image;
    let start = bytes.len();
    bytes.extend_from_slice(data);
    match segments.last_mut() {
        Some(last) if last.load_range().end == u64::from(address) => {
            last.file_range.end = bytes.len();
            last.memory_size += data.len() as u32;
        }
        _ if data.is_empty() => {}
        _ => segments.push(Segment::in_place(address, start..bytes.len())),
    }
    if segments.len() > MAX_SEGMENTS {
        return Err("the data is in more than 65536 separate pieces, which is the limit");
    }
    Ok(())
}

/// The address and the bytes of each segment.
#[cfg(test)]
pub fn pieces(file: impl Into<Vec<u8>>) -> Result<Vec<(u32, Vec<u8>)>, Malformed> {
    let image = Image::parse(file.into())?;
    Ok(image.segments.iter().map(|segment| (segment.load_address, image.segment_bytes(segment).to_vec())).collect())
}
