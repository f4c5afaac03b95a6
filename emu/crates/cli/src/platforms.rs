//! `emu platforms`.

use std::path::PathBuf;

use emu_base::units::Bytes;
use emu_machine::platform::{Placement, Platform};

use super::{Outcome, terminal};

/// List the built-in platforms, or show one's memories and devices
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  emu platforms\n  emu platforms corstone320\n  emu platforms my-board.yaml")]
pub struct Platforms {
    /// A built-in platform or a YAML file
    #[arg(value_name = "NAME|FILE")]
    platform: Option<PathBuf>,
}

impl Platforms {
    pub fn execute(self) -> Outcome {
        let lines = match self.platform {
            Some(name) => {
                let platform = Platform::load(name)?;
                terminal::say_findings(&platform.warnings);
                details(&platform)
            }
            None => Platform::built_in().map(|platform| summary(&platform)).collect(),
        };
        terminal::print(lines.iter().map(|line| format!("{}\n", line.trim_end())).collect::<String>()).map(|()| 0)
    }
}

fn summary(platform: &Platform) -> String {
    let families: Vec<_> = platform.npu.iter().flat_map(|npu| &npu.families).map(ToString::to_string).collect();
    let Platform { name, cpu, description, .. } = platform;
    format!("{name:<12} {:<11} {:<23} {description}", cpu.model, families.join(" or "))
}

fn details(platform: &Platform) -> Vec<String> {
    let cpu = &platform.cpu;
    let npu = platform.npu.as_ref().map_or("none".to_owned(), |npu| format!("{} by default", npu.default));
    let start = match (cpu.model.is_aarch64(), cpu.init_svtor) {
        (true, 0) => "starting at the image's entry point".to_owned(),
        (true, address) => format!("starting at {address:#010x}"),
        (false, address) => format!("with its vector table at {address:#010x}"),
    };
    let mut lines = vec![
        format!("{}: {}", platform.name, platform.description),
        format!("Core: {} at {} Hz, {start}", cpu.model, cpu.clock_hz),
        format!("NPU: {npu}"),
        "\nMemories:".to_owned(),
    ];
    for memory in &platform.memories {
        let reach = if memory.npu { "" } else { "out of the NPU's reach " };
        let access = if memory.read_only { "read-only" } else { "" };
        lines.push(format!("{}  {reach}{access}", row(&memory.name, &memory.place)));
    }
    lines.push("\nDevices:".to_owned());
    for device in &platform.devices {
        let irqs: Vec<_> = device.irqs.iter().map(|(name, number)| format!("{name} {number}")).collect();
        lines.push(format!("{}  {:<20} {}", row(&device.name, &device.place), device.model, irqs.join(", ")));
    }
    lines
}

fn row(name: &str, place: &Placement) -> String {
    let bases: Vec<_> = place.bases.iter().map(|base| format!("{base:#010x}")).collect();
    format!("  {name:<23}{:>10}  {:<21}", Bytes(place.size.into()), bases.join(" "))
}
