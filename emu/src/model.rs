//! A compiled model on the NPU alone, with no firmware.

use std::fmt;
use std::path::Path;

use emu_base::files::InputFile;
use emu_base::{Cutoff, ErrorKind, StopReason};
use emu_models::inference::{InferenceConfig, LoadedModel};
use emu_models::model::TensorInfo;
use emu_session::report::Report;
use npu_model::Recording;

use crate::{Canceller, Error, Verdict};

/// A `.tflite` or `.npz` file from Vela, or a `.pte` file from ExecuTorch, that needs no CPU.
pub struct Model {
    loaded: LoadedModel,
    canceller: Canceller,
}

impl Model {
    /// Reads a model, and fits the NPU that it is compiled for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load(&InputFile::at(path.as_ref()))
    }

    /// Takes the contents of a model's file. Messages call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::load(&InputFile::from_bytes(name, bytes.into()))
    }

    fn load(file: &InputFile) -> Result<Self, Error> {
        let config = InferenceConfig { recording: Recording::Operations, ..InferenceConfig::default() };
        Ok(Self { loaded: LoadedModel::open(file, config).map_err(Error::wrap)?, canceller: Canceller::new() })
    }

    /// Uses at most this many host threads. The default, 0, is one for each core up to 8. Results are the same.
    #[must_use]
    pub fn threads(mut self, count: usize) -> Self {
        self.loaded.set_threads(count);
        self
    }

    /// Its NPU, such as `ethos-u85-256`.
    pub fn npu(&self) -> String {
        self.loaded.variant().to_string()
    }

    /// What [`Self::run`] takes, in order.
    pub fn inputs(&self) -> Vec<Tensor> {
        self.loaded.inputs.iter().cloned().map(Tensor).collect()
    }

    /// What it gives, in order.
    pub fn outputs(&self) -> Vec<Tensor> {
        self.loaded.outputs.iter().cloned().map(Tensor).collect()
    }

    /// Runs one inference from the model's first state. Tensors are raw little-endian values, last axis fastest.
    pub fn run(&mut self, inputs: &[impl AsRef<[u8]>]) -> Result<Inference, Error> {
        self.loaded.check_inputs(inputs).map_err(Error::wrap)?;
        if self.canceller.take() {
            return Err(Error::new(ErrorKind::Interrupted, "the inference was cancelled"));
        }
        let inference =
            self.loaded.infer(inputs, 1, Cutoff::new(None, self.canceller.0.clone())).map_err(Error::wrap)?;
        let verdict = Verdict::new(Report::of_inference(&inference));
        let kind = match inference.reason {
            StopReason::Exit => {
                return Ok(Inference { cycles: inference.job.cycles, outputs: inference.outputs, verdict });
            }
            StopReason::Interrupted => {
                self.canceller.take();
                ErrorKind::Interrupted
            }
            StopReason::Unmodelled => ErrorKind::Unmodelled,
            _ => ErrorKind::Stopped,
        };
        Err(Error::new(kind, format!("the inference did not finish: {verdict}")))
    }

    /// For stopping an inference from another thread, between two of its operations.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("npu", &self.npu())
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish()
    }
}

/// What one run of a [`Model`] gave.
#[derive(Clone, Debug)]
pub struct Inference {
    outputs: Vec<Vec<u8>>,
    cycles: u64,
    verdict: Verdict,
}

impl Inference {
    /// The bytes of each output.
    pub fn outputs(&self) -> &[Vec<u8>] {
        &self.outputs
    }

    /// An estimate of the NPU's cycles.
    pub fn estimated_cycles(&self) -> u64 {
        self.cycles
    }

    /// Its warnings, and in [`Verdict::report`] the figures of each operation.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }
}

/// Describes an input or an output of a [`Model`].
#[derive(Clone)]
pub struct Tensor(TensorInfo);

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

    /// The scale and the zero point, where the file gives one of each.
    pub fn quantization(&self) -> Option<(f32, i64)> {
        self.0.quantization
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.describe())
    }
}
