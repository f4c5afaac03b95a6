//! Checks the test cases of a bundled program, by the rules of ExecuTorch's runner.

use emu_base::finding::{Code, Finding};
use emu_base::{Cutoff, Error, ErrorKind, StopReason};

use super::{Inference, LoadedModel};
use crate::difference::{Difference, Tolerance};
use crate::model::{BundledTensor, TensorInfo, TestCase};

/// As for two dumps that differ.
const FAILED: u8 = 1;

impl LoadedModel {
    /// `None` unless the model is bundled.
    pub fn test_cases(&self) -> Option<&[TestCase]> {
        self.model.program.as_ref()?.test_cases.as_deref()
    }

    /// Runs each test case as a sample, and gives a line about each. One that fails is an error, with status 1.
    pub fn check_test_cases(&mut self, tolerance: Tolerance, cutoff: Cutoff) -> Result<(Inference, String), Error> {
        let cases = self.test_cases().unwrap_or_default().to_vec();
        if cases.is_empty() {
            return Err(Error::in_file(ErrorKind::Model, &self.path, "has no test cases for this method"));
        }
        for (index, case) in cases.iter().enumerate() {
            self.check_fit(index, "inputs", &case.inputs, &self.model.inputs)?;
            self.check_fit(index, "outputs", &case.expected, &self.model.outputs)?;
        }
        let samples: Vec<Vec<&[u8]>> =
            cases.iter().map(|case| case.inputs.iter().map(|input| &*input.data).collect()).collect();
        let mut inference = self.infer(&samples, 1, cutoff)?;

        let mut summary = String::new();
        let mut failures = Vec::new();
        for (index, (case, sample)) in cases.iter().zip(&inference.samples).enumerate() {
            let failures_before = failures.len();
            let mut largest = 0f64;
            for (output, (expected, given)) in case.expected.iter().zip(&sample.outputs).enumerate() {
                let difference = Difference::between(&expected.info, given, &expected.data, tolerance);
                largest = largest.max(difference.largest);
                if difference.count > 0 {
                    failures.push(failure(index, output, &difference, tolerance));
                }
            }
            let result = if failures.len() == failures_before { "passes" } else { "fails" };
            summary += &format!("test case {index} {result}; its largest error is {}\n", largest as f32);
        }
        if !failures.is_empty() && !inference.findings.is_allowed(Code::NpuTestCase) {
            inference.findings.extend(failures);
            (inference.reason, inference.status) = (StopReason::Exit, FAILED);
        }
        Ok((inference, summary))
    }

    fn check_fit(&self, case: usize, role: &str, given: &[BundledTensor], wanted: &[TensorInfo]) -> Result<(), Error> {
        let given: Vec<_> = given.iter().map(|tensor| tensor.info.describe()).collect();
        let wanted: Vec<_> = wanted.iter().map(TensorInfo::describe).collect();
        if given == wanted {
            return Ok(());
        }
        let problem = format!("has other {role} in its test case {case} than in its method");
        let notes = [format!("the test case: {}", given.join(", ")), format!("the method: {}", wanted.join(", "))];
        Err(Error::in_file(ErrorKind::Model, &self.path, problem).with_notes(notes))
    }
}

fn failure(case: usize, output: usize, difference: &Difference, tolerance: Tolerance) -> Finding {
    let Tolerance { absolute, relative } = tolerance;
    Finding::error(Code::NpuTestCase, format!("output {output} of test case {case} is not what is expected"))
        .note(difference.to_string())
        .note(format!("integers must be equal, and floats within {absolute} + {relative} x the expected value"))
        .help("if the expected values are the float model's, allow for quantization with --atol and --rtol")
}
