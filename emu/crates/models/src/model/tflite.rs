//! TensorFlow Lite files, in which Vela replaces what the NPU can run by the custom operator `ethos-u`.

use super::flatbuffer::{Steps, Table, entry};
use super::tflite_operators::builtin_name;
use super::{
    DataType, Format, Kind, Model, ModelError, Part, RegionOffset, Result, SCRATCH, TensorInfo, damaged, range, shape,
    word,
};

// Field numbers of TensorFlow Lite's schema.
const MODEL_OPERATOR_CODES: usize = 1;
const MODEL_SUBGRAPHS: usize = 2;
const MODEL_BUFFERS: usize = 4;
const MODEL_METADATA: usize = 6;
const CODE_OLD_BUILTIN: usize = 0;
const CODE_CUSTOM: usize = 1;
const CODE_BUILTIN: usize = 3;
const GRAPH_TENSORS: usize = 0;
const GRAPH_INPUTS: usize = 1;
const GRAPH_OUTPUTS: usize = 2;
const GRAPH_OPERATORS: usize = 3;
const OPERATOR_CODE: usize = 0;
const OPERATOR_INPUTS: usize = 1;
const TENSOR_SHAPE: usize = 0;
const TENSOR_TYPE: usize = 1;
const TENSOR_BUFFER: usize = 2;
const TENSOR_NAME: usize = 3;
const TENSOR_QUANTIZATION: usize = 4;
const QUANTIZATION_SCALE: usize = 2;
const QUANTIZATION_ZERO_POINT: usize = 3;
const BUFFER_DATA: usize = 0;
const BUFFER_OFFSET: usize = 1;
const BUFFER_SIZE: usize = 2;
const METADATA_NAME: usize = 0;
const METADATA_BUFFER: usize = 1;

const MAX_SUBGRAPHS: usize = 256;

struct File<'a> {
    bytes: &'a [u8],
    buffers: Vec<Table<'a>>,
}

pub(super) fn parse(bytes: &[u8]) -> Result<Model> {
    let steps = Steps::default();
    let root = Table::root(bytes, &steps)?;
    let file = File { bytes, buffers: root.tables(MODEL_BUFFERS)? };
    let codes = root.tables(MODEL_OPERATOR_CODES)?;
    let graphs = root.tables(MODEL_SUBGRAPHS)?;
    if graphs.len() > MAX_SUBGRAPHS {
        return Err(ModelError::Unsupported(format!("it has over {MAX_SUBGRAPHS} subgraphs")));
    }
    let mut model = Model::new(Format::Tflite);
    for graph in &graphs {
        let tensors = graph.tables(GRAPH_TENSORS)?;
        for operator in graph.tables(GRAPH_OPERATORS)? {
            let code = entry(&codes, operator.number::<4>(OPERATOR_CODE)?, "kind of operator")?;
            let builtin = code.number::<1>(CODE_OLD_BUILTIN)?.max(code.number::<4>(CODE_BUILTIN)?);
            match code.string(CODE_CUSTOM)?.as_str() {
                "ethos-u" => model.add_part(file.part(operator, &tensors)?, bytes.len())?,
                "" => model.add_cpu_operator(builtin_name(builtin)),
                custom => model.add_cpu_operator(custom.to_owned()),
            }
        }
    }

    let main = entry(&graphs, 0, "subgraph")?;
    let tensors = main.tables(GRAPH_TENSORS)?;
    let offsets = file.arena_offsets(root)?;
    let describe = |index: i64| {
        let info = tensor_info(entry(&tensors, index, "tensor")?)?;
        // After a version and two counts comes an offset for each tensor, or -1.
        let offset = word(offsets, 12 + 4 * index as usize).filter(|&offset| offset != u32::MAX);
        Ok(TensorInfo { place: offset.map(|offset| RegionOffset { region: SCRATCH, offset: offset.into() }), ..info })
    };
    model.inputs = main.integers(GRAPH_INPUTS)?.map(describe).collect::<Result<_>>()?;
    model.outputs = main.integers(GRAPH_OUTPUTS)?.map(describe).collect::<Result<_>>()?;
    Ok(model)
}

impl<'a> File<'a> {
    fn buffer(&self, index: u64) -> Result<&'a [u8]> {
        let buffer = entry(&self.buffers, index, "buffer")?;
        match buffer.number::<8>(BUFFER_OFFSET)? {
            0 | 1 => buffer.bytes(BUFFER_DATA),
            // A large model keeps its data after the flatbuffer.
            offset => range(offset, buffer.number::<8>(BUFFER_SIZE)?)
                .and_then(|range| self.bytes.get(range))
                .ok_or_else(|| damaged("a buffer lies outside the file")),
        }
    }

    fn arena_offsets(&self, root: Table) -> Result<&'a [u8]> {
        for metadata in root.tables(MODEL_METADATA)? {
            if metadata.bytes(METADATA_NAME)? == b"OfflineMemoryAllocation" {
                return self.buffer(metadata.number::<4>(METADATA_BUFFER)?);
            }
        }
        Ok(&[])
    }

    fn part(&self, operator: Table, tensors: &[Table]) -> Result<Part> {
        let inputs: Vec<_> = operator.integers(OPERATOR_INPUTS)?.take(4).collect();
        let &[payload, constants, scratch, fast_scratch] = &inputs[..] else {
            return Err(damaged("its ethos-u operator has fewer than four inputs"));
        };
        let data = |index| self.buffer(entry(tensors, index, "tensor")?.number::<4>(TENSOR_BUFFER)?);
        let size = |index| Ok(tensor_info(entry(tensors, index, "tensor")?)?.bytes());
        let fast_size = if fast_scratch == scratch { 0 } else { size(fast_scratch)? };
        Part::new(data(payload)?, data(constants)?, size(scratch)?, fast_size)
    }
}

fn tensor_info(tensor: Table) -> Result<TensorInfo> {
    let name = tensor.string(TENSOR_NAME)?;
    let (kind, size) = match tensor.number::<1>(TENSOR_TYPE)? {
        0 => (Kind::Float, 4),
        1 => (Kind::Float, 2),
        2 => (Kind::Signed, 4),
        3 => (Kind::Unsigned, 1),
        4 => (Kind::Signed, 8),
        6 => (Kind::Bool, 1),
        7 => (Kind::Signed, 2),
        9 => (Kind::Signed, 1),
        10 => (Kind::Float, 8),
        12 => (Kind::Unsigned, 8),
        15 => (Kind::Unsigned, 4),
        16 => (Kind::Unsigned, 2),
        other => {
            return Err(ModelError::Unsupported(format!("its tensor `{name}` is of TensorFlow Lite's type {other}")));
        }
    };
    let mut quantization = None;
    if let Some(table) = tensor.table(TENSOR_QUANTIZATION)?
        && let ([scale], [zero_point]) = (table.vector(QUANTIZATION_SCALE)?, table.vector(QUANTIZATION_ZERO_POINT)?)
    {
        quantization = Some((f32::from_le_bytes(*scale), i64::from_le_bytes(*zero_point)));
    }
    let shape = shape(tensor.integers(TENSOR_SHAPE)?)?;
    let data_type = DataType::new(kind, size);
    Ok(TensorInfo { name, shape, data_type, quantization, place: None })
}
