//! A Cortex-M's registers by name, as debuggers and tests see them.

use std::fmt;

use emu_machine::cpu::system::{SPECIAL_REGISTERS, Security};
use emu_machine::cpu::{Cpu, Reg};

#[derive(Clone, Copy)]
pub enum Register {
    /// R0 to R12, SP and LR.
    Core(usize),
    Pc,
    Xpsr,
    /// By its number in MRS; of this security state, or of the present one.
    Special(u8, Option<Security>),
    Single(usize),
    Double(usize),
    Fpscr,
    Vpr,
}

impl Register {
    pub fn special(bank: Option<Security>) -> impl Iterator<Item = Self> {
        SPECIAL_REGISTERS.into_iter().map(move |(_, sysm)| Self::Special(sysm, bank))
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        let banks = [None, Some(Security::Secure), Some(Security::NonSecure)];
        (0..15)
            .map(Self::Core)
            .chain([Self::Pc, Self::Xpsr, Self::Fpscr, Self::Vpr])
            .chain(banks.into_iter().flat_map(Self::special))
            .chain((0..32).map(Self::Single))
            .chain((0..16).map(Self::Double))
    }

    pub fn get(self, cpu: &Cpu) -> u64 {
        u64::from(match self {
            Self::Core(number) => cpu.r[number],
            Self::Pc => cpu.pc,
            Self::Xpsr => cpu.xpsr(),
            Self::Special(sysm, bank) => cpu.special_register(sysm, bank.unwrap_or(cpu.security())),
            Self::Double(number) => return u64::from(cpu.fp.s[2 * number + 1]) << 32 | u64::from(cpu.fp.s[2 * number]),
            Self::Single(number) => cpu.fp.s[number],
            Self::Fpscr => cpu.fp.fpscr(),
            Self::Vpr => cpu.fp.vpr,
        })
    }

    pub fn set(self, cpu: &mut Cpu, value: u64) {
        let word = value as u32;
        match self {
            Self::Core(number) => cpu.set_reg(Reg::new(number as u32), word),
            Self::Pc => cpu.set_pc(word),
            Self::Xpsr => cpu.set_xpsr(word),
            Self::Special(sysm, bank) => cpu.set_special_register(sysm, bank.unwrap_or(cpu.security()), word),
            Self::Double(number) => cpu.fp.s[2 * number..][..2].copy_from_slice(&[word, (value >> 32) as u32]),
            Self::Single(number) => cpu.fp.s[number] = word,
            Self::Fpscr => cpu.set_fpscr(word),
            Self::Vpr => cpu.fp.vpr = word & 0x00FF_FFFF,
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Core(13) => f.write_str("sp"),
            Self::Core(14) => f.write_str("lr"),
            Self::Core(number) => write!(f, "r{number}"),
            Self::Pc => f.write_str("pc"),
            Self::Xpsr => f.write_str("xpsr"),
            Self::Special(sysm, bank) => {
                let (name, _) = SPECIAL_REGISTERS.iter().find(|(_, number)| *number == sysm).ok_or(fmt::Error)?;
                let suffix = bank.map_or("", |bank| if bank.is_secure() { "_s" } else { "_ns" });
                write!(f, "{name}{suffix}")
            }
            Self::Single(number) => write!(f, "s{number}"),
            Self::Double(number) => write!(f, "d{number}"),
            Self::Fpscr => f.write_str("fpscr"),
            Self::Vpr => f.write_str("vpr"),
        }
    }
}
