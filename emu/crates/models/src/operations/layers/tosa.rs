//! The operators of a TOSA graph, and the PyTorch modules that ExecuTorch's debug modes record for them.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::flatbuffer::{Steps, Table, entry};
use crate::model::{ModelError, Result};

// Field numbers of TOSA 1.0's schema.
const GRAPH_REGIONS: usize = 1;
const REGION_BLOCKS: usize = 1;
const BLOCK_OPERATORS: usize = 1;
const BLOCK_TENSORS: usize = 2;
const OPERATOR_OUTPUTS: usize = 4;
const OPERATOR_LOCATION: usize = 5;
const LOCATION_TEXT: usize = 0;
const TENSOR_NAME: usize = 0;
const TENSOR_SHAPE: usize = 1;

#[derive(Clone)]
pub struct TosaGraph {
    /// Those of its main block.
    pub operators: Vec<TosaOperator>,
}

#[derive(Clone)]
pub struct TosaOperator {
    pub output: String,
    /// The size of the output's last axis.
    pub depth: Option<i64>,
    pub module: Option<String>,
}

pub fn is_graph(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TOSA")
}

impl TosaGraph {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let steps = Steps::default();
        let region = entry(&Table::root(bytes, &steps)?.tables(GRAPH_REGIONS)?, 0, "region")?;
        let block = entry(&region.tables(REGION_BLOCKS)?, 0, "block")?;
        let mut depths = HashMap::new();
        for tensor in block.tables(BLOCK_TENSORS)? {
            depths.insert(tensor.string(TENSOR_NAME)?, tensor.integers(TENSOR_SHAPE)?.last());
        }
        let mut operators = Vec::new();
        // Operators may share a location, so a small file could otherwise hold a great deal of JSON.
        let mut text_allowed = bytes.len().saturating_mul(2);
        for operator in block.tables(BLOCK_OPERATORS)? {
            let output = operator.first_string(OPERATOR_OUTPUTS)?;
            let location =
                operator.table(OPERATOR_LOCATION)?.map_or(Ok(&[][..]), |table| table.bytes(LOCATION_TEXT))?;
            text_allowed = text_allowed.checked_sub(location.len()).ok_or_else(|| {
                ModelError::Unsupported("its operators' locations take over twice as much as the file".into())
            })?;
            // Other programs put other things there.
            let module = serde_json::from_slice::<Event>(location).ok().and_then(|event| event.module());
            operators.push(TosaOperator { depth: depths.get(&output).copied().flatten(), output, module });
        }
        Ok(Self { operators })
    }

    pub fn add_modules(&mut self, modules: &Modules) {
        for operator in self.operators.iter_mut().filter(|operator| operator.module.is_none()) {
            operator.module = modules.0.get(&operator.output).cloned();
        }
    }
}

/// The modules that a `debug.json` lists, by the names of the operators' outputs.
#[derive(Default)]
pub struct Modules(HashMap<String, String>);

impl Modules {
    /// The error continues a sentence about the file.
    pub fn read(&mut self, text: &str) -> std::result::Result<(), String> {
        let events: Vec<Event> =
            serde_json::from_str(text).map_err(|error| format!("is not a debug.json of ExecuTorch's: {error}"))?;
        for event in events {
            if let (Some(module), Some(operator)) = (event.module(), event.tosa_info) {
                self.0.insert(operator.node_name, module);
            }
        }
        Ok(())
    }
}

/// What ExecuTorch records about one operator.
#[derive(Deserialize)]
struct Event {
    torch_info: TorchInfo,
    tosa_info: Option<TosaInfo>,
}

#[derive(Deserialize)]
struct TosaInfo {
    node_name: String,
}

#[derive(Deserialize)]
struct TorchInfo {
    nn_module_stack: ModuleStack,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ModuleStack {
    /// The path and the class of each module that the call is in.
    Modules(HashMap<String, (String, IgnoredAny)>),
    /// A sentence that says that there is none.
    Missing(IgnoredAny),
}

impl Event {
    /// The innermost.
    fn module(&self) -> Option<String> {
        let ModuleStack::Modules(modules) = &self.torch_info.nn_module_stack else { return None };
        let path = modules.values().map(|(path, _)| path).max_by_key(|path| (path.len(), *path))?;
        (!path.is_empty()).then(|| super::database::shown(path))
    }
}
