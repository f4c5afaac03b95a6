//! Unicorn aborts the process when it translates certain undefined encodings. So it fetches a page that holds one from
//! a copy, in which that word is a plain UDF. Loads and stores still reach the page itself.

use std::collections::BTreeMap;

use emu_machine::aarch64::is_unallocated_half;

use crate::memory::{Frame, Frames};

const UDF: [u8; 4] = [0; 4];

/// By the frame that each stands for.
#[derive(Default)]
pub(super) struct SafeCopies(BTreeMap<Frame, Frame>);

fn is_fatal(word: &[u8; 4]) -> bool {
    is_unallocated_half(u32::from_le_bytes(*word))
}

pub(super) fn is_needed_for(frames: &Frames, frame: Frame) -> bool {
    frames.bytes(frame).as_chunks().0.iter().any(is_fatal)
}

impl SafeCopies {
    /// A copy of what `frame` holds now, unless memory has run out.
    pub fn of(&mut self, frames: &mut Frames, frame: Frame) -> Option<Frame> {
        let copy = self.0.get(&frame).copied().or_else(|| frames.allocate())?;
        self.0.insert(frame, copy);
        let words: Vec<[u8; 4]> =
            frames.bytes(frame).as_chunks().0.iter().map(|word| if is_fatal(word) { UDF } else { *word }).collect();
        frames.bytes_mut(copy).copy_from_slice(words.as_flattened());
        Some(copy)
    }
}
