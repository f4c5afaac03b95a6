//! Floating-point loads and stores, and access to FPSCR and VPR.

use emu_isa::fp::{FReg, IndexedAddress, Indexing, Precision, StatusRegister};

use crate::bus::{Bus, Width};
use crate::cpu::{Cause, Cpu, Trap};

/// The bits of FPSCR that `FPSCR_nzcvqc` names.
const NZCVQC: u32 = 0xF800_0000;

/// FP and MVE accesses must be aligned, whatever CCR.UNALIGN_TRP says.
#[inline(always)]
pub fn check_alignment(address: u32, bytes: u32) -> Result<(), Trap> {
    if address & (bytes - 1) == 0 { Ok(()) } else { Err(Cause::Unaligned.at(address)) }
}

/// Runs `access` at the address, and writes the base back only if it succeeds.
#[inline(always)]
pub fn with_address(
    cpu: &mut Cpu,
    IndexedAddress { base, indexing, offset }: IndexedAddress,
    access: impl FnOnce(&mut Cpu, u32) -> Result<(), Trap>,
) -> Result<(), Trap> {
    let start = cpu.reg(base);
    let moved = start.wrapping_add_signed(offset.into());
    if indexing != Indexing::Offset {
        cpu.check_stack_limit(base, moved)?;
    }
    access(cpu, if indexing == Indexing::Post { start } else { moved })?;
    if indexing != Indexing::Offset {
        cpu.set_reg(base, moved);
    }
    Ok(())
}

#[inline(always)]
fn load_aligned(cpu: &mut Cpu, bus: &mut Bus, address: u32, width: Width) -> Result<u32, Trap> {
    check_alignment(address, width.bytes())?;
    cpu.load(bus, address, width)
}

#[inline(always)]
fn store_aligned(cpu: &mut Cpu, bus: &mut Bus, address: u32, width: Width, value: u32) -> Result<(), Trap> {
    check_alignment(address, width.bytes())?;
    cpu.store(bus, address, width, value)
}

#[inline(always)]
pub fn load(cpu: &mut Cpu, bus: &mut Bus, precision: Precision, d: FReg, address: u32) -> Result<(), Trap> {
    match precision {
        Precision::Half => cpu.fp.s[d.index()] = load_aligned(cpu, bus, address, Width::Half)?,
        Precision::Single => cpu.fp.s[d.index()] = load_aligned(cpu, bus, address, Width::Word)?,
        Precision::Double => {
            let low = load_aligned(cpu, bus, address, Width::Word)?;
            let high = cpu.load(bus, address.wrapping_add(4), Width::Word)?;
            cpu.fp.set(d, u64::from(high) << 32 | u64::from(low));
        }
    }
    Ok(())
}

#[inline(always)]
pub fn store(cpu: &mut Cpu, bus: &mut Bus, precision: Precision, d: FReg, address: u32) -> Result<(), Trap> {
    match precision {
        Precision::Half => store_aligned(cpu, bus, address, Width::Half, cpu.fp.get(d)),
        Precision::Single => store_aligned(cpu, bus, address, Width::Word, cpu.fp.get(d)),
        Precision::Double => store_words(cpu, bus, d, 2, address),
    }
}

pub fn load_words(cpu: &mut Cpu, bus: &mut Bus, first: FReg, count: usize, address: u32) -> Result<(), Trap> {
    let mut loaded = cpu.fp.s;
    for (index, word) in (0..).zip(&mut loaded[first.index()..][..count]) {
        *word = load_aligned(cpu, bus, address.wrapping_add(4 * index), Width::Word)?;
    }
    cpu.fp.s = loaded;
    Ok(())
}

#[inline]
pub fn store_words(cpu: &mut Cpu, bus: &mut Bus, first: FReg, count: usize, address: u32) -> Result<(), Trap> {
    for index in 0..count {
        let word = cpu.fp.s[first.index() + index];
        store_aligned(cpu, bus, address.wrapping_add(4 * index as u32), Width::Word, word)?;
    }
    Ok(())
}

/// Unprivileged code cannot reach VPR as a whole: the instruction then moves nothing.
fn is_accessible(cpu: &Cpu, register: StatusRegister) -> bool {
    register != StatusRegister::Vpr || cpu.is_privileged()
}

pub fn read_status(cpu: &Cpu, register: StatusRegister) -> Option<u32> {
    is_accessible(cpu, register).then(|| match register {
        StatusRegister::Fpscr => cpu.fp.fpscr(),
        StatusRegister::Nzcvqc => cpu.fp.status & NZCVQC,
        StatusRegister::Vpr => cpu.fp.vpr,
        StatusRegister::P0 => cpu.fp.vpr & 0xFFFF,
    })
}

pub fn write_status(cpu: &mut Cpu, register: StatusRegister, value: u32) {
    if !is_accessible(cpu, register) {
        return;
    }
    match register {
        StatusRegister::Fpscr => cpu.set_fpscr(value),
        StatusRegister::Nzcvqc => cpu.set_fpscr(cpu.fp.fpscr() & !NZCVQC | value & NZCVQC),
        StatusRegister::Vpr => cpu.fp.vpr = value & 0x00FF_FFFF,
        StatusRegister::P0 => cpu.fp.vpr = cpu.fp.vpr & !0xFFFF | value & 0xFFFF,
    }
}

pub fn load_status(cpu: &mut Cpu, bus: &mut Bus, register: StatusRegister, address: u32) -> Result<(), Trap> {
    if is_accessible(cpu, register) {
        let value = load_aligned(cpu, bus, address, Width::Word)?;
        write_status(cpu, register, value);
    }
    Ok(())
}

pub fn store_status(cpu: &mut Cpu, bus: &mut Bus, register: StatusRegister, address: u32) -> Result<(), Trap> {
    read_status(cpu, register).map_or(Ok(()), |value| store_aligned(cpu, bus, address, Width::Word, value))
}
