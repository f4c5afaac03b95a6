//! What goes into a model, and what comes out.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use emu_base::json;
use emu_models::inference;
use emu_models::model::TensorInfo;
use emu_models::operations::{LayerCost, LayerOutput, layer_costs, layer_outputs};
use emu_models::show;
use emu_session::report::Report;

use crate::Verdict;

/// How much a run of a [`Model`](crate::Model) keeps. Less is quicker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Detail {
    /// The outputs, the cycles and the findings.
    Totals,
    /// Also each layer's figures.
    #[default]
    Layers,
    /// Also each layer's output, up to 1 GiB in a job.
    LayerOutputs,
}

/// What one run of a [`Model`](crate::Model) gave.
#[derive(Clone)]
pub struct Inference {
    model: PathBuf,
    whole: Arc<inference::Inference>,
    verdict: Verdict,
}

impl Inference {
    /// It has one sample.
    pub(crate) fn new(model: PathBuf, whole: inference::Inference) -> Self {
        Self { model, verdict: Verdict::new(Report::of_inference(&whole)), whole: whole.into() }
    }

    /// The bytes of each output.
    pub fn outputs(&self) -> &[Vec<u8>] {
        &self.whole.samples[0].outputs
    }

    /// An estimate of the NPU's cycles.
    pub fn estimated_cycles(&self) -> u64 {
        self.whole.samples[0].cycles
    }

    /// The layers in the order in which they start. Their cycles add up to [`Self::estimated_cycles`].
    pub fn layers(&self) -> Vec<Layer> {
        let mut outputs = layer_outputs(&self.whole.jobs);
        let with_output = |cost: LayerCost| {
            let output = outputs.remove(&(cost.job, cost.name.clone()));
            Layer(cost, output)
        };
        layer_costs(&self.whole.jobs).into_iter().map(with_output).collect()
    }

    /// For each of the NPU's jobs, the bytes of each input and of each output of the graph that Vela compiled into it.
    /// There are none without [`Detail::LayerOutputs`], or in a runner.
    // Only for the Python module. It is no part of the library's interface.
    #[doc(hidden)]
    pub fn job_tensors(&self) -> impl Iterator<Item = (&[Vec<u8>], &[Vec<u8>])> {
        self.whole.job_tensors.iter().map(|job| (job.inputs.as_slice(), job.outputs.as_slice()))
    }

    /// The page of `emu npu run --html`.
    pub fn html(&self) -> String {
        show::layers_page(&self.model, &self.whole)
    }

    /// Its warnings, and in [`Verdict::report`] the figures of each operation.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }
}

impl fmt::Debug for Inference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inference")
            .field("outputs", &self.outputs())
            .field("cycles", &self.estimated_cycles())
            .field("verdict", &self.verdict)
            .finish()
    }
}

/// What [`Model::run_batch`](crate::Model::run_batch) gave.
#[derive(Clone, Debug)]
pub struct Batch {
    outputs: Vec<Vec<Vec<u8>>>,
    cycles: Vec<u64>,
    verdict: Verdict,
}

impl Batch {
    pub(crate) fn new(whole: inference::Inference) -> Self {
        let verdict = Verdict::new(Report::of_inference(&whole));
        let (outputs, cycles) = whole.samples.into_iter().map(|sample| (sample.outputs, sample.cycles)).unzip();
        Self { outputs, cycles, verdict }
    }

    /// For each sample, the bytes of each output.
    pub fn outputs(&self) -> &[Vec<Vec<u8>>] {
        &self.outputs
    }

    /// For each sample, an estimate of the NPU's cycles.
    pub fn estimated_cycles(&self) -> &[u64] {
        &self.cycles
    }

    /// The warnings of all samples. [`Verdict::report`] has their totals, and the operations of the last.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }
}

/// The operations of one layer of the source model. Without a debug database, each operation is a layer.
#[derive(Clone, Debug)]
pub struct Layer(LayerCost, Option<LayerOutput>);

impl Layer {
    /// The source operator, or else the NPU's operation.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The path of its PyTorch module, where the export has kept it.
    pub fn module(&self) -> Option<&str> {
        self.0.module.as_deref()
    }

    /// An estimate of the cycles from the end of what comes before it to its own end.
    pub fn estimated_cycles(&self) -> u64 {
        self.0.estimated_cycles
    }

    /// Its multiply-accumulates.
    pub fn macs(&self) -> u64 {
        self.0.macs
    }

    /// What limits it most: `mac`, `output`, `weight-decoder`, `sram` or `external`.
    pub fn bound(&self) -> String {
        self.0.bounds.limit()
    }

    /// Which of the inference's jobs it is in, from 0.
    pub fn job(&self) -> usize {
        self.0.job
    }

    /// With [`Detail::LayerOutputs`], the tensor that it finishes, in NHWC order, and its bytes. A layer has none if it
    /// writes only a part of one, or if the debug database does not say how its operations add up.
    pub fn output(&self) -> Option<(Tensor, &[u8])> {
        self.1.as_ref().map(|output| (Tensor(output.tensor.clone()), output.bytes.as_slice()))
    }
}

/// What [`Model::compare`](crate::Model::compare) gave. It displays as a table.
pub struct Comparison(pub(crate) show::Comparison);

impl Comparison {
    /// Whether every build is known to give the first one's outputs.
    pub fn outputs_agree(&self) -> bool {
        self.0.outputs_agree()
    }

    /// All its figures, as `emu npu compare --json` prints them.
    pub fn json(&self) -> String {
        json::to_text(&self.0).expect("it has only names as keys")
    }

    /// The page of `emu npu compare --html`.
    pub fn html(&self) -> String {
        self.0.html()
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text())
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Describes an input or an output of a [`Model`](crate::Model), or the output of a [`Layer`].
#[derive(Clone)]
pub struct Tensor(pub(crate) TensorInfo);

impl Tensor {
    /// Empty if the model's format has no names.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }

    /// Such as `int8` or `float32`; `8-bit integer` where the file does not say whether it is signed.
    pub fn element_type(&self) -> String {
        self.0.data_type.to_string()
    }

    /// The size of the whole tensor.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    /// The scale and the zero point of an integer tensor, where the file gives one of each.
    pub fn quantization(&self) -> Option<(f32, i64)> {
        self.0.quantization
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.describe())
    }
}
