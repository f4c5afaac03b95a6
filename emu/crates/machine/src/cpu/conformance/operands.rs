//! Points the addresses and branch targets of a case at places where the harness can observe them.
//! Recorded answers depend on every detail of this file.

use emu_isa::fp::{self, IndexedAddress, Precision, StatusRegister};
use emu_isa::mve::{Addresses, Element, Operand, Size};
use emu_isa::{AccessKind, Address, Amount, FpContextOperand, FpOp, Indexing, MveOp, Op, RoundingShift, SystemOp};
use emu_testing::Random;

use super::harness::{FIELD, SCRATCH, STUB_SPACING, STUBS, State};
use crate::bus::Width;
use crate::cpu::Reg;

/// `None` if the harness cannot run the instruction, or QEMU is known to differ.
pub fn constrain(op: Op, word: u32, state: &mut State, random: &mut Random) -> Option<()> {
    let operands = &mut Operands { state, random };
    match op {
        Op::Fp(op) => operands.fp(op),
        Op::Mve(op) => operands.mve(op),
        Op::System(op) => operands.system(op),
        _ => operands.base(op, word),
    }
}

struct Operands<'a> {
    state: &'a mut State,
    random: &'a mut Random,
}

/// The fault that ends a case needs a usable stack.
fn spare_sp(written: &[Reg]) -> Option<()> {
    (!written.contains(&Reg::SP)).then_some(())
}

/// A branch must not land in the code of a case, its own included.
fn lands_in_field(target: u32) -> Option<()> {
    (!(STUBS..STUBS + (2 << 20)).contains(&target) || target % STUB_SPACING >= 32).then_some(())
}

/// Whether MRS and MSR can name this special register without pointer authentication. The rest are UNPREDICTABLE.
fn exists(sysm: u8) -> bool {
    matches!(sysm, 0..=3 | 5..=11 | 16..=20 | 0x88..=0x8B | 0x90 | 0x91 | 0x93 | 0x94 | 0x98)
}

impl Operands<'_> {
    fn set(&mut self, reg: Reg, value: u32) {
        if reg != Reg::ZERO {
            self.state.0[reg.index()] = value;
        }
    }

    fn set_below(&mut self, reg: Reg, limit: u32) -> u32 {
        let value = self.random.below(limit);
        if reg != Reg::SP {
            self.set(reg, value);
        }
        value
    }

    /// Only the low byte counts.
    fn set_shift(&mut self, reg: Reg, most: u32) {
        let amount = self.random.below(2 * most + 1).wrapping_sub(most);
        self.state.0[reg.index()] = self.random.word() << 8 | amount & 0xFF;
    }

    /// Sets `base` so that `base + offset` has 128 bytes of scratch memory after it, and returns that address.
    fn point(&mut self, base: Reg, offset: u32, alignment: u32) -> u32 {
        let wanted = SCRATCH + 4 + self.random.below(124) / alignment * alignment;
        let value = wanted.wrapping_sub(offset) & if base == Reg::SP { !3 } else { !0 };
        self.set(base, value);
        value.wrapping_add(offset)
    }

    fn mostly(&mut self, alignment: u32) -> u32 {
        if self.random.one_in(8) { 1 } else { alignment }
    }

    fn point_indexed(&mut self, address: IndexedAddress, alignment: u32) {
        let offset = if address.indexing == fp::Indexing::Post { 0 } else { address.offset };
        self.point(address.base, offset as u32, alignment);
    }

    fn point_address(&mut self, address: Address, alignment: u32) -> Option<u32> {
        spare_sp(&[address.index])?;
        let offset = match address {
            Address { indexing: Indexing::Post, .. } => 0,
            Address { index: Reg::ZERO, offset, .. } => offset,
            Address { base, index, .. } if base == index => return None,
            Address { index, shift, .. } => self.set_below(index, 256) << shift,
        };
        Some(self.point(address.base, offset, alignment))
    }

    /// Mostly a Thumb address. QEMU calls any other unaligned unless it is a multiple of four.
    fn target(&mut self) -> u32 {
        FIELD + 4 * self.random.below(1 << 20) + self.random.pick(&[0, 1, 1, 1, 3, 3, 3])
    }

    fn put_target(&mut self, address: u32) {
        self.state.0[State::MEMORY + (address - SCRATCH) as usize / 4] = self.target();
    }

    fn base(&mut self, op: Op, word: u32) -> Option<()> {
        match op {
            Op::BreakInstruction(_) => return None,
            // An "else" for the condition "always" is UNPREDICTABLE.
            Op::If(state) if state.0 >> 4 == 15 || (state.0 >> 4 == 14 && state.0.count_ones() != 4) => return None,
            // So are these, which we run and QEMU refuses.
            Op::LoadMultiple { list, .. } | Op::StoreMultiple { list, .. }
                if list.count_ones() == 1 && word >> 16 != 0 =>
            {
                return None;
            }
            Op::StoreSpecial { t: Reg::SP, kind: AccessKind::Exclusive, .. } => return None,
            Op::Alu { d: Reg::SP, .. } => self.alu_to_sp(op)?,
            op if let Some(d) = op.destination() => spare_sp(&[d])?,
            Op::ShiftLong { amount: Amount::Register(m), .. } => self.set_shift(m, 70),
            // QEMU gives zero for the 48-bit forms once they shift right by 48, though the operand has 64 bits.
            Op::ShiftRounding(RoundingShift { amount: Amount::Register(m), bits, .. }) => {
                self.set_shift(m, if bits == 48 { 47 } else { 70 });
            }
            Op::MultiplyLong { low, high, .. } => spare_sp(&[low, high])?,

            Op::Load { t, width, address, .. } => {
                spare_sp(&[t])?;
                self.point_mostly_aligned(address, width)?;
            }
            Op::Store { width, address, .. } => self.point_mostly_aligned(address, width)?,
            Op::LoadPair { t, t2, address } => {
                spare_sp(&[t, t2])?;
                self.point_mostly_aligned(address, Width::Word)?;
            }
            Op::StorePair { address, .. } => self.point_mostly_aligned(address, Width::Word)?,
            Op::LoadPc { address } if address.base == Reg::ZERO && address.offset % 4 != 0 => return None,
            Op::LoadPc { address } if address.base == Reg::ZERO => {}
            Op::LoadPc { address } => {
                let at = self.point_address(address, 4).filter(|at| at % 4 == 0)?;
                // The harness passes the address of the code just below the stack pointer.
                if at == self.state.0[13] - 4 {
                    return None;
                }
                self.put_target(at);
            }
            Op::LoadMultiple { n, list, descending, .. } | Op::StoreMultiple { n, list, descending, .. } => {
                let size = 4 * list.count_ones();
                let alignment = self.mostly(4);
                let first = self.point(n, if descending { size.wrapping_neg() } else { 0 }, alignment);
                if list >> 15 == 1 {
                    (n != Reg::SP || !descending).then(|| self.put_target(first + size - 4))?;
                }
            }
            Op::LoadSpecial { t: written, n, offset, width, kind, .. }
            | Op::StoreSpecial { status: written, n, offset, width, kind, .. } => {
                spare_sp(&[written])?;
                // Whether a store-exclusive that fails checks its alignment is IMPLEMENTATION DEFINED.
                let exclusive_store = matches!(op, Op::StoreSpecial { .. }) && kind == AccessKind::Exclusive;
                let alignment = if exclusive_store { width.bytes() } else { self.mostly(width.bytes()) };
                self.point(n, offset.into(), alignment);
            }

            Op::Branch { target, .. } | Op::Call { target } => lands_in_field(target)?,
            Op::BranchOnZero { n, target, .. } | Op::LoopStart { n, skip: Some(target), .. } => {
                lands_in_field(target)?;
                self.set_below(n, 3);
            }
            Op::LoopEnd { target, .. } => {
                lands_in_field(target)?;
                let limit = self.random.pick(&[3, 20, u32::MAX]);
                self.set_below(Reg::LR, limit);
            }
            Op::BranchExchange { m, .. } | Op::Jump { m, .. } if m == Reg::SP || m == Reg::ZERO => return None,
            Op::BranchExchange { m, .. } => self.state.0[m.index()] = self.target(),
            Op::Jump { m, offset } => self.state.0[m.index()] = self.target().wrapping_sub(offset),
            Op::BranchTable { n, m, width, .. } => {
                spare_sp(&[n, m]).filter(|()| n != m)?;
                // Past the code, for a table at the PC.
                self.state.0[m.index()] = 32 + self.random.below(32);
                let offset = self.state.0[m.index()] * width.bytes();
                self.point(n, offset, 1);
                if n == Reg::ZERO && offset.is_multiple_of(2) && width == Width::Byte {
                    return None;
                }
                // Entries with these bits land in the field.
                let (kept, set) = if width == Width::Byte { (!0, 0x1010_1010) } else { (0xF7F7_F7F7, 0x1111_1111) };
                for word in &mut self.state.0[State::MEMORY..] {
                    *word = *word & kept | set;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn point_mostly_aligned(&mut self, address: Address, width: Width) -> Option<()> {
        let alignment = self.mostly(width.bytes());
        self.point_address(address, alignment).map(drop)
    }

    /// Only small steps and plain moves leave a usable stack.
    fn alu_to_sp(&mut self, op: Op) -> Option<()> {
        use emu_isa::AluOp::{Add, Mov, Sub};
        use emu_isa::Operand::{Constant, Register};
        match op {
            Op::Alu { op: Add | Sub, n: Reg::SP, m: Constant(step @ ..4096), .. } if step % 4 == 0 => {}
            Op::Alu { op: Add | Sub, n: Reg::SP, m: Register(m), .. } if m != Reg::SP => self.set(m, 24),
            Op::Alu { op: Mov, m: Register(m), .. } => self.set(m, SCRATCH + 0x300),
            _ => return None,
        }
        Some(())
    }

    fn fp(&mut self, op: FpOp) -> Option<()> {
        match op {
            FpOp::ToCore { t, .. } | FpOp::ReadStatus { t, .. } => spare_sp(&[t])?,
            // QEMU keeps the reserved bits of VPR.
            FpOp::WriteStatus { register: StatusRegister::Vpr, t } => {
                spare_sp(&[t])?;
                self.set_below(t, 1 << 24);
            }
            FpOp::LoadStatus { register: StatusRegister::Vpr, address } => {
                for word in &mut self.state.0[State::MEMORY..] {
                    *word >>= 8;
                }
                spare_sp(&[address.base])?;
                self.point_indexed(address, 4);
            }
            FpOp::ToCorePair { t, t2, .. } => spare_sp(&[t, t2])?,
            FpOp::Load { precision, base, offset, .. } | FpOp::Store { precision, base, offset, .. } => {
                let alignment = self.mostly(if precision == Precision::Half { 2 } else { 4 });
                self.point(base, offset, alignment);
            }
            FpOp::LoadMultiple { address, .. }
            | FpOp::StoreMultiple { address, .. }
            | FpOp::LoadStatus { address, .. }
            | FpOp::StoreStatus { address, .. } => {
                let alignment = self.mostly(4);
                self.point_indexed(address, alignment);
            }
            _ => {}
        }
        Some(())
    }

    fn mve(&mut self, op: MveOp) -> Option<()> {
        match op {
            MveOp::GetLane { t, .. } => spare_sp(&[t])?,
            MveOp::Load { element, address, .. } | MveOp::Store { element, address, .. } => {
                self.point_indexed(address, element.memory.bytes());
            }
            MveOp::Gather { element, addresses, .. } | MveOp::Scatter { element, addresses, .. } => {
                self.point_lanes(element, addresses);
            }
            MveOp::LoadInterleaved(group) | MveOp::StoreInterleaved(group) => {
                self.point(group.base, 0, group.size.bytes());
            }
            MveOp::TailPredicate { n, .. } if !self.random.one_in(4) => drop(self.set_below(n, 18)),
            MveOp::Sequence { start, wrap: Some(wrap), step, .. } if !self.random.one_in(4) => {
                let step = u32::from(step.unsigned_abs());
                let steps = 1 + self.random.below(12);
                self.set(wrap, step * steps);
                self.state.0[start.index()] = step * self.random.below(steps);
            }
            // Equal lanes would be rare otherwise.
            MveOp::Compare { n, m, .. } | MveOp::FloatCompare { n, m, .. } => {
                let word = self.random.below(4) as usize;
                self.state.0[State::S0 + 4 * n.index() + word] = match m {
                    Operand::Vector(m) => self.state.0[State::S0 + 4 * m.index() + word],
                    Operand::Scalar(Reg::ZERO) => 0,
                    Operand::Scalar(m) => self.state.0[m.index()],
                };
            }
            _ => {}
        }
        Some(())
    }

    fn point_lanes(&mut self, Element { lane, memory, .. }: Element, addresses: Addresses) {
        let alignment = memory.bytes().min(4);
        let (m, start, shift) = match addresses {
            Addresses::Offsets { base, m, shift } => {
                // Offsets with their top bit set show that they are unsigned.
                let start = u32::from(base != Reg::SP && self.random.one_in(2)) << (lane.bits().min(32) - 1);
                self.point(base, start << shift, alignment);
                (m, start, shift)
            }
            Addresses::Bases { m, offset, .. } => (m, (SCRATCH + 64).wrapping_sub(offset as u32), 0),
        };
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.state.0[State::S0 + 4 * m.index()..][..4]);
        for lane_bytes in bytes.chunks_mut(lane.bytes() as usize) {
            let value = start + ((self.random.below(120) / alignment * alignment) >> shift);
            let used = lane.min(Size::Word).bytes() as usize;
            lane_bytes[..used].copy_from_slice(&value.to_le_bytes()[..used]);
        }
    }

    fn system(&mut self, op: SystemOp) -> Option<()> {
        const MSP: u8 = 8;
        const PSP: u8 = 9;
        const FAULTMASK: u8 = 19;
        const CONTROL: u8 = 20;
        const CONTROL_NS: u8 = 0x94;
        // PRIMASK, BASEPRI, PSPLIM and PSP_NS.
        for (index, mask) in [(1, 1), (2, 0xFF), (3, 0xFF_FFF8), (4, !3)] {
            self.state.0[State::CONTROL + index] = self.random.word() & mask;
        }
        match op {
            SystemOp::WaitForInterrupt | SystemOp::WaitForEvent | SystemOp::BranchNonSecure { .. } => return None,
            SystemOp::Sign { hint: false, .. } | SystemOp::Authenticate { hint: false, .. } => return None,
            // QEMU 7.2 aborts.
            SystemOp::ClearFp { first: 1.., count: 0 } => return None,
            // With FAULTMASK set, the fault that ends the case would lock the core up.
            SystemOp::ChangeMasks { disable: true, faultmask: true, .. } => return None,
            SystemOp::ReadSpecial { sysm, .. } | SystemOp::WriteSpecial { sysm, .. } if !exists(sysm) => return None,
            SystemOp::WriteSpecial { n, sysm, .. } => match sysm {
                MSP | PSP => self.set(n, SCRATCH + 0x300),
                10 | 11 => drop(self.set_below(n, 0x2000_0000)),
                FAULTMASK => self.state.0[n.index()] &= !1,
                CONTROL | CONTROL_NS => drop(self.set_below(n, 4)),
                _ => {}
            },
            // QEMU's board exempts these addresses from security attribution.
            SystemOp::TestTarget { n, .. } if self.state.0[n.index()] >> 20 == 0xF00 => return None,
            SystemOp::LazyStore { n } | SystemOp::LazyLoad { n } => drop(self.point(n, 0, 8)),
            SystemOp::SaveFpContext { to: operand, .. } | SystemOp::RestoreFpContext { from: operand, .. } => {
                if let FpContextOperand::Memory { base, offset, pre_index, .. } = operand {
                    self.point(base, if pre_index { offset as u32 } else { 0 }, 4);
                }
            }
            _ => {}
        }
        Some(())
    }
}
