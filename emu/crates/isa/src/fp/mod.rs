//! Scalar floating-point encodings.

mod arithmetic;
mod op;
mod transfer;

pub(super) use arithmetic::directed;
pub use op::*;

use super::Encoding;

pub static TABLES: &[&[Encoding]] =
    &[arithmetic::ARITHMETIC, arithmetic::CONVERSIONS, transfer::MOVES, transfer::LOADS_AND_STORES];
