//! Finds the vector table that makes an image a program of its own.

use super::{Image, Section};

/// VTOR has no bits below this.
pub const TABLE_ALIGNMENT: u32 = 128;
/// How far into a section a header may have pushed the table.
const MAX_HEADER_BYTES: u32 = 1 << 16;
/// Sections past this many are not searched.
const MAX_SECTIONS: usize = 64;
const HARD_FAULT_VECTOR: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorTable {
    pub stack_top: u32,
    /// Without its Thumb bit.
    pub reset_handler: u32,
}

impl Image {
    /// The table in the image's own sections, wherever the core takes its vectors from.
    pub fn vector_table(&self) -> Option<VectorTable> {
        *self.vector_table.get_or_init(|| {
            let with_contents = |section: &&Section| section.allocated && section.file_range.is_some();
            let sections = self.sections.iter().filter(with_contents).take(MAX_SECTIONS);
            let mut places = sections.flat_map(|section| {
                let end = section.address.saturating_add(section.size.min(MAX_HEADER_BYTES));
                let first_aligned = section.address.checked_next_multiple_of(TABLE_ALIGNMENT).unwrap_or(end);
                std::iter::once(section.address).chain((first_aligned..end).step_by(TABLE_ALIGNMENT as usize))
            });
            places.find_map(|address| self.table_at(address))
        })
    }

    /// The executable section that holds the run address `address`.
    pub fn code_section_at(&self, address: u32) -> Option<&Section> {
        let mut sections = self.sections.iter();
        sections
            .find(|section| section.allocated && section.executable && section.run_range().contains(&address.into()))
    }

    fn table_at(&self, address: u32) -> Option<VectorTable> {
        let stack_top = self.word_at(address).filter(|&sp| sp != 0 && sp.is_multiple_of(4))?;
        let handler = |offset| {
            let vector = self.word_at(address.checked_add(offset)?).filter(|vector| vector & 1 == 1)?;
            self.code_section_at(vector & !1).and(Some(vector & !1))
        };
        let reset_handler = handler(4)?;
        if self.entry.is_some_and(|entry| entry & !1 == reset_handler) {
            return Some(VectorTable { stack_top, reset_handler });
        }
        // Arm's linker makes the C library the entry point, and some scripts name none.
        let has_handlers = handler(8).is_some() && handler(HARD_FAULT_VECTOR).is_some();
        (has_handlers && self.code_section_at(stack_top).is_none()).then_some(VectorTable { stack_top, reset_handler })
    }
}
