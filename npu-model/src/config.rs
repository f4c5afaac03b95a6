//! The eleven configurations in which Arm ships the Ethos-U, and the values that identify them.

use std::fmt;
use std::str::FromStr;

use crate::field::Field;

/// A generation of the NPU. The U55 and U65 share one command set; the U85 has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Family {
    /// Ethos-U55.
    U55,
    /// Ethos-U65.
    U65,
    /// Ethos-U85.
    U85,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Family::U55 => "ethos-u55",
            Family::U65 => "ethos-u65",
            Family::U85 => "ethos-u85",
        })
    }
}

/// A family and its multiply-accumulates per cycle, spelt as Vela does: `ethos-u85-256`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variant {
    family: Family,
    macs: u32,
    config: u32,
}

// Fields of `CONFIG`.
/// log2 of the multiply-accumulates per cycle.
const MACS_PER_CC: Field = Field::new(0, 4);
/// On the U55 and U65, in KiB.
pub(crate) const SHRAM_SIZE: Field = Field::new(8, 8);
/// On the U85, log2 of the number of ports of each kind.
pub(crate) const NUM_AXI_SRAM: Field = Field::new(8, 2);
pub(crate) const NUM_AXI_EXT: Field = Field::bit(10);
pub(crate) const PRODUCT: Field = Field::new(28, 4);

const fn variant(family: Family, config: u32) -> Variant {
    Variant { family, macs: 1 << MACS_PER_CC.of_word(config), config }
}

impl Variant {
    /// Every variant, smallest first within each family.
    pub const ALL: &'static [Variant] = &[
        variant(Family::U55, 0x0000_1005),
        variant(Family::U55, 0x0000_1006),
        variant(Family::U55, 0x0000_1807),
        variant(Family::U55, 0x0000_3008),
        variant(Family::U65, 0x1000_3008),
        variant(Family::U65, 0x1000_6009),
        variant(Family::U85, 0x2000_0117),
        variant(Family::U85, 0x2000_0118),
        variant(Family::U85, 0x2000_1119),
        variant(Family::U85, 0x2000_251A),
        variant(Family::U85, 0x2000_261B),
    ];

    /// The variant of `family` with `macs` multiply-accumulates per cycle, if there is one.
    pub fn new(family: Family, macs: u32) -> Option<Variant> {
        Self::ALL.iter().copied().find(|v| v.family == family && v.macs == macs)
    }

    /// The variant named by a `CONFIG` register, or by the copy of it in a compiled model.
    pub fn from_config(config: u32) -> Option<Variant> {
        let identity = |config: u32| (PRODUCT.of(config), MACS_PER_CC.of(config));
        Self::ALL.iter().copied().find(|v| identity(v.config) == identity(config))
    }

    /// The generation.
    pub fn family(self) -> Family {
        self.family
    }

    /// Multiply-accumulates per cycle.
    pub fn macs(self) -> u32 {
        self.macs
    }

    /// The value of the `CONFIG` register.
    pub fn config(self) -> u32 {
        self.config
    }

    /// The bits that an address has.
    pub(crate) fn address_mask(self) -> u64 {
        if self.family == Family::U55 { (1 << 32) - 1 } else { (1 << 40) - 1 }
    }

    /// Bytes in one beat of a bus port.
    pub(crate) fn beat_bytes(self) -> i64 {
        if self.family == Family::U55 { 8 } else { 16 }
    }

    /// The U65-512 is two cores side by side.
    pub(crate) fn cores(self) -> usize {
        if self.family == Family::U65 && self.macs == 512 { 2 } else { 1 }
    }

    /// Standard weight streams that can be decoded side by side.
    pub(crate) fn weight_decoders(self) -> usize {
        (self.macs as usize / 256).clamp(1, 4)
    }

    /// How many DMA transfers can be outstanding.
    pub(crate) fn dma_queue(self) -> usize {
        match self.family {
            Family::U55 => 1,
            Family::U65 => 2,
            Family::U85 => 4,
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{}", self.family, self.macs))
    }
}

/// The error for a name that is no [`Variant`]. Its message lists the names that are.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no NPU called `{name}`; choose one of {}", all_names())]
pub struct UnknownVariant {
    name: String,
}

fn all_names() -> String {
    Variant::ALL.iter().map(Variant::to_string).collect::<Vec<_>>().join(", ")
}

impl FromStr for Variant {
    type Err = UnknownVariant;

    /// Accepts `ethos-u85-256` and `u85-256`, in any case.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let lower = name.to_ascii_lowercase();
        let full = format!("ethos-{}", lower.trim_start_matches("ethos-"));
        let found = Self::ALL.iter().copied().find(|v| v.to_string() == full);
        found.ok_or_else(|| UnknownVariant { name: name.to_owned() })
    }
}

/// A variant is stored as its name.
#[cfg(feature = "serde")]
impl serde::Serialize for Variant {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Variant {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Variant, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_config_words_identify_each_variant() {
        for &variant in Variant::ALL {
            assert_eq!(variant.to_string().parse(), Ok(variant));
            assert_eq!(Variant::from_config(variant.config()), Some(variant));
        }
        assert_eq!("U55-128".parse::<Variant>().map(Variant::config), Ok(0x1807));
        assert_eq!(Variant::from_config(0x2000_0115), None);
    }

    #[test]
    fn a_wrong_name_lists_the_right_ones() {
        let message = "ethos-u55-512".parse::<Variant>().unwrap_err().to_string();
        assert!(message.contains("ethos-u55-512") && message.contains("ethos-u65-512"));
    }
}
