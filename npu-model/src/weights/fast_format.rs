//! The U85's fast weight format: a 32-byte header, then bytes or indices of 2 or 4 bits.

use super::{WeightLayout, from_sign_magnitude};
use crate::field::Field;

const HEADER: usize = 32;
/// Set in the header's first byte if the body holds weights rather than indices.
const RAW: Field = Field::bit(0);
/// Set there if indices have two bits. It overrides [`RAW`].
const TWO_BIT: Field = Field::bit(1);
const ADJUSTMENT_BYTE: usize = 13;
const PALETTE_BIT: usize = 112;
const PALETTE_ENTRY_BITS: u32 = 9;

/// Replaces `out` with one decoder's share of the weights in `stream`.
pub(super) fn decode(stream: &[u8], layout: &WeightLayout, decoder: usize, out: &mut Vec<i16>) -> Result<(), String> {
    let (header, body) = stream.split_first_chunk::<HEADER>().ok_or("their header is cut short")?;
    let bits = if TWO_BIT.is_set(header[0]) {
        2
    } else if RAW.is_set(header[0]) {
        8
    } else {
        4
    };
    let count = layout.length(decoder) * layout.decoders;
    let needed = (count * bits).div_ceil(8).next_multiple_of(HEADER);
    if body.len() != needed {
        return Err(format!("they take {} bytes where the operation needs {needed}", body.len()));
    }
    let palette: [i16; 16] = std::array::from_fn(|i| {
        let bit = PALETTE_BIT + PALETTE_ENTRY_BITS as usize * i;
        let bytes = u16::from_le_bytes([header[bit / 8], header[bit / 8 + 1]]);
        from_sign_magnitude(Field::new(bit as u32 % 8, PALETTE_ENTRY_BITS).of_word(bytes.into()))
    });
    let adjustment = i16::from(header[ADJUSTMENT_BYTE] as i8);

    // The decoders take turns. A turn is a multiple of four weights, so it starts on a byte.
    let turn = layout.microblock * layout.input_group() * layout.tap_multiple() / layout.decoders;
    let turns = body[..count * bits / 8].chunks(turn * bits / 8);
    let entry = |byte: u8, i: usize| palette[usize::from(byte >> (i * bits)) & ((1 << bits) - 1)];
    out.clear();
    for bytes in turns.skip(decoder).step_by(layout.decoders) {
        match bits {
            8 => out.extend(bytes.iter().map(|&byte| i16::from(byte as i8) - adjustment)),
            4 => out.extend(bytes.iter().flat_map(|&byte| [0, 1].map(|i| entry(byte, i)))),
            _ => out.extend(bytes.iter().flat_map(|&byte| [0, 1, 2, 3].map(|i| entry(byte, i)))),
        }
    }
    Ok(())
}
