//! A bundled program: a `.pte` with inputs and expected outputs for its methods.

use super::union;
use super::values::tensor_info;
use crate::model::flatbuffer::{Steps, Table};
use crate::model::{ModelError, Result, TensorInfo, damaged};

// Field numbers and a union tag of ExecuTorch's schema.
const BUNDLE_SUITES: usize = 1;
const BUNDLE_PROGRAM: usize = 2;
const SUITE_METHOD: usize = 0;
const SUITE_CASES: usize = 1;
const CASE_INPUTS: usize = 0;
const CASE_OUTPUTS: usize = 1;
const IS_TENSOR: u64 = 1;
const TENSOR_TYPE: usize = 0;
const TENSOR_SIZES: usize = 1;
const TENSOR_DATA: usize = 2;
const TENSOR_ORDER: usize = 3;

const MAX_TENSORS: usize = 1 << 16;

#[derive(Clone, Debug)]
pub struct TestCase {
    pub inputs: Vec<BundledTensor>,
    pub expected: Vec<BundledTensor>,
}

#[derive(Clone, Debug)]
pub struct BundledTensor {
    pub info: TensorInfo,
    /// In the order of its shape.
    pub data: Vec<u8>,
}

pub(super) fn program(bytes: &[u8]) -> Result<&[u8]> {
    let steps = Steps::default();
    let root = Table::root(bytes, &steps)?;
    let program = &bytes[root.vector_start(BUNDLE_PROGRAM)?..][..root.bytes(BUNDLE_PROGRAM)?.len()];
    match program {
        [_, _, _, _, b'E', b'T', ..] => Ok(program),
        _ => Err(damaged("it is a bundle with no program in it")),
    }
}

/// What is left of the limits. Tensors may share their data, so a small file could otherwise describe a great deal.
struct Allowance {
    tensors: usize,
    bytes: usize,
}

pub(super) fn test_cases(bytes: &[u8], method: &str) -> Result<Vec<TestCase>> {
    let steps = Steps::default();
    let mut allowance = Allowance { tensors: MAX_TENSORS, bytes: bytes.len() };
    let mut cases = Vec::new();
    for suite in Table::root(bytes, &steps)?.tables(BUNDLE_SUITES)? {
        if suite.string(SUITE_METHOD)? != method {
            continue;
        }
        for case in suite.tables(SUITE_CASES)? {
            let inputs = tensors(&case.tables(CASE_INPUTS)?, &mut allowance)?;
            cases.push(TestCase { inputs, expected: tensors(&case.tables(CASE_OUTPUTS)?, &mut allowance)? });
        }
        break;
    }
    Ok(cases)
}

fn tensors(values: &[Table], allowance: &mut Allowance) -> Result<Vec<BundledTensor>> {
    let mut tensors = Vec::new();
    for &value in values {
        let Some((IS_TENSOR, tensor)) = union(value)? else { continue };
        let scalar_type = tensor.number::<1>(TENSOR_TYPE)?;
        let info = tensor_info(scalar_type, tensor.integers(TENSOR_SIZES)?, tensor.bytes(TENSOR_ORDER)?)?;
        // All of a tensor's storage is saved, of which it may be only the start.
        let stored = tensor.bytes(TENSOR_DATA)?.get(..usize::try_from(info.bytes()).unwrap_or(usize::MAX));
        let stored = stored.ok_or_else(|| damaged("a tensor of a test case has less data than its shape needs"))?;
        if allowance.tensors == 0 || allowance.bytes < stored.len() {
            let problem = format!("its test cases have over {MAX_TENSORS} tensors, or more data than the file has");
            return Err(ModelError::Unsupported(problem));
        }
        allowance.tensors -= 1;
        allowance.bytes -= stored.len();
        tensors.push(BundledTensor { data: info.to_shape_order(stored.to_vec()), info });
    }
    Ok(tensors)
}
