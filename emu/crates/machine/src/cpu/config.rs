//! The options that a chip designer fixes for a core.

use emu_isa::Extensions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoreModel {
    CortexM55,
    CortexM85,
    /// An AArch64 core, which `crate::aarch64` models.
    NeoverseV1,
}

impl CoreModel {
    pub const ALL: [Self; 3] = [Self::CortexM55, Self::CortexM85, Self::NeoverseV1];

    /// As platform files give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::CortexM55 => "cortex-m55",
            Self::CortexM85 => "cortex-m85",
            Self::NeoverseV1 => "neoverse-v1",
        }
    }

    pub fn is_aarch64(self) -> bool {
        self == Self::NeoverseV1
    }
}

impl std::fmt::Display for CoreModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CoreConfig {
    pub model: CoreModel,
    pub clock_hz: u64,
    /// The vector table that the core resets from, which is the secure one if it has TrustZone.
    /// An AArch64 core starts here, or with 0 at the entry point of its image.
    pub init_svtor: u32,
    /// The non-secure vector table at reset.
    pub init_nsvtor: u32,
    pub irq_count: u16,
    pub priority_bits: u8,
    pub secure_mpu_regions: u8,
    pub non_secure_mpu_regions: u8,
    pub sau_regions: u8,
    /// The IDAU calls an address secure if it has one of these bits set.
    pub idau_secure_mask: u32,
    pub itcm_size: u32,
    pub dtcm_size: u32,
    /// Pointer authentication and branch target identification.
    pub pacbti: bool,
    /// The Security Extension. Without it the core is always in the Non-secure state.
    pub trustzone: bool,
    pub extensions: Extensions,
    pub itm: bool,
    /// These three matter only to the estimate of cycles.
    pub icache_size: u32,
    pub dcache_size: u32,
    pub device_latency: u32,
}

#[cfg(test)]
impl Default for CoreConfig {
    fn default() -> Self {
        Self {
            model: CoreModel::CortexM55,
            clock_hz: 25_000_000,
            init_svtor: 0,
            init_nsvtor: 0,
            irq_count: 232,
            priority_bits: 3,
            secure_mpu_regions: 8,
            non_secure_mpu_regions: 8,
            sau_regions: 8,
            idau_secure_mask: 1 << 28,
            itcm_size: 512 << 10,
            dtcm_size: 512 << 10,
            pacbti: false,
            trustzone: true,
            extensions: Extensions::ALL,
            itm: true,
            icache_size: 1 << 10,
            dcache_size: 1 << 10,
            device_latency: 4,
        }
    }
}
