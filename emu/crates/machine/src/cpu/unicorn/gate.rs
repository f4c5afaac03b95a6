//! Decides which blocks Unicorn runs exactly as the interpreter does, and on what conditions.
//!
//! Unicorn's best core is a Cortex-M33, which takes some Armv8.1-M encodings for others without a trap. So a block
//! passes only if our own decoder finds nothing in it but Armv8.0-M integer instructions. Unicorn also checks neither
//! the stack limit nor the alignment of LDRD, LDM and LDR PC, and leaves those half done when it stops between two pages.
//! The block's conditions rule all that out from the registers at its start.

use emu_isa::{Address, AluOp, Condition, Feature, Indexing, Op, Operand, Site, find_encoding};

use super::PAGE;
use crate::cpu::Reg;
use crate::cpu::blocks::Insn;

/// An access to aligned words at `offset` from the value that `base` has at the start of the block.
#[derive(Clone, Copy)]
struct Burst {
    base: Reg,
    offset: u32,
    bytes: u32,
}

#[derive(Clone, Default)]
pub struct Conditions {
    bursts: Vec<Burst>,
    /// The lowest and the highest value written to SP, from its value at the start.
    stack_reach: Option<(i64, i64)>,
    divides: bool,
}

impl Conditions {
    /// `None` if Unicorn must not run the block.
    pub fn of(insns: &[Insn]) -> Option<Self> {
        let first = insns.first()?;
        let last = insns.last()?;
        // Unicorn's own block must be the same one, and it cannot stop inside an IT block.
        let in_one_page = first.address / PAGE == last.next_address().wrapping_sub(1) / PAGE;
        if !last.op.ends_block() || !in_one_page || first.it_before.is_active() || last.it_after.is_active() {
            return None;
        }
        let mut tracker = Tracker { conditions: Self::default(), moved: [Some(0); 16], conditional: false };
        for insn in insns {
            tracker.follow(insn)?;
        }
        Some(tracker.conditions)
    }

    pub fn hold(&self, read: impl Fn(Reg) -> u32, stack_limit: u32, trap_divide_by_zero: bool) -> bool {
        let within_limit = |(lowest, highest)| {
            let sp = i64::from(read(Reg::SP));
            sp + lowest >= i64::from(stack_limit) && sp + highest <= i64::from(u32::MAX)
        };
        let in_one_page = |burst: &Burst| {
            let address = read(burst.base).wrapping_add(burst.offset);
            address.is_multiple_of(4) && address % PAGE + burst.bytes <= PAGE
        };
        !(self.divides && trap_divide_by_zero)
            && (stack_limit == 0 || self.stack_reach.is_none_or(within_limit))
            && self.bursts.iter().all(in_one_page)
    }
}

/// Follows the registers through a block. Its methods return `None` to refuse the block.
struct Tracker {
    conditions: Conditions,
    /// How far each register is from its value at the start, while that is known.
    moved: [Option<u32>; 16],
    /// The instruction at hand may be skipped.
    conditional: bool,
}

impl Tracker {
    fn follow(&mut self, insn: &Insn) -> Option<()> {
        let site = Site { address: insn.address, in_it_block: insn.it_before.is_active() };
        let (row, _) = find_encoding(insn.word, site)?;
        if !matches!(row.feature, Feature::Main | Feature::Dsp) {
            return None;
        }
        self.conditional = insn.condition != Condition::ALWAYS;
        match insn.op {
            Op::Nop => is_plain_nop(insn.word).then_some(()),
            Op::If(_) => (!insn.it_before.is_active()).then_some(()),
            Op::Alu { op: AluOp::Add, d, n, m: Operand::Constant(step) | Operand::RotatedConstant(step), .. }
                if d == n =>
            {
                self.step(d, step)
            }
            Op::Alu { op: AluOp::Sub, d, n, m: Operand::Constant(step) | Operand::RotatedConstant(step), .. }
                if d == n =>
            {
                self.step(d, step.wrapping_neg())
            }
            Op::Divide { d, .. } => {
                self.conditions.divides = true;
                self.overwrite(d)
            }
            op if let Some(d) = op.destination() => self.overwrite(d),
            Op::MultiplyLong { low, high, .. } => self.overwrite(low).and(self.overwrite(high)),

            Op::Load { t, address, .. } => self.write_back(address).and(self.overwrite(t)),
            Op::Store { address, .. } => self.write_back(address),
            Op::LoadPc { address } if address.index == Reg::ZERO => self.aligned(address, 4),
            Op::LoadPair { t, t2, address } => self.aligned(address, 8).and(self.overwrite(t)).and(self.overwrite(t2)),
            Op::StorePair { address, .. } => self.aligned(address, 8),
            Op::StoreMultiple { n, list, descending, write_back } => self.multiple(n, list, descending, write_back),
            Op::LoadMultiple { n, list, descending, write_back } => {
                self.multiple(n, list, descending, write_back)?;
                for number in 0..15 {
                    if list >> number & 1 == 1 {
                        self.overwrite(Reg::new(number))?;
                    }
                }
                Some(())
            }

            Op::Branch { .. }
            | Op::BranchOnZero { .. }
            | Op::Call { .. }
            | Op::BranchExchange { .. }
            | Op::Jump { .. }
            | Op::BranchTable { .. } => Some(()),
            _ => None,
        }
    }

    fn overwrite(&mut self, register: Reg) -> Option<()> {
        if register != Reg::ZERO {
            self.moved[register.index()] = None;
        }
        (register != Reg::SP).then_some(())
    }

    fn step(&mut self, register: Reg, by: u32) -> Option<()> {
        let moved = self.moved[register.index()].map(|moved| moved.wrapping_add(by));
        if register == Reg::SP {
            let moved = moved?;
            // SP[1:0] are always zero, but Unicorn would keep them.
            if !moved.is_multiple_of(4) {
                return None;
            }
            let reach = i64::from(moved as i32);
            let (lowest, highest) = self.conditions.stack_reach.unwrap_or((reach, reach));
            self.conditions.stack_reach = Some((lowest.min(reach), highest.max(reach)));
        }
        if register != Reg::ZERO {
            self.moved[register.index()] = if self.conditional { None } else { moved };
        }
        Some(())
    }

    fn write_back(&mut self, address: Address) -> Option<()> {
        if address.indexing == Indexing::Offset { Some(()) } else { self.step(address.base, address.offset) }
    }

    fn burst(&mut self, base: Reg, offset: u32, bytes: u32) -> Option<()> {
        let offset = self.moved[base.index()]?.wrapping_add(offset);
        self.conditions.bursts.push(Burst { base, offset, bytes });
        Some(())
    }

    fn aligned(&mut self, address: Address, bytes: u32) -> Option<()> {
        let offset = if address.indexing == Indexing::Post { 0 } else { address.offset };
        self.burst(address.base, offset, bytes)?;
        self.write_back(address)
    }

    fn multiple(&mut self, base: Reg, list: u16, descending: bool, write_back: bool) -> Option<()> {
        let bytes = 4 * list.count_ones();
        let by = if descending { bytes.wrapping_neg() } else { bytes };
        self.burst(base, if descending { by } else { 0 }, bytes)?;
        if write_back { self.step(base, by) } else { Some(()) }
    }
}

/// NOP, DSB and DMB. The other hints end Unicorn's run, or are not hints to it.
fn is_plain_nop(word: u32) -> bool {
    matches!(word, 0xBF00 | 0xF3AF_8000 | 0xF3BF_8F4F | 0xF3BF_8F5F)
}
