//! Skips over a loop that polls a counter for a deadline, to the very state that running it would give.
//!
//! One turn is rehearsed to guess by how much each register and word changes at each turn. A second rehearsal, on
//! lines with those steps, proves the guess by induction, and finds for how many turns no branch changes.

mod line;
mod rehearsal;

use rehearsal::{Cell, Rehearsal, Unpredictable};

use crate::bus::Bus;
use crate::cpu::blocks::{Blocks, fetch};
use crate::cpu::exec::micro::Micro;
use crate::cpu::{Cpu, Intent, Reg};

/// The most instructions in a turn. Where a counter's clock is not the core's, several of the loop's count as one.
const MAX_INSTRUCTIONS: u64 = 4096;
const MAX_LOOP_INSTRUCTIONS: u64 = 200;

/// The core has just read a counter. Skips as many turns as end well before the instruction count `end`, and returns
/// how many instructions that was.
///
/// What a turn writes before it reads is left as it is, so at least one more turn always follows.
pub fn skip(cpu: &mut Cpu, bus: &mut Bus, blocks: &Blocks, end: u64) -> Result<u64, Unpredictable> {
    if cpu.is_self_debugged() {
        return Err(Unpredictable);
    }
    // The copies that rehearse would take an ended slice for one of their own making.
    cpu.deadline = end;
    let mut first = Rehearsal::new(cpu, bus, None);
    let mut length = rehearse_loop(&mut first, cpu, blocks)?;
    if num_integer::lcm(length, first.period) > MAX_INSTRUCTIONS {
        return Err(Unpredictable);
    }
    while !length.is_multiple_of(first.period) && length <= MAX_INSTRUCTIONS {
        length += rehearse_loop(&mut first, cpu, blocks)?;
    }

    let guess = first.cells;
    let mut second = Rehearsal::new(cpu, bus, Some((&guess, length)));
    let mut rehearsed = 0;
    while rehearsed < length {
        rehearsed += rehearse_loop(&mut second, cpu, blocks)?;
    }
    if rehearsed != length || second.cpu.priority_masks() != cpu.priority_masks() {
        return Err(Unpredictable);
    }
    let mut turns = second.turns.min((end.saturating_sub(cpu.clock.instructions + 1) / length).saturating_sub(1));
    let inputs: Vec<_> = second.cells.into_iter().filter(|history| history.is_input).collect();
    for input in &inputs {
        if (input.now.value, input.now.step) != (input.start.at(1), input.start.step) {
            return Err(Unpredictable);
        }
        turns = turns.min(input.now.turns);
    }

    for input in inputs.iter().filter(|input| input.start.step != 0) {
        let value = input.start.at(turns) as u32;
        match input.cell {
            Cell::Reg(reg) => cpu.set_reg(reg, value),
            Cell::Ram(address) => bus.memory.write(address, &value.to_le_bytes()).expect("the rehearsal stored there"),
        }
    }
    cpu.clock.instructions += turns * length;
    Ok(turns * length)
}

/// Goes on until the core is where `start` is. Returns how many instructions that took.
fn rehearse_loop(rehearsal: &mut Rehearsal, start: &Cpu, blocks: &Blocks) -> Result<u64, Unpredictable> {
    for length in 1..=MAX_LOOP_INSTRUCTIONS {
        let (cpu, memory) = (&rehearsal.cpu, &rehearsal.bus().memory);
        let insn = cpu.config.extensions.restrict(fetch(memory, cpu.pc, cpu.it).map_err(|_| Unpredictable)?);
        let permitted = cpu.permit(memory, cpu.pc, Intent::Fetch).map_err(|_| Unpredictable)?;
        if !permitted.contains(insn.next_address().wrapping_sub(1)) || blocks.has_breakpoint(cpu.pc) {
            return Err(Unpredictable);
        }
        rehearsal.run(&insn)?;
        let is_there = (rehearsal.cpu.pc, rehearsal.cpu.it) == (start.pc, start.it);
        if is_there && rehearsal.reg(Reg::SP).value == u64::from(start.reg(Reg::SP)) {
            return Ok(length);
        }
    }
    Err(Unpredictable)
}
