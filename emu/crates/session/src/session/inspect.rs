//! The registers and the address space as a debugger has them, on either core.

use emu_base::Error;
use emu_machine::bus::{Attributes, Width};
use emu_machine::cpu::PRIVATE_PERIPHERAL_BUS;
use emu_machine::machine::Machine;

use super::{Register, Session};

impl Session {
    /// Returns how many of the bytes could be read. It has no side effects, on devices too.
    pub fn peek(&self, address: u64, bytes: &mut [u8]) -> usize {
        let machine = &self.machine;
        #[cfg(feature = "unicorn")]
        if let Some(core) = machine.core.aarch64() {
            return core.peek(&machine.bus, address, bytes);
        }
        let Ok(address) = u32::try_from(address) else { return 0 };
        if machine.bus.memory.read(address, bytes).is_ok() {
            return bytes.len();
        }
        let values = (address..=u32::MAX).map_while(|address| peek_byte(machine, address));
        bytes.iter_mut().zip(values).map(|(byte, value)| *byte = value).count()
    }

    /// Writes memory, or whole words to registers. Returns whether that was possible.
    pub fn poke(&mut self, address: u64, bytes: &[u8]) -> bool {
        #[cfg(feature = "unicorn")]
        if let Some(core) = self.machine.core.aarch64() {
            return core.poke(&mut self.machine.bus, address, bytes);
        }
        let Ok(start) = u32::try_from(address) else { return false };
        let is_done =
            self.machine.bus.memory.write(start, bytes).is_ok() || poke_registers(&mut self.machine, start, bytes);
        if is_done {
            self.note_write(address..address + bytes.len() as u64);
        }
        is_done
    }

    pub fn register(&self, name: &str) -> Result<u64, Error> {
        #[cfg(feature = "unicorn")]
        if let Some(core) = self.machine.core.aarch64() {
            return Ok(match aarch64_register(name)? {
                PC => self.machine.core.pc(),
                SP => core.sp(),
                number => core.x_or_zero(number),
            });
        }
        let register = cortex_m_register(name)?;
        Ok(self.machine.core.cpu().map_or(0, |cpu| register.get(cpu)))
    }

    pub fn set_register(&mut self, name: &str, value: u64) -> Result<(), Error> {
        #[cfg(feature = "unicorn")]
        if let Some(core) = self.machine.core.aarch64_mut() {
            match aarch64_register(name)? {
                PC => core.set_pc(value),
                number => core.set_x(number, value),
            }
            self.note_interference();
            return Ok(());
        }
        let register = cortex_m_register(name)?;
        if value > u32::MAX.into() && !matches!(register, Register::Double(_)) {
            let problem = format!("{value:#x} does not fit in {register}, which has 32 bits");
            return Err(Error::usage(problem, "convert a negative number to `u32` first"));
        }
        if let Some(cpu) = self.machine.core.cpu_mut() {
            register.set(cpu, value);
        }
        self.note_interference();
        Ok(())
    }
}

fn unknown_register(name: &str, known: &str) -> Error {
    Error::usage(format!("the core has no register called `{name}`"), format!("name one of {known}"))
}

fn cortex_m_register(name: &str) -> Result<Register, Error> {
    const KNOWN: &str =
        "r0 to r12, sp, lr, pc, xpsr, s0 to s31, d0 to d15, fpscr, vpr, or a special one such as msp or primask_ns";
    let found = Register::all().find(|register| register.to_string().eq_ignore_ascii_case(name));
    found.ok_or_else(|| unknown_register(name, KNOWN))
}

#[cfg(feature = "unicorn")]
const SP: u32 = 31;
#[cfg(feature = "unicorn")]
const PC: u32 = 32;

/// The number of an X register, or [`SP`] or [`PC`].
#[cfg(feature = "unicorn")]
fn aarch64_register(name: &str) -> Result<u32, Error> {
    let number = match name.to_ascii_lowercase().as_str() {
        "lr" => Some(30),
        "sp" => Some(SP),
        "pc" => Some(PC),
        other => (0..SP).find(|number| format!("x{number}") == other),
    };
    number.ok_or_else(|| unknown_register(name, "x0 to x30, lr, sp, pc"))
}

fn peek_byte(machine: &Machine, address: u32) -> Option<u8> {
    let word = address & !3;
    let value = match machine.bus.memory.read_u32(word) {
        Some(value) => value,
        None if PRIVATE_PERIPHERAL_BUS.contains(word) => {
            // One that is not modelled reads as zero, as it does to the firmware.
            machine.core.cpu()?.peek_system_register(word).unwrap_or(0)
        }
        None => machine.bus.peek_device(word, machine.clock().cycles())?,
    };
    Some(value.to_le_bytes()[address as usize % 4])
}

fn poke_registers(Machine { core, bus, .. }: &mut Machine, start: u32, bytes: &[u8]) -> bool {
    let (words, rest) = bytes.as_chunks();
    let Some(cpu) = core.cpu_mut() else { return false };
    if !start.is_multiple_of(4) || !rest.is_empty() {
        return false;
    }
    for (address, &word) in (start..=u32::MAX).step_by(4).zip(words) {
        let value = u32::from_le_bytes(word);
        if PRIVATE_PERIPHERAL_BUS.contains(address) {
            cpu.poke_system_register(bus, address, value);
        } else if bus.write_device(address, Width::Word, value, Attributes::DEBUGGER, cpu.clock.cycles()).is_err() {
            return false;
        }
    }
    true
}
