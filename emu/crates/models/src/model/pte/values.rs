//! A method's values: numbers, and tensors with their places in its planned buffers.

use std::collections::HashMap;

use super::data::ProgramData;
use super::union;
use crate::model::flatbuffer::{Table, entry};
use crate::model::plan::{Plan, Slot};
use crate::model::{DataType, Kind, ModelError, Result, TensorInfo, damaged, shape};

// Union tags and field numbers of ExecuTorch's schema.
const IS_INT: u64 = 2;
const IS_DOUBLE: u64 = 4;
pub(super) const IS_TENSOR: u64 = 5;
pub(super) const ONLY_FIELD: usize = 0;
const TENSOR_TYPE: usize = 0;
pub(super) const TENSOR_SIZES: usize = 2;
const TENSOR_ORDER: usize = 3;
const TENSOR_DATA_INDEX: usize = 5;
const TENSOR_ALLOCATION: usize = 6;
const TENSOR_EXTRA: usize = 9;
const ALLOCATION_MEMORY_ID: usize = 0;
const ALLOCATION_OFFSET_LOW: usize = 1;
const ALLOCATION_OFFSET_HIGH: usize = 2;
const EXTRA_MUTABLE_SEGMENT: usize = 0;
const EXTRA_NAME: usize = 1;
const EXTRA_IS_EXTERNAL: usize = 2;

pub(super) struct Values<'a> {
    data: &'a ProgramData<'a>,
    tables: Vec<Table<'a>>,
    /// The planned buffers are the plan's first, in order.
    planned_buffers: usize,
    slots: HashMap<i64, Slot>,
}

impl<'a> Values<'a> {
    pub fn new(data: &'a ProgramData<'a>, tables: Vec<Table<'a>>, planned_buffers: usize) -> Self {
        Self { data, tables, planned_buffers, slots: HashMap::new() }
    }

    pub fn number(&self, index: i64) -> Result<Option<f64>> {
        number(entry(&self.tables, index, "value")?)
    }

    fn tensor_table(&self, index: i64) -> Result<Option<Table<'a>>> {
        match union(entry(&self.tables, index, "value")?)? {
            Some((IS_TENSOR, tensor)) => Ok(Some(tensor)),
            _ => Ok(None),
        }
    }

    /// `None` if the value is no tensor.
    pub fn tensor(&self, index: i64) -> Result<Option<TensorInfo>> {
        let Some(tensor) = self.tensor_table(index)? else { return Ok(None) };
        tensor_info(tensor.number::<1>(TENSOR_TYPE)?, tensor.integers(TENSOR_SIZES)?, tensor.bytes(TENSOR_ORDER)?)
            .map(Some)
    }

    /// From now on the value has another's bytes.
    pub fn alias(&mut self, index: i64, slot: Slot) {
        self.slots.insert(index, slot);
    }

    /// Where a tensor of so many bytes lies. At its first use the plan gets its first contents.
    pub fn slot(&mut self, plan: &mut Plan, index: i64, bytes: u64) -> Result<Slot> {
        if let Some(&slot) = self.slots.get(&index) {
            return Ok(slot);
        }
        let tensor = self.tensor_table(index)?.ok_or_else(|| damaged("a value that must be a tensor is none"))?;
        let allocation = tensor.table(TENSOR_ALLOCATION)?;
        let slot = match allocation {
            Some(allocation) => self.planned_slot(plan, allocation, bytes)?,
            None => plan.add_slot(bytes),
        };
        match self.first_contents(tensor, allocation.is_some()) {
            Ok(Some(data)) => plan.fill(slot, data)?,
            Ok(None) => {}
            // The rest of the model can still be looked at.
            Err(error @ ModelError::NoExternalData { .. }) => plan.obstacle = Some(error.to_string()),
            Err(error) => return Err(error),
        }
        self.slots.insert(index, slot);
        Ok(slot)
    }

    fn planned_slot(&self, plan: &Plan, allocation: Table, bytes: u64) -> Result<Slot> {
        let buffer = (allocation.number::<4>(ALLOCATION_MEMORY_ID)? as usize).wrapping_sub(1);
        let offset =
            allocation.number::<4>(ALLOCATION_OFFSET_HIGH)? << 32 | allocation.number::<4>(ALLOCATION_OFFSET_LOW)?;
        if buffer >= self.planned_buffers || offset.saturating_add(bytes) > plan.buffers[buffer].size {
            return Err(damaged("a tensor lies outside its planned buffers"));
        }
        Ok(Slot { buffer, offset, bytes })
    }

    fn first_contents(&self, tensor: Table, is_planned: bool) -> Result<Option<&'a [u8]>> {
        let mut mutable_segment = 0;
        if let Some(extra) = tensor.table(TENSOR_EXTRA)? {
            if extra.number::<1>(EXTRA_IS_EXTERNAL)? != 0 {
                let name = extra.string(EXTRA_NAME)?;
                return self.data.named(&name, &format!("the tensor `{name}`")).map(Some);
            }
            mutable_segment = extra.number::<8>(EXTRA_MUTABLE_SEGMENT)?;
        }
        match tensor.number::<4>(TENSOR_DATA_INDEX)? {
            0 => Ok(None),
            index if is_planned => self.data.first_value(mutable_segment, index).map(Some),
            index => self.data.constant(index).map(Some),
        }
    }
}

/// `None` unless the value is an integer or a double.
pub(super) fn number(value: Table) -> Result<Option<f64>> {
    Ok(match union(value)? {
        Some((IS_INT, table)) => Some(table.number::<8>(ONLY_FIELD)?.cast_signed() as f64),
        Some((IS_DOUBLE, table)) => Some(f64::from_bits(table.number::<8>(ONLY_FIELD)?)),
        _ => None,
    })
}

pub(super) fn tensor_info(scalar_type: u64, sizes: impl Iterator<Item = i64>, dim_order: &[u8]) -> Result<TensorInfo> {
    let (kind, size) = match scalar_type {
        0 => (Kind::Unsigned, 1),
        1 => (Kind::Signed, 1),
        2 => (Kind::Signed, 2),
        3 => (Kind::Signed, 4),
        4 => (Kind::Signed, 8),
        5 => (Kind::Float, 2),
        6 => (Kind::Float, 4),
        7 => (Kind::Float, 8),
        11 => (Kind::Bool, 1),
        27 => (Kind::Unsigned, 2),
        28 => (Kind::Unsigned, 4),
        29 => (Kind::Unsigned, 8),
        other => return Err(ModelError::Unsupported(format!("it has a tensor of PyTorch's scalar type {other}"))),
    };
    let mut info = TensorInfo::new(shape(sizes)?, DataType::new(kind, size));
    let rank = info.shape.len();
    if dim_order.is_empty() || rank == 0 {
        return Ok(info);
    }
    if dim_order.len() != rank || (0..rank).any(|axis| !dim_order.contains(&(axis as u8))) {
        return Err(damaged("a tensor has an impossible order of axes"));
    }
    let order: Vec<_> = dim_order.iter().copied().map(usize::from).collect();
    if !order.iter().filter(|&&axis| info.shape[axis] != 1).is_sorted() {
        info.axis_order = order;
    }
    Ok(info)
}
