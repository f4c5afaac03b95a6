//! `emu npu info`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use emu_models::model::{CONSTANTS, FAST_SCRATCH, Model, PERSISTENT, Part, SCRATCH, TensorInfo};

use crate::{Outcome, terminal};

/// Show a model's NPU, its tensors and the memory that firmware must provide
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emu npu info model_vela.tflite")]
pub struct Info {
    /// A .tflite or .npz file from Vela, or a .pte file from ExecuTorch
    model: PathBuf,
}

impl Info {
    pub fn execute(self) -> Outcome {
        let model = super::load(&self.model)?;
        let mut lines = vec![format!("format: {}", model.format.name())];
        for (role, tensors) in [("input", &model.inputs), ("output", &model.outputs)] {
            lines.extend(tensors.iter().enumerate().map(|(i, tensor)| format!("{role} {i}: {}", describe(tensor))));
        }
        let cpu_operators = if model.cpu_operators.is_empty() { "none".into() } else { model.cpu_operators.join(", ") };
        lines.push(format!("CPU operators: {cpu_operators}"));
        for (index, part) in model.parts.iter().enumerate() {
            if model.parts.len() > 1 {
                lines.push(format!("\npart {} of {}", index + 1, model.parts.len()));
            }
            lines.extend(describe_part(&model, part));
        }
        terminal::print(lines.join("\n") + "\n").map(|()| 0)
    }
}

fn describe(tensor: &TensorInfo) -> String {
    let mut facts = vec![tensor.describe()];
    facts.extend((!tensor.name.is_empty()).then(|| format!("named `{}`", tensor.name)));
    facts.extend(tensor.quantization.map(|(scale, zero_point)| format!("scale {scale}, zero point {zero_point}")));
    facts.extend(tensor.place.map(|place| format!("at offset {:#x} of region {}", place.offset, place.region)));
    facts.join(", ")
}

fn describe_part(model: &Model, part: &Part) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for line in npu_model::disassemble(part.variant, &part.stream) {
        match line {
            Ok(line) if line.sets_register || line.name.ends_with("_WAIT") || line.name == "STOP" => {}
            line => *counts.entry(line.map_or("undecodable", |line| line.name)).or_default() += 1,
        }
    }
    let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
    let mut lines = vec![
        format!("NPU: {}", part.variant),
        format!("operations: {}", counts.join(", ")),
        "memory, in bytes (each area aligned to 16, and within the NPU's reach):".to_owned(),
        format!("  {:>10}  command stream ({}, read-only)", part.stream.len(), part.payload_format),
    ];
    for (region, &size) in part.region_sizes.iter().enumerate() {
        let holds = |tensors: &[TensorInfo]| {
            tensors.iter().filter_map(|tensor| tensor.place).any(|place| place.region == region)
        };
        let purpose = match region {
            CONSTANTS => "constants (read-only)",
            SCRATCH => "scratch (the arena)",
            FAST_SCRATCH => "fast scratch (dedicated SRAM)",
            _ if size == 0 => continue,
            _ if holds(&model.inputs) => "inputs",
            _ if holds(&model.outputs) => "outputs",
            PERSISTENT => "persistent state",
            _ => "variables",
        };
        lines.push(format!("  {size:>10}  region {region}: {purpose}"));
    }
    lines
}
