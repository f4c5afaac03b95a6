//! `emu npu info`.

use std::path::PathBuf;

use emu_base::json;
use emu_models::model::ModelFile;
use emu_models::show::Info;

use super::options::ProgramOptions;
use crate::{Outcome, terminal};

/// Show a model's NPU, its tensors and the memory that firmware must provide
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  emu npu info model_vela.tflite\n  emu npu info model.pte --json")]
#[command(mut_arg("method", |method| method.help("The method of an ExecuTorch program [default: all that use the NPU]")))]
pub struct InfoCommand {
    /// A .tflite or .npz file from Vela, or a .pte or .bpte file from ExecuTorch
    model: PathBuf,
    #[command(flatten)]
    program: ProgramOptions,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl InfoCommand {
    pub fn execute(self) -> Outcome {
        let file = ModelFile::open(&self.program.source(&self.model))?;
        let mut info = Info::new(&file.model);
        for model in file.chosen_methods()? {
            info = info.with_method(&model?);
        }
        super::say_warnings(&info.diagnostics);
        terminal::print(if self.json { json::to_text(&info)? } else { info.text() }).map(|()| 0)
    }
}
