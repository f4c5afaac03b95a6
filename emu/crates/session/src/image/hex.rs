//! Intel HEX files: records of type 0 to 5, with any line ending.

use super::{Image, Malformed, Segment};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const MAX_SEGMENTS: usize = 1 << 16;

fn text(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)
}

pub fn is_hex(bytes: &[u8]) -> bool {
    matches!(text(bytes).trim_ascii_start(), [b':', digit, ..] if digit.is_ascii_hexdigit())
}

pub fn parse(bytes: &[u8]) -> Result<Image, Malformed> {
    let mut reader = Reader::default();
    let mut line = 0;
    for text in text(bytes).split(|&byte| byte == b'\n') {
        line += 1;
        // Splitting again reads files whose lines end in a bare CR.
        for record in text.split(u8::is_ascii_whitespace).filter(|r| !r.is_empty()) {
            let result = decode(record).and_then(|record| reader.apply(&record));
            result.map_err(|problem| Malformed::DamagedHex { line, problem })?;
        }
    }
    if !reader.ended {
        let problem = "the file is truncated: it has no end record";
        return Err(Malformed::DamagedHex { line, problem });
    }
    Ok(reader.image)
}

/// A record's bytes between its length and its checksum: address, type and data.
fn decode(record: &[u8]) -> Result<Vec<u8>, &'static str> {
    let digits = record.strip_prefix(b":");
    let digits = digits.ok_or("the record does not start with a colon")?;
    let nibble = |digit: u8| char::from(digit).to_digit(16);
    let bytes: Option<Vec<u8>> =
        digits.chunks(2).map(|pair| Some((nibble(pair[0])? << 4 | nibble(*pair.get(1)?)?) as u8)).collect();
    let bytes = bytes.ok_or("the record is not pairs of hexadecimal digits")?;
    match bytes.as_slice() {
        [length, body @ .., _] if body.len() == usize::from(*length) + 3 => {
            match bytes.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte)) {
                0 => Ok(body.to_vec()),
                _ => Err("the checksum is wrong"),
            }
        }
        _ => Err("the record is not as long as it says"),
    }
}

#[derive(Default)]
struct Reader {
    image: Image,
    base: u32,
    ended: bool,
}

impl Reader {
    fn apply(&mut self, record: &[u8]) -> Result<(), &'static str> {
        let half = |high, low| u32::from(u16::from_be_bytes([high, low]));
        // Files joined with `cat` go on after an end record.
        self.ended = false;
        match *record {
            [high, low, 0, ref data @ ..] => return self.store(self.base + half(high, low), data),
            [_, _, 1] => (self.ended, self.base) = (true, 0),
            [_, _, 2, high, low] => self.base = half(high, low) << 4,
            [_, _, 3, a, b, c, d] => self.image.entry = Some((half(a, b) << 4) + half(c, d)),
            [_, _, 4, high, low] => self.base = half(high, low) << 16,
            [_, _, 5, a, b, c, d] => self.image.entry = Some(u32::from_be_bytes([a, b, c, d])),
            _ => return Err("the record's type is unknown, or does not suit its length"),
        }
        Ok(())
    }

    fn store(&mut self, address: u32, data: &[u8]) -> Result<(), &'static str> {
        if u64::from(address) + data.len() as u64 > 1 << 32 {
            return Err("the data ends above 4 GiB");
        }
        let Image { segments, bytes, .. } = &mut self.image;
        let start = bytes.len();
        bytes.extend_from_slice(data);
        match segments.last_mut() {
            Some(last) if last.load_range().end == u64::from(address) => {
                last.file_range.end = bytes.len();
                last.memory_size += data.len() as u32;
            }
            _ if data.is_empty() => {}
            _ => segments.push(Segment {
                load_address: address,
                run_address: address,
                memory_size: data.len() as u32,
                file_range: start..bytes.len(),
            }),
        }
        if segments.len() > MAX_SEGMENTS {
            return Err("the data is in more than 65536 separate pieces, which is the limit");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = ":020000041000EA\n:0400000001020304F2\n:020004000506EF\n:0100100007E8\n:00000001FF\n";

    fn pieces(text: &str) -> Result<Vec<(u32, Vec<u8>)>, Malformed> {
        let image = Image::parse(text.into())?;
        let piece = |s: &Segment| (s.load_address, image.segment_bytes(s).to_vec());
        Ok(image.segments.iter().map(piece).collect())
    }

    #[test]
    fn adjacent_records_join_however_the_file_was_saved() {
        let expected = vec![(0x1000_0000, vec![1, 2, 3, 4, 5, 6]), (0x1000_0010, vec![7])];
        let with_mark = format!("\u{feff}{}", FILE.replace('\n', " \r\n"));
        for text in [FILE, &with_mark, &FILE.to_lowercase(), &FILE.replace('\n', "\r")] {
            assert_eq!(pieces(text).as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn damage_is_reported_with_its_line() {
        for (text, words) in [
            (FILE.replace("F2", "F3"), "line 2: the checksum"),
            (FILE.replace("0506", "05"), "line 3: the record is not as"),
            (FILE.replace(":00000001FF\n", ""), "truncated"),
        ] {
            let message = pieces(&text).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
