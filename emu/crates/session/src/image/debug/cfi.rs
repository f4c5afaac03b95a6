//! Unwinding by the call frame information in `.debug_frame`.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, FrameDescriptionEntry, RegisterRule, UnwindContext, UnwindSection,
};

use super::{ReadWord, Reader, Registers, SP, section};
use crate::image::Image;

pub struct CfiTable<'a> {
    section: DebugFrame<Reader<'a>>,
    /// By rising address.
    entries: Vec<FrameDescriptionEntry<Reader<'a>>>,
}

impl<'a> CfiTable<'a> {
    pub fn new(image: &'a Image) -> Self {
        let mut section = DebugFrame::from(section(image, ".debug_frame"));
        section.set_address_size(4);
        let bases = BaseAddresses::default();
        let mut entries = Vec::new();
        let mut all = section.entries(&bases);
        while let Ok(Some(entry)) = all.next() {
            if let CieOrFde::Fde(partial) = entry {
                // Linkers leave the entries of discarded functions at address 0.
                let parsed = partial.parse(DebugFrame::cie_from_offset).ok();
                entries.extend(parsed.filter(|entry| entry.initial_address() > 1));
            }
        }
        entries.sort_by_key(|entry| entry.initial_address());
        Self { section, entries }
    }

    pub fn unwind(&self, at: u32, registers: &Registers, read: ReadWord) -> Option<Registers> {
        let after = self.entries.partition_point(|entry| entry.initial_address() <= at.into());
        let mut context = UnwindContext::new();
        let entry = self.entries[..after].last()?;
        let row = entry.unwind_info_for_address(&self.section, &BaseAddresses::default(), &mut context, at.into());
        let row = row.ok()?;
        let value_of = |register: gimli::Register| *registers.get(usize::from(register.0))?;
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let frame = value_of(register)?.wrapping_add(offset as u32);
        let mut caller = *registers;
        caller[SP] = Some(frame);
        for (register, rule) in row.registers() {
            let Some(slot) = caller.get_mut(usize::from(register.0)) else { continue };
            *slot = match *rule {
                RegisterRule::SameValue => *slot,
                RegisterRule::Offset(offset) => read(frame.wrapping_add(offset as u32)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add(offset as u32)),
                RegisterRule::Register(other) => value_of(other),
                _ => None,
            };
        }
        Some(caller)
    }
}
