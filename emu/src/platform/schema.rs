//! What one platform file may say. Every field is optional, since a file may extend another.

use std::fmt;

use clap::ValueEnum;
use npu_model::{Family, Variant};
use serde::Deserialize;

use super::overlay::Overlay;
use super::values::{Entries, List, Parsed, Size, Word};
use crate::cpu::CoreModel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DeviceModel {
    /// Known by name only: it reads as zero, and its first use is reported.
    Absent,
    /// The same, but its first use ends the run.
    AbsentStop,
    AccessControl,
    CmsdkGpio,
    CmsdkTimer,
    CmsdkUart,
    CmsdkWatchdog,
    /// Read-only registers.
    Constants,
    EthosU,
    Fpgaio,
    GicV3,
    Hdlcd,
    Mpc,
    MpsClcd,
    Pl011,
    PowerPolicyUnit,
    /// Registers that keep what is written, and do nothing.
    Registers,
    Sp804,
    SystemControl,
    SystemCounter,
    SystemCounterView,
    SystemTimer,
    SystemWatchdog,
    TimingAdapter,
}

impl DeviceModel {
    /// The names of its interrupt outputs. `irq: N` connects the one called `irq`.
    pub fn interrupts(self) -> &'static [&'static str] {
        use DeviceModel::*;
        match self {
            CmsdkUart => &["rx", "tx", "combined"],
            SystemWatchdog => &["warning", "reset"],
            CmsdkGpio | CmsdkTimer | CmsdkWatchdog | EthosU | Hdlcd | Pl011 | Sp804 | SystemTimer => &["irq"],
            _ => &[],
        }
    }
}

macro_rules! named_values {
    ($($name:ident),*) => {$(
        impl Word for $name {
            const EXPECTED: &str = "a name";
            fn parse(text: &str) -> Result<Self, String> {
                ValueEnum::from_str(&text.replace('_', "-"), true).map_err(|_| {
                    let names: Vec<_> = Self::value_variants().iter().map(Self::to_string).collect();
                    format!("`{text}` is not one of {}", names.join(", "))
                })
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
            }
        }
    )*};
}
named_values!(CoreModel, DeviceModel);

macro_rules! layers {
    ($(struct $name:ident { $($field:ident: $kind:ty,)* })*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "entries of the form `key: value`")]
        pub struct $name { $(#[serde(deserialize_with = "Overlay::read")] pub $field: $kind,)* }

        impl Overlay for $name {
            fn overlay(&mut self, newer: &Self) {
                $(self.$field.overlay(&newer.$field);)*
            }
        }
    )*};
}

pub type Field<T> = Option<Parsed<T>>;

layers! {
    struct Layer {
        description: Option<String>,
        extends: Option<String>,
        cpu: CpuLayer,
        npu: NpuLayer,
        fill: Option<List<u32>>,
        memories: Entries<String, MemoryLayer>,
        devices: Entries<String, DeviceLayer>,
    }

    struct CpuLayer {
        core: Field<CoreModel>,
        clock: Field<u32>,
        vector_table: Field<u32>,
        non_secure_vector_table: Field<u32>,
        interrupts: Field<u32>,
        priority_bits: Field<u32>,
        mpu_regions: Field<u32>,
        non_secure_mpu_regions: Field<u32>,
        sau_regions: Field<u32>,
        secure_address_mask: Field<u32>,
        pacbti: Field<bool>,
    }

    struct NpuLayer {
        default: Field<Variant>,
        families: Option<List<Family>>,
    }

    struct MemoryLayer {
        enabled: Field<bool>,
        base: Field<u32>,
        secure_alias: Field<u32>,
        aliases: Option<List<u32>>,
        size: Field<Size>,
        npu: Field<bool>,
        read_only: Field<bool>,
        fill: Option<List<u32>>,
    }

    struct DeviceLayer {
        enabled: Field<bool>,
        model: Field<DeviceModel>,
        base: Field<u32>,
        secure_alias: Field<u32>,
        size: Field<Size>,
        irq: Field<u32>,
        irqs: Entries<String, Parsed<u32>>,
        clock: Field<u32>,
        values: Entries<u32, Parsed<u32>>,
        guards: Field<Size>,
        block_size: Field<Size>,
    }
}
