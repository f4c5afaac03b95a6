//! The accesses that a device makes itself.

use emu_base::CutoffReason;
use emu_isa::Width;

use super::{Attributes, Bus, BusError, Direction, Event, Master};

/// Every access through it carries the same attributes.
pub struct MasterPort<'a> {
    pub(super) bus: &'a mut Bus,
    pub(super) attributes: Attributes,
    pub(super) now: u64,
}

impl MasterPort<'_> {
    /// Fails unless this master may use the RAM at `address` so.
    fn check_ram(&self, address: u32, direction: Direction) -> Result<(), BusError> {
        let memory = &self.bus.memory;
        let spec = memory.spec(memory.locate(address).ok_or(BusError)?.ram);
        let is_wired = spec.npu_reachable || self.attributes.master != Master::Npu;
        let is_forbidden = spec.read_only && direction == Direction::Write;
        if is_wired && !is_forbidden { Ok(()) } else { Err(BusError) }
    }

    /// A burst from one RAM.
    pub fn read_burst(&mut self, address: u32, length: usize) -> Result<&[u8], BusError> {
        self.check_ram(address, Direction::Read)?;
        self.bus.memory.slice(address, length).ok_or(BusError)
    }

    /// The bytes of a burst to one RAM, for the caller to fill. Observers are not told.
    pub fn write_burst(&mut self, address: u32, length: usize) -> Result<&mut [u8], BusError> {
        self.check_ram(address, Direction::Write)?;
        self.bus.memory.slice_mut(address, length).ok_or(BusError)
    }

    /// One burst of each kind at once, each as an address and a length, unless they overlap.
    pub fn bursts(&mut self, read: (u32, usize), write: (u32, usize)) -> Result<(&[u8], &mut [u8]), BusError> {
        self.check_ram(read.0, Direction::Read)?;
        self.check_ram(write.0, Direction::Write)?;
        self.bus.memory.slice_pair(read, write).ok_or(BusError)
    }

    /// A single transfer from RAM or from another device.
    pub fn read(&mut self, address: u32, width: Width) -> Result<u32, BusError> {
        if self.bus.memory.locate(address).is_none() {
            check_aligned(address, width)?;
            return self.bus.read_device(address, width, self.attributes, self.now);
        }
        let bytes = self.read_burst(address, width.bytes() as usize)?;
        Ok(bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)))
    }

    /// A single transfer to RAM or to another device.
    pub fn write(&mut self, address: u32, width: Width, value: u32) -> Result<(), BusError> {
        if self.bus.memory.locate(address).is_none() {
            check_aligned(address, width)?;
            return self.bus.write_device(address, width, value & width.mask(), self.attributes, self.now);
        }
        let length = width.bytes() as usize;
        self.write_burst(address, length)?.copy_from_slice(&value.to_le_bytes()[..length]);
        self.bus.signals.emit(Event::ExternalWrite { address, length: width.bytes() });
        Ok(())
    }

    /// Long work asks this now and then, so that a time limit or Ctrl-C ends it.
    pub fn check_cutoff(&self) -> Result<(), CutoffReason> {
        self.bus.host.cutoff.check()
    }
}

fn check_aligned(address: u32, width: Width) -> Result<(), BusError> {
    if address.is_multiple_of(width.bytes()) { Ok(()) } else { Err(BusError) }
}
