//! The files that a run of a model leaves. Each is written whole or not at all.

use std::path::PathBuf;

use emu_base::{Error, StopReason, files, status};
use npu_model::Recording;

use super::{Inference, LoadedModel};
use crate::operations::{OperationDump, PmuTrace};
use crate::show;
use crate::tensor_file::{self, Stacking};

#[derive(Default)]
pub struct InferenceFiles {
    /// One for each output, or none.
    pub outputs: Vec<PathBuf>,
    pub dump: Option<PathBuf>,
    pub pmu_trace: Option<PathBuf>,
    pub html: Option<PathBuf>,
}

impl InferenceFiles {
    /// What they need of each operation.
    pub fn recording(&self) -> Recording {
        match self.dump {
            Some(_) => Recording::Outputs,
            None if self.pmu_trace.is_some() || self.html.is_some() => Recording::Operations,
            None => Recording::Off,
        }
    }

    /// Fails now for a file that cannot be written, and starts the dump.
    pub fn prepare(&self) -> Result<Option<OperationDump>, Error> {
        for path in self.outputs.iter().chain(&self.pmu_trace).chain(&self.html) {
            files::check_writable(path)?;
        }
        self.dump.as_deref().map(OperationDump::create).transpose()
    }

    /// A file that cannot be written turns success into a failure.
    pub fn write(
        &self,
        model: &LoadedModel,
        inference: &mut Inference,
        stacking: Stacking,
        dump: Option<OperationDump>,
    ) {
        if let Err(error) = self.try_write(model, inference, stacking, dump) {
            inference.findings.add_ending(error.to_host_failure());
            if inference.status == 0 {
                inference.reason = StopReason::HostFailure;
                inference.status = status::HOST_FAILURE;
            }
        }
    }

    fn try_write(
        &self,
        model: &LoadedModel,
        inference: &mut Inference,
        stacking: Stacking,
        dump: Option<OperationDump>,
    ) -> Result<(), Error> {
        if inference.reason == StopReason::Interrupted {
            return Ok(());
        }
        let has_outputs = !inference.samples.is_empty();
        if has_outputs {
            for (index, (path, tensor)) in self.outputs.iter().zip(&model.model.outputs).enumerate() {
                let samples: Vec<_> = inference.samples.iter().map(|sample| &*sample.outputs[index]).collect();
                tensor_file::write(path, &stacking.of(tensor), &samples.concat())?;
            }
        }
        if let Some(mut dump) = dump {
            for labelled in &inference.jobs {
                dump.add(&labelled.job, &labelled.layers);
            }
            inference.findings.extend(dump.finish()?);
        }
        if let Some(path) = &self.pmu_trace {
            let mut trace = PmuTrace::default();
            for labelled in &inference.jobs {
                trace.add(&labelled.job);
            }
            inference.findings.extend(trace.write(path)?);
        }
        if let Some(path) = &self.html
            && has_outputs
        {
            files::write(path, show::layers_page(&model.path, inference).as_bytes())?;
        }
        Ok(())
    }
}
