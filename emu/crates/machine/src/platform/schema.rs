//! What one platform file may say. Every field is optional, since a file may extend another.

use std::path::PathBuf;

use npu_model::{Family, Port, Variant};
use serde::Deserialize;

use super::overlay::Overlay;
use super::values::{Entries, List, Parsed, Size};
use crate::bus::gates::PpcPort;
use crate::cpu::{CoreModel, MveLevel};
use crate::devices::ModelEntry;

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
        trustzone: Field<bool>,
        fpu: Field<bool>,
        mve: Field<MveLevel>,
        icache_size: Field<Size>,
        dcache_size: Field<Size>,
        device_latency: Field<u32>,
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
        dma_aliases: Option<List<u32>>,
        size: Field<Size>,
        npu: Field<bool>,
        read_only: Field<bool>,
        tcm: Field<bool>,
        latency: Field<u32>,
        write_latency: Field<u32>,
        beat_cycles: Field<u32>,
        fill: Option<List<u32>>,
    }

    struct DeviceLayer {
        enabled: Field<bool>,
        model: Field<ModelEntry>,
        base: Field<u32>,
        secure_alias: Field<u32>,
        size: Field<Size>,
        yields: Field<bool>,
        within: Field<String>,
        ppc: Field<PpcPort>,
        irq: Field<u32>,
        irqs: Entries<String, Parsed<u32>>,
        optional_irqs: Entries<String, Parsed<u32>>,
        script: Field<PathBuf>,
        clock: Field<u32>,
        values: Entries<u32, Parsed<u32>>,
        guards: Field<Size>,
        block_size: Field<Size>,
        memory: Field<String>,
        bank: Field<u32>,
        small_bank: Field<Size>,
        status_bit: Field<u32>,
        port: Field<Port>,
    }
}
