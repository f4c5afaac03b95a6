//! ExecuTorch programs, in which each `EthosUBackend` delegate holds Vela's raw output as a row of named blocks.

use super::flatbuffer::{Steps, Table, entry};
use super::npz::placed_tensor;
use super::{
    DataType, FAST_SCRATCH, Format, Kind, Model, ModelError, PERSISTENT, Part, Result, TensorInfo, damaged, range,
    shape, word,
};

// Field numbers and union tags of ExecuTorch's schema.
const PROGRAM_PLANS: usize = 1;
const PROGRAM_INLINE_DATA: usize = 3;
const PROGRAM_SEGMENTS: usize = 4;
const PROGRAM_NAMED_DATA: usize = 7;
const PLAN_NAME: usize = 0;
const PLAN_VALUES: usize = 2;
const PLAN_INPUTS: usize = 3;
const PLAN_OUTPUTS: usize = 4;
const PLAN_CHAINS: usize = 5;
const PLAN_OPERATORS: usize = 6;
const PLAN_DELEGATES: usize = 7;
const CHAIN_INSTRUCTIONS: usize = 2;
const UNION_TAG: usize = 0;
const UNION_VALUE: usize = 1;
const VALUE_IS_TENSOR: u64 = 5;
const INSTRUCTION_IS_DELEGATE_CALL: u64 = 2;
const CALL_DELEGATE: usize = 0;
const CALL_ARGUMENTS: usize = 1;
const OPERATOR_NAME: usize = 0;
const OPERATOR_OVERLOAD: usize = 1;
const DELEGATE_ID: usize = 0;
const DELEGATE_DATA: usize = 1;
const REFERENCE_IS_SEGMENT: usize = 0;
const REFERENCE_INDEX: usize = 1;
const INLINE_DATA: usize = 0;
const SEGMENT_OFFSET: usize = 0;
const SEGMENT_SIZE: usize = 1;
const NAMED_KEY: usize = 0;
const NAMED_SEGMENT: usize = 1;
const TENSOR_TYPE: usize = 0;
const TENSOR_SIZES: usize = 2;
const TENSOR_ORDER: usize = 3;

const BLOCK_HEADER: usize = 32;
const MAX_BLOCKS: usize = 64;
const MAX_ARGUMENTS: usize = 4096;

struct Program<'a> {
    bytes: &'a [u8],
    root: Table<'a>,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Model> {
    let steps = Steps::default();
    let program = Program { bytes, root: Table::root(bytes, &steps)? };
    let plans = program.root.tables(PROGRAM_PLANS)?;
    let forward = plans.iter().position(|plan| plan.bytes(PLAN_NAME).is_ok_and(|name| name == b"forward"));
    let plan = entry(&plans, forward.unwrap_or(0), "method")?;

    let mut model = Model::new(Format::Pte);
    for operator in plan.tables(PLAN_OPERATORS)? {
        model.add_cpu_operator(format!("{}.{}", operator.string(OPERATOR_NAME)?, operator.string(OPERATOR_OVERLOAD)?));
    }
    // The arguments of the NPU's calls, as indices of values, with where the NPU wants them.
    let mut arguments = Vec::new();
    let delegates = plan.tables(PLAN_DELEGATES)?;
    for instruction in entry(&plan.tables(PLAN_CHAINS)?, 0, "chain")?.tables(CHAIN_INSTRUCTIONS)? {
        let Some(call) = union(instruction, INSTRUCTION_IS_DELEGATE_CALL)? else { continue };
        let delegate = entry(&delegates, call.number::<4>(CALL_DELEGATE)?, "delegate")?;
        match delegate.string(DELEGATE_ID)?.as_str() {
            "EthosUBackend" | "ArmBackend" => {
                let (part, tensors) = program.part(delegate)?;
                model.add_part(part, bytes.len())?;
                arguments = call.integers(CALL_ARGUMENTS)?.zip(tensors).collect();
            }
            other => model.add_cpu_operator(format!("the delegate {other}")),
        }
    }

    let values = plan.tables(PLAN_VALUES)?;
    let describe = |index: i64| {
        let Some(tensor) = union(entry(&values, index, "value")?, VALUE_IS_TENSOR)? else { return Ok(None) };
        let info = tensor_info(tensor)?;
        let placed = arguments.iter().find(|(value, placed)| *value == index && placed.bytes() == info.bytes());
        Ok(Some(TensorInfo { place: placed.and_then(|(_, placed)| placed.place), ..info }))
    };
    let list =
        |field| plan.integers(field)?.filter_map(|index| describe(index).transpose()).collect::<Result<Vec<_>>>();
    (model.inputs, model.outputs) = (list(PLAN_INPUTS)?, list(PLAN_OUTPUTS)?);
    let placed = model.inputs.iter().chain(&model.outputs).filter(|tensor| tensor.place.is_some()).count();
    if placed < arguments.len() && model.cpu_operators.is_empty() {
        model.add_cpu_operator("the copying of tensors that are not the method's inputs or outputs".into());
    }
    Ok(model)
}

/// The value of a table's only union, if it has the tag.
fn union(table: Table<'_>, tag: u64) -> Result<Option<Table<'_>>> {
    if table.number::<1>(UNION_TAG)? == tag { table.table(UNION_VALUE) } else { Ok(None) }
}

impl<'a> Program<'a> {
    fn segment(&self, index: u64) -> Result<&'a [u8]> {
        // The extended header, which follows the file identifier, says where segments start.
        let header = self.bytes.get(8..32).filter(|header| header.starts_with(b"eh"));
        let base = header.and_then(<[u8]>::last_chunk).map(|base| u64::from_le_bytes(*base));
        let segment = entry(&self.root.tables(PROGRAM_SEGMENTS)?, index, "segment")?;
        let (offset, size) = (segment.number::<8>(SEGMENT_OFFSET)?, segment.number::<8>(SEGMENT_SIZE)?);
        let range = base.and_then(|base| range(base.checked_add(offset)?, size));
        range.and_then(|range| self.bytes.get(range)).ok_or_else(|| damaged("a segment lies outside the file"))
    }

    fn named_data(&self, key: &[u8]) -> Result<&'a [u8]> {
        for named in self.root.tables(PROGRAM_NAMED_DATA)? {
            if named.bytes(NAMED_KEY)? == key {
                return self.segment(named.number::<4>(NAMED_SEGMENT)?);
            }
        }
        Err(ModelError::Unsupported(
            "its NPU data is in a separate .ptd file; export it without external constants".into(),
        ))
    }

    /// The name and the data of each block of a delegate.
    fn blocks(&self, delegate: Table<'a>) -> Result<Vec<(&'a [u8], &'a [u8])>> {
        let reference = delegate.table(DELEGATE_DATA)?.ok_or_else(|| damaged("a delegate has no data"))?;
        let index = reference.number::<4>(REFERENCE_INDEX)?;
        let mut rest = match reference.number::<1>(REFERENCE_IS_SEGMENT)? {
            0 => entry(&self.root.tables(PROGRAM_INLINE_DATA)?, index, "delegate's data")?.bytes(INLINE_DATA)?,
            _ => self.segment(index)?,
        };
        let mut blocks = Vec::new();
        while let Some((header, body)) = rest.split_first_chunk::<BLOCK_HEADER>()
            && blocks.len() < MAX_BLOCKS
        {
            let name = header[..16].split(|&byte| byte == 0).next().unwrap_or_default();
            let data = word(header, 16).and_then(|length| body.get(..length as usize));
            let data = data.ok_or_else(|| damaged("a block of its NPU delegate is cut short"))?;
            let is_external = header[20] != 0;
            blocks.push((name, if is_external { self.named_data(data)? } else { data }));
            rest = body.get(data.len().next_multiple_of(16)..).unwrap_or_default();
        }
        Ok(blocks)
    }

    /// A delegate's part, and its inputs followed by its outputs.
    fn part(&self, delegate: Table<'a>) -> Result<(Part, Vec<TensorInfo>)> {
        let blocks = self.blocks(delegate)?;
        let find = |name: &str| blocks.iter().find(|block| block.0 == name.as_bytes()).map(|block| block.1);
        let block = |name: &str| find(name).ok_or_else(|| damaged(format!("its NPU delegate has no `{name}` block")));
        let size = |name: &str| find(name).and_then(|data| word(data, 0)).map(u64::from);
        // Older releases stored the scratch area itself.
        let scratch = size("scratch_size").or(find("scratch_data").map(|data| data.len() as u64));
        let mut part = Part::new(block("cmd_data")?, block("weight_data")?, scratch.unwrap_or(0), 0)?;
        // The file does not give this size.
        part.region_sizes[FAST_SCRATCH] =
            npu_model::region_sizes(part.variant, &part.stream)[FAST_SCRATCH].next_multiple_of(16);
        part.region_sizes[PERSISTENT] = size("persistent_size").unwrap_or(0);
        part.contents.extend(find("persistent_init").map(|data| (PERSISTENT, data.to_vec())));

        let tensors = [placed_tensors(block("inputs")?)?, placed_tensors(block("outputs")?)?].concat();
        for tensor in &tensors {
            tensor.place.map_or(Ok(()), |place| part.reserve(place, tensor.bytes()))?;
        }
        Ok((part, tensors))
    }
}

/// A count, then for each tensor its sizes (four or six), its element size, its offset and its region.
fn placed_tensors(block: &[u8]) -> Result<Vec<TensorInfo>> {
    let malformed = || damaged("its NPU delegate lists its tensors wrongly");
    let count =
        word(block, 0).map(|count| count as usize).filter(|&count| count <= MAX_ARGUMENTS).ok_or_else(malformed)?;
    let words = block[4..].as_chunks().0;
    let each = (words.len() / count.max(1)).clamp(7, 9);
    let tensor = |words: &[[u8; 4]]| {
        let numbers: Vec<i64> = words.iter().map(|word| i32::from_le_bytes(*word).into()).collect();
        let (sizes, &[element_size, offset, region]) = numbers.split_last_chunk().ok_or_else(malformed)?;
        placed_tensor(sizes, element_size, offset, region)
    };
    words.get(..count * each).ok_or_else(malformed)?.chunks(each).map(tensor).collect()
}

fn tensor_info(tensor: Table) -> Result<TensorInfo> {
    let (kind, size) = match tensor.number::<1>(TENSOR_TYPE)? {
        0 => (Kind::Unsigned, 1),
        1 => (Kind::Signed, 1),
        2 => (Kind::Signed, 2),
        3 => (Kind::Signed, 4),
        4 => (Kind::Signed, 8),
        5 => (Kind::Float, 2),
        6 => (Kind::Float, 4),
        7 => (Kind::Float, 8),
        11 => (Kind::Bool, 1),
        other => return Err(ModelError::Unsupported(format!("it has a tensor of PyTorch's scalar type {other}"))),
    };
    // Files hold tensors as memory does, so the axes are listed in that order.
    let sizes = shape(tensor.integers(TENSOR_SIZES)?)?;
    let order = tensor.bytes(TENSOR_ORDER)?;
    let stored: Option<Vec<_>> =
        order.iter().take(sizes.len()).map(|&axis| sizes.get(usize::from(axis)).copied()).collect();
    let shape = stored.filter(|stored| stored.len() == sizes.len()).unwrap_or(sizes);
    Ok(TensorInfo { name: String::new(), shape, data_type: DataType::new(kind, size), quantization: None, place: None })
}
