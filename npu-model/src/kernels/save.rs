//! Saves and loads what the NPU keeps on chip.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{MAX_ELEMENTS, OnChip, Tensor};
use crate::layout::{ElementType, Shape};
use crate::op::TABLE_MEMORY;
use crate::saved::{SavedChainBuffer, SavedOnChip, StateError};

impl OnChip {
    pub fn save(&self) -> SavedOnChip {
        let mut chain_buffers = BTreeMap::new();
        for (number, buffer) in (0..).zip(&self.chain) {
            if let Some(tensor) = buffer {
                let saved = SavedChainBuffer { element_size: tensor.element.bytes, bytes: tensor.bytes.clone() };
                chain_buffers.insert(number, saved);
            }
        }
        SavedOnChip {
            lut: self.tables.to_vec(),
            chain_buffers,
            accumulators: self.accumulators.iter().flat_map(|sum| sum.to_le_bytes()).collect(),
            result_flag: self.result_flag,
        }
    }

    pub fn load(saved: SavedOnChip) -> Result<OnChip, StateError> {
        let Ok(tables) = saved.lut.try_into() else {
            return Err(StateError::corrupt(format!("the LUT memory does not have {TABLE_MEMORY} bytes")));
        };
        let (sums, rest) = saved.accumulators.as_chunks();
        if !rest.is_empty() || sums.len() > MAX_ELEMENTS {
            return Err(StateError::corrupt(format!(
                "the accumulators cannot take {} bytes",
                saved.accumulators.len()
            )));
        }
        let accumulators = Arc::new(sums.iter().copied().map(i64::from_le_bytes).collect());
        let mut on_chip = OnChip { tables, chain: Default::default(), accumulators, result_flag: saved.result_flag };
        for (number, buffer) in saved.chain_buffers {
            let Some(slot) = on_chip.chain.get_mut(usize::from(number)) else {
                return Err(StateError::corrupt(format!("there is no chain buffer {number}")));
            };
            *slot = Some(Arc::new(chained_tensor(buffer)?));
        }
        Ok(on_chip)
    }
}

fn chained_tensor(SavedChainBuffer { element_size, bytes }: SavedChainBuffer) -> Result<Tensor, StateError> {
    let element = ElementType { signed: false, bytes: element_size };
    let is_whole = matches!(element_size, 1 | 2 | 4 | 8) && bytes.len().is_multiple_of(element.size());
    if !is_whole || bytes.len() > MAX_ELEMENTS * element.size() {
        let cause = format!("a chain buffer cannot hold {} bytes in elements of {element_size}", bytes.len());
        return Err(StateError::corrupt(cause));
    }
    Ok(Tensor { shape: Shape::new(1, 1, bytes.len() / element.size()), element, bytes })
}
