//! What a profile needs to know of the machine, once the run is over.

use emu_isa::{ItState, Op};
use emu_machine::cpu::blocks::fetch;
use emu_machine::machine::Machine;

use crate::diagnose::{FirmwareInfo, exception_name};

pub struct Target<'a, 'images> {
    pub machine: &'a Machine,
    pub firmware: &'a FirmwareInfo<'images>,
}

pub struct Instruction {
    pub size: u32,
    /// It belongs to Helium.
    pub is_vector: bool,
}

impl Target<'_, '_> {
    fn is_aarch64(&self) -> bool {
        self.firmware.platform.cpu.model.is_aarch64()
    }

    pub fn instruction_at(&self, address: u32) -> Option<Instruction> {
        let memory = &self.machine.bus.memory;
        if self.is_aarch64() {
            return memory.locate(address).map(|_| Instruction { size: 4, is_vector: false });
        }
        // The image comes first, since memory that held code may have been reused.
        let in_code = self.firmware.locate(address).filter(|(_, section, _)| section.executable);
        let linked = in_code.and_then(|(debug, _, address)| debug.image.instruction_at(address));
        let insn = linked.or_else(|| fetch(memory, address, ItState(0)).ok())?;
        Some(Instruction { size: insn.size.into(), is_vector: matches!(insn.op, Op::Mve(_)) })
    }

    /// For AArch64, `number` is one more than the index of the vector.
    pub fn exception_name(&self, number: u32) -> String {
        if !self.is_aarch64() {
            return exception_name(self.firmware, number as u16);
        }
        let index = number.saturating_sub(1) as usize;
        let origin = if index >= 8 { " from a lower level" } else { "" };
        format!("{}{origin}", ["Synchronous exception", "IRQ", "FIQ", "SError"][index % 4])
    }

    /// The bytes of memory at `address`, unless nothing has ever touched them.
    pub fn touched_memory(&self, address: u32, length: usize) -> Option<&[u8]> {
        self.machine.bus.memory.touched_slice(address, length)
    }
}
