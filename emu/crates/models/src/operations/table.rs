//! A job's operations as a table for people to read.

use npu_model::{Beats, Job};

use super::StreamLayers;

pub fn operation_table(job: &Job, layers: &StreamLayers) -> String {
    let row = |[index, offset, name, shape, macs, start, cycles, sram, external, bound, layer]: [String; 11]| {
        let line = format!(
            "{index:>5} {offset:>7}  {name:<15} {shape:<14} {macs:>11} {start:>10} {cycles:>9} {sram:>10} {external:>9}  {bound:<14}  {layer}"
        );
        format!("{}\n", line.trim_end())
    };
    let ports = |beats: Beats| [beats.sram_read + beats.sram_write, beats.ext_read + beats.ext_write];
    let layer_heading = if layers.is_empty() { "" } else { "layer" };
    let heading = [
        "#",
        "offset",
        "operation",
        "output",
        "MACs",
        "start*",
        "cycles*",
        "SRAM beats",
        "ext beats",
        "bound by",
        layer_heading,
    ];
    let mut table = row(heading.map(str::to_owned));
    for (index, operation) in job.operations.iter().enumerate() {
        let [sram, external] = ports(operation.beats);
        table += &row([
            index.to_string(),
            format!("{:#x}", operation.offset),
            operation.name.to_owned(),
            operation.output_shape.to_string(),
            operation.macs.to_string(),
            operation.start_cycle.to_string(),
            (operation.end_cycle - operation.start_cycle).to_string(),
            sram.to_string(),
            external.to_string(),
            operation.bound.to_string(),
            layers.at(operation.offset).map(ToString::to_string).unwrap_or_default(),
        ]);
    }
    let Beats { sram_read, sram_write, ext_read, ext_write, .. } = job.beats;
    table += "* estimates; operations overlap\n\n";
    table += &format!("estimated cycles: {}\nMACs: {}\n", job.cycles, job.macs);
    table
        + &format!(
            "beats: SRAM {sram_read} read, {sram_write} written; external {ext_read} read, {ext_write} written\n"
        )
}
