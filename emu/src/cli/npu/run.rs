//! `emu npu run`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use npu_model::{Family, FaultKind, Job, Kernels, MemoryTiming, Options, Recording};

use super::{about, tensors};
use crate::cli::named_files::{NamedFiles, Use};
use crate::cli::{Failure, Outcome, supervise, terminal};
use crate::diagnostic::Diagnostic;
use crate::files::{self, FileError};
use crate::model::runner::{MemoryMode, Runner};
use crate::model::{Format, Model, TensorInfo};
use crate::npu_outcome::{NpuTotals, fault_diagnostic, hazard_diagnostic};
use crate::npu_view::{Dump, OperationReport, operation_table};
use crate::report::{NpuReport, Report};
use crate::session::status;

const EXAMPLES: &str = "\
Examples:
  emu npu run model_vela.tflite --input image.npy --output scores.npy
  emu npu run model.pte --stats --memory u85-mid

Exit status:
  0 done; 2 bad usage or input; 122 output cannot be written; 123 an NPU fault; 124 it reached a limit;
  125 it needs something that is not modelled";

/// Run a compiled model, on the NPU that its file names
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// A .tflite or .npz file from Vela, or a .pte file from ExecuTorch
    model: PathBuf,
    /// A raw or .npy file for each input, in order; with none, the inputs are zeros
    #[arg(long, short, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// A raw or .npy file for each output, in order; with none, the first values are shown
    #[arg(long, short, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Use at most N host threads [default: one for each core, up to 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Run N whole inferences, each from the model's first state
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    repeat: u64,
    /// Show each operation's estimated cycles, its beats and what bounds it
    #[arg(long)]
    stats: bool,
    /// The memory system that the cycle estimate assumes [default: the one typical of the NPU]
    #[arg(long, value_name = "PROFILE", value_parser = memory_profile())]
    memory: Option<MemoryTiming>,
    /// The memory mode that the model was compiled for [default: dedicated-sram if it has a fast scratch area, else shared-sram]
    #[arg(long, value_name = "MODE")]
    memory_mode: Option<MemoryMode>,
    /// Compute with the plain reference kernels, which give the same bytes slowly
    #[arg(long)]
    reference: bool,
    /// Save each operation's output and the address ranges that it used
    #[arg(long, value_name = "DIRECTORY")]
    dump_ops: Option<PathBuf>,
    /// Write the result, counts, operations and findings as JSON, also when the run fails
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

pub fn memory_profile() -> impl TypedValueParser<Value = MemoryTiming> {
    let profiles = || MemoryTiming::PROFILES.iter();
    PossibleValuesParser::new(profiles().map(|profile| profile.0))
        .map(move |name| profiles().find(|profile| profile.0 == name).map(|profile| profile.1).unwrap_or_default())
}

impl Run {
    pub fn execute(self) -> Outcome {
        let files = NamedFiles::default().with(Use::Read, self.input.iter().chain([&self.model]));
        files.with(Use::Written, self.output.iter().chain(&self.report)).check()?;
        self.run().map_err(|failure| failure.reported_to(self.report.as_deref()))
    }

    fn run(&self) -> Outcome {
        let mut model = super::load(&self.model)?;
        check_npu_only(&self.model, &model)?;
        let part = model.parts.remove(0);
        let variant = part.variant;
        let mut options = Options::default();
        options.threads = self.threads.map_or(0, usize::from);
        options.kernels = if self.reference { Kernels::Reference } else { Kernels::Fastest };
        options.memory_timing = self.memory.unwrap_or(MemoryTiming::typical(variant));
        let mode = self.memory_mode.unwrap_or(MemoryMode::likeliest(&part));
        if mode == MemoryMode::DedicatedSram && variant.family() == Family::U55 {
            return Err(Failure::new("the U55 cannot write external memory, so it has no dedicated-sram mode"));
        }
        let mut runner = Runner::new(part, mode, options).map_err(|error| about(&self.model, error))?;
        for tensor in model.inputs.iter().filter(|input| input.place.is_some()).chain(&model.outputs) {
            runner.tensor(tensor).map_err(|error| about(&self.model, error))?;
        }

        self.check_count("input", &self.input, &model.inputs)?;
        self.check_count("output", &self.output, &model.outputs)?;
        let inputs = self.input.iter().zip(&model.inputs).enumerate();
        let inputs: Vec<_> =
            inputs.map(|(i, (path, tensor))| tensors::read(path, i, tensor)).collect::<Result<_, _>>()?;
        self.output.iter().chain(&self.report).try_for_each(|path| files::check_writable(path))?;
        let dump = self.dump_ops.as_deref().map(Dump::create).transpose()?;

        let mut findings = Vec::new();
        if inputs.is_empty() && !model.inputs.is_empty() {
            findings.push(Diagnostic::warning("npu-no-input", "no --input was given, so every input byte is 0"));
        }
        runner.set_cutoff(supervise::cutoff(None));
        let (job, totals) = self.infer(&mut runner, &model.inputs, &inputs)?;
        findings.extend(job.hazards.iter().map(hazard_diagnostic).chain(job.fault.as_ref().map(fault_diagnostic)));
        let (mut reason, mut status) = match job.fault.as_ref().map(|fault| fault.kind) {
            None => ("exit", 0),
            Some(FaultKind::Unsupported) => ("unmodelled", status::UNMODELLED),
            Some(FaultKind::Limit) => ("npu-limit", status::STUCK_OR_LIMIT),
            Some(FaultKind::Cancelled) => ("interrupted", status::INTERRUPTED),
            Some(_) => ("fault", status::FAULT),
        };
        let dump = dump.filter(|_| status != status::INTERRUPTED);
        if let Err(error) = self.write_files(&mut runner, &model.outputs, &job, dump, &mut findings) {
            findings.push(Diagnostic::error("host-failure", error.to_string()));
            (reason, status) = if status == 0 { ("host-failure", status::HOST_FAILURE) } else { (reason, status) };
        }
        findings.retain(|finding| !finding.is_silenced_by_environment());
        findings.iter().for_each(terminal::say);
        if let Some(path) = &self.report {
            let mut report = Report::new(reason, status, &findings);
            let operations = job.operations.iter().enumerate();
            let operations = operations.map(|(i, operation)| OperationReport::new(totals.jobs - 1, i, operation));
            report.npu = NpuReport { operations: Some(operations.collect()), ..NpuReport::new(variant, totals) };
            report.write(path).map_err(|error| Failure::from(error).with_status(status::HOST_FAILURE))?;
        }
        if self.stats {
            terminal::print(operation_table(&job))?;
        } else if self.output.is_empty() && job.fault.is_none() {
            for (index, tensor) in model.outputs.iter().enumerate() {
                terminal::print(tensors::preview(index, tensor, runner.tensor(tensor)?))?;
            }
        }
        Ok(status)
    }

    fn check_count(&self, role: &str, files: &[PathBuf], tensors: &[TensorInfo]) -> Result<(), Failure> {
        if files.is_empty() || files.len() == tensors.len() {
            return Ok(());
        }
        let list: String =
            tensors.iter().enumerate().map(|(i, t)| format!("\n  {role} {i}: {}", t.describe())).collect();
        let counts = format!("has {} {role}s, but {} --{role} files were given", tensors.len(), files.len());
        Err(about(&self.model, format_args!("{counts}{list}\n  help: give one --{role} for each, in that order")))
    }

    /// Runs every inference, or up to a fault, and gives the last one's job.
    fn infer(
        &self,
        runner: &mut Runner,
        tensors: &[TensorInfo],
        inputs: &[Vec<u8>],
    ) -> Result<(Job, NpuTotals), Failure> {
        let mut totals = NpuTotals::default();
        loop {
            // Every inference does the same, so the first shows a fault and the last is the one to record.
            let is_last = totals.jobs + 1 == self.repeat;
            runner.options_mut().recording = match (is_last || totals.jobs == 0, &self.dump_ops) {
                (true, Some(_)) => Recording::Outputs,
                (true, None) if self.stats || self.report.is_some() => Recording::Operations,
                _ => Recording::Off,
            };
            let start = Instant::now();
            for (tensor, bytes) in tensors.iter().zip(inputs).filter(|(tensor, _)| tensor.place.is_some()) {
                runner.tensor(tensor)?.copy_from_slice(bytes);
            }
            let job = runner.run();
            totals.add(&job);
            tracing::info!("inference {} took {:.3} ms of host time", totals.jobs, start.elapsed().as_secs_f64() * 1e3);
            if is_last || job.fault.is_some() {
                return Ok((job, totals));
            }
            runner.reset_state();
        }
    }

    fn write_files(
        &self,
        runner: &mut Runner,
        outputs: &[TensorInfo],
        job: &Job,
        dump: Option<Dump>,
        findings: &mut Vec<Diagnostic>,
    ) -> Result<(), FileError> {
        for (path, tensor) in self.output.iter().zip(outputs).filter(|_| job.fault.is_none()) {
            // Every output was found to have a place before the run.
            tensors::write(path, tensor, runner.tensor(tensor).unwrap_or_default())?;
        }
        if let Some(mut dump) = dump {
            dump.add(job);
            findings.extend(dump.finish()?);
        }
        Ok(())
    }
}

/// Fails, with a command that would run it, if the model needs a CPU.
fn check_npu_only(path: &Path, model: &Model) -> Result<(), Failure> {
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
    Err(about(path, format_args!("{problem}\n  help: {help}")))
}
