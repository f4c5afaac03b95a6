//! What the engines write down for the estimate: all of a run that the code itself does not tell.
//!
//! Each instruction of a slice has a slot, which its count alone selects. So compiled code keeps no pointer, and an
//! instruction that it gives up on is simply noted again by the interpreter.

use std::cell::Cell;

use emu_isa::fp::IndexedAddress;
use emu_isa::mve::Addresses;
use emu_isa::{Address, FpOp, Indexing, MveOp, Op, Reg, Width};

use crate::bus::Bus;
use crate::cpu::blocks::Insn;
use crate::cpu::exec::micro::{Binary, Compare, Micro, Unary};
use crate::cpu::interp::{self, Interpreter};
use crate::cpu::{Cpu, Trap};
use crate::identity::Identity;

/// The most instructions in a slice that is timed.
pub const TAPE_SLOTS: u64 = 1 << 13;
/// A power of two with room for those, and for the slot after the last.
const ALLOCATED_SLOTS: usize = 2 * TAPE_SLOTS as usize;
/// The operand of an instruction whose condition failed.
pub const SKIPPED: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
#[repr(C)]
pub struct Slot {
    /// The instruction's address. It need only be there for the first of a block.
    pub pc: Cell<u32>,
    /// What its [`Probe`] gave, if it has one.
    pub operand: Cell<u32>,
}

/// It runs backwards, as the engines' budgets do: an instruction's slot is how many are left with it included.
pub struct Tape {
    identity: Identity,
    slots: Box<[Slot; ALLOCATED_SLOTS]>,
    /// The instruction count at which none is left.
    pub(super) end: u64,
}

impl Default for Tape {
    fn default() -> Self {
        let slots = vec![Slot::default(); ALLOCATED_SLOTS].try_into().expect("it has that length");
        Self { identity: Identity::default(), slots, end: 0 }
    }
}

impl Tape {
    pub(crate) fn identity(&self) -> Identity {
        self.identity
    }

    #[inline(always)]
    pub(super) fn slot(&self, index: usize) -> &Slot {
        &self.slots[index % ALLOCATED_SLOTS]
    }

    /// The slot at `index`, and those of the instructions before it.
    #[inline(always)]
    pub(super) fn slots_from(&self, index: usize) -> &[Slot; 256] {
        self.slots[index % TAPE_SLOTS as usize..].first_chunk().expect("the tape has room to spare")
    }

    /// The host address of slot 0.
    pub fn address(&self) -> usize {
        self.slots.as_ptr().expose_provenance()
    }

    /// Whether every instruction up to the core's deadline has the slot that compiled code will take for its own.
    pub fn covers(&self, cpu: &Cpu) -> bool {
        cpu.deadline <= cpu.clock.instructions
            || cpu.deadline == self.end && self.end - cpu.clock.instructions <= TAPE_SLOTS
    }
}

/// What an instruction's time depends on, worked out from the registers before it runs.
#[derive(Clone, Copy)]
pub enum Probe {
    /// The lowest address that it accesses.
    Address { base: Reg, index: Reg, shift: u8, offset: u32 },
    /// The same for the first lane of a vector of addresses, which is in this S register.
    Lane { register: usize, offset: u32 },
    /// About how many bits the quotient has. It may be negative.
    Quotient { n: Reg, m: Reg, signed: bool },
}

impl Probe {
    #[inline]
    pub fn of(op: &Op) -> Option<Self> {
        Some(match *op {
            Op::Load { address, .. }
            | Op::LoadPc { address }
            | Op::Store { address, .. }
            | Op::LoadPair { address, .. }
            | Op::StorePair { address, .. } => match address {
                Address { base, indexing: Indexing::Post, .. } => Self::at(base, 0),
                Address { base, index, shift, offset, .. } => Self::Address { base, index, shift, offset },
            },
            Op::LoadMultiple { n, list, descending, .. } | Op::StoreMultiple { n, list, descending, .. } => {
                Self::at(n, if descending { (4 * list.count_ones()).wrapping_neg() } else { 0 })
            }
            Op::LoadSpecial { n, offset, .. } | Op::StoreSpecial { n, offset, .. } => Self::at(n, offset.into()),
            Op::BranchTable { n, m, width, offset } => {
                Self::Address { base: n, index: m, shift: u8::from(width == Width::Half), offset }
            }
            Op::Divide { n, m, signed, .. } => Self::Quotient { n, m, signed },
            Op::Fp(FpOp::Load { base, offset, .. } | FpOp::Store { base, offset, .. }) => Self::at(base, offset),
            Op::Fp(
                FpOp::LoadMultiple { address, .. }
                | FpOp::StoreMultiple { address, .. }
                | FpOp::LoadStatus { address, .. }
                | FpOp::StoreStatus { address, .. },
            )
            | Op::Mve(MveOp::Load { address, .. } | MveOp::Store { address, .. }) => {
                let IndexedAddress { base, indexing, offset } = address;
                Self::at(base, if indexing == Indexing::Post { 0 } else { offset as u32 })
            }
            Op::Mve(MveOp::LoadInterleaved(group) | MveOp::StoreInterleaved(group)) => {
                Self::at(group.base, 16 * u32::from(group.stage))
            }
            Op::Mve(MveOp::Gather { addresses, .. } | MveOp::Scatter { addresses, .. }) => match addresses {
                Addresses::Offsets { base, .. } => Self::at(base, 0),
                Addresses::Bases { m, offset, .. } => Self::Lane { register: 4 * m.index(), offset: offset as u32 },
            },
            _ => return None,
        })
    }

    fn at(base: Reg, offset: u32) -> Self {
        Self::Address { base, index: Reg::ZERO, shift: 0, offset }
    }

    /// `single` reads an S register.
    #[inline]
    pub fn read<M: Micro>(self, e: &mut M, single: impl FnOnce(&mut M, usize) -> M::Word) -> M::Word {
        match self {
            Self::Address { base, index, shift, offset } => {
                let (base, index) = (e.reg(base), e.reg(index));
                let index = e.with(Binary::Shl, index, shift.into());
                let sum = e.binary(Binary::Add, base, index);
                e.with(Binary::Add, sum, offset)
            }
            Self::Lane { register, offset } => {
                let base = single(e, register);
                e.with(Binary::Add, base, offset)
            }
            Self::Quotient { n, m, signed } => {
                let (dividend, divisor) = (e.reg(n), e.reg(m));
                let (above, below) = (unused_bits(e, dividend, signed), unused_bits(e, divisor, signed));
                let bits = e.binary(Binary::Sub, below, above);
                let is_not_zero = e.compare_with(Compare::NotEqual, divisor, 0);
                let none = e.constant(0);
                e.select(is_not_zero, bits, none)
            }
        }
    }
}

fn unused_bits<M: Micro>(e: &mut M, mut value: M::Word, signed: bool) -> M::Word {
    if signed {
        let sign = e.with(Binary::Ashr, value, 31);
        value = e.binary(Binary::Xor, value, sign);
    }
    e.unary(Unary::CountLeadingZeros, value)
}

/// As [`interp::run`], with each instruction noted.
#[inline(never)]
pub fn interpret(cpu: &mut Cpu, bus: &mut Bus, insns: &[Insn]) -> Result<(), Trap> {
    for insn in insns {
        let operand = match Probe::of(&insn.op) {
            Some(probe) if cpu.flags.satisfy(insn.condition) => {
                probe.read(&mut Interpreter { cpu, bus }, |e, register| e.cpu.fp.s[register])
            }
            _ => SKIPPED,
        };
        if let Some(tape) = cpu.timing.tape() {
            let slot = tape.slot(tape.end.wrapping_sub(cpu.clock.instructions) as usize);
            slot.pc.set(insn.address);
            slot.operand.set(operand);
        }
        interp::run_untimed(cpu, bus, std::slice::from_ref(insn))?;
        if cpu.clock.instructions >= cpu.deadline {
            break;
        }
    }
    Ok(())
}
