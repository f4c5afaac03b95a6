//! Turns the main subgraph's operators into a plan.

use std::collections::{HashMap, HashSet};

use super::{
    DEQUANTIZE, FIRST_NPU_TENSOR, File, GRAPH_INPUTS, GRAPH_OUTPUTS, OPERATOR_INPUTS, OPERATOR_OUTPUTS, QUANTIZE,
    TENSOR_BUFFER, TENSOR_IS_VARIABLE, arena_offset, tensor_info,
};
use crate::model::convert::{Conversion, Direction, Kernel, limits_of};
use crate::model::flatbuffer::{Table, entry};
use crate::model::plan::{Slot, Step};
use crate::model::{
    DataType, INPUTS, Kind, Model, ModelError, OUTPUTS, RegionOffset, Result, SCRATCH, TensorInfo, Uses,
};

pub(super) enum Action {
    /// With its part's index.
    Npu(usize),
    Convert(Direction),
}

pub(super) struct Graph<'a> {
    file: &'a File<'a>,
    tensors: Vec<Table<'a>>,
    offsets: &'a [u8],
    model: Model,
    /// The plan's buffer that stands for the arena. With separate regions for inputs and outputs there is none, since
    /// Vela's offsets then count from the start of those.
    arena: Option<usize>,
    slots: HashMap<i64, Slot>,
    npu_tensors: HashSet<i64>,
    uses: Uses,
}

impl<'a> Graph<'a> {
    pub fn new(file: &'a File<'a>, tensors: Vec<Table<'a>>, offsets: &'a [u8], mut model: Model) -> Self {
        // Nothing in the file says so but the streams, and Vela only does it with COP2.
        let mut candidates = model.parts.iter().filter(|part| part.payload_format == "COP2");
        let has_separate_regions =
            candidates.any(|part| npu_model::region_sizes(part.variant, &part.stream)[INPUTS..=OUTPUTS] != [0; 2]);
        let arena = if has_separate_regions { None } else { Some(model.plan.add_buffer(0)) };
        let (slots, npu_tensors, uses) = Default::default();
        Self { file, tensors, offsets, model, arena, slots, npu_tensors, uses }
    }

    pub fn add(&mut self, action: Action, operator: Table) -> Result<()> {
        let inputs: Vec<_> = operator.integers(OPERATOR_INPUTS)?.collect();
        let outputs: Vec<_> = operator.integers(OPERATOR_OUTPUTS)?.collect();
        match action {
            Action::Npu(part) => {
                let tensors = &inputs[FIRST_NPU_TENSOR..];
                let step = Step::Npu {
                    part,
                    inputs: self.bind(part, tensors, INPUTS)?,
                    outputs: self.bind(part, &outputs, OUTPUTS)?,
                };
                self.model.plan.steps.push(step);
                self.npu_tensors.extend(tensors.iter().chain(&outputs));
            }
            Action::Convert(direction) => {
                if !self.convert(direction, &inputs, &outputs)? {
                    self.model.plan.add_missing(if direction == Direction::Quantize { QUANTIZE } else { DEQUANTIZE });
                }
            }
        }
        Ok(())
    }

    pub fn finish(mut self, graph: Table) -> Result<Model> {
        (self.model.inputs, self.model.plan.inputs) = self.ends(graph, GRAPH_INPUTS)?.into_iter().unzip();
        (self.model.outputs, self.model.plan.outputs) = self.ends(graph, GRAPH_OUTPUTS)?.into_iter().unzip();
        Ok(self.model)
    }

    fn ends(&mut self, graph: Table, field: usize) -> Result<Vec<(TensorInfo, Slot)>> {
        let mut ends = Vec::new();
        for index in graph.integers(field)? {
            let info = tensor_info(entry(&self.tensors, index, "tensor")?)?;
            let slot = self.slot(index, &info)?;
            // With no CPU operators, a tensor that the NPU ignores still has its place in the arena.
            if Some(slot.buffer) == self.arena && self.model.cpu_operators.is_empty() {
                self.uses.note_place(index, RegionOffset { region: SCRATCH, offset: slot.offset });
            }
            ends.push((self.uses.describe(index, info), slot));
        }
        Ok(ends)
    }

    /// `None` for a tensor of a type that only firmware can work on.
    fn operand(&self, index: i64) -> Result<Option<TensorInfo>> {
        match tensor_info(entry(&self.tensors, index, "tensor")?) {
            Err(ModelError::Unsupported(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    fn is_variable(&self, index: i64) -> Result<bool> {
        Ok(entry(&self.tensors, index, "tensor")?.number::<1>(TENSOR_IS_VARIABLE)? != 0)
    }

    /// Where a tensor lies. At its first use the plan gets its first contents.
    fn slot(&mut self, index: i64, info: &TensorInfo) -> Result<Slot> {
        if let Some(&slot) = self.slots.get(&index) {
            return Ok(slot);
        }
        let data = self.file.buffer(entry(&self.tensors, index, "tensor")?.number::<4>(TENSOR_BUFFER)?)?;
        let is_variable = self.is_variable(index)?;
        let (plan, bytes) = (&mut self.model.plan, info.bytes());
        let slot = match (self.arena, arena_offset(self.offsets, index as usize)) {
            (Some(buffer), Some(offset)) if data.is_empty() || is_variable => {
                plan.buffers[buffer].size = plan.buffers[buffer].size.max(offset.saturating_add(bytes));
                Slot { buffer, offset, bytes }
            }
            _ => plan.add_slot(bytes),
        };
        if is_variable {
            // TFLite Micro starts a variable of this type at the real value 0, and any other with zero bytes.
            if let Some((_, zero_point)) = info.quantization
                && info.data_type == DataType::new(Kind::Signed, 1)
            {
                plan.fill_with(slot, zero_point as u8)?;
            }
        } else if !data.is_empty() {
            plan.fill(slot, data)?;
        }
        self.slots.insert(index, slot);
        Ok(slot)
    }

    /// Pairs each tensor with the place where the NPU has it.
    fn bind(&mut self, part: usize, tensors: &[i64], separate_region: usize) -> Result<Vec<(Slot, RegionOffset)>> {
        let mut bound = Vec::new();
        for &index in tensors {
            let Some(info) = self.operand(index)? else { continue };
            let Some(offset) = arena_offset(self.offsets, index as usize) else {
                if separate_region == OUTPUTS && info.bytes() > 0 {
                    self.model.plan.obstacle =
                        Some(format!("gives the NPU's output `{}` no place in memory", info.name));
                }
                continue;
            };
            if self.arena.is_none() && (self.is_variable(index)? || self.npu_tensors.contains(&index)) {
                self.model.plan.obstacle = Some(format!(
                    "has separate regions for inputs and outputs, in which Vela's file and streams disagree on the place \
                     of a variable or of a tensor that two streams use, such as `{}`; compile it without \
                     --separate-io-regions",
                    info.name
                ));
            }
            let place = RegionOffset { region: if self.arena.is_some() { SCRATCH } else { separate_region }, offset };
            self.model.parts[part].reserve(place, info.bytes())?;
            self.uses.note_place(index, place);
            bound.push((self.slot(index, &info)?, place));
        }
        Ok(bound)
    }

    /// Returns whether the plan now does what the operator does.
    fn convert(&mut self, direction: Direction, inputs: &[i64], outputs: &[i64]) -> Result<bool> {
        let (&[input], &[output]) = (inputs, outputs) else { return Ok(false) };
        let (Some(from), Some(to)) = (self.operand(input)?, self.operand(output)?) else { return Ok(false) };
        let Some(integer) = direction.integer_type(from.data_type, to.data_type) else { return Ok(false) };
        let quantized = if direction == Direction::Quantize { &to } else { &from };
        let Some((scale, zero_point)) = quantized.quantization else { return Ok(false) };
        if from.elements() != to.elements() {
            return Ok(false);
        }
        let (kernel, limits) = (Kernel::TfliteMicro, limits_of(integer));
        let conversion = Conversion { direction, kernel, integer, scale, zero_point: zero_point as i32, limits };
        self.uses.note_conversion(input, output, &conversion);
        let step = Step::Convert { from: self.slot(input, &from)?, to: self.slot(output, &to)?, conversion };
        self.model.plan.steps.push(step);
        Ok(true)
    }
}
