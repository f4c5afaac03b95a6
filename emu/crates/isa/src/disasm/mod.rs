//! The disassembler, in LLVM's syntax but with absolute branch targets.
//!
//! Capstone prints the integer instructions that Armv8.0-M had. It misreads much of Armv8.1-M, so our table decides
//! what every word is, and everything else is printed from the decoded operation.

mod base;
mod fp;
mod mve;
mod mve_memory;
mod system;

use std::fmt;

pub use mve::block_suffixes;

use super::{Condition, Feature, Op, Site, find_encoding};
use crate::{ItState, Reg};

/// One instruction as text, such as `vaddt.i32 q0, q1, q2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assembly {
    /// Without a condition.
    name: String,
    /// From the IT or VPT block.
    condition: &'static str,
    /// The width or data types, each after a dot.
    qualifiers: String,
    operands: String,
}

impl Assembly {
    /// `mnemonic` may carry qualifiers.
    fn new(mnemonic: impl AsRef<str>, operands: impl Into<String>) -> Self {
        let mnemonic = mnemonic.as_ref();
        let (name, qualifiers) = mnemonic.split_at(mnemonic.find('.').unwrap_or(mnemonic.len()));
        Self { name: name.into(), condition: "", qualifiers: qualifiers.into(), operands: operands.into() }
    }

    /// Adds a suffix from [`block_suffixes`].
    pub fn in_vpt_block(self, suffix: &'static str) -> Self {
        Self { condition: suffix, ..self }
    }
}

impl fmt::Display for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, condition, qualifiers, operands } = self;
        f.pad(format!("{name}{condition}{qualifiers} {operands}").trim_end())
    }
}

/// `word` is a 16-bit instruction, or a 32-bit one with its first halfword on top. `it` is the state before it.
pub fn disassemble(word: u32, address: u32, it: ItState) -> Assembly {
    let site = Site { address, in_it_block: it.is_active() };
    let text = find_encoding(word, site).and_then(|(row, op)| match op {
        Op::Undefined if row.name != "udf" => None,
        Op::Fp(op) => Some(fp::text(row.name, op, word, site)),
        Op::Mve(op) => Some(mve::text(row.name, op, word)),
        Op::System(op) => system::text(row.name, op, word).or_else(|| base::from_capstone(word, site)),
        _ if matches!(row.feature, Feature::Main | Feature::Dsp) => {
            base::misnamed_by_capstone(row.name, op, word).or_else(|| base::from_capstone(word, site))
        }
        _ => Some(base::armv81_text(row.name, op, word, site)),
    });
    match text {
        Some(text) if it.is_active() => Assembly { condition: condition_name(Condition::of(it)), ..text },
        Some(text) => text,
        None if word >> 16 == 0 => Assembly::new(".inst.n", format!("{word:#06x}")),
        None => Assembly::new(".inst.w", format!("{word:#010x}")),
    }
}

fn condition_name(condition: Condition) -> &'static str {
    const NAMES: [&str; 14] = ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
    NAMES.get(usize::from(condition.0)).unwrap_or(&"")
}

/// `text` if `present`, for the optional letters of a mnemonic.
fn when(present: bool, text: &str) -> &str {
    if present { text } else { "" }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", items.into_iter().collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::SP => f.write_str("sp"),
            Self::LR => f.write_str("lr"),
            Self::ZERO => f.write_str("zr"),
            _ => write!(f, "r{}", self.index()),
        }
    }
}
