//! `emu npu disasm`.

use std::path::PathBuf;

use emu_models::model::ModelFile;
use emu_models::show;

use super::options::{LayerOptions, ProgramOptions};
use crate::{Outcome, terminal};

const LEGEND: &str = "\
Shapes are height x width x channels. `r1+0x40` is offset 0x40 of region 1, `zp` a zero point, `bricks` the
NHCWB16 format, and `5>>3` a multiplication by 5 and a rounding shift by 3.";

/// Output is written in pieces of about this size.
const PIECE: usize = 1 << 16;

/// List a model's command stream, one line for each operation
#[derive(clap::Args)]
#[command(after_help = format!("{LEGEND}\n\nExample:\n  emu npu disasm model_vela.tflite"))]
pub struct Disasm {
    /// A .tflite or .npz file from Vela, or a .pte or .bpte file from ExecuTorch
    model: PathBuf,
    #[command(flatten)]
    program: ProgramOptions,
    #[command(flatten)]
    layers: LayerOptions,
    /// Also list the commands that set registers
    #[arg(long)]
    registers: bool,
}

impl Disasm {
    pub fn execute(self) -> Outcome {
        let file = ModelFile::open(&self.program.source(&self.model))?;
        file.check_compiled()?;
        let mut layers = self.layers.read()?;
        super::say_warnings(&file.model.findings);
        super::say_warnings(layers.bind(&file.model.parts).as_slice());
        let mut text = String::new();
        for line in show::listing(&file.model, &layers, self.registers) {
            text += &line;
            if text.len() > PIECE {
                terminal::print(std::mem::take(&mut text))?;
            }
        }
        terminal::print(text).map(|()| 0)
    }
}
