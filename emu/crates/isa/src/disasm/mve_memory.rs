//! Text for the MVE loads and stores.

use std::fmt;

use super::fp::bracketed;
use super::{Assembly, list, when};
use crate::mve::{Addresses, Element, Interleaved, Size};

impl fmt::Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Offsets { base, m, shift: 0 } => write!(f, "[{base}, {m}]"),
            Self::Offsets { base, m, shift } => write!(f, "[{base}, {m}, uxtw #{shift}]"),
            Self::Bases { m, offset, writeback } => {
                write!(f, "{}{}", bracketed(m, offset.into()), when(writeback, "!"))
            }
        }
    }
}

fn size_letter(size: Size) -> char {
    ['b', 'h', 'w', 'd'][size as usize]
}

pub fn load_name(Element { lane, memory, signed }: Element) -> String {
    format!("vldr{}.{}{lane}", size_letter(memory), if signed { 's' } else { 'u' })
}

pub fn store_name(element: Element) -> String {
    format!("vstr{}.{}", size_letter(element.memory), element.lane)
}

pub fn interleaved(
    name: &str,
    Interleaved { registers, stage, size, first, base, writeback }: Interleaved,
) -> Assembly {
    let registers = list((first.index()..).take(registers.into()).map(|number| format!("q{number}")));
    Assembly::new(format!("{name}{stage}.{size}"), format!("{registers}, [{base}]{}", when(writeback, "!")))
}
