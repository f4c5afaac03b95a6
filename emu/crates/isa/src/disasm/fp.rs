//! Text for the scalar floating-point instructions.

use std::fmt;

use super::{Assembly, list, when};
use crate::float::{Fixed, Float, Rounding};
use crate::fp::{FReg, FpOp, FpUnary, IndexedAddress, Indexing, Precision, StatusRegister};
use crate::{Reg, Site};

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "f{}", self.bits())
    }
}

impl fmt::Display for Fixed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.signed { 's' } else { 'u' }, self.bits)
    }
}

impl fmt::Display for StatusRegister {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Fpscr => "fpscr",
            Self::Nzcvqc => "fpscr_nzcvqc",
            Self::Vpr => "vpr",
            Self::P0 => "p0",
        })
    }
}

impl fmt::Display for IndexedAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { base, indexing, offset } = *self;
        match indexing {
            Indexing::Offset => f.write_str(&bracketed(base, offset.into())),
            Indexing::Pre => write!(f, "{}!", bracketed(base, offset.into())),
            Indexing::Post => write!(f, "[{base}], #{offset}"),
        }
    }
}

pub fn bracketed(base: impl fmt::Display, offset: i32) -> String {
    if offset == 0 { format!("[{base}]") } else { format!("[{base}, #{offset}]") }
}

/// The letter that a rounding mode adds to VRINT and VCVT.
pub fn rounding_letter(rounding: Rounding) -> &'static str {
    match rounding {
        Rounding::NearestEven => "n",
        Rounding::NearestAway => "a",
        Rounding::Up => "p",
        Rounding::Down => "m",
        Rounding::Zero => "",
    }
}

pub fn half_letter(top: bool) -> &'static str {
    if top { "t" } else { "b" }
}

fn register(precision: Precision, reg: FReg) -> String {
    if precision == Precision::Double { format!("d{}", reg.index() / 2) } else { single(reg) }
}

fn single(reg: FReg) -> String {
    format!("s{}", reg.index())
}

fn uniform(name: &str, precision: Precision, registers: &[FReg]) -> Assembly {
    let names: Vec<_> = registers.iter().map(|&reg| register(precision, reg)).collect();
    Assembly::new(format!("{name}.{precision}"), names.join(", "))
}

pub fn text(name: &str, op: FpOp, word: u32, site: Site) -> Assembly {
    match op {
        FpOp::Binary { precision, d, n, m, .. } | FpOp::MulAdd { precision, d, n, m, .. } => {
            uniform(name, precision, &[d, n, m])
        }
        FpOp::Unary { op: FpUnary::RoundToIntegral { rounding: Some(rounding), .. }, precision, d, m } => {
            uniform(&format!("{name}{}", rounding_letter(rounding)), precision, &[d, m])
        }
        FpOp::Unary { precision, d, m, .. } => uniform(name, precision, &[d, m]),
        FpOp::Constant { precision, d, bits } => {
            let value = match precision {
                Precision::Half => (bits as u16).widen(),
                Precision::Single => bits.widen(),
                Precision::Double => (u64::from(bits) << 32).widen(),
            };
            Assembly::new(format!("{name}.{precision}"), format!("{}, #{value:?}", register(precision, d)))
        }
        FpOp::Compare { precision, quiet_nan_is_invalid, d, m } => Assembly::new(
            format!("{name}{}.{precision}", when(quiet_nan_is_invalid, "e")),
            format!("{}, {}", register(precision, d), m.map_or("#0".into(), |m| register(precision, m))),
        ),
        FpOp::Select { condition, precision, d, n, m } => {
            uniform(&format!("{name}{condition:?}").to_lowercase(), precision, &[d, n, m])
        }

        FpOp::Convert { from, to, top, d, m } => Assembly::new(
            format!("{name}{}.{to}.{from}", when([from, to].contains(&Precision::Half), half_letter(top))),
            format!("{}, {}", register(to, d), register(from, m)),
        ),
        FpOp::ToInteger { precision, signed, rounding, d, m } => Assembly::new(
            format!("{name}{}.{}.{precision}", rounding.map_or("", rounding_letter), Fixed::integer(signed)),
            format!("{}, {}", single(d), register(precision, m)),
        ),
        FpOp::FromInteger { precision, signed, d, m } => Assembly::new(
            format!("{name}.{precision}.{}", Fixed::integer(signed)),
            format!("{}, {}", register(precision, d), single(m)),
        ),
        FpOp::ToFixed { precision, format, d } => {
            in_place(format!("{name}.{format}.{precision}"), precision, format, d)
        }
        FpOp::FromFixed { precision, format, d } => {
            in_place(format!("{name}.{precision}.{format}"), precision, format, d)
        }

        FpOp::InsertHalf { d, m } | FpOp::ExtractHalf { d, m } => uniform(name, Precision::Half, &[d, m]),
        FpOp::ToCore { precision, t, n } => Assembly::new(move_name(precision), format!("{t}, {}", single(n))),
        FpOp::FromCore { precision, t, n } => Assembly::new(move_name(precision), format!("{}, {t}", single(n))),
        FpOp::ToCorePair { precision, t, t2, m } => {
            Assembly::new(name, format!("{t}, {t2}, {}", consecutive(precision, m, 2).join(", ")))
        }
        FpOp::FromCorePair { precision, t, t2, m } => {
            Assembly::new(name, format!("{}, {t}, {t2}", consecutive(precision, m, 2).join(", ")))
        }

        FpOp::Load { precision, d, base, offset } | FpOp::Store { precision, d, base, offset } => {
            let address = match base {
                Reg::ZERO => bracketed("pc", offset.wrapping_sub(site.literal(0)) as i32),
                _ => bracketed(base, offset as i32),
            };
            let size = when(precision == Precision::Half, ".16");
            Assembly::new(format!("{name}{size}"), format!("{}, {address}", register(precision, d)))
        }
        FpOp::LoadMultiple { precision, first, words, address }
        | FpOp::StoreMultiple { precision, first, words, address } => {
            let (registers, writeback) =
                (list(consecutive(precision, first, words)), address.indexing != Indexing::Offset);
            match name {
                // The old forms with an odd count.
                _ if precision == Precision::Double && word & 1 == 1 => Assembly::new(
                    format!("f{}x", &name[1..]),
                    format!("{}{}, {registers}", address.base, when(writeback, "!")),
                ),
                "vldmia" if address.base == Reg::SP && writeback => Assembly::new("vpop", registers),
                "vstmdb" if address.base == Reg::SP => Assembly::new("vpush", registers),
                _ => Assembly::new(name, format!("{}{}, {registers}", address.base, when(writeback, "!"))),
            }
        }

        FpOp::CopyFlags => Assembly::new(name, "apsr_nzcv, fpscr"),
        FpOp::ReadStatus { register, t } => Assembly::new(name, format!("{t}, {register}")),
        FpOp::WriteStatus { register, t } => Assembly::new(name, format!("{register}, {t}")),
        FpOp::LoadStatus { register, address } | FpOp::StoreStatus { register, address } => {
            Assembly::new(name, format!("{register}, {address}"))
        }
    }
}

fn in_place(mnemonic: String, precision: Precision, format: Fixed, d: FReg) -> Assembly {
    Assembly::new(mnemonic, format!("{0}, {0}, #{1}", register(precision, d), format.fraction_bits))
}

fn move_name(precision: Precision) -> &'static str {
    if precision == Precision::Half { "vmov.f16" } else { "vmov" }
}

fn consecutive(precision: Precision, first: FReg, words: u8) -> Vec<String> {
    let offsets = (0..u32::from(words)).step_by(precision.bits() as usize / 32);
    offsets.map(|offset| register(precision, FReg::new(first.index() as u32 + offset))).collect()
}
