//! A compiled model on an NPU of its own, from its file to its outputs.

use std::path::{Path, PathBuf};
use std::time::Instant;

use emu_base::files::InputFile;
use emu_base::finding::{Code, Finding, Findings};
use emu_base::{Cutoff, Error, ErrorKind, StopReason, status};
use npu_model::{Family, FaultKind, Job, Kernels, MemoryTiming, Options, Recording, Variant};

use crate::model::runner::{MemoryMode, Runner};
use crate::model::{Format, Model, TensorInfo};
use crate::operations::OperationDump;
use crate::outcome::{NpuTotals, job_findings};
use crate::tensor_file;

/// What is not set is chosen to suit the model.
#[derive(Clone, Debug, Default)]
pub struct InferenceConfig {
    /// 0 is one for each core.
    pub threads: usize,
    pub reference_kernels: bool,
    pub memory: Option<MemoryTiming>,
    pub memory_mode: Option<MemoryMode>,
    /// What is kept of an inference's operations.
    pub recording: Recording,
    /// The findings that the user has silenced.
    pub allowed: Vec<Code>,
}

/// A model that needs no CPU, ready to run.
pub struct LoadedModel {
    path: PathBuf,
    config: InferenceConfig,
    runner: Runner,
    has_run: bool,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
}

/// What running a model came to.
pub struct Inference {
    pub variant: Variant,
    /// The last one.
    pub job: Job,
    pub totals: NpuTotals,
    pub reason: StopReason,
    /// The exit status of `emu npu run`.
    pub status: u8,
    pub findings: Findings,
    /// The bytes of each output; none after a fault.
    pub outputs: Vec<Vec<u8>>,
}

impl LoadedModel {
    pub fn open(file: &InputFile, config: InferenceConfig) -> Result<Self, Error> {
        let mut model = Model::open_compiled(file)?;
        check_npu_only(&file.path, &model)?;
        let part = model.parts.remove(0);
        let mode = config.memory_mode.unwrap_or(MemoryMode::likeliest(&part));
        if mode == MemoryMode::DedicatedSram && part.variant.family() == Family::U55 {
            let problem = "the U55 cannot write external memory, so it has no dedicated-sram mode";
            return Err(Error::new(ErrorKind::Usage, problem));
        }
        let mut options = Options::default();
        options.threads = config.threads;
        options.kernels = if config.reference_kernels { Kernels::Reference } else { Kernels::Fastest };
        options.memory_timing = config.memory.unwrap_or(MemoryTiming::typical(part.variant));
        let mut runner = Runner::new(part, mode, options).map_err(|error| error.in_file(&file.path))?;
        let used_inputs = model.inputs.iter().filter(|input| input.place.is_some());
        for tensor in used_inputs.chain(&model.outputs) {
            runner.tensor(tensor).map_err(|error| error.in_file(&file.path))?;
        }
        let Model { inputs, outputs, .. } = model;
        Ok(Self { path: file.path.clone(), config, runner, has_run: false, inputs, outputs })
    }

    pub fn set_threads(&mut self, threads: usize) {
        self.runner.options_mut().threads = threads;
    }

    pub fn variant(&self) -> Variant {
        self.runner.npu.variant()
    }

    /// Reads a raw or `.npy` file for each input, or none at all.
    pub fn read_inputs(&self, paths: &[PathBuf]) -> Result<Vec<Vec<u8>>, Error> {
        self.check_file_count("input", paths, &self.inputs)?;
        let files = paths.iter().zip(&self.inputs).enumerate();
        files.map(|(index, (path, tensor))| tensor_file::read(path, index, tensor)).collect()
    }

    /// Fails unless there is a file for each output, or none at all.
    pub fn check_output_files(&self, paths: &[PathBuf]) -> Result<(), Error> {
        self.check_file_count("output", paths, &self.outputs)
    }

    fn check_file_count(&self, role: &str, paths: &[PathBuf], tensors: &[TensorInfo]) -> Result<(), Error> {
        if paths.is_empty() || paths.len() == tensors.len() {
            return Ok(());
        }
        let problem = format!("has {} {role}s, but {} --{role} files were given", tensors.len(), paths.len());
        let list = tensors.iter().enumerate().map(|(index, tensor)| format!("{role} {index}: {}", tensor.describe()));
        let error = Error::in_file(ErrorKind::Usage, &self.path, problem).with_notes(list);
        Err(error.with_help(format!("give one --{role} for each, in that order")))
    }

    /// Fails unless there are the right number of bytes for each input.
    pub fn check_inputs(&self, inputs: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        if inputs.len() != self.inputs.len() {
            let problem = format!("has {} inputs, but {} were given", self.inputs.len(), inputs.len());
            return Err(Error::in_file(ErrorKind::Usage, &self.path, problem));
        }
        for (index, (bytes, tensor)) in inputs.iter().zip(&self.inputs).enumerate() {
            let length = bytes.as_ref().len() as u64;
            if length != tensor.bytes() {
                let problem = format!("input {index} is {}, but {length} bytes were given", tensor.describe());
                return Err(Error::usage(problem, "give the raw little-endian values, last axis fastest"));
            }
        }
        Ok(())
    }

    /// Runs `times` whole inferences, each from the model's first state, or up to a fault. With no inputs they are zeros.
    pub fn infer(&mut self, inputs: &[impl AsRef<[u8]>], times: u64, cutoff: Cutoff) -> Result<Inference, Error> {
        let mut findings = Findings::allowing(&self.config.allowed);
        if inputs.is_empty() && !self.inputs.is_empty() {
            findings.add(Finding::warning(Code::NpuNoInput, "no --input was given, so every input byte is 0"));
        } else {
            self.check_inputs(inputs)?;
        }
        self.runner.set_cutoff(cutoff);
        let mut totals = NpuTotals::default();
        let job = loop {
            // Every inference does the same, so the first shows a fault and the last is the one to record.
            let is_last = totals.jobs + 1 >= times;
            let recording = if is_last || totals.jobs == 0 { self.config.recording } else { Recording::Off };
            let start = Instant::now();
            let job = self.run_once(inputs, recording)?;
            totals.add(&job);
            tracing::info!("inference {} took {:.3} ms of host time", totals.jobs, start.elapsed().as_secs_f64() * 1e3);
            if is_last || job.fault.is_some() {
                break job;
            }
        };
        findings.extend(job_findings(&job));
        let outputs = if job.fault.is_none() { self.copy_outputs()? } else { Vec::new() };
        let (reason, status) = ending(&job);
        Ok(Inference { variant: self.variant(), job, totals, reason, status, findings, outputs })
    }

    fn run_once(&mut self, inputs: &[impl AsRef<[u8]>], recording: Recording) -> Result<Job, Error> {
        if self.has_run {
            self.runner.reset_state();
        }
        self.has_run = true;
        for (tensor, bytes) in self.inputs.iter().zip(inputs) {
            if tensor.place.is_some() {
                let memory = self.runner.tensor(tensor).map_err(|error| error.in_file(&self.path))?;
                memory.copy_from_slice(bytes.as_ref());
            }
        }
        self.runner.options_mut().recording = recording;
        Ok(self.runner.run())
    }

    fn copy_outputs(&mut self) -> Result<Vec<Vec<u8>>, Error> {
        let mut outputs = Vec::new();
        for tensor in &self.outputs {
            outputs.push(self.runner.tensor(tensor).map_err(|error| error.in_file(&self.path))?.to_vec());
        }
        Ok(outputs)
    }

    /// Writes the outputs to `paths`, and completes the dump. A file that cannot be written turns success into a failure.
    pub fn write_files(&self, inference: &mut Inference, paths: &[PathBuf], dump: Option<OperationDump>) {
        if let Err(error) = self.try_write_files(inference, paths, dump) {
            inference.findings.add_ending(error.to_host_failure());
            if inference.status == 0 {
                inference.reason = StopReason::HostFailure;
                inference.status = status::HOST_FAILURE;
            }
        }
    }

    fn try_write_files(
        &self,
        inference: &mut Inference,
        paths: &[PathBuf],
        dump: Option<OperationDump>,
    ) -> Result<(), Error> {
        for ((path, tensor), bytes) in paths.iter().zip(&self.outputs).zip(&inference.outputs) {
            tensor_file::write(path, tensor, bytes)?;
        }
        if let Some(mut dump) = dump
            && inference.reason != StopReason::Interrupted
        {
            dump.add(&inference.job);
            inference.findings.extend(dump.finish()?);
        }
        Ok(())
    }
}

fn ending(job: &Job) -> (StopReason, u8) {
    match job.fault.as_ref().map(|fault| fault.kind) {
        None => (StopReason::Exit, 0),
        Some(FaultKind::Unsupported) => (StopReason::Unmodelled, status::UNMODELLED),
        Some(FaultKind::Limit) => (StopReason::NpuLimit, status::STUCK_OR_LIMIT),
        Some(FaultKind::Cancelled) => (StopReason::Interrupted, status::INTERRUPTED),
        Some(_) => (StopReason::Fault, status::FAULT),
    }
}

/// Fails, with a command that would run it, if the model needs a CPU.
fn check_npu_only(path: &Path, model: &Model) -> Result<(), Error> {
    let problem = match (&model.cpu_operators[..], model.parts.len()) {
        ([], 1) => return Ok(()),
        ([], parts) => format!("has {parts} command streams, which a CPU must start in turn"),
        (operators, _) => format!("has operators that run on the CPU: {}", operators.join(", ")),
    };
    let variant = model.parts[0].variant;
    let platform = if variant.family() == Family::U85 { "320" } else { "300" };
    let runtime = if model.format == Format::Pte { "ExecuTorch" } else { "TFLite Micro" };
    let output_bytes = model.outputs.iter().map(TensorInfo::bytes).fold(0, u64::saturating_add);
    let help = format!(
        "run it in firmware, such as Arm's {runtime} runner for Corstone-{platform} from the PyPI wheel mlia-ethos-u:\n    \
         emu run RUNNER.axf --platform corstone{platform} --npu {variant} --data {}@0x90000000 \
         --data INPUT.bin@0x92000000 --dump OUTPUT.bin@0x93000000,{output_bytes}",
        path.display()
    );
    Err(Error::in_file(ErrorKind::Model, path, problem).with_help(help))
}
