//! A compiled model, on the NPU alone or in a runner.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use emu_base::files::InputFile;
use emu_base::finding::Code;
use emu_base::{CancelCondition, Cutoff, ErrorKind, StopReason, json};
use emu_models::difference::Tolerance;
use emu_models::inference::{self, InferenceConfig, LoadedModel};
use emu_models::model::runner::MemoryMode;
use emu_models::model::{ModelFile, ModelSource, system};
use emu_models::operations::Layers;
use emu_models::show;
use emu_session::report::Report;
use emu_session::runner::{RunnerConfig, open_model};
use npu_model::{MemoryTiming, Recording};

use crate::{Batch, Canceller, Comparison, Detail, Error, Inference, Tensor, Verdict, cancel};

/// All that can be said about a model before it is opened. Start from [`Model::options`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelOptions {
    method: Option<String>,
    external: Vec<InputFile>,
    runner: Option<InputFile>,
    platform: Option<PathBuf>,
    debug_files: Vec<PathBuf>,
    memory: Option<String>,
    memory_mode: Option<String>,
    allowed: Vec<Code>,
    is_for_timing: bool,
    cancel_condition: Option<CancelCondition>,
}

impl ModelOptions {
    /// Takes this method of an ExecuTorch program, and not `forward`.
    pub fn method(mut self, name: &str) -> Self {
        self.method = Some(name.to_owned());
        self
    }

    /// Adds a `.ptd` file with data that the program leaves out.
    pub fn external(mut self, path: impl AsRef<Path>) -> Self {
        self.external.push(InputFile::at(path.as_ref()));
        self
    }

    /// Runs the model in this firmware: Arm's inference runner, or ExecuTorch's semihosting one. It starts once.
    /// Given the folder of the runners in Arm's wheel, a model takes the one that suits it, if it needs one.
    pub fn runner(mut self, path: impl AsRef<Path>) -> Self {
        self.runner = Some(InputFile::at(path.as_ref()));
        self
    }

    /// The runner's platform. The default is the one that it fits.
    pub fn platform(mut self, name_or_path: impl AsRef<Path>) -> Self {
        self.platform = Some(name_or_path.as_ref().to_owned());
        self
    }

    /// Names the layers from Vela's debug database. It also takes the `.tosa` and `debug.json` that go with one.
    pub fn debug_db(mut self, path: impl AsRef<Path>) -> Self {
        self.debug_files.push(path.as_ref().to_owned());
        self
    }

    /// The memory system that cycle estimates assume, such as `u85-mid`.
    pub fn memory(mut self, profile: &str) -> Self {
        self.memory = Some(profile.to_owned());
        self
    }

    /// The memory mode that the model was compiled for: `sram-only`, `shared-sram` or `dedicated-sram`.
    pub fn memory_mode(mut self, mode: &str) -> Self {
        self.memory_mode = Some(mode.to_owned());
        self
    }

    /// Silences the findings with this code, so that an error among them does not fail a run.
    pub fn allow(mut self, code: Code) -> Self {
        self.allowed.push(code);
        self
    }

    /// Takes a model whose CPU operators have no runner, so that [`Model::compare`] can time its command streams.
    /// Such a model gives no outputs.
    pub fn for_timing(mut self, is_on: bool) -> Self {
        self.is_for_timing = is_on;
        self
    }

    /// Asks `condition` at each NPU operation and while a runner runs, on each thread that has a sample. While it is
    /// true, calls end as after [`Canceller::cancel`].
    pub fn cancel_when(mut self, condition: impl Fn() -> bool + Send + Sync + RefUnwindSafe + 'static) -> Self {
        self.cancel_condition = cancel::condition(condition);
        self
    }

    /// Reads the model.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Model, Error> {
        self.load(InputFile::at(path.as_ref())).map_err(Error::wrap)
    }

    /// Takes the contents of the model's file. Messages call it `name`.
    pub fn open_bytes(self, name: &str, bytes: impl Into<Vec<u8>>) -> Result<Model, Error> {
        self.load(InputFile::from_bytes(name, bytes.into())).map_err(Error::wrap)
    }

    fn load(self, file: InputFile) -> Result<Model, emu_base::Error> {
        let profiles = MemoryTiming::PROFILES.iter().map(|profile| profile.0);
        let modes = MemoryMode::ALL.map(MemoryMode::name);
        let mode_named = |name: &str| MemoryMode::ALL.into_iter().find(|mode| mode.name() == name);
        let config = InferenceConfig {
            recording: Recording::Operations,
            layers: Layers::read(&self.debug_files)?,
            memory: look_up("memory profile", self.memory, system::profile, profiles)?,
            memory_mode: look_up("memory mode", self.memory_mode, mode_named, modes)?,
            allowed: self.allowed,
            ..InferenceConfig::default()
        };
        if self.platform.is_some() && self.runner.is_none() {
            return Err(emu_base::Error::usage("only a runner has a platform", "name a runner, or no platform"));
        }
        let source = ModelSource { file, method: self.method, external: self.external };
        let runner = self.runner.map(|firmware| RunnerConfig { firmware, platform: self.platform });
        let canceller = Canceller::new();
        let cutoff = Cutoff { condition: self.cancel_condition, ..Cutoff::new(None, canceller.0.clone()) };
        let loaded = match runner {
            None if self.is_for_timing => LoadedModel::open_streams(ModelFile::open(&source)?, config)?,
            _ => open_model(&source, runner.as_ref(), config, &cutoff)?,
        };
        Ok(Model { loaded: loaded.into(), canceller, cutoff })
    }
}

fn look_up<'a, T>(
    what: &str,
    name: Option<String>,
    find: impl Fn(&str) -> Option<T>,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Option<T>, emu_base::Error> {
    let Some(name) = name else { return Ok(None) };
    let help = format!("name one of {}", names.into_iter().collect::<Vec<_>>().join(", "));
    find(&name).map(Some).ok_or_else(|| emu_base::Error::usage(format!("there is no {what} `{name}`"), help))
}

/// A `.tflite` or `.npz` file from Vela, or a `.pte` or `.bpte` file from ExecuTorch.
pub struct Model {
    /// A runner's machine cannot be shared among threads, but a `Model` can.
    loaded: Mutex<LoadedModel>,
    canceller: Canceller,
    cutoff: Cutoff,
}

/// Opening and describing.
impl Model {
    /// Reads a model that needs no CPU but to quantize and dequantize, and fits the NPU that it is compiled for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::options().open(path)
    }

    /// Takes the contents of a model's file. Messages call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::options().open_bytes(name, bytes)
    }

    /// For a method, external data, a runner, the names of layers or another memory system.
    pub fn options() -> ModelOptions {
        ModelOptions::default()
    }

    /// Uses at most this many host threads. The default, 0, is one for each core up to 8. Results are the same.
    #[must_use]
    pub fn threads(mut self, count: usize) -> Self {
        self.loaded_mut().config.threads = count;
        self
    }

    /// Makes each inference start from the state that the one before has left, as a streaming model needs.
    #[must_use]
    pub fn keep_state(mut self, is_on: bool) -> Self {
        self.loaded_mut().config.keeps_state = is_on;
        self
    }

    /// How much the runs from now on keep.
    pub fn set_detail(&mut self, detail: Detail) {
        self.loaded_mut().config.recording = match detail {
            Detail::Totals => Recording::Off,
            Detail::Layers => Recording::Operations,
            Detail::LayerOutputs => Recording::Outputs,
        };
    }

    /// Its NPU, such as `ethos-u85-256`.
    pub fn npu(&self) -> String {
        self.read(|loaded| loaded.variant().map(|variant| variant.to_string()).unwrap_or_default())
    }

    /// What [`Self::run`] takes, in order.
    pub fn inputs(&self) -> Vec<Tensor> {
        self.read(|loaded| loaded.model.inputs.iter().cloned().map(Tensor).collect())
    }

    /// What it gives, in order.
    pub fn outputs(&self) -> Vec<Tensor> {
        self.read(|loaded| loaded.model.outputs.iter().cloned().map(Tensor).collect())
    }

    /// The names of an ExecuTorch program's methods. Other models have none.
    pub fn methods(&self) -> Vec<String> {
        self.read(|loaded| {
            let methods = loaded.model.program.iter().flat_map(|program| &program.methods);
            methods.map(|method| method.name.clone()).collect()
        })
    }

    /// The JSON of `emu npu info`, for this method.
    pub fn info(&self) -> String {
        let info = self.read(|loaded| show::Info::new(&loaded.model).with_method(&loaded.model));
        json::to_text(&info).expect("it has only names as keys")
    }

    fn read<T>(&self, look: impl FnOnce(&LoadedModel) -> T) -> T {
        look(&self.loaded.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn loaded_mut(&mut self) -> &mut LoadedModel {
        self.loaded.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Running. Tensors are raw little-endian values in the order of their shapes, last axis fastest.
impl Model {
    /// Runs one inference, from the model's first state unless [`Self::keep_state`] is on.
    pub fn run(&mut self, inputs: &[impl AsRef<[u8]>]) -> Result<Inference, Error> {
        let inference = self.infer(&[inputs.iter().map(AsRef::as_ref).collect()])?;
        Ok(Inference::new(self.loaded_mut().path.clone(), inference))
    }

    /// Runs an inference for each sample, shared among threads, or in order if [`Self::keep_state`] is on.
    pub fn run_batch<Bytes: AsRef<[u8]>>(&mut self, samples: &[impl AsRef<[Bytes]>]) -> Result<Batch, Error> {
        let samples: Vec<_> =
            samples.iter().map(|inputs| inputs.as_ref().iter().map(AsRef::as_ref).collect()).collect();
        self.infer(&samples).map(Batch::new)
    }

    /// The same for a part of a batch that is too large to hold at once. Messages number its samples from `first`.
    // Only for the Python module. It is no part of the library's interface.
    #[doc(hidden)]
    pub fn run_batch_part<Bytes: AsRef<[u8]>>(
        &mut self,
        first: usize,
        samples: &[impl AsRef<[Bytes]>],
    ) -> Result<Batch, Error> {
        self.loaded_mut().config.first_sample = Some(first);
        let batch = self.run_batch(samples);
        self.loaded_mut().config.first_sample = None;
        batch
    }

    /// Makes the next inference start from the model's first state.
    pub fn reset_state(&mut self) {
        self.loaded_mut().reset_state();
    }

    /// Checks a `.bpte`'s test cases. A float may be off by `absolute + relative * |expected|`; ExecuTorch takes 0.01
    /// for both.
    pub fn check_test_cases(&mut self, absolute: f64, relative: f64) -> Result<Verdict, Error> {
        self.check_is_whole()?;
        let cutoff = self.cutoff()?;
        let checked = self.loaded_mut().check_test_cases(Tolerance { absolute, relative }, cutoff);
        let (inference, _) = checked.map_err(Error::wrap)?;
        self.canceller.take();
        Ok(Verdict::new(Report::of_inference(&inference)))
    }

    /// Sets builds of a model side by side, as `emu npu compare` does. They run on the files of `inputs`, or with none
    /// on the same pseudo-random values.
    pub fn compare(models: &mut [Model], inputs: &[PathBuf], clock_hz: u64) -> Result<Comparison, Error> {
        let mut comparison = show::Comparison::new(clock_hz.max(1));
        for model in models {
            let cutoff = model.cutoff()?;
            let loaded = model.loaded_mut();
            let recording = std::mem::replace(&mut loaded.config.recording, Recording::Operations);
            let added = comparison.add(loaded, inputs, &cutoff).map(drop);
            loaded.config.recording = recording;
            model.canceller.take();
            added.map_err(Error::wrap)?;
        }
        Ok(Comparison(comparison))
    }

    /// For stopping an inference from another thread, between two of its operations.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    fn cutoff(&self) -> Result<Cutoff, Error> {
        if self.canceller.take() {
            return Err(Error::new(ErrorKind::Interrupted, "the inference was cancelled"));
        }
        Ok(self.cutoff.clone())
    }

    fn check_is_whole(&mut self) -> Result<(), Error> {
        if self.loaded_mut().is_whole() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Usage, "the model needs a runner for its outputs, and was opened only for timing"))
    }

    fn infer(&mut self, samples: &[Vec<&[u8]>]) -> Result<inference::Inference, Error> {
        self.check_is_whole()?;
        let cutoff = self.cutoff()?;
        let inference = self.loaded_mut().infer(samples, 1, cutoff).map_err(Error::wrap)?;
        let kind = match inference.reason {
            _ if inference.status == 0 => return Ok(inference),
            StopReason::Interrupted => {
                self.canceller.take();
                ErrorKind::Interrupted
            }
            StopReason::Unmodelled => ErrorKind::Unmodelled,
            _ => ErrorKind::Stopped,
        };
        let verdict = Verdict::new(Report::of_inference(&inference));
        Err(Error::new(kind, format!("the inference did not finish: {verdict}")))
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
