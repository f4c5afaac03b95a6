//! Operations that work on the core directly. The interpreter and compiled code call the same routine.

use emu_isa::{AccessKind, Amount, Op, RoundingShift};

use super::load_store::registers_in;
use super::{fp, mve};
use crate::bus::{Bus, Direction, Width};
use crate::cpu::{Cause, Cpu, Intent, Reg, Trap};

#[inline]
pub fn routine(cpu: &mut Cpu, bus: &mut Bus, op: &Op) -> Result<(), Trap> {
    match op {
        Op::Fp(op) => fp::execute(cpu, bus, op),
        Op::Mve(op) => mve::execute(cpu, bus, op),
        _ => rare(cpu, bus, op),
    }
}

#[inline(never)]
fn rare(cpu: &mut Cpu, bus: &mut Bus, op: &Op) -> Result<(), Trap> {
    match *op {
        Op::System(op) => cpu.execute_system(bus, op)?,
        Op::Undefined => return Err(Cause::UndefinedInstruction.into()),
        Op::NoCoprocessor => return Err(Cause::NoCoprocessor.into()),
        Op::BreakInstruction(code) => return Err(Trap::BreakInstruction(code)),
        Op::ClearRegisters { list } => {
            for reg in registers_in(list) {
                cpu.set_reg(reg, 0);
            }
            if list >> 15 != 0 {
                cpu.flags.set_apsr(0);
            }
        }
        Op::ShiftRounding(shift) => shift_rounding(cpu, shift),
        Op::ClearExclusive => cpu.exclusive = None,
        Op::LoadSpecial { t, n, offset, width, signed, kind } => {
            let address = special_address(cpu, n, offset, width, kind)?;
            let value = match kind {
                AccessKind::Unprivileged => {
                    cpu.load_checked(bus, address, width, Intent::Unprivileged(Direction::Read))?
                }
                _ => cpu.load(bus, address, width)?,
            };
            if kind == AccessKind::Exclusive {
                cpu.exclusive = Some(address);
            }
            cpu.set_reg(t, if signed { width.sign_extend(value) } else { value });
        }
        Op::StoreSpecial { t, n, offset, width, status, kind } => {
            let address = special_address(cpu, n, offset, width, kind)?;
            let value = cpu.reg(t);
            match kind {
                AccessKind::Unprivileged => {
                    cpu.store_checked(bus, address, width, value, Intent::Unprivileged(Direction::Write))?
                }
                AccessKind::Ordered => cpu.store(bus, address, width, value)?,
                AccessKind::Exclusive => {
                    let held = cpu.exclusive == Some(address);
                    if held {
                        cpu.store(bus, address, width, value)?;
                    }
                    cpu.exclusive = None;
                    cpu.set_reg(status, u32::from(!held));
                }
            }
        }
        _ => return Err(Trap::Unmodelled),
    }
    Ok(())
}

fn special_address(cpu: &Cpu, n: Reg, offset: u16, width: Width, kind: AccessKind) -> Result<u32, Trap> {
    let address = cpu.reg(n).wrapping_add(offset.into());
    let must_align = kind != AccessKind::Unprivileged || cpu.traps_unaligned();
    if must_align && !address.is_multiple_of(width.bytes()) {
        return Err(Cause::Unaligned.at(address));
    }
    Ok(address)
}

fn shift_rounding(cpu: &mut Cpu, RoundingShift { low, high, amount, right, signed, bits }: RoundingShift) {
    let low_word = cpu.reg(low);
    let value: i128 = match (high.map(|high| u64::from(cpu.reg(high)) << 32 | u64::from(low_word)), signed) {
        (Some(pair), true) => (pair as i64).into(),
        (Some(pair), false) => pair.into(),
        (None, true) => (low_word as i32).into(),
        (None, false) => low_word.into(),
    };
    let amount = match amount {
        Amount::Constant(amount) => i32::from(amount),
        Amount::Register(m) => i32::from(cpu.reg(m) as i8),
    };
    let left = if right { -amount } else { amount };
    let exact =
        if left >= 0 { value.saturating_mul(1 << left.min(65)) } else { ((value >> (-left - 1).min(65)) + 1) >> 1 };
    let highest = (1i128 << (bits - u8::from(signed))) - 1;
    let result = exact.clamp(if signed { !highest } else { 0 }, highest);
    cpu.flags.q |= u32::from(result != exact);
    cpu.set_reg(low, result as u32);
    if let Some(high) = high {
        cpu.set_reg(high, (result >> 32) as u32);
    }
}
