//! The inference runner of Arm's ML Embedded Evaluation Kit, which finds its model and its inputs in memory.

use std::borrow::Cow;

use emu_base::files::InputFile;
use emu_base::units::Bytes;
use emu_base::{Error, ErrorKind};
use emu_models::model::pools::total;
use emu_models::model::{ModelFile, TensorInfo};

use super::{Drive, Failure, Protocol, has_text};
use crate::config::{Config, Data};
use crate::image::Image;

// The kit's defaults on every platform. The runner prints the addresses that it uses, and is held to these.
const MODEL: u32 = 0x9000_0000;
const INPUTS: u32 = 0x9200_0000;
const OUTPUTS: u32 = 0x9300_0000;
const MODEL_ROOM: u64 = 32 << 20;
const TENSOR_ROOM: u64 = 16 << 20;

/// `arm::app::RunInferenceHandler`, which copies the inputs in, runs the model and copies the outputs out.
const HANDLER: &str = "_ZN3arm3app19RunInferenceHandlerE";
/// What a call of it sets.
const CALL_REGISTERS: [&str; 3] = ["r0", "lr", "pc"];

#[derive(Clone)]
pub(super) struct EvaluationKit {
    handler: u32,
    /// The values of [`CALL_REGISTERS`] at its first instruction.
    call: [u64; 3],
    output_sizes: Vec<usize>,
}

fn handler(image: &Image) -> Option<u32> {
    // A compiler may split off a part of it, whose name then has a suffix after a dot.
    let is_it = |name: &str| name.starts_with(HANDLER) && !name.contains('.');
    image.symbols().iter().find(|symbol| is_it(&symbol.name)).map(|symbol| symbol.address)
}

impl EvaluationKit {
    pub fn is_in(image: &Image) -> bool {
        handler(image).is_some() && has_text(image, "input tensor/s populated with")
    }

    pub fn new(image: &Image, file: &ModelFile, config: &mut Config) -> Result<Self, Error> {
        let bytes = file.for_runner()?;
        let size = |tensors: &[TensorInfo]| total(tensors.iter().map(TensorInfo::bytes));
        for (what, size, room) in [
            ("file", bytes.len() as u64, MODEL_ROOM),
            ("inputs", size(&file.model.inputs), TENSOR_ROOM),
            ("outputs", size(&file.model.outputs), TENSOR_ROOM),
        ] {
            if size > room {
                let problem = format!("needs {size} bytes for its {what}, and Arm's runner has {}", Bytes(room));
                return Err(Error::in_file(ErrorKind::Model, &file.path, problem));
            }
        }
        config.data.push(Data { file: InputFile::from_bytes(&file.path, bytes), place: format!("{MODEL:#x}") });
        let output_sizes = file.model.outputs.iter().map(|tensor| tensor.bytes() as usize).collect();
        Ok(Self { handler: handler(image).unwrap_or(0), call: [0; 3], output_sizes })
    }
}

fn expect_said(drive: &Drive, text: &str, problem: impl FnOnce() -> String) -> Result<(), Failure> {
    if drive.console().contains(text) { Ok(()) } else { Err(Failure::Incomplete(problem())) }
}

impl Protocol for EvaluationKit {
    fn boot(&mut self, drive: &mut Drive) -> Result<(), Failure> {
        drive.run_to(Some(self.handler))?;
        for (value, register) in self.call.iter_mut().zip(CALL_REGISTERS) {
            *value = drive.session.register(register)?;
        }
        expect_said(drive, &format!("{MODEL:#x}"), || format!("did not take its model from {MODEL:#x}"))
    }

    fn can_keep_state(&self) -> bool {
        true
    }

    fn infer(&mut self, drive: &mut Drive, inputs: &[Cow<[u8]>], goes_on: bool) -> Result<Vec<Vec<u8>>, Failure> {
        // The handler has just returned, so it can be called again as a debugger would call it.
        if goes_on {
            for (value, register) in self.call.into_iter().zip(CALL_REGISTERS) {
                drive.session.set_register(register, value)?;
            }
        }
        if !drive.session.poke(INPUTS.into(), &inputs.concat()) {
            return Err(Failure::Incomplete(format!("runs on a platform with no memory for inputs at {INPUTS:#x}")));
        }
        let [_, return_address, _] = self.call;
        drive.run_to(Some(return_address as u32))?;

        let bytes: usize = self.output_sizes.iter().sum();
        expect_said(drive, &format!("read from {INPUTS:#x}"), || format!("did not take its inputs from {INPUTS:#x}"))?;
        expect_said(drive, &format!("worth {bytes} bytes copied to {OUTPUTS:#x}"), || {
            format!("did not finish the inference with {bytes} bytes of outputs at {OUTPUTS:#x}")
        })?;
        let mut outputs = Vec::new();
        let mut address = u64::from(OUTPUTS);
        for &size in &self.output_sizes {
            let mut output = vec![0; size];
            drive.session.peek(address, &mut output);
            outputs.push(output);
            address += size as u64;
        }
        Ok(outputs)
    }

    fn twin(&self) -> Result<Box<dyn Protocol>, Error> {
        Ok(Box::new(self.clone()))
    }
}
