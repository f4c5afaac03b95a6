//! Unwinding by `.ARM.exidx`, as the Exception Handling ABI for the Arm Architecture defines it.

use super::{LR, PC, ReadWord, Registers, SP, pop};
use crate::image::Image;

const SHT_ARM_EXIDX: u32 = 0x7000_0001;
const CANNOT_UNWIND: u32 = 1;
const COMPACT: u32 = 1 << 31;

pub fn unwind(image: &Image, at: u32, registers: &Registers, read: ReadWord) -> Option<Registers> {
    let mut caller = *registers;
    execute(&instructions_for(image, at)?, &mut caller, read)?;
    Some(caller)
}

/// Resolves a signed 31-bit offset that is stored at `place`.
fn relative(place: u32, word: u32) -> u32 {
    place.wrapping_add(((word << 1) as i32 >> 1) as u32)
}

fn instructions_for(image: &Image, at: u32) -> Option<Vec<u8>> {
    let entries = image.sections.iter().filter(|section| section.kind == SHT_ARM_EXIDX).flat_map(|section| {
        let entries = image.section_bytes(section).as_chunks::<8>().0.iter().zip(0..);
        entries.map(|(entry, index)| {
            let place = section.address.wrapping_add(8 * index);
            let entry = u64::from_le_bytes(*entry);
            (relative(place, entry as u32) & !1, place.wrapping_add(4), (entry >> 32) as u32)
        })
    });
    let (_, place, word) = entries.filter(|&(function, ..)| function <= at).max()?;
    if word == CANNOT_UNWIND {
        return None;
    }
    let table = if word & COMPACT != 0 { place } else { relative(place, word) };
    let word_at = |index: u32| image.word_at(table.wrapping_add(4 * index)).map(u32::to_be_bytes);
    // Each form has its own place for the count of further words.
    let (mut bytes, further) = match word_at(0)? {
        [0x80, first @ ..] => (first.to_vec(), 0..0),
        [0x81 | 0x82, count, first @ ..] => (first.to_vec(), 1..1 + u32::from(count)),
        [0x83..=0xFF, ..] => return None,
        _ => word_at(1).map(|[count, first @ ..]| (first.to_vec(), 2..2 + u32::from(count)))?,
    };
    for index in further {
        bytes.extend(word_at(index)?);
    }
    Some(bytes)
}

fn execute(instructions: &[u8], registers: &mut Registers, read: ReadWord) -> Option<()> {
    let mut bytes = instructions.iter().map(|&byte| u32::from(byte));
    while let Some(code) = bytes.next() {
        let mut released = 0;
        match code {
            0x00..=0x3F => released = 4 * code + 4,
            0x40..=0x7F => released = (4 * (code & 0x3F) + 4).wrapping_neg(),
            0x80..=0x8F => {
                let list = Some(((code & 15) << 12 | bytes.next()? << 4) as u16).filter(|&list| list != 0)?;
                pop(registers, list, read)?;
                if list >> PC != 0 {
                    registers[LR] = registers[PC];
                }
            }
            0x90..=0x9F => registers[SP] = registers[code as usize & 15],
            0xA0..=0xAF => pop(registers, (((2 << (code & 7)) - 1) << 4 | (code >> 3 & 1) << LR) as u16, read)?,
            0xB0 => break,
            0xB1 => pop(registers, bytes.next()? as u16 & 15, read)?,
            0xB2 => {
                let rest: Vec<u8> = bytes.clone().map(|byte| byte as u8).collect();
                let mut reader = gimli::EndianSlice::new(&rest, gimli::LittleEndian);
                let words = gimli::leb128::read::unsigned(&mut reader).ok()? as u32;
                bytes.nth(rest.len() - reader.len() - 1);
                released = words.wrapping_mul(4).wrapping_add(0x204);
            }
            // The return address's authentication code, and the marker of its modifier.
            0xB4 => released = 4,
            0xB5 => {}
            0xC8 | 0xC9 => released = 8 * (bytes.next()? & 15) + 8,
            0xD0..=0xD7 => released = 8 * (code & 7) + 8,
            _ => return None,
        }
        registers[SP] = Some(registers[SP]?.wrapping_add(released));
    }
    Some(())
}
