//! The keys of a device in a platform file that only some models have.

use std::collections::BTreeMap;
use std::path::PathBuf;

use npu_model::Port;

/// What the file gives. A model takes its own from here, and the user is warned of the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GivenOptions {
    pub clock: Option<u32>,
    pub script: Option<PathBuf>,
    pub values: BTreeMap<u32, u32>,
    pub guards: Option<u32>,
    pub block_size: Option<u32>,
    pub memory: Option<String>,
    pub bank: Option<u32>,
    pub small_bank: Option<u32>,
    pub status_bit: Option<u32>,
    pub port: Option<Port>,
}

impl GivenOptions {
    pub(super) fn keys(&self) -> Vec<&'static str> {
        let keys = [
            ("clock", self.clock.is_some()),
            ("script", self.script.is_some()),
            ("values", !self.values.is_empty()),
            ("guards", self.guards.is_some()),
            ("block_size", self.block_size.is_some()),
            ("memory", self.memory.is_some()),
            ("bank", self.bank.is_some()),
            ("small_bank", self.small_bank.is_some()),
            ("status_bit", self.status_bit.is_some()),
            ("port", self.port.is_some()),
        ];
        keys.into_iter().filter(|&(_, is_given)| is_given).map(|(key, _)| key).collect()
    }
}

/// The options of one model, checked.
pub trait Options: Sized {
    /// `size` is that of the device's window. A problem continues a sentence that starts with the device's name.
    fn take(given: &mut GivenOptions, size: u32) -> Result<Self, String>;
}

impl Options for () {
    fn take(_: &mut GivenOptions, _: u32) -> Result<(), String> {
        Ok(())
    }
}

/// `clock`: the rate at which a timer counts, in Hz. With none it is the core's.
pub struct ClockRate(pub Option<u32>);

impl Options for ClockRate {
    fn take(given: &mut GivenOptions, _: u32) -> Result<Self, String> {
        match given.clock.take() {
            Some(0) => Err("needs a `clock` above 0".into()),
            hz => Ok(Self(hz)),
        }
    }
}

/// `values`: what registers hold at reset, by offset.
pub struct ResetValues(pub BTreeMap<u32, u32>);

impl Options for ResetValues {
    fn take(given: &mut GivenOptions, size: u32) -> Result<Self, String> {
        let values = std::mem::take(&mut given.values);
        match values.keys().find(|&&offset| offset % 4 != 0 || offset >= size) {
            Some(offset) => Err(format!("has no register at offset {offset:#x}")),
            None => Ok(Self(values)),
        }
    }
}
