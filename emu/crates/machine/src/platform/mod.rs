//! A board as data: its core, memories and devices, read from YAML.
//!
//! `schema` is what one file may say, `source` finds the files, and `resolve` merges and checks them.

mod give_way;
mod overlay;
mod resolve;
mod schema;
mod source;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::ops::Range;

use emu_base::Error;
use emu_base::finding::Finding;
use npu_model::{Family, Variant};
pub use source::{BUILT_IN, PlatformFile};

use crate::bus::gates::PpcPort;
use crate::cpu::CoreConfig;
use crate::devices::{GivenOptions, ModelEntry};

/// A checked description of a board.
#[derive(Clone, Debug, PartialEq)]
pub struct Platform {
    /// A built-in name, or the path of the user's file.
    pub name: String,
    pub description: String,
    pub cpu: CoreConfig,
    pub npu: Option<NpuSpec>,
    pub memories: Vec<MemorySpec>,
    pub devices: Vec<DeviceSpec>,
    /// What it was read from: the file that was named, then each that it extends.
    pub files: Vec<PlatformFile>,
    /// About what the files say to no effect.
    pub warnings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NpuSpec {
    /// Fitted when neither the user nor a model names a variant.
    pub default: Variant,
    pub families: Vec<Family>,
}

/// The addresses at which a memory or device answers. All of them reach the same thing.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// The first is `base`; the aliases follow.
    pub bases: Vec<u32>,
    pub size: u32,
}

impl Placement {
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let range = |&base: &u32| u64::from(base)..u64::from(base) + u64::from(self.size);
        self.bases.iter().map(range)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.ranges().any(|own| other.ranges().any(|other| own.start < other.end && other.start < own.end))
    }

    /// How far `address` is from the start, through whichever alias holds it.
    pub fn offset_of(&self, address: u32) -> Option<u32> {
        let offsets = self.bases.iter().map(|&base| address.wrapping_sub(base));
        offsets.min().filter(|&offset| offset < self.size)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MemorySpec {
    pub name: String,
    pub place: Placement,
    /// If there are any, a DMA controller should use only these of its addresses.
    pub dma_aliases: Vec<u32>,
    /// Whether the NPU can reach it.
    pub npu: bool,
    pub read_only: bool,
    /// The two words that it repeats until it is written.
    pub fill: [u32; 2],
    pub timing: MemoryTiming,
}

/// What a memory costs the core, in its cycles, when those are estimated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryTiming {
    /// It is beside the caches, and not behind them.
    pub is_tcm: bool,
    /// How much longer a read takes than a hit in the cache.
    pub latency: u32,
    /// How long a write takes to leave the buffer.
    pub write_latency: u32,
    /// For each further doubleword of a burst.
    pub beat: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSpec {
    pub name: String,
    pub model: ModelEntry,
    pub place: Placement,
    /// Interrupt numbers, by the names in [`ModelEntry::interrupts`].
    pub irqs: BTreeMap<String, u16>,
    pub options: GivenOptions,
    /// The port of a protection controller that it is behind.
    pub ppc: Option<PpcPort>,
    /// The absent block of which it takes a part. It comes before that block in the list of devices.
    pub within: Option<String>,
    /// It is left out if anything else has one of its addresses.
    yields: bool,
}

impl Platform {
    /// Loads a built-in platform by name, or the user's YAML file by path.
    pub fn load(name_or_path: impl AsRef<std::path::Path>) -> Result<Platform, Error> {
        resolve::resolve(&source::read_chain(name_or_path.as_ref())?)
    }

    /// Makes a platform again from its [`Self::files`], with no look at the disk.
    pub fn from_files(files: &[PlatformFile]) -> Result<Platform, Error> {
        resolve::resolve(&source::parse_chain(files)?)
    }

    /// The same board under the same name, with what a file that extends it says.
    pub fn extended(self, file: PlatformFile) -> Result<Platform, Error> {
        let files = [vec![file], self.files].concat();
        Ok(Platform { name: self.name, ..Self::from_files(&files)? })
    }

    fn tell_core_of_tcms(&mut self) {
        let size = |name| self.memories.iter().find(|memory| memory.name == name).map_or(0, |memory| memory.place.size);
        (self.cpu.itcm_size, self.cpu.dtcm_size) = (size("itcm"), size("dtcm"));
    }

    /// Every built-in platform.
    pub fn built_in() -> impl Iterator<Item = Platform> {
        BUILT_IN.iter().filter_map(|name| Platform::load(name).ok())
    }

    /// The memory that holds `address`, and the offset into it.
    pub fn memory_at(&self, address: u32) -> Option<(&MemorySpec, u32)> {
        let mut memories = self.memories.iter();
        memories.find_map(|memory| Some((memory, memory.place.offset_of(address)?)))
    }

    /// The device that answers at `address`, and the offset into its registers.
    pub fn device_at(&self, address: u32) -> Option<(&DeviceSpec, u32)> {
        let mut devices = self.devices.iter();
        devices.find_map(|device| Some((device, device.place.offset_of(address)?)))
    }

    /// The names of the UARTs. The first is the console.
    pub fn uarts(&self) -> impl Iterator<Item = &str> {
        self.devices.iter().filter(|device| device.model.is_uart).map(|device| device.name.as_str())
    }

    /// Whether the board can be fitted with this NPU.
    pub fn takes(&self, variant: Variant) -> bool {
        self.npu.as_ref().is_some_and(|npu| npu.families.contains(&variant.family()))
    }

    pub fn set_vector_table(&mut self, address: u32) -> Result<(), String> {
        if !address.is_multiple_of(128) {
            return Err(format!("a vector table cannot be at {address:#010x}, which is no multiple of 128"));
        }
        self.cpu.init_svtor = address;
        Ok(())
    }

    /// The first address of `range` that is in no memory. A range may span adjacent memories.
    pub fn first_outside_memory(&self, range: Range<u64>) -> Option<u64> {
        let mut address = range.start;
        while address < range.end {
            let found = u32::try_from(address).ok().and_then(|a| self.memory_at(a));
            let Some((memory, offset)) = found else {
                return Some(address);
            };
            address += u64::from(memory.place.size - offset);
        }
        None
    }

    /// Makes the MPCs of the memory called `name` guard banks of this size.
    pub fn set_bank_size(&mut self, name: &str, size: u32) {
        for device in self.devices.iter_mut().filter(|device| device.options.memory.as_deref() == Some(name)) {
            device.options.guards = Some(size);
            device.options.small_bank = None;
        }
    }

    /// Changes the size of the memory called `name`, unless that makes it overlap something.
    pub fn resize(&mut self, name: &str, size: u32) -> Result<(), String> {
        let memory = self.memories.iter_mut().find(|memory| memory.name == name);
        memory.ok_or_else(|| format!("{} has no memory called {name}", self.name))?.place.size = size;
        self.tell_core_of_tcms();
        resolve::check_layout(self).map_err(|mistake| mistake.message)
    }
}
