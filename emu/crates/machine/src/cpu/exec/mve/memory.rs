//! Vector loads and stores: contiguous, gather and scatter, and interleaved.

use emu_isa::fp::IndexedAddress;
use emu_isa::mve::{Addresses, Element, Interleaved, QReg, Size};

use super::Unit;
use super::lanes::{Int, Vector};
use super::predicate::Predicate;
use crate::bus::{Bus, Width};
use crate::cpu::exec::fp::{check_alignment, with_address};
use crate::cpu::{Cpu, Trap};

/// Calls `$function` with the types of a lane and of an element in memory, and the size of all the elements.
macro_rules! for_element {
    ($element:expr, $function:ident($($argument:expr),*)) => {
        match ($element.lane, $element.memory, $element.signed) {
            (Size::Byte, ..) => $function::<u8, u8, 16>($($argument),*),
            (Size::Half, Size::Byte, false) => $function::<u16, u8, 8>($($argument),*),
            (Size::Half, Size::Byte, true) => $function::<u16, i8, 8>($($argument),*),
            (Size::Half, ..) => $function::<u16, u16, 16>($($argument),*),
            (_, Size::Byte, false) => $function::<u32, u8, 4>($($argument),*),
            (_, Size::Byte, true) => $function::<u32, i8, 4>($($argument),*),
            (_, Size::Half, false) => $function::<u32, u16, 8>($($argument),*),
            (_, Size::Half, true) => $function::<u32, i16, 8>($($argument),*),
            _ => $function::<u32, u32, 16>($($argument),*),
        }
    };
}

pub fn load(unit: &mut Unit, bus: &mut Bus, element: Element, d: QReg, address: IndexedAddress) -> Result<(), Trap> {
    let active = unit.active;
    with_address(unit.cpu, address, |cpu, at| for_element!(element, load_contiguous(cpu, bus, active, element, d, at)))
}

pub fn store(unit: &mut Unit, bus: &mut Bus, element: Element, d: QReg, address: IndexedAddress) -> Result<(), Trap> {
    let active = unit.active;
    with_address(unit.cpu, address, |cpu, at| for_element!(element, store_contiguous(cpu, bus, active, element, d, at)))
}

#[inline(always)]
fn load_contiguous<T: Int, Stored: Int, const BYTES: usize>(
    cpu: &mut Cpu,
    bus: &mut Bus,
    active: Predicate,
    element: Element,
    d: QReg,
    address: u32,
) -> Result<(), Trap> {
    // Reading RAM under a lane that is switched off is harmless, unless an observer would see it.
    if address.is_multiple_of(Stored::BYTES as u32)
        && (active == Predicate::ALL || cpu.access_log.is_none())
        && let Some(bytes) = cpu.try_load_bytes::<BYTES>(bus, address)
    {
        let stored = |i| bytemuck::pod_read_unaligned::<Stored>(&bytes[i * Stored::BYTES..][..Stored::BYTES]);
        cpu.fp.set_q(d, active.keep_lanes::<T>(Vector::build::<T>(|i| stored(i).value())));
        return Ok(());
    }
    load_lanes::<T>(cpu, bus, active, element, d, |i| address.wrapping_add((i * Stored::BYTES) as u32))
}

#[inline(always)]
fn store_contiguous<T: Int, Stored: Int, const BYTES: usize>(
    cpu: &mut Cpu,
    bus: &mut Bus,
    active: Predicate,
    element: Element,
    d: QReg,
    address: u32,
) -> Result<(), Trap> {
    if address.is_multiple_of(Stored::BYTES as u32) && active == Predicate::ALL {
        let vector = cpu.fp.q(d);
        let mut bytes = [0; BYTES];
        for (i, stored) in bytes.chunks_exact_mut(Stored::BYTES).enumerate() {
            stored.copy_from_slice(bytemuck::bytes_of(&Stored::wrap(vector.get::<T>(i))));
        }
        if cpu.try_store_bytes(bus, address, bytes) {
            return Ok(());
        }
    }
    store_lanes::<T>(cpu, bus, active, element, d, |i| address.wrapping_add((i * Stored::BYTES) as u32))
}

/// A doubleword moves as two words.
fn access_width(size: Size) -> Width {
    match size {
        Size::Byte => Width::Byte,
        Size::Half => Width::Half,
        Size::Word | Size::Double => Width::Word,
    }
}

#[inline(never)]
fn load_lanes<T: Int>(
    cpu: &mut Cpu,
    bus: &mut Bus,
    active: Predicate,
    element: Element,
    d: QReg,
    address_of: impl Fn(usize) -> u32,
) -> Result<(), Trap> {
    let width = access_width(element.memory);
    let mut vector = Vector::default();
    let unused = if element.signed { 32 - element.memory.bits() } else { 0 };
    for i in (0..T::COUNT).filter(|&i| active.has_lane::<T>(i)) {
        check_alignment(address_of(i), width.bytes())?;
        let value = cpu.load(bus, address_of(i), width)?;
        vector.set_lane(i, T::wrap(((value << unused) as i32 >> unused).into()));
    }
    cpu.fp.set_q(d, vector);
    Ok(())
}

#[inline(never)]
fn store_lanes<T: Int>(
    cpu: &mut Cpu,
    bus: &mut Bus,
    active: Predicate,
    element: Element,
    d: QReg,
    address_of: impl Fn(usize) -> u32,
) -> Result<(), Trap> {
    let width = access_width(element.memory);
    let vector = cpu.fp.q(d);
    for i in (0..T::COUNT).filter(|&i| active.has_lane::<T>(i)) {
        check_alignment(address_of(i), width.bytes())?;
        cpu.store(bus, address_of(i), width, vector.get::<T>(i) as u32)?;
    }
    Ok(())
}

/// The address of each lane, or of each word of a 64-bit lane.
fn lane_addresses<T: Int>(cpu: &Cpu, lane: Size, addresses: Addresses) -> impl Fn(usize) -> u32 + use<T> {
    let (start, offsets, shift) = match addresses {
        Addresses::Offsets { base, m, shift } => (cpu.reg(base), cpu.fp.q(m), shift),
        Addresses::Bases { m, offset, .. } => (offset as u32, cpu.fp.q(m), 0),
    };
    let high_word = usize::from(lane == Size::Double);
    move |i| {
        let offset = (offsets.get::<T>(i & !high_word) as u32) << shift;
        start.wrapping_add(offset).wrapping_add(4 * (i & high_word) as u32)
    }
}

fn write_bases_back(cpu: &mut Cpu, lane: Size, addresses: Addresses) {
    if let Addresses::Bases { m, offset, writeback: true } = addresses {
        let bases = cpu.fp.q(m);
        let moves = |i: usize| lane != Size::Double || i.is_multiple_of(2);
        cpu.fp.set_q(m, Vector::build::<u32>(|i| bases.get::<u32>(i) + i64::from(moves(i)) * i64::from(offset)));
    }
}

pub fn gather<T: Int>(unit: &mut Unit, bus: &mut Bus, element: Element, d: QReg, from: Addresses) -> Result<(), Trap> {
    let address_of = lane_addresses::<T>(unit.cpu, element.lane, from);
    load_lanes::<T>(unit.cpu, bus, unit.active, element, d, address_of)?;
    write_bases_back(unit.cpu, element.lane, from);
    Ok(())
}

pub fn scatter<T: Int>(unit: &mut Unit, bus: &mut Bus, element: Element, d: QReg, to: Addresses) -> Result<(), Trap> {
    let address_of = lane_addresses::<T>(unit.cpu, element.lane, to);
    store_lanes::<T>(unit.cpu, bus, unit.active, element, d, address_of)?;
    write_bases_back(unit.cpu, element.lane, to);
    Ok(())
}

/// The byte offset of each of the four words that a stage moves.
fn interleaved_words(group: Interleaved) -> [u32; 4] {
    let [first, second] = group.pieces();
    [first, first + 4, second, second + 4]
}

/// Where the `index`th element that a stage moves belongs, counted in lanes from the start of Q0.
#[inline(always)]
fn interleaved_lane<T: Int>(group: Interleaved, words: [u32; 4], index: usize) -> usize {
    let byte = index * T::BYTES;
    let element = (words[byte / 4] as usize + byte % 4) / T::BYTES;
    let log2_registers = group.registers / 2;
    (group.first.index() + (element & ((1 << log2_registers) - 1))) * T::COUNT + (element >> log2_registers)
}

fn write_interleaved_base_back(cpu: &mut Cpu, group: Interleaved) {
    if group.writeback {
        cpu.set_reg(group.base, cpu.reg(group.base).wrapping_add(16 * u32::from(group.registers)));
    }
}

pub fn load_interleaved<T: Int>(cpu: &mut Cpu, bus: &mut Bus, group: Interleaved) -> Result<(), Trap> {
    let base = cpu.reg(group.base);
    let words = interleaved_words(group);
    let mut data = Vector::default();
    check_alignment(base, T::BYTES as u32)?;
    for (beat, offset) in words.into_iter().enumerate() {
        data.set_lane(beat, cpu.load(bus, base.wrapping_add(offset), Width::Word)?);
    }
    let lanes: &mut [T] = bytemuck::cast_slice_mut(&mut cpu.fp.s);
    for i in 0..T::COUNT {
        lanes[interleaved_lane::<T>(group, words, i)] = data.lane(i);
    }
    write_interleaved_base_back(cpu, group);
    Ok(())
}

pub fn store_interleaved<T: Int>(cpu: &mut Cpu, bus: &mut Bus, group: Interleaved) -> Result<(), Trap> {
    let base = cpu.reg(group.base);
    let words = interleaved_words(group);
    check_alignment(base, T::BYTES as u32)?;
    let lanes: &[T] = bytemuck::cast_slice(&cpu.fp.s);
    let data = Vector::build::<T>(|i| lanes[interleaved_lane::<T>(group, words, i)].value());
    for (beat, offset) in words.into_iter().enumerate() {
        cpu.store(bus, base.wrapping_add(offset), Width::Word, data.lane(beat))?;
    }
    write_interleaved_base_back(cpu, group);
    Ok(())
}
