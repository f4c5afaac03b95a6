//! The NPU's state as it is stored in files.
//!
//! Every later release must open what this one wrote. So a field here is never renamed, removed or given another
//! meaning, and a new one needs a `#[serde(default)]`. Each part of the NPU saves and checks its own share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::Variant;
use crate::timing::Beats;

/// All that a guest can see of an [`Npu`](crate::Npu), now or later. It holds no [`Options`](crate::Options).
///
/// In a self-describing format such as CBOR, later releases can read what this one writes. Deserializing checks only
/// the form; [`Npu::load`](crate::Npu::load) checks the values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NpuState {
    pub(crate) variant: Variant,
    /// The control registers by offset. One that is absent has its reset value.
    pub(crate) registers: BTreeMap<u32, u32>,
    pub(crate) pmu: SavedPmu,
    pub(crate) job: Option<SavedJob>,
    /// The registers that commands set, by opcode. A parameter lies above its payload. One that is absent is 0.
    pub(crate) stream_registers: BTreeMap<u16, u64>,
    pub(crate) on_chip: SavedOnChip,
}

/// The PMU's registers. A pair that sets and clears the same bits is one field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedPmu {
    /// Only the bits that hold what is written.
    pub pmcr: u32,
    pub pmcnten: u32,
    pub pmovs: u32,
    pub pmint: u32,
    pub pmccntr: u64,
    pub pmccntr_cfg: u32,
    pub pmcaxi_chan: u32,
    pub pmevcntr: Vec<u32>,
    pub pmevtyper: Vec<u32>,
}

/// A job whose results are in memory, and whose end the driver has yet to see. Times count from its start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedJob {
    pub cycle: u64,
    pub end_cycle: u64,
    /// The `IRQ` commands still to come, in order.
    pub irqs: Vec<SavedIrq>,
    /// The bits that its end sets in `STATUS`.
    pub status: u32,
    /// What `QREAD` and `COND_STATUS` hold at its end.
    pub qread: u32,
    pub result_flag: bool,
    /// What the PMU counts at its end.
    pub mac_active: u64,
    pub ao_active: u64,
    pub wd_active: u64,
    pub beats: Beats,
    pub transactions: Beats,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedIrq {
    pub cycle: u64,
    pub mask: u16,
}

/// What one operation leaves inside the NPU for another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedOnChip {
    #[serde(with = "serde_bytes")]
    pub lut: Vec<u8>,
    /// By the number that a region register gives them.
    pub chain_buffers: BTreeMap<u8, SavedChainBuffer>,
    /// Eight bytes each, little-endian, in NHWC order.
    #[serde(with = "serde_bytes")]
    pub accumulators: Vec<u8>,
    /// What a conditional `BRANCH` tests, if that is defined.
    pub result_flag: Option<bool>,
}

/// It has no shape or sign, since the operation that reads it gives its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedChainBuffer {
    pub element_size: u8,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// Why [`Npu::load`](crate::Npu::load) refused a state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// It was saved from another variant.
    #[error("the state is that of an {saved}, and this NPU is an {actual}")]
    OtherVariant {
        /// The variant that was saved.
        saved: Variant,
        /// The variant that was asked to load it.
        actual: Variant,
    },
    /// It holds something that the NPU cannot. The text says what.
    #[error("the NPU's state is corrupt: {0}")]
    Corrupt(String),
}

impl StateError {
    pub(crate) fn corrupt(cause: impl Into<String>) -> StateError {
        StateError::Corrupt(cause.into())
    }
}
