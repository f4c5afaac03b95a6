//! The pools that TFLite Micro needs for a model.

use super::{
    File, GRAPH_INPUTS, GRAPH_OPERATORS, GRAPH_OUTPUTS, GRAPH_TENSORS, TENSOR_BUFFER, arena_offset, tensor_info,
};
use crate::model::flatbuffer::Table;
use crate::model::pools::{Pool, aligned, total};
use crate::model::{FAST_SCRATCH, Model, Result};

// What the runtime keeps at the arena's end on a 32-bit core, in bytes, with room for alignment.
const PER_MODEL: u64 = 320;
const PER_TENSOR: u64 = 12;
const PER_OPERATOR: u64 = 96;
const PER_INPUT_OR_OUTPUT: u64 = 80;
/// While it plans, it needs this much more for each tensor, in the room that the tensors will have.
const PLANNING_PER_TENSOR: u64 = 96;

pub(super) fn pools(model: &Model, graphs: &[Table], offsets: &[u8], file: &File) -> Result<Vec<Pool>> {
    let mut planned = 0;
    let mut unplanned = 0u64;
    let mut tables = PER_MODEL;
    let mut count = 0;
    for graph in graphs {
        for tensor in graph.tables(GRAPH_TENSORS)? {
            let bytes = tensor_info(tensor).map_or(0, |info| aligned(info.bytes()));
            match arena_offset(offsets, count) {
                Some(offset) => planned = offset.saturating_add(bytes).max(planned),
                None if file.buffer(tensor.number::<4>(TENSOR_BUFFER)?)?.is_empty() => {
                    unplanned = unplanned.saturating_add(bytes);
                }
                None => {}
            }
            count += 1;
        }
        let ends = graph.vector::<4>(GRAPH_INPUTS)?.len() + graph.vector::<4>(GRAPH_OUTPUTS)?.len();
        tables += PER_INPUT_OR_OUTPUT * ends as u64 + PER_OPERATOR * graph.vector::<4>(GRAPH_OPERATORS)?.len() as u64;
    }
    let planning = (PLANNING_PER_TENSOR * count as u64).saturating_sub(total([planned, unplanned]));
    let arena = [
        ("tensors that Vela has placed", planned),
        ("other tensors, at most", unplanned),
        ("the runtime's tables, at most", aligned(tables + PER_TENSOR * count as u64 + planning)),
    ];
    let cache = [("the largest fast scratch area", aligned(model.largest_region(FAST_SCRATCH)))];
    Ok(vec![
        Pool::new("tensor arena", "ACTIVATION_BUF_SZ", &arena),
        Pool::new("fast scratch", "ETHOS_U_NPU_CACHE_SIZE", &cache),
    ])
}
