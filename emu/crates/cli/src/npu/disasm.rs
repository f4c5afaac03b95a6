//! `emu npu disasm`.

use std::path::PathBuf;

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
    /// A .tflite or .npz file from Vela, or a .pte file from ExecuTorch
    model: PathBuf,
    /// Also list the commands that set registers
    #[arg(long)]
    registers: bool,
}

impl Disasm {
    pub fn execute(self) -> Outcome {
        let model = super::load(&self.model)?;
        let mut text = String::new();
        for part in &model.parts {
            text += &format!("# {}, {} bytes of commands\n", part.variant, part.stream.len());
            for line in npu_model::disassemble(part.variant, &part.stream) {
                text += &match line {
                    Ok(line) if line.sets_register && !self.registers => continue,
                    Ok(line) if line.sets_register => {
                        format!("{:#08x}    {:<20} {}\n", line.offset, line.name, line.operands)
                    }
                    Ok(line) => format!("{:#08x}  {:<12} {}\n", line.offset, line.name, line.operands),
                    Err(fault) => format!(
                        "{:#08x}  {:<12} invalid: {}\n",
                        fault.offset,
                        fault.command.unwrap_or("?"),
                        fault.cause
                    ),
                };
                if text.len() > PIECE {
                    terminal::print(std::mem::take(&mut text))?;
                }
            }
        }
        terminal::print(text).map(|()| 0)
    }
}
