//! How the NPU reaches memory: the host's side ([`Memory`]) and the stream's (regions).

use std::fmt;
use std::ops::Range;

use crate::config::{Family, Variant};
use crate::fault::{Fault, FaultKind, Result};

/// The memory behind the NPU's bus ports, borrowed one contiguous range at a time.
///
/// The model asks for the span of one tensor or stream at a time. A strided tensor's span includes
/// the gaps between its rows, which a write leaves as they are.
pub trait Memory {
    /// The `length` bytes at `address`, or `None` if the NPU cannot read all of them.
    fn read(&mut self, address: u64, length: usize) -> Option<&[u8]>;

    /// The `length` bytes at `address`, or `None` if the NPU cannot write all of them.
    fn write(&mut self, address: u64, length: usize) -> Option<&mut [u8]>;

    /// Two ranges at once, one to read and one to write, which saves the model a copy. `None` is always allowed, and
    /// is the only answer if they overlap.
    fn read_and_write(&mut self, read: Range<u64>, write: Range<u64>) -> Option<(&[u8], &mut [u8])> {
        let _ = (read, write);
        None
    }

    /// Asked when a job starts, and before each operation. If it is true, the job ends there with [`FaultKind::Cancelled`].
    fn is_cancelled(&mut self) -> bool {
        false
    }
}

/// A vector is a memory that starts at address 0.
impl Memory for Vec<u8> {
    fn read(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        self.get(usize::try_from(address).ok()?..)?.get(..length)
    }

    fn write(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        self.get_mut(usize::try_from(address).ok()?..)?.get_mut(..length)
    }

    fn read_and_write(&mut self, read: Range<u64>, write: Range<u64>) -> Option<(&[u8], &mut [u8])> {
        let narrow = |range: Range<u64>| Some(usize::try_from(range.start).ok()?..usize::try_from(range.end).ok()?);
        let [from, to] = self.get_disjoint_mut([narrow(read)?, narrow(write)?]).ok()?;
        Some((from, to))
    }
}

/// One of the NPU's two kinds of bus port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Port {
    /// The port to on-chip SRAM: AXI0 on the U55 and U65.
    Sram,
    /// The port to flash or DRAM: AXI1 on the U55 and U65.
    External,
}

/// What an operation uses a range of memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The input feature map.
    Ifm,
    /// The second input feature map.
    Ifm2,
    /// The output feature map.
    Ofm,
    /// A compressed weight stream.
    Weights,
    /// A stream of biases and scales.
    Scales,
    /// A look-up table in the NPU's own memory.
    Table,
    /// What a DMA copies.
    Source,
    /// Where a DMA copies to.
    Destination,
    /// The indices of a gather or scatter.
    Indices,
}

impl Role {
    /// Whether the range is written rather than read.
    pub fn is_write(self) -> bool {
        matches!(self, Role::Ofm | Role::Destination)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Role::Ifm => "IFM",
            Role::Ifm2 => "IFM2",
            Role::Ofm => "OFM",
            Role::Weights => "weights",
            Role::Scales => "scales",
            Role::Table => "table",
            Role::Source => "source",
            Role::Destination => "destination",
            Role::Indices => "indices",
        })
    }
}

/// Base pointers, streams and bricks start on multiples of this.
pub(crate) const ALIGNMENT: i64 = 16;

/// The base pointers and port choices that the driver has programmed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Regions {
    pub variant: Variant,
    pub bases: [u64; 8],
    pub ports: [Port; 8],
}

impl Regions {
    pub fn address(&self, region: u8, offset: i64) -> u64 {
        self.bases[usize::from(region)].wrapping_add_signed(offset) & self.variant.address_mask()
    }

    pub fn port(&self, region: u8) -> Port {
        self.ports[usize::from(region)]
    }
}

/// Memory as the stream addresses it: by region and offset.
pub(crate) struct Bus<'a> {
    pub memory: &'a mut dyn Memory,
    pub regions: Regions,
}

impl Bus<'_> {
    pub fn read(&mut self, role: Role, region: u8, span: Range<i64>) -> Result<&[u8]> {
        let (address, length) = self.resolve(region, &span)?;
        let bytes = self.memory.read(address, length).filter(|bytes| bytes.len() == length);
        bytes.ok_or_else(|| unreachable_memory(role, length).at(Some(region), address))
    }

    pub fn write(&mut self, role: Role, region: u8, span: Range<i64>) -> Result<&mut [u8]> {
        let (address, length) = self.resolve(region, &span)?;
        if !self.can_write(region) {
            let cause = format!("REGIONCFG sends the {role} to AXI1, which the U55 cannot write");
            return Err(Fault::new(FaultKind::Bus, cause).at(Some(region), address));
        }
        let bytes = self.memory.write(address, length).filter(|bytes| bytes.len() == length);
        bytes.ok_or_else(|| unreachable_memory(role, length).at(Some(region), address))
    }

    /// Both ranges at once, if they can be borrowed together and neither would fault.
    pub fn read_and_write(&mut self, read: (u8, Range<i64>), write: (u8, Range<i64>)) -> Option<(&[u8], &mut [u8])> {
        if !self.can_write(write.0) {
            return None;
        }
        let (read_address, read_length) = self.resolve(read.0, &read.1).ok()?;
        let (write_address, write_length) = self.resolve(write.0, &write.1).ok()?;
        let read = read_address..read_address.checked_add(read_length as u64)?;
        let write = write_address..write_address.checked_add(write_length as u64)?;
        let (from, to) = self.memory.read_and_write(read, write)?;
        (from.len() == read_length && to.len() == write_length).then_some((from, to))
    }

    fn can_write(&self, region: u8) -> bool {
        self.regions.variant.family() != Family::U55 || self.regions.port(region) == Port::Sram
    }

    pub fn check_alignment(&self, role: Role, region: u8, offset: i64) -> Result<()> {
        if offset % ALIGNMENT == 0 {
            return Ok(());
        }
        let cause = format!("the base of the {role} is not a multiple of {ALIGNMENT}");
        let address = self.regions.address(region, offset);
        Err(Fault::new(FaultKind::Misaligned, cause).at(Some(region), address))
    }

    fn resolve(&self, region: u8, span: &Range<i64>) -> Result<(u64, usize)> {
        let base = self.regions.bases[usize::from(region)];
        if !base.is_multiple_of(ALIGNMENT as u64) {
            let cause = format!("the base pointer BASEP{region} is not a multiple of {ALIGNMENT}");
            return Err(Fault::new(FaultKind::Misaligned, cause).at(Some(region), base));
        }
        let length = usize::try_from(span.end - span.start).unwrap_or(usize::MAX);
        Ok((self.regions.address(region, span.start), length))
    }
}

fn unreachable_memory(role: Role, length: usize) -> Box<Fault> {
    let verb = if role.is_write() { "write" } else { "read" };
    let cause = format!("the {length} bytes of the {role} are not in memory that the NPU can {verb}");
    Fault::new(FaultKind::Bus, cause)
}
