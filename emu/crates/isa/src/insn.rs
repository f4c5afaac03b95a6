//! A decoded instruction in its place.

use crate::{Condition, ItState, Op, Site, decode, is_wide};

#[derive(Clone, Copy, Debug)]
pub struct Insn {
    pub op: Op,
    pub address: u32,
    /// A 32-bit instruction has its first halfword on top.
    pub word: u32,
    pub size: u8,
    /// From the IT block that it stands in.
    pub condition: Condition,
    pub it_before: ItState,
    pub it_after: ItState,
}

impl Insn {
    #[inline(always)]
    pub fn next_address(&self) -> u32 {
        self.address.wrapping_add(self.size.into())
    }
}

/// Decodes the instruction at `address` of whatever `read` gives the halfwords of.
/// Fails with the address of a halfword that is not there.
pub fn decode_at(read: impl Fn(u32) -> Option<u16>, address: u32, it: ItState) -> Result<Insn, u32> {
    let halfword = |at: u32| read(at).ok_or(at);
    let first = halfword(address)?;
    let (word, size) = match is_wide(first) {
        true => (u32::from(first) << 16 | u32::from(halfword(address.wrapping_add(2))?), 4),
        false => (first.into(), 2),
    };
    let op = decode(word, Site { address, in_it_block: it.is_active() });
    let condition = if matches!(op, Op::BreakInstruction(_)) { Condition::ALWAYS } else { Condition::of(it) };
    let it_after = if let Op::If(state) = op { state } else { it.advanced() };
    Ok(Insn { op, address, word, size, condition, it_before: it, it_after })
}
